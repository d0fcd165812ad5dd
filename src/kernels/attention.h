/* One head of attention, y = softmax(scale * Q K' + mask) V. Scores exist only for a few queries
 * at a time, in cache. */
#ifndef KILN_KERNELS_ATTENTION_H
#define KILN_KERNELS_ATTENTION_H

#include "kernels/gemm.h"

/* In float32, adding an ordinary score to a number this low leaves that number. */
#define KILN_ABSORBING_FILL (-1e30f)

typedef struct kiln_attention {
  size_t keys, key_depth, value_depth;
  float scale;
  bool nan_to_zero; /* a row of probabilities that are NaN counts as zeros */
  bool mask_fills;  /* an absorbing fill in the mask hides even a score that is not finite */
  const float *q, *k, *v;
  size_t q_pitch, k_pitch, v_pitch;
  kiln_matrix mask; /* data is NULL for none; column_stride is 0 or 1 */
  float *y;
  size_t y_pitch;
} kiln_attention;

size_t kiln_attention_scratch_bytes(const kiln_kernels *kernels, const kiln_attention *head);
void kiln_attention_rows(const kiln_kernels *kernels, const kiln_attention *head,
                         kiln_range queries, float *scratch);

#endif
