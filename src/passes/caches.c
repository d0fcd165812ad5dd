/* A decoder keeps its keys and values as [batch, heads, tokens, depth]. Putting their heads side by
 * side, and repeating those that queries share, would copy the whole cache for each token. */
#include <string.h>

#include "passes/emit.h"
#include "passes/passes.h"

enum { KEYS = 1, VALUES = 2, SPANS = 4 };

/* The tensor whose `heads` are put side by side in `x`, or NULL. */
static kiln_value *heads_first(const kiln_value *x, int64_t heads) {
  const kiln_node *reshape = kiln_made_by(x, &kiln_op_reshape);
  const kiln_node *transpose =
      reshape ? kiln_made_by(reshape->inputs[0], &kiln_op_transpose) : NULL;
  if (!transpose || kiln_rank(x) != 3 || kiln_rank(transpose->inputs[0]) != 4) return NULL;
  kiln_value *source = transpose->inputs[0];
  int64_t perm[KILN_MAX_RANK];
  kiln_permutation(transpose, perm);
  const bool fits = memcmp(perm, (const int64_t[]){0, 2, 1, 3}, 4 * sizeof *perm) == 0 &&
                    kiln_dim_equal(kiln_size(source, 0), kiln_size(x, 0)) &&
                    kiln_dim_is(kiln_size(source, 1), heads) &&
                    kiln_dim_equal(kiln_size(source, 2), kiln_size(x, 1));
  return fits ? source : NULL;
}

/* Looks through [batch, own heads, 1, tokens, depth] expanded on its third axis. */
static kiln_value *without_repeats(kiln_rewriter *rw, kiln_value *x) {
  const kiln_node *reshape = kiln_made_by(x, &kiln_op_reshape);
  const kiln_node *expand = reshape ? kiln_made_by(reshape->inputs[0], &kiln_op_expand) : NULL;
  if (!expand || kiln_rank(expand->inputs[0]) != 5 || kiln_rank(expand->outputs[0]) != 5) return x;
  kiln_value *once = expand->inputs[0];
  kiln_shape shape = *kiln_shape_in(x);
  shape.dims[1] = kiln_size(once, 1);
  const kiln_dim *dims = shape.dims;
  kiln_shape wanted = {5, {dims[0], dims[1], kiln_dim_of(1), dims[2], dims[3]}};
  if (!kiln_shape_evaluable(&shape) || !kiln_shape_equal(kiln_shape_in(once), &wanted)) return x;
  wanted.dims[2] = kiln_size(expand->outputs[0], 2);
  if (!kiln_shape_equal(kiln_shape_in(expand->outputs[0]), &wanted)) return x;
  return kiln_emit_reshape(rw, once, &shape);
}

kiln_status *kiln_read_caches_in_place(kiln_graph *graph) {
  kiln_rewriter rw = {.graph = graph};
  for (rw.node = graph->first; rw.node && !rw.status; rw.node = rw.node->next) {
    kiln_node *node = rw.node;
    if (node->op != &kiln_op_attention || kiln_node_input(node, SPANS)) continue;
    for (int i = KEYS; i <= VALUES; i++) {
      rw.first_new_id = graph->value_count;
      kiln_value *cache = heads_first(node->inputs[i], kiln_attr_int(node, "heads", 1));
      if (cache) kiln_rewire(&rw, node, i, without_repeats(&rw, cache));
    }
  }
  KILN_TRY_IN(rw.status, "pass 'caches'");
  return kiln_run_on_bodies(graph, kiln_read_caches_in_place);
}
