/* How recommenders spell the interactions of each pair of a row's feature vectors. */
#include "passes/columns.h"
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

/* Whether the last two axes of `x` are a known number of vectors of a known width. */
static bool has_vectors(const kiln_value *x) {
  return kiln_is_f32(x) && kiln_rank(x) >= 2 && kiln_shape_evaluable(kiln_shape_in(x)) &&
         kiln_dim_known(kiln_size(x, -1)) && kiln_size(x, -1).value > 0 &&
         kiln_dim_known(kiln_size(x, -2)) && kiln_size(x, -2).value > 0;
}

static kiln_node *begin_pairs(kiln_rewriter *rw, const kiln_op *op, kiln_value *x) {
  const kiln_shape *shape = kiln_shape_in(x);
  const kiln_shape rows = {2,
                           {kiln_shape_product(rw->graph->symbols, shape, 0, shape->rank - 2),
                            kiln_dim_of(kiln_size(x, -2).value * kiln_size(x, -1).value)}};
  kiln_node *node = KILN_BEGIN(rw, op, kiln_emit_reshape(rw, x, &rows));
  kiln_attr_set_int(node, "width", kiln_size(x, -1).value);
  return node;
}

/* ---- Factorization machines ---- */

/* What `value` is the square of, or NULL. */
static kiln_value *root_of(const kiln_value *value) {
  const kiln_node *mul = kiln_made_by(value, &kiln_op_mul);
  return mul && kiln_is_plain(mul) && mul->inputs[0] == mul->inputs[1] ? mul->inputs[0] : NULL;
}

/* The vectors that `value` adds up with `op`, or NULL. */
static kiln_value *terms_of(const kiln_value *value, const kiln_op *op) {
  const kiln_node *sum = kiln_made_by(value, op);
  if (!sum || !has_vectors(sum->inputs[0])) return NULL;
  return kiln_reduced_axis(sum) == kiln_rank(sum->inputs[0]) - 2 ? sum->inputs[0] : NULL;
}

static bool square_of_sum_less_squares(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = terms_of(root_of(node->inputs[0]), &kiln_op_reduce_sum), *y = node->outputs[0];
  if (!x || !kiln_is_plain(node) || !kiln_same_shape(node->inputs[0], node->inputs[1]) ||
      (x != root_of(terms_of(node->inputs[1], &kiln_op_reduce_sum)) &&
       x != terms_of(node->inputs[1], &kiln_op_reduce_sum_square)))
    return false;
  kiln_value *products = kiln_finish(rw, begin_pairs(rw, &kiln_op_pair_products, x));
  return kiln_replace(rw, y, kiln_emit_reshape(rw, products, kiln_shape_in(y)));
}

/* ---- Some entries of each row's Gram matrix, as in DLRM ---- */

enum { MOST_PAIRS = 1 << 16 };

/* What `value` is with its last axis first, if a Transpose moved that there; or NULL. */
static kiln_value *with_rows_first(const kiln_value *value) {
  const kiln_node *transpose = kiln_privately_made_by(value, &kiln_op_transpose);
  int64_t perm[KILN_MAX_RANK];
  if (!transpose) return NULL;
  kiln_permutation(transpose, perm);
  for (int axis = 0; axis < kiln_rank(value); axis++)
    if (perm[axis] != (axis + 1) % kiln_rank(value)) return NULL;
  return transpose->inputs[0];
}

/* The [rows, count, width] tensor whose Gram matrices are the rows of `value`, or NULL. */
static kiln_value *vectors_of(kiln_value *value) {
  const kiln_node *product = kiln_privately_made_by(kiln_before_reshapes(value), &kiln_op_matmul);
  if (!product || value->use_count != 1 || product->input_count != 2 || !kiln_is_plain(product))
    return NULL;
  kiln_value *x = product->inputs[0];
  const bool fits = x == product->inputs[1] && kiln_attr_int(product, "transB", 0) &&
                    kiln_rank(x) == 3 && has_vectors(x) && kiln_rank(value) > 1 &&
                    kiln_dim_equal(kiln_size(x, 0), kiln_size(value, 0));
  return fits ? x : NULL;
}

/* The two vectors behind each pick of `gather` among the axes of `grams` after its first. */
static bool read_pairs(const kiln_node *gather, const kiln_value *grams, int64_t vectors,
                       int64_t *pairs, size_t count) {
  const kiln_fact *indices = &gather->inputs[1]->fact;
  for (size_t pick = 0, at = 0; pick < count; pick++) {
    int64_t entry = 0;
    for (int axis = 1; axis < kiln_rank(grams); axis++) {
      const kiln_dim size = kiln_size(grams, axis);
      const int64_t index = kiln_load_integer(indices->type, indices->data, at++);
      if (!kiln_dim_known(size) || index < 0 || index >= size.value) return false;
      entry = entry * size.value + index;
    }
    pairs[2 * pick] = entry / vectors;
    pairs[2 * pick + 1] = entry % vectors;
  }
  return true;
}

static bool pick_dot_products(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *indices = node->inputs[1], *y = node->outputs[0];
  kiln_value *moved = with_rows_first(node->inputs[0]), *grams = moved ? moved : node->inputs[0];
  kiln_value *x = vectors_of(grams);
  if (!x || !kiln_value_is_constant(indices)) return false;
  const int coordinates = kiln_rank(grams) - 1;
  const bool picks_entries =
      node->op == &kiln_op_gather
          ? coordinates == 1 && kiln_axis_of(grams, kiln_attr_int(node, "axis", 0)) == !moved
          : moved && !kiln_attr_int(node, "batch_dims", 0) &&
                kiln_dim_is(kiln_size(indices, -1), coordinates);
  const size_t count = kiln_element_count(indices) / (size_t)coordinates;
  if (!picks_entries || count == 0 || count > MOST_PAIRS) return false;
  int64_t *pairs = KILN_NEW(rw->graph->arena, int64_t, 2 * count);
  if (!read_pairs(node, grams, kiln_size(x, 1).value, pairs, count)) return false;
  kiln_node *dots = begin_pairs(rw, &kiln_op_pair_dots, x);
  kiln_attr_set_ints(dots, "pairs", pairs, 2 * count);
  kiln_value *result = kiln_finish(rw, dots);
  if (moved) result = kiln_emit_transpose(rw, result, (const int64_t[]){1, 0});
  return kiln_replace(rw, y, kiln_emit_reshape(rw, result, kiln_shape_in(y)));
}

const kiln_rule kiln_pair_rules[] = {
    {"factorization machine", &kiln_op_sub, square_of_sum_less_squares},
    {"Gather of dot products", &kiln_op_gather, pick_dot_products},
    {"GatherND of dot products", &kiln_op_gather_nd, pick_dot_products},
    {0},
};
