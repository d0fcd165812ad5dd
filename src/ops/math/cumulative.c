/* CumSum, CumProd and LogCumSumExp. */
#include <math.h>

#include "kernels/move.h"
#include "ops/batch.h"
#include "ops/math/arithmetic.h"
#include "ops/math/elementwise.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"

static kiln_status *cumulative_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  KILN_TRY(kiln_expect_types(infer, 0, KILN_NUMBERS));
  KILN_TRY(kiln_expect_types(infer, 1, KILN_INTEGERS));
  KILN_TRY(kiln_expect_one_element(infer, 1));
  int64_t given;
  int axis;
  if (kiln_fact_ints(infer->in[1], &given, 1) == 1)
    KILN_TRY(kiln_resolve_axis(given, x->shape.rank, &axis));
  infer->out[0] = (kiln_fact){x->type, x->shape};
  return NULL;
}

static kiln_status *cumulative_reference(const kiln_call *call) {
  const kiln_operation operation = *(const kiln_operation *)call->node->op->variant;
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const bool exclusive = kiln_attr_int(call->node, "exclusive", 0),
             reverse = kiln_attr_int(call->node, "reverse", 0);
  int axis;
  KILN_TRY(
      kiln_resolve_axis(kiln_load_integer(call->in[1].type, call->in[1].data, 0), x->rank, &axis));

  const kiln_lines lines = kiln_lines_along(x, axis);
  const bool exact = kiln_type_is_integer(x->type);
  for (size_t line = 0; line < kiln_lines_count(lines); line++) {
    const size_t first = kiln_line_element(lines, line, 0);
    int64_t whole = operation == KILN_MUL;
    double real = (double)whole;
    for (size_t i = 0; i < lines.length; i++) {
      const size_t at = first + (reverse ? lines.length - 1 - i : i) * lines.inner;
      if (exact) {
        const int64_t next = kiln_operate_integer(operation, x->type, whole,
                                                  kiln_load_integer(x->type, x->data, at));
        kiln_store_integer(y->type, y->data, at, exclusive ? whole : next);
        whole = next;
      } else {
        const double next =
            kiln_operate_real(operation, real, kiln_load_real(x->type, x->data, at));
        kiln_store_real(y->type, y->data, at, exclusive ? real : next);
        real = next;
      }
    }
  }
  return NULL;
}

typedef struct sweep {
  kiln_lines lines;
  bool multiplies, exclusive, reverse;
} sweep;

/* Integers are unsigned, so that they wrap. Floats add up in float64, as in the reference. */
#define SWEEP_LINES(name, type, total_type)                                   \
  static void name(sweep s, size_t width, const void *x, void *y) {           \
    const size_t length = s.lines.length, inner = s.lines.inner;              \
    const size_t step = s.reverse ? -inner : inner;                           \
    for (size_t line = 0; line < width; line++) {                             \
      total_type total = s.multiplies;                                        \
      size_t at = line + (s.reverse ? (length - 1) * inner : 0);              \
      for (size_t i = 0; i < length; i++, at += step) {                       \
        const total_type value = ((const type *)x)[at];                       \
        const total_type next = s.multiplies ? total * value : total + value; \
        ((type *)y)[at] = (type)(s.exclusive ? total : next);                 \
        total = next;                                                         \
      }                                                                       \
    }                                                                         \
  }
SWEEP_LINES(sweep_int32, uint32_t, uint32_t)
SWEEP_LINES(sweep_int64, uint64_t, uint64_t)
SWEEP_LINES(sweep_float32, float, double)

/* All the lines of a strip at once, with their totals as int64 or float64. */
static void sweep_strip(const kiln_tile *tile, size_t width, const char *x, char *y) {
  const sweep *s = tile->params;
  const kiln_math_kernels *math = tile->kernels->math;
  const kiln_type type = tile->call->in[0].type;
  const bool real = type == KILN_FLOAT32;
  const kiln_type wide = real ? KILN_FLOAT64 : KILN_INT64;
  kiln_typed_loop *widen =
      math->find_typed(real ? KILN_TYPED_TO_FLOAT64 : KILN_TYPED_TO_INT64, type);
  kiln_typed_loop *combine =
      math->find_typed(s->multiplies ? KILN_TYPED_MUL : KILN_TYPED_ADD, wide);
  kiln_typed_loop *narrow =
      math->find_typed(real ? KILN_TYPED_TO_FLOAT32 : kiln_wrapping_cast(type), wide);

  _Alignas(KILN_CACHE_LINE) char totals[KILN_STRIP_LINES * 8], values[sizeof totals];
  kiln_store_integer(wide, values, 0, s->multiplies);
  tile->kernels->move->copy_blocks(totals, 8, values, 0, width, 8);
  const size_t length = s->lines.length, pitch = s->lines.inner * kiln_type_size(type);
  for (size_t i = 0; i < length; i++) {
    const size_t at = (s->reverse ? length - 1 - i : i) * pitch;
    widen(width, x + at, NULL, NULL, values);
    if (s->exclusive) narrow(width, totals, NULL, NULL, y + at);
    combine(width, totals, values, NULL, totals);
    if (!s->exclusive) narrow(width, totals, NULL, NULL, y + at);
  }
}

static kiln_status *sum_tile(const kiln_tile *tile) {
  const sweep *s = tile->params;
  const kiln_view *in = &tile->call->in[0];
  const kiln_range share = kiln_tile_range(tile, kiln_strip_count(s->lines));
  for (size_t i = share.begin; i < share.end; i++) {
    const kiln_strip strip = kiln_strip_at(s->lines, i);
    const size_t start = strip.first_element * kiln_type_size(in->type);
    const char *x = (const char *)in->data + start;
    char *y = (char *)tile->call->out[0].data + start;
    if (strip.width >= 8)
      sweep_strip(tile, strip.width, x, y);
    else
      (in->type == KILN_INT32   ? sweep_int32
       : in->type == KILN_INT64 ? sweep_int64
                                : sweep_float32)(*s, strip.width, x, y);
  }
  return NULL;
}

static kiln_status *sum_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_type type = call->in[0].type;
  if (!call->in[1].data) step->reason = "its axis is not fixed";
  if (type != KILN_FLOAT32 && type != KILN_INT32 && type != KILN_INT64)
    step->reason = "only float32, int32 and int64 are tuned";
  if (step->reason) return NULL;
  const sweep s = {
      kiln_lines_along(&call->in[0], kiln_load_integer(call->in[1].type, call->in[1].data, 0)),
      *(const kiln_operation *)call->node->op->variant == KILN_MUL,
      kiln_attr_int(call->node, "exclusive", 0), kiln_attr_int(call->node, "reverse", 0)};
  step->kernel = "running_sum";
  step->params = kiln_arena_copy(planning->arena, &s, sizeof s);
  step->phases[0] = kiln_lines_phase(planning, s.lines, 1, sum_tile);
  step->in_place_inputs = KILN_INPUT(0);
  return NULL;
}

static bool cumulative_batch(const kiln_batching *b) {
  int64_t axis;
  return kiln_fact_ints(b->in[1], &axis, 1) == 1 && kiln_batch_beside(b, axis);
}

#define CUMULATIVE(onnx_name, operation)                                           \
  {                                                                                \
    .name = (onnx_name), .min_inputs = 2, .max_inputs = 2,                         \
    .attrs = KILN_ATTRS({"exclusive", KILN_ATTR_INT}, {"reverse", KILN_ATTR_INT}), \
    .variant = &(const kiln_operation){operation}, .infer = cumulative_infer,      \
    .reference = cumulative_reference, .plan = sum_plan, .batch = cumulative_batch \
  }

const kiln_op kiln_op_cum_sum = CUMULATIVE("CumSum", KILN_ADD);
const kiln_op kiln_op_cum_prod = CUMULATIVE("CumProd", KILN_MUL);

static kiln_status *log_sum_infer(const kiln_infer *infer) {
  return kiln_infer_along_axis(infer, kiln_attr_int(infer->node, "axis", 0));
}

static kiln_status *log_sum_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const kiln_lines lines = kiln_lines_along(x, kiln_attr_int(call->node, "axis", 0));
  for (size_t line = 0; line < kiln_lines_count(lines); line++) {
    double total = -INFINITY;
    for (size_t i = 0; i < lines.length; i++) {
      const size_t at = kiln_line_element(lines, line, i);
      const double next = kiln_load_real(x->type, x->data, at);
      const double gap = total == next ? 0 : fabs(total - next); /* infinities may be equal */
      total = fmax(total, next) + log1p(exp(-gap));
      kiln_store_real(y->type, y->data, at, total);
    }
  }
  return NULL;
}

static bool log_sum_batch(const kiln_batching *b) {
  return kiln_batch_beside(b, kiln_attr_int(b->node, "axis", 0));
}

const kiln_op kiln_op_log_cum_sum_exp = {
    .name = "LogCumSumExp",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .infer = log_sum_infer,
    .reference = log_sum_reference,
    .batch = log_sum_batch,
};
