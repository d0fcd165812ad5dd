#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

enum { DATA, PADS, VALUE, AXES, INPUTS };
enum { CONSTANT, REFLECT, EDGE, WRAP };
static const char *const modes[] = {
    [CONSTANT] = "constant", [REFLECT] = "reflect", [EDGE] = "edge", [WRAP] = "wrap", NULL};

/* ---- The rule ---- */

static kiln_status *pad_size(kiln_symbols *symbols, int mode, kiln_dim before, kiln_dim after,
                             kiln_dim *size) {
  const int64_t longest = INT64_MAX / 4; /* so that positions are safe to add */
  const kiln_dim zero = kiln_dim_of(0), pads[] = {before, after};
  kiln_dim kept = *size;
  for (size_t i = 0; i < KILN_COUNT(pads); i++) {
    if (kiln_dim_known(pads[i]) && (pads[i].value > longest || pads[i].value < -longest))
      return kiln_invalid("a pad of %" PRId64 " is too long", pads[i].value);
    kept = kiln_dim_add(symbols, kept, kiln_dim_min(symbols, pads[i], zero));
    *size = kiln_dim_add(symbols, *size, pads[i]);
  }
  if (!kiln_dim_known(*size)) return NULL;
  if (size->value < 0) return kiln_invalid("the pads leave a size of %" PRId64, size->value);
  if (mode != CONSTANT && size->value > 0 && kiln_dim_known(kept) && kept.value <= 0)
    return kiln_invalid("mode '%s' needs at least one element to repeat", modes[mode]);
  return NULL;
}

static kiln_status *infer_pad(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[DATA], *value = kiln_infer_input(infer, VALUE);
  const int rank = in->shape.rank;
  int mode;
  kiln_int_list pads, list;
  KILN_TRY(kiln_read_choice(infer->node, "mode", modes, &mode));
  KILN_TRY(kiln_read_list(infer, PADS, "pads", 2 * rank, &pads));
  KILN_TRY(kiln_read_list(infer, AXES, "axes", rank, &list));
  if (value) {
    KILN_TRY(kiln_check_same_type(value, "constant_value", in->type));
    KILN_TRY(kiln_check_count(infer, value, "constant_value", 1));
  }
  if (!kiln_infer_input(infer, AXES))
    for (; list.count < rank; list.count++) list.items[list.count] = kiln_dim_of(list.count);

  infer->out[0] = (kiln_fact){in->type, in->shape};
  if (!kiln_list_is_numeric(&list)) {
    infer->out[0].shape = kiln_unknown_shape(infer, rank);
    return NULL;
  }
  int axes[KILN_MAX_RANK];
  unsigned mask;
  KILN_TRY(kiln_list_axes(&list, rank, axes, &mask));
  KILN_TRY(kiln_check_count(infer, infer->in[PADS], "pads", 2 * list.count));
  for (int i = 0; i < list.count; i++) {
    kiln_dim *size = &infer->out[0].shape.dims[axes[i]];
    if (!pads.known) {
      *size = kiln_dim_unknown(infer->symbols);
      continue;
    }
    KILN_TRY_IN(pad_size(infer->symbols, mode, pads.items[i], pads.items[list.count + i], size),
                "axis %d of %s", axes[i], kiln_shape_label(&in->shape).text);
  }
  return NULL;
}

/* ---- The copies ---- */

/* Negative pads cut first. What they keep is `kept` positions from `first` in the input, and lands
 * at `start` in the output. */
typedef struct padded_axis {
  int64_t first, kept, start;
} padded_axis;

/* Output positions that read the input at even steps, or that get the constant. */
typedef struct segment {
  int64_t length, source, step;
  bool is_constant;
} segment;

typedef struct padding {
  int mode;
  const void *constant;
  padded_axis axes[KILN_MAX_RANK];
  const kiln_tile *tile;
} padding;

static int64_t wrap_around(int64_t position, int64_t period) {
  return (position % period + period) % period;
}

/* The segment that starts `at` positions after the first one kept. */
static segment segment_at(int mode, int64_t at, int64_t kept) {
  if (at >= 0 && at < kept) return (segment){kept - at, at, 1};
  const int64_t outside = at < 0 && kept > 0 ? -at : INT64_MAX;
  if (mode == CONSTANT) return (segment){outside, .is_constant = true};
  if (mode == EDGE || kept <= 1) return (segment){outside, at < 0 ? 0 : kept - 1, 0};

  const int64_t period = mode == WRAP ? kept : 2 * (kept - 1), phase = wrap_around(at, period);
  const bool rising = mode == WRAP || phase < kept - 1;
  const int64_t length = rising ? kept - phase : period - phase;
  return (segment){KILN_MIN(length, outside), rising ? phase : period - phase, rising ? 1 : -1};
}

/* Cuts `axis` into segments, and each of those along the axes after it. */
static void copy_segments(const padding *pad, const kiln_copy *copy, int axis) {
  if (axis == copy->rank) {
    kiln_copy_run(copy, pad->tile);
    return;
  }
  const padded_axis along = pad->axes[axis];
  const kiln_copy_axis whole = copy->axes[axis];
  for (int64_t at = 0; at < (int64_t)whole.size;) {
    const segment part = segment_at(pad->mode, at - along.start, along.kept);
    const int64_t length = KILN_MIN(part.length, (int64_t)whole.size - at);
    kiln_copy piece = *copy;
    piece.to += at * whole.to;
    piece.axes[axis] = (kiln_copy_axis){(size_t)length, whole.to, whole.from * part.step};
    if (part.is_constant) {
      piece.from = pad->constant;
      for (int i = 0; i < piece.rank; i++) piece.axes[i].from = 0;
      kiln_copy_run(&piece, pad->tile);
    } else {
      piece.from += (along.first + part.source) * whole.from;
      copy_segments(pad, &piece, axis + 1);
    }
    at += length;
  }
}

static padding padding_of(const kiln_call *call, const kiln_tile *tile) {
  static const kiln_string zero; /* the widest element */
  const kiln_view *in = &call->in[DATA], *pads = &call->in[PADS];
  const kiln_view *value = kiln_call_input(call, VALUE), *axes = kiln_call_input(call, AXES);
  padding pad = {kiln_accepted_choice(call->node, "mode", modes), value ? value->data : &zero,
                 .tile = tile};
  for (int axis = 0; axis < in->rank; axis++) pad.axes[axis].kept = in->shape[axis];

  for (size_t i = 0, count = kiln_view_count(pads) / 2; i < count; i++) {
    const int64_t axis = axes ? kiln_load_integer(axes->type, axes->data, i) : (int64_t)i;
    const int64_t before = kiln_load_integer(pads->type, pads->data, i);
    const int64_t after = kiln_load_integer(pads->type, pads->data, count + i);
    padded_axis *along = &pad.axes[axis < 0 ? axis + in->rank : axis];
    along->first = KILN_MAX(-before, 0);
    along->start = KILN_MAX(before, 0);
    along->kept += KILN_MIN(before, 0) + KILN_MIN(after, 0);
  }
  return pad;
}

static void move_pad(const kiln_call *call, const kiln_tile *tile) {
  const padding pad = padding_of(call, tile);
  const kiln_copy whole = kiln_copy_between(&call->out[0], &call->in[DATA]);
  copy_segments(&pad, &whole, 0);
}

/* Whether a pad is so long that it goes through the input several times. */
static bool repeats_input(const kiln_call *call) {
  const kiln_view *axes = kiln_call_input(call, AXES);
  if (!call->in[PADS].data || (axes && !axes->data)) return true;
  const padding pad = padding_of(call, NULL);
  if (pad.mode != REFLECT && pad.mode != WRAP) return false;
  for (int axis = 0; axis < call->out[0].rank; axis++)
    if (call->out[0].shape[axis] / 4 > pad.axes[axis].kept) return true;
  return false;
}

static kiln_status *plan_pad(const kiln_planning *planning, kiln_step *step) {
  KILN_TRY(kiln_move_plan(planning, step));
  /* Every tile visits every segment, which would take quadratic time if there are many. */
  if (repeats_input(&planning->call)) step->phases[0].tiles = 1;
  return NULL;
}

/* Pads that cancel out keep the size, but shift the rows. */
static bool pad_batch(const kiln_batching *b) {
  const int rank = b->out->shape.rank;
  int64_t axes[KILN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) axes[axis] = axis;
  const int count = kiln_node_input(b->node, AXES) ? kiln_fact_ints(b->in[AXES], axes, rank) : rank;
  kiln_dim sizes[2 * KILN_MAX_RANK];
  const bool known = kiln_fact_dims(b->in[PADS], sizes, 2 * rank) >= 0;
  for (int i = 0; i < count; i++)
    if ((axes[i] + rank) % rank == b->axis && !(known && kiln_dim_is(sizes[i], 0))) return false;
  return count >= 0 && kiln_batch_kept(b);
}

const kiln_op kiln_op_pad = {
    .name = "Pad",
    .min_inputs = 2,
    .max_inputs = INPUTS,
    .attrs = KILN_ATTRS({"mode", KILN_ATTR_STRING}),
    .variant = &(const kiln_mover){move_pad},
    .infer = infer_pad,
    .reference = kiln_move_reference,
    .plan = plan_pad,
    .batch = pad_batch,
};
