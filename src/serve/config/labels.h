/* The names of classes. */
#ifndef KILN_SERVE_CONFIG_LABELS_H
#define KILN_SERVE_CONFIG_LABELS_H

#include "serve/config/interface.h"

/* Gives each output the lines of its label_filename. A standalone model that names none gets a
 * labels.txt from its folder, on each output that has a class for every line. Needs a guard. */
kiln_status *kiln_labels_load(const kiln_config *config, kiln_interface *interface);

/* For a version that nobody asked to load: an error if a label file looks half copied. It does if
 * it is short of lines, and either is fresh or follows a full one in `replaced`, which may be NULL.
 * Needs a guard. */
kiln_status *kiln_labels_check_whole(const kiln_config *config, const kiln_interface *interface,
                                     const kiln_interface *replaced);

#endif
