/* Convolutions and matrix products in oneDNN's terms. */
#include "onednn/product.h"

static uint64_t count_of(const kiln_tensor *tensor) { return tensor->bytes / sizeof(float); }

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
  return (onednn_geometry){channels_last(&node->inputs[INPUT]),
                           groups == 1 ? plain : onednn_dense(w->rank + 1, grouped),
                           onednn_dense(1, w->shape), channels_last(node->outputs),
                           count_of(node->outputs) * (uint64_t)plain.strides[0]};
}

typedef struct window {
  dnnl_dims_t strides, gaps, before, after;
} window;

static window window_of(const kiln_plugin_node *node) {
  const size_t axes = (size_t)node->inputs[INPUT].rank - 2;
  window w = {0};
  for (size_t i = 0; i < axes; i++) {
    w.strides[i] = onednn_int(node, "strides", i, 1);
    w.gaps[i] = onednn_int(node, "dilations", i, 1) - 1;
    w.before[i] = onednn_int(node, "pads", i, 0);
    w.after[i] = onednn_int(node, "pads", axes + i, 0);
  }
  return w;
}

static dnnl_status_t describe_convolution(const kiln_plugin_node *node, const onednn_operands *o,
                                          const_dnnl_primitive_attr_t attributes,
                                          dnnl_primitive_desc_t *out) {
  const window w = window_of(node);
  return dnnl_convolution_forward_primitive_desc_create(
      out, onednn_engine, dnnl_forward_inference, dnnl_convolution_direct, o->x, o->w, o->bias,
      o->y, w.strides, w.gaps, w.before, w.after, attributes);
}

/* ONNX has the input's channels first in these weights, and oneDNN the output's. */
static onednn_geometry measure_transposed(const kiln_plugin_node *node) {
  onednn_geometry g = measure_convolution(node);
  const int out = g.w.rank - node->inputs[WEIGHTS].rank, in = out + 1;
  const onednn_layout stored = g.w;
  g.w.sizes[out] = stored.sizes[in];
  g.w.sizes[in] = stored.sizes[out];
  g.w.strides[out] = stored.strides[in];
  g.w.strides[in] = stored.strides[out];
  g.bias = onednn_dense(1, &g.y.sizes[1]);
  g.multiply_adds = count_of(&node->inputs[INPUT]) * (uint64_t)stored.strides[out];
  return g;
}

static dnnl_status_t describe_transposed(const kiln_plugin_node *node, const onednn_operands *o,
                                         const_dnnl_primitive_attr_t attributes,
                                         dnnl_primitive_desc_t *out) {
  window w = window_of(node);
  /* What is left of the whole result after the output: less than 0 with `output_padding`. */
  for (int i = 0; i < node->outputs->rank - 2; i++)
    w.after[i] = (node->inputs[INPUT].shape[i + 1] - 1) * w.strides[i] +
                 (node->inputs[WEIGHTS].shape[i + 2] - 1) * (w.gaps[i] + 1) + 1 - w.before[i] -
                 node->outputs->shape[i + 1];
  return dnnl_deconvolution_forward_primitive_desc_create(
      out, onednn_engine, dnnl_forward_inference, dnnl_deconvolution_direct, o->x, o->w, o->bias,
      o->y, w.strides, w.gaps, w.before, w.after, attributes);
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
  if ((int64_t)count_of(b) == depth * columns) {
    rows = (int64_t)count_of(a) / depth;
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
                              onednn_dense(rank, bias), onednn_dense(rank, y),
                              count_of(node->outputs) * (uint64_t)depth};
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
      {"ConvTranspose", measure_transposed, describe_transposed},
      {"MatMul", measure_product, describe_product},
      {0},
  };
  const onednn_operator *found = operators;
  while (found->op && strcmp(found->op, op) != 0) found++;
  return found->op ? found : NULL;
}
