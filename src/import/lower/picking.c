/* Ways to pick elements that ONNX lacks.
 *
 * BatchGather(X, indices) is Gather, but the first `batch_dims` axes of both go together.
 * SymmetricPad(X, pads) takes Pad's `pads`, and mirrors X with its edge repeated. */
#include "import/lower/composite.h"

/* Moves axes [begin, middle) behind axes [middle, end). */
static kiln_value *rotate_axes(kiln_lowering *op, kiln_value *x, int begin, int middle, int end) {
  int64_t order[KILN_MAX_RANK];
  const int rank = x->fact.shape.rank;
  for (int axis = 0; axis < rank; axis++)
    order[axis] =
        axis < begin || axis >= end ? axis : begin + (axis + middle - 2 * begin) % (end - begin);
  return kiln_build_transpose(op, x, order, rank);
}

static void lower_batch_gather(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *indices = op->node.inputs[1];
  const int64_t wraps = kiln_attr_int(&op->node, "wraps", 1);
  int64_t along = kiln_attr_int(&op->node, "axis", 0);
  int64_t batch = kiln_attr_int(&op->node, "batch_dims", 0);
  if (batch == 0) {
    op->node.outputs[0] = BUILD_WITH(
        op, "Gather",
        wraps ? INT_ATTR("axis", along) : ATTRS(AS_INT("axis", along), AS_INT("wraps", 0)), x,
        indices);
    return;
  }
  int axis;
  const int rank = indices->fact.shape.rank;
  if (!kiln_has_rank(op, x, "the input", 1, KILN_MAX_RANK) ||
      !kiln_has_rank(op, indices, "'indices'", 1, KILN_MAX_RANK - 1) ||
      kiln_failed(op, kiln_resolve_axis(along, x->fact.shape.rank, &axis)))
    return;
  if (batch < 0) batch += rank;
  if (batch < 0 || batch > KILN_MIN(axis, rank)) {
    kiln_failed(op, kiln_invalid("'batch_dims' is %lld; expected 0 to %d", (long long)batch,
                                 KILN_MIN(axis, rank)));
    return;
  }
  const int first = (int)batch;
  kiln_value *picked =
      BUILD_WITH(op, "GatherND", ATTRS(AS_INT("batch_dims", batch), AS_INT("wraps", wraps)),
                 rotate_axes(op, x, first, axis, axis + 1),
                 BUILD(op, "Unsqueeze", kiln_build_cast(op, indices, KILN_INT64), INTS(op, -1)));
  op->node.outputs[0] = rotate_axes(op, picked, first, rank, rank + axis - first);
}

static void lower_symmetric_pad(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *pads = kiln_build_cast(op, op->node.inputs[1], KILN_INT64);
  const int rank = x->fact.shape.rank;
  if (!kiln_has_rank(op, x, "the input", 0, KILN_MAX_RANK)) return;
  for (int axis = 0; axis < rank; axis++) {
    kiln_value *before = BUILD(op, "Gather", pads, INTS(op, axis));
    kiln_value *after = BUILD(op, "Gather", pads, INTS(op, rank + axis));
    double head, tail;
    if (kiln_fact_scalar(&before->fact, &head) && kiln_fact_scalar(&after->fact, &tail) &&
        head == 0 && tail == 0)
      continue;
    /* Position p of the padded axis reads p, -1 - p or 2 * size - 1 - p. */
    kiln_value *size = kiln_build_size(op, x, axis), *last = INTS(op, -1);
    kiln_value *at = BUILD(op, "Range", BUILD(op, "Squeeze", BUILD(op, "Neg", before)),
                           BUILD(op, "Squeeze", BUILD(op, "Add", size, after)),
                           kiln_graph_add_scalar(op->graph, KILN_INT64, 1));
    kiln_value *mirrored = BUILD(op, "Sub", last, at);
    at = BUILD(op, "Min", BUILD(op, "Max", at, mirrored),
               BUILD(op, "Add", mirrored, BUILD(op, "Add", size, size)));
    x = BUILD_WITH(op, "Gather", ATTRS(AS_INT("axis", axis), AS_INT("wraps", 0)), x, at);
  }
  op->node.outputs[0] = x;
}

const kiln_composite kiln_picking_composites[] = {
    {{"BatchGather", 2, 2, .flags = KILN_OP_INTERNAL,
      .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"batch_dims", KILN_ATTR_INT},
                          {"wraps", KILN_ATTR_INT})},
     lower_batch_gather,
     "Gather GatherND"},
    {{"SymmetricPad", 2, 2, .flags = KILN_OP_INTERNAL}, lower_symmetric_pad, "Gather"},
    {{0}},
};
