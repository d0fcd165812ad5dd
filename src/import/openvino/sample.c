/* Operators that read an image between its pixels. */
#include "import/openvino/layer.h"

/* ---- Interpolate ---- */

enum { NEAREST, LINEAR, LINEAR_ONNX, CUBIC, BILINEAR_PILLOW, BICUBIC_PILLOW };
enum { SIMPLE = 4 };

static const char *const ROUNDINGS[] = {
    "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple", NULL};
static const char *const TRANSFORMS[] = {"half_pixel",           "pytorch_half_pixel", "asymmetric",
                                         "tf_half_pixel_for_nn", "align_corners",      NULL};

typedef struct interpolation {
  int mode, rounding;
  const char *transform;
  kiln_ov_ints axes; /* empty for all */
  kiln_value *scales, *sizes;
} interpolation;

static kiln_value *resize(kiln_lowering *op, const interpolation *how, kiln_value *x) {
  static const char *const filters[] = {"nearest", "linear", "linear", "cubic", "linear", "cubic"};
  const bool pillow = how->mode >= BILINEAR_PILLOW;
  /* The other modes pass over the attribute. */
  kiln_ov_refuse(op, how->mode == LINEAR && kiln_ov_flag(op, "antialias", false),
                 "antialias in mode 'linear'");
  return BUILD_WITH(
      op, "Resize",
      ATTRS(AS_STRING("mode", filters[how->mode]),
            AS_STRING("nearest_mode", ROUNDINGS[how->rounding]),
            AS_STRING("coordinate_transformation_mode", pillow ? "half_pixel" : how->transform),
            AS_INT("antialias", pillow), AS_INT("exclude_outside", pillow),
            AS_FLOAT("cubic_coeff_a", (float)kiln_ov_real(op, "cube_coeff", -0.75)),
            AS_INTS("axes", how->axes.items, how->axes.count)),
      x, NULL, how->scales, how->sizes);
}

static kiln_value *pad_first(kiln_lowering *op, kiln_value *x) {
  const kiln_ov_ints sides[] = {kiln_ov_int_list(op, "pads_begin"),
                                kiln_ov_int_list(op, "pads_end")};
  for (int side = 0; side < 2; side++) {
    for (int axis = 0; axis < sides[side].count; axis++) {
      const int64_t pad = sides[side].items[axis];
      if (pad)
        x = BUILD(op, "Pad", x, INTS(op, side ? 0 : pad, side ? pad : 0), NULL, INTS(op, axis));
    }
  }
  return x;
}

static void lower_interpolate(kiln_lowering *op) {
  interpolation how = {CHOICE("mode", "nearest", "linear", "linear_onnx", "cubic",
                              "bilinear_pillow", "bicubic_pillow")};
  if (kiln_ov_opset(op) < 4) {
    how.rounding = SIMPLE;
    how.transform = kiln_ov_flag(op, "align_corners", true) ? "align_corners" : "asymmetric";
    how.axes = kiln_ov_int_list(op, "axes");
    how.sizes = kiln_build_index_list(op, IN(1));
  } else {
    /* Before opset 11, there are both sizes and scales. */
    const int last = kiln_ov_opset(op) < 11 ? 2 : 1;
    how.rounding = kiln_ov_choice(op, "nearest_mode", ROUNDINGS);
    how.transform = TRANSFORMS[kiln_ov_choice(op, "coordinate_transformation_mode", TRANSFORMS)];
    if (IN(last + 1)) how.axes = kiln_ov_known_ints(op, IN(last + 1), "axes");
    if (!CHOICE("shape_calculation_mode", "sizes", "scales"))
      how.sizes = kiln_build_index_list(op, IN(1));
    else if (IN(last))
      how.scales = kiln_build_cast(op, IN(last), KILN_FLOAT32);
  }
  OUT(0) = resize(op, &how, pad_first(op, IN(0)));
}

/* ---- Grids and regions ---- */

static void lower_grid_sample(kiln_lowering *op) {
  static const char *const filters[] = {"linear", "cubic", "nearest"};
  static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
  OUT(0) = BUILD_WITH(
      op, "GridSample",
      ATTRS(AS_STRING("mode", filters[CHOICE("mode", "bilinear", "bicubic", "nearest")]),
            AS_STRING("padding_mode", paddings[kiln_ov_choice(op, "padding_mode", paddings)]),
            AS_INT("align_corners", kiln_ov_flag(op, "align_corners", false))),
      IN(0), IN(1));
}

static void lower_roi_align(kiln_lowering *op) {
  enum { ASYMMETRIC, FOR_NN, HALF_PIXEL };
  const int aligned = CHOICE("aligned_mode", "asymmetric", "half_pixel_for_nn", "half_pixel");
  CHOICE("mode", "avg"); /* ONNX's "max" is not the largest sample */
  kiln_value *regions = aligned == HALF_PIXEL ? BUILD(op, "Add", IN(1), LIKE(IN(1), 0.5)) : IN(1);
  OUT(0) = BUILD_WITH(op, "RoiAlign",
                      ATTRS(AS_STRING("coordinate_transformation_mode",
                                      aligned == ASYMMETRIC ? "output_half_pixel" : "half_pixel"),
                            AS_INT("output_height", kiln_ov_int(op, "pooled_h", 0)),
                            AS_INT("output_width", kiln_ov_int(op, "pooled_w", 0)),
                            AS_INT("sampling_ratio", kiln_ov_int(op, "sampling_ratio", 0)),
                            AS_FLOAT("spatial_scale", (float)kiln_ov_real(op, "spatial_scale", 1))),
                      IN(0), regions, kiln_build_index_list(op, IN(2)));
}

static void lower_roi_pooling(kiln_lowering *op) {
  const int64_t size[] = {kiln_ov_int(op, "pooled_h", 0), kiln_ov_int(op, "pooled_w", 0)};
  CHOICE("method", "max");
  OUT(0) = BUILD_WITH(op, "MaxRoiPool",
                      ATTRS(AS_INTS("pooled_shape", size, 2),
                            AS_FLOAT("spatial_scale", (float)kiln_ov_real(op, "spatial_scale", 1))),
                      IN(0), IN(1));
}

const kiln_ov_operator kiln_ov_sampling_operators[] = {
    {"GridSample", 2, 2, lower_grid_sample, "GridSample"},
    {"Interpolate", 2, 4, lower_interpolate, "Resize"},
    {"ROIAlign", 3, 3, lower_roi_align, "RoiAlign"},
    {"ROIPooling", 2, 2, lower_roi_pooling, "MaxRoiPool"},
    {0},
};
