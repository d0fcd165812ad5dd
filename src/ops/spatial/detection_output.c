/* DetectionOutput: suppression within each class, and then the best of each image. */
#include <math.h>
#include <string.h>

#include "ops/registry.h"
#include "ops/spatial/boxes.h"
#include "ops/step.h"
#include "ops/tensor/rule.h"

enum { BOXES, SCORES, FIELDS = 7 };

static kiln_status *detection_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_check_same_type(infer->in[BOXES], "boxes", KILN_FLOAT32));
  KILN_TRY(kiln_check_same_type(infer->in[SCORES], "scores", KILN_FLOAT32));
  const kiln_shape *boxes = &infer->in[BOXES]->shape, *scores = &infer->in[SCORES]->shape;
  if (boxes->rank != 4 || scores->rank != 3 || kiln_dim_conflict(boxes->dims[0], scores->dims[0]) ||
      kiln_dim_conflict(boxes->dims[1], scores->dims[1]) ||
      (kiln_dim_conflict(boxes->dims[2], scores->dims[2]) && !kiln_dim_is(boxes->dims[2], 1)) ||
      kiln_dim_conflict(boxes->dims[3], kiln_dim_of(4)))
    return kiln_invalid(
        "the boxes are %s and the scores %s; expected [B,N,1 or classes,4] and [B,N,classes]",
        kiln_shape_label(boxes).text, kiln_shape_label(scores).text);
  const int64_t top_k = kiln_attr_int(infer->node, "top_k", -1);
  const int64_t keep_top_k = kiln_attr_int(infer->node, "keep_top_k", -1);
  const kiln_dim per_class = top_k > 0 ? kiln_dim_of(top_k) : scores->dims[1];
  const kiln_dim per_image = keep_top_k > 0
                                 ? kiln_dim_of(keep_top_k)
                                 : kiln_dim_mul(infer->symbols, per_class, scores->dims[2]);
  const kiln_dim rows = kiln_dim_mul(infer->symbols, scores->dims[0], per_image);
  infer->out[0] = (kiln_fact){KILN_FLOAT32, {2, {rows, kiln_dim_of(FIELDS)}}};
  return NULL;
}

typedef struct params {
  size_t images, priors, classes;
  kiln_box_choice per_class, per_image;
  int64_t background;
  float lowest;
  bool clips;
  size_t workspace_bytes, scratch_bytes;
} params;

static size_t limit_of(const kiln_node *node, const char *name, size_t most) {
  const int64_t limit = kiln_attr_int(node, name, -1);
  return limit > 0 ? KILN_MIN((size_t)limit, most) : most;
}

/* The workspace has room for the boxes that each class of each image keeps, and then their counts.
 */
static kiln_status *read_params(const kiln_call *call, params *p) {
  const kiln_node *node = call->node;
  const int64_t *shape = call->in[SCORES].shape;
  *p = (params){(size_t)shape[0],
                (size_t)shape[1],
                (size_t)shape[2],
                .background = kiln_attr_int(node, "background", 0),
                .lowest = kiln_attr_float(node, "score_threshold", 0),
                .clips = kiln_attr_int(node, "clip", 0) != 0};
  const size_t top_k = limit_of(node, "top_k", p->priors);
  const size_t keep_top_k = limit_of(node, "keep_top_k", top_k * p->classes);
  p->per_class = (kiln_box_choice){top_k, KILN_MIN(top_k, keep_top_k),
                                   kiln_attr_float(node, "iou_threshold", 0)};
  p->per_image = (kiln_box_choice){keep_top_k, keep_top_k, INFINITY};
  size_t list_bytes;
  const bool fits = kiln_size_mul(p->per_class.kept + 1, sizeof(kiln_box), &list_bytes) &&
                    kiln_size_mul(p->images * p->classes, list_bytes, &p->workspace_bytes) &&
                    kiln_size_mul(KILN_MAX(p->priors, p->classes * p->per_class.kept),
                                  sizeof(kiln_box), &p->scratch_bytes);
  return fits ? NULL : kiln_out_of_memory();
}

static kiln_box *list_of(const kiln_tile *tile, size_t list) {
  return (kiln_box *)tile->workspace + list * ((const params *)tile->params)->per_class.kept;
}

static size_t *counts_of(const kiln_tile *tile) {
  const params *p = tile->params;
  return (size_t *)list_of(tile, p->images * p->classes);
}

static kiln_status *suppress_classes(const kiln_tile *tile) {
  const params *p = tile->params;
  const kiln_view *boxes = &tile->call->in[BOXES];
  const float *scores = tile->call->in[SCORES].data;
  const size_t places = (size_t)boxes->shape[2];
  const kiln_range lists = kiln_tile_range(tile, p->images * p->classes);
  kiln_box *found = tile->scratch;
  for (size_t list = lists.begin; list < lists.end; list++) {
    const size_t first = list / p->classes * p->priors, class = list % p->classes;
    size_t count = 0;
    for (size_t i = first; (int64_t) class != p->background && i < first + p->priors; i++) {
      const float score = scores[i * p->classes + class];
      if (!(score > p->lowest)) continue;
      const float *at = (const float *)boxes->data + 4 * (i * places + class % places);
      found[count++] = (kiln_box){{at[0], at[1]}, {at[2], at[3]}, score, class * p->priors + i};
    }
    count = counts_of(tile)[list] = kiln_keep_best_boxes(found, count, p->per_class);
    if (count) memcpy(list_of(tile, list), found, count * sizeof *found);
  }
  return NULL;
}

/* The worst box of an image that is still among its best; NULL if it has none. */
static const kiln_box *last_of_image(const kiln_tile *tile, size_t image) {
  const params *p = tile->params;
  kiln_box *all = tile->scratch;
  size_t count = 0;
  for (size_t list = image * p->classes; list < (image + 1) * p->classes; list++)
    for (size_t i = 0; i < counts_of(tile)[list]; i++) all[count++] = list_of(tile, list)[i];
  count = kiln_keep_best_boxes(all, count, p->per_image);
  return count ? &all[count - 1] : NULL;
}

static kiln_status *list_detections(const kiln_tile *tile) {
  const params *p = tile->params;
  const kiln_view *out = &tile->call->out[0];
  float *row = memset(out->data, 0, kiln_view_bytes(out));
  for (size_t image = 0; image < p->images; image++) {
    const kiln_box *last = last_of_image(tile, image);
    for (size_t class = 0, list = image * p->classes; last && class < p->classes;
         class ++, list++) {
      const kiln_box *b = list_of(tile, list), *end = b + counts_of(tile)[list];
      for (; b < end && !kiln_box_beats(last, b); b++, row += FIELDS) {
        const float fields[] = {(float)image, (float)class, b->score,  b->low[0],
                                b->low[1],    b->high[0],   b->high[1]};
        for (int i = 0; i < FIELDS; i++)
          row[i] = p->clips && i >= 3 ? fminf(fmaxf(fields[i], 0), 1) : fields[i];
      }
    }
  }
  if (row < (float *)out->data + kiln_view_count(out)) *row = -1;
  return NULL;
}

static kiln_status *detection_reference(const kiln_call *call) {
  params p;
  KILN_TRY(read_params(call, &p));
  const kiln_tile tile = {call, .params = &p, .count = 1,
                          .scratch = kiln_alloc(call->allocator, p.scratch_bytes),
                          .workspace = kiln_alloc(call->allocator, p.workspace_bytes)};
  kiln_status *status =
      tile.scratch && tile.workspace ? suppress_classes(&tile) : kiln_out_of_memory();
  if (!status) status = list_detections(&tile);
  kiln_free(call->allocator, tile.scratch, p.scratch_bytes);
  kiln_free(call->allocator, tile.workspace, p.workspace_bytes);
  return status;
}

static kiln_status *detection_plan(const kiln_planning *planning, kiln_step *step) {
  params *p = KILN_NEW(planning->arena, params, 1);
  KILN_TRY(read_params(&planning->call, p));
  const size_t lists = p->images * p->classes;
  const size_t tiles = kiln_tile_count(planning, lists, 10.0 * (double)(lists * p->priors));
  *step = (kiln_step){.kernel = "detection_output",
                      .params = p,
                      .phases = {{suppress_classes, tiles}, {list_detections, 1}},
                      .scratch_bytes = p->scratch_bytes,
                      .workspace_bytes = p->workspace_bytes};
  return NULL;
}

const kiln_op kiln_op_detection_output = {
    .name = "DetectionOutput",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"background", KILN_ATTR_INT}, {"top_k", KILN_ATTR_INT},
                        {"keep_top_k", KILN_ATTR_INT}, {"clip", KILN_ATTR_INT},
                        {"iou_threshold", KILN_ATTR_FLOAT}, {"score_threshold", KILN_ATTR_FLOAT}),
    .infer = detection_infer,
    .reference = detection_reference,
    .plan = detection_plan,
};
