/* The tuned step of Resize, in any layout: for float32, and for any type that it only copies. */
#ifndef KILN_OPS_SPATIAL_RESAMPLE_STEP_H
#define KILN_OPS_SPATIAL_RESAMPLE_STEP_H

#include "ops/spatial/sampling.h"
#include "ops/step.h"

/* `axes` has an entry per axis of input 0, with no sample outside, and must outlive the step. */
void kiln_plan_resampling(const kiln_planning *planning, const kiln_sampled_axis *axes,
                          kiln_step *step);

#endif
