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

/* Plans the reduction of the float32 input 0 over the axes whose bits are set in `axes`. */
void kiln_plan_reduce(const kiln_planning *planning, unsigned axes, kiln_reduce_kind kind,
                      kiln_finish finish, kiln_step *step);

#endif
