/* The proof behind kiln_skip_padding: which tensors are read only at live tokens. It edits nothing,
 * and lives in the graph's arena. */
#ifndef KILN_PASSES_PADDING_H
#define KILN_PASSES_PADDING_H

#include "passes/match.h"

/* How soon a run knows a value. Masks must be early, so that they can be read before any product.
 */
typedef enum kiln_stage { KILN_STAGE_FIXED, KILN_STAGE_EARLY, KILN_STAGE_LATE } kiln_stage;

typedef struct kiln_padding {
  kiln_dim sizes[2]; /* the batch's, and the padded length */
  /* By value id. */
  kiln_stage *stages;
  bool *live_only; /* no reader needs its other tokens */
} kiln_padding;

/* Which tokens of a tensor one reader needs. */
typedef struct kiln_reading {
  enum {
    KILN_READS_ALL,
    KILN_READS_IF_WANTED, /* all, in the runs that want this output of the graph */
    KILN_READS_ALIKE,     /* those that are needed of its own outputs, and what they attend to */
    KILN_READS_CUT,       /* those in `cut` */
    KILN_READS_VISIBLE,   /* those that the mask `by` does not hide */
    KILN_READS_WEIGHTED,  /* those where `by`, which has a number per token, is not 0 */
    KILN_READS_UNLESS,    /* those where it is */
  } kind;
  kiln_value *by;
  int rank, axis; /* that weights broadcast to, and that has the tokens there */
  kiln_cut cut;
} kiln_reading;

static inline bool kiln_broadcasts(const kiln_node *node) {
  return node->op->flags & KILN_OP_ELEMENTWISE || kiln_is_norm(node);
}

/* False if no attention has a mask that depends on the inputs. */
bool kiln_find_padding(const kiln_graph *graph, kiln_padding *out);
/* Whether `node` can run on packed tokens, and only the live ones of its outputs are read. */
bool kiln_may_pack(const kiln_padding *padding, const kiln_node *node);
/* Whether such a node needs input `index` packed too. */
bool kiln_varies_with_token(const kiln_padding *padding, const kiln_node *node, int index);
kiln_reading kiln_reading_of(const kiln_padding *padding, const kiln_use *use);

#endif
