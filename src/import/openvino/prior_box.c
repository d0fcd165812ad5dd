/* The default boxes of SSD. Every cell of the grid has the same ones around its centre, so they are
 * a small table plus the centres, which folds when the sizes are fixed. */
#include <math.h>

#include "import/openvino/layer.h"

/* In pixels from a cell's centre: left, top, right and bottom. */
typedef struct outlines {
  float *sides;
  size_t count;
} outlines;

static void add_box(kiln_lowering *op, outlines *boxes, float width, float height) {
  const float sides[] = {-width / 2, -height / 2, width / 2, height / 2};
  for (int i = 0; i < 4; i++)
    KILN_APPEND(op->import->scratch, boxes->sides, boxes->count, sides[i]);
}

static kiln_value *floats(kiln_lowering *op, float a, float b, float c, float d) {
  return kiln_build_floats(op, (const float[]){a, b, c, d}, 4);
}

/* From [height, width] to the floats [width, height, width, height]. */
static kiln_value *by_side(kiln_lowering *op, kiln_value *size) {
  return kiln_build_cast(
      op, BUILD(op, "Gather", kiln_build_index_list(op, size), INTS(op, 1, 0, 1, 0)), KILN_FLOAT32);
}

/* Each cell's column and row, twice: [rows, columns, 1, 4]. */
static kiln_value *cell_numbers(kiln_lowering *op) {
  kiln_value *grid = kiln_build_index_list(op, IN(0)), *along[2];
  for (int axis = 0; axis < 2; axis++) {
    kiln_value *numbers = kiln_build_count_up(op, kiln_build_part(op, grid, 0, axis, axis + 1));
    numbers =
        BUILD(op, "Unsqueeze", kiln_build_cast(op, numbers, KILN_FLOAT32), INTS(op, !axis, 2, 3));
    along[axis] = BUILD(op, "Mul", numbers, axis ? floats(op, 1, 0, 1, 0) : floats(op, 0, 1, 0, 1));
  }
  return BUILD(op, "Add", along[0], along[1]);
}

/* Steps of 0 spread the cells over the image. The result is the boxes, above their variances. */
static void place_boxes(kiln_lowering *op, const outlines *boxes, float step_x, float step_y,
                        double offset) {
  kiln_value *image = by_side(op, IN(1));
  kiln_value *steps = step_x == 0 && step_y == 0 ? BUILD(op, "Div", image, by_side(op, IN(0)))
                                                 : floats(op, step_x, step_y, step_x, step_y);
  kiln_value *centres =
      BUILD(op, "Mul", BUILD(op, "Add", cell_numbers(op), LIKE(image, offset)), steps);
  kiln_value *sides =
      RESHAPE(op, kiln_build_floats(op, boxes->sides, boxes->count), INTS(op, -1, 4));
  kiln_value *priors = BUILD(op, "Div", BUILD(op, "Add", centres, sides), image);
  if (kiln_ov_flag(op, "clip", false))
    priors = BUILD(op, "Clip", priors, LIKE(image, 0), LIKE(image, 1));

  kiln_ov_floats given = kiln_ov_float_list(op, "variance");
  if (!given.count) given = (kiln_ov_floats){1, {0.1f}};
  kiln_value *variances =
      BUILD(op, "Expand", kiln_build_floats(op, given.items, (size_t)given.count),
            BUILD(op, "Shape", priors));
  OUT(0) = RESHAPE(op, CONCAT(op, 0, priors, variances), INTS(op, 2, -1));
}

/* Each once, and without 1. */
static kiln_ov_floats aspect_ratios(kiln_lowering *op) {
  const kiln_ov_floats given = kiln_ov_float_list(op, "aspect_ratio");
  kiln_ov_floats ratios = {0};
  kiln_ov_refuse(op, given.count > KILN_OV_MAX_LIST / 2, "so long a list of aspect ratios");
  for (int i = 0; i < given.count && !op->status; i++) {
    bool seen = fabsf(given.items[i] - 1) < 1e-6f;
    for (int k = 0; k < ratios.count; k++) seen |= fabsf(given.items[i] - ratios.items[k]) < 1e-6f;
    if (seen) continue;
    ratios.items[ratios.count++] = given.items[i];
    if (kiln_ov_flag(op, "flip", false)) ratios.items[ratios.count++] = 1 / given.items[i];
  }
  return ratios;
}

void kiln_ov_lower_prior_box(kiln_lowering *op) {
  const kiln_ov_floats least = kiln_ov_float_list(op, "min_size"),
                       most = kiln_ov_float_list(op, "max_size");
  const kiln_ov_floats ratios = aspect_ratios(op);
  const bool squares_first = kiln_ov_flag(op, "min_max_aspect_ratios_order", true);
  kiln_ov_refuse(op, kiln_ov_float_list(op, "fixed_size").count, "fixed_size");
  kiln_ov_refuse(op, !kiln_ov_flag(op, "scale_all_sizes", true), "scale_all_sizes=false");
  if (kiln_failed(op, kiln_import_spend(op->import, (size_t)least.count * (size_t)ratios.count)))
    return;
  outlines boxes = {0};
  for (int i = 0; i < least.count; i++) {
    const float size = least.items[i], larger = sqrtf(size * most.items[i]);
    add_box(op, &boxes, size, size);
    if (i < most.count && squares_first) add_box(op, &boxes, larger, larger);
    for (int k = 0; k < ratios.count; k++)
      add_box(op, &boxes, size * sqrtf(ratios.items[k]), size / sqrtf(ratios.items[k]));
    if (i < most.count && !squares_first) add_box(op, &boxes, larger, larger);
  }
  const float step = (float)kiln_ov_real(op, "step", 0);
  place_boxes(op, &boxes, step, step, step == 0 ? 0.5 : kiln_ov_real(op, "offset", 0));
}

void kiln_ov_lower_prior_box_clustered(kiln_lowering *op) {
  const kiln_ov_floats widths = kiln_ov_float_list(op, "width"),
                       heights = kiln_ov_float_list(op, "height");
  if (widths.count != heights.count)
    kiln_failed(op, kiln_invalid("expected as many widths as heights"));
  outlines boxes = {0};
  for (int i = 0; i < widths.count; i++) add_box(op, &boxes, widths.items[i], heights.items[i]);
  const double step = kiln_ov_real(op, "step", 0);
  const double across = kiln_ov_real(op, "step_w", 0), down = kiln_ov_real(op, "step_h", 0);
  place_boxes(op, &boxes, (float)(across != 0 ? across : step), (float)(down != 0 ? down : step),
              kiln_ov_real(op, "offset", 0));
}
