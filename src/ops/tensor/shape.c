/* Operators whose contents are sizes. */
#include "ops/registry.h"
#include "ops/tensor/rule.h"

static void set_contents(const kiln_infer *infer, kiln_type type, int rank, const kiln_dim *dims,
                         size_t count) {
  infer->out[0] =
      (kiln_fact){type,
                  {rank, {kiln_dim_of((int64_t)count)}},
                  .symbolic = kiln_arena_copy(infer->arena, dims, count * sizeof *dims)};
}

/* ---- Shape ---- */

static size_t clamped_axis(const kiln_node *node, const char *name, int fallback, int rank) {
  int64_t axis = kiln_attr_int(node, name, fallback);
  if (axis < 0) axis += rank;
  return (size_t)KILN_MIN(KILN_MAX(axis, 0), rank);
}

static kiln_range axis_range(const kiln_node *node, int rank) {
  const size_t begin = clamped_axis(node, "start", 0, rank);
  const size_t end = clamped_axis(node, "end", rank, rank);
  return (kiln_range){begin, KILN_MAX(begin, end)};
}

static kiln_status *infer_shape(const kiln_infer *infer) {
  const kiln_shape *in = &infer->in[0]->shape;
  const kiln_range axes = axis_range(infer->node, in->rank);
  set_contents(infer, KILN_INT64, 1, in->dims + axes.begin, axes.end - axes.begin);
  return NULL;
}

static kiln_status *shape_reference(const kiln_call *call) {
  const kiln_range axes = axis_range(call->node, call->in[0].rank);
  int64_t *out = call->out[0].data;
  for (size_t axis = axes.begin; axis < axes.end; axis++) *out++ = call->in[0].shape[axis];
  return NULL;
}

const kiln_op kiln_op_shape = {
    .name = "Shape",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_SHAPE_ONLY,
    .attrs = KILN_ATTRS({"start", KILN_ATTR_INT}, {"end", KILN_ATTR_INT}),
    .infer = infer_shape,
    .reference = shape_reference,
};

/* ---- Size ---- */

static kiln_status *infer_size(const kiln_infer *infer) {
  const kiln_shape *in = &infer->in[0]->shape;
  const kiln_dim size = kiln_shape_product(infer->symbols, in, 0, in->rank);
  set_contents(infer, KILN_INT64, 0, &size, 1);
  return NULL;
}

static kiln_status *size_reference(const kiln_call *call) {
  *(int64_t *)call->out[0].data = (int64_t)kiln_view_count(&call->in[0]);
  return NULL;
}

const kiln_op kiln_op_size = {
    .name = "Size",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_SHAPE_ONLY,
    .infer = infer_size,
    .reference = size_reference,
};

/* ---- Dims ---- */

static kiln_status *infer_dims(const kiln_infer *infer) {
  const kiln_attr *list = kiln_attr_find(infer->node, "dims");
  const int64_t type = kiln_attr_int(infer->node, "type", KILN_INT64);
  const bool scalar = kiln_attr_int(infer->node, "scalar", 0);
  if (!list || list->count > KILN_MAX_SYMBOLIC || (scalar && list->count != 1) ||
      (type != KILN_INT64 && type != KILN_INT32 && type != KILN_BOOL))
    return kiln_errorf(KILN_INTERNAL, "the attributes do not describe a small integer tensor");

  kiln_dim contents[KILN_MAX_SYMBOLIC];
  for (size_t i = 0; i < list->count; i++) {
    int64_t value = 0;
    if (infer->bindings && !kiln_dim_evaluate(list->dims[i], infer->bindings, &value))
      return kiln_invalid("%s overflows or divides by zero for these input shapes",
                          kiln_dim_label(list->dims[i]).text);
    contents[i] = infer->bindings ? kiln_dim_of(value) : list->dims[i];
  }
  set_contents(infer, (kiln_type)type, scalar ? 0 : 1, contents, list->count);
  return NULL;
}

/* A call has no bindings, so only the rule can evaluate symbols. */
static kiln_status *dims_reference(const kiln_call *call) {
  const kiln_attr *list = kiln_attr_find(call->node, "dims");
  for (size_t i = 0; i < list->count; i++) {
    if (!kiln_dim_known(list->dims[i]))
      return kiln_errorf(KILN_INTERNAL, "%s was not evaluated when planning",
                         kiln_dim_label(list->dims[i]).text);
    kiln_store_integer(call->out[0].type, call->out[0].data, i, list->dims[i].value);
  }
  return NULL;
}

const kiln_op kiln_op_dims = {
    .name = "Dims",
    .min_inputs = 0,
    .max_inputs = 0,
    .flags = KILN_OP_SHAPE_ONLY | KILN_OP_INTERNAL,
    .attrs =
        KILN_ATTRS({"dims", KILN_ATTR_DIMS}, {"type", KILN_ATTR_INT}, {"scalar", KILN_ATTR_INT}),
    .infer = infer_dims,
    .reference = dims_reference,
};
