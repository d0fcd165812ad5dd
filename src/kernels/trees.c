#include "kernels/trees.h"

#include <math.h>

#define FOR_LANES(i) _Pragma("GCC unroll 8") for (size_t i = 0; (i) < KILN_TREE_LANES; (i)++)

/* Rows go in groups whose keys are [column][lane], each lane a row. Those that are left over go
 * one at a time, with a tree in each lane. */
static size_t key_count(const kiln_forest *forest, size_t rows) {
  return rows * (forest->test_count + 1);
}

size_t kiln_forest_scratch_bytes(const kiln_forest *forest, size_t rows) {
  return key_count(forest, rows) * sizeof(uint64_t) + rows * forest->targets * sizeof(double);
}

KILN_INLINE void make_keys(const kiln_forest *forest, bool doubles, const void *x, size_t first,
                           size_t stride, uint64_t *keys) {
  const int32_t *tests = forest->tests;
  keys[0] = 0;
  for (size_t i = 0, count = forest->test_count; i < count; i++) {
    const size_t at = first + (size_t)(tests[i] >> 1);
    const double value = doubles ? ((const double *)x)[at] : ((const float *)x)[at];
    keys[(i + 1) * stride] = kiln_tree_key(value, tests[i] & 1);
  }
}

KILN_INLINE void descend(const kiln_tree_node *nodes, const uint64_t *keys, bool lanes_are_rows,
                         const kiln_tree_node *at[KILN_TREE_LANES]) {
  const size_t stride = lanes_are_rows ? KILN_TREE_LANES : 1;
  uint32_t unfinished;
  do {
    /* Loading each column again is quicker than the spills from keeping all eight. */
    __asm__("" : "+r"(keys) : : "memory");
    unfinished = 0;
    FOR_LANES(i) {
      const char *lane = (const char *)(keys + (lanes_are_rows ? i : 0));
      const uint64_t key = *(const uint64_t *)(lane + at[i]->column * stride);
      at[i] = nodes + (at[i]->children + (key > at[i]->bound));
      unfinished |= at[i]->column;
    }
  } while (unfinished);
}

static void cast_votes(const kiln_forest *forest, int32_t leaf, double *scores) {
  for (int32_t i = forest->vote_starts[leaf]; i < forest->vote_starts[leaf + 1]; i++) {
    double *score = &scores[forest->vote_targets[i]];
    const double weight = forest->vote_weights[i];
    *score = forest->rule == KILN_VOTE_SUM   ? *score + weight
             : forest->rule == KILN_VOTE_MIN ? fmin(*score, weight)
                                             : fmax(*score, weight);
  }
}

KILN_INLINE void vote(const kiln_forest *forest, const kiln_tree_node *leaf, double *scores) {
  if (__builtin_expect(leaf->target >= 0, 1))
    scores[leaf->target] += leaf->weight;
  else
    cast_votes(forest, ~leaf->target, scores);
}

/* A tree stays in the cache while all the rows pass through it. */
static void run_groups(const kiln_forest *forest, size_t rows, const uint64_t *keys,
                       double *scores) {
  const kiln_tree_node *nodes = forest->nodes;
  const size_t targets = forest->targets;
  for (size_t tree = 0; tree < forest->trees; tree++) {
    for (size_t row = 0; row < rows; row += KILN_TREE_LANES) {
      const kiln_tree_node *at[KILN_TREE_LANES];
      FOR_LANES(i) at[i] = nodes + tree;
      descend(nodes, keys + key_count(forest, row), true, at);
      FOR_LANES(i) vote(forest, at[i], scores + (row + i) * targets);
    }
  }
}

static void run_row(const kiln_forest *forest, const uint64_t *keys, double *scores) {
  const size_t trees = forest->trees;
  for (size_t tree = 0; tree < trees; tree += KILN_TREE_LANES) {
    const kiln_tree_node *at[KILN_TREE_LANES];
    FOR_LANES(i) at[i] = forest->nodes + KILN_MIN(tree + i, trees - 1);
    descend(forest->nodes, keys, false, at);
    FOR_LANES(i) if (tree + i < trees) vote(forest, at[i], scores);
  }
}

KILN_INLINE void run(const kiln_forest *forest, bool doubles, size_t rows, const void *x,
                     size_t x_pitch, void *y, uint64_t *keys) {
  double *scores = (double *)(keys + key_count(forest, rows));
  const size_t count = rows * forest->targets, grouped = rows - rows % KILN_TREE_LANES;
  const bool sums = forest->rule == KILN_VOTE_SUM;
  for (size_t i = 0; i < count; i++) scores[i] = sums ? 0 : NAN;
  for (size_t row = 0; row < grouped; row++) {
    const size_t lane = row % KILN_TREE_LANES;
    make_keys(forest, doubles, x, row * x_pitch, KILN_TREE_LANES,
              keys + key_count(forest, row - lane) + lane);
  }
  if (grouped) run_groups(forest, grouped, keys, scores);
  for (size_t row = grouped; row < rows; row++) {
    make_keys(forest, doubles, x, row * x_pitch, 1, keys);
    run_row(forest, keys, scores + row * forest->targets);
  }
  for (size_t i = 0; i < count; i++) {
    const double score = !sums && isnan(scores[i]) ? 0 : scores[i];
    if (doubles)
      ((double *)y)[i] = score;
    else
      ((float *)y)[i] = (float)score;
  }
}

void kiln_forest_run(const kiln_forest *forest, bool doubles, size_t rows, const void *x,
                     size_t x_pitch, void *y, void *scratch) {
  if (doubles)
    run(forest, true, rows, x, x_pitch, y, scratch);
  else
    run(forest, false, rows, x, x_pitch, y, scratch);
}
