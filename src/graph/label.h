#ifndef KILN_GRAPH_LABEL_H
#define KILN_GRAPH_LABEL_H

#include "base/text.h"

/* Appends as much as fits. Start from `{""}`. */
void kiln_label_printf(kiln_label *label, const char *format, ...) KILN_PRINTF(2, 3);

#endif
