/* What the Reduce operators' rule, reference and step share. Thread-safe. */
#ifndef KILN_OPS_MATH_REDUCE_H
#define KILN_OPS_MATH_REDUCE_H

#include "kernels/math.h"
#include "ops/step.h"

/* What is done to a line's total. */
typedef enum kiln_finish {
  KILN_FINISH_NONE,
  KILN_FINISH_MEAN,
  KILN_FINISH_SQRT,
  KILN_FINISH_LOG
} kiln_finish;

/* How elements become a total: by a kernel for float32, and by the loop of a binary operator for
 * other types. */
typedef struct kiln_reducer {
  kiln_reduce_kind kind;
  kiln_finish finish;
  kiln_typed_loop *loop;
} kiln_reducer;

/* Plans the reduction of input 0 over the axes whose bits are set in `axes`. */
void kiln_plan_reduce(const kiln_planning *planning, unsigned axes, kiln_reducer reducer,
                      kiln_step *step);

#endif
