/* A tensor of unknown rank, as after a branch that may squeeze it, keeps every pass away from all
 * that follows. But many operators accept only one rank, or always give the same. */
#include "graph/join.h"
#include "import/lower/composite.h"

/* The node's only input of unknown rank, or -1. */
static int find_unranked(const kiln_node *node) {
  int found = -1;
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *x = node->inputs[i];
    if (!x || x->fact.shape.rank != KILN_UNKNOWN_RANK) continue;
    if (found >= 0 || x->fact.type == KILN_UNDEFINED) return -1;
    found = i;
  }
  return found;
}

/* Joins the outputs over the ranks that the node accepts. Returns a bit for each of those. */
static unsigned try_ranks(kiln_arena *scratch, const kiln_node *node, kiln_fact *joined) {
  kiln_graph *graph = node->graph;
  const kiln_fact **in = KILN_NEW(scratch, const kiln_fact *, (size_t)node->input_count);
  kiln_fact *out = KILN_NEW(scratch, kiln_fact, (size_t)node->output_count);
  for (int i = 0; i < node->input_count; i++)
    in[i] = node->inputs[i] ? &node->inputs[i]->fact : NULL;
  const kiln_infer infer = {node, scratch, graph->symbols, NULL, in, out};
  unsigned ranks = 0;
  for (int rank = 0; rank <= KILN_MAX_RANK; rank++) {
    if (!kiln_op_accepts_rank(&infer, rank)) continue;
    for (int i = 0; i < node->output_count; i++)
      kiln_status_free(kiln_fact_join(scratch, graph->symbols, ranks ? &joined[i] : &out[i],
                                      &out[i], &joined[i]));
    ranks |= 1u << rank;
  }
  return ranks;
}

static kiln_value *expect(kiln_lowering *op, kiln_value *x, const kiln_shape *shape) {
  int64_t sizes[KILN_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++)
    sizes[axis] = kiln_dim_known(shape->dims[axis]) ? shape->dims[axis].value : -1;
  return BUILD(op, "Expect", x, kiln_graph_add_ints(op->graph, sizes, (size_t)shape->rank));
}

void kiln_recover_ranks(kiln_lowering *op, kiln_node *node, kiln_value **outputs) {
  const int input = node->op->flags & KILN_OP_ANY_RANK ? -1 : find_unranked(node);
  if (input < 0) return;
  kiln_fact *joined = KILN_NEW(op->import->scratch, kiln_fact, (size_t)node->output_count);
  const unsigned ranks = try_ranks(op->import->scratch, node, joined);
  if (__builtin_popcount(ranks) == 1) {
    kiln_shape shape = {.rank = __builtin_ctz(ranks)};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = kiln_dim_of(-1);
    kiln_value *ranked = expect(op, node->inputs[input], &shape);
    if (op->status) return;
    kiln_node_set_input(node, input, ranked);
    kiln_node_move(node, NULL);
    op->status = kiln_node_infer(node);
    return;
  }
  for (int i = 0; ranks && i < node->output_count; i++)
    if (joined[i].shape.rank != KILN_UNKNOWN_RANK)
      outputs[i] = expect(op, outputs[i], &joined[i].shape);
}
