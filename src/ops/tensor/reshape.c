/* Operators that give the same elements another shape. */
#include <string.h>

#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

static kiln_status *set_shape(const kiln_infer *infer, kiln_shape shape) {
  infer->out[0] = (kiln_fact){infer->in[0]->type, shape};
  return kiln_follow_contents(infer, 1);
}

static kiln_status *infer_identity(const kiln_infer *infer) {
  return set_shape(infer, infer->in[0]->shape);
}

static kiln_status *infer_flatten(const kiln_infer *infer) {
  const kiln_shape *in = &infer->in[0]->shape;
  int axis = in->rank;
  if (kiln_attr_int(infer->node, "axis", 1) != in->rank)
    KILN_TRY(kiln_read_axis(infer->node, 1, in->rank, &axis));
  return set_shape(infer, (kiln_shape){2,
                                       {kiln_shape_product(infer->symbols, in, 0, axis),
                                        kiln_shape_product(infer->symbols, in, axis, in->rank)}});
}

/* ---- Reshape ---- */

static kiln_status *cannot_reshape(const kiln_shape *in, const kiln_int_list *target,
                                   const char *why) {
  kiln_shape wanted = {.rank = target->count};
  memcpy(wanted.dims, target->items, (size_t)target->count * sizeof *wanted.dims);
  return kiln_invalid("cannot reshape %s to %s: %s", kiln_shape_label(in).text,
                      kiln_shape_label(&wanted).text, why);
}

/* A symbolic size is taken as it stands. If it turns out to be 0 or -1, the plan's own run of this
 * rule gives it that meaning. */
static kiln_status *resolve_target(const kiln_infer *infer, const kiln_int_list *target,
                                   kiln_shape *out) {
  kiln_symbols *symbols = infer->symbols;
  const kiln_shape *in = &infer->in[0]->shape;
  const bool zero_keeps = !kiln_attr_int(infer->node, "allowzero", 0);
  /* Sizes that are kept count on neither side, so that an empty batch leaves -1 well defined. */
  kiln_shape rest = *in;
  kiln_dim given = kiln_dim_of(1);
  int open = -1;

  out->rank = target->count;
  for (int axis = 0; axis < out->rank; axis++) {
    const kiln_dim size = out->dims[axis] = target->items[axis];
    if (kiln_dim_is(size, -1) && open < 0) {
      open = axis;
    } else if (kiln_dim_known(size) && size.value < 0) {
      return cannot_reshape(in, target, "only one size may be negative, and it must be -1");
    } else if (kiln_dim_is(size, 0) && zero_keeps) {
      if (axis >= in->rank) return cannot_reshape(in, target, "a 0 has no size to keep");
      out->dims[axis] = in->dims[axis];
      rest.dims[axis] = kiln_dim_of(1);
    } else {
      given = kiln_dim_mul(symbols, given, size);
    }
  }
  if (open >= 0) {
    if (kiln_dim_is(given, 0)) return cannot_reshape(in, target, "-1 is ambiguous beside a 0");
    out->dims[open] = kiln_dim_div(symbols, kiln_shape_product(symbols, &rest, 0, in->rank), given);
  }
  if (kiln_dim_conflict(kiln_shape_product(symbols, in, 0, in->rank),
                        kiln_shape_product(symbols, out, 0, out->rank)))
    return cannot_reshape(in, target, "the number of elements must stay the same");
  return NULL;
}

static kiln_status *infer_reshape(const kiln_infer *infer) {
  kiln_int_list target;
  KILN_TRY(kiln_read_list(infer, 1, "shape", KILN_MAX_RANK, &target));
  if (!target.known) return set_shape(infer, kiln_unknown_shape(infer, target.count));
  kiln_shape shape = {0};
  KILN_TRY(resolve_target(infer, &target, &shape));
  return set_shape(infer, shape);
}

/* ---- Squeeze and Unsqueeze ---- */

/* False if a symbolic size may be 1. */
static bool find_ones(const kiln_shape *shape, unsigned *mask) {
  *mask = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    const kiln_dim size = shape->dims[axis];
    if (!kiln_dim_known(size) && kiln_dim_lower_bound(size) <= 1) return false;
    if (kiln_dim_is(size, 1)) *mask |= 1u << axis;
  }
  return true;
}

static kiln_status *infer_squeeze(const kiln_infer *infer) {
  const kiln_shape *in = &infer->in[0]->shape;
  kiln_int_list list;
  KILN_TRY(kiln_read_list(infer, 1, "axes", in->rank, &list));
  if (!kiln_list_is_numeric(&list))
    return set_shape(infer, kiln_unknown_shape(
                                infer, list.count < 0 ? KILN_UNKNOWN_RANK : in->rank - list.count));
  int axes[KILN_MAX_RANK];
  unsigned removed;
  KILN_TRY(kiln_list_axes(&list, in->rank, axes, &removed));
  if (!kiln_infer_input(infer, 1) && !find_ones(in, &removed))
    return set_shape(infer, kiln_unknown_shape(infer, KILN_UNKNOWN_RANK));

  kiln_shape shape = {0};
  for (int axis = 0; axis < in->rank; axis++) {
    if (!(removed >> axis & 1)) {
      shape.dims[shape.rank++] = in->dims[axis];
    } else if (kiln_dim_conflict(in->dims[axis], kiln_dim_of(1))) {
      return kiln_invalid("cannot remove axis %d of %s; expected a size of 1", axis,
                          kiln_shape_label(in).text);
    }
  }
  return set_shape(infer, shape);
}

static kiln_status *infer_unsqueeze(const kiln_infer *infer) {
  const kiln_shape *in = &infer->in[0]->shape;
  kiln_int_list list;
  KILN_TRY(kiln_read_list(infer, 1, "axes", KILN_MAX_RANK, &list));
  kiln_shape shape = {.rank = list.count < 0 ? KILN_UNKNOWN_RANK : in->rank + list.count};
  KILN_TRY(kiln_check_output_rank(shape.rank));
  if (!kiln_list_is_numeric(&list)) return set_shape(infer, kiln_unknown_shape(infer, shape.rank));

  int axes[KILN_MAX_RANK];
  unsigned added;
  KILN_TRY(kiln_list_axes(&list, shape.rank, axes, &added));
  for (int axis = 0, source = 0; axis < shape.rank; axis++)
    shape.dims[axis] = added >> axis & 1 ? kiln_dim_of(1) : in->dims[source++];
  return set_shape(infer, shape);
}

/* ---- The copy, for when the output cannot share the input's memory ---- */

static void move_all(const kiln_call *call, const kiln_tile *tile) {
  const kiln_view *out = &call->out[0];
  const size_t bytes = kiln_type_size(out->type);
  const kiln_copy_axis elements = {kiln_view_count(out), (ptrdiff_t)bytes, (ptrdiff_t)bytes};
  kiln_copy_run(&(kiln_copy){out->data, call->in[0].data, bytes, 1, {elements}}, tile);
}

static kiln_status *reference(const kiln_call *call) {
  memcpy(call->out[0].data, call->in[0].data, kiln_view_bytes(&call->out[0]));
  return NULL;
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  KILN_TRY(kiln_move_plan(planning, step));
  step->pitched_inputs = 0;
  step->pitched_outputs = false;
  return NULL;
}

static const kiln_mover mover = {move_all};

#define RESHAPES .flags = KILN_OP_RESHAPE, .variant = &mover, .reference = reference, .plan = plan

const kiln_op kiln_op_identity = {"Identity", 1, 1, .infer = infer_identity, RESHAPES};
const kiln_op kiln_op_squeeze = {"Squeeze", 1, 2, .infer = infer_squeeze, RESHAPES};
const kiln_op kiln_op_unsqueeze = {"Unsqueeze", 2, 2, .infer = infer_unsqueeze, RESHAPES};

const kiln_op kiln_op_flatten = {
    .name = "Flatten",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .infer = infer_flatten,
    RESHAPES,
};

const kiln_op kiln_op_reshape = {
    .name = "Reshape",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = KILN_ATTRS({"allowzero", KILN_ATTR_INT}),
    .infer = infer_reshape,
    RESHAPES,
};
