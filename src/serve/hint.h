/* Help with a tensor's name that was not found. Thread-safe. */
#ifndef KILN_SERVE_HINT_H
#define KILN_SERVE_HINT_H

#include "serve/config/interface.h"

/* "did you mean 'x'?" if a port has a name like `typed`, or else "it has 'x', 'y'". */
kiln_label kiln_ports_hint(kiln_ports ports, const char *typed);

#endif
