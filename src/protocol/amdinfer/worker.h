/* Workers: image classifiers that a client loads from a file by its path. Thread-safe. */
#ifndef KILN_PROTOCOL_AMDINFER_WORKER_H
#define KILN_PROTOCOL_AMDINFER_WORKER_H

#include "protocol/kserve/calls/answers.h"

kiln_answer kiln_answer_worker_load;

/* AMD's server ignores the case of a name that it is to load or unload. Needs a guard. */
const char *kiln_amdinfer_lower_case(kiln_arena *arena, const char *name);
/* Whether a client may load, and with so many parameters. */
kiln_status *kiln_amdinfer_check_load(const kiln_server *server, size_t parameter_count);
/* For a parameter of a load that Kiln does not act on: a warning, or an error if ignoring it would
 * change answers. */
kiln_status *kiln_amdinfer_pass_over(const kiln_server *server, const char *name, const char *key);

#endif
