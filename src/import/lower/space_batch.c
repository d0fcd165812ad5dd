/* SpaceToBatch(X, blocks, before, after) and BatchToSpace, with the same inputs. Each list has an
 * item per axis from axis 1 on: the size of its blocks, which must be known, and what to pad or
 * crop at either end. */
#include "import/lower/composite.h"

enum { MAX_BLOCKED = (KILN_MAX_RANK - 2) / 2 };

typedef struct blocking {
  int count;
  int64_t sizes[KILN_MAX_RANK], axes[KILN_MAX_RANK];
  kiln_value *before, *after;
  kiln_value *depth; /* the product of the other axes' sizes */
  kiln_value *tail;  /* their sizes */
} blocking;

static bool read_blocking(kiln_lowering *op, blocking *out) {
  kiln_value *const *in = op->node.inputs;
  out->count = kiln_fact_ints(&in[1]->fact, out->sizes, MAX_BLOCKED);
  bool fits = out->count > 0;
  for (int i = 0; i < out->count; i++) {
    fits = fits && out->sizes[i] > 0 && out->sizes[i] <= INT16_MAX;
    out->axes[i] = 1 + i;
  }
  if (!fits)
    kiln_failed(op, kiln_unsupported("expected 1 to %d block sizes, positive and known at load",
                                     MAX_BLOCKED));
  if (!kiln_has_rank(op, in[0], "the input", 1 + out->count, KILN_MAX_RANK)) return false;
  out->before = kiln_build_cast(op, in[2], KILN_INT64);
  out->after = kiln_build_cast(op, in[3], KILN_INT64);
  out->tail = BUILD_WITH(op, "Shape", INT_ATTR("start", 1 + out->count), in[0]);
  out->depth = INTS(op, 1);
  for (int axis = 1 + out->count; axis < in[0]->fact.shape.rank; axis++)
    out->depth = BUILD(op, "Mul", out->depth, kiln_build_size(op, in[0], axis));
  return true;
}

/* Between [batch, (coarse, block)..., depth] and [block..., batch, coarse..., depth]. */
static kiln_value *move_blocks(kiln_lowering *op, kiln_value *x, int count, bool to_batch) {
  int64_t order[KILN_MAX_RANK] = {0};
  const int rank = 2 * count + 2;
  for (int axis = 0; axis < rank; axis++) {
    const int in_batch = axis == rank - 1 ? axis
                         : axis % 2       ? count + 1 + axis / 2
                         : axis           ? axis / 2 - 1
                                          : count;
    order[to_batch ? in_batch : axis] = to_batch ? axis : in_batch;
  }
  return kiln_build_transpose(op, x, order, rank);
}

static void lower_space_to_batch(kiln_lowering *op) {
  blocking b;
  if (!read_blocking(op, &b)) return;
  kiln_value *x = BUILD(op, "Pad", op->node.inputs[0], CONCAT(op, 0, b.before, b.after), NULL,
                        kiln_graph_add_ints(op->graph, b.axes, (size_t)b.count));
  kiln_value *split[KILN_MAX_RANK], *joined[KILN_MAX_RANK];
  split[0] = joined[0] = kiln_build_size(op, x, 0);
  for (int i = 0; i < b.count; i++) {
    kiln_value *block = split[2 + 2 * i] = INTS(op, b.sizes[i]);
    split[1 + 2 * i] = joined[1 + i] = BUILD(op, "Div", kiln_build_size(op, x, 1 + i), block);
    joined[0] = BUILD(op, "Mul", joined[0], block);
  }
  split[1 + 2 * b.count] = b.depth;
  joined[1 + b.count] = b.tail;
  x = move_blocks(op, kiln_build_reshape(op, x, split, 2 + 2 * b.count), b.count, true);
  op->node.outputs[0] = kiln_build_reshape(op, x, joined, 2 + b.count);
}

static void lower_batch_to_space(kiln_lowering *op) {
  blocking b;
  if (!read_blocking(op, &b)) return;
  kiln_value *x = op->node.inputs[0], *split[KILN_MAX_RANK], *joined[KILN_MAX_RANK];
  joined[0] = kiln_build_size(op, x, 0);
  for (int i = 0; i < b.count; i++) {
    split[i] = INTS(op, b.sizes[i]);
    split[b.count + 1 + i] = kiln_build_size(op, x, 1 + i);
    joined[0] = BUILD(op, "Div", joined[0], split[i]);
    joined[1 + i] = BUILD(op, "Mul", split[b.count + 1 + i], split[i]);
  }
  split[b.count] = joined[0];
  split[1 + 2 * b.count] = b.depth;
  joined[1 + b.count] = b.tail;
  x = move_blocks(op, kiln_build_reshape(op, x, split, 2 + 2 * b.count), b.count, false);
  kiln_value *sizes = kiln_build(op, "Concat", INT_ATTR("axis", 0), joined + 1, b.count);
  op->node.outputs[0] = BUILD(op, "Slice", kiln_build_reshape(op, x, joined, 2 + b.count), b.before,
                              BUILD(op, "Sub", sizes, b.after),
                              kiln_graph_add_ints(op->graph, b.axes, (size_t)b.count));
}

const kiln_composite kiln_space_batch_composites[] = {
    {{"BatchToSpace", 4, 4, .flags = KILN_OP_INTERNAL}, lower_batch_to_space, "Transpose Slice"},
    {{"SpaceToBatch", 4, 4, .flags = KILN_OP_INTERNAL}, lower_space_to_batch, "Pad Transpose"},
    {{0}},
};
