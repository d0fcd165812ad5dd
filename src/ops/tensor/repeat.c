/* Operators that repeat a tensor or a value. */
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

static kiln_status *read_shape(const kiln_infer *infer, int index, const char *name,
                               kiln_shape *out, bool *known) {
  kiln_int_list list;
  KILN_TRY(kiln_read_list(infer, index, name, KILN_MAX_RANK, &list));
  KILN_TRY(kiln_list_check_sizes(&list, name));
  *known = list.known;
  *out = (kiln_shape){.rank = list.count};
  for (int axis = 0; axis < list.count; axis++)
    out->dims[axis] = list.known ? list.items[axis] : kiln_dim_unknown(infer->symbols);
  return NULL;
}

/* ---- Expand ---- */

static kiln_status *infer_expand(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  kiln_shape target;
  bool known;
  KILN_TRY(read_shape(infer, 1, "shape", &target, &known));
  infer->out[0] = (kiln_fact){in->type, target};
  if (!known) {
    /* Even where the input decides a size, the target must still be seen to agree with it. */
    if (target.rank >= 0)
      infer->out[0].shape = kiln_unknown_shape(infer, KILN_MAX(target.rank, in->shape.rank));
    return NULL;
  }
  KILN_TRY(kiln_shape_broadcast(infer->symbols, &in->shape, &target, &infer->out[0].shape));
  return kiln_follow_contents(infer, 1);
}

static void move_expand(const kiln_call *call, const kiln_tile *tile) {
  const kiln_view *in = &call->in[0];
  kiln_copy copy = kiln_copy_between(&call->out[0], in);
  for (int axis = 0; axis < in->rank; axis++)
    if (in->shape[axis] == 1) copy.axes[copy.rank - in->rank + axis].from = 0;
  kiln_copy_run(&copy, tile);
}

static bool expand_batch(const kiln_batching *b) {
  kiln_dim target[KILN_MAX_RANK];
  const int count = kiln_fact_dims(b->in[1], target, KILN_MAX_RANK);
  const int from_end = b->axis - b->out->shape.rank, item = count + from_end;
  if (count < 0 || !kiln_batch_sizes(b, 1, item)) return false;
  if (item >= 0 && !kiln_dim_is(target[item], 1) &&
      !kiln_dim_equal(target[item], b->out->shape.dims[b->axis]))
    return false;
  const int axis = kiln_batch_rank(b, 0) + from_end;
  if (b->from[0].role != KILN_BATCH_ROWS) return kiln_batch_broadcast(b, 0, axis);
  b->result->positions = b->from[0].positions;
  return !b->from[0].positions.first_column && kiln_batch_positions(b, 0, axis);
}

const kiln_op kiln_op_expand = {
    .name = "Expand",
    .min_inputs = 2,
    .max_inputs = 2,
    .variant = &(const kiln_mover){move_expand},
    .infer = infer_expand,
    .reference = kiln_move_reference,
    .plan = kiln_move_plan,
    .batch = expand_batch,
};

/* ---- Tile ---- */

static kiln_status *infer_tile(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  kiln_shape repeats;
  bool known;
  KILN_TRY(read_shape(infer, 1, "repeats", &repeats, &known));
  KILN_TRY(kiln_check_count(infer, infer->in[1], "repeats", in->shape.rank));
  infer->out[0] = (kiln_fact){in->type, in->shape};
  for (int axis = 0; axis < in->shape.rank; axis++)
    infer->out[0].shape.dims[axis] =
        known ? kiln_dim_mul(infer->symbols, in->shape.dims[axis], repeats.dims[axis])
              : kiln_dim_unknown(infer->symbols);
  return kiln_follow_contents(infer, 1);
}

static void move_tile(const kiln_call *call, const kiln_tile *tile) {
  kiln_copy copy = kiln_copy_between(&call->out[0], &call->in[0]);
  for (int axis = copy.rank - 1; axis >= 0; axis--) {
    const kiln_copy_axis whole = copy.axes[axis];
    const size_t size = (size_t)call->in[0].shape[axis];
    copy.axes[2 * axis] = (kiln_copy_axis){whole.size / size, whole.to * (ptrdiff_t)size, 0};
    copy.axes[2 * axis + 1] = (kiln_copy_axis){size, whole.to, whole.from};
  }
  copy.rank *= 2;
  kiln_copy_run(&copy, tile);
}

/* Either each row gets whole copies of a shared tensor, or the batch is not repeated. */
static bool tile_batch(const kiln_batching *b) {
  kiln_dim repeats[KILN_MAX_RANK], copies;
  if (b->from[0].role != KILN_BATCH_SHARED) return kiln_batch_kept(b);
  return kiln_fact_dims(b->in[1], repeats, KILN_MAX_RANK) > b->axis &&
         kiln_batch_per_row(b, repeats[b->axis], &copies) && kiln_batch_sizes(b, 1, b->axis);
}

const kiln_op kiln_op_tile = {
    .name = "Tile",
    .min_inputs = 2,
    .max_inputs = 2,
    .variant = &(const kiln_mover){move_tile},
    .infer = infer_tile,
    .reference = kiln_move_reference,
    .plan = kiln_move_plan,
    .batch = tile_batch,
};

/* ---- ConstantOfShape ---- */

static const kiln_fact *fill_value(const kiln_node *node) {
  static const float zero = 0;
  static const kiln_fact fallback = {.type = KILN_FLOAT32, .data = &zero};
  const kiln_attr *attr = kiln_attr_find(node, "value");
  return attr ? attr->tensor : &fallback;
}

static kiln_status *infer_constant_of_shape(const kiln_infer *infer) {
  const kiln_fact *value = fill_value(infer->node);
  kiln_fact *out = &infer->out[0];
  bool known;
  KILN_TRY(kiln_check_count(infer, value, "value", 1));
  *out = (kiln_fact){value->type};
  KILN_TRY(read_shape(infer, 0, "shape", &out->shape, &known));

  const int count = kiln_followed_count(out);
  kiln_dim item;
  if (count < 0 || kiln_fact_dims(value, &item, 1) < 0) return NULL;
  kiln_dim *contents = KILN_NEW(infer->arena, kiln_dim, (size_t)count);
  for (int i = 0; i < count; i++) contents[i] = item;
  out->symbolic = contents;
  return NULL;
}

static void move_constant_of_shape(const kiln_call *call, const kiln_tile *tile) {
  const kiln_view value = {.data = (void *)fill_value(call->node)->data};
  const kiln_copy copy = kiln_copy_between(&call->out[0], &value);
  kiln_copy_run(&copy, tile);
}

static bool constant_of_shape_batch(const kiln_batching *b) {
  return kiln_batch_sizes(b, 0, b->axis);
}

const kiln_op kiln_op_constant_of_shape = {
    .name = "ConstantOfShape",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS({"value", KILN_ATTR_TENSOR}),
    .variant = &(const kiln_mover){move_constant_of_shape},
    .infer = infer_constant_of_shape,
    .reference = kiln_move_reference,
    .plan = kiln_move_plan,
    .batch = constant_of_shape_batch,
};
