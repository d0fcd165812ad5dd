/* Follows the rows of a batch through branches, loops and sequences. Every row must take the same
 * way, so conditions, counts and positions must be shared. */
#include "graph/join.h"
#include "ops/control/control.h"
#include "ops/registry.h"
#include "passes/proof.h"

static bool is_void(const kiln_fact *fact) { return !kiln_fact_is_tensor(fact) && !fact->item; }

static bool is_shared(const kiln_proof *p, const kiln_value *value) {
  return !value || kiln_proof_recall(p, value).batched.role == KILN_BATCH_SHARED;
}

/* Whether `batched` needs no contents to be true of `fact`. */
static bool describes(const kiln_proof *p, const kiln_fact *fact, const kiln_batched *batched) {
  if (batched->role != KILN_BATCH_ROWS) return batched->role == KILN_BATCH_SHARED;
  const kiln_shape *shape = kiln_fact_is_tensor(fact) ? &fact->shape : fact->item;
  return shape && kiln_proof_batch_axes(p, shape) == 1u << batched->axis &&
         kiln_dim_is(batched->positions.step, 0);
}

static bool same_rows(const kiln_batched *a, const kiln_batched *b) {
  return a->role == b->role && kiln_dim_is(a->positions.step, 0) &&
         kiln_dim_is(b->positions.step, 0) &&
         (a->role != KILN_BATCH_ROWS || (a->axis == b->axis && kiln_dim_equal(a->outer, b->outer)));
}

static kiln_batched rows_alone(kiln_batched batched) {
  return (kiln_batched){batched.role, batched.axis, batched.outer};
}

/* Makes `a` hold for `b` too. */
static bool join(const kiln_proof *p, kiln_traced *a, const kiln_traced *b) {
  if (is_void(&a->fact)) a->batched = b->batched;
  if (!same_rows(&a->batched, is_void(&b->fact) ? &a->batched : &b->batched)) return false;
  a->batched = rows_alone(a->batched);
  kiln_status *status =
      kiln_fact_join(p->graph->arena, p->graph->symbols, &a->fact, &b->fact, &a->fact);
  kiln_status_free(status);
  return !status && describes(p, &a->fact, &a->batched);
}

/* ---- Bodies ---- */

/* `arguments` are the body's inputs ahead of its captures. */
static bool trace_body(const kiln_proof *p, const kiln_node *node, const kiln_body *body,
                       const kiln_traced *arguments, kiln_proof *inner, const char **why) {
  const kiln_graph *graph = body->graph;
  if (*p->budget < graph->value_count) return false;
  *p->budget -= graph->value_count;
  *inner = *p;
  inner->graph = graph;
  inner->values = KILN_NEW(graph->arena, kiln_traced *, graph->value_count);
  for (int i = 0; i < (int)graph->input_count; i++) {
    const kiln_traced given = i < body->first_capture
                                  ? arguments[i]
                                  : kiln_proof_recall(p, node->inputs[body->first_input + i]);
    kiln_proof_record(inner, graph->inputs[i].value, &given.fact, given.batched);
  }
  *why = kiln_prove_nodes(inner);
  return !*why;
}

static bool prove_if(const kiln_proof *p, const kiln_node *node, kiln_traced *outputs,
                     const char **why) {
  bool is_first = true;
  for (int index = 0; index < KILN_MAX_BODIES; index++) {
    const kiln_body body = kiln_body_of(node, index);
    kiln_proof inner;
    if (!body.graph) continue;
    if (!trace_body(p, node, &body, outputs, &inner, why)) return false;
    for (int i = 0; i < node->output_count; i++) {
      const kiln_traced result = kiln_proof_recall(&inner, body.graph->outputs[i].value);
      if (is_first) outputs[i] = result;
      if (!join(p, &outputs[i], &result)) return false;
    }
    is_first = false;
  }
  return true;
}

/* `arguments` has room for the iteration, and then what holds for each carried value. */
static bool prove_loop(const kiln_proof *p, const kiln_node *node, kiln_traced *arguments,
                       const char **why) {
  const kiln_body body = kiln_body_of(node, 0);
  kiln_traced *carried = arguments + 1;
  arguments->fact.type = KILN_INT64;
  for (int i = 0; i < node->output_count; i++) {
    const kiln_traced initial = carried[i] =
        kiln_proof_recall(p, node->inputs[KILN_LOOP_INITIAL + i]);
    if (!join(p, &carried[i], &initial)) return false;
  }
  for (bool settled = false; !settled;) {
    kiln_proof inner;
    if (!trace_body(p, node, &body, arguments, &inner, why) ||
        !is_shared(&inner, body.graph->outputs->value))
      return false;
    settled = true;
    for (int i = 0; i < node->output_count; i++) {
      const kiln_traced next = kiln_proof_recall(&inner, body.graph->outputs[1 + i].value);
      settled &= kiln_fact_covers(&carried[i].fact, &next.fact);
      if (!join(p, &carried[i], &next)) return false;
    }
  }
  return true;
}

bool kiln_prove_bodies(kiln_proof *p, const kiln_node *node, const char **why) {
  const bool is_loop = node->op == &kiln_op_loop;
  kiln_traced *outputs = KILN_NEW(p->graph->arena, kiln_traced, 1 + (size_t)node->output_count);
  if (!is_shared(p, node->inputs[0]) ||
      (is_loop && !is_shared(p, node->inputs[KILN_LOOP_CONDITION])) ||
      !(is_loop ? prove_loop : prove_if)(p, node, outputs, why))
    return false;
  outputs += is_loop;
  for (int i = 0; i < node->output_count; i++)
    kiln_proof_record(p, node->outputs[i], &outputs[i].fact, outputs[i].batched);
  return true;
}

/* ---- Sequences and optionals ---- */

/* Whether the tensors of input `index` end up in the output. */
static bool is_source(const kiln_node *node, int index) {
  const kiln_op *op = node->op;
  if (op == &kiln_op_sequence_construct) return true;
  if (index == 0) return op != &kiln_op_sequence_reserve;
  return op == (index == 1 ? &kiln_op_sequence_insert : &kiln_op_sequence_replace);
}

/* Where the batch's axis goes; -1 if it is the one that is cut or joined. */
static int moved_axis(const kiln_batching *b, int axis) {
  const kiln_node *node = b->node;
  const bool splits = node->op == &kiln_op_split_to_sequence;
  if (!splits && node->op != &kiln_op_concat_from_sequence) return axis;
  const int rank = splits ? b->in[0]->shape.rank : b->out->shape.rank;
  int64_t along = kiln_attr_int(node, "axis", 0);
  if (along < 0) along += rank;
  if (!splits && kiln_attr_int(node, "new_axis", 0)) return axis + (along <= axis);
  const bool drops = splits && !kiln_node_input(node, 1) && !kiln_attr_int(node, "keepdims", 1);
  return along == axis ? -1 : axis - (drops && along < axis);
}

static bool is_empty(const kiln_batching *b, int input) {
  const kiln_shape *shape = &b->in[input]->shape;
  return shape->rank > 0 && kiln_dim_is(kiln_shape_product(b->symbols, shape, 0, shape->rank), 0);
}

bool kiln_prove_holder(kiln_proof *p, const kiln_batching *b) {
  const kiln_node *node = b->node;
  const kiln_batched *source = NULL;
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i] || is_void(b->in[i])) continue;
    const bool is_fallback = i == 1 && node->op == &kiln_op_concat_from_sequence;
    /* Expect's sizes are only checked. */
    if (i == 1 && (node->op == &kiln_op_expect || (is_fallback && is_empty(b, i)))) continue;
    if (!is_source(node, i) && !is_shared(p, node->inputs[i])) return false;
    if (!is_source(node, i) && !is_fallback) continue;
    if (!source) source = &b->from[i];
    if (!same_rows(source, &b->from[i])) return false;
  }
  const bool counts =
      node->op == &kiln_op_sequence_length || node->op == &kiln_op_optional_has_element;
  kiln_batched result = source && !counts ? rows_alone(*source) : (kiln_batched){0};
  if (result.role == KILN_BATCH_ROWS) result.axis = moved_axis(b, result.axis);
  if (result.axis < 0 || !describes(p, b->out, &result)) return false;
  if (result.role == KILN_BATCH_SHARED && kiln_proof_batch_axes(p, &b->out->shape)) return false;
  kiln_proof_record(p, node->outputs[0], b->out, result);
  return true;
}
