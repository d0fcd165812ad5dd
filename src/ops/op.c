#include "ops/op.h"

#include <inttypes.h>
#include <string.h>

static kiln_status *in_node(kiln_status *status, const kiln_node *node) {
  return status ? kiln_status_wrap(status, "node '%s' (%s)", node->name, node->op->name) : NULL;
}

static kiln_status *check_arity(const kiln_node *node) {
  const kiln_op *op = node->op;
  if (node->input_count < op->min_inputs)
    return kiln_invalid("has %d inputs; expected at least %d", node->input_count, op->min_inputs);
  if (node->input_count > op->max_inputs)
    return kiln_invalid("has %d inputs; expected at most %d", node->input_count, op->max_inputs);
  const int required = op->max_inputs == KILN_VARIADIC ? node->input_count : op->min_inputs;
  for (int i = 0; i < required; i++)
    if (!node->inputs[i]) return kiln_invalid("input %d is required, but is left out", i);
  const int max_outputs = KILN_MAX(op->max_outputs, 1);
  if (node->output_count < 1 || node->output_count > max_outputs)
    return kiln_invalid("has %d outputs; expected at least 1 and at most %d", node->output_count,
                        max_outputs);
  return NULL;
}

static kiln_status *check_attr(const kiln_op *op, const kiln_attr *attr) {
  static const char *const kinds[] = {
      [KILN_ATTR_INT] = "an integer",          [KILN_ATTR_FLOAT] = "a float",
      [KILN_ATTR_STRING] = "a string",         [KILN_ATTR_INTS] = "a list of integers",
      [KILN_ATTR_FLOATS] = "a list of floats", [KILN_ATTR_DIMS] = "a list of sizes",
      [KILN_ATTR_TENSOR] = "a tensor",         [KILN_ATTR_GRAPH] = "a graph",
  };
  for (const kiln_attr_spec *spec = op->attrs; spec && spec->name; spec++) {
    if (strcmp(spec->name, attr->name) != 0) continue;
    if (spec->kind == attr->kind) return NULL;
    return kiln_invalid("attribute '%s' is %s; expected %s", attr->name, kinds[attr->kind],
                        kinds[spec->kind]);
  }
  return kiln_unsupported("attribute '%s' is not supported", attr->name);
}

kiln_status *kiln_node_check(const kiln_node *node) {
  kiln_status *status = check_arity(node);
  for (size_t i = 0; i < node->attr_count && !status; i++)
    status = check_attr(node->op, &node->attrs[i]);
  return in_node(status, node);
}

static kiln_status *check_output(const kiln_fact *fact) {
  const kiln_shape *shape = &fact->shape;
  if (shape->rank == KILN_UNKNOWN_RANK) return NULL;
  int64_t dims[KILN_MAX_RANK] = {0};
  for (int i = 0; i < KILN_MIN(shape->rank, KILN_MAX_RANK); i++) {
    if (kiln_dim_upper_bound(shape->dims[i]) < 0)
      return kiln_invalid("shape %s has a negative size", kiln_shape_label(shape).text);
    dims[i] = kiln_dim_known(shape->dims[i]) ? shape->dims[i].value : 1;
  }
  size_t bytes;
  return kiln_tensor_bytes(fact->type, dims, shape->rank, &bytes);
}

static kiln_status *ask_rule(const kiln_infer *infer) {
  const kiln_node *node = infer->node;
  for (int i = 0; i < node->output_count; i++) infer->out[i] = (kiln_fact){0};
  kiln_symbols_take_fault(infer->symbols);
  kiln_status *status = node->op->infer(infer);
  if (kiln_symbols_take_fault(infer->symbols) && !status)
    return kiln_invalid("a size overflows or is divided by zero");
  KILN_TRY(status);
  for (int i = 0; i < node->output_count; i++)
    KILN_TRY_IN(check_output(&infer->out[i]), "output %d", i);
  return NULL;
}

bool kiln_op_accepts_rank(const kiln_infer *infer, int rank) {
  const size_t count = (size_t)infer->node->input_count;
  const kiln_fact **in = kiln_arena_copy(infer->arena, infer->in, count * sizeof *in);
  for (size_t i = 0; i < count; i++) {
    if (!in[i] || in[i]->shape.rank != KILN_UNKNOWN_RANK) continue;
    if (in[i]->type == KILN_UNDEFINED) return false;
    kiln_fact guess = {in[i]->type, {rank}};
    for (int axis = 0; axis < rank; axis++)
      guess.shape.dims[axis] = kiln_dim_unknown(infer->symbols);
    in[i] = kiln_arena_copy(infer->arena, &guess, sizeof guess);
  }
  kiln_infer trial = *infer;
  trial.in = in;
  kiln_status *status = ask_rule(&trial);
  kiln_status_free(status);
  return !status;
}

/* The types of outputs do not depend on ranks, so any that the rule accepts will tell them. */
static void find_types(const kiln_infer *infer) {
  bool found = false;
  for (int rank = 0; rank <= KILN_MAX_RANK && !found; rank++)
    found = kiln_op_accepts_rank(infer, rank);
  for (int i = 0; i < infer->node->output_count; i++)
    infer->out[i] = (kiln_fact){found ? infer->out[i].type : KILN_UNDEFINED, {KILN_UNKNOWN_RANK}};
}

static kiln_status *run_rule(const kiln_infer *infer) {
  const kiln_node *node = infer->node;
  bool ranked = true;
  for (int i = 0; i < node->input_count; i++) {
    const kiln_fact *in = infer->in[i];
    if (!in || in->shape.rank != KILN_UNKNOWN_RANK) continue;
    if (!kiln_fact_is_tensor(in) && !(node->op->flags & KILN_OP_DYNAMIC))
      return kiln_invalid("input %d is %s; expected a tensor", i,
                          in->is_sequence ? "a sequence" : "an optional");
    ranked = false;
  }
  if (ranked || node->op->flags & KILN_OP_ANY_RANK) return ask_rule(infer);
  find_types(infer);
  return NULL;
}

kiln_status *kiln_op_infer(const kiln_infer *infer) {
  return in_node(run_rule(infer), infer->node);
}

kiln_status *kiln_node_infer(kiln_node *node) {
  KILN_TRY(kiln_node_check(node));
  kiln_arena *arena = node->graph->arena;
  /* Passes infer nodes again and again, so the common sizes take nothing from the arena. */
  const kiln_fact *few_in[8];
  kiln_fact few_out[4];
  const size_t inputs = (size_t)node->input_count, outputs = (size_t)node->output_count;
  const kiln_fact **in =
      inputs <= KILN_COUNT(few_in) ? few_in : KILN_NEW(arena, const kiln_fact *, inputs);
  kiln_fact *out = outputs <= KILN_COUNT(few_out) ? few_out : KILN_NEW(arena, kiln_fact, outputs);
  for (size_t i = 0; i < inputs; i++) in[i] = node->inputs[i] ? &node->inputs[i]->fact : NULL;
  KILN_TRY(kiln_op_infer(&(kiln_infer){
      .node = node, .arena = arena, .symbols = node->graph->symbols, .in = in, .out = out}));
  for (size_t i = 0; i < outputs; i++) node->outputs[i]->fact = out[i];
  return NULL;
}

kiln_status *kiln_resolve_axis(int64_t axis, int rank, int *out) {
  *out = 0;
  if (axis < -rank || axis >= rank)
    return kiln_invalid("axis %" PRId64 " is out of range for rank %d", axis, rank);
  *out = (int)(axis < 0 ? axis + rank : axis);
  return NULL;
}
