/* Operators on the patches that a sliding window covers. They compute each tap's place, and then
 * sample or scatter there. */
#include <inttypes.h>

#include "import/lower/composite.h"

enum { MAX_AXES = KILN_MAX_RANK - 2 };

typedef struct sliding {
  int axes;
  int64_t strides[MAX_AXES], dilations[MAX_AXES], pads[2 * MAX_AXES];
} sliding;

static void read_list(kiln_lowering *op, const char *name, int length, int64_t least,
                      int64_t *out) {
  size_t count;
  const int64_t *given = kiln_attr_ints(&op->node, name, &count);
  if (count && count != (size_t)length)
    kiln_failed(op, kiln_invalid("'%s' has %zu entries; expected %d", name, count, length));
  for (int i = 0; i < length; i++) {
    out[i] = count && !op->status ? given[i] : least;
    if (out[i] >= least && out[i] <= INT32_MAX) continue;
    kiln_failed(op, kiln_invalid("'%s' holds %" PRId64 "; expected %" PRId64 " to %d", name, out[i],
                                 least, INT32_MAX));
    out[i] = least;
  }
}

static sliding read_sliding(kiln_lowering *op, int axes) {
  sliding s = {axes};
  read_list(op, "strides", axes, 1, s.strides);
  read_list(op, "dilations", axes, 1, s.dilations);
  read_list(op, "pads", 2 * axes, 0, s.pads);
  return s;
}

static kiln_value *item(kiln_lowering *op, kiln_value *list, int index) {
  return BUILD(op, "Gather", list, INTS(op, index));
}

static kiln_value *list_of(kiln_lowering *op, const int64_t *values, int count) {
  return kiln_graph_add_ints(op->graph, values, (size_t)count);
}

static kiln_value *spatial_sizes(kiln_lowering *op, kiln_value *x) {
  return BUILD_WITH(op, "Shape", INT_ATTR("start", 2), x);
}

static kiln_value *product(kiln_lowering *op, kiln_value *list, int count) {
  kiln_value *result = INTS(op, 1);
  for (int i = 0; i < count; i++) result = BUILD(op, "Mul", result, item(op, list, i));
  return result;
}

static kiln_value *padding(kiln_lowering *op, const sliding *s) {
  return BUILD(op, "Add", list_of(op, s->pads, s->axes), list_of(op, s->pads + s->axes, s->axes));
}

/* How many places the window takes along each axis. */
static kiln_value *window_counts(kiln_lowering *op, const sliding *s, kiln_value *padded,
                                 kiln_value *kernel) {
  kiln_value *one = INTS(op, 1), *strides = list_of(op, s->strides, s->axes);
  kiln_value *reach =
      BUILD(op, "Mul", BUILD(op, "Sub", kernel, one), list_of(op, s->dilations, s->axes));
  kiln_value *room = BUILD(op, "Sub", BUILD(op, "Sub", padded, reach), one);
  return BUILD(op, "Div", BUILD(op, "Add", room, strides), strides);
}

/* For each point of a box of these sizes, in order, its place along `axis` times `step`. */
static kiln_value *coordinate(kiln_lowering *op, kiln_value *sizes, int axes, int axis,
                              int64_t step) {
  kiln_value *line =
      BUILD(op, "Mul", kiln_build_count_up(op, item(op, sizes, axis)), INTS(op, step));
  for (int i = axis + 1; i < axes; i++) line = BUILD(op, "Unsqueeze", line, INTS(op, -1));
  return RESHAPE(op, BUILD(op, "Expand", line, sizes), product(op, sizes, axes));
}

/* [taps, windows]: where each tap lies along `axis` of the padded image. */
static kiln_value *tap_places(kiln_lowering *op, const sliding *s, kiln_value *kernel,
                              kiln_value *counts, int axis) {
  kiln_value *taps = coordinate(op, kernel, s->axes, axis, s->dilations[axis]);
  return BUILD(op, "Add", BUILD(op, "Unsqueeze", taps, INTS(op, 1)),
               coordinate(op, counts, s->axes, axis, s->strides[axis]));
}

static kiln_value *zeros_like(kiln_lowering *op, kiln_value *x, kiln_value *shape) {
  return BUILD(op, "Expand", kiln_build_scalar_like(op, x, 0), shape);
}

/* The length of a list of sizes, which must be in [least, most]; or 0 after a failure. */
static int known_length(kiln_lowering *op, kiln_value *list, const char *name, int least,
                        int most) {
  if (!kiln_has_rank(op, list, name, 1, 1)) return 0;
  const kiln_dim length = list->fact.shape.dims[0];
  if (kiln_dim_known(length) && length.value >= least && length.value <= most)
    return (int)length.value;
  kiln_failed(op, kiln_unsupported("'%s' has %s sizes; expected %d to %d", name,
                                   kiln_dim_label(length).text, least, most));
  return 0;
}

static void lower_col2im(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *image = op->node.inputs[1], *kernel = op->node.inputs[2];
  const int axes = known_length(op, image, "image_shape", 1, MAX_AXES);
  if (!axes || !known_length(op, kernel, "block_shape", axes, axes)) return;
  const sliding s = read_sliding(op, axes);
  kiln_value *padded = BUILD(op, "Add", image, padding(op, &s));
  kiln_value *counts = window_counts(op, &s, padded, kernel), *places = INTS(op, 0);
  for (int i = 0; i < axes; i++)
    places = BUILD(op, "Add", BUILD(op, "Mul", places, item(op, padded, i)),
                   tap_places(op, &s, kernel, counts, i));

  kiln_value *taps = product(op, kernel, axes);
  kiln_value *planes =
      CONCAT(op, 0, kiln_build_size(op, x, 0), BUILD(op, "Div", kiln_build_size(op, x, 1), taps));
  kiln_value *points = BUILD(op, "Mul", taps, product(op, counts, axes));
  places = BUILD(op, "Expand", RESHAPE(op, places, points), CONCAT(op, 0, planes, points));
  kiln_value *sums =
      BUILD_WITH(op, "ScatterElements", ATTRS(AS_INT("axis", 2), AS_STRING("reduction", "add")),
                 zeros_like(op, x, CONCAT(op, 0, planes, product(op, padded, axes))), places,
                 RESHAPE(op, x, planes, points));
  op->node.outputs[0] = BUILD(op, "Pad", RESHAPE(op, sums, planes, padded),
                              BUILD(op, "Neg", list_of(op, s.pads, 2 * axes)), NULL,
                              list_of(op, (const int64_t[]){2, 3, 4, 5, 6, 7}, axes));
}

static void lower_max_unpool(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *shape = kiln_node_input(&op->node, 2), *flat = INTS(op, -1);
  if (!kiln_has_rank(op, x, "X", 3, 2 + MAX_AXES)) return;
  const int rank = x->fact.shape.rank;
  const sliding s = read_sliding(op, rank - 2);
  int64_t kernel[MAX_AXES];
  read_list(op, "kernel_shape", s.axes, 1, kernel);
  if (!shape) {
    kiln_value *starts = BUILD(op, "Mul", BUILD(op, "Sub", spatial_sizes(op, x), INTS(op, 1)),
                               list_of(op, s.strides, s.axes));
    kiln_value *padded = BUILD(op, "Add", starts, list_of(op, kernel, s.axes));
    shape = CONCAT(op, 0, BUILD_WITH(op, "Shape", INT_ATTR("end", 2), x),
                   BUILD(op, "Sub", padded, padding(op, &s)));
  }
  if (!known_length(op, shape, "output_shape", rank, rank)) return;
  kiln_value *places = RESHAPE(op, op->node.inputs[1], BUILD(op, "Shape", x));
  kiln_value *y = BUILD(op, "ScatterElements", zeros_like(op, x, product(op, shape, rank)),
                        RESHAPE(op, places, flat), RESHAPE(op, x, flat));
  op->node.outputs[0] = RESHAPE(op, y, shape);
}

/* Samples every tap into a channel of its own, which leaves a convolution of one pixel. */
static void lower_deform_conv(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *w = node->inputs[1], *mask = kiln_node_input(node, 4);
  if (!kiln_has_rank(op, x, "X", 4, 5)) return;
  const sliding s = read_sliding(op, x->fact.shape.rank - 2);
  if (!kiln_has_rank(op, w, "W", s.axes + 2, s.axes + 2)) return;
  kiln_value *one = INTS(op, 1), *image = spatial_sizes(op, x), *kernel = spatial_sizes(op, w);
  kiln_value *counts = window_counts(op, &s, BUILD(op, "Add", image, padding(op, &s)), kernel);
  kiln_value *batch = kiln_build_size(op, x, 0), *channels = kiln_build_size(op, x, 1);
  kiln_value *groups = INTS(op, kiln_attr_int(node, "offset_group", 1));
  kiln_value *images = BUILD(op, "Mul", batch, groups), *taps = product(op, kernel, s.axes);
  kiln_value *windows = product(op, counts, s.axes);
  kiln_value *offsets = RESHAPE(op, node->inputs[2], images, taps, INTS(op, s.axes), windows);

  kiln_value *parts[MAX_AXES]; /* of the grid, which names the last axis first */
  for (int i = 0; i < s.axes; i++) {
    kiln_value *place =
        BUILD(op, "Sub", tap_places(op, &s, kernel, counts, i), INTS(op, s.pads[i]));
    kiln_value *offset = BUILD_WITH(op, "Gather", INT_ATTR("axis", 2), offsets,
                                    kiln_graph_add_scalar(op->graph, KILN_INT64, i));
    place = BUILD(op, "Add", offset, BUILD(op, "CastLike", place, offset));
    parts[s.axes - 1 - i] = BUILD(op, "Unsqueeze", place, INTS(op, -1));
  }
  kiln_value *grid = kiln_build(op, "Concat", INT_ATTR("axis", -1), parts, s.axes);
  if (s.axes == 3) grid = BUILD(op, "Unsqueeze", grid, one);
  kiln_value *share = BUILD(op, "Div", channels, groups);
  kiln_value *samples = BUILD_WITH(op, "GridSample", INT_ATTR("in_pixels", 1),
                                   RESHAPE(op, x, images, share, image), grid);
  samples = RESHAPE(op, samples, images, share, taps, windows);
  if (mask) samples = BUILD(op, "Mul", samples, RESHAPE(op, mask, images, one, taps, windows));
  samples = RESHAPE(op, samples, batch, BUILD(op, "Mul", channels, taps), windows);
  w = BUILD(op, "Unsqueeze", BUILD(op, "Flatten", w), INTS(op, 2));
  kiln_value *y = BUILD_WITH(op, "Conv", INT_ATTR("group", kiln_attr_int(node, "group", 1)),
                             samples, w, kiln_node_input(node, 3));
  node->outputs[0] = RESHAPE(op, y, batch, kiln_build_size(op, w, 0), counts);
}

static void lower_affine_grid(kiln_lowering *op) {
  kiln_value *theta = op->node.inputs[0], *size = op->node.inputs[1];
  const int axes = known_length(op, size, "size", 4, 5) - 2;
  if (axes < 0) return;
  kiln_value *image = BUILD(op, "Slice", size, INTS(op, 2), INTS(op, 2 + axes));
  kiln_value *unit = kiln_graph_add_scalar(op->graph, KILN_FLOAT64, 1), *rows[MAX_AXES + 1];
  for (int i = 0; i < axes; i++) {
    kiln_value *length = item(op, image, i), *last = BUILD(op, "Sub", length, INTS(op, 1));
    kiln_value *from_centre = BUILD(op, "Sub", coordinate(op, image, axes, i, 2), last);
    if (kiln_attr_int(&op->node, "align_corners", 0)) length = BUILD(op, "Max", last, INTS(op, 1));
    rows[axes - 1 - i] = BUILD(op, "Div", kiln_build_cast(op, from_centre, KILN_FLOAT64),
                               kiln_build_cast(op, length, KILN_FLOAT64));
  }
  rows[axes] = BUILD(op, "Expand", unit, product(op, image, axes));
  for (int i = 0; i <= axes; i++) rows[i] = BUILD(op, "Unsqueeze", rows[i], INTS(op, 1));
  kiln_value *points = kiln_build(op, "Concat", INT_ATTR("axis", 1), rows, axes + 1);
  kiln_value *grid =
      BUILD_WITH(op, "MatMul", INT_ATTR("transB", 1), BUILD(op, "CastLike", points, theta), theta);
  op->node.outputs[0] = RESHAPE(op, grid, item(op, size, 0), image, INTS(op, axes));
}

#define SLIDING_ATTRS \
  {"strides", KILN_ATTR_INTS}, { "pads", KILN_ATTR_INTS }

const kiln_composite kiln_patch_composites[] = {
    {{"AffineGrid", 2, 2, .attrs = KILN_ATTRS({"align_corners", KILN_ATTR_INT})},
     lower_affine_grid,
     "MatMul"},
    {{"Col2Im", 3, 3, .attrs = KILN_ATTRS(SLIDING_ATTRS, {"dilations", KILN_ATTR_INTS})},
     lower_col2im,
     "ScatterElements"},
    {{"DeformConv", 3, 5,
      .attrs = KILN_ATTRS(SLIDING_ATTRS, {"dilations", KILN_ATTR_INTS}, {"group", KILN_ATTR_INT},
                          {"kernel_shape", KILN_ATTR_INTS}, {"offset_group", KILN_ATTR_INT})},
     lower_deform_conv,
     "GridSample Conv"},
    {{"MaxUnpool", 2, 3, .attrs = KILN_ATTRS(SLIDING_ATTRS, {"kernel_shape", KILN_ATTR_INTS})},
     lower_max_unpool,
     "ScatterElements"},
    {{0}},
};
