/* What the operators on images share: checks, and an image's sizes in either layout. */
#ifndef KILN_OPS_SPATIAL_IMAGE_H
#define KILN_OPS_SPATIAL_IMAGE_H

#include "ops/step.h"
#include "ops/window.h"

typedef struct kiln_image {
  size_t batch, channels, pixels;
  kiln_image_strides strides; /* were it dense */
} kiln_image;

kiln_image kiln_image_of(const kiln_node *node, const kiln_view *view);

/* Checks that input 0 is a float tensor of at least `least_rank` axes, and gives output 0 its type
 * and shape. */
kiln_status *kiln_infer_like_image(const kiln_infer *infer, int least_rank);
/* The channels of input 0, whose rank has been checked. */
kiln_dim kiln_infer_channels(const kiln_infer *infer);
/* Checks that input `index`, which errors call `name`, is a float list of `length` entries. */
kiln_status *kiln_check_float_list(const kiln_infer *infer, int index, const char *name,
                                   kiln_dim length);

/* Whether every input is float32, with the channels of a pixel adjacent in input 0. If not, this
 * gives `step` the reason. */
bool kiln_plan_float_pixels(const kiln_planning *planning, kiln_step *step);

#endif
