/* From an interface back to config messages. These need a guard on the arena that they are given,
 * in which their results live. */
#ifndef KILN_SERVE_CONFIG_CONFIG_REPORT_H
#define KILN_SERVE_CONFIG_CONFIG_REPORT_H

#include "serve/config/interface.h"

/* How long a sequence may be idle, where the config does not say. */
enum { KILN_SEQUENCE_IDLE_US = 1000000 };

/* The config as it was written, completed as Triton completes it. */
const Kiln__ModelConfig *kiln_config_report(const kiln_config *config, const char *file,
                                            const kiln_interface *interface);
/* A report that borrows all from `report` but its version policy. `policy` may be NULL. */
const Kiln__ModelConfig *kiln_config_with_policy(kiln_arena *arena, const Kiln__ModelConfig *report,
                                                 const Kiln__VersionPolicy *policy);

/* The port's `input { ... }` or `output { ... }` block, on one line. */
const char *kiln_port_text(kiln_arena *arena, const kiln_port *port, bool is_input, bool batched);

#endif
