/* Embeddings of features that have any number of ids in each row. TensorFlow takes a dozen nodes
 * for one, and several of their sizes depend on the ids, so each call would need new plans for
 * them. */
#include <string.h>

#include "ops/sparse/list.h"
#include "passes/columns.h"
#include "passes/match.h"
#include "passes/rules.h"

enum { INDICES, VALUES, WAS_EMPTY };

/* The node, if `value` is that output of it. */
static kiln_node *output_of(const kiln_value *value, const kiln_op *op, int output) {
  return kiln_made_by(value, op) && value->output_index == output ? value->producer : NULL;
}

static bool reshape_to_same(kiln_rewriter *rw, kiln_node *node) {
  kiln_dim old[KILN_MAX_RANK], wanted[KILN_MAX_RANK];
  const int rank = kiln_fact_dims(&node->inputs[1]->fact, old, KILN_MAX_RANK);
  if (rank < 0 || kiln_fact_dims(&node->inputs[2]->fact, wanted, KILN_MAX_RANK) != rank)
    return false;
  for (int axis = 0; axis < rank; axis++)
    if (!kiln_dim_equal(old[axis], wanted[axis]) || kiln_dim_upper_bound(old[axis]) < 0)
      return false;
  for (int i = 0; i < node->output_count; i++) kiln_replace(rw, node->outputs[i], node->inputs[i]);
  return true;
}

static bool is_zero(const kiln_value *value) {
  double number;
  return kiln_constant_scalar(value, &number) && number == 0;
}

/* The Gather that makes `value`, if it picks on `axis`. */
static const kiln_node *gather_on(const kiln_value *value, int axis) {
  const kiln_node *gather = kiln_made_by(value, &kiln_op_gather);
  return gather && kiln_attr_int(gather, "axis", 0) == axis ? gather : NULL;
}

/* The SparseFillEmptyRows whose rows are the segments of `bag`, and whose values are its picks. */
static const kiln_node *filling_of(const kiln_node *bag) {
  const kiln_op *op = &kiln_op_sparse_fill_empty_rows;
  const kiln_node *fill = output_of(kiln_node_input(bag, KILN_SEGMENT_INDICES), op, VALUES);
  const kiln_node *rows =
      gather_on(kiln_before_index_casts(kiln_node_input(bag, KILN_SEGMENT_SEGMENTS)), 1);
  const char *reduction = kiln_attr_string(bag, "reduction", "sum");
  const bool fits = fill && rows && rows->inputs[0] == fill->outputs[INDICES] &&
                    is_zero(rows->inputs[1]) && !kiln_node_input(bag, KILN_SEGMENT_COUNT) &&
                    !kiln_node_input(bag, KILN_SEGMENT_WEIGHTS) && strcmp(reduction, "prod") != 0 &&
                    strcmp(kiln_attr_string(bag, "by", "sorted"), "sorted") == 0;
  return fits && fill->output_count > WAS_EMPTY ? fill : NULL;
}

/* Whether `where` only makes zeros of the rows that `fill` has filled. */
static bool clears_filled_rows(const kiln_node *where, const kiln_node *fill) {
  const kiln_value *mask = where->inputs[0], *zeros = where->inputs[1], *x = where->inputs[2];
  if (kiln_made_by(zeros, &kiln_op_expand) && kiln_same_shape(zeros, x))
    zeros = zeros->producer->inputs[0];
  if (!is_zero(zeros) || kiln_rank(where->outputs[0]) != 2 || kiln_rank(mask) != 2 ||
      !kiln_dim_equal(kiln_size(where->outputs[0], 1), kiln_size(x, -1)) ||
      !kiln_dim_equal(kiln_size(mask, 0), kiln_size(fill->outputs[WAS_EMPTY], 0)))
    return false;
  if (kiln_made_by(mask, &kiln_op_tile) || kiln_made_by(mask, &kiln_op_expand))
    mask = mask->producer->inputs[0];
  return kiln_made_by(mask, &kiln_op_reshape) && kiln_rank(mask) == 2 &&
         kiln_dim_is(kiln_size(mask, 1), 1) &&
         mask->producer->inputs[0] == fill->outputs[WAS_EMPTY];
}

/* Whether `fill` gets the entries of a ragged list of ids that are not negative. */
static bool reads_ragged(const kiln_node *fill, kiln_value **splits, kiln_value **ids) {
  const kiln_node *places = gather_on(fill->inputs[INDICES], 0);
  const kiln_node *values = gather_on(fill->inputs[VALUES], 0);
  if (!places || !values || places->inputs[1] != values->inputs[1]) return false;
  *ids = values->inputs[0];
  const kiln_value *kept = values->inputs[1];
  while (kiln_is_movement(kept->producer)) kept = kept->producer->inputs[0];
  const kiln_node *nonzero = kiln_made_by(kept, &kiln_op_non_zero);
  const kiln_node *test =
      nonzero ? kiln_made_by(nonzero->inputs[0], &kiln_op_greater_or_equal) : NULL;
  const kiln_node *ragged = output_of(places->inputs[0], &kiln_op_ragged_positions, 0);
  if (!test || test->inputs[0] != *ids || !is_zero(test->inputs[1]) ||
      kiln_rank(test->outputs[0]) != 1 || !ragged ||
      output_of(fill->inputs[2], ragged->op, 1) != ragged)
    return false;
  *splits = ragged->inputs[0];
  return true;
}

/* tf.nn.safe_embedding_lookup_sparse: drops negative ids, gives each empty row an id, reduces the
 * rows' embeddings, and then clears those that were empty. */
static bool safe_lookup(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *bag = kiln_made_by(node->inputs[2], &kiln_op_segment_reduce);
  const kiln_node *fill = bag ? filling_of(bag) : NULL;
  kiln_value *splits, *ids;
  if (!fill || kiln_rank(bag->outputs[0]) != 2 || !clears_filled_rows(node, fill) ||
      !reads_ragged(fill, &splits, &ids))
    return false;
  kiln_node *fused =
      KILN_BEGIN(rw, &kiln_op_segment_reduce, bag->inputs[KILN_SEGMENT_DATA], splits, NULL, ids);
  kiln_attr_set_string(fused, "by", "splits");
  kiln_attr_set_string(fused, "reduction", kiln_attr_string(bag, "reduction", "sum"));
  return kiln_replace(rw, node->outputs[0], kiln_finish(rw, fused));
}

const kiln_rule kiln_ragged_bag_rules[] = {
    {"SparseReshape to the same shape", &kiln_op_sparse_reshape, reshape_to_same},
    {"safe lookup of a ragged feature", &kiln_op_where, safe_lookup},
    {0},
};
