/* Resizing images. */
#include "import/tensorflow/idioms.h"

static const int64_t PIXEL_AXES[] = {1, 2};

/* `variant` is the filter. */
static void lower_resize(kiln_lowering *op) {
  const char *filter = kiln_tf_operator_of(op)->variant;
  const bool corners = kiln_tf_bool(op, "align_corners", false);
  const bool centres = kiln_tf_bool(op, "half_pixel_centers", false);
  const bool cubic = kiln_is(filter, "cubic");
  const char *transform = corners ? "align_corners" : centres ? "half_pixel" : "asymmetric";
  const kiln_attr *attrs =
      ATTRS(AS_STRING("mode", filter), AS_INTS("axes", PIXEL_AXES, 2),
            AS_STRING("coordinate_transformation_mode", transform),
            AS_FLOAT("cubic_coeff_a", centres ? -0.5f : -0.75f),
            AS_INT("exclude_outside", centres && cubic), AS_INT("grid", cubic ? 1024 : 0));
  op->node.outputs[0] =
      BUILD_WITH(op, "Resize", attrs, kiln_build_cast(op, op->node.inputs[0], KILN_FLOAT32), NULL,
                 NULL, kiln_build_index_list(op, op->node.inputs[1]));
}

/* Whether `value` is the two int32 `sizes` as floats. */
static bool is_cast_of(const kiln_value *value, const kiln_dim *sizes) {
  const kiln_node *cast = value->producer;
  kiln_dim found[2];
  if (kiln_value_is_constant(value) && value->fact.type == KILN_FLOAT32 &&
      value->fact.shape.rank == 1 && kiln_dim_is(value->fact.shape.dims[0], 2)) {
    for (int i = 0; i < 2; i++)
      found[i] = kiln_dim_of(kiln_load_integer(KILN_FLOAT32, value->fact.data, (size_t)i));
  } else if (!cast || cast->op != &kiln_op_cast ||
             kiln_fact_dims(&cast->inputs[0]->fact, found, 2) != 2) {
    return false;
  }
  return kiln_dim_equal(found[0], sizes[0]) && kiln_dim_equal(found[1], sizes[1]);
}

/* Whether the scale is the new sizes over the old. */
static bool scales_to_fit(const kiln_lowering *op) {
  const kiln_value *x = op->node.inputs[0], *scale = op->node.inputs[2];
  const kiln_dim *old = x->fact.shape.dims + 1;
  kiln_dim sizes[2];
  if (x->fact.shape.rank != 4 || kiln_fact_dims(&op->node.inputs[1]->fact, sizes, 2) != 2)
    return false;
  const kiln_node *quotient = scale->producer;
  if (quotient)
    return quotient->op == &kiln_op_div && is_cast_of(quotient->inputs[0], sizes) &&
           is_cast_of(quotient->inputs[1], old);
  if (!scale->fact.data) return false;
  const kiln_view view = kiln_view_of(&scale->fact);
  bool fits = view.type == KILN_FLOAT32 && kiln_view_count(&view) == 2;
  for (int i = 0; fits && i < 2; i++)
    fits = kiln_dim_known(sizes[i]) && kiln_dim_known(old[i]) &&
           ((const float *)view.data)[i] == (float)sizes[i].value / (float)old[i].value;
  return fits;
}

/* tf.image.resize writes this for `antialias`, with no translation and the scale of the sizes. */
static void lower_scale(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const char *kernel = kiln_tf_string(op, "kernel_type", "lanczos3");
  const bool cubic = kiln_is(kernel, "keyscubic");
  if (!cubic && !kiln_is(kernel, "triangle"))
    kiln_failed(op,
                kiln_unsupported("'kernel_type' is '%s'; expected triangle or keyscubic", kernel));
  const kiln_fact *shift = &kiln_tf_constant(op, in[3], "'translation'")->fact;
  if (op->status) return;
  const kiln_view view = kiln_view_of(shift);
  const float *by = view.type == KILN_FLOAT32 && kiln_view_count(&view) == 2 ? view.data : NULL;
  if (!by || by[0] != 0 || by[1] != 0 || !scales_to_fit(op))
    kiln_failed(op, kiln_unsupported("expected a resize of the whole image, without translation"));
  const kiln_attr *attrs =
      ATTRS(AS_STRING("mode", cubic ? "cubic" : "linear"), AS_INTS("axes", PIXEL_AXES, 2),
            AS_FLOAT("cubic_coeff_a", -0.5f), AS_INT("exclude_outside", 1),
            AS_INT("antialias", kiln_tf_bool(op, "antialias", true)));
  op->node.outputs[0] = BUILD_WITH(op, "Resize", attrs, kiln_build_cast(op, in[0], KILN_FLOAT32),
                                   NULL, NULL, kiln_build_index_list(op, in[1]));
}

/* The pixel that each of `count` reads along `axis`, in TensorFlow's own float32 steps: where a
 * position falls between two pixels, their rounding decides. */
static kiln_value *nearest_pixels(kiln_lowering *op, kiln_value *x, int axis, kiln_value *count) {
  const bool corners = kiln_tf_bool(op, "align_corners", false);
  kiln_value *size = kiln_build_size(op, x, axis), *one = INTS(op, 1),
             *last = BUILD(op, "Sub", size, one);
  kiln_value *span = corners ? BUILD(op, "Max", BUILD(op, "Sub", count, one), one) : count;
  kiln_value *scale = BUILD(op, "Div", kiln_build_cast(op, corners ? last : size, KILN_FLOAT32),
                            kiln_build_cast(op, span, KILN_FLOAT32));
  kiln_value *at = kiln_build_count_up(op, count);
  kiln_value *half = kiln_build_scalar_like(op, scale, 0.5);
  at = kiln_build_cast(op, at, KILN_FLOAT32);
  if (kiln_tf_bool(op, "half_pixel_centers", false)) at = BUILD(op, "Add", at, half);
  at = BUILD(op, "Mul", at, scale);
  if (corners) at = BUILD(op, "Add", at, half);
  return BUILD(op, "Min", kiln_build_cast(op, BUILD(op, "Floor", at), KILN_INT64), last);
}

/* Whether both sizes grow by a power of two, so that nothing is rounded. */
static bool doubles(kiln_lowering *op, const kiln_value *x, const kiln_value *sizes) {
  kiln_dim wanted[2];
  bool exact = x->fact.shape.rank == 4 && kiln_fact_dims(&sizes->fact, wanted, 2) == 2;
  for (int i = 0; exact && i < 2; i++) {
    exact = false;
    for (int64_t factor = 1; factor <= 64; factor *= 2)
      exact |= kiln_dim_equal(wanted[i], kiln_dim_mul(op->graph->symbols, x->fact.shape.dims[1 + i],
                                                      kiln_dim_of(factor)));
  }
  return exact && !kiln_tf_bool(op, "align_corners", false);
}

static void lower_resize_nearest(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *sizes = kiln_build_index_list(op, op->node.inputs[1]);
  if (doubles(op, x, sizes)) {
    x = BUILD_WITH(op, "Resize",
                   ATTRS(AS_INTS("axes", PIXEL_AXES, 2), AS_STRING("nearest_mode", "floor"),
                         AS_STRING("coordinate_transformation_mode", "asymmetric")),
                   x, NULL, NULL, sizes);
  } else {
    for (int axis = 2; axis > 0; axis--)
      x = BUILD_WITH(op, "Gather", INT_ATTR("axis", axis), x,
                     nearest_pixels(op, x, axis, BUILD(op, "Gather", sizes, INTS(op, axis - 1))));
  }
  op->node.outputs[0] = x;
}

#define RESIZE "align_corners half_pixel_centers"

const kiln_tf_operator kiln_tf_resize_operators[] = {
    {"ResizeBicubic", 2, 2, lower_resize, "Resize", RESIZE, .variant = "cubic"},
    {"ResizeBilinear", 2, 2, lower_resize, "Resize", RESIZE, .variant = "linear"},
    {"ResizeNearestNeighbor", 2, 2, lower_resize_nearest, "Resize Gather", RESIZE},
    {"ScaleAndTranslate", 4, 4, lower_scale, "Resize", "antialias kernel_type"},
    {0},
};
