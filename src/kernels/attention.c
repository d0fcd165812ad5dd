#include "kernels/attention.h"

#include <math.h>
#include <string.h>

enum { BLOCK_QUERIES = 4 * KILN_GEMM_STRIP, LINE_FLOATS = KILN_CACHE_LINE / sizeof(float) };

/* Offsets into scratch, in floats. The packed keys come first. */
typedef struct layout {
  size_t values, mask, scores, score_pitch, end;
} layout;

static layout layout_of(const kiln_kernels *kernels, const kiln_attention *head) {
  layout at = {.score_pitch = (kiln_div_up(head->keys, LINE_FLOATS) | 1) * LINE_FLOATS};
  at.values = kiln_gemm_packed_count(kernels, head->key_depth, head->keys);
  at.mask = at.values + kiln_gemm_packed_count(kernels, head->keys, head->value_depth);
  at.scores = at.mask + at.score_pitch;
  at.end = at.scores + BLOCK_QUERIES * at.score_pitch;
  return at;
}

size_t kiln_attention_scratch_bytes(const kiln_kernels *kernels, const kiln_attention *head) {
  return layout_of(kernels, head).end * sizeof(float);
}

/* A query's row of the mask, spelled out in `spare` if it is one number for all keys. */
static const float *mask_row(const kiln_attention *head, size_t query, float *spare) {
  if (!head->mask.data) return NULL;
  const float *row = head->mask.data + query * head->mask.row_stride;
  if (head->mask.column_stride) return row;
  for (size_t key = 0; key < head->keys; key++) spare[key] = *row;
  return spare;
}

void kiln_attention_rows(const kiln_kernels *kernels, const kiln_attention *head,
                         kiln_range queries, float *scratch) {
  const layout at = layout_of(kernels, head);
  float *scores = scratch + at.scores;
  kiln_gemm_pack(kernels, (kiln_matrix){head->k, 1, head->k_pitch}, head->key_depth, head->keys,
                 scratch);
  kiln_gemm_pack(kernels, (kiln_matrix){head->v, head->v_pitch, 1}, head->keys, head->value_depth,
                 scratch + at.values);

  const size_t count = queries.end - queries.begin, blocks = kiln_div_up(count, BLOCK_QUERIES);
  for (size_t block = 0; block < blocks; block++) {
    const kiln_range part = kiln_split(count, blocks, block), rows = {0, part.end - part.begin};
    const size_t first = queries.begin + part.begin;

    const kiln_gemm score = {.depth = head->key_depth,
                             .a = head->q + first * head->q_pitch,
                             .a_pitch = head->q_pitch,
                             .b = scratch,
                             .output = {.data = scores, .pitch = at.score_pitch}};
    kiln_gemm_block(kernels, &score, rows, (kiln_range){0, head->keys}, NULL);

    float shares[BLOCK_QUERIES];
    for (size_t r = 0; r < rows.end; r++) {
      float *row = scores + r * at.score_pitch;
      const float *mask = mask_row(head, first + r, scratch + at.mask);
      shares[r] = 1 / kernels->gemm->weigh(row, head->keys, head->scale, mask);
      if (head->nan_to_zero && isnan(shares[r])) {
        memset(row, 0, head->keys * sizeof *row);
        shares[r] = 0;
      }
    }

    /* Dividing by the sums comes last, where rows are shorter. */
    const kiln_gemm mix = {.depth = head->keys,
                           .a = scores,
                           .a_pitch = at.score_pitch,
                           .b = scratch + at.values,
                           .output = {.data = head->y + first * head->y_pitch, head->y_pitch}};
    kiln_gemm_block(kernels, &mix, rows, (kiln_range){0, head->value_depth}, NULL);
    kernels->gemm->scale_rows(mix.output.data, head->y_pitch, rows.end, head->value_depth, shares);
  }
}
