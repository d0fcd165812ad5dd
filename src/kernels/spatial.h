/* Kernels on channels-last images: a pixel is `channels` adjacent floats. See kernels/kernels.h. */
#ifndef KILN_KERNELS_SPATIAL_H
#define KILN_KERNELS_SPATIAL_H

#include "kernels/kernels.h"

/* Neighbouring output pixels whose windows cover boxes of one size. The box is not empty. */
typedef struct kiln_pool_run {
  size_t pixels, channels;
  size_t taps[3], tap_steps[3]; /* the box, outermost axis first; steps count elements */
  const float *x;               /* the first corner of the first box */
  size_t x_step;                /* from one box to the next */
  float *y;
  size_t y_pitch;
  float scale; /* of a sum */
} kiln_pool_run;

/* y = clamp(x * scale + shift, low, high), with a scale and shift per channel. y may be x. */
typedef struct kiln_affine_run {
  size_t pixels, channels;
  const float *x;
  size_t x_pitch;
  const float *scale, *shift;
  bool planar; /* the scale and shift are per pixel instead: each "pixel" is one channel's plane */
  float low, high;
  float *y;
  size_t y_pitch;
} kiln_affine_run;

/* Pixel p of y is the sum over t of weights[p * taps + t] times pixel sources[p * taps + t] of x.
 * Without `weights` there is one tap, which is copied. */
typedef struct kiln_blend_run {
  size_t pixels, channels, taps;
  const size_t *sources;
  const float *weights;
  const float *x;
  size_t x_pitch;
  float *y;
  size_t y_pitch;
} kiln_blend_run;

/* y[c] = x[c] / (bias + gain * s)^beta, where s sums x squared from c - before to c + after. */
typedef struct kiln_lrn_params {
  size_t channels, before, after;
  float bias, gain, beta;
} kiln_lrn_params;

typedef struct kiln_spatial_kernels {
  /* A box that holds a NaN gives NaN. */
  void (*max_pool)(const kiln_pool_run *run);
  void (*sum_pool)(const kiln_pool_run *run);
  void (*affine)(const kiln_affine_run *run);
  void (*blend)(const kiln_blend_run *run);
  /* Per channel, the sums over `pixels` of x less its first pixel, and of the square of that. */
  void (*moments)(size_t pixels, size_t channels, const float *x, size_t pitch, float *sums,
                  float *squares);
  /* One pixel. `scratch` holds before + channels + after floats. y may be x. */
  void (*lrn)(const kiln_lrn_params *params, const float *x, float *y, float *scratch);
} kiln_spatial_kernels;

#endif
