#include "ops/spatial/boxes.h"

static float area_of(const kiln_box *b) {
  return (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
}

static bool overlaps(const kiln_box *a, const kiln_box *b, float threshold) {
  float shared = 1;
  for (int axis = 0; axis < 2; axis++) {
    const float side =
        KILN_MIN(a->high[axis], b->high[axis]) - KILN_MAX(a->low[axis], b->low[axis]);
    if (!(side > 0)) return false;
    shared *= side;
  }
  return shared / (area_of(a) + area_of(b) - shared) > threshold;
}

/* The heap grows downwards from `top`, so that it gives up the front of the array as it shrinks. */
static void sift(kiln_box *top, size_t size, size_t at, kiln_box box) {
  for (size_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
    child += child + 1 < size && kiln_box_beats(top - child - 1, top - child);
    if (!kiln_box_beats(top - child, &box)) break;
    *(top - at) = *(top - child);
  }
  *(top - at) = box;
}

/* Few of the boxes are ever looked at, so a heap is quicker than a sort. */
size_t kiln_keep_best_boxes(kiln_box *boxes, size_t count, kiln_box_choice choice) {
  if (!count) return 0;
  kiln_box *top = boxes + count - 1;
  for (size_t at = count / 2; at-- > 0;) sift(top, count, at, *(top - at));
  size_t kept = 0;
  for (size_t seen = 0; seen < KILN_MIN(count, choice.considered) && kept < choice.kept; seen++) {
    const kiln_box best = *top;
    sift(top, count - seen - 1, 0, boxes[seen]);
    size_t rival = choice.threshold >= 1 ? kept : 0;
    while (rival < kept && !overlaps(&boxes[rival], &best, choice.threshold)) rival++;
    if (rival == kept) boxes[kept++] = best;
  }
  return kept;
}
