/* Roll(X, shifts, axes) moves elements along each axis, and those that leave at one end come back
 * at the other. One shift may serve all the axes, which must be known. */
#include "import/lower/composite.h"

static void lower_roll(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  int64_t axes[KILN_MAX_SYMBOLIC];
  const int count = kiln_fact_ints(&op->node.inputs[2]->fact, axes, KILN_MAX_SYMBOLIC);
  if (count < 0) kiln_failed(op, kiln_unsupported("the axes must be known when the model loads"));
  kiln_value *shifts =
      BUILD(op, "Expand", kiln_build_cast(op, op->node.inputs[1], KILN_INT64), INTS(op, count));
  for (int i = 0; i < count; i++) {
    kiln_value *axis = INTS(op, axes[i]), *size = BUILD(op, "Gather", BUILD(op, "Shape", x), axis);
    kiln_value *cut =
        BUILD(op, "Mod", BUILD(op, "Sub", size, BUILD(op, "Gather", shifts, INTS(op, i))),
              BUILD(op, "Max", size, INTS(op, 1)));
    kiln_value *joined = BUILD_WITH(op, "Concat", INT_ATTR("axis", axes[i]),
                                    BUILD(op, "Slice", x, cut, INTS(op, INT64_MAX), axis),
                                    BUILD(op, "Slice", x, INTS(op, 0), cut, axis));
    /* A free size would otherwise be known only as the sum of its two parts. */
    x = RESHAPE(op, joined, BUILD(op, "Shape", x));
  }
  op->node.outputs[0] = x;
}

const kiln_composite kiln_roll_composites[] = {
    {{"Roll", 3, 3, .flags = KILN_OP_INTERNAL}, lower_roll, "Slice Concat"},
    {{0}},
};
