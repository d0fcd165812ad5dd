/* The tuned steps of elementwise operators. All honour pitches and may run in place. */
#ifndef KILN_OPS_MATH_ELEMENTWISE_H
#define KILN_OPS_MATH_ELEMENTWISE_H

#include "kernels/math.h"
#include "ops/step.h"

/* Functions of the float32 input 0. */
void kiln_plan_activation(const kiln_planning *planning, kiln_activation activation,
                          kiln_step *step);
void kiln_plan_unary(const kiln_planning *planning, kiln_unary unary, kiln_step *step);
/* To the bounds in inputs 1 and 2, which may change from run to run. */
void kiln_plan_clip(const kiln_planning *planning, kiln_step *step);

/* Of the float32 inputs 0 and 1, followed by the node's fused activation. */
void kiln_plan_binary(const kiln_planning *planning, kiln_binary_kind kind, kiln_step *step);

/* Of all the inputs, by the loop for the type of the last. Narrow integers may borrow a wider
 * type's. Gives a reason if there is none. */
void kiln_plan_typed(const kiln_planning *planning, kiln_typed_kind kind, kiln_step *step);
/* The same by `loop`, which may be NULL. */
void kiln_plan_loop(const kiln_planning *planning, const char *kernel, kiln_typed_loop *loop,
                    kiln_step *step);

/* From any integers to those of the size of `to`. */
kiln_typed_kind kiln_wrapping_cast(kiln_type to);

#endif
