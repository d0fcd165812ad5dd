/* A Concat seen as matrices side by side: the axes ahead of its own are the rows, and the rest are
 * the columns. The rules of rewrite.h apply. */
#ifndef KILN_PASSES_COLUMNS_H
#define KILN_PASSES_COLUMNS_H

#include "passes/rewrite.h"

kiln_value *kiln_before_reshapes(kiln_value *value);
/* 0 unless that is a number, and the part's shape is kiln_shape_evaluable. */
int64_t kiln_part_columns(const kiln_node *concat, const kiln_value *part);

/* `x` with the rows that `part` has in the rule's Concat. */
kiln_value *kiln_emit_matrix(kiln_rewriter *rw, kiln_value *x, const kiln_value *part,
                             int64_t columns);
kiln_value *kiln_emit_concat(kiln_rewriter *rw, kiln_value *const *parts, int count, int axis);

/* Replaces runs of a Concat's inputs. */
typedef struct kiln_run_joiner {
  int fewest;
  /* Whether input `part` continues the run from `first`, or starts one if it is `first`. It must
   * have kiln_part_columns. */
  bool (*extends)(const kiln_node *concat, int first, int part);
  /* The run as one matrix. */
  kiln_value *(*join)(kiln_rewriter *rw, const kiln_node *concat, int first, int end);
} kiln_run_joiner;

/* A rule's `apply`. */
bool kiln_join_runs(kiln_rewriter *rw, kiln_node *concat, const kiln_run_joiner *joiner);

/* Accepts NULL. */
static inline const kiln_value *kiln_before_index_casts(const kiln_value *value) {
  while (kiln_made_by(value, &kiln_op_cast) &&
         (value->fact.type == KILN_INT32 || value->fact.type == KILN_INT64))
    value = value->producer->inputs[0];
  return value;
}

#endif
