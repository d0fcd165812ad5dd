/* How each operator names the axes that it works on, so that it can be given them in another
 * order. Only the last two functions edit. */
#ifndef KILN_PASSES_AXES_H
#define KILN_PASSES_AXES_H

#include "passes/rewrite.h"

/* Where a tensor's axes lie in memory. `place` is also the `perm` of the Transpose that puts them
 * back in the model's order. */
typedef struct kiln_order {
  int rank;
  int64_t place[KILN_MAX_RANK];
} kiln_order;

/* The order that moves axes [begin, end) behind all others. */
kiln_order kiln_order_moving_last(int rank, int begin, int end);
static inline kiln_order kiln_channels_last_order(int rank) {
  return kiln_order_moving_last(rank, 1, 2);
}
static inline kiln_order kiln_plain_order(int rank) { return kiln_order_moving_last(rank, 0, 0); }
bool kiln_order_equal(const kiln_order *a, const kiln_order *b);
kiln_order kiln_order_inverse(const kiln_order *order);

/* How much a reader would like a value with its channels last. */
typedef enum kiln_wish {
  KILN_NO_WISH,
  KILN_WELCOME, /* it can take it so at no cost */
  KILN_NEEDED,  /* it will convert it if it must */
} kiln_wish;

typedef enum kiln_naming {
  KILN_AXES_FIXED, /* it cannot take another order */
  KILN_AXES_UNNAMED,
  KILN_AXES_BY_LAYOUT, /* `channels_last` */
  KILN_AXIS_IN_ATTR,
  KILN_AXES_IN_ATTR,
  KILN_AXES_IN_INPUT,
} kiln_naming;

typedef struct kiln_axes {
  kiln_naming naming;
  kiln_wish wish; /* the node's own */
  int rank;       /* of the tensors that it works on, at least 3 */
  int input;      /* for KILN_AXES_IN_INPUT */
  bool reduces;   /* it has `keepdims` */
  int count;      /* of the axes that it names, each counted from the front */
  int64_t named[KILN_MAX_RANK];
} kiln_axes;

kiln_axes kiln_axes_of(const kiln_node *node);
/* Whether input `index` has, or broadcasts to, the axes that the node works on. */
bool kiln_input_has_axes(const kiln_node *node, int index);
/* Whether the node can work in `order`, and is no slower for it. */
bool kiln_axes_allow(const kiln_axes *axes, const kiln_order *order);
/* Has the node work in `order`, and returns that of its outputs. Its inputs are left as they are.
 */
kiln_order kiln_rename_axes(kiln_rewriter *rw, kiln_node *node, const kiln_axes *axes,
                            const kiln_order *order);
/* Has the readers of `y`, which is now in `order`, read a Transpose of it back to the model's.
 * Returns that, or `y` itself if the two are the same. */
kiln_value *kiln_restore_order(kiln_rewriter *rw, kiln_value *y, const kiln_order *order);

#endif
