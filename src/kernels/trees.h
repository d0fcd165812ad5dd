/* Walking decision trees without a branch that depends on the data.
 *
 * Features and thresholds become unsigned keys in the same order, so every test is one comparison
 * whose result is added to the place of a node's first child. A leaf is its own child. Several
 * walks go on at once, which hides the latency of their loads. Gathers are no quicker than these
 * loads, so one version serves every instruction set. Thread-safe. */
#ifndef KILN_KERNELS_TREES_H
#define KILN_KERNELS_TREES_H

#include <string.h>

#include "base/common.h"

enum { KILN_TREE_LANES = 8 };

typedef struct kiln_tree_node {
  union {
    uint64_t bound; /* a greater key leads to the second child */
    /* A leaf's one vote; or if `target` is negative, ~target is its place in `vote_starts`. */
    struct {
      float weight;
      int32_t target;
    };
  };
  uint32_t column; /* in bytes; 0 in a leaf, and the key there is always 0 */
  uint32_t children;
} kiln_tree_node;

typedef enum kiln_vote_rule { KILN_VOTE_SUM, KILN_VOTE_MIN, KILN_VOTE_MAX } kiln_vote_rule;

typedef struct kiln_forest {
  const kiln_tree_node *nodes; /* the roots come first */
  size_t trees, targets;
  /* Column i + 1 of a row's keys is feature tests[i] / 2. NaN is greatest there if tests[i] is odd,
   * and otherwise least. */
  const int32_t *tests;
  size_t test_count;
  kiln_vote_rule rule; /* only sums have votes in their leaves */
  const int32_t *vote_starts, *vote_targets;
  const double *vote_weights;
} kiln_forest;

static inline uint64_t kiln_tree_key(double value, bool nan_is_greatest) {
  const uint64_t sign = UINT64_C(1) << 63, infinity = UINT64_C(0x7ff) << 52;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const uint64_t magnitude = bits & ~sign, negative = -(bits >> 63);
  const uint64_t key = sign + ((magnitude ^ negative) - negative);
  return magnitude > infinity ? -(uint64_t)nan_is_greatest : key;
}

size_t kiln_forest_scratch_bytes(const kiln_forest *forest, size_t rows);
/* Writes each row's `targets`. Both x and y are doubles, or both floats. A row's result does not
 * depend on the others. */
void kiln_forest_run(const kiln_forest *forest, bool doubles, size_t rows, const void *x,
                     size_t x_pitch, void *y, void *scratch);

#endif
