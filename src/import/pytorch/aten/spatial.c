/* Pooling, resizing and other operators on images. A `variant` counts spatial axes. */
#include <math.h>

#include "import/pytorch/aten/aten.h"
#include "import/pytorch/guess.h"

enum { AXES_MASK = 3, WITH_INDICES = 4, MAXIMUM = 8 };

static int axes_of(const aten_call *c) { return c->entry->variant & AXES_MASK; }

/* The input, with a batch axis if it has none. */
static kiln_value *batched(aten_call *c) {
  kiln_pt_expect_tensor(c->args[0], KILN_FLOAT32, axes_of(c) + 2);
  kiln_has_rank(c->op, c->x, "the input", axes_of(c) + 1, axes_of(c) + 2);
  return c->rank == axes_of(c) + 1 ? aten_unsqueeze(c->op, c->x, 0) : c->x;
}

static kiln_value *like_input(aten_call *c, kiln_value *y) {
  return c->rank == axes_of(c) + 1 ? aten_squeeze(c->op, y, 0) : y;
}

/* Where indices are asked for they come from a node of their own, which goes if nothing reads it.
 * PyTorch counts them within each channel. */
static kiln_value *pool(aten_call *c, const char *type, const kiln_attr *attrs) {
  kiln_lowering *op = c->op;
  kiln_value *x = batched(c), *y = like_input(c, BUILD_WITH(op, type, attrs, x)), *both[2];
  if (!(c->entry->variant & WITH_INDICES)) return y;
  kiln_build_many(op, type, attrs, VALUES(x), both, 2);
  kiln_value *area = BUILD(op, "ReduceProd", kiln_build_sizes(op, x, 2, aten_rank(x)));
  return TUPLE(c, y, like_input(c, BUILD(op, "Mod", both[1], area)));
}

static kiln_value *window_pool(aten_call *c) {
  const int axes = axes_of(c);
  const bool maximum = c->entry->variant & MAXIMUM;
  int64_t kernel[3], strides[3], pads[6], dilations[3] = {1, 1, 1};
  kiln_aten_per_axis(c, 1, axes, 1, kernel);
  kiln_aten_per_axis(c, c->args[2]->kind == PT_INT || c->args[2]->count ? 2 : 1, axes, 1, strides);
  kiln_aten_per_axis(c, 3, axes, 0, pads);
  memcpy(pads + axes, pads, (size_t)axes * sizeof *pads);
  if (maximum) kiln_aten_per_axis(c, 4, axes, 1, dilations);
  const bool ceil_mode = aten_flag(c, maximum ? 5 : 4), divides = aten_given(c, 6);
  const kiln_attr attrs[] = {
      AS_INTS("kernel_shape", kernel, axes),
      AS_INTS("strides", strides, axes),
      AS_INTS("pads", pads, 2 * axes),
      AS_INT("ceil_mode", ceil_mode),
      maximum ? (kiln_attr)AS_INTS("dilations", dilations, axes)
              : (kiln_attr)AS_INT("count_include_pad", divides || kiln_aten_int(c, 5, 1)),
      {0}};
  kiln_value *y = pool(c, maximum ? "MaxPool" : "AveragePool", attrs);
  if (!divides) return y;
  if (ceil_mode)
    return kiln_aten_fail(c, kiln_unsupported("divisor_override needs ceil_mode=False"));
  double area = 1;
  for (int i = 0; i < axes; i++) area *= (double)kernel[i];
  return aten_with(c->op, "Mul", y, area / kiln_aten_real(c, 6, 1));
}

static kiln_value *adaptive_pool(aten_call *c) {
  const int axes = axes_of(c);
  const bool maximum = c->entry->variant & MAXIMUM;
  int64_t sizes[3];
  kiln_aten_per_axis(c, 1, axes, 1, sizes);
  bool global = true, same = true;
  for (int i = 0; i < axes; i++) {
    global = global && sizes[i] == 1;
    same = same && kiln_dim_is(aten_dim(c->x, i - axes), sizes[i]);
  }
  if (same && !maximum) return c->x;
  if (global && !maximum) return like_input(c, BUILD(c->op, "GlobalAveragePool", batched(c)));
  return pool(c, maximum ? "AdaptiveMaxPool" : "AdaptiveAveragePool",
              ATTRS(AS_INTS("output_size", sizes, axes)));
}

/* ---- Resizing ---- */

enum { NEAREST = 0 << 2, EXACT = 1 << 2, LINEAR = 2 << 2, CUBIC = 3 << 2, ANTIALIAS = 1 << 4 };

/* The scales come as one list, or one by one. */
static kiln_value *upsample(aten_call *c) {
  kiln_lowering *op = c->op;
  const int axes = axes_of(c), mode = c->entry->variant & CUBIC, first = mode >= LINEAR ? 3 : 2;
  const bool corners = mode >= LINEAR && aten_flag(c, 2);
  const bool antialias = c->entry->variant & ANTIALIAS;
  kiln_pt_expect_tensor(c->args[0], KILN_FLOAT32, axes + 2);
  if (!kiln_has_rank(op, c->x, "the input", axes + 2, axes + 2)) return NULL;
  const pt_value *list = c->args[first];
  pt_value *const *given = pt_is_sequence(list) ? list->items : c->args + first;
  bool scaled = !pt_is_sequence(list) || list->count == (size_t)axes;
  float scales[5] = {1, 1};
  kiln_value *sizes[4] = {kiln_build_sizes(op, c->x, 0, 2)};
  for (int i = 0; scaled && i < axes; i++) {
    scaled = pt_is_number(given[i]) && !given[i]->computed;
    scales[2 + i] = (float)given[i]->real;
  }
  if (!scaled && !aten_given(c, 1))
    return kiln_aten_fail(c, kiln_unsupported("expected sizes, or scales that are known at load"));
  /* Aligned corners go by the sizes, once those are rounded. */
  bool whole = true;
  for (int i = 0; scaled && i < axes; i++) whole = whole && scales[2 + i] == floorf(scales[2 + i]);
  const bool by_sizes = !scaled || (corners && !whole);
  for (int i = 0; by_sizes && !aten_given(c, 1) && i < axes; i++) {
    kiln_value *size = kiln_build_cast(op, kiln_build_size(op, c->x, 2 + i), KILN_FLOAT64);
    sizes[1 + i] = kiln_build_cast(op, aten_with(op, "Mul", size, given[i]->real), KILN_INT64);
  }
  if (aten_given(c, 1)) sizes[1] = kiln_aten_list(c, c->args[1]);
  const char *coordinates = corners           ? "align_corners"
                            : mode == NEAREST ? "asymmetric"
                                              : "half_pixel";
  const kiln_attr attrs[] = {
      AS_STRING("mode", mode == CUBIC    ? "cubic"
                        : mode == LINEAR ? "linear"
                                         : "nearest"),
      AS_STRING("coordinate_transformation_mode", coordinates),
      AS_STRING("nearest_mode", mode == NEAREST ? "floor" : "round_prefer_ceil"),
      AS_FLOAT("cubic_coeff_a", antialias ? -0.5f : -0.75f),
      AS_INT("antialias", antialias),
      AS_INT("exclude_outside", antialias),
      {0}};
  if (!by_sizes)
    return BUILD_WITH(op, "Resize", attrs, c->x, NULL,
                      kiln_build_floats(op, scales, 2 + (size_t)axes));
  return BUILD_WITH(
      op, "Resize", attrs, c->x, NULL, NULL,
      kiln_build(op, "Concat", INT_ATTR("axis", 0), sizes, aten_given(c, 1) ? 2 : 1 + axes));
}

static kiln_value *grid_sample(aten_call *c) {
  static const char *const modes[] = {"linear", "nearest", "cubic"};
  static const char *const paddings[] = {"zeros", "border", "reflection"};
  const uint64_t mode = (uint64_t)kiln_aten_int(c, 2, 0),
                 padding = (uint64_t)kiln_aten_int(c, 3, 0);
  if (mode > 2 || padding > 2) return kiln_aten_fail(c, kiln_invalid("it has an unknown mode"));
  return BUILD_WITH(
      c->op, "GridSample",
      ATTRS(AS_STRING("mode", modes[mode]), AS_STRING("padding_mode", paddings[padding]),
            AS_INT("align_corners", kiln_aten_int(c, 4, 1))),
      c->x, c->in[1]);
}

static kiln_value *affine_grid(aten_call *c) {
  return BUILD_WITH(c->op, "AffineGrid", INT_ATTR("align_corners", aten_flag(c, 2)), c->x,
                    kiln_aten_list(c, c->args[1]));
}

/* ---- Moving pixels ---- */

static kiln_value *pixel_shuffle(aten_call *c) {
  const kiln_attr attrs[] = {
      AS_INT("blocksize", kiln_aten_int(c, 1, 1)), AS_STRING("mode", "CRD"), {0}};
  return like_input(c, BUILD_WITH(c->op, c->entry->runs_as, attrs, batched(c)));
}

static kiln_value *channel_shuffle(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *area = BUILD(op, "ReduceProd", kiln_build_sizes(op, c->x, 2, c->rank));
  kiln_value *groups =
      RESHAPE(op, c->x, kiln_build_size(op, c->x, 0), INTS(op, kiln_aten_int(c, 1, 1), -1), area);
  return RESHAPE(op, kiln_build_transpose(op, groups, (const int64_t[]){0, 2, 1, 3}, 4),
                 BUILD(op, "Shape", c->x));
}

static kiln_value *im2col(aten_call *c) {
  kiln_lowering *op = c->op;
  int64_t kernel[2], dilations[2], pads[2], strides[2];
  int64_t *const lists[] = {kernel, dilations, pads, strides};
  for (int k = 0; k < 4; k++) kiln_aten_per_axis(c, 1 + k, 2, 1, lists[k]);
  kiln_value *x =
      BUILD(op, "Pad", batched(c), INTS(op, 0, 0, pads[0], pads[1], 0, 0, pads[0], pads[1]));
  for (int i = 1; i >= 0; i--) { /* each axis becomes two: within the window, and of the window */
    kiln_value *taps =
        BUILD(op, "Mul", kiln_build_count_up(op, aten_long(op, kernel[i])), INTS(op, dilations[i]));
    kiln_value *end = BUILD(op, "Sub", kiln_build_size(op, x, 2 + i), BUILD(op, "ReduceMax", taps));
    kiln_value *starts =
        BUILD(op, "Range", aten_long(op, 0), aten_squeeze(op, end, 0), aten_long(op, strides[i]));
    x = BUILD_WITH(op, "Gather", INT_ATTR("axis", 2 + i), x,
                   BUILD(op, "Add", aten_unsqueeze(op, taps, 1), starts));
  }
  x = kiln_build_transpose(op, x, (const int64_t[]){0, 1, 2, 4, 3, 5}, 6);
  return like_input(c, RESHAPE(op, x, kiln_build_size(op, x, 0),
                               BUILD(op, "ReduceProd", kiln_build_sizes(op, x, 1, 4)),
                               BUILD(op, "ReduceProd", kiln_build_sizes(op, x, 4, 6))));
}

static kiln_value *col2im(aten_call *c) {
  kiln_lowering *op = c->op;
  int64_t dilations[2], pads[4], strides[2];
  int64_t *const lists[] = {dilations, pads, strides};
  for (int k = 0; k < 3; k++) kiln_aten_per_axis(c, 3 + k, 2, 1, lists[k]);
  memcpy(pads + 2, pads, 2 * sizeof *pads);
  return like_input(
      c, BUILD_WITH(op, "Col2Im",
                    ATTRS(AS_INTS("dilations", dilations, 2), AS_INTS("pads", pads, 4),
                          AS_INTS("strides", strides, 2)),
                    batched(c), kiln_aten_list(c, c->args[1]), kiln_aten_list(c, c->args[2])));
}

/* ---- torchvision's ---- */

static kiln_value *nms(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *kept = BUILD(op, "NonMaxSuppression", aten_unsqueeze(op, c->x, 0),
                           BUILD(op, "Unsqueeze", c->in[1], INTS(op, 0, 1)),
                           kiln_build_size(op, c->x, 0), aten_as(c, 2, KILN_FLOAT32));
  return BUILD_WITH(op, "Gather", INT_ATTR("axis", 1), kept, aten_long(op, 2));
}

static kiln_value *roi_align(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *images = BUILD_WITH(op, "Gather", INT_ATTR("axis", 1), c->in[1], aten_long(op, 0));
  const kiln_attr attrs[] = {AS_FLOAT("spatial_scale", (float)kiln_aten_real(c, 2, 1)),
                             AS_INT("output_height", kiln_aten_int(c, 3, 1)),
                             AS_INT("output_width", kiln_aten_int(c, 4, 1)),
                             AS_INT("sampling_ratio", KILN_MAX(kiln_aten_int(c, 5, 0), 0)),
                             AS_STRING("coordinate_transformation_mode",
                                       aten_flag(c, 6) ? "half_pixel" : "output_half_pixel"),
                             {0}};
  return BUILD_WITH(op, "RoiAlign", attrs, c->x, kiln_build_part(op, c->in[1], 1, 1, 5),
                    kiln_build_cast(op, images, KILN_INT64));
}

#define POOL "self:T kernel_size:I stride:I? padding:I? "
#define POOLS(n)                                                                                \
  {"max_pool" #n "d", POOL "dilation:I? ceil_mode:i?", window_pool, "MaxPool", (n) | MAXIMUM},  \
      {"max_pool" #n "d_with_indices", POOL "dilation:I? ceil_mode:i?", window_pool, "MaxPool", \
       (n) | MAXIMUM | WITH_INDICES},                                                           \
      {"avg_pool" #n "d", POOL "ceil_mode:i? count_include_pad:i? divisor_override:i?",         \
       window_pool, "AveragePool", n},                                                          \
      {"adaptive_avg_pool" #n "d _adaptive_avg_pool" #n "d", "self:T output_size:I",            \
       adaptive_pool, "AdaptiveAveragePool", n},                                                \
  {                                                                                             \
    "adaptive_max_pool" #n "d", "self:T output_size:I", adaptive_pool, "AdaptiveMaxPool",       \
        (n) | MAXIMUM | WITH_INDICES                                                            \
  }
#define UPSAMPLE(name, corners, scales, variant)                                               \
  {name, "input:T output_size:I? " corners "scale_factors:N?", upsample, "Resize", variant}, { \
    name, "self:T output_size:I " corners scales, upsample, "Resize", variant                  \
  }
#define CORNERS "align_corners:i "
#define SCALES_2D "scales_h:n? scales_w:n?"
#define SCALES_3D "scales_d:n? " SCALES_2D
#define PATCHES "kernel_size:I dilation:I padding:I stride:I"

const aten_operator kiln_aten_spatial[] = {
    POOLS(1),
    POOLS(2),
    POOLS(3),
    UPSAMPLE("upsample_nearest1d", "", "scales:n?", 1 | NEAREST),
    UPSAMPLE("upsample_nearest2d", "", SCALES_2D, 2 | NEAREST),
    UPSAMPLE("upsample_nearest3d", "", SCALES_3D, 3 | NEAREST),
    UPSAMPLE("_upsample_nearest_exact1d", "", "scales:n?", 1 | EXACT),
    UPSAMPLE("_upsample_nearest_exact2d", "", SCALES_2D, 2 | EXACT),
    UPSAMPLE("_upsample_nearest_exact3d", "", SCALES_3D, 3 | EXACT),
    UPSAMPLE("upsample_linear1d", CORNERS, "scales:n?", 1 | LINEAR),
    UPSAMPLE("upsample_bilinear2d", CORNERS, SCALES_2D, 2 | LINEAR),
    UPSAMPLE("upsample_trilinear3d", CORNERS, SCALES_3D, 3 | LINEAR),
    UPSAMPLE("upsample_bicubic2d", CORNERS, SCALES_2D, 2 | CUBIC),
    UPSAMPLE("_upsample_bilinear2d_aa", CORNERS, SCALES_2D, 2 | LINEAR | ANTIALIAS),
    UPSAMPLE("_upsample_bicubic2d_aa", CORNERS, SCALES_2D, 2 | CUBIC | ANTIALIAS),
    {"grid_sampler grid_sampler_2d grid_sampler_3d",
     "input:T grid:T interpolation_mode:i padding_mode:i align_corners:i", grid_sample,
     "GridSample"},
    {"cudnn_grid_sampler", "self:T grid:T", grid_sample, "GridSample"},
    {"affine_grid_generator", "theta:T size:I align_corners:i", affine_grid, "MatMul"},
    {"pixel_shuffle", "self:T upscale_factor:i", pixel_shuffle, "DepthToSpace", 2},
    {"pixel_unshuffle", "self:T downscale_factor:i", pixel_shuffle, "SpaceToDepth", 2},
    {"channel_shuffle", "self:T groups:i", channel_shuffle, "Transpose"},
    {"im2col", "self:T " PATCHES, im2col, "Gather Transpose", 2},
    {"col2im", "self:T output_size:I " PATCHES, col2im, "ScatterElements", 1},
    {"torchvision::nms", "dets:T scores:T iou_threshold:n", nms, "NonMaxSuppression"},
    {"torchvision::roi_align",
     "input:T rois:T spatial_scale:n pooled_height:i pooled_width:i sampling_ratio:i aligned:i",
     roi_align, "RoiAlign"},
    {0},
};
