#include "passes/rewrite.h"

/* Rules are written to converge in a few sweeps. The caps only bound the harm of two that undo
 * each other: the graph is right after every rewrite, so stopping early costs speed alone. */
enum { MAX_SWEEPS = 12, MAX_REWRITES_PER_NODE = 64 };

bool kiln_rewrite_failed(kiln_rewriter *rw, kiln_status *status) {
  if (!status) return false;
  if (rw->status) {
    kiln_status_free(status);
  } else {
    rw->status = status;
  }
  return true;
}

kiln_node *kiln_begin(kiln_rewriter *rw, const kiln_op *op, kiln_value *const *inputs, int count) {
  kiln_node *node = kiln_graph_add_node(rw->graph, rw->node, op, rw->node->name, inputs, count, 1);
  if (!kiln_is_movement(node)) kiln_node_absorb(node, rw->node);
  return node;
}

kiln_value *kiln_finish(kiln_rewriter *rw, kiln_node *node) {
  kiln_rewrite_failed(rw, kiln_node_infer(node));
  return node->outputs[0];
}

kiln_value *kiln_new_floats(kiln_rewriter *rw, const kiln_shape *shape, float **data) {
  kiln_value *constant = NULL;
  void *contents = NULL;
  kiln_status *status =
      kiln_graph_new_constant(rw->graph, KILN_FLOAT32, shape, &constant, &contents);
  *data = contents;
  return kiln_rewrite_failed(rw, status) ? NULL : constant;
}

static bool is_dead(const kiln_node *node) {
  if (!node || !node->graph) return false;
  for (int i = 0; i < node->output_count; i++) {
    if (node->outputs[i]->use_count) return false;
  }
  return true;
}

static void inherit_sources(kiln_node *heir, const kiln_node *dead) {
  const bool only_sizes = dead->outputs[0]->fact.symbolic != NULL;
  if (!heir || !heir->graph || heir == dead || only_sizes) return;
  kiln_node_absorb(heir, dead);
}

/* The node that does the work, behind any movement that the rule has put after it. */
static kiln_node *heir_of(const kiln_rewriter *rw, const kiln_value *replacement) {
  const kiln_value *value = replacement;
  while (kiln_is_movement(value->producer) && value->id >= rw->first_new_id) {
    value = value->producer->inputs[0];
  }
  return value->id >= rw->first_new_id ? value->producer : replacement->producer;
}

/* Removes `first` if it is dead, and whatever that leaves dead. Chains can be as long as the
 * graph, so this does not recurse. */
static void remove_dead(kiln_rewriter *rw, kiln_node *first, kiln_node *heir) {
  if (!is_dead(first)) return;
  kiln_node **pending = NULL;
  size_t count = 0;
  KILN_APPEND(rw->graph->arena, pending, count, first);
  for (size_t next = 0; next < count; next++) {
    kiln_node *node = pending[next];
    if (!is_dead(node)) continue;
    for (int i = 0; i < node->input_count; i++) {
      kiln_node *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
      if (producer) KILN_APPEND(rw->graph->arena, pending, count, producer);
    }
    inherit_sources(heir, node);
    kiln_graph_remove_node(node);
  }
}

bool kiln_replace(kiln_rewriter *rw, kiln_value *value, kiln_value *replacement) {
  kiln_value_replace(rw->graph, value, replacement);
  remove_dead(rw, value->producer, heir_of(rw, replacement));
  return true;
}

bool kiln_rewire(kiln_rewriter *rw, kiln_node *node, int index, kiln_value *value) {
  const kiln_value *before = kiln_node_input(node, index);
  kiln_node_set_input(node, index, value);
  if (before) remove_dead(rw, before->producer, node);
  return true;
}

static bool ranks_known(const kiln_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i] && kiln_rank(node->inputs[i]) == KILN_UNKNOWN_RANK) return false;
  }
  for (int i = 0; i < node->output_count; i++) {
    if (kiln_rank(node->outputs[i]) == KILN_UNKNOWN_RANK) return false;
  }
  return true;
}

/* Whether a rule applied to `rw->node`. */
static bool apply_first(kiln_rewriter *rw, const kiln_rule *const *tables) {
  kiln_node *node = rw->node;
  if (!ranks_known(node)) return false;
  rw->first_new_id = rw->graph->value_count;
  for (; *tables; tables++) {
    for (const kiln_rule *rule = *tables; rule->name; rule++) {
      if (rule->op && rule->op != node->op) continue;
      const bool applied = rule->apply(rw, node);
      if (rw->status) rw->status = kiln_status_wrap(rw->status, "rule '%s'", rule->name);
      if (applied || rw->status) return applied;
    }
  }
  return false;
}

/* Returns how many rewrites it made, at most `budget`. Inferring each node as it is reached carries
 * what a rewrite has learnt to all that follow. */
static size_t sweep(kiln_rewriter *rw, const kiln_rule *const *tables, size_t budget) {
  size_t rewrites = 0;
  rw->memo = (kiln_map){.arena = rw->graph->arena};
  kiln_node *node = rw->graph->first;
  while (node && !rw->status && !kiln_rewrite_failed(rw, kiln_node_infer(node))) {
    const kiln_node *done = node->previous;
    rw->node = node;
    if (rewrites == budget || !apply_first(rw, tables)) {
      node = node->next;
      continue;
    }
    rewrites++;
    while (done && !done->graph) done = done->previous;
    node = done ? done->next : rw->graph->first;
  }
  return rewrites;
}

/* Enough to convert every weight a few times over, so memory stays in proportion to the model. */
static size_t folding_budget(const kiln_graph *graph) {
  size_t bytes = 0;
  for (size_t id = 0; id < graph->value_count; id++) {
    const kiln_value *value = graph->values[id];
    if (!value->use_count || !kiln_value_is_constant(value)) continue;
    bytes += kiln_element_count(value) * kiln_type_size(value->fact.type);
  }
  return 16 * bytes + ((size_t)128 << 20);
}

kiln_status *kiln_run_pass(kiln_graph *graph, const char *name, const kiln_rule *const *tables) {
  kiln_rewriter rw = {.graph = graph, .foldable_bytes = folding_budget(graph)};
  size_t budget = MAX_REWRITES_PER_NODE * graph->node_count;
  kiln_graph_prune(graph);
  for (int i = 0; i < MAX_SWEEPS; i++) {
    const size_t rewrites = sweep(&rw, tables, budget);
    KILN_TRY_IN(rw.status, "pass '%s'", name);
    if (!rewrites) break;
    budget -= rewrites;
    kiln_graph_prune(graph);
  }
  KILN_TRY_IN(kiln_graph_verify(graph), "after pass '%s'", name);
  return NULL;
}
