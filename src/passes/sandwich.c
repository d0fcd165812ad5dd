/* Work on rows that lies between a Transpose and its inverse needs neither. Rotary embeddings and
 * norms of queries and keys are such work, between the splitting of heads and their joining. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

enum { MAX_DEPTH = 5, MAX_INPUTS = 5 };

static bool is_last_axis(const kiln_value *value, int64_t axis) {
  return kiln_axis_of(value, axis) == kiln_rank(value) - 1;
}

/* How many leading inputs of `node` it treats row by row; 0 if it mixes rows. */
static int row_inputs(const kiln_node *node) {
  const kiln_value *y = node->outputs[0];
  if (node->output_count != 1 || node->input_count > MAX_INPUTS) return 0;
  if (kiln_is_projection(node)) return !kiln_node_input(node, KILN_RESIDUAL_INPUT);
  if (node->op == &kiln_op_slice) {
    kiln_cut cut;
    return kiln_match_cut(node, 0, &cut) && is_last_axis(y, cut.axis);
  }
  const bool along_rows = is_last_axis(y, kiln_attr_int(node, "axis", -1));
  if (node->op == &kiln_op_lp_normalization) return along_rows;
  if (node->op == &kiln_op_layer_normalization || node->op == &kiln_op_rms_normalization) {
    return along_rows ? node->input_count : 0;
  }
  const bool rowwise =
      node->op->flags & KILN_OP_ELEMENTWISE || (node->op == &kiln_op_concat && along_rows);
  return rowwise ? node->input_count : 0;
}

static bool is_undone_by(const kiln_value *value, const int64_t *perm, int rank) {
  const kiln_node *transpose = kiln_made_by(value, &kiln_op_transpose);
  if (!transpose || kiln_rank(value) != rank) return false;
  int64_t first[KILN_MAX_RANK];
  kiln_permutation(transpose, first);
  for (int axis = 0; axis < rank; axis++) {
    if (first[perm[axis]] != axis) return false;
  }
  return true;
}

static bool transposes_for_free(const kiln_value *value, const int64_t *perm, int rank) {
  if (!kiln_shape_evaluable(kiln_shape_in(value)) || kiln_rank(value) > rank) return false;
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(value), rank);
  return kiln_value_is_constant(value) || kiln_keeps_order(&shape, perm);
}

static int count_undone(const kiln_value *value, const int64_t *perm, int rank, int depth);

/* How many Transposes go if `node` is computed in the order `perm`; -1 if that needs a copy. */
static int count_undone_by_node(const kiln_node *node, const int64_t *perm, int rank, int depth) {
  const int inputs = kiln_rank(node->outputs[0]) == rank ? row_inputs(node) : 0;
  int total = 0;
  for (int i = 0; i < inputs; i++) {
    const int count = node->inputs[i] ? count_undone(node->inputs[i], perm, rank, depth) : 0;
    if (count < 0) return -1;
    total += count;
  }
  return inputs ? total : -1;
}

static int count_undone(const kiln_value *value, const int64_t *perm, int rank, int depth) {
  if (is_undone_by(value, perm, rank)) return 1;
  if (transposes_for_free(value, perm, rank)) return 0;
  if (!value->producer || !depth || value->use_count != 1) return -1;
  return count_undone_by_node(value->producer, perm, rank, depth - 1);
}

static kiln_value *emit_in_order(kiln_rewriter *rw, kiln_value *value, const int64_t *perm,
                                 int rank);

static kiln_value *emit_node_in_order(kiln_rewriter *rw, const kiln_node *node, const int64_t *perm,
                                      int rank) {
  kiln_value *inputs[MAX_INPUTS] = {0};
  const int moved = row_inputs(node);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = i < moved ? emit_in_order(rw, node->inputs[i], perm, rank) : node->inputs[i];
  }
  return kiln_emit_like(rw, node, inputs);
}

static kiln_value *emit_in_order(kiln_rewriter *rw, kiln_value *value, const int64_t *perm,
                                 int rank) {
  if (!value || kiln_rank(value) <= 1) return value;
  const kiln_node *node = value->producer;
  if (is_undone_by(value, perm, rank)) return node->inputs[0];
  if (transposes_for_free(value, perm, rank)) {
    const kiln_shape shape = kiln_shape_padded(kiln_shape_in(value), rank);
    return kiln_emit_transpose(rw, kiln_emit_reshape(rw, value, &shape), perm);
  }
  return emit_node_in_order(rw, node, perm, rank);
}

static bool undo_across_rows(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const int rank = kiln_rank(x);
  int64_t perm[KILN_MAX_RANK];
  kiln_permutation(node, perm);
  return rank > 2 && perm[rank - 1] == rank - 1 && count_undone(x, perm, rank, MAX_DEPTH) > 0 &&
         kiln_replace(rw, node->outputs[0], emit_in_order(rw, x, perm, rank));
}

/* PyTorch's own transformer layers put the sequence first, which only their attention cares about.
 * Delaying that swap brings it to the attention's, and carries the residual stream along. */
static bool delay_sequence_first(kiln_rewriter *rw, kiln_node *node) {
  static const int64_t swap[KILN_MAX_RANK] = {1, 0, 2};
  return count_undone_by_node(node, swap, 3, 0) > 0 &&
         kiln_replace(rw, node->outputs[0],
                      kiln_emit_transpose(rw, emit_node_in_order(rw, node, swap, 3), swap));
}

const kiln_rule kiln_sandwich_rules[] = {
    {"delay putting the sequence first", NULL, delay_sequence_first},
    {"Transposes around work on rows", &kiln_op_transpose, undo_across_rows},
    {0},
};
