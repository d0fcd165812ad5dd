/* The bias, residual and activation that linear operators fuse: see list.h. */
#ifndef KILN_OPS_LINEAR_EPILOGUE_H
#define KILN_OPS_LINEAR_EPILOGUE_H

#include "kernels/output.h"
#include "ops/activation.h"
#include "ops/linear/list.h"
#include "ops/step.h"

/* Checks that all inputs have the type of input 0, which is floating-point unless `integers` are
 * allowed too, and gives the output that type. */
kiln_status *kiln_linear_infer_type(const kiln_infer *infer, bool integers);
/* Checks that input `index`, if it is given, is a list of `length`. */
kiln_status *kiln_linear_check_list(const kiln_infer *infer, int index, const char *name,
                                    kiln_dim length);
/* Checks the bias and residual against the output, whose shape is set. */
kiln_status *kiln_epilogue_infer(const kiln_infer *infer, kiln_dim channels);

/* For references: finishes `sum`, and stores it as element `index` of the output. */
void kiln_epilogue_store(const kiln_call *call, kiln_activation activation, size_t index,
                         size_t channel, double sum);

/* False, with the step's reason set, if the node has no tuned kernel for its type or layout. */
bool kiln_linear_is_tuned(const kiln_planning *planning, kiln_step *step);
/* Lets input 0, the residual and the output be pitched, and the residual be overwritten. */
void kiln_epilogue_plan(kiln_step *step);
kiln_output kiln_epilogue_output(const kiln_call *call, kiln_activation activation);

#endif
