/* From an interface back to config messages. These need a guard on the arena that they are given,
 * in which their results live. */
#ifndef KILN_SERVE_CONFIG_REPORT_H
#define KILN_SERVE_CONFIG_REPORT_H

#include "serve/interface.h"

/* The config as it was written, completed as Triton completes it. */
const Kiln__ModelConfig *kiln_config_report(const kiln_config *config, const kiln_backend *backend,
                                            const char *file, const kiln_interface *interface);

/* The port's `input { ... }` or `output { ... }` block, on one line. */
const char *kiln_port_text(kiln_arena *arena, const kiln_port *port, bool is_input, bool batched);

#endif
