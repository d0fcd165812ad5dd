/* Operators on whole images that are a few others. */
#include "import/lower/composite.h"

static void lower_center_crop_pad(kiln_lowering *op) {
  const kiln_attr *given = kiln_attr_find(&op->node, "axes");
  kiln_value *x = op->node.inputs[0], *sizes = BUILD(op, "Shape", x);
  kiln_value *axes = given ? kiln_graph_add_ints(op->graph, given->ints, given->count) : NULL;
  if (axes) sizes = BUILD(op, "Gather", sizes, axes);
  kiln_value *growth = BUILD(op, "Sub", kiln_build_cast(op, op->node.inputs[1], KILN_INT64), sizes);
  kiln_value *before = BUILD(op, "Div", growth, INTS(op, 2));
  kiln_value *pads = CONCAT(op, 0, before, BUILD(op, "Sub", growth, before));
  op->node.outputs[0] = BUILD(op, "Pad", x, pads, NULL, axes);
}

static void lower_global_lp_pool(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], **y = op->node.outputs;
  const int64_t p = kiln_attr_int(&op->node, "p", 2);
  if (p < 1) kiln_failed(op, kiln_invalid("'p' is below 1"));
  if (!kiln_has_rank(op, x, "X", 3, KILN_MAX_RANK)) return;
  kiln_value *axes = kiln_graph_add_ints(op->graph, (const int64_t[]){2, 3, 4, 5, 6, 7},
                                         (size_t)x->fact.shape.rank - 2);
  if (p <= 2) {
    *y = BUILD(op, p == 1 ? "ReduceL1" : "ReduceL2", x, axes);
    return;
  }
  /* High powers overflow narrower types. */
  kiln_value *wide = kiln_build_cast(op, BUILD(op, "Abs", x), KILN_FLOAT64);
  wide = BUILD(op, "Pow", wide, kiln_build_scalar_like(op, wide, (double)p));
  wide = BUILD(op, "Pow", BUILD(op, "ReduceSum", wide, axes),
               kiln_build_scalar_like(op, wide, 1 / (double)p));
  *y = BUILD(op, "CastLike", wide, x);
}

const kiln_composite kiln_image_composites[] = {
    {{"CenterCropPad", 2, 2, .attrs = KILN_ATTRS({"axes", KILN_ATTR_INTS})},
     lower_center_crop_pad,
     "Pad"},
    {{"GlobalLpPool", 1, 1, .attrs = KILN_ATTRS({"p", KILN_ATTR_INT})},
     lower_global_lp_pool,
     "ReduceL2"},
    {{0}},
};
