/* The names of classes. */
#ifndef KILN_SERVE_LABELS_H
#define KILN_SERVE_LABELS_H

#include "serve/interface.h"

/* Gives each output the lines of its label_filename. A standalone model that names none gets a
 * labels.txt from its folder, on each output that has a class for every line. Needs a guard. */
kiln_status *kiln_labels_load(const kiln_config *config, kiln_interface *interface);

#endif
