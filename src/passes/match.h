/* Reading what a node or a few nodes compute, however that is spelled. Nothing here edits. */
#ifndef KILN_PASSES_MATCH_H
#define KILN_PASSES_MATCH_H

#include "passes/rewrite.h"

/* Rules make a constant for each element of an axis, so a size from a file needs a bound. */
enum { KILN_MAX_CHANNELS = 1 << 20 };

/* Whether `found` is the constant `wanted`, as exporters round it. */
bool kiln_near(double found, double wanted);
bool kiln_is_scalar(const kiln_value *value, double wanted);
/* Whether `node` has no fused activation. */
bool kiln_is_plain(const kiln_node *node);
/* Whether a reader makes whole numbers of `value`, so that its last bit matters. */
bool kiln_is_rounded(const kiln_value *value);
/* An axis that a node's rule has accepted, counted from the front. */
static inline int kiln_axis_of(const kiln_value *value, int64_t axis) {
  return (int)(axis < 0 ? axis + kiln_rank(value) : axis);
}
/* The one axis that a Reduce node is given, counted from the front; or -1. */
int kiln_reduced_axis(const kiln_node *node);
/* Whether `constant` broadcasts to `x` and varies on no axis of it but `axis`, whose size is known.
 */
bool kiln_runs_along(const kiln_value *constant, const kiln_value *x, int axis);

/* scale * x + offset, in the shape of x. */
typedef struct kiln_linear {
  kiln_value *x;
  double scale, offset;
} kiln_linear;

/* Whether `node` is one step of float32 arithmetic with a finite constant of one element. */
bool kiln_match_linear(const kiln_node *node, kiln_linear *out);
/* Takes off `value` the last few such steps that nothing else reads. There may be none. */
kiln_linear kiln_peel_linear(kiln_value *value);

/* Whether `value` is c[0] + c[1] x + c[2] x^2 + c[3] x^3, in the shape of x. */
enum { KILN_CUBIC_TERMS = 4 };
bool kiln_match_cubic(const kiln_value *value, const kiln_value *x, double c[KILN_CUBIC_TERMS]);

/* A range of one axis. `start` is negative only if it counts from the end of a symbolic size. */
typedef struct kiln_cut {
  int axis;
  int64_t start, length;
} kiln_cut;

/* Whether an output of a Slice, Split or Gather holds just a fixed range of its input 0. */
bool kiln_match_cut(const kiln_node *node, int output, kiln_cut *out);
/* Whether `node` is a Slice that holds at most such a range: a short axis may leave less of it. */
bool kiln_match_slice_bounds(const kiln_node *node, kiln_cut *out);

static inline bool kiln_is_norm(const kiln_node *node) {
  return node->op == &kiln_op_layer_normalization || node->op == &kiln_op_rms_normalization;
}
/* Whether `node` is a float32 MatMul that maps each row of A by one matrix. */
bool kiln_is_projection(const kiln_node *node);

#endif
