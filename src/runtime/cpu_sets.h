/* Contexts whose threads are spread over several CPU sets. Each set after the first has a context
 * of its own, with its own pool, and a replica of each model. Thread-safe. */
#ifndef KILN_RUNTIME_CPU_SETS_H
#define KILN_RUNTIME_CPU_SETS_H

#include "runtime/model.h"

kiln_status *kiln_cpu_sets_check(const kiln_context_options *options);
/* How many of `threads` go to set `index`: in proportion to its CPUs, and all of them in sum. */
int kiln_cpu_set_share(const kiln_context_options *options, int threads, size_t index);

/* The replica for set `wanted`, counting from 1. For 0 it is the calling thread's set if that
 * thread `computes` too, and otherwise the least busy. */
kiln_status *kiln_choose_replica(kiln_model *model, int wanted, bool computes, kiln_model **out);

#endif
