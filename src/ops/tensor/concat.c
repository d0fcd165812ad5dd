/* Concat and Split: a whole and its parts along one axis. */
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

/* Where each part starts, or NULL if the parts are not ranges of columns. */
static const size_t *part_columns(const kiln_planning *planning, const kiln_view *parts,
                                  int count) {
  const int rank = parts[0].rank;
  if (kiln_accepted_axis(planning->call.node, 0, rank) != rank - 1) return NULL;
  size_t *columns = KILN_NEW(planning->arena, size_t, (size_t)count);
  for (int i = 1; i < count; i++) columns[i] = columns[i - 1] + kiln_view_columns(&parts[i - 1]);
  return columns;
}

/* ---- Concat ---- */

/* False if the part does not fit the whole. */
static bool join(kiln_symbols *symbols, kiln_shape *whole, const kiln_shape *part, int along) {
  if (part->rank != whole->rank) return false;
  for (int axis = 0; axis < whole->rank; axis++) {
    kiln_dim *size = &whole->dims[axis];
    const kiln_dim other = part->dims[axis];
    if (axis == along) {
      *size = kiln_dim_add(symbols, *size, other);
    } else if (kiln_dim_conflict(*size, other)) {
      return false;
    } else if (kiln_dim_known(other) || !kiln_dim_evaluable(*size)) {
      *size = other;
    }
  }
  return true;
}

static kiln_status *infer_concat(const kiln_infer *infer) {
  const kiln_fact *first = infer->in[0];
  kiln_fact *out = &infer->out[0];
  int axis;
  if (!kiln_attr_find(infer->node, "axis")) return kiln_invalid("the attribute 'axis' is missing");
  KILN_TRY(kiln_read_axis(infer->node, 0, first->shape.rank, &axis));

  *out = (kiln_fact){first->type, first->shape};
  for (int i = 1; i < infer->node->input_count; i++) {
    const kiln_fact *part = infer->in[i];
    if (part->type != first->type || !join(infer->symbols, &out->shape, &part->shape, axis))
      return kiln_invalid("input %d is %s %s; expected %s %s, but for the size of axis %d", i,
                          kiln_type_name(part->type), kiln_shape_label(&part->shape).text,
                          kiln_type_name(first->type), kiln_shape_label(&first->shape).text, axis);
  }
  return kiln_follow_contents(infer, infer->node->input_count);
}

static void move_concat(const kiln_call *call, const kiln_tile *tile) {
  const int axis = kiln_accepted_axis(call->node, 0, call->out[0].rank);
  ptrdiff_t start = 0;
  for (int i = 0; i < call->node->input_count; i++) {
    kiln_copy copy = kiln_copy_between(&call->out[0], &call->in[i]);
    copy.to += start * copy.axes[axis].to;
    copy.axes[axis].size = (size_t)call->in[i].shape[axis];
    kiln_copy_run(&copy, tile);
    start += call->in[i].shape[axis];
  }
}

static kiln_status *plan_concat(const kiln_planning *planning, kiln_step *step) {
  KILN_TRY(kiln_move_plan(planning, step));
  step->pitched_inputs = KILN_ALL_INPUTS;
  step->input_columns = part_columns(planning, planning->call.in, planning->call.node->input_count);
  return NULL;
}

/* A first column of positions beside plain ones is how GatherND is told a row's own. */
static bool concat_batch(const kiln_batching *b) {
  const int rank = b->out->shape.rank, axis = kiln_accepted_axis(b->node, 0, rank);
  const bool leads = axis == rank - 1 && kiln_dim_is(b->in[0]->shape.dims[axis], 1) &&
                     !kiln_dim_is(b->from[0].positions.step, 0);
  if (leads) {
    b->result->positions = b->from[0].positions;
    b->result->positions.first_column = true;
  }
  for (int i = 0; i < b->node->input_count; i++)
    if (!(leads && i == 0 ? kiln_batch_positions : kiln_batch_along)(b, i, b->axis)) return false;
  return axis != b->axis;
}

const kiln_op kiln_op_concat = {
    .name = "Concat",
    .min_inputs = 1,
    .max_inputs = KILN_VARIADIC,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .variant = &(const kiln_mover){move_concat},
    .infer = infer_concat,
    .reference = kiln_move_reference,
    .plan = plan_concat,
    .batch = concat_batch,
};

/* ---- Split ---- */

/* The last part takes what the others leave. */
static void equal_sizes(kiln_symbols *symbols, kiln_dim whole, kiln_dim *sizes, int count) {
  const kiln_dim size = kiln_dim_div_up(symbols, whole, kiln_dim_of(count));
  for (int i = 0; i < count; i++) sizes[i] = size;
  sizes[count - 1] =
      kiln_dim_sub(symbols, whole, kiln_dim_mul(symbols, size, kiln_dim_of(count - 1)));
}

static kiln_status *listed_sizes(const kiln_infer *infer, const kiln_fact *split, kiln_dim *sizes,
                                 int count) {
  KILN_TRY(kiln_check_index_type(split, "split"));
  KILN_TRY_IN(kiln_check_count(infer, split, "split", count), "for %d outputs", count);
  if (kiln_fact_dims(split, sizes, count) < 0)
    for (int i = 0; i < count; i++) sizes[i] = kiln_dim_unknown(infer->symbols);
  return NULL;
}

static kiln_status *infer_split(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0], *split = kiln_infer_input(infer, 1);
  const int count = infer->node->output_count;
  const int64_t declared = kiln_attr_int(infer->node, "num_outputs", count);
  int axis;
  KILN_TRY(kiln_read_axis(infer->node, 0, in->shape.rank, &axis));
  if (declared != count)
    return kiln_invalid("'num_outputs' is %" PRId64 ", but there are %d outputs", declared, count);

  kiln_dim *sizes = KILN_NEW(infer->arena, kiln_dim, (size_t)count);
  if (split) {
    KILN_TRY(listed_sizes(infer, split, sizes, count));
  } else {
    equal_sizes(infer->symbols, in->shape.dims[axis], sizes, count);
  }
  kiln_dim total = kiln_dim_of(0);
  for (int i = 0; i < count; i++) {
    if (kiln_dim_known(sizes[i]) && sizes[i].value < 0)
      return kiln_invalid("part %d of %s would have a size of %" PRId64 " on axis %d", i,
                          kiln_shape_label(&in->shape).text, sizes[i].value, axis);
    total = kiln_dim_add(infer->symbols, total, sizes[i]);
    infer->out[i] = (kiln_fact){in->type, in->shape};
    infer->out[i].shape.dims[axis] = sizes[i];
  }
  if (kiln_dim_conflict(total, in->shape.dims[axis]))
    return kiln_invalid("'split' adds up to %" PRId64 "; expected the size of axis %d of %s",
                        total.value, axis, kiln_shape_label(&in->shape).text);
  return kiln_follow_contents(infer, 1);
}

static void move_split(const kiln_call *call, const kiln_tile *tile) {
  const int axis = kiln_accepted_axis(call->node, 0, call->in[0].rank);
  ptrdiff_t start = 0;
  for (int i = 0; i < call->node->output_count; i++) {
    kiln_copy copy = kiln_copy_between(&call->out[i], &call->in[0]);
    copy.from += start * copy.axes[axis].from;
    kiln_copy_run(&copy, tile);
    start += call->out[i].shape[axis];
  }
}

static kiln_status *plan_split(const kiln_planning *planning, kiln_step *step) {
  KILN_TRY(kiln_move_plan(planning, step));
  step->output_columns =
      part_columns(planning, planning->call.out, planning->call.node->output_count);
  return NULL;
}

static bool split_batch(const kiln_batching *b) {
  return kiln_batch_beside(b, kiln_attr_int(b->node, "axis", 0));
}

const kiln_op kiln_op_split = {
    .name = "Split",
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = KILN_VARIADIC,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"num_outputs", KILN_ATTR_INT}),
    .variant = &(const kiln_mover){move_split},
    .infer = infer_split,
    .reference = kiln_move_reference,
    .plan = plan_split,
    .batch = split_batch,
};
