/* Choosing the best of boxes that overlap. Thread-safe, and allocates nothing. */
#ifndef KILN_OPS_SPATIAL_BOXES_H
#define KILN_OPS_SPATIAL_BOXES_H

#include "base/common.h"

typedef struct kiln_box {
  float low[2], high[2], score; /* the score is not NaN */
  size_t index;                 /* the lower one wins a tie */
} kiln_box;

static inline bool kiln_box_beats(const kiln_box *a, const kiln_box *b) {
  return (a->score > b->score) | ((a->score == b->score) & (a->index < b->index));
}

typedef struct kiln_box_choice {
  size_t considered, kept; /* the most of each */
  float threshold;         /* a box goes if its IoU with a better one that is kept is above this */
} kiln_box_choice;

/* Moves the boxes that are kept to the front, best first, and returns how many they are. */
size_t kiln_keep_best_boxes(kiln_box *boxes, size_t count, kiln_box_choice choice);

#endif
