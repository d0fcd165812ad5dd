/* MatMul with one matrix treats all rows alike, so a Reshape that keeps rows whole can pass it.
 * That brings it next to what it can fuse. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

/* The most Reshapes and Transposes between a packed projection and the cuts that unpack it. */
enum { MAX_CUT_DEPTH = 8 };

static bool add_bias(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *y = node->inputs[0], *constant = node->inputs[1];
  kiln_node *matmul = y->producer;
  if (y->use_count != 1 || !kiln_is_projection(matmul) || !kiln_is_plain(matmul) ||
      !kiln_is_plain(node) || !kiln_value_is_constant(matmul->inputs[1]) ||
      !kiln_constant_floats(constant) || !kiln_runs_along(constant, y, kiln_rank(y) - 1)) {
    return false;
  }
  kiln_value *bias = kiln_emit_row(rw, constant, kiln_size(y, -1));
  kiln_value *earlier = kiln_node_input(matmul, KILN_BIAS_INPUT);
  if (earlier) bias = KILN_EMIT(rw, &kiln_op_add, earlier, bias);
  kiln_node_move(matmul, node);
  kiln_rewire(rw, matmul, KILN_BIAS_INPUT, bias);
  return kiln_replace(rw, node->outputs[0], y);
}

/* Keras splits a projection into heads, and then adds a bias of [heads, width]. */
static bool add_bias_before_splitting(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *split = node->inputs[0], *constant = node->inputs[1];
  const kiln_node *reshape = kiln_privately_made_by(split, &kiln_op_reshape);
  if (!reshape || !kiln_is_plain(node) || !kiln_constant_floats(constant) ||
      !kiln_same_shape(split, node->outputs[0]) || !kiln_shape_evaluable(kiln_shape_in(split)))
    return false;
  kiln_value *y = reshape->inputs[0];
  const kiln_shape row = {1, {kiln_dim_of((int64_t)kiln_element_count(constant))}};
  bool fits = y->use_count == 1 && kiln_is_projection(y->producer) &&
              kiln_dim_equal(kiln_size(y, -1), row.dims[0]);
  for (int axis = -kiln_rank(constant); fits && axis < 0; axis++)
    fits = kiln_dim_equal(kiln_size(constant, axis), kiln_size(split, axis));
  if (!fits) return false;
  y = KILN_EMIT(rw, &kiln_op_add, y, kiln_emit_reshape(rw, constant, &row));
  return kiln_replace(rw, node->outputs[0], kiln_emit_reshape(rw, y, kiln_shape_in(split)));
}

/* Gemm takes matrices, so exporters flatten the rows before it and restore them after. */
static bool reshape_rows_first(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_node *matmul = x->producer;
  if (x->use_count != 1 || !kiln_is_projection(matmul) ||
      kiln_node_input(matmul, KILN_RESIDUAL_INPUT) || kiln_rank(y) < 2 ||
      !kiln_dim_equal(kiln_size(x, -1), kiln_size(y, -1))) {
    return false;
  }
  kiln_shape rows = *kiln_shape_in(y);
  rows.dims[rows.rank - 1] = kiln_size(matmul->inputs[0], -1);
  if (!kiln_shape_evaluable(&rows)) return false;
  return kiln_replace(rw, y,
                      kiln_emit_on(rw, matmul, kiln_emit_reshape(rw, matmul->inputs[0], &rows)));
}

/* Turns a cut of a Reshape's or Transpose's output into the cut of its input that holds the same
 * elements. */
static bool cut_earlier(kiln_symbols *symbols, const kiln_node *node, kiln_cut *cut) {
  if (node && node->op == &kiln_op_transpose) {
    int64_t perm[KILN_MAX_RANK];
    kiln_permutation(node, perm);
    cut->axis = (int)perm[cut->axis];
    return true;
  }
  if (!node || node->op != &kiln_op_reshape) return false;
  const kiln_shape *from = kiln_shape_in(node->inputs[0]), *to = kiln_shape_in(node->outputs[0]);
  const kiln_dim size = to->dims[cut->axis], ahead = kiln_shape_product(symbols, to, 0, cut->axis);
  if (!kiln_shape_evaluable(to) || !kiln_dim_known(size)) return false;
  for (int axis = 0; axis < from->rank; axis++) {
    kiln_dim factor;
    if (kiln_dim_known(from->dims[axis]) &&
        kiln_dim_equal(kiln_shape_product(symbols, from, 0, axis), ahead) &&
        kiln_divide_exactly(symbols, from->dims[axis], size, &factor)) {
      *cut = (kiln_cut){axis, cut->start * factor.value, cut->length * factor.value};
      return true;
    }
  }
  return false;
}

static bool cuts_columns(kiln_symbols *symbols, const kiln_value *value, kiln_cut cut) {
  for (int depth = 0; depth < MAX_CUT_DEPTH && cut_earlier(symbols, value->producer, &cut);
       depth++) {
    value = value->producer->inputs[0];
    if (kiln_is_projection(value->producer)) return cut.axis == kiln_rank(value) - 1;
  }
  return false;
}

static kiln_value *emit_cut(kiln_rewriter *rw, kiln_value *value, kiln_cut cut) {
  const kiln_node *node = value->producer;
  kiln_cut earlier = cut;
  if (!cut_earlier(rw->graph->symbols, node, &earlier)) {
    const int64_t end = cut.start + cut.length, axis = cut.axis;
    kiln_value *starts = kiln_graph_add_ints(rw->graph, &cut.start, 1);
    kiln_value *ends = kiln_graph_add_ints(rw->graph, &end, 1);
    return KILN_EMIT(rw, &kiln_op_slice, value, starts, ends,
                     kiln_graph_add_ints(rw->graph, &axis, 1));
  }
  kiln_value *part = emit_cut(rw, node->inputs[0], earlier);
  if (node->op == &kiln_op_transpose) return kiln_emit_on(rw, node, part);
  kiln_shape shape = *kiln_shape_in(value);
  shape.dims[cut.axis] = kiln_dim_of(cut.length);
  return kiln_emit_reshape(rw, part, &shape);
}

/* A projection that packs Q, K and V is cut where it is made: a range of columns is a free view. */
static bool cut_columns_first(kiln_rewriter *rw, kiln_node *node) {
  bool changed = false;
  for (int i = 0; i < node->output_count && node->graph; i++) {
    kiln_value *x = node->inputs[0], *y = node->outputs[i];
    kiln_cut cut;
    if (!y->use_count || !kiln_match_cut(node, i, &cut) ||
        !kiln_dim_known(kiln_size(x, cut.axis)) || !kiln_shape_evaluable(kiln_shape_in(y)) ||
        !cuts_columns(rw->graph->symbols, x, cut)) {
      break;
    }
    changed = kiln_replace(rw, y, kiln_emit_reshape(rw, emit_cut(rw, x, cut), kiln_shape_in(y)));
  }
  return changed;
}

const kiln_rule kiln_projection_rules[] = {
    {"bias of a projection", &kiln_op_add, add_bias},
    {"bias of a split projection", &kiln_op_add, add_bias_before_splitting},
    {"Reshape rows first", &kiln_op_reshape, reshape_rows_first},
    {"Gather columns first", &kiln_op_gather, cut_columns_first},
    {"Slice columns first", &kiln_op_slice, cut_columns_first},
    {"Split columns first", &kiln_op_split, cut_columns_first},
    {0},
};
