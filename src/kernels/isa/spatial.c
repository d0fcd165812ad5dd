#include "kernels/spatial.h"

#include <math.h>
#include <string.h>

#include "kernels/simd/vec.h"

/* Channels go in blocks of `vectors` vectors of `lanes` floats each: first WIDE whole vectors at a
 * time, to hide the latency of an accumulator, then one, then what is left of one. */
enum { WIDE = 4 };

#define FOR_EACH_BLOCK(channels, body, ...)                                                   \
  do {                                                                                        \
    const size_t count_ = (channels);                                                         \
    size_t c_ = 0;                                                                            \
    for (; c_ + WIDE * KILN_LANES <= count_; c_ += WIDE * KILN_LANES)                         \
      body(c_, WIDE, KILN_LANES, __VA_ARGS__);                                                \
    for (; c_ + KILN_LANES <= count_; c_ += KILN_LANES) body(c_, 1, KILN_LANES, __VA_ARGS__); \
    if (c_ < count_) body(c_, 1, count_ - c_, __VA_ARGS__);                                   \
  } while (0)

#define FOR_EACH_VECTOR(v) _Pragma("GCC unroll 4") for (size_t v = 0; (v) < vectors; (v)++)

KILN_INLINE kiln_vf load(const float *block, size_t v, size_t lanes) {
  return lanes == KILN_LANES ? kiln_vf_load(block + v * KILN_LANES) : kiln_vf_load_n(block, lanes);
}

KILN_INLINE void store(float *block, size_t v, size_t lanes, kiln_vf value) {
  if (lanes == KILN_LANES)
    kiln_vf_store(block + v * KILN_LANES, value);
  else
    kiln_vf_store_n(block, value, lanes);
}

KILN_INLINE kiln_vf combine(bool max, kiln_vf a, kiln_vf b) {
  return max ? kiln_vf_maximum(a, b) : kiln_vf_add(a, b);
}

/* Each row of the box is combined apart: chains stay short, and so does a sum's rounding error. */
KILN_INLINE void pool_block(size_t c, size_t vectors, size_t lanes, const kiln_pool_run *run,
                            bool max, const float *x, float *y) {
  kiln_vf total[WIDE], part[WIDE];
  FOR_EACH_VECTOR(v) total[v] = kiln_vf_splat(max ? -INFINITY : 0);
  for (size_t i = 0; i < run->taps[0]; i++)
    for (size_t j = 0; j < run->taps[1]; j++) {
      const float *row = x + c + i * run->tap_steps[0] + j * run->tap_steps[1];
      FOR_EACH_VECTOR(v) part[v] = load(row, v, lanes);
      for (size_t k = 1; k < run->taps[2]; k++) {
        const float *tap = row + k * run->tap_steps[2];
        FOR_EACH_VECTOR(v) part[v] = combine(max, part[v], load(tap, v, lanes));
      }
      FOR_EACH_VECTOR(v) total[v] = combine(max, total[v], part[v]);
    }
  const kiln_vf scale = kiln_vf_splat(run->scale);
  FOR_EACH_VECTOR(v) store(y + c, v, lanes, max ? total[v] : kiln_vf_mul(total[v], scale));
}

/* Here and below, a run is copied so that stores cannot alias its fields. */
KILN_INLINE void pool(kiln_pool_run run, bool max) {
  for (size_t p = 0; p < run.pixels; p++)
    FOR_EACH_BLOCK(run.channels, pool_block, &run, max, run.x + p * run.x_step,
                   run.y + p * run.y_pitch);
}

static void max_pool(const kiln_pool_run *run) { pool(*run, true); }
static void sum_pool(const kiln_pool_run *run) { pool(*run, false); }

KILN_INLINE void affine_block(size_t c, size_t vectors, size_t lanes, const kiln_affine_run *run,
                              bool planar, size_t p) {
  const kiln_vf low = kiln_vf_splat(run->low), high = kiln_vf_splat(run->high);
  FOR_EACH_VECTOR(v) {
    const kiln_vf scale = planar ? kiln_vf_splat(run->scale[p]) : load(run->scale + c, v, lanes);
    const kiln_vf shift = planar ? kiln_vf_splat(run->shift[p]) : load(run->shift + c, v, lanes);
    const kiln_vf y = kiln_vf_fma(load(run->x + p * run->x_pitch + c, v, lanes), scale, shift);
    store(run->y + p * run->y_pitch + c, v, lanes, kiln_vf_clamp(y, low, high));
  }
}

static void affine(const kiln_affine_run *given) {
  const kiln_affine_run run = *given;
  for (size_t p = 0; p < run.pixels; p++) {
    if (run.planar)
      FOR_EACH_BLOCK(run.channels, affine_block, &run, true, p);
    else
      FOR_EACH_BLOCK(run.channels, affine_block, &run, false, p);
  }
}

KILN_INLINE void copy_block(size_t c, size_t vectors, size_t lanes, const float *x, float *y) {
  FOR_EACH_VECTOR(v) store(y + c, v, lanes, load(x + c, v, lanes));
}

KILN_INLINE void blend_block(size_t c, size_t vectors, size_t lanes, const kiln_blend_run *run,
                             size_t taps, size_t p) {
  kiln_vf sum[WIDE];
  FOR_EACH_VECTOR(v) sum[v] = kiln_vf_zero();
#pragma GCC unroll 4
  for (size_t t = 0; t < taps; t++) {
    const float *x = run->x + run->sources[p * taps + t] * run->x_pitch + c;
    const kiln_vf weight = kiln_vf_splat(run->weights[p * taps + t]);
    FOR_EACH_VECTOR(v) sum[v] = kiln_vf_fma(weight, load(x, v, lanes), sum[v]);
  }
  FOR_EACH_VECTOR(v) store(run->y + p * run->y_pitch + c, v, lanes, sum[v]);
}

KILN_INLINE void blend_taps(kiln_blend_run run, size_t taps) {
  if (run.channels > 1) {
    for (size_t p = 0; p < run.pixels; p++)
      FOR_EACH_BLOCK(run.channels, blend_block, &run, taps, p);
    return;
  }
  for (size_t p = 0; p < run.pixels; p++) {
    float sum = 0;
#pragma GCC unroll 4
    for (size_t t = 0; t < taps; t++)
      sum += run.weights[p * taps + t] * run.x[run.sources[p * taps + t] * run.x_pitch];
    run.y[p * run.y_pitch] = sum;
  }
}

static void pick(kiln_blend_run run) {
  for (size_t p = 0; p < run.pixels; p++) {
    const float *x = run.x + run.sources[p] * run.x_pitch;
    if (run.channels == 1)
      run.y[p * run.y_pitch] = *x;
    else
      FOR_EACH_BLOCK(run.channels, copy_block, x, run.y + p * run.y_pitch);
  }
}

static void blend(const kiln_blend_run *run) {
  if (!run->weights)
    pick(*run);
  else if (run->taps == 2)
    blend_taps(*run, 2);
  else if (run->taps == 4)
    blend_taps(*run, 4);
  else
    blend_taps(*run, run->taps);
}

KILN_INLINE void moments_block(size_t c, size_t vectors, size_t lanes, size_t pixels,
                               const float *x, size_t pitch, float *sums, float *squares) {
  kiln_vf center[WIDE], sum[WIDE], square[WIDE];
  FOR_EACH_VECTOR(v) {
    center[v] = load(x + c, v, lanes);
    sum[v] = square[v] = kiln_vf_zero();
  }
  for (size_t p = 1; p < pixels; p++) {
    FOR_EACH_VECTOR(v) {
      const kiln_vf offset = kiln_vf_sub(load(x + p * pitch + c, v, lanes), center[v]);
      sum[v] = kiln_vf_add(sum[v], offset);
      square[v] = kiln_vf_fma(offset, offset, square[v]);
    }
  }
  FOR_EACH_VECTOR(v) {
    store(sums + c, v, lanes, sum[v]);
    store(squares + c, v, lanes, square[v]);
  }
}

static void moments(size_t pixels, size_t channels, const float *x, size_t pitch, float *sums,
                    float *squares) {
  FOR_EACH_BLOCK(channels, moments_block, pixels, x, pitch, sums, squares);
}

KILN_INLINE void square_block(size_t c, size_t vectors, size_t lanes, const float *x, float *y) {
  FOR_EACH_VECTOR(v)
  store(y + c, v, lanes, kiln_vf_mul(load(x + c, v, lanes), load(x + c, v, lanes)));
}

KILN_INLINE kiln_vf power(kiln_vf base, float exponent) {
  if (exponent == 0.75f) {
    const kiln_vf root = kiln_vf_sqrt(base);
    return kiln_vf_mul(root, kiln_vf_sqrt(root));
  }
  float lanes[KILN_LANES];
  kiln_vf_store(lanes, base);
  for (size_t i = 0; i < KILN_LANES; i++) lanes[i] = powf(lanes[i], exponent);
  return kiln_vf_load(lanes);
}

KILN_INLINE void lrn_block(size_t c, size_t vectors, size_t lanes, const kiln_lrn_params *params,
                           const float *squares, const float *x, float *y) {
  kiln_vf sum[WIDE];
  FOR_EACH_VECTOR(v) sum[v] = kiln_vf_zero();
  for (size_t k = 0; k <= params->before + params->after; k++)
    FOR_EACH_VECTOR(v) sum[v] = kiln_vf_add(sum[v], load(squares + c + k, v, lanes));
  FOR_EACH_VECTOR(v) {
    const kiln_vf base =
        kiln_vf_fma(kiln_vf_splat(params->gain), sum[v], kiln_vf_splat(params->bias));
    store(y + c, v, lanes, kiln_vf_div(load(x + c, v, lanes), power(base, params->beta)));
  }
}

static void lrn(const kiln_lrn_params *params, const float *x, float *y, float *scratch) {
  memset(scratch, 0, (params->before + params->channels + params->after) * sizeof(float));
  FOR_EACH_BLOCK(params->channels, square_block, x, scratch + params->before);
  FOR_EACH_BLOCK(params->channels, lrn_block, params, scratch, x, y);
}

const kiln_spatial_kernels KILN_ISA(kiln_spatial_kernels) = {
    .max_pool = max_pool,
    .sum_pool = sum_pool,
    .affine = affine,
    .blend = blend,
    .moments = moments,
    .lrn = lrn,
};
