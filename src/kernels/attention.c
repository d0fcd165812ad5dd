#include "kernels/attention.h"

#include <math.h>
#include <string.h>

enum { BLOCK_QUERIES = 4 * KILN_GEMM_STRIP, LINE_FLOATS = KILN_CACHE_LINE / sizeof(float) };

/* Offsets into scratch, in floats. The packed keys come first. */
typedef struct layout {
  size_t values, scores, score_pitch, end;
} layout;

static layout layout_of(const kiln_kernels *kernels, const kiln_attention *head) {
  layout at = {.score_pitch = (kiln_div_up(head->keys, LINE_FLOATS) | 1) * LINE_FLOATS};
  at.values = kiln_gemm_packed_count(kernels, head->key_depth, head->keys);
  at.scores = at.values + kiln_gemm_packed_count(kernels, head->keys, head->value_depth);
  at.end = at.scores + BLOCK_QUERIES * at.score_pitch;
  return at;
}

size_t kiln_attention_scratch_bytes(const kiln_kernels *kernels, const kiln_attention *head) {
  return layout_of(kernels, head).end * sizeof(float);
}

/* The masked scores of `count` queries from `first` on. */
static void score_keys(const kiln_kernels *kernels, const kiln_attention *head, const float *keys,
                       size_t first, size_t count, float *scores, size_t pitch) {
  const kiln_matrix *mask = &head->mask;
  const float *mask_rows = mask->data ? mask->data + first * mask->row_stride : NULL;
  const kiln_gemm gemm = {
      .depth = head->key_depth,
      .a = head->q + first * head->q_pitch,
      .a_pitch = head->q_pitch,
      .b = keys,
      .output = {.data = scores,
                 .pitch = pitch,
                 .residual = mask->column_stride ? mask_rows : NULL,
                 .residual_pitch = mask->row_stride},
  };
  kiln_gemm_block(kernels, &gemm, (kiln_range){0, count}, (kiln_range){0, head->keys}, NULL);
  if (mask_rows && !mask->column_stride)
    kernels->math->binary(KILN_BINARY_ADD, count, head->keys, &(kiln_operand){scores, pitch},
                          &(kiln_operand){mask_rows, mask->row_stride, true}, scores, pitch);
}

static void put_fills(const kiln_attention *head, size_t query, float *scores) {
  const float *mask = head->mask.data + query * head->mask.row_stride;
  for (size_t key = 0; key < head->keys; key++, mask += head->mask.column_stride)
    if (*mask <= KILN_ABSORBING_FILL) scores[key] = *mask;
}

static void weigh_keys(const kiln_kernels *kernels, const kiln_attention *head, const float *keys,
                       size_t first, size_t count, float *scores, size_t pitch) {
  score_keys(kernels, head, keys, first, count, scores, pitch);
  kernels->math->softmax(false, count, head->keys, scores, pitch, scores, pitch);
  for (size_t query = first; query < first + count; query++, scores += pitch) {
    /* If one probability of a row is NaN, all are. */
    if (isnan(*scores) && head->mask_fills) {
      score_keys(kernels, head, keys, query, 1, scores, pitch);
      put_fills(head, query, scores);
      kernels->math->softmax(false, 1, head->keys, scores, pitch, scores, pitch);
    }
    if (isnan(*scores) && head->nan_to_zero) memset(scores, 0, head->keys * sizeof *scores);
  }
}

void kiln_attention_rows(const kiln_kernels *kernels, const kiln_attention *head,
                         kiln_range queries, float *scratch) {
  const layout at = layout_of(kernels, head);
  float *keys = scratch, *values = scratch + at.values, *scores = scratch + at.scores;
  kiln_gemm_pack(kernels, (kiln_matrix){head->k, 1, head->k_pitch}, head->key_depth, head->keys,
                 keys);
  kernels->math->binary(KILN_BINARY_MUL, 1, at.values, &(kiln_operand){keys},
                        &(kiln_operand){&head->scale, 0, true}, keys, 0);
  kiln_gemm_pack(kernels, (kiln_matrix){head->v, head->v_pitch, 1}, head->keys, head->value_depth,
                 values);

  const size_t count = queries.end - queries.begin, blocks = kiln_div_up(count, BLOCK_QUERIES);
  for (size_t block = 0; block < blocks; block++) {
    const kiln_range part = kiln_split(count, blocks, block), rows = {0, part.end - part.begin};
    const size_t first = queries.begin + part.begin;
    weigh_keys(kernels, head, keys, first, rows.end, scores, at.score_pitch);
    const kiln_gemm mix = {.depth = head->keys,
                           .a = scores,
                           .a_pitch = at.score_pitch,
                           .b = values,
                           .output = {.data = head->y + first * head->y_pitch, head->y_pitch}};
    kiln_gemm_block(kernels, &mix, rows, (kiln_range){0, head->value_depth}, NULL);
  }
}
