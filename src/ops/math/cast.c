#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"
#include "ops/tensor/rule.h"
#include "ops/text/convert.h"

enum { UP, DOWN, NEAREST };
static const char *const round_modes[] = {"up", "down", "nearest", NULL};

static kiln_status *infer_target(const kiln_infer *infer) {
  const int64_t to = kiln_attr_int(infer->node, "to", KILN_UNDEFINED);
  if (to == KILN_UNDEFINED)
    return kiln_invalid("attribute 'to' is missing; expected an element type");
  if (to < 0 || to >= KILN_TYPE_COUNT)
    return kiln_unsupported("casting to ONNX element type %" PRId64 " is not supported", to);
  infer->out[0] = (kiln_fact){(kiln_type)to, infer->in[0]->shape};
  return NULL;
}

static kiln_status *refuse(const kiln_infer *infer) {
  return kiln_unsupported("casting %s to %s is not supported", kiln_type_name(infer->in[0]->type),
                          kiln_type_name(infer->out[0].type));
}

static bool cast_contents(const kiln_infer *infer, const kiln_dim *in, kiln_dim *out) {
  *out = in[0];
  if (infer->out[0].type != KILN_BOOL) return true;
  if (!kiln_operate_symbolic(KILN_EQUAL, infer->symbols, in[0], kiln_dim_of(0), out)) return false;
  out->value = !out->value;
  return true;
}

static bool is_castable(kiln_type type) { return type == KILN_STRING || kiln_type_is_real(type); }

static kiln_status *cast_infer(const kiln_infer *infer) {
  KILN_TRY(infer_target(infer));
  if (!is_castable(infer->in[0]->type) || !is_castable(infer->out[0].type)) return refuse(infer);
  kiln_carry_contents(infer, cast_contents);
  int mode;
  return kiln_read_choice(infer->node, "round_mode", round_modes, &mode);
}

/* Rounds to what E8M0 holds, or past it to become NaN. */
static double power_of_two(double value, int mode, bool saturate) {
  if (!isfinite(value)) return NAN;
  int exponent;
  const double lead = frexp(fabs(value), &exponent);
  exponent -= mode == UP ? lead <= 0.5 : mode == DOWN || lead < 0.75;
  exponent = value == 0 ? -127 : KILN_MAX(exponent, -127);
  return ldexp(1, saturate ? KILN_MIN(exponent, 127) : exponent);
}

static kiln_status *cast_reference(const kiln_call *call) {
  if (kiln_casts_strings(call)) return kiln_cast_strings(call, NULL, kiln_all_elements(call));
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const bool to_float = kiln_type_is_float(y->type);
  const bool saturate = kiln_attr_int(call->node, "saturate", 1) != 0;
  const bool to_float8 = to_float && kiln_type_bits(y->type) == 8;
  /* Floats wrap into integers of less than a byte, as they do in NumPy. */
  const bool real = to_float8 || (x->type == KILN_UINT64 && to_float) ||
                    (kiln_type_is_float(x->type) && (to_float || kiln_type_bits(y->type) >= 8));
  int mode;
  KILN_TRY(kiln_read_choice(call->node, "round_mode", round_modes, &mode));
  for (size_t i = 0, count = kiln_view_count(x); i < count; i++) {
    if (!real) {
      kiln_store_integer(y->type, y->data, i, kiln_load_integer(x->type, x->data, i));
      continue;
    }
    double value = kiln_load_real(x->type, x->data, i);
    if (y->type == KILN_FLOAT8_E8M0)
      value = power_of_two(value, mode, saturate);
    else if (to_float8 && saturate)
      value = kiln_saturate(y->type, value);
    kiln_store_real(y->type, y->data, i, value);
  }
  return NULL;
}

static kiln_status *cast_plan(const kiln_planning *planning, kiln_step *step) {
  static const kiln_typed_kind loops[KILN_TYPE_COUNT] = {
      [KILN_FLOAT32] = KILN_TYPED_TO_FLOAT32,   [KILN_FLOAT16] = KILN_TYPED_TO_FLOAT16,
      [KILN_BFLOAT16] = KILN_TYPED_TO_BFLOAT16, [KILN_FLOAT64] = KILN_TYPED_TO_FLOAT64,
      [KILN_UINT8] = KILN_TYPED_TO_UINT8,       [KILN_INT32] = KILN_TYPED_TO_INT32,
      [KILN_INT64] = KILN_TYPED_TO_INT64,       [KILN_BOOL] = KILN_TYPED_TO_BOOL,
  };
  const kiln_call *call = &planning->call;
  const kiln_type to = call->out->type;
  const bool wraps =
      !kiln_type_is_float(call->in->type) && kiln_type_is_integer(to) && kiln_type_bits(to) >= 8;
  if (kiln_casts_strings(call))
    kiln_plan_items(planning, step, "cast_strings", kiln_cast_strings, NULL,
                    kiln_view_count(call->out), 100);
  else
    kiln_plan_typed(planning, wraps ? kiln_wrapping_cast(to) : loops[to], step);
  return NULL;
}

const kiln_op kiln_op_cast = {
    .name = "Cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE,
    /* The last two concern only 8-bit floats. */
    .attrs = KILN_ATTRS({"to", KILN_ATTR_INT}, {"saturate", KILN_ATTR_INT},
                        {"round_mode", KILN_ATTR_STRING}),
    .infer = cast_infer,
    .reference = cast_reference,
    .plan = cast_plan,
};

static kiln_status *bit_cast_infer(const kiln_infer *infer) {
  KILN_TRY(infer_target(infer));
  const kiln_type from = infer->in[0]->type, to = infer->out[0].type;
  if (from == KILN_STRING || to == KILN_STRING) return refuse(infer);
  if (kiln_type_bits(from) == kiln_type_bits(to)) return NULL;
  return kiln_invalid("%s has %d bits; expected %d, like %s", kiln_type_name(to),
                      kiln_type_bits(to), kiln_type_bits(from), kiln_type_name(from));
}

static kiln_status *bit_cast_reference(const kiln_call *call) {
  const kiln_view *y = &call->out[0];
  memcpy(y->data, call->in[0].data, kiln_view_bytes(y));
  /* Other operators rely on a bool being 0 or 1. */
  for (size_t i = 0, count = y->type == KILN_BOOL ? kiln_view_count(y) : 0; i < count; i++)
    kiln_store_integer(KILN_BOOL, y->data, i, kiln_load_integer(KILN_BOOL, y->data, i));
  return NULL;
}

const kiln_op kiln_op_bit_cast = {
    .name = "BitCast",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE,
    .attrs = KILN_ATTRS({"to", KILN_ATTR_INT}),
    .infer = bit_cast_infer,
    .reference = bit_cast_reference,
};
