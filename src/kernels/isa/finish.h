/* The epilogue of kernels/output.h on sums that are still in registers. */
#ifndef KILN_KERNELS_ISA_FINISH_H
#define KILN_KERNELS_ISA_FINISH_H

#include "kernels/output.h"
#include "kernels/simd/vec.h"

/* Arrays of vectors stay in registers only if every loop over them is unrolled. */
#if defined(__clang__)
#define KILN_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define KILN_UNROLLED _Pragma("GCC unroll 32")
#endif

/* The width of a panel of packed weights: as many vectors as leave a strip of sums in registers. */
enum {
  KILN_PANEL_VECTORS = KILN_VECTOR_REGISTERS / 8,
  KILN_PANEL_COLUMNS = KILN_PANEL_VECTORS * KILN_LANES,
};

/* For data that is needed later, at an address that may lie outside any object. */
KILN_INLINE void kiln_prefetch(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2);  // NOLINT(performance-no-int-to-ptr)
}
/* The same for data that is needed next. */
KILN_INLINE void kiln_prefetch_near(uintptr_t address) {
  __builtin_prefetch((const void *)address);  // NOLINT(performance-no-int-to-ptr)
}

/* With a constant `lanes`, these cost no branch. */
KILN_INLINE kiln_vf kiln_load_lanes(const float *p, size_t lanes) {
  return lanes == KILN_LANES ? kiln_vf_load(p) : kiln_vf_load_n(p, lanes);
}
KILN_INLINE void kiln_store_lanes(float *p, kiln_vf v, size_t lanes) {
  if (lanes == KILN_LANES)
    kiln_vf_store(p, v);
  else
    kiln_vf_store_n(p, v, lanes);
}

/* A block of sums. Only `live_rows` of it exist in the output, and `last_lanes` of each row's last
 * vector. `rows` and `vectors` must be constants. */
typedef struct kiln_sums {
  kiln_vf *at; /* [rows][vectors] */
  size_t rows, vectors;
  size_t live_rows, last_lanes;
} kiln_sums;

KILN_INLINE size_t kiln_sums_lanes(kiln_sums sums, size_t vector) {
  return vector + 1 == sums.vectors ? sums.last_lanes : KILN_LANES;
}

KILN_INLINE void kiln_sums_add(kiln_sums sums, const float *addend, size_t pitch) {
  KILN_UNROLLED
  for (size_t r = 0; r < sums.rows; r++) {
    if (r >= sums.live_rows) break;
    KILN_UNROLLED
    for (size_t v = 0; v < sums.vectors; v++) {
      kiln_vf *sum = &sums.at[r * sums.vectors + v];
      const float *from = addend + r * pitch + v * KILN_LANES;
      *sum = kiln_vf_add(*sum, kiln_load_lanes(from, kiln_sums_lanes(sums, v)));
    }
  }
}

/* Stores `sums` at this row and column of `output`. */
KILN_INLINE void kiln_sums_finish(kiln_sums sums, const kiln_output *output, size_t row,
                                  size_t column) {
  if (output->bias) kiln_sums_add(sums, output->bias + column, 0);
  if (output->residual)
    kiln_sums_add(sums, output->residual + row * output->residual_pitch + column,
                  output->residual_pitch);
  if (output->activation.kind == KILN_ACTIVATION_CLAMP) {
    const kiln_vf low = kiln_vf_splat(output->activation.alpha);
    const kiln_vf high = kiln_vf_splat(output->activation.beta);
    KILN_UNROLLED
    for (size_t i = 0; i < sums.rows * sums.vectors; i++)
      sums.at[i] = kiln_vf_clamp(sums.at[i], low, high);
  }
  const size_t pitch = output->pitch;
  float *to = output->data + row * pitch + column;
  KILN_UNROLLED
  for (size_t r = 0; r < sums.rows; r++) {
    if (r >= sums.live_rows) break;
    KILN_UNROLLED
    for (size_t v = 0; v < sums.vectors; v++)
      kiln_store_lanes(to + r * pitch + v * KILN_LANES, sums.at[r * sums.vectors + v],
                       kiln_sums_lanes(sums, v));
  }
}

/* The same for a strip of a product, after which `output` moves down to the next strip. */
KILN_INLINE void kiln_sums_finish_strip(kiln_sums sums, size_t columns, kiln_output *output) {
  if (columns == sums.vectors * KILN_LANES) {
    kiln_sums_finish(sums, output, 0, 0);
  } else {
    sums.last_lanes = columns % KILN_LANES;
    kiln_sums_finish(sums, output, 0, 0);
  }
  output->data += sums.rows * output->pitch;
  if (output->residual) output->residual += sums.rows * output->residual_pitch;
}

KILN_INLINE void kiln_sums_prefetch_rows(kiln_sums sums, const float *first, size_t pitch) {
  KILN_UNROLLED
  for (size_t r = 0; r < sums.rows; r++) {
    KILN_UNROLLED
    for (size_t n = 0; n < sums.vectors * KILN_LANES; n += KILN_CACHE_LINE / sizeof(float))
      __builtin_prefetch(first + r * pitch + n);
  }
}

/* Fetches what finishing will touch, while the sums are made. */
KILN_INLINE void kiln_sums_prefetch(kiln_sums sums, const kiln_output *output) {
  kiln_sums_prefetch_rows(sums, output->data, output->pitch);
  if (output->residual && output->residual != output->data)
    kiln_sums_prefetch_rows(sums, output->residual, output->residual_pitch);
}

#endif
