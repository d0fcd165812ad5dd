/* Steps for operators whose work is a loop over items that do not depend on each other. */
#ifndef KILN_OPS_ITEMS_H
#define KILN_OPS_ITEMS_H

#include "ops/step.h"

typedef kiln_status *kiln_item_work(const kiln_call *call, const void *params, kiln_range items);

/* Shares `count` items, of about `each_ns`, among tiles. `params` must live as long as the step. */
void kiln_plan_items(const kiln_planning *planning, kiln_step *step, const char *kernel,
                     kiln_item_work *work, const void *params, size_t count, double each_ns);

/* All the elements of output 0. */
static inline kiln_range kiln_all_elements(const kiln_call *call) {
  return (kiln_range){0, kiln_view_count(call->out)};
}

#endif
