/* Broadcasting, for the shape rules and references of elementwise operators. Thread-safe. */
#ifndef KILN_OPS_MATH_BROADCAST_H
#define KILN_OPS_MATH_BROADCAST_H

#include "ops/op.h"

/* Gives output 0 this type, and the shape that all the inputs broadcast to. */
kiln_status *kiln_infer_broadcast(const kiln_infer *infer, kiln_type type);

/* Checks that an input broadcasts to the shape of input 0 without changing it. */
kiln_status *kiln_expect_broadcast_to_first(const kiln_infer *infer, int input);

/* The element of `in` that lies under element `index` of `out`. */
size_t kiln_broadcast_index(const kiln_view *in, const kiln_view *out, size_t index);

static inline double kiln_broadcast_real(const kiln_view *in, const kiln_view *out, size_t index) {
  return kiln_load_real(in->type, in->data, kiln_broadcast_index(in, out, index));
}

static inline int64_t kiln_broadcast_integer(const kiln_view *in, const kiln_view *out,
                                             size_t index) {
  return kiln_load_integer(in->type, in->data, kiln_broadcast_index(in, out, index));
}

/* Whether a rule follows the contents of tensors of this type. */
static inline bool kiln_type_carries_contents(kiln_type type) {
  return type == KILN_INT64 || type == KILN_INT32 || type == KILN_BOOL;
}

/* One element of the output from those of the inputs; false if no expression gives it. */
typedef bool kiln_contents_rule(const kiln_infer *infer, const kiln_dim *in, kiln_dim *out);

/* Gives output 0, whose type and shape are set, its `symbolic` contents, if it is small, the
 * contents of the inputs are known, and `rule` can tell every element. */
void kiln_carry_contents(const kiln_infer *infer, kiln_contents_rule *rule);

#endif
