/* The heads of object detectors. */
#include "import/openvino/layer.h"

/* ---- DetectionOutput ---- */

static kiln_value *pair(kiln_lowering *op, kiln_value *boxes, int which) {
  return kiln_build_part(op, boxes, -1, 2 * which, 2 * which + 2);
}

/* `offsets` move the corners of `priors`, or else their centres and the logarithms of their sizes.
 */
static kiln_value *decode(kiln_lowering *op, kiln_value *priors, kiln_value *offsets) {
  if (!CHOICE("code_type", "caffe.PriorBoxParameter.CORNER", "caffe.PriorBoxParameter.CENTER_SIZE"))
    return BUILD(op, "Add", priors, offsets);
  kiln_value *low = pair(op, priors, 0), *high = pair(op, priors, 1), *half = LIKE(priors, 0.5);
  kiln_value *size = BUILD(op, "Sub", high, low);
  kiln_value *centre = BUILD(op, "Add", BUILD(op, "Mul", pair(op, offsets, 0), size),
                             BUILD(op, "Mul", BUILD(op, "Add", low, high), half));
  kiln_value *reach =
      BUILD(op, "Mul", BUILD(op, "Exp", pair(op, offsets, 1)), BUILD(op, "Mul", size, half));
  return CONCAT(op, -1, BUILD(op, "Sub", centre, reach), BUILD(op, "Add", centre, reach));
}

/* Row `row` of the proposals as [batch, priors, 1, width]. */
static kiln_value *proposal_row(kiln_lowering *op, kiln_value *proposals, int row, int width) {
  return RESHAPE(op, kiln_build_part(op, proposals, 1, row, row + 1),
                 kiln_build_size(op, proposals, 0), INTS(op, -1, 1, width));
}

/* Priors in pixels have the number of their image first. */
static kiln_value *priors_of(kiln_lowering *op, kiln_value *proposals) {
  if (kiln_ov_flag(op, "normalized", false)) return proposal_row(op, proposals, 0, 4);
  const float width = (float)kiln_ov_int(op, "input_width", 1),
              height = (float)kiln_ov_int(op, "input_height", 1);
  return BUILD(op, "Div", kiln_build_part(op, proposal_row(op, proposals, 0, 5), -1, 1, 5),
               kiln_build_floats(op, (const float[]){width, height, width, height}, 4));
}

static void lower_detection_output(kiln_lowering *op) {
  const kiln_type type = IN(0)->fact.type;
  const bool encoded = kiln_ov_flag(op, "variance_encoded_in_target", false);
  kiln_ov_refuse(op, IN(3) != NULL, "a second stage of refinement");
  kiln_ov_refuse(op, kiln_ov_flag(op, "decrease_label_id", false), "decrease_label_id");
  kiln_ov_refuse(op, !encoded && !kiln_ov_flag(op, "normalized", false),
                 "a variance for priors in pixels");
  for (int i = 0; i < 3; i++) IN(i) = kiln_build_cast(op, IN(i), KILN_FLOAT32);
  kiln_value *priors = priors_of(op, IN(2));
  kiln_value *leading =
      CONCAT(op, 0, kiln_build_size(op, IN(0), 0), kiln_build_size(op, priors, 1));
  kiln_value *offsets = RESHAPE(op, IN(0), leading, INTS(op, -1, 4));
  if (!encoded) offsets = BUILD(op, "Mul", offsets, proposal_row(op, IN(2), 1, 4));
  kiln_value *boxes = decode(op, priors, offsets);
  if (kiln_ov_flag(op, "clip_before_nms", false))
    boxes = BUILD(op, "Clip", boxes, LIKE(boxes, 0), LIKE(boxes, 1));
  const kiln_ov_ints kept = kiln_ov_int_list(op, "keep_top_k");
  kiln_value *found = BUILD_WITH(
      op, "DetectionOutput",
      ATTRS(AS_INT("background", kiln_ov_int(op, "background_label_id", 0)),
            AS_INT("top_k", kiln_ov_int(op, "top_k", -1)), AS_INT("keep_top_k", kept.items[0]),
            AS_INT("clip", kiln_ov_flag(op, "clip_after_nms", false)),
            AS_FLOAT("iou_threshold", (float)kiln_ov_real(op, "nms_threshold", 0)),
            AS_FLOAT("score_threshold", (float)kiln_ov_real(op, "confidence_threshold", 0))),
      boxes, RESHAPE(op, IN(1), leading, INTS(op, -1)));
  OUT(0) = kiln_build_cast(op, BUILD(op, "Unsqueeze", found, INTS(op, 0, 1)), type);
}

/* ---- NonMaxSuppression ---- */

static void lower_suppression(kiln_lowering *op) {
  kiln_ov_refuse(op, IN(5) && kiln_ov_known_real(op, IN(5), "soft_nms_sigma") != 0, "soft NMS");
  kiln_value *inputs[5];
  for (int i = 0; i < 5; i++) {
    const kiln_type type = i == 2 ? KILN_INT64 : KILN_FLOAT32;
    inputs[i] =
        IN(i) ? kiln_build_cast(op, IN(i), type) : kiln_graph_add_scalar(op->graph, type, 0);
  }
  kiln_value *picks = kiln_build(
      op, "NonMaxSuppression",
      INT_ATTR("center_point_box", CHOICE("box_encoding", "corner", "center")), inputs, 5);
  kiln_value *scores = BUILD(op, "GatherND", inputs[1], picks),
             *count = kiln_build_size(op, picks, 0);
  if (kiln_ov_flag(op, "sort_result_descending", true)) {
    kiln_value *sorted[2];
    kiln_build_many(op, "TopK", NULL, VALUES(scores, count), sorted, 2);
    scores = sorted[0];
    picks = BUILD(op, "Gather", picks, sorted[1]);
  }
  const kiln_type type = kiln_ov_type(op, "output_type", KILN_INT64);
  OUT(0) = kiln_build_cast(op, picks, type);
  OUT(1) = CONCAT(op, 1, kiln_build_cast(op, kiln_build_part(op, picks, 1, 0, 2), KILN_FLOAT32),
                  BUILD(op, "Unsqueeze", scores, INTS(op, 1)));
  OUT(2) = kiln_build_cast(op, count, type);
}

/* ---- RegionYolo ---- */

/* Each anchor has a centre, a size, an objectness and the classes, as channels. */
static void lower_region_yolo(kiln_lowering *op) {
  kiln_value *x = IN(0);
  const bool softmax = kiln_ov_flag(op, "do_softmax", true);
  const int64_t coords = kiln_ov_int(op, "coords", 4);
  const int64_t anchors = softmax ? kiln_ov_int(op, "num", 0) : kiln_ov_int_list(op, "mask").count;
  kiln_ov_refuse(op, coords < 2 || coords > INT16_MAX, "this number of 'coords'");
  if (!kiln_has_rank(op, x, "the input", 4, 4)) return;
  kiln_value *fields = RESHAPE(op, x, kiln_build_size(op, x, 0), INTS(op, anchors, -1),
                               BUILD_WITH(op, "Shape", INT_ATTR("start", 2), x));
  kiln_value *classes = kiln_build_part(op, fields, 2, coords + 1, INT64_MAX);
  kiln_value *y = CONCAT(op, 2, BUILD(op, "Sigmoid", kiln_build_part(op, fields, 2, 0, 2)),
                         kiln_build_part(op, fields, 2, 2, coords),
                         BUILD(op, "Sigmoid", kiln_build_part(op, fields, 2, coords, coords + 1)),
                         softmax ? BUILD_WITH(op, "Softmax", INT_ATTR("axis", 2), classes)
                                 : BUILD(op, "Sigmoid", classes));
  if (!softmax) {
    OUT(0) = RESHAPE(op, y, BUILD(op, "Shape", x));
    return;
  }
  const int first = kiln_ov_axis(op, x, kiln_ov_int(op, "axis", 1)),
            last = kiln_ov_axis(op, x, kiln_ov_int(op, "end_axis", 3));
  OUT(0) = RESHAPE(op, y, BUILD_WITH(op, "Shape", INT_ATTR("end", first), x), INTS(op, -1),
                   BUILD_WITH(op, "Shape", INT_ATTR("start", last + 1), x));
}

const kiln_ov_operator kiln_ov_detection_operators[] = {
    {"DetectionOutput", 3, 5, lower_detection_output, "DetectionOutput"},
    {"NonMaxSuppression", 2, 6, lower_suppression, "NonMaxSuppression"},
    {"PriorBox", 2, 2, kiln_ov_lower_prior_box, "Range Add"},
    {"PriorBoxClustered", 2, 2, kiln_ov_lower_prior_box_clustered, "Range Add"},
    {"RegionYolo", 1, 1, lower_region_yolo, "Sigmoid Softmax"},
    {0},
};
