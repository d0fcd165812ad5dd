/* NonMaxSuppression. Only selecting tells how many boxes are selected, so the shape rule does too.
 */
#include <math.h>

#include "ops/registry.h"
#include "ops/spatial/boxes.h"
#include "ops/tensor/rule.h"

enum { BOXES, SCORES, LIMIT, IOU_THRESHOLD, SCORE_THRESHOLD, INPUTS };
enum { CHUNK = 32 };

static kiln_box box_of(const float *numbers, bool centred, float score, size_t index) {
  kiln_box b = {.score = score, .index = index};
  for (int axis = 0; axis < 2; axis++) {
    const float first = numbers[axis], second = numbers[2 + axis];
    b.low[axis] = centred ? first - second / 2 : KILN_MIN(first, second);
    b.high[axis] = centred ? first + second / 2 : KILN_MAX(first, second);
  }
  return b;
}

static double setting(const kiln_call *call, int input, double fallback) {
  const kiln_view *view = kiln_call_input(call, input);
  return view ? kiln_load_real(view->type, view->data, 0) : fallback;
}

/* Most chunks have no such score, which the compiler tests as vectors. */
static size_t list_above(const float *scores, size_t first, size_t count, float lowest,
                         size_t *places) {
  int any = count < CHUNK;
  if (!any)
    for (size_t i = 0; i < CHUNK; i++) any |= !(scores[first + i] <= lowest);
  size_t listed = 0;
  for (size_t i = first; any && i < first + count; i++) {
    places[listed] = i;
    listed += !(scores[i] <= lowest) & !isnan(scores[i]);
  }
  return listed;
}

/* Counts the selected boxes, and lists them in `out` unless it is NULL. */
static kiln_status *select_boxes(const kiln_call *call, int64_t *out, size_t *total) {
  const kiln_view *scores = &call->in[SCORES];
  *total = 0;
  if (kiln_view_count(scores) == 0) return NULL;
  const size_t classes = (size_t)scores->shape[1], count = kiln_view_columns(scores);
  const bool centred = kiln_attr_int(call->node, "center_point_box", 0) != 0;
  const float lowest = (float)setting(call, SCORE_THRESHOLD, NAN); /* no score is at or below NaN */
  const kiln_box_choice choice = {count,
                                  (size_t)fmin(fmax(setting(call, LIMIT, 0), 0), (double)count),
                                  (float)setting(call, IOU_THRESHOLD, 0)};
  kiln_box *boxes = kiln_alloc(call->allocator, count * sizeof *boxes);
  if (!boxes) return kiln_out_of_memory();

  for (size_t row = 0; row < kiln_view_rows(scores); row++) {
    const float *numbers = (const float *)call->in[BOXES].data + row / classes * count * 4;
    const float *row_scores = (const float *)scores->data + row * count;
    size_t found = 0, places[CHUNK] = {0};
    for (size_t first = 0; first < count; first += CHUNK) {
      const size_t listed =
          list_above(row_scores, first, KILN_MIN(count - first, CHUNK), lowest, places);
      for (size_t i = 0; i < listed; i++)
        boxes[found++] = box_of(numbers + 4 * places[i], centred, row_scores[places[i]], places[i]);
    }
    const size_t kept = kiln_keep_best_boxes(boxes, found, choice);
    for (size_t i = 0; out && i < kept; i++) {
      *out++ = (int64_t)(row / classes);
      *out++ = (int64_t)(row % classes);
      *out++ = (int64_t)boxes[i].index;
    }
    *total += kept;
  }
  kiln_free(call->allocator, boxes, count * sizeof *boxes);
  return NULL;
}

static kiln_status *suppression_infer(const kiln_infer *infer) {
  static const char *const names[INPUTS] = {"boxes", "scores", "max_output_boxes_per_class",
                                            "iou_threshold", "score_threshold"};
  kiln_view in[INPUTS] = {0};
  bool has_all_data = true;
  for (int i = 0; i < INPUTS; i++) {
    const kiln_fact *fact = kiln_infer_input(infer, i);
    if (!fact) continue;
    KILN_TRY(kiln_check_same_type(fact, names[i], i == LIMIT ? KILN_INT64 : KILN_FLOAT32));
    if (i >= LIMIT) KILN_TRY(kiln_check_count(infer, fact, names[i], 1));
    if (fact->data) in[i] = kiln_view_of(fact);
    has_all_data &= fact->data != NULL;
  }
  const kiln_shape *boxes = &infer->in[BOXES]->shape, *scores = &infer->in[SCORES]->shape;
  if (boxes->rank != 3 || scores->rank != 3 || kiln_dim_conflict(boxes->dims[2], kiln_dim_of(4)) ||
      kiln_dim_conflict(boxes->dims[0], scores->dims[0]) ||
      kiln_dim_conflict(boxes->dims[1], scores->dims[2]))
    return kiln_invalid("the boxes are %s and the scores %s; expected [B,N,4] and [B,classes,N]",
                        kiln_shape_label(boxes).text, kiln_shape_label(scores).text);

  size_t total = 0;
  const kiln_call call = {infer->node, in, NULL, kiln_arena_allocator(infer->arena)};
  if (has_all_data) KILN_TRY(select_boxes(&call, NULL, &total));
  const kiln_dim rows =
      has_all_data ? kiln_dim_of((int64_t)total) : kiln_dim_unknown(infer->symbols);
  infer->out[0] = (kiln_fact){KILN_INT64, {2, {rows, kiln_dim_of(3)}}};
  return NULL;
}

static kiln_status *suppression_reference(const kiln_call *call) {
  size_t total;
  return select_boxes(call, call->out[0].data, &total);
}

const kiln_op kiln_op_non_max_suppression = {
    .name = "NonMaxSuppression",
    .min_inputs = 2,
    .max_inputs = INPUTS,
    .attrs = KILN_ATTRS({"center_point_box", KILN_ATTR_INT}),
    .infer = suppression_infer,
    .reference = suppression_reference,
};
