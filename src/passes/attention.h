/* What lies between the two products of an attention, shared by its matching and its masks. */
#ifndef KILN_PASSES_ATTENTION_H
#define KILN_PASSES_ATTENTION_H

#include "passes/rewrite.h"

/* Something added to the scores, or a condition that puts `fill` in their place. */
typedef struct kiln_mask_term {
  kiln_value *value;
  const kiln_shape *frame; /* the scores' shape at that point, which `value` broadcasts to */
  double scale;            /* applied to the scores afterwards */
  enum { KILN_MASK_ADD, KILN_MASK_FILL_IF, KILN_MASK_FILL_UNLESS } kind;
  double fill; /* scaled already */
} kiln_mask_term;

enum { KILN_MAX_MASK_TERMS = 4 };

typedef struct kiln_mask {
  kiln_mask_term terms[KILN_MAX_MASK_TERMS]; /* the one applied last is first */
  int count;
} kiln_mask;

/* Whether adding a mask can stand for the terms. */
bool kiln_mask_is_additive(const kiln_mask *mask);
/* The one mask of rank 4 that Attention adds, or NULL if there are no terms. The leading axes of
 * each frame must multiply to the batch times `heads`. */
kiln_value *kiln_emit_mask(kiln_rewriter *rw, const kiln_mask *mask, int64_t heads);

#endif
