/* What holds for a value that may come from several places: either branch, any iteration, or any
 * item of a sequence. Call these under a guard of `arena`, which holds the results' `item`. */
#ifndef KILN_GRAPH_JOIN_H
#define KILN_GRAPH_JOIN_H

#include "graph/fact.h"

/* What holds for both, without contents. Every size that only running tells is a new unknown, since
 * it may differ from one time to the next. `out` may be `a` or `b`, and those may be the same. */
kiln_status *kiln_fact_join(kiln_arena *arena, kiln_symbols *symbols, const kiln_fact *a,
                            const kiln_fact *b, kiln_fact *out);
/* Whether `joined`, a result of the above, holds for `fact` too. */
bool kiln_fact_covers(const kiln_fact *joined, const kiln_fact *fact);

/* A sequence whose items are all like the tensor `item`, which is borrowed. */
kiln_fact kiln_sequence_fact(const kiln_fact *item);
/* One of the tensors that a sequence or an optional holds. */
kiln_fact kiln_item_fact(kiln_symbols *symbols, const kiln_fact *holder);

#endif
