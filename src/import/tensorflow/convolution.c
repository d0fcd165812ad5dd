/* Convolutions and pools. */
#include "import/tensorflow/idioms.h"
#include "import/tensorflow/import.h"

enum { MAX_AXES = 3 };

typedef struct window {
  int axes; /* spatial ones */
  int64_t strides[MAX_AXES], dilations[MAX_AXES], pads[2 * MAX_AXES];
  bool same;
} window;

/* Takes the spatial entries from a list with `per_axis` for each axis. The others must be `rest`.
 */
static void take_spatial(kiln_lowering *op, const char *name, const int64_t *list, size_t count,
                         int axes, int per_axis, int64_t rest, int64_t *out) {
  const int first = kiln_tf_is_channels_first(op) ? 2 : 1;
  for (int i = 0; i < axes * per_axis; i++) out[i] = rest;
  if (count && count != (size_t)(axes + 2) * (size_t)per_axis)
    kiln_failed(
        op, kiln_invalid("'%s' has %zu entries; expected %d", name, count, (axes + 2) * per_axis));
  for (int i = 0; !op->status && i < (int)count; i++) {
    const int axis = i / per_axis - first;
    if (axis >= 0 && axis < axes && list[i] >= rest && list[i] <= INT32_MAX)
      out[i % per_axis * axes + axis] = list[i];
    else if (list[i] != rest)
      kiln_failed(op, kiln_unsupported("'%s' is %lld on axis %d, which is not supported", name,
                                       (long long)list[i], i / per_axis));
  }
}

static void read_spatial(kiln_lowering *op, const char *name, int axes, int per_axis, int64_t rest,
                         int64_t *out) {
  const tf_list *list = kiln_tf_list(op, name);
  take_spatial(op, name, list->i, list->n_i, axes, per_axis, rest, out);
}

static window window_of(kiln_lowering *op) {
  window w = {strstr(op->type, "3D") ? 3 : 2};
  const char *padding = kiln_tf_string(op, "padding", "VALID");
  w.same = kiln_is(padding, "SAME");
  if (!w.same && !kiln_is(padding, "EXPLICIT")) kiln_tf_expect_default(op, "padding", "VALID");
  read_spatial(op, "strides", w.axes, 1, 1, w.strides);
  read_spatial(op, "dilations", w.axes, 1, 1, w.dilations);
  read_spatial(op, "explicit_paddings", w.axes, 2, 0, w.pads);
  return w;
}

/* Where the sizes are known, the pads are spelled out, as more fusions can work with those. */
static kiln_attr padding_of(window *w, const kiln_value *image, const kiln_dim *kernel) {
  const kiln_shape *shape = &image->fact.shape;
  for (int i = 0; w->same && i < w->axes; i++) {
    const bool sized = shape->rank == w->axes + 2 && kiln_dim_known(shape->dims[2 + i]);
    if (!kernel || !kiln_dim_known(kernel[i]) || kernel[i].value > INT32_MAX ||
        (!sized && w->strides[i] > 1))
      return (kiln_attr)AS_STRING("auto_pad", "SAME_UPPER");
    const int64_t past_last =
        sized ? (KILN_MAX(shape->dims[2 + i].value, 1) - 1) % w->strides[i] : 0;
    const int64_t total = KILN_MAX((kernel[i].value - 1) * w->dilations[i] - past_last, 0);
    w->pads[i] = total / 2;
    w->pads[w->axes + i] = total - total / 2;
  }
  return (kiln_attr)AS_INTS("pads", w->pads, 2 * w->axes);
}

/* ---- Convolutions ---- */

/* From [kernel..., inputs, outputs] to [outputs, inputs, kernel...]. */
static kiln_value *weights_of(kiln_lowering *op, kiln_value *filter, int axes) {
  const int64_t order[] = {axes + 1, axes, 0, 1, 2};
  kiln_has_rank(op, filter, "the filter", axes + 2, axes + 2);
  return kiln_build_transpose(op, filter, order, axes + 2);
}

/* TensorFlow writes a one-dimensional window as one over an image of a single row. */
static bool drop_row_axis(kiln_lowering *op, window *w, const kiln_value *x, kiln_dim height) {
  if (w->axes != 2 || kiln_tf_is_channels_first(op) || x->fact.shape.rank != 4 ||
      !kiln_dim_is(x->fact.shape.dims[1], 1) || !kiln_dim_is(height, 1) || w->pads[0] ||
      w->pads[2] || !x->producer || x->producer->op != &kiln_op_unsqueeze)
    return false;
  *w = (window){1, {w->strides[1]}, {w->dilations[1]}, {w->pads[1], w->pads[3]}, w->same};
  return true;
}

static kiln_value *convolve(kiln_lowering *op, window w, kiln_value *weights) {
  kiln_value *x = op->node.inputs[0];
  if (op->status) return &op->placeholder;
  const bool flat = drop_row_axis(op, &w, x, weights->fact.shape.dims[2]);
  if (flat) {
    x = BUILD(op, "Squeeze", x, INTS(op, 1));
    weights = BUILD(op, "Squeeze", weights, INTS(op, 2));
  }
  const bool depthwise = strstr(op->type, "Depthwise") != NULL;
  const kiln_dim per_group = weights->fact.shape.dims[1];
  kiln_tf_settle_rank(op, x, w.axes + 2);
  kiln_value *image = kiln_tf_enter_image(op, x, w.axes + 2);
  kiln_dim channels = image->fact.shape.rank > 1 ? image->fact.shape.dims[1] : per_group;
  if (depthwise) channels = op->node.inputs[1]->fact.shape.dims[2];
  const bool known = kiln_dim_known(channels) && kiln_dim_known(per_group) && per_group.value > 0;
  const kiln_attr *attrs =
      ATTRS(AS_INTS("strides", w.strides, w.axes), AS_INTS("dilations", w.dilations, w.axes),
            AS_INT("group", known ? KILN_MAX(channels.value / per_group.value, 1) : 1),
            padding_of(&w, image, weights->fact.shape.dims + 2));
  kiln_value *y =
      kiln_tf_leave_image(op, BUILD_WITH(op, "Conv", attrs, image, weights), w.axes + 2);
  return kiln_tf_apply_fused(op, flat ? BUILD(op, "Unsqueeze", y, INTS(op, 1)) : y);
}

static void lower_conv(kiln_lowering *op) {
  const window w = window_of(op);
  kiln_tf_expect_default(op, "filter_format", "HWIO");
  op->node.outputs[0] = convolve(op, w, weights_of(op, op->node.inputs[1], w.axes));
}

/* The filter is [height, width, channels, multiplier]. */
static void lower_depthwise(kiln_lowering *op) {
  kiln_value *filter = op->node.inputs[1];
  if (!kiln_has_rank(op, filter, "the filter", 4, 4)) return;
  filter =
      RESHAPE(op, filter, BUILD_WITH(op, "Shape", INT_ATTR("end", 2), filter), INTS(op, 1, -1));
  op->node.outputs[0] = convolve(op, window_of(op), weights_of(op, filter, 2));
}

/* The gradient of the convolution whose input has the sizes of input 0. */
static void lower_conv_transpose(kiln_lowering *op) {
  window w = window_of(op);
  const int first = kiln_tf_is_channels_first(op) ? 2 : 1;
  kiln_value *sizes = kiln_build_index_list(op, op->node.inputs[0]);
  kiln_value *weights = weights_of(op, op->node.inputs[1], w.axes);
  kiln_value *image = kiln_tf_enter_image(op, op->node.inputs[2], w.axes + 2);
  const int64_t spatial[] = {2, 3, 4}, listed[] = {first, first + 1, first + 2};
  kiln_value *axes = kiln_graph_add_ints(op->graph, spatial, (size_t)w.axes);
  if (!kiln_dim_is(sizes->fact.shape.dims[0], w.axes))
    sizes = BUILD(op, "Gather", sizes, kiln_graph_add_ints(op->graph, listed, (size_t)w.axes));

  /* Without pads, the result would be longer than is asked for by `excess`. */
  const kiln_attr strides = AS_INTS("strides", w.strides, w.axes);
  const kiln_attr dilations = AS_INTS("dilations", w.dilations, w.axes);
  kiln_value *whole = BUILD_WITH(op, "ConvTranspose", ATTRS(strides, dilations), image, weights);
  kiln_value *excess =
      BUILD(op, "Sub", BUILD(op, "Gather", BUILD(op, "Shape", whole), axes), sizes);
  kiln_value *before = w.same ? BUILD(op, "Div", BUILD(op, "Max", excess, INTS(op, 0)), INTS(op, 2))
                              : kiln_graph_add_ints(op->graph, w.pads, (size_t)w.axes);
  kiln_value *after = BUILD(op, "Sub", excess, before), *y;
  int64_t extra[MAX_AXES];
  if (kiln_fact_ints(&CONCAT(op, 0, before, after)->fact, w.pads, 2 * w.axes) == 2 * w.axes) {
    for (int i = 0; i < w.axes; i++) {
      extra[i] = -KILN_MIN(KILN_MAX(w.pads[w.axes + i], -INT64_MAX), 0);
      w.pads[w.axes + i] = KILN_MAX(w.pads[w.axes + i], 0);
    }
    y = BUILD_WITH(op, "ConvTranspose",
                   ATTRS(strides, dilations, AS_INTS("pads", w.pads, 2 * w.axes),
                         AS_INTS("output_padding", extra, w.axes)),
                   image, weights);
  } else {
    y = BUILD(op, "Pad", whole, BUILD(op, "Neg", CONCAT(op, 0, before, after)), NULL, axes);
  }
  op->node.outputs[0] = kiln_tf_leave_image(op, y, w.axes + 2);
}

/* ---- Dilated convolutions, which are a plain one between these two ---- */

static kiln_value *move_blocks(kiln_lowering *op, const char *type) {
  kiln_value *const *in = op->node.inputs, *pairs = in[op->node.input_count - 1];
  const int64_t size = kiln_tf_int(op, "block_size", 0);
  kiln_value *blocks = op->node.input_count > 2 ? kiln_tf_constant(op, in[1], "'block_shape'")
                                                : INTS(op, size, size);
  return BUILD(op, type, in[0], blocks, kiln_tf_column(op, pairs, 0), kiln_tf_column(op, pairs, 1));
}

static void lower_space_to_batch(kiln_lowering *op) {
  op->node.outputs[0] = move_blocks(op, "SpaceToBatch");
}

static bool holds_only(const kiln_node *node, const char *name, int64_t wanted) {
  size_t count;
  const int64_t *values = kiln_attr_ints(node, name, &count);
  while (count > 0 && values[count - 1] == wanted) count--;
  return count == 0;
}

/* The graph's Conv behind this node's input, if it has neither steps nor pads. */
static const kiln_node *plain_conv_behind(const kiln_lowering *op) {
  const kiln_node *back = op->node.inputs[0]->producer;
  const kiln_node *conv = back && back->op == &kiln_op_transpose ? back->inputs[0]->producer : NULL;
  return conv && conv->op == &kiln_op_conv && holds_only(conv, "strides", 1) &&
                 holds_only(conv, "dilations", 1) && holds_only(conv, "pads", 0) &&
                 !kiln_attr_find(conv, "auto_pad")
             ? conv
             : NULL;
}

/* NULL unless this node ends the idiom. */
static kiln_value *dilate(kiln_lowering *op) {
  const kiln_tf_site *site = kiln_tf_site_of(op);
  const kiln_tf_vertex *middle = site->vertex->inputs[0].from;
  if ((!kiln_tf_is(middle, "Conv2D") && !kiln_tf_is(middle, "DepthwiseConv2dNative")) ||
      middle->data_count != 2 || !kiln_tf_is(middle->inputs[0].from, "SpaceToBatchND"))
    return NULL;
  const kiln_tf_vertex *start = middle->inputs[0].from;
  const kiln_node *conv = plain_conv_behind(op);
  if (!conv || start->data_count != 3 || op->node.input_count != 3) return NULL;
  kiln_value *in[3];
  for (int i = 0; i < 3; i++) {
    in[i] = kiln_tf_value(site->scope, start->inputs[i]);
    if (!in[i] || kiln_tf_as_resource(site->scope->import, in[i])) return NULL;
  }
  int64_t rates[2], again[2];
  if (kiln_fact_ints(&in[1]->fact, rates, 2) != 2 ||
      kiln_fact_ints(&op->node.inputs[1]->fact, again, 2) != 2 || rates[0] != again[0] ||
      rates[1] != again[1])
    return NULL;

  /* What is cropped afterwards need not be padded first. */
  kiln_value *pairs = BUILD(op, "Sub", kiln_build_cast(op, in[2], KILN_INT64),
                            kiln_build_cast(op, op->node.inputs[2], KILN_INT64));
  kiln_value *image =
      BUILD(op, "Pad", kiln_tf_enter_image(op, in[0], 4),
            CONCAT(op, 0, kiln_tf_column(op, pairs, 0), kiln_tf_column(op, pairs, 1)), NULL,
            INTS(op, 2, 3));
  const kiln_attr *attrs =
      ATTRS(AS_INTS("dilations", rates, 2), AS_INT("group", kiln_attr_int(conv, "group", 1)));
  return kiln_tf_leave_image(op, BUILD_WITH(op, "Conv", attrs, image, conv->inputs[1]), 4);
}

static void lower_batch_to_space(kiln_lowering *op) {
  kiln_value *y = dilate(op);
  op->node.outputs[0] = y ? y : move_blocks(op, "BatchToSpace");
}

/* ---- Pools ---- */

static void read_pool_list(kiln_lowering *op, const char *name, int input, int axes, int64_t *out) {
  int64_t list[MAX_AXES + 2];
  if (input >= op->node.input_count) {
    read_spatial(op, name, axes, 1, 1, out);
    return;
  }
  const int count = kiln_tf_ints(op, op->node.inputs[input], name, list, MAX_AXES + 2);
  take_spatial(op, name, list, (size_t)count, axes, 1, 1, out);
}

static void lower_pool(kiln_lowering *op) {
  window w = window_of(op);
  int64_t kernel[MAX_AXES];
  read_pool_list(op, "ksize", 1, w.axes, kernel);
  read_pool_list(op, "strides", 2, w.axes, w.strides);
  if (op->status) return;
  kiln_value *image = kiln_tf_enter_image(op, op->node.inputs[0], w.axes + 2);
  const kiln_shape sizes = kiln_shape_of(kernel, w.axes);
  const kiln_attr *attrs =
      ATTRS(AS_INTS("kernel_shape", kernel, w.axes), AS_INTS("strides", w.strides, w.axes),
            padding_of(&w, image, sizes.dims));
  kiln_value *y = BUILD_WITH(op, kiln_tf_operator_of(op)->runs_as, attrs, image);
  op->node.outputs[0] = kiln_tf_leave_image(op, y, w.axes + 2);
}

/* ---- Patches ---- */

/* Whether square patches cover the image exactly, as a vision transformer's do. */
static bool tiles_image(const window *w, const int64_t *kernel, const kiln_shape *shape) {
  bool tiles = shape->rank == 4;
  for (int i = 0; tiles && i < 2; i++)
    tiles = kernel[i] == kernel[0] && w->strides[i] == kernel[0] && w->dilations[i] == 1 &&
            kiln_dim_known(shape->dims[1 + i]) && shape->dims[1 + i].value % kernel[0] == 0;
  return tiles;
}

/* Each tap of the window is a strided slice of the padded image, and they join along the channels.
 */
static void lower_patches(kiln_lowering *op) {
  enum { MAX_TAPS = 4096 };
  window w = window_of(op);
  int64_t kernel[2];
  read_spatial(op, "ksizes", 2, 1, 1, kernel);
  read_spatial(op, "rates", 2, 1, 1, w.dilations);
  if (op->status) return;
  kiln_value *x = op->node.inputs[0], *axes = INTS(op, 1, 2), *one = INTS(op, 1);
  if (kernel[0] * kernel[1] > MAX_TAPS) {
    kiln_failed(op, kiln_unsupported("a patch may have at most %d pixels", MAX_TAPS));
    return;
  }
  if (tiles_image(&w, kernel, &x->fact.shape)) {
    kiln_value *y = BUILD_WITH(op, "SpaceToDepth", INT_ATTR("blocksize", kernel[0]),
                               kiln_tf_enter_image(op, x, 4));
    op->node.outputs[0] = kiln_tf_leave_image(op, y, 4);
    return;
  }
  kiln_value *steps = INTS(op, w.strides[0], w.strides[1]);
  kiln_value *reach = INTS(op, (kernel[0] - 1) * w.dilations[0], (kernel[1] - 1) * w.dilations[1]);
  if (w.same) {
    kiln_value *last = BUILD(op, "Sub", BUILD(op, "Gather", BUILD(op, "Shape", x), axes), one);
    kiln_value *total =
        BUILD(op, "Max", BUILD(op, "Sub", reach, BUILD(op, "Mod", last, steps)), INTS(op, 0));
    kiln_value *before = BUILD(op, "Div", total, INTS(op, 2));
    x = BUILD(op, "Pad", x, CONCAT(op, 0, before, BUILD(op, "Sub", total, before)), NULL, axes);
  }
  kiln_value *starts = BUILD(op, "Sub", BUILD(op, "Gather", BUILD(op, "Shape", x), axes), reach);
  const int count = (int)(kernel[0] * kernel[1]);
  kiln_value **taps = KILN_NEW(op->import->scratch, kiln_value *, (size_t)count);
  for (int i = 0; i < count; i++) {
    kiln_value *at = INTS(op, i / kernel[1] * w.dilations[0], i % kernel[1] * w.dilations[1]);
    taps[i] = BUILD(op, "Slice", x, at, BUILD(op, "Add", at, starts), axes, steps);
  }
  op->node.outputs[0] = kiln_build(op, "Concat", INT_ATTR("axis", 3), taps, count);
}

#define POOL "data_format explicit_paddings ksize padding strides"
#define CONV "data_format dilations explicit_paddings padding strides use_cudnn_on_gpu"
#define FUSED CONV " epsilon filter_format fused_ops leakyrelu_alpha num_args num_host_args"

const kiln_tf_operator kiln_tf_convolution_operators[] = {
    {"AvgPool", 1, 1, lower_pool, "AveragePool", POOL},
    {"AvgPool3D", 1, 1, lower_pool, "AveragePool", POOL},
    {"BatchToSpace", 2, 2, lower_batch_to_space, "Transpose Slice", "block_size"},
    {"BatchToSpaceND", 3, 3, lower_batch_to_space, "Transpose Slice"},
    {"Conv2D", 2, 2, lower_conv, "Conv", CONV},
    {"Conv2DBackpropInput", 3, 3, lower_conv_transpose, "ConvTranspose", CONV},
    {"Conv3D", 2, 2, lower_conv, "Conv", CONV},
    {"Conv3DBackpropInputV2", 3, 3, lower_conv_transpose, "ConvTranspose", CONV},
    {"DepthwiseConv2dNative", 2, 2, lower_depthwise, "Conv", CONV},
    {"ExtractImagePatches", 1, 1, lower_patches, "Slice Concat SpaceToDepth",
     "ksizes padding rates strides"},
    {"MaxPool", 1, 1, lower_pool, "MaxPool", POOL},
    {"MaxPool3D", 1, 1, lower_pool, "MaxPool", POOL},
    {"MaxPoolV2", 3, 3, lower_pool, "MaxPool", POOL},
    {"SpaceToBatch", 2, 2, lower_space_to_batch, "Pad Transpose", "block_size"},
    {"SpaceToBatchND", 3, 3, lower_space_to_batch, "Pad Transpose"},
    {"_FusedConv2D", 2, KILN_VARIADIC, lower_conv, "Conv", FUSED},
    {"_FusedConv3D", 2, KILN_VARIADIC, lower_conv, "Conv", FUSED},
    {"_FusedDepthwiseConv2dNative", 2, KILN_VARIADIC, lower_depthwise, "Conv", FUSED},
    {0},
};
