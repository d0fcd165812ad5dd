/* ArgMax, ArgMin and Hardmax: where each line's extreme is. As in NumPy, NaN is the most extreme.
 */
#include <math.h>
#include <string.h>

#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"
#include "ops/registry.h"

typedef struct search {
  kiln_lines lines;
  bool smallest, last;
} search;

static int64_t axis_of(const kiln_node *node) {
  return kiln_attr_int(node, "axis", node->op == &kiln_op_hardmax ? -1 : 0);
}

static search search_of(const kiln_call *call) {
  const kiln_node *node = call->node;
  return (search){kiln_lines_along(&call->in[0], axis_of(node)), node->op == &kiln_op_arg_min,
                  kiln_attr_int(node, "select_last_index", 0) != 0};
}

static size_t find_extreme(const kiln_view *x, const search *s, size_t line) {
  const size_t size = kiln_type_size(x->type), length = s->lines.length;
  const void *best = NULL;
  size_t found = 0;
  for (size_t step = 0; step < length; step++) {
    const size_t i = s->last ? length - 1 - step : step;
    const void *next = (const char *)x->data + kiln_line_element(s->lines, line, i) * size;
    if (isnan(kiln_load_real(x->type, next, 0))) return i;
    if (best && !kiln_element_less(x->type, s->smallest ? next : best, s->smallest ? best : next))
      continue;
    best = next;
    found = i;
  }
  return found;
}

static kiln_status *arg_infer(const kiln_infer *infer) {
  const kiln_shape *shape = &infer->in[0]->shape;
  int along;
  KILN_TRY(kiln_expect_types(infer, 0, KILN_NUMBERS));
  KILN_TRY(kiln_resolve_axis(axis_of(infer->node), shape->rank, &along));
  if (kiln_dim_is(shape->dims[along], 0))
    return kiln_invalid("axis %d of shape %s is empty; expected at least one element", along,
                        kiln_shape_label(shape).text);

  kiln_fact *y = &infer->out[0];
  *y = (kiln_fact){KILN_INT64};
  for (int axis = 0; axis < shape->rank; axis++)
    if (axis != along || kiln_attr_int(infer->node, "keepdims", 1))
      y->shape.dims[y->shape.rank++] = axis == along ? kiln_dim_of(1) : shape->dims[axis];
  return NULL;
}

static kiln_status *arg_reference(const kiln_call *call) {
  const search s = search_of(call);
  for (size_t line = 0; line < kiln_lines_count(s.lines); line++)
    ((int64_t *)call->out[0].data)[line] = (int64_t)find_extreme(&call->in[0], &s, line);
  return NULL;
}

/* `extreme` is one of the line's elements. */
static int64_t locate(const search *s, const float *line, float extreme) {
  const ptrdiff_t direction = s->last ? -1 : 1, stride = (ptrdiff_t)s->lines.inner;
  ptrdiff_t i = s->last ? (ptrdiff_t)s->lines.length - 1 : 0;
  if (isnan(extreme)) {
    while (!isnan(line[i * stride])) i += direction;
  } else {
    while (line[i * stride] != extreme) i += direction;
  }
  return i;
}

static kiln_status *arg_run(const kiln_tile *tile) {
  const search *s = tile->params;
  const kiln_math_kernels *math = tile->kernels->math;
  const kiln_reduce_kind kind = s->smallest ? KILN_REDUCE_MIN : KILN_REDUCE_MAX;
  const kiln_range share = kiln_tile_range(tile, kiln_strip_count(s->lines));
  for (size_t i = share.begin; i < share.end; i++) {
    const kiln_strip strip = kiln_strip_at(s->lines, i);
    const float *x = (const float *)tile->call->in[0].data + strip.first_element;
    int64_t *y = (int64_t *)tile->call->out[0].data + strip.first_line;
    float extremes[KILN_STRIP_LINES];
    if (s->lines.inner == 1) {
      math->reduce_rows(kind, 1, s->lines.length, x, s->lines.length, extremes);
    } else {
      math->reduce_columns(kind, s->lines.length, strip.width, x, s->lines.inner, extremes);
    }
    for (size_t line = 0; line < strip.width; line++) y[line] = locate(s, x + line, extremes[line]);
  }
  return NULL;
}

/* Rows of a few classes, where a search for the place would mostly be mispredicted. */
static kiln_status *arg_run_short(const kiln_tile *tile) {
  const search s = *(const search *)tile->params;
  const float sign = s.smallest ? -1 : 1;
  const size_t length = s.lines.length;
  const kiln_range share = kiln_tile_range(tile, kiln_lines_count(s.lines));
  for (size_t line = share.begin; line < share.end; line++) {
    const float *x = (const float *)tile->call->in[0].data + line * length;
    float best = sign * x[0];
    size_t place = 0, nans = isnan(best) != 0;
    for (size_t i = 1; i < length; i++) {
      const float value = sign * x[i];
      place ^= (place ^ i) & -(size_t)(value > best);
      best = KILN_MAX(value, best);
      nans |= isnan(value) != 0;
    }
    ((int64_t *)tile->call->out[0].data)[line] = nans ? locate(&s, x, NAN) : (int64_t)place;
  }
  return NULL;
}

KILN_INLINE int64_t integer_at(bool wide, const void *x, size_t at) {
  return wide ? ((const int64_t *)x)[at] : ((const int32_t *)x)[at];
}

/* The value first and then its place, so that no branch depends on the order of the elements. */
KILN_INLINE int64_t find_integer(const search *s, bool wide, const void *x, size_t first) {
  const int64_t flip = s->smallest ? -1 : 0; /* inverting the bits reverses the order */
  const size_t length = s->lines.length, stride = s->lines.inner;
  int64_t best = INT64_MIN;
#pragma GCC unroll 4
  for (size_t i = 0; i < length; i++)
    best = KILN_MAX(best, integer_at(wide, x, first + i * stride) ^ flip);
  int64_t i = s->last ? (int64_t)length - 1 : 0;
  while (integer_at(wide, x, first + (size_t)i * stride) != (best ^ flip)) i += s->last ? -1 : 1;
  return i;
}

static kiln_status *arg_run_integers(const kiln_tile *tile) {
  const search s = *(const search *)tile->params;
  const kiln_view *x = &tile->call->in[0];
  int64_t *y = tile->call->out[0].data;
  const kiln_range share = kiln_tile_range(tile, kiln_lines_count(s.lines));
  for (size_t line = share.begin; line < share.end; line++) {
    const size_t first = kiln_line_element(s.lines, line, 0);
    y[line] = x->type == KILN_INT64 ? find_integer(&s, true, x->data, first)
                                    : find_integer(&s, false, x->data, first);
  }
  return NULL;
}

static kiln_status *arg_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_type type = planning->call.in[0].type;
  if (type != KILN_FLOAT32 && type != KILN_INT32 && type != KILN_INT64) {
    step->reason = "only float32, int32 and int64 are tuned";
    return NULL;
  }
  const search s = search_of(&planning->call);
  step->kernel = "find_extreme";
  step->params = kiln_arena_copy(planning->arena, &s, sizeof s);
  const bool is_short = s.lines.inner == 1 && s.lines.length <= 16 && !s.last;
  step->phases[0] = kiln_lines_phase(planning, s.lines, is_short ? 1 : 0.4,
                                     type != KILN_FLOAT32 ? arg_run_integers
                                     : is_short           ? arg_run_short
                                                          : arg_run);
  return NULL;
}

static kiln_status *hardmax_infer(const kiln_infer *infer) {
  return kiln_infer_along_axis(infer, axis_of(infer->node));
}

static kiln_status *hardmax_reference(const kiln_call *call) {
  const search s = search_of(call);
  const kiln_view *y = &call->out[0];
  memset(y->data, 0, kiln_view_bytes(y));
  for (size_t line = 0; line < kiln_lines_count(s.lines); line++)
    kiln_store_real(y->type, y->data,
                    kiln_line_element(s.lines, line, find_extreme(&call->in[0], &s, line)), 1);
  return NULL;
}

static bool arg_batch(const kiln_batching *b) {
  const int64_t axis = axis_of(b->node);
  const kiln_dim size = b->in[0]->shape.dims[axis < 0 ? axis + kiln_batch_rank(b, 0) : axis];
  b->result->positions =
      (kiln_positions){.bounded = true, .most = kiln_dim_sub(b->symbols, size, kiln_dim_of(1))};
  return kiln_batch_kept(b);
}

#define ARG(onnx_name)                                                                   \
  {                                                                                      \
    .name = (onnx_name), .min_inputs = 1, .max_inputs = 1,                               \
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"keepdims", KILN_ATTR_INT},            \
                        {"select_last_index", KILN_ATTR_INT}),                           \
    .infer = arg_infer, .reference = arg_reference, .plan = arg_plan, .batch = arg_batch \
  }

const kiln_op kiln_op_arg_max = ARG("ArgMax");
const kiln_op kiln_op_arg_min = ARG("ArgMin");

const kiln_op kiln_op_hardmax = {
    .name = "Hardmax",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .infer = hardmax_infer,
    .reference = hardmax_reference,
    .batch = kiln_batch_lines,
};
