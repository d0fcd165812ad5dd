#include "ops/math/types.h"

static unsigned family_of(kiln_type type) {
  if (kiln_type_is_float(type)) return KILN_FLOATS;
  if (kiln_type_is_integer(type)) return KILN_INTEGERS;
  return type == KILN_BOOL ? KILN_BOOLS : type == KILN_STRING ? KILN_STRINGS : KILN_COMPLEXES;
}

kiln_status *kiln_expect_types(const kiln_infer *infer, int input, kiln_types types) {
  static const char *const names[KILN_ANY_TYPE + 1] = {
      [KILN_FLOATS] = "a float type",
      [KILN_INTEGERS] = "an integer type",
      [KILN_BOOLS] = "bool",
      [KILN_NUMBERS] = "a float or integer type",
      [KILN_ORDERED] = "a float or integer type, or bool",
      [KILN_ANY_TYPE] = "a type that is not complex",
  };
  const kiln_type type = infer->in[input]->type;
  if (family_of(type) & types) return NULL;
  return kiln_invalid("input %d is %s; expected %s", input, kiln_type_name(type),
                      names[types & KILN_ANY_TYPE]);
}

kiln_status *kiln_expect_common_type(const kiln_infer *infer, int input, kiln_types types) {
  const kiln_type type = infer->in[input]->type;
  for (int i = input + 1; i < infer->node->input_count; i++)
    if (infer->in[i] && infer->in[i]->type != type)
      return kiln_invalid("input %d is %s; expected %s, like input %d", i,
                          kiln_type_name(infer->in[i]->type), kiln_type_name(type), input);
  return kiln_expect_types(infer, input, types);
}

kiln_status *kiln_expect_one_element(const kiln_infer *infer, int input) {
  const kiln_shape *shape = &infer->in[input]->shape;
  for (int axis = 0; axis < shape->rank; axis++)
    if (kiln_dim_conflict(shape->dims[axis], kiln_dim_of(1)))
      return kiln_invalid("input %d has shape %s; expected one element", input,
                          kiln_shape_label(shape).text);
  return NULL;
}

kiln_status *kiln_infer_along_axis(const kiln_infer *infer, int64_t axis) {
  const kiln_fact *x = infer->in[0];
  infer->out[0] = (kiln_fact){x->type, x->shape};
  KILN_TRY(kiln_expect_types(infer, 0, KILN_FLOATS));
  int resolved;
  return kiln_resolve_axis(axis, x->shape.rank, &resolved);
}

bool kiln_element_less(kiln_type type, const void *a, const void *b) {
  if (kiln_type_is_float(type)) return kiln_load_real(type, a, 0) < kiln_load_real(type, b, 0);
  return kiln_integer_less(type, kiln_load_integer(type, a, 0), kiln_load_integer(type, b, 0));
}

double kiln_saturate(kiln_type type, double value) {
  const double lowest = kiln_type_lowest(type), largest = kiln_type_largest(type);
  return value < lowest ? lowest : value > largest ? largest : value;
}
