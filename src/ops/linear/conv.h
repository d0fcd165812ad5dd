/* The algorithms that a channels-last float32 Conv chooses between. */
#ifndef KILN_OPS_LINEAR_CONV_H
#define KILN_OPS_LINEAR_CONV_H

#include "kernels/conv.h"
#include "ops/step.h"

typedef struct kiln_conv {
  kiln_window window;
  size_t groups, channels, columns; /* input and output channels, per group */
  bool prologue;
  float floor; /* of the prologue: 0 for a ReLU, else minus infinity */
  kiln_activation activation;
} kiln_conv;

/* The patches of one group. */
kiln_patches kiln_conv_patches(const kiln_conv *conv, const kiln_call *call, size_t group);

/* Patches times weights, per group. It takes any convolution. */
kiln_status *kiln_conv_plan_direct(const kiln_planning *planning, const kiln_conv *conv,
                                   kiln_step *step);
/* Sets no kernel unless each group has as many outputs as inputs, and they are few. */
kiln_status *kiln_conv_plan_depthwise(const kiln_planning *planning, const kiln_conv *conv,
                                      kiln_step *step);
/* Sets no kernel where Winograd's algorithm does not apply or would not pay. */
kiln_status *kiln_conv_plan_winograd(const kiln_planning *planning, const kiln_conv *conv,
                                     kiln_step *step);
/* The same along the width alone, for filters of any size, stride and dilation. */
kiln_status *kiln_conv_plan_line(const kiln_planning *planning, const kiln_conv *conv,
                                 kiln_step *step);

#endif
