/* Prepares a constant B for paired products. */
#include <math.h>
#include <string.h>

#include "kernels/paired.h"

enum {
  SAMPLES = 32,     /* columns from which the size of a row is judged */
  BIAS = 127,       /* of a float's exponent */
  FAR_SMALLER = 40, /* in bits: below this, a sample is not trusted to speak for its row */
};

static int exponent_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return (int)(bits >> 23 & 0xff);
}

static const float *row_of(const kiln_paired_source *source, size_t row) {
  return source->first.data + row / source->depth + row % source->depth * source->first.row_stride;
}

static int largest_exponent(const kiln_paired_source *source, size_t row) {
  const float *first = row_of(source, row);
  int largest = 0;
  for (size_t n = 0; n < source->columns; n++)
    largest = KILN_MAX(largest, exponent_of(first[n * source->first.column_stride]));
  return largest;
}

static float scrambled_sign(size_t row) {
  const uint32_t mixed = (uint32_t)row * UINT32_C(0x9e3779b1);
  return (mixed ^ mixed >> 15) * UINT32_C(0x85ebca6b) >> 31 ? -1.0f : 1.0f;
}

bool kiln_paired_balance(const kiln_paired_source *source, float *balance) {
  const size_t rows = source->taps * source->depth, samples = KILN_MIN(source->columns, SAMPLES);
  const size_t stride = source->columns / samples * source->first.column_stride;
  size_t nonzeros = 0;
  bool whole = true;
  int top = 0;
  /* Unlike a sum of squares, a mean of exponents is not ruled by one large column. */
  for (size_t row = 0; row < rows; row++) {
    const float *first = row_of(source, row);
    int sum = 0, count = 0;
    for (size_t i = 0; i < samples; i++) {
      const float x = first[i * stride];
      sum += exponent_of(x);
      count += exponent_of(x) != 0;
      whole = whole && x == truncf(x);
    }
    const int mean = count ? (sum + count / 2) / count : 0;
    balance[row] = (float)mean;
    top = KILN_MAX(top, mean);
    nonzeros += (size_t)count;
  }
  if (whole || 4 * nonzeros < 3 * rows * samples || top > BIAS + FAR_SMALLER) return false;

  for (size_t row = 0; row < rows; row++) {
    int size = (int)balance[row];
    if (size == 0 || size < top - FAR_SMALLER) size = largest_exponent(source, row);
    const int shift = KILN_MAX(KILN_MIN(size - top, 0), 1 - BIAS);
    balance[row] = size ? ldexpf(scrambled_sign(row), shift) : 0;
  }
  return true;
}

static kiln_paired_head *heads_of(float *packed, size_t depth, size_t column) {
  return (kiln_paired_head *)(packed + kiln_paired_packed_count(depth, column));
}

float *kiln_paired_panel(float *packed, size_t depth, size_t column) {
  const size_t blocks = kiln_div_up(depth, kiln_gemm_block_depth(depth, true));
  return (float *)(heads_of(packed, depth, column) + blocks);
}

void kiln_paired_scale(const kiln_kernels *kernels, float *packed, size_t depth, size_t column,
                       size_t columns, const float *balance) {
  const size_t step = kiln_gemm_block_depth(depth, true),
               width = kiln_round_up(columns, kernels->lanes);
  kiln_paired_head *head = heads_of(packed, depth, column);
  float *b = kiln_paired_panel(packed, depth, column);
  for (size_t k = 0; k < depth; k += step, b += step * width)
    kernels->paired->scale_panel(b, KILN_MIN(step, depth - k), columns, balance + k, head++);
}

void kiln_paired_pack(const kiln_kernels *kernels, const kiln_paired_source *source,
                      const float *balance, size_t column, float *packed) {
  const size_t depth = source->taps * source->depth;
  const size_t columns = KILN_MIN(KILN_PAIRED_PANEL, source->columns - column);
  float *b = kiln_paired_panel(packed, depth, column);
  kiln_matrix from = source->first;
  from.data += column * from.column_stride;
  for (size_t tap = 0; tap < source->taps; tap++, from.data++)
    kernels->gemm->pack(from, source->depth, columns,
                        b + tap * kiln_gemm_packed_count(kernels, source->depth, columns));
  kiln_paired_scale(kernels, packed, depth, column, columns, balance);
}
