/* Operators whose output sizes depend on how many elements are true. */
#include <string.h>

#include "kernels/math.h"
#include "kernels/move.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/rule.h"

enum { PIECE = 1024 };

static bool is_true(const kiln_view *view, size_t index) {
  return kiln_load_real(view->type, view->data, index) != 0;
}

/* The shape rule counts on every run, so common types go in chunks that the compiler vectorises. */
static int64_t count_true(const kiln_view *view, size_t at) {
  const size_t end = kiln_view_count(view);
  int64_t count = 0;
#define COUNT_CHUNKS(constant, element)                                                   \
  for (; view->type == (constant) && at + 128 <= end; at += 128) {                        \
    uint8_t found = 0;                                                                    \
    for (size_t i = 0; i < 128; i++) found += ((const element *)view->data)[at + i] != 0; \
    count += found;                                                                       \
  }
  COUNT_CHUNKS(KILN_BOOL, uint8_t)
  COUNT_CHUNKS(KILN_FLOAT32, float)
  COUNT_CHUNKS(KILN_INT32, int32_t)
  COUNT_CHUNKS(KILN_INT64, int64_t)
  for (; at < end; at++) count += is_true(view, at);
  return count;
}

static kiln_dim true_count(const kiln_infer *infer, const kiln_fact *fact) {
  if (!fact->data) return kiln_dim_unknown(infer->symbols);
  const kiln_view view = kiln_view_of(fact);
  return kiln_dim_of(count_true(&view, 0));
}

/* ---- NonZero ---- */

static kiln_status *infer_non_zero(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  KILN_TRY(kiln_check_comparable(in, "X"));
  infer->out[0] =
      (kiln_fact){KILN_INT64, {2, {kiln_dim_of(in->shape.rank), true_count(infer, in)}}};
  return NULL;
}

static kiln_status *non_zero_reference(const kiln_call *call) {
  const kiln_view *in = &call->in[0];
  const size_t total = kiln_view_columns(&call->out[0]), count = kiln_view_count(in);
  int64_t *out = call->out[0].data, position[KILN_MAX_RANK] = {0};
  for (size_t i = 0, found = 0; i < count && found < total; i++) {
    for (int axis = 0; axis < in->rank; axis++) out[(size_t)axis * total + found] = position[axis];
    found += is_true(in, i);
    for (int axis = in->rank - 1; axis >= 0 && ++position[axis] == in->shape[axis]; axis--)
      position[axis] = 0;
  }
  return NULL;
}

/* The row that holds the latest true element. */
typedef struct cursor {
  int64_t row_start, position[KILN_MAX_RANK];
} cursor;

/* Of the elements at `first` plus each of the rising `places`. */
static void write_coordinates(const kiln_view *in, cursor *c, int64_t first, const int64_t *places,
                              size_t count, int64_t *out, size_t pitch) {
  const int last = in->rank - 1;
  const int64_t columns = in->shape[last];
  for (size_t i = 0; i < count;) {
    for (; first + places[i] >= c->row_start + columns; c->row_start += columns)
      for (int axis = last - 1; axis >= 0 && ++c->position[axis] == in->shape[axis]; axis--)
        c->position[axis] = 0;
    const size_t begin = i;
    const int64_t start = c->row_start - first;
    for (; i < count && places[i] - start < columns; i++)
      out[(size_t)last * pitch + i] = places[i] - start;
    for (int axis = 0; axis < last; axis++) {
      const int64_t coordinate = c->position[axis];
      for (size_t at = begin; at < i; at++) out[(size_t)axis * pitch + at] = coordinate;
    }
  }
}

static kiln_status *non_zero_tile(const kiln_tile *tile) {
  const kiln_view *in = &tile->call->in[0], *out = &tile->call->out[0];
  const kiln_math_kernels *math = tile->kernels->math;
  const size_t total = kiln_view_columns(out), count = kiln_view_count(in);
  cursor c = {0};
  for (size_t first = 0, found = 0; first < count && found < total; first += PIECE) {
    const size_t size = KILN_MIN(count - first, PIECE);
    const uint8_t *x = (const uint8_t *)in->data + first * kiln_type_size(in->type);
    uint8_t marks[PIECE];
    int64_t places[PIECE];
    if (in->type != KILN_BOOL)
      math->find_typed(KILN_TYPED_TO_BOOL, in->type)(size, x, NULL, NULL, marks);
    size_t listed = math->list_true(size, in->type == KILN_BOOL ? x : marks, places);
    listed = KILN_MIN(listed, total - found); /* shared memory can change after the rule */
    write_coordinates(in, &c, (int64_t)first, places, listed, (int64_t *)out->data + found, total);
    found += listed;
  }
  return NULL;
}

static kiln_status *non_zero_plan(const kiln_planning *planning, kiln_step *step) {
  if (!planning->kernels->math->find_typed(KILN_TYPED_TO_BOOL, planning->call.in[0].type)) {
    step->reason = "no tuned kernel has this operator for this type";
    return NULL;
  }
  step->kernel = "list_true";
  step->phases[0] = (kiln_phase){non_zero_tile, 1};
  return NULL;
}

const kiln_op kiln_op_non_zero = {
    .name = "NonZero",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = infer_non_zero,
    .reference = non_zero_reference,
    .plan = non_zero_plan,
};

/* ---- Compress ---- */

static kiln_status *infer_compress(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0], *condition = infer->in[1];
  KILN_TRY(kiln_check_same_type(condition, "condition", KILN_BOOL));
  if (condition->shape.rank != 1)
    return kiln_invalid("'condition' has shape %s; expected a list",
                        kiln_shape_label(&condition->shape).text);

  kiln_shape shape = in->shape;
  if (!kiln_attr_find(infer->node, "axis"))
    shape = (kiln_shape){1, {kiln_shape_product(infer->symbols, &in->shape, 0, in->shape.rank)}};
  int axis;
  KILN_TRY(kiln_read_axis(infer->node, 0, shape.rank, &axis));
  if (condition->data && kiln_dim_known(shape.dims[axis])) {
    const kiln_view view = kiln_view_of(condition);
    if (count_true(&view, (size_t)shape.dims[axis].value) > 0)
      return kiln_invalid("'condition' is true past the %" PRId64 " slices of the input",
                          shape.dims[axis].value);
  }
  shape.dims[axis] = true_count(infer, condition);
  infer->out[0] = (kiln_fact){in->type, shape};
  return NULL;
}

/* Input and output are `groups` runs of slices, of which the first `tested` have a condition. */
typedef struct slices {
  size_t groups, bytes, given, tested, kept;
} slices;

static slices slices_of(const kiln_call *call) {
  const kiln_view *out = &call->out[0];
  const int axis = kiln_accepted_axis(call->node, 0, out->rank);
  slices s = {kiln_view_span(out, 0, axis),
              kiln_view_span(out, axis + 1, out->rank) * kiln_type_size(out->type),
              .kept = (size_t)out->shape[axis]};
  s.given = kiln_view_bytes(&call->in[0]) / s.bytes / s.groups;
  s.tested = KILN_MIN(s.given, kiln_view_count(&call->in[1]));
  return s;
}

static kiln_status *compress_reference(const kiln_call *call) {
  const slices s = slices_of(call);
  for (size_t group = 0; group < s.groups; group++)
    for (size_t i = 0, found = 0; i < s.tested && found < s.kept; i++)
      if (is_true(&call->in[1], i))
        memcpy((char *)call->out[0].data + (group * s.kept + found++) * s.bytes,
               (const char *)call->in[0].data + (group * s.given + i) * s.bytes, s.bytes);
  return NULL;
}

static kiln_status *compress_tile(const kiln_tile *tile) {
  const kiln_call *call = tile->call;
  const slices s = slices_of(call);
  const kiln_range groups = kiln_tile_range(tile, s.groups);
  for (size_t first = 0, found = 0; first < s.tested; first += PIECE) {
    int64_t places[PIECE];
    size_t listed = tile->kernels->math->list_true(
        KILN_MIN(s.tested - first, PIECE), (const uint8_t *)call->in[1].data + first, places);
    listed = KILN_MIN(listed, s.kept - found);
    for (size_t group = groups.begin; group < groups.end; group++)
      tile->kernels->move->gather_blocks(
          (char *)call->out[0].data + (group * s.kept + found) * s.bytes, (ptrdiff_t)s.bytes,
          (const char *)call->in[0].data + (group * s.given + first) * s.bytes, (ptrdiff_t)s.bytes,
          places, listed, s.bytes);
    found += listed;
  }
  return NULL;
}

static kiln_status *compress_plan(const kiln_planning *planning, kiln_step *step) {
  const double nanoseconds = 0.1 * (double)kiln_view_bytes(&planning->call.out[0]);
  step->kernel = "list_true";
  step->phases[0] = (kiln_phase){
      compress_tile, kiln_tile_count(planning, slices_of(&planning->call).groups, nanoseconds)};
  return NULL;
}

const kiln_op kiln_op_compress = {
    .name = "Compress",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .infer = infer_compress,
    .reference = compress_reference,
    .plan = compress_plan,
};
