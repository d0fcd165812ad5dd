#include "import/lower/control.h"

#include <string.h>

#include "graph/body.h"
#include "graph/join.h"
#include "import/lower/composite.h"
#include "ops/control/control.h"

static kiln_value **new_values(kiln_lowering *op, int count) {
  return KILN_NEW(op->import->scratch, kiln_value *, (size_t)count);
}

static void give_placeholders(kiln_lowering *op, kiln_value **outputs, int count) {
  for (int i = 0; op->status && i < count; i++) outputs[i] = &op->placeholder;
}

static void check_results(kiln_lowering *op, kiln_value *const *results, int count) {
  for (int i = 0; i < count && !op->status; i++)
    if (!results[i]) kiln_failed(op, kiln_invalid("result %d of its body is left out", i));
}

static bool enter(kiln_lowering *op) {
  if (++op->import->depth > KILN_MAX_NESTING)
    kiln_failed(op,
                kiln_unsupported("branches and loops nest more than %d deep", KILN_MAX_NESTING));
  return !op->status;
}

static bool is_bad_input(const kiln_lowering *op) {
  return kiln_status_code(op->status) == KILN_INVALID_ARGUMENT;
}

/* The inputs of a control node. */
typedef struct operands {
  kiln_value **values;
  size_t count;
} operands;

static void add_operands(kiln_lowering *op, operands *list, kiln_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    KILN_APPEND(op->import->scratch, list->values, list->count, values[i]);
}

static kiln_attr outline(kiln_lowering *op, const char *name, kiln_outline nodes,
                         operands *inputs) {
  kiln_graph *body = kiln_graph_outline(op->import->scratch, &nodes);
  add_operands(op, inputs, nodes.captures, nodes.capture_count);
  return (kiln_attr){name, KILN_ATTR_GRAPH, .graph = body};
}

/* ---- If ---- */

typedef struct branching {
  kiln_branch_builder *build;
  void *user;
  int output_count;
  operands inputs;
} branching;

/* Gives the branch's graph or, if it is the first to be invalid, its error. */
static kiln_attr build_branch(kiln_lowering *op, branching *b, int index, bool may_fail) {
  const kiln_node *before = op->graph->last;
  kiln_value **results = new_values(op, b->output_count);
  b->build(op, b->user, index == KILN_THEN, results);
  check_results(op, results, b->output_count);
  for (int i = 0; i < b->output_count && !op->status; i++)
    results[i] = kiln_sequence_in_graph(op, results[i]);
  if (!op->status)
    return outline(op, kiln_branch_names[index],
                   (kiln_outline){op->graph, before, NULL, results, 0, b->output_count},
                   &b->inputs);
  if (!may_fail || !is_bad_input(op)) return (kiln_attr){0};
  kiln_graph_truncate(op->graph, before);
  const char *message =
      kiln_arena_printf(op->import->scratch, "%s", kiln_status_message(op->status));
  kiln_status_free(op->status);
  op->status = NULL;
  return (kiln_attr){kiln_branch_errors[index], KILN_ATTR_STRING, .string = message};
}

void kiln_build_if(kiln_lowering *op, kiln_value *condition, kiln_branch_builder *build, void *user,
                   kiln_value **outputs, int output_count) {
  double known;
  if (!enter(op) || kiln_failed(op, kiln_check_condition(&condition->fact))) {
    give_placeholders(op, outputs, output_count);
  } else if (kiln_fact_scalar(&condition->fact, &known)) {
    build(op, user, known != 0, outputs);
  } else if (output_count) {
    branching b = {build, user, output_count};
    add_operands(op, &b.inputs, &condition, 1);
    kiln_attr attrs[KILN_MAX_BODIES + 1] = {build_branch(op, &b, KILN_THEN, true)};
    if (!op->status) attrs[1] = build_branch(op, &b, KILN_ELSE, attrs[0].kind == KILN_ATTR_GRAPH);
    kiln_build_node(op, &kiln_op_if, attrs, b.inputs.values, (int)b.inputs.count, outputs,
                    output_count);
  }
  op->import->depth--;
  give_placeholders(op, outputs, output_count);
}

/* ---- Loop ---- */

/* A carried value is first taken to stay as it is. TensorFlow carries its weights, and these must
 * remain constants. Once the body changes it, it is an argument with what holds for all of them. */
typedef struct carried {
  kiln_value *initial;
  bool varies;
  kiln_fact fact;
} carried;

typedef struct looping {
  const kiln_loop *loop;
  carried *carried;
  const kiln_node *before; /* the body's nodes */
  kiln_value *iteration, **arguments, **results;
} looping;

/* Only between attempts, as it may add a node. */
static void let_vary(kiln_lowering *op, carried *c) {
  c->varies = true;
  c->initial = kiln_sequence_in_graph(op, c->initial);
  const kiln_fact *fact = &c->initial->fact;
  kiln_failed(op, kiln_fact_join(op->graph->arena, op->graph->symbols, fact, fact, &c->fact));
}

static void attempt(kiln_lowering *op, looping *l) {
  const kiln_loop *loop = l->loop;
  const int result_count = 1 + loop->carried_count + loop->stacked_count;
  l->before = op->graph->last;
  l->iteration = kiln_graph_add_argument(op->graph, &(kiln_fact){KILN_INT64});
  l->results = new_values(op, result_count);
  if (kiln_failed(op, kiln_import_spend(op->import, (size_t)result_count))) return;
  for (int i = 0; i < loop->carried_count; i++) {
    const carried *c = &l->carried[i];
    l->arguments[i] = c->varies ? kiln_graph_add_argument(op->graph, &c->fact) : c->initial;
  }
  loop->build(op, loop->user, l->iteration, l->arguments, l->results);
  check_results(op, l->results + 1, result_count - 1);
  for (int i = 0; i < loop->carried_count && !op->status; i++)
    if (l->carried[i].varies) l->results[1 + i] = kiln_sequence_in_graph(op, l->results[1 + i]);
}

static bool holds(const looping *l, int index) {
  const carried *c = &l->carried[index];
  const kiln_value *next = l->results[1 + index];
  return c->varies ? kiln_fact_covers(&c->fact, &next->fact) : next == c->initial;
}

/* Returns false, with the attempt undone, if it assumed too much. */
static bool settle(kiln_lowering *op, looping *l) {
  bool settled = true;
  for (int i = 0; i < l->loop->carried_count; i++) {
    carried *c = &l->carried[i];
    if (holds(l, i)) continue;
    if (settled) kiln_graph_truncate(op->graph, l->before);
    settled = false;
    if (!c->varies) {
      let_vary(op, c);
      continue;
    }
    kiln_status *status = kiln_fact_join(op->graph->arena, op->graph->symbols, &c->fact,
                                         &l->results[1 + i]->fact, &c->fact);
    if (status) kiln_failed(op, kiln_status_wrap(status, "carried value %d", i));
  }
  return settled;
}

/* The first values may be some that the body never sees, as when the condition is false at once. */
static void forgive_first_values(kiln_lowering *op, looping *l) {
  for (int i = 0; i < l->loop->carried_count; i++) {
    if (l->carried[i].varies) continue;
    if (op->status) kiln_graph_truncate(op->graph, l->before);
    kiln_status_free(op->status);
    op->status = NULL;
    let_vary(op, &l->carried[i]);
    if (op->status) return;
  }
}

static void build_body(kiln_lowering *op, looping *l) {
  do {
    attempt(op, l);
    if (is_bad_input(op)) {
      forgive_first_values(op, l);
      attempt(op, l);
    }
  } while (!op->status && !settle(op, l));
}

static bool is_true(const kiln_value *condition) {
  double known;
  return !condition || (kiln_fact_scalar(&condition->fact, &known) && known != 0);
}

/* No items like `part`, stacked. */
static kiln_value *empty_stack(kiln_lowering *op, const kiln_fact *part) {
  if (part->type == KILN_UNDEFINED || part->shape.rank < 0 || part->shape.rank == KILN_MAX_RANK)
    return NULL;
  kiln_dim sizes[KILN_MAX_RANK] = {0};
  for (int axis = 0; axis < part->shape.rank; axis++)
    if (kiln_dim_evaluable(part->shape.dims[axis])) sizes[1 + axis] = part->shape.dims[axis];
  const kiln_attr attrs[] = {{"dims", KILN_ATTR_DIMS, (size_t)part->shape.rank + 1, .dims = sizes},
                             {0}};
  kiln_value *zero;
  void *data;
  if (kiln_failed(op,
                  kiln_graph_new_constant(op->graph, part->type, &(kiln_shape){0}, &zero, &data)))
    return NULL;
  memset(data, 0, kiln_type_size(part->type));
  return BUILD(op, "Expand", zero, kiln_build(op, "Dims", attrs, NULL, 0));
}

/* `trip_count` is given if the loop never ends early. */
static kiln_value *stack(kiln_lowering *op, kiln_value *parts, const kiln_fact *part,
                         kiln_value *trip_count) {
  kiln_value *y =
      BUILD_WITH(op, "ConcatFromSequence", ATTRS(AS_INT("axis", 0), AS_INT("new_axis", 1)), parts,
                 empty_stack(op, part));
  const int rank = y->fact.shape.rank;
  kiln_dim count;
  if (!trip_count || rank < 1 || kiln_fact_dims(&trip_count->fact, &count, 1) != 1 ||
      !kiln_dim_evaluable(count) || kiln_dim_lower_bound(count) < 0)
    return y;
  kiln_dim sizes[KILN_MAX_RANK] = {count};
  for (int axis = 1; axis < rank; axis++) sizes[axis] = kiln_dim_of(-1);
  const kiln_attr attrs[] = {{"dims", KILN_ATTR_DIMS, (size_t)rank, .dims = sizes}, {0}};
  return BUILD(op, "Expect", y, kiln_build(op, "Dims", attrs, NULL, 0));
}

/* Stacked outputs are sequences that the node carries after the values that vary. */
static void build_loop_node(kiln_lowering *op, const looping *l, kiln_value **outputs) {
  const kiln_loop *loop = l->loop;
  kiln_value *yes = kiln_graph_add_scalar(op->graph, KILN_BOOL, 1);
  kiln_value *const *parts = l->results + 1 + loop->carried_count;
  operands inputs = {0}, arguments = {0}, results = {0};
  add_operands(op, &inputs,
               VALUES(loop->trip_count ? loop->trip_count : INTS(op, INT64_MAX),
                      loop->condition ? loop->condition : yes));
  add_operands(op, &arguments, &l->iteration, 1);
  add_operands(op, &results, l->results[0] ? l->results : &yes, 1);
  for (int i = 0; i < loop->carried_count; i++) {
    if (!l->carried[i].varies) continue;
    add_operands(op, &inputs, &l->carried[i].initial, 1);
    add_operands(op, &arguments, &l->arguments[i], 1);
    add_operands(op, &results, &l->results[1 + i], 1);
  }
  const size_t first_list = inputs.count;
  for (int i = 0; i < loop->stacked_count; i++) {
    const kiln_fact list = kiln_sequence_fact(&parts[i]->fact);
    kiln_value *so_far = kiln_graph_add_argument(op->graph, &list);
    add_operands(op, &inputs, &yes, 1); /* replaced below, ahead of the body */
    add_operands(op, &arguments, &so_far, 1);
    add_operands(op, &results, VALUES(BUILD(op, "SequenceInsert", so_far, parts[i])));
  }
  const int count = (int)results.count - 1;
  if (op->status || !count) kiln_graph_truncate(op->graph, l->before);
  kiln_value **last = new_values(op, count);
  if (!op->status && count) {
    const kiln_outline nodes = {op->graph,      l->before, arguments.values,
                                results.values, count + 1, count + 1};
    const kiln_attr attrs[] = {outline(op, "body", nodes, &inputs), {0}};
    for (int i = 0; i < loop->stacked_count; i++)
      kiln_build_node(op, &kiln_op_sequence_construct, INT_ATTR("dtype", parts[i]->fact.type), NULL,
                      0, &inputs.values[first_list + (size_t)i], 1);
    kiln_build_node(op, &kiln_op_loop, attrs, inputs.values, (int)inputs.count, last, count);
  }
  if (op->status) return;
  for (int i = 0; i < loop->carried_count; i++)
    *outputs++ = l->carried[i].varies ? *last++ : l->carried[i].initial;
  const bool is_counted = is_true(loop->condition) && is_true(l->results[0]);
  for (int i = 0; i < loop->stacked_count; i++)
    *outputs++ = stack(op, *last++, &parts[i]->fact, is_counted ? loop->trip_count : NULL);
}

void kiln_build_loop(kiln_lowering *op, const kiln_loop *loop, kiln_value **outputs) {
  looping l = {loop, KILN_NEW(op->import->scratch, carried, (size_t)loop->carried_count),
               .arguments = new_values(op, loop->carried_count)};
  for (int i = 0; i < loop->carried_count; i++) {
    l.carried[i].initial = loop->initial[i];
    if (!loop->initial[i]) kiln_failed(op, kiln_invalid("carried value %d is left out", i));
  }
  if (enter(op)) build_body(op, &l);
  if (!op->status) build_loop_node(op, &l, outputs);
  op->import->depth--;
  give_placeholders(op, outputs, loop->carried_count + loop->stacked_count);
}
