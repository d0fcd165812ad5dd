/* Convolutions and matrix products in oneDNN's terms. */
#include "onednn/product.h"

/* oneDNN names the channels second, wherever they lie. */
static onednn_layout channels_last(const kiln_tensor *image) {
  const onednn_layout dense = onednn_dense(image->rank, image->shape);
  onednn_layout layout = dense;
  for (int axis = 1; axis < image->rank; axis++) {
    const int from = axis == 1 ? image->rank - 1 : axis - 1;
    layout.sizes[axis] = dense.sizes[from];
    layout.strides[axis] = dense.strides[from];
  }
  return layout;
}

static onednn_geometry measure_convolution(const kiln_plugin_node *node) {
  const kiln_tensor *w = &node->inputs[WEIGHTS];
  const int64_t groups = onednn_int(node, "group", 0, 1);
  dnnl_dims_t grouped = {groups, w->shape[0] / groups};
  for (int axis = 1; axis < w->rank; axis++) grouped[axis + 1] = w->shape[axis];
  const onednn_layout plain = onednn_dense(w->rank, w->shape);
  return (onednn_geometry){
      channels_last(&node->inputs[INPUT]), groups == 1 ? plain : onednn_dense(w->rank + 1, grouped),
      onednn_dense(1, w->shape), channels_last(node->outputs), plain.strides[0]};
}

static dnnl_status_t describe_convolution(const kiln_plugin_node *node, const onednn_operands *o,
                                          const_dnnl_primitive_attr_t attributes,
                                          dnnl_primitive_desc_t *out) {
  const size_t axes = (size_t)node->inputs[INPUT].rank - 2;
  dnnl_dims_t strides = {0}, gaps = {0}, before = {0}, after = {0};
  for (size_t i = 0; i < axes; i++) {
    strides[i] = onednn_int(node, "strides", i, 1);
    gaps[i] = onednn_int(node, "dilations", i, 1) - 1;
    before[i] = onednn_int(node, "pads", i, 0);
    after[i] = onednn_int(node, "pads", axes + i, 0);
  }
  return dnnl_convolution_forward_primitive_desc_create(
      out, onednn_engine, dnnl_forward_inference, dnnl_convolution_direct, o->x, o->w, o->bias,
      o->y, strides, gaps, before, after, attributes);
}

/* The size of one of the axes that stack matrices, counted from the last of those. */
static int64_t stacked(const kiln_tensor *matrices, int back) {
  return back < matrices->rank - 2 ? matrices->shape[matrices->rank - 3 - back] : 1;
}

static onednn_geometry measure_product(const kiln_plugin_node *node) {
  const kiln_tensor *a = &node->inputs[INPUT], *b = &node->inputs[WEIGHTS];
  const bool is_transposed = b->rank > 1 && onednn_int(node, "transB", 0, 0);
  const int64_t depth = a->shape[a->rank - 1];
  const int64_t columns = b->rank > 1 ? b->shape[b->rank - 1 - is_transposed] : 1;
  int64_t rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
  int stacks = (a->rank > b->rank ? a->rank : b->rank) - 2;
  /* One B for all is one tall product. */
  if (b->bytes == (size_t)(depth * columns) * sizeof(float)) {
    rows = (int64_t)(a->bytes / sizeof(float)) / depth;
    stacks = 0;
  }
  dnnl_dims_t x, w, bias, y;
  for (int axis = 0; axis < stacks; axis++) {
    x[axis] = stacked(a, stacks - 1 - axis);
    w[axis] = stacked(b, stacks - 1 - axis);
    y[axis] = node->outputs->shape[axis];
    bias[axis] = 1;
  }
  const int row = stacks, column = stacks + 1, rank = stacks + 2;
  x[row] = y[row] = rows;
  x[column] = w[row] = depth;
  w[column] = y[column] = bias[column] = columns;
  bias[row] = 1;
  onednn_geometry geometry = {onednn_dense(rank, x), onednn_dense(rank, w),
                              onednn_dense(rank, bias), onednn_dense(rank, y), depth};
  if (is_transposed) {
    geometry.w.strides[row] = 1;
    geometry.w.strides[column] = depth;
  }
  return geometry;
}

static dnnl_status_t describe_product(const kiln_plugin_node *node, const onednn_operands *o,
                                      const_dnnl_primitive_attr_t attributes,
                                      dnnl_primitive_desc_t *out) {
  (void)node;
  return dnnl_matmul_primitive_desc_create(out, onednn_engine, o->x, o->w, o->bias, o->y,
                                           attributes);
}

const onednn_operator *onednn_find_operator(const char *op) {
  static const onednn_operator operators[] = {
      {"Conv", measure_convolution, describe_convolution},
      {"MatMul", measure_product, describe_product},
      {0},
  };
  const onednn_operator *found = operators;
  while (found->op && strcmp(found->op, op) != 0) found++;
  return found->op ? found : NULL;
}
