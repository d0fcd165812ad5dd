#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

enum { DATA, STARTS, ENDS, AXES, STEPS, INPUTS };

/* ---- The rule ---- */

/* Counts a negative position from the end, and clamps the result to [low, high]. */
static kiln_dim clamp_position(kiln_symbols *symbols, kiln_dim position, kiln_dim size, int64_t low,
                               kiln_dim high) {
  const kiln_dim zero = kiln_dim_of(0);
  /* Exporters write the largest int32 or int64 for "to the end". */
  const bool is_open = !kiln_dim_known(size) && kiln_dim_known(position);
  if (is_open && position.value >= INT32_MAX) return high;
  if (is_open && position.value <= -INT32_MAX) {
    position = kiln_dim_of(low);
  } else if (kiln_dim_upper_bound(position) < 0) {
    position = kiln_dim_add(symbols, position, size);
  } else if (kiln_dim_lower_bound(position) < 0) {
    const kiln_dim below_zero = kiln_dim_max(symbols, kiln_dim_sub(symbols, zero, position), zero);
    const kiln_dim is_negative = kiln_dim_min(symbols, below_zero, kiln_dim_of(1));
    position = kiln_dim_add(symbols, position, kiln_dim_mul(symbols, is_negative, size));
  }
  return kiln_dim_min(symbols, kiln_dim_max(symbols, position, kiln_dim_of(low)), high);
}

static kiln_dim sliced_size(kiln_symbols *symbols, kiln_dim size, kiln_dim start, kiln_dim end,
                            int64_t step) {
  const int64_t longest_step = INT64_MAX / 4; /* as good as any longer one, and safe to add */
  const bool forward = step > 0;
  const kiln_dim high = forward ? size : kiln_dim_sub(symbols, size, kiln_dim_of(1));
  start = clamp_position(symbols, start, size, 0, high);
  end = clamp_position(symbols, end, size, forward ? 0 : -1, high);

  const kiln_dim span = kiln_dim_sub(symbols, forward ? end : start, forward ? start : end);
  const int64_t stride = forward ? KILN_MIN(step, longest_step) : -KILN_MAX(step, -longest_step);
  return kiln_dim_div_up(symbols, kiln_dim_max(symbols, span, kiln_dim_of(0)), kiln_dim_of(stride));
}

/* Fills in the axes and steps that are left out. */
static kiln_status *read_lists(const kiln_infer *infer, kiln_int_list lists[INPUTS]) {
  static const char *const names[] = {"data", "starts", "ends", "axes", "steps"};
  for (int i = STARTS; i < INPUTS; i++) {
    kiln_int_list *list = &lists[i];
    KILN_TRY(kiln_read_list(infer, i, names[i], infer->in[DATA]->shape.rank, list));
    const int count = lists[STARTS].count;
    if (!kiln_infer_input(infer, i)) {
      *list = (kiln_int_list){count, .known = count >= 0};
      for (int k = 0; k < count; k++) list->items[k] = kiln_dim_of(i == AXES ? k : 1);
    } else if (count >= 0 && list->count >= 0 && list->count != count) {
      return kiln_invalid("'%s' has %d items; expected %d, as in 'starts'", names[i], list->count,
                          count);
    }
  }
  return NULL;
}

static kiln_status *infer_slice(const kiln_infer *infer) {
  kiln_int_list lists[INPUTS];
  KILN_TRY(read_lists(infer, lists));
  infer->out[0] = (kiln_fact){infer->in[DATA]->type, infer->in[DATA]->shape};
  kiln_shape *shape = &infer->out[0].shape;
  if (!kiln_list_is_numeric(&lists[AXES])) {
    *shape = kiln_unknown_shape(infer, shape->rank);
    return NULL;
  }

  int axes[KILN_MAX_RANK];
  unsigned mask;
  KILN_TRY(kiln_list_axes(&lists[AXES], shape->rank, axes, &mask));
  const bool known =
      lists[STARTS].known && lists[ENDS].known && kiln_list_is_numeric(&lists[STEPS]);
  for (int i = 0; i < lists[AXES].count; i++) {
    kiln_dim *size = &shape->dims[axes[i]];
    const int64_t step = lists[STEPS].items[i].value;
    if (known && step == 0) return kiln_invalid("the step on axis %d must not be 0", axes[i]);
    *size = known ? sliced_size(infer->symbols, *size, lists[STARTS].items[i], lists[ENDS].items[i],
                                step)
                  : kiln_dim_unknown(infer->symbols);
  }
  return kiln_follow_contents(infer, 1);
}

/* ---- The copy ---- */

/* The first position and the step on each axis of the input. */
typedef struct walk {
  int64_t start[KILN_MAX_RANK], step[KILN_MAX_RANK];
} walk;

static int64_t item(const kiln_call *call, int input, size_t index, int64_t fallback) {
  const kiln_view *list = kiln_call_input(call, input);
  return list ? kiln_load_integer(list->type, list->data, index) : fallback;
}

/* Only for an output that is not empty. */
static walk walk_of(const kiln_call *call) {
  const kiln_view *in = &call->in[DATA];
  walk result = {0};
  for (int axis = 0; axis < in->rank; axis++) result.step[axis] = 1;
  for (size_t i = 0, count = kiln_view_count(&call->in[STARTS]); i < count; i++) {
    int64_t axis = item(call, AXES, i, (int64_t)i), start = item(call, STARTS, i, 0);
    if (axis < 0) axis += in->rank;
    if (start < 0) start += in->shape[axis];
    result.start[axis] = KILN_MIN(KILN_MAX(start, 0), in->shape[axis] - 1);
    /* A step that is never taken may be too long to turn into a stride. */
    if (call->out[0].shape[axis] > 1) result.step[axis] = item(call, STEPS, i, 1);
  }
  return result;
}

static void move_slice(const kiln_call *call, const kiln_tile *tile) {
  const walk along = walk_of(call);
  kiln_copy copy = kiln_copy_between(&call->out[0], &call->in[DATA]);
  for (int axis = 0; axis < copy.rank; axis++) {
    copy.from += along.start[axis] * copy.axes[axis].from;
    copy.axes[axis].from *= along.step[axis];
  }
  kiln_copy_run(&copy, tile);
}

/* Whether the output is a range of the input's columns, and where it starts. */
static bool find_columns(const kiln_call *call, size_t *start) {
  const kiln_view *in = &call->in[DATA];
  for (int i = STARTS; i < call->node->input_count; i++)
    if (kiln_call_input(call, i) && !call->in[i].data) return false;

  const walk along = walk_of(call);
  for (int axis = 0; axis < in->rank; axis++) {
    if (along.step[axis] != 1) return false;
    if (axis < in->rank - 1 && call->out[0].shape[axis] != in->shape[axis]) return false;
    *start = (size_t)along.start[axis];
  }
  return in->rank > 0;
}

static kiln_status *plan_slice(const kiln_planning *planning, kiln_step *step) {
  size_t start = 0;
  if (find_columns(&planning->call, &start))
    step->output_columns = kiln_arena_copy(planning->arena, &start, sizeof start);
  return kiln_move_plan(planning, step);
}

/* A slice that keeps the size of the batch's axis takes all of it, but perhaps backwards. */
static bool slice_batch(const kiln_batching *b) {
  const int rank = b->out->shape.rank;
  int64_t axes[KILN_MAX_RANK] = {0}, steps[KILN_MAX_RANK] = {0};
  for (int i = 0; i < rank; i++) axes[i] = i;
  const kiln_dim listed =
      kiln_shape_product(b->symbols, &b->in[STARTS]->shape, 0, kiln_batch_rank(b, STARTS));
  int count = kiln_dim_known(listed) ? (int)listed.value : -1, item = -1;
  if (kiln_node_input(b->node, AXES)) count = kiln_fact_ints(b->in[AXES], axes, rank);
  for (int i = 0; i < count; i++)
    if ((axes[i] + rank) % rank == b->axis) item = i;
  if (item >= 0 && kiln_node_input(b->node, STEPS) &&
      (kiln_fact_ints(b->in[STEPS], steps, rank) < 0 || steps[item] != 1))
    return false;
  return count >= 0 && kiln_batch_along(b, DATA, b->axis) && kiln_batch_sizes(b, ENDS, item);
}

const kiln_op kiln_op_slice = {
    .name = "Slice",
    .min_inputs = 3,
    .max_inputs = INPUTS,
    .variant = &(const kiln_mover){move_slice},
    .infer = infer_slice,
    .reference = kiln_move_reference,
    .plan = plan_slice,
    .batch = slice_batch,
};
