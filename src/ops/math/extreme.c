/* ArgMax, ArgMin and Hardmax: where each line's extreme is. As in NumPy, NaN is the most extreme.
 */
#include <math.h>
#include <string.h>

#include "kernels/math.h"
#include "kernels/move.h"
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

/* ---- The step finds each line's extreme and then its place, so that few branches depend on the
 * order of the elements ---- */

enum { SHORT_LINE = 48, PIECE = 256 };

static kiln_reduce_kind kind_of(const search *s) {
  return s->smallest ? KILN_REDUCE_MIN : KILN_REDUCE_MAX;
}

static void search_columns(const kiln_tile *tile, const float *x, size_t pitch, size_t count,
                           int64_t *places) {
  const search *s = tile->params;
  float extremes[KILN_STRIP_LINES];
  tile->kernels->math->reduce_columns(kind_of(s), s->lines.length, count, x, pitch, extremes);
  tile->kernels->math->locate(s->last, s->lines.length, count, x, pitch, extremes, places);
}

/* A NaN reaches every bar, and no number reaches that of a NaN, unless it is infinite. */
static int64_t place_in_row(const kiln_tile *tile, const float *x, float extreme) {
  const search *s = tile->params;
  const float sign = s->smallest ? -1 : 1, bar = isnan(extreme) ? INFINITY : sign * extreme;
  const size_t pieces = kiln_div_up(s->lines.length, PIECE);
  for (size_t i = 0; i < pieces; i++) {
    const size_t first = (s->last ? pieces - 1 - i : i) * PIECE;
    int64_t found[PIECE];
    const size_t count = tile->kernels->math->list_reaching(
        KILN_MIN(s->lines.length - first, PIECE), x + first, sign, bar, found);
    for (size_t k = 0; k < count; k++) {
      const int64_t place = (int64_t)first + found[s->last ? count - 1 - k : k];
      if (!isnan(extreme) || isnan(x[place])) return place;
    }
  }
  return 0;
}

/* Short rows are turned into columns. */
static void search_rows(const kiln_tile *tile, const float *x, size_t count, int64_t *places) {
  const search *s = tile->params;
  const size_t length = s->lines.length;
  if (length <= SHORT_LINE &&
      tile->kernels->move->transpose(tile->scratch, (ptrdiff_t)(count * sizeof *x), x,
                                     (ptrdiff_t)(length * sizeof *x), count, length, sizeof *x)) {
    search_columns(tile, tile->scratch, count, count, places);
    return;
  }
  float extremes[KILN_STRIP_LINES];
  tile->kernels->math->reduce_rows(kind_of(s), count, length, x, length, extremes);
  for (size_t i = 0; i < count; i++) places[i] = place_in_row(tile, x + i * length, extremes[i]);
}

KILN_INLINE int64_t integer_at(bool wide, const void *x, size_t at) {
  return wide ? ((const int64_t *)x)[at] : ((const int32_t *)x)[at];
}

KILN_INLINE int64_t search_integers(const search *s, bool wide, const void *x, size_t first) {
  const int64_t flip = s->smallest ? -1 : 0; /* inverting the bits reverses the order */
  const size_t length = s->lines.length, stride = s->lines.inner;
  int64_t best = INT64_MIN;
  size_t place = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < length; i++) {
    const int64_t value =
        integer_at(wide, x, first + (s->last ? length - 1 - i : i) * stride) ^ flip;
    if (__builtin_expect(value > best, 0)) best = value, place = i;
  }
  return (int64_t)(s->last ? length - 1 - place : place);
}

/* Of the lines of a strip or, if `inner` is 1, of as many consecutive rows. */
static void search_strip(const kiln_tile *tile, kiln_strip strip, int64_t *places) {
  const search *s = tile->params;
  const kiln_view *in = &tile->call->in[0];
  const size_t step = s->lines.inner == 1 ? s->lines.length : 1;
  if (in->type != KILN_FLOAT32)
    for (size_t i = 0, first = strip.first_element; i < strip.width; i++, first += step)
      places[i] = in->type == KILN_INT64 ? search_integers(s, true, in->data, first)
                                         : search_integers(s, false, in->data, first);
  else if (s->lines.inner == 1)
    search_rows(tile, (const float *)in->data + strip.first_element, strip.width, places);
  else
    search_columns(tile, (const float *)in->data + strip.first_element, s->lines.inner, strip.width,
                   places);
}

static void mark_places(const kiln_lines *lines, kiln_strip strip, const int64_t *places,
                        float *y) {
  const size_t step = lines->inner == 1 ? lines->length : 1;
  if (lines->inner == 1)
    memset(y, 0, strip.width * lines->length * sizeof *y);
  else
    for (size_t i = 0; i < lines->length; i++)
      memset(y + i * lines->inner, 0, strip.width * sizeof *y);
  for (size_t i = 0; i < strip.width; i++) y[i * step + (size_t)places[i] * lines->inner] = 1;
}

static kiln_status *search_tile(const kiln_tile *tile) {
  const search *s = tile->params;
  void *y = tile->call->out[0].data;
  for (kiln_range share = kiln_tile_range(tile, kiln_strip_count(s->lines));
       share.begin < share.end;) {
    const kiln_strip strip = kiln_take_strip(s->lines, &share);
    if (tile->call->node->op == &kiln_op_hardmax) {
      int64_t places[KILN_STRIP_LINES];
      search_strip(tile, strip, places);
      mark_places(&s->lines, strip, places, (float *)y + strip.first_element);
    } else {
      search_strip(tile, strip, (int64_t *)y + strip.first_line);
    }
  }
  return NULL;
}

static kiln_status *search_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_type type = planning->call.in[0].type;
  const search s = search_of(&planning->call);
  if (type != KILN_FLOAT32 && type != KILN_INT32 && type != KILN_INT64)
    step->reason = "only float32, int32 and int64 are tuned";
  if (s.lines.inner > 1 && s.lines.length > 1 << 24) step->reason = "the axis is too long";
  if (step->reason) return NULL;
  step->kernel = "find_extreme";
  step->params = kiln_arena_copy(planning->arena, &s, sizeof s);
  step->phases[0] =
      kiln_lines_phase(planning, s.lines, type == KILN_FLOAT32 ? 0.2 : 0.4, search_tile);
  if (s.lines.length <= SHORT_LINE)
    step->scratch_bytes = s.lines.length * KILN_STRIP_LINES * sizeof(float);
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

#define ARG(onnx_name)                                                                      \
  {                                                                                         \
    .name = (onnx_name), .min_inputs = 1, .max_inputs = 1,                                  \
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"keepdims", KILN_ATTR_INT},               \
                        {"select_last_index", KILN_ATTR_INT}),                              \
    .infer = arg_infer, .reference = arg_reference, .plan = search_plan, .batch = arg_batch \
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
    .plan = search_plan,
    .batch = kiln_batch_lines,
};
