/* Convolutions and pools. */
#include "ops/window.h"

#include "import/openvino/layer.h"

enum { EXPLICIT, NOT_SET, VALID, SAME_UPPER, SAME_LOWER };

typedef struct window {
  int axes, padding;
  int64_t strides[KILN_MAX_SPATIAL], dilations[KILN_MAX_SPATIAL];
  int64_t pads[2 * KILN_MAX_SPATIAL]; /* zeros, unless the padding is explicit */
} window;

static const char *const AUTO_PADS[] = {"NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER"};

#define WINDOW_ATTRS(w)                                                               \
  AS_INTS("strides", (w).strides, (w).axes), AS_INTS("pads", (w).pads, 2 * (w).axes), \
      AS_INTS("dilations", (w).dilations, (w).axes), AS_STRING("auto_pad", AUTO_PADS[(w).padding])

static void read_per_axis(kiln_lowering *op, const char *name, int axes, int64_t fallback,
                          int64_t *out) {
  const kiln_ov_ints list = kiln_ov_int_list(op, name);
  if (list.count && list.count != axes)
    kiln_failed(op, kiln_invalid("'%s' has %d entries; expected %d", name, list.count, axes));
  for (int i = 0; i < axes; i++) {
    out[i] = i < list.count ? list.items[i] : fallback;
    if (out[i] >= -INT32_MAX && out[i] <= INT32_MAX) continue;
    kiln_failed(op, kiln_invalid("'%s' holds a number of more than 32 bits", name));
    out[i] = fallback;
  }
}

static window read_window(kiln_lowering *op) {
  window w = {kiln_ov_int_list(op, "strides").count,
              CHOICE("auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower")};
  if (w.axes < 1 || w.axes > KILN_MAX_SPATIAL) {
    kiln_failed(
        op, kiln_invalid("'strides' has %d entries; expected 1 to %d", w.axes, KILN_MAX_SPATIAL));
    w.axes = 1;
  }
  read_per_axis(op, "strides", w.axes, 1, w.strides);
  read_per_axis(op, "dilations", w.axes, 1, w.dilations);
  if (w.padding < VALID) {
    read_per_axis(op, "pads_begin", w.axes, 0, w.pads);
    read_per_axis(op, "pads_end", w.axes, 0, w.pads + w.axes);
  }
  return w;
}

/* ---- Convolutions ---- */

/* Grouped weights have the groups as an axis of their own, which the graph joins with the next. */
static int64_t join_groups(kiln_lowering *op, const window *w) {
  const kiln_shape *shape = &IN(1)->fact.shape;
  const int rank = w->axes + 3;
  if (strncmp(kiln_ov_layer_of(op)->implementation->type, "Group", strlen("Group")) != 0 ||
      !kiln_has_rank(op, IN(1), "the weights", rank, rank))
    return 1;
  kiln_ov_refuse(op, !kiln_dim_known(shape->dims[0]), "a number of groups that is not fixed");
  IN(1) = RESHAPE(op, IN(1), INTS(op, -1), BUILD_WITH(op, "Shape", INT_ATTR("start", 2), IN(1)));
  return shape->dims[0].value;
}

static void lower_convolution(kiln_lowering *op) {
  const window w = read_window(op);
  const int64_t groups = join_groups(op, &w);
  OUT(0) = BUILD_WITH(op, "Conv", ATTRS(WINDOW_ATTRS(w), AS_INT("group", groups)), IN(0), IN(1));
}

static void lower_deformable(kiln_lowering *op) {
  const window w = read_window(op);
  kiln_ov_refuse(op, w.padding >= SAME_UPPER, "automatic padding");
  kiln_ov_refuse(op, !kiln_ov_flag(op, "bilinear_interpolation_pad", false),
                 "bilinear_interpolation_pad=false");
  OUT(0) = BUILD_WITH(
      op, "DeformConv",
      ATTRS(AS_INTS("strides", w.strides, w.axes), AS_INTS("pads", w.pads, 2 * w.axes),
            AS_INTS("dilations", w.dilations, w.axes), AS_INT("group", kiln_ov_int(op, "group", 1)),
            AS_INT("offset_group", kiln_ov_int(op, "deformable_group", 1))),
      IN(0), IN(2), IN(1), NULL, IN(3));
}

/* What to cut from the start and end of each axis of `whole` to leave the size that was asked. */
static kiln_value *cuts_for(kiln_lowering *op, const window *w, kiln_value *whole) {
  kiln_value *excess = BUILD(op, "Sub", BUILD_WITH(op, "Shape", INT_ATTR("start", 2), whole),
                             kiln_build_index_list(op, IN(2)));
  kiln_value *first = kiln_graph_add_ints(op->graph, w->pads, (size_t)w->axes);
  if (w->padding >= SAME_UPPER) {
    first = BUILD(op, "Max", excess, INTS(op, 0));
    if (w->padding == SAME_UPPER) first = BUILD(op, "Add", first, INTS(op, 1));
    first = BUILD(op, "Div", first, INTS(op, 2));
  }
  return CONCAT(op, 0, first, BUILD(op, "Sub", excess, first));
}

static kiln_value *transposed(kiln_lowering *op, window w, const int64_t *extra, int64_t groups) {
  w.padding = EXPLICIT;
  return BUILD_WITH(
      op, "ConvTranspose",
      ATTRS(WINDOW_ATTRS(w), AS_INTS("output_padding", extra, w.axes), AS_INT("group", groups)),
      IN(0), IN(1));
}

static void lower_backprop(kiln_lowering *op) {
  window w = read_window(op), unpadded = w;
  int64_t extra[KILN_MAX_SPATIAL];
  read_per_axis(op, "output_padding", w.axes, 0, extra);
  const int64_t groups = join_groups(op, &w);
  if (!IN(2)) {
    OUT(0) = transposed(op, w, extra, groups);
    return;
  }
  memset(unpadded.pads, 0, sizeof unpadded.pads);
  kiln_value *whole = transposed(op, unpadded, extra, groups), *cuts = cuts_for(op, &w, whole);
  bool as_pads = kiln_fact_ints(&cuts->fact, w.pads, 2 * w.axes) == 2 * w.axes;
  for (int i = 0; i < 2 * w.axes; i++) as_pads &= w.pads[i] >= 0;
  const int64_t spatial[] = {2, 3, 4};
  OUT(0) = as_pads ? transposed(op, w, extra, groups)
                   : BUILD(op, "Pad", whole, BUILD(op, "Neg", cuts), NULL,
                           kiln_graph_add_ints(op->graph, spatial, (size_t)w.axes));
}

/* ---- Pools ---- */

typedef struct pool {
  window window;
  int64_t kernel[KILN_MAX_SPATIAL];
  bool ceil_mode, counts_padding;
} pool;

#define POOL_ATTRS(p)                                                             \
  WINDOW_ATTRS((p).window), AS_INTS("kernel_shape", (p).kernel, (p).window.axes), \
      AS_INT("ceil_mode", (p).ceil_mode)

/* The graph rounds up as "ceil_torch" does: it adds no window that starts past the input, and what
 * a window overhangs is not padding. Where either matters, more padding does the rounding. */
static pool read_pool(kiln_lowering *op, bool counts_padding) {
  enum { FLOOR, CEIL };
  pool p = {read_window(op)};
  window *w = &p.window;
  read_per_axis(op, "kernel", w->axes, 0, p.kernel);
  const int rounding = CHOICE("rounding_type", "floor", "ceil", "ceil_torch");
  p.counts_padding = counts_padding && w->padding >= SAME_UPPER;
  for (int i = 0; i < 2 * w->axes; i++) p.counts_padding |= counts_padding && w->pads[i];
  if (rounding == FLOOR || w->padding >= SAME_UPPER) return p;

  int64_t *ends = w->pads + w->axes, rounded[KILN_MAX_SPATIAL];
  p.ceil_mode = !p.counts_padding;
  for (int i = 0; i < w->axes; i++) {
    const int64_t reach = (p.kernel[i] - 1) * w->dilations[i];
    rounded[i] = ends[i] + w->strides[i] - 1;
    if (rounding == CEIL)
      p.ceil_mode &= rounded[i] <= reach;
    else
      rounded[i] = KILN_MIN(rounded[i], reach);
  }
  if (!p.ceil_mode) memcpy(ends, rounded, (size_t)w->axes * sizeof *ends);
  return p;
}

static void lower_average_pool(kiln_lowering *op) {
  const bool excludes = kiln_ov_flag(op, "exclude-pad", kiln_ov_flag(op, "exclude_pad", false));
  const pool p = read_pool(op, !excludes);
  OUT(0) = BUILD_WITH(op, "AveragePool",
                      ATTRS(POOL_ATTRS(p), AS_INT("count_include_pad", p.counts_padding)), IN(0));
}

/* From positions in the whole input to those within the axes from `first` on. */
static kiln_value *positions_from(kiln_lowering *op, kiln_value *positions, int64_t first) {
  kiln_value *span =
      BUILD(op, "ReduceProd", BUILD_WITH(op, "Shape", INT_ATTR("start", first), IN(0)));
  return kiln_build_cast(op, first ? BUILD(op, "Mod", positions, span) : positions,
                         kiln_ov_type(op, "index_element_type", KILN_INT64));
}

static void lower_max_pool(kiln_lowering *op) {
  const pool p = read_pool(op, false);
  kiln_build_many(op, "MaxPool", ATTRS(POOL_ATTRS(p)), VALUES(IN(0)), op->node.outputs,
                  1 + kiln_ov_wants(op, 1));
  if (OUT(1)) OUT(1) = positions_from(op, OUT(1), kiln_ov_int(op, "axis", 0));
}

static void lower_adaptive_pool(kiln_lowering *op) {
  const kiln_ov_ints sizes = kiln_ov_known_ints(op, IN(1), "output_shape");
  bool global = sizes.count == IN(0)->fact.shape.rank - 2 && !kiln_ov_wants(op, 1);
  for (int i = 0; i < sizes.count; i++) global &= sizes.items[i] == 1;
  if (global) {
    OUT(0) =
        BUILD(op, strstr(kiln_ov_target(op), "Max") ? "GlobalMaxPool" : "GlobalAveragePool", IN(0));
    return;
  }
  kiln_build_many(op, kiln_ov_target(op), ATTRS(AS_INTS("output_size", sizes.items, sizes.count)),
                  VALUES(IN(0)), op->node.outputs, 1 + kiln_ov_wants(op, 1));
  if (OUT(1)) OUT(1) = positions_from(op, OUT(1), 2);
}

const kiln_ov_operator kiln_ov_window_operators[] = {
    {"AdaptiveAvgPool", 2, 2, lower_adaptive_pool, "AdaptiveAveragePool"},
    {"AdaptiveMaxPool", 2, 2, lower_adaptive_pool, "AdaptiveMaxPool"},
    {"AvgPool", 1, 1, lower_average_pool, "AveragePool"},
    {"Convolution", 2, 2, lower_convolution, "Conv"},
    {"ConvolutionBackpropData", 2, 3, lower_backprop, "ConvTranspose"},
    {"DeformableConvolution", 3, 4, lower_deformable, "GridSample Conv"},
    {"GroupConvolution", 2, 2, lower_convolution, "Conv"},
    {"GroupConvolutionBackpropData", 2, 3, lower_backprop, "ConvTranspose"},
    {"MaxPool", 1, 1, lower_max_pool, "MaxPool"},
    {0},
};
