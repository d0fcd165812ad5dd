/* Where Resize reads, one axis at a time, and the filters that GridSample shares with it. */
#ifndef KILN_OPS_SPATIAL_SAMPLING_H
#define KILN_OPS_SPATIAL_SAMPLING_H

#include <math.h>

#include "ops/op.h"

typedef enum kiln_filter { KILN_FILTER_NEAREST, KILN_FILTER_LINEAR, KILN_FILTER_CUBIC } kiln_filter;

/* The weight of a linear or cubic filter at `distance` from its centre. */
static inline double kiln_filter_weight(kiln_filter filter, double cubic_a, double distance) {
  const double d = fabs(distance);
  if (filter == KILN_FILTER_LINEAR) return d < 1 ? 1 - d : 0;
  if (d <= 1) return ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1;
  return d < 2 ? cubic_a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/* The attributes of a Resize that choose its samples. */
typedef struct kiln_sampling {
  kiln_filter filter;
  int transform, rounding;
  bool antialias, exclude_outside;
  bool crops; /* the transform is tf_crop_and_resize, the only one that reads `roi` */
  float cubic_a;
  double grid; /* TensorFlow rounds cubic positions to this many per pixel; 0 for no rounding */
} kiln_sampling;

kiln_status *kiln_sampling_of(const kiln_node *node, kiln_sampling *out);

typedef struct kiln_sampled_axis {
  size_t input, output; /* neither is 0 */
  float scale, roi_begin, roi_end;

  bool unchanged;
  /* Output `at` is the sum over t of weights[at * taps + t] * input[sources[at * taps + t]]. */
  size_t taps;
  size_t *sources;
  float *weights;
  bool *outside; /* per output: it takes the extrapolation value instead */
} kiln_sampled_axis;

/* Fills in the second half of `axis` from its first. `arena` need not be guarded. */
kiln_status *kiln_sample_axis(const kiln_sampling *sampling, kiln_arena *arena,
                              kiln_sampled_axis *axis);

/* How many inputs each output draws on, in a tensor with these axes. */
size_t kiln_tap_count(const kiln_sampled_axis *axes, int rank);

typedef struct kiln_sample {
  size_t source;
  double weight;
  bool outside;
} kiln_sample;

/* One tap of one output of such a tensor. Outputs, taps and sources all count row-major. */
kiln_sample kiln_sample_at(const kiln_sampled_axis *axes, int rank, size_t output, size_t tap);

#endif
