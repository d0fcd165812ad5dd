#include "ops/spatial/boxes.h"

static float area_of(const kiln_box *b) {
  return (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
}

/* The next best boxes, side by side, so that the compiler tests them as vectors. */
enum { BLOCK = 16 };

typedef struct block {
  float low[2][BLOCK], high[2][BLOCK], area[BLOCK];
  int32_t suppressed[BLOCK];
} block;

static void suppress(block *b, kiln_box kept, float threshold) {
  const float area = area_of(&kept);
  for (size_t i = 0; i < BLOCK; i++) {
    const float down = KILN_MIN(kept.high[0], b->high[0][i]) - KILN_MAX(kept.low[0], b->low[0][i]);
    const float across =
        KILN_MIN(kept.high[1], b->high[1][i]) - KILN_MAX(kept.low[1], b->low[1][i]);
    const float shared = down * across;
    b->suppressed[i] |=
        (down > 0) & (across > 0) & (shared / (area + b->area[i] - shared) > threshold);
  }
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
  const size_t considered = KILN_MIN(count, choice.considered);
  for (size_t seen = 0; seen < considered && kept < choice.kept;) {
    const size_t size = KILN_MIN(considered - seen, BLOCK);
    kiln_box next[BLOCK];
    block b = {0};
    for (size_t i = 0; i < size; i++, seen++) {
      next[i] = *top;
      sift(top, count - seen - 1, 0, boxes[seen]);
      for (int axis = 0; axis < 2; axis++) {
        b.low[axis][i] = next[i].low[axis];
        b.high[axis][i] = next[i].high[axis];
      }
      b.area[i] = area_of(&next[i]);
    }
    for (size_t i = 0, rival = 0; i < size && kept < choice.kept; i++) {
      for (; choice.threshold < 1 && rival < kept; rival++)
        suppress(&b, boxes[rival], choice.threshold);
      if (!b.suppressed[i]) boxes[kept++] = next[i];
    }
  }
  return kept;
}
