/* The classification extension. */
#ifndef KILN_SERVE_CLASSIFY_H
#define KILN_SERVE_CLASSIFY_H

#include "serve/config/interface.h"

/* Replaces a tensor of scores by its `count` best, as strings "VALUE:INDEX" or "VALUE:INDEX:LABEL":
 * for each item if `batched`, otherwise over the whole tensor. Among equals the lower index goes
 * first, and NaN goes last. The strings live in `arena`, which needs a guard. */
kiln_status *kiln_classify(kiln_arena *arena, const kiln_port *port, bool batched, size_t count,
                           kiln_tensor *tensor);

#endif
