/* Computes at load what does not depend on the contents of the inputs. */
#include "passes/emit.h"
#include "passes/evaluate.h"
#include "passes/rules.h"

enum {
  /* A result with more elements than its inputs is cheaper to make than to keep, past this size. */
  MAX_INFLATED_BYTES = 4 << 20,
};

static kiln_value *constant_of_symbolic(kiln_rewriter *rw, const kiln_fact *fact, size_t count) {
  kiln_value *constant;
  void *data;
  kiln_status *status =
      kiln_graph_new_constant(rw->graph, fact->type, &fact->shape, &constant, &data);
  if (kiln_rewrite_failed(rw, status)) return NULL;
  for (size_t i = 0; i < count; i++) {
    kiln_store_integer(fact->type, data, i, fact->symbolic[i].value);
  }
  return constant;
}

/* What to read in place of a value whose contents are expressions, or NULL. */
static kiln_value *from_symbolic(kiln_rewriter *rw, const kiln_value *value) {
  const kiln_fact *fact = &value->fact;
  if (!fact->symbolic || !value->use_count) return NULL;
  const size_t count = kiln_element_count(value);
  bool known = true;
  for (size_t i = 0; i < count; i++) {
    if (!kiln_dim_evaluable(fact->symbolic[i])) return NULL;
    known = known && kiln_dim_known(fact->symbolic[i]);
  }
  if (known) return constant_of_symbolic(rw, fact, count);
  if (value->producer->op == &kiln_op_dims || kiln_rank(value) > 1) return NULL;
  return kiln_emit_dims(rw, fact->type, fact->symbolic, (int)count, kiln_rank(value) == 0);
}

static bool fold_sizes(kiln_rewriter *rw, kiln_node *node) {
  bool changed = false;
  for (int i = 0; i < node->output_count; i++) {
    kiln_value *replacement = from_symbolic(rw, node->outputs[i]);
    if (replacement) changed = kiln_replace(rw, node->outputs[i], replacement);
  }
  return changed;
}

static bool reads_only_constants(const kiln_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i] && !kiln_value_is_constant(node->inputs[i])) return false;
  }
  return node->input_count > 0;
}

/* A reshaped constant is another view of the same bytes. */
static bool reshape_constant(kiln_rewriter *rw, kiln_node *node) {
  if (!(node->op->flags & KILN_OP_RESHAPE) || !reads_only_constants(node)) return false;
  const kiln_value *x = node->inputs[0];
  kiln_value *y = node->outputs[0];
  if (!x->buffer || node->output_count != 1 || !kiln_shape_known(kiln_shape_in(y))) return false;
  return kiln_replace(rw, y, kiln_view_constant(rw, x, kiln_shape_in(y)));
}

/* MatMul packs B anyway, and can do that from either order. This comes ahead of folding, which
 * would copy the weights. */
static bool transpose_while_packing(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *b = node->inputs[0], *y = node->outputs[0];
  const int row_axis = kiln_rank(b) - 2;
  int64_t perm[KILN_MAX_RANK];
  kiln_permutation(node, perm);
  if (row_axis < 0 || perm[row_axis] == row_axis) return false;
  for (int axis = 0; axis < row_axis; axis++) {
    if (perm[axis] != axis) return false;
  }
  for (const kiln_use *use = y->uses; use; use = use->next) {
    if (!use->node || use->node->op != &kiln_op_matmul || use->index != 1) return false;
  }
  for (const kiln_use *use = y->uses; use; use = use->next) {
    kiln_attr_set_int(use->node, "transB", !kiln_attr_int(use->node, "transB", 0));
  }
  return kiln_replace(rw, y, b);
}

/* Takes the size of the node's results from the pass's budget, if they are worth it. */
static bool afford(kiln_rewriter *rw, const kiln_node *node) {
  size_t read = 0, written = 0, bytes = 0;
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i]) read += kiln_element_count(node->inputs[i]);
  }
  for (int i = 0; i < node->output_count; i++) {
    const kiln_fact *fact = &node->outputs[i]->fact;
    if (!kiln_shape_known(&fact->shape) || fact->type == KILN_STRING) return false;
    const kiln_view view = kiln_view_of(fact);
    if (!kiln_size_add(bytes, kiln_view_bytes(&view), &bytes)) return false;
    written += kiln_view_count(&view);
  }
  /* Packed weights would otherwise be unpacked by every plan. */
  if (written > read && bytes > MAX_INFLATED_BYTES && node->op != &kiln_op_unpack) return false;
  const double cost = (double)bytes + kiln_evaluation_work(node);
  if (cost > (double)rw->foldable_bytes) return false;
  rw->foldable_bytes -= (size_t)cost;
  return true;
}

static bool fold_constants(kiln_rewriter *rw, kiln_node *node) {
  if (!node->op->reference || !reads_only_constants(node) || !afford(rw, node)) return false;
  kiln_value **results = KILN_NEW(rw->graph->arena, kiln_value *, (size_t)node->output_count);
  kiln_status *status = kiln_evaluate(node, results);
  if (status) {
    kiln_status_free(status); /* the run that needs this node reports it */
    return false;
  }
  for (int i = 0; i < node->output_count; i++) {
    results[i]->name = node->outputs[i]->name;
    kiln_replace(rw, node->outputs[i], results[i]);
  }
  return true;
}

const kiln_rule kiln_fold_rules[] = {
    {"fold sizes", NULL, fold_sizes},
    {"reshape a constant", NULL, reshape_constant},
    {"transpose while packing", &kiln_op_transpose, transpose_while_packing},
    {"fold constants", NULL, fold_constants},
    {0},
};
