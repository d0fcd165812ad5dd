#include "ops/window.h"

#include <string.h>

typedef enum padding { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER, PADDING_KINDS } padding;

static padding padding_of(const kiln_node *node) {
  static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
  const char *name = kiln_attr_string(node, "auto_pad", "");
  if (!*name) return EXPLICIT;
  int kind = 0;
  while (kind < PADDING_KINDS && strcmp(name, names[kind]) != 0) kind++;
  return (padding)kind;
}

static bool is_same(padding kind) { return kind == SAME_UPPER || kind == SAME_LOWER; }

static int64_t entry(const kiln_node *node, const char *name, int index, int64_t fallback) {
  size_t count;
  const int64_t *values = kiln_attr_ints(node, name, &count);
  return count ? values[index] : fallback;
}

static kiln_status *check_list(const kiln_node *node, const char *name, int length, int64_t least) {
  size_t count;
  const int64_t *values = kiln_attr_ints(node, name, &count);
  if (count && count != (size_t)length)
    return kiln_invalid("'%s' has %zu entries, expected %d", name, count, length);
  for (size_t i = 0; i < count; i++)
    if (values[i] < least || values[i] > INT32_MAX)
      return kiln_invalid("'%s' holds %lld, expected %lld to %d", name, (long long)values[i],
                          (long long)least, INT32_MAX);
  return NULL;
}

static kiln_status *check(const kiln_node *node, const kiln_shape *input,
                          const kiln_shape *weights) {
  const int axes = input->rank - 2;
  if (axes < 1 || axes > KILN_MAX_SPATIAL)
    return kiln_invalid("the input is %s, expected a batch, channels and 1 to %d spatial axes",
                        kiln_shape_label(input).text, KILN_MAX_SPATIAL);
  if (weights && weights->rank != input->rank)
    return kiln_invalid("the weights are %s, expected rank %d as the input has",
                        kiln_shape_label(weights).text, input->rank);
  if (padding_of(node) == PADDING_KINDS)
    return kiln_invalid("'auto_pad' is '%s', expected NOTSET, VALID, SAME_UPPER or SAME_LOWER",
                        kiln_attr_string(node, "auto_pad", ""));
  KILN_TRY(check_list(node, "kernel_shape", axes, 1));
  KILN_TRY(check_list(node, "strides", axes, 1));
  KILN_TRY(check_list(node, "dilations", axes, 1));
  KILN_TRY(check_list(node, "pads", 2 * axes, 0));
  KILN_TRY(check_list(node, "output_padding", axes, 0));
  for (int i = 0; i < axes; i++) {
    const int64_t stated = entry(node, "kernel_shape", i, 0);
    if (!weights && !stated) return kiln_invalid("'kernel_shape' is missing");
    if (!weights) continue;
    const kiln_dim size = weights->dims[2 + i];
    if (kiln_dim_is(size, 0) || (stated && kiln_dim_conflict(size, kiln_dim_of(stated))))
      return kiln_invalid("the weights are %s, which is empty or not what 'kernel_shape' says",
                          kiln_shape_label(weights).text);
  }
  return NULL;
}

/* The attributes of spatial axis `i`, without its sizes. */
static kiln_window_axis axis_of(const kiln_node *node, int axes, int i) {
  const bool padded = padding_of(node) == EXPLICIT;
  return (kiln_window_axis){
      .kernel = (size_t)entry(node, "kernel_shape", i, 1),
      .stride = (size_t)entry(node, "strides", i, 1),
      .dilation = (size_t)entry(node, "dilations", i, 1),
      .pad_begin = padded ? (size_t)entry(node, "pads", i, 0) : 0,
      .pad_end = padded ? (size_t)entry(node, "pads", axes + i, 0) : 0,
  };
}

static kiln_dim dim_of(size_t size) { return kiln_dim_of((int64_t)size); }

/* How far the last tap is from the first. */
static kiln_dim reach_of(kiln_symbols *s, const kiln_window_axis *axis, kiln_dim kernel) {
  return kiln_dim_mul(s, kiln_dim_sub(s, kernel, dim_of(1)), dim_of(axis->dilation));
}

kiln_status *kiln_window_infer(const kiln_infer *infer, const kiln_shape *input,
                               const kiln_shape *weights, kiln_shape *out) {
  const kiln_node *node = infer->node;
  kiln_symbols *s = infer->symbols;
  KILN_TRY(check(node, input, weights));
  const int axes = input->rank - 2, first = kiln_first_spatial_axis(node);
  const bool ceil_mode = kiln_attr_int(node, "ceil_mode", 0) && padding_of(node) == EXPLICIT;

  *out = *input;
  for (int i = 0; i < axes; i++) {
    const kiln_window_axis axis = axis_of(node, axes, i);
    const kiln_dim size = input->dims[first + i], stride = dim_of(axis.stride);
    kiln_dim *result = &out->dims[first + i];
    if (is_same(padding_of(node))) {
      *result = kiln_dim_div_up(s, size, stride);
      continue;
    }
    const kiln_dim reach = reach_of(s, &axis, weights ? weights->dims[2 + i] : dim_of(axis.kernel));
    const kiln_dim before_end = kiln_dim_add(s, size, dim_of(axis.pad_begin));
    const size_t overhang = axis.pad_end + (ceil_mode ? axis.stride - 1 : 0);
    kiln_dim starts = kiln_dim_sub(s, kiln_dim_add(s, before_end, dim_of(overhang)), reach);
    if (kiln_dim_known(starts) && starts.value <= 0)
      return kiln_invalid(
          "the input is too small: spatial axis %d has size %s, expected at least %lld", i,
          kiln_dim_label(size).text, (long long)(size.value - starts.value) + 1);
    /* Rounding up adds no window that would start past the input. */
    if (ceil_mode) starts = kiln_dim_min(s, starts, before_end);
    *result = kiln_dim_div_up(s, starts, stride);
  }
  return NULL;
}

kiln_status *kiln_transposed_window_infer(const kiln_infer *infer, const kiln_shape *input,
                                          const kiln_shape *weights, kiln_shape *out) {
  const kiln_node *node = infer->node;
  kiln_symbols *s = infer->symbols;
  KILN_TRY(check(node, input, weights));
  const int axes = input->rank - 2, first = kiln_first_spatial_axis(node);
  size_t stated_count;
  const int64_t *stated = kiln_attr_ints(node, "output_shape", &stated_count);
  /* Some exporters put the batch and channels first. */
  const int stated_axes = stated_count == (size_t)input->rank ? input->rank : axes;
  KILN_TRY(check_list(node, "output_shape", stated_axes, 0));

  *out = *input;
  for (int i = 0; i < axes; i++) {
    const kiln_window_axis axis = axis_of(node, axes, i);
    const kiln_dim spread = kiln_dim_mul(s, input->dims[first + i], dim_of(axis.stride));
    const int64_t extra = entry(node, "output_padding", i, 0) + 1 -
                          (int64_t)(axis.stride + axis.pad_begin + axis.pad_end);
    const kiln_dim covered = kiln_dim_add(s, spread, reach_of(s, &axis, weights->dims[2 + i]));
    const kiln_dim whole = kiln_dim_add(s, covered, kiln_dim_of(extra));
    out->dims[first + i] = stated_count                ? kiln_dim_of(stated[stated_axes - axes + i])
                           : is_same(padding_of(node)) ? kiln_dim_min(s, spread, whole)
                                                       : whole;
  }
  return NULL;
}

/* Shares out the padding that `axis` needs for its sizes to agree. */
static void pad_evenly(kiln_window_axis *axis, size_t extra, bool more_at_end) {
  if (axis->output == 0) return;
  const size_t covered =
      (axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1 + extra;
  const size_t total = covered > axis->input ? covered - axis->input : 0;
  axis->pad_begin = more_at_end ? total / 2 : total - total / 2;
  axis->pad_end = total - axis->pad_begin;
}

static kiln_window geometry(const kiln_node *node, const kiln_view *input, const kiln_view *output,
                            const kiln_view *weights) {
  const int axes = input->rank - 2, first = kiln_first_spatial_axis(node);
  const padding kind = padding_of(node);
  size_t stated_count;
  kiln_attr_ints(node, "output_shape", &stated_count);

  const kiln_window_axis unit = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
  kiln_window_axis all[KILN_MAX_SPATIAL] = {unit, unit, unit};
  for (int i = 0; i < axes; i++) {
    kiln_window_axis *axis = &all[KILN_MAX_SPATIAL - axes + i];
    *axis = axis_of(node, axes, i);
    axis->input = (size_t)input->shape[first + i];
    axis->output = (size_t)output->shape[first + i];
    if (weights) axis->kernel = (size_t)weights->shape[2 + i];
    if (is_same(kind) || stated_count)
      pad_evenly(axis, (size_t)entry(node, "output_padding", i, 0), kind == SAME_UPPER);
  }
  return (kiln_window){(size_t)input->shape[0], all[0], all[1], all[2]};
}

kiln_window kiln_window_of(const kiln_call *call, const kiln_view *weights) {
  return geometry(call->node, &call->in[0], &call->out[0], weights);
}

kiln_window kiln_transposed_window_of(const kiln_call *call, const kiln_view *weights) {
  return geometry(call->node, &call->out[0], &call->in[0], weights);
}

kiln_image_strides kiln_image_strides_of(const kiln_node *node, const kiln_view *view) {
  const size_t image = kiln_view_span(view, 1, view->rank);
  if (kiln_channels_last(node)) return (kiln_image_strides){image, 1, kiln_view_columns(view)};
  return (kiln_image_strides){image, kiln_view_span(view, 2, view->rank), 1};
}

bool kiln_window_locate(const kiln_window *window, size_t pixel, size_t tap, size_t *source) {
  const kiln_window_axis *const inner_first[] = {&window->width, &window->height, &window->depth};
  size_t stride = 1;
  *source = 0;
  for (size_t i = 0; i < KILN_COUNT(inner_first); i++) {
    const kiln_window_axis *axis = inner_first[i];
    const size_t at = kiln_window_source(axis, pixel % axis->output, tap % axis->kernel);
    if (at >= axis->input) return false;
    *source += at * stride;
    stride *= axis->input;
    pixel /= axis->output;
    tap /= axis->kernel;
  }
  return true;
}
