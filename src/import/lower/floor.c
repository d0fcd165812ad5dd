/* Division that rounds down, and its remainder, which has the divisor's sign. */
#include "import/lower/composite.h"

/* Sizes are mostly so, and then stay simple expressions. */
static bool is_never_negative(const kiln_value *value) {
  kiln_dim items[KILN_MAX_SYMBOLIC];
  const int count = kiln_fact_dims(&value->fact, items, KILN_MAX_SYMBOLIC);
  for (int i = 0; i < count; i++)
    if (kiln_dim_lower_bound(items[i]) < 0) return false;
  return count >= 0;
}

static void lower_floor_div(kiln_lowering *op) {
  kiln_value *a = op->node.inputs[0], *b = op->node.inputs[1];
  const bool whole = kiln_type_is_integer(a->fact.type) || kiln_type_is_integer(b->fact.type);
  kiln_value *quotient = BUILD(op, "Div", a, b);
  if (!whole) {
    quotient = BUILD(op, "Floor", quotient);
  } else if (!is_never_negative(a) || !is_never_negative(b)) {
    /* The two remainders differ just where rounding towards zero went up. */
    kiln_value *truncated = BUILD(op, "Sub", a, BUILD(op, "Mul", quotient, b));
    kiln_value *went_up = BUILD(op, "Not", BUILD(op, "Equal", truncated, BUILD(op, "Mod", a, b)));
    quotient = BUILD(op, "Sub", quotient, kiln_build_cast(op, went_up, quotient->fact.type));
  }
  op->node.outputs[0] = quotient;
}

static void lower_floor_mod(kiln_lowering *op) {
  kiln_value *a = op->node.inputs[0], *b = op->node.inputs[1];
  if (kiln_type_is_integer(a->fact.type) || kiln_type_is_integer(b->fact.type)) {
    op->node.outputs[0] = BUILD(op, "Mod", a, b);
    return;
  }
  kiln_value *rest = BUILD_WITH(op, "Mod", INT_ATTR("fmod", 1), a, b);
  kiln_value *opposed = BUILD(op, "Less", BUILD(op, "Mul", rest, BUILD(op, "Sign", b)),
                              kiln_build_scalar_like(op, rest, 0));
  op->node.outputs[0] = BUILD(op, "Where", opposed, BUILD(op, "Add", rest, b), rest);
}

const kiln_composite kiln_floor_composites[] = {
    {{"FloorDiv", 2, 2, .flags = KILN_OP_INTERNAL}, lower_floor_div, "Div Floor"},
    {{"FloorMod", 2, 2, .flags = KILN_OP_INTERNAL}, lower_floor_mod, "Mod"},
    {{0}},
};
