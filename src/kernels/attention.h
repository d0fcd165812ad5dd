/* One head of attention, y = softmax(scale * Q K' + mask) V. K and V are read where they lie, and
 * scores exist only for a block of queries and keys at a time, in cache. */
#ifndef KILN_KERNELS_ATTENTION_H
#define KILN_KERNELS_ATTENTION_H

#include "kernels/gemm.h"

/* In float32, adding an ordinary score to a number this low leaves that number. */
#define KILN_ABSORBING_FILL (-1e30f)

/* A mask hides a key if it puts it so far below another that no difference in their scores makes up
 * for it. This gap serves unless the weights prove a narrower one. */
#define KILN_WIDE_MASK_GAP 5e8f

typedef struct kiln_attention {
  size_t queries, keys, key_depth, value_depth; /* each at least 1 */
  float scale, mask_gap;
  bool nan_to_zero; /* a row of probabilities that are NaN counts as zeros */
  bool mask_fills;  /* an absorbing fill in the mask hides even a score that is not finite */
  const float *q, *k, *v;
  size_t q_pitch, k_pitch, v_pitch;
  kiln_matrix mask; /* a row per query; data is NULL for none; column_stride is 0 or 1 */
  float *y;
  size_t y_pitch;
} kiln_attention;

typedef struct kiln_attention_kernels {
  size_t (*scratch_floats)(const kiln_attention *head);
  void (*attend)(const kiln_attention *head, float *scratch);
  /* The least range that holds `seen` and each key that `rows` rows of a mask do not hide. A row
   * that has a NaN, or no finite peak, hides none. */
  kiln_range (*visible_keys)(kiln_matrix mask, size_t rows, size_t keys, float gap,
                             kiln_range seen);
} kiln_attention_kernels;

#endif
