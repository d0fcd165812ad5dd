/* The walk back from an output: each node that it needs is lowered once, after its own needs. */
#include "import/tensorflow/import.h"

/* A scope's map also has these two marks for each node, in the place of an output's index. */
enum { BEGUN = -1, DONE = -2 };

const kiln_tf_operator *kiln_tf_operator_of(const kiln_lowering *op) {
  return kiln_tf_site_of(op)->vertex->op;
}

kiln_tf_scope kiln_tf_begin(kiln_tf_import *import, kiln_graph *graph) {
  const kiln_map empty = {.arena = import->base->scratch};
  import->graph = graph;
  import->constants = empty;
  import->missing = (kiln_missing){empty};
  import->checks = (kiln_checks){0};
  return (kiln_tf_scope){import, .values = empty, .prefix = ""};
}

kiln_tf_scope kiln_tf_inner_scope(kiln_lowering *op) {
  const kiln_tf_scope *outer = kiln_tf_site_of(op)->scope;
  if (outer->depth >= KILN_MAX_NESTING)
    kiln_failed(
        op, kiln_unsupported("calls, branches and loops nest more than %d deep", KILN_MAX_NESTING));
  return (kiln_tf_scope){
      outer->import, outer, {op->import->scratch}, outer->prefix, outer->depth + 1};
}

void kiln_tf_define(kiln_tf_scope *scope, kiln_tf_edge edge, kiln_value *value) {
  kiln_map_put(&scope->values, kiln_arena_copy(scope->values.arena, &edge, sizeof edge),
               sizeof edge, value);
}

kiln_value *kiln_tf_value(const kiln_tf_scope *scope, kiln_tf_edge edge) {
  kiln_value *value = NULL;
  for (; scope && !value; scope = scope->outer)
    value = kiln_map_get(&scope->values, &edge, sizeof edge);
  return value;
}

static void mark(kiln_tf_scope *scope, kiln_tf_vertex *vertex, int stage) {
  static kiln_value any;
  kiln_tf_define(scope, (kiln_tf_edge){vertex, stage}, &any);
}

static bool is_marked(const kiln_tf_scope *scope, kiln_tf_vertex *vertex, int stage) {
  return kiln_tf_value(scope, (kiln_tf_edge){vertex, stage}) != NULL;
}

/* For an edge whose node is done. */
static kiln_status *result_of(const kiln_tf_scope *scope, kiln_tf_edge edge, kiln_value **out) {
  *out = kiln_tf_value(scope, edge);
  if (!*out && !edge.from->op) *out = kiln_tf_value(scope, (kiln_tf_edge){edge.from});
  if (*out) return NULL;
  const tf_node *node = edge.from->message;
  if (edge.index < edge.from->output_count)
    return kiln_unsupported("output %d of node '%s' (%s) is not supported", (int)edge.index,
                            node->name, node->op);
  return kiln_invalid("node '%s' (%s) has no output %d", node->name, node->op, (int)edge.index);
}

/* ---- One node ---- */

/* Calls, and operators that pass values along, meet a gap only where they use it. */
static const char *find_gap(kiln_lowering *op) {
  const kiln_tf_vertex *vertex = kiln_tf_site_of(op)->vertex;
  kiln_tf_import *import = kiln_tf_import_of(op);
  if (!vertex->op) {
    kiln_missing_add(&import->missing, "TensorFlow", op->type);
    return op->type;
  }
  const char *gap = NULL;
  for (int i = 0; !gap && !(vertex->op->flags & KILN_TF_FORWARDS) && i < op->node.input_count; i++)
    gap = kiln_tf_meet_gap(import, op->node.inputs[i]);
  return gap;
}

static void skip(kiln_lowering *op, const char *gap) {
  kiln_tf_vertex *vertex = kiln_tf_site_of(op)->vertex;
  kiln_tf_import *import = kiln_tf_import_of(op);
  kiln_failed(op, kiln_tf_survey(import, vertex));
  for (int i = 0; import->initialising && vertex->has_effect && i < op->node.input_count; i++)
    kiln_tf_spoil(import, op->node.inputs[i], gap);
  kiln_value *hole = kiln_tf_gap(import, gap);
  for (int i = 0; i < op->node.output_count; i++) op->node.outputs[i] = hole;
}

static void translate(kiln_lowering *op) {
  const kiln_tf_vertex *vertex = kiln_tf_site_of(op)->vertex;
  const kiln_tf_operator *entry = vertex->op;
  const int count = vertex->data_count;
  if (count < entry->min_inputs || count > entry->max_inputs)
    kiln_failed(op,
                kiln_invalid("has %d inputs; expected at %s %d", count,
                             count < entry->min_inputs ? "least" : "most",
                             count < entry->min_inputs ? entry->min_inputs : entry->max_inputs));
  if (entry->flags & KILN_TF_WRITES && !kiln_tf_import_of(op)->initialising)
    kiln_failed(op, kiln_unsupported("it changes a variable or a table, but a model cannot keep "
                                     "state between requests; pass the state in and out"));
  if (entry != &kiln_tf_direct_call) kiln_failed(op, kiln_tf_check_attrs(vertex->message, entry));
  const bool takes_handles = entry->flags & (KILN_TF_TAKES_RESOURCES | KILN_TF_FORWARDS);
  for (int i = 0; !takes_handles && i < op->node.input_count; i++)
    op->node.inputs[i] = kiln_tf_read(op, op->node.inputs[i]);
  if (!op->status) entry->lower(op);
}

static size_t cost_of(const kiln_tf_vertex *vertex, const char *name) {
  return 1 + (size_t)vertex->input_count + (size_t)vertex->output_count + vertex->message->n_attr +
         kiln_name_cost(name) + kiln_name_cost(vertex->message->op);
}

static kiln_status *lower(kiln_tf_scope *scope, kiln_tf_vertex *vertex, const kiln_tf_edge *needs,
                          int need_count) {
  kiln_tf_import *import = scope->import;
  kiln_arena *scratch = import->base->scratch;
  const char *name = kiln_arena_printf(scratch, "%s%s", scope->prefix, vertex->message->name);
  KILN_TRY(kiln_import_spend(import->base, cost_of(vertex, name) + (size_t)need_count));
  kiln_lowering op = kiln_lowering_of(import->base, import->graph, name, vertex->message->op);
  op.source = &(kiln_tf_site){vertex, scope};
  op.node.inputs = KILN_NEW(scratch, kiln_value *, (size_t)need_count);
  op.node.outputs = KILN_NEW(scratch, kiln_value *, (size_t)vertex->output_count);
  op.node.input_count = need_count;
  op.node.output_count = vertex->output_count;
  for (int i = 0; i < need_count; i++)
    if (kiln_failed(&op, result_of(scope, needs[i], &op.node.inputs[i]))) return op.status;

  const size_t first_new_id = import->graph->value_count;
  const char *gap = find_gap(&op);
  if (gap)
    skip(&op, gap);
  else if (vertex->op)
    translate(&op);
  for (int i = 0; !op.status && i < vertex->output_count; i++) {
    kiln_value *value = op.node.outputs[i];
    if (!value || kiln_tf_value(scope, (kiln_tf_edge){vertex, i})) continue; /* it is fed */
    if (value->id >= first_new_id && !kiln_tf_as_resource(import, value))
      value->name = kiln_arena_printf(import->graph->arena, "%s:%d", name, i);
    kiln_tf_define(scope, (kiln_tf_edge){vertex, i}, value);
  }
  mark(scope, vertex, DONE);
  return op.status;
}

/* ---- The walk ---- */

typedef struct visit {
  kiln_tf_vertex *vertex;
  const kiln_tf_edge *needs;
  int need_count, next;
  struct visit *reader;
} visit;

static kiln_status *begin_visit(kiln_tf_scope *scope, kiln_tf_vertex *vertex, visit **top) {
  if (is_marked(scope, vertex, BEGUN))
    return kiln_invalid("node '%s' depends on itself", vertex->message->name);
  mark(scope, vertex, BEGUN);
  *top = kiln_arena_copy(scope->values.arena, &(visit){vertex, .reader = *top}, sizeof **top);
  KILN_TRY_IN(kiln_tf_needs(scope->import, vertex, &(*top)->needs, &(*top)->need_count),
              "node '%s' (%s)", vertex->message->name, vertex->message->op);
  return NULL;
}

/* Of the nodes that are only to run earlier, those without an effect are left out: they can but
 * assert or print. */
static kiln_tf_vertex *next_need(const kiln_tf_scope *scope, visit *at) {
  const kiln_tf_vertex *vertex = at->vertex;
  while (at->next < at->need_count + vertex->input_count - vertex->data_count) {
    const int order = at->next++ - at->need_count;
    const kiln_tf_edge edge =
        order < 0 ? at->needs[at->next - 1] : vertex->inputs[vertex->data_count + order];
    const bool wanted = order < 0 ? !kiln_tf_value(scope, edge) : edge.from->has_effect;
    if (wanted && !is_marked(scope, edge.from, DONE)) return edge.from;
  }
  return NULL;
}

kiln_status *kiln_tf_run(kiln_tf_scope *scope, kiln_tf_vertex *vertex) {
  visit *top = NULL;
  if (!is_marked(scope, vertex, DONE)) KILN_TRY(begin_visit(scope, vertex, &top));
  while (top) {
    kiln_tf_vertex *need = next_need(scope, top);
    if (need) {
      KILN_TRY(begin_visit(scope, need, &top));
    } else {
      KILN_TRY(lower(scope, top->vertex, top->needs, top->need_count));
      top = top->reader;
    }
  }
  return NULL;
}

kiln_status *kiln_tf_fetch(kiln_tf_scope *scope, kiln_tf_edge edge, kiln_value **out) {
  *out = NULL;
  if (!kiln_tf_value(scope, edge)) KILN_TRY(kiln_tf_run(scope, edge.from));
  return result_of(scope, edge, out);
}

kiln_status *kiln_tf_add_output(kiln_tf_scope *scope, kiln_tf_edge edge, const char *name) {
  kiln_tf_import *import = scope->import;
  const tf_node *node = edge.from->message;
  kiln_lowering op = kiln_lowering_of(import->base, import->graph, node->name, node->op);
  op.source = &(kiln_tf_site){edge.from, scope};
  kiln_value *value;
  KILN_TRY(kiln_tf_fetch(scope, edge, &value));
  if (kiln_tf_meet_gap(import, value) || import->missing.count) return NULL;
  value = kiln_tf_read(&op, value);
  KILN_TRY(op.status);
  if (value->fact.is_sequence) return kiln_unsupported("'%s' is a list; expected a tensor", name);
  value = kiln_checks_guard(&op, &import->checks, value);
  KILN_TRY(op.status);
  kiln_graph_add_output(import->graph, name, value, NULL);
  return NULL;
}

kiln_status *kiln_tf_conclude(kiln_tf_import *import, kiln_status *status) {
  if (!import->missing.count) return status;
  kiln_status_free(status);
  return kiln_missing_report(&import->missing);
}

static void destroy_graph(void *graph) { kiln_graph_destroy(graph); }

kiln_status *kiln_tf_setup_graph(kiln_tf_import *import, kiln_graph **out) {
  KILN_TRY(kiln_graph_create(kiln_arena_allocator(import->base->scratch), out));
  kiln_arena_defer(import->base->scratch, destroy_graph, *out);
  return NULL;
}

kiln_status *kiln_tf_initialise(kiln_tf_scope *scope, kiln_tf_vertex *vertex) {
  scope->import->initialising = true;
  kiln_status *status = kiln_tf_run(scope, vertex);
  scope->import->initialising = false;
  return status;
}
