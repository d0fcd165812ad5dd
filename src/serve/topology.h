/* The NUMA nodes that this process may use. */
#ifndef KILN_SERVE_TOPOLOGY_H
#define KILN_SERVE_TOPOLOGY_H

#include <sched.h>

#include "base/arena.h"

/* Gives the options a CPU set for each node that has some of the `allowed` CPUs, unless all of the
 * threads fit on one: which is then best left to the system, since other processes choose too. The
 * sets live in `arena`, which needs a guard. */
void kiln_place_threads(kiln_arena *arena, const cpu_set_t *allowed, int threads,
                        kiln_context_options *options);

#endif
