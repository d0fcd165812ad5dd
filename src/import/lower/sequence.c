/* Sequences. PyTorch writes split, chunk, unbind, cat and stack with them, so while the length and
 * the positions are known they are lists that exist only at import. Otherwise they are nodes. */
#include <inttypes.h>

#include "import/lower/composite.h"

enum { MAX_ITEMS = 1 << 16 };

/* No value of a graph has this id. */
static const size_t SEQUENCE_ID = SIZE_MAX;

const kiln_sequence *kiln_sequence_of(const kiln_value *value) {
  return value && value->id == SEQUENCE_ID ? (const kiln_sequence *)value : NULL;
}

kiln_value *kiln_sequence_in_graph(kiln_lowering *op, kiln_value *value) {
  const kiln_sequence *list = kiln_sequence_of(value);
  if (list && list->whole)
    kiln_build_node(op, &kiln_op_split_to_sequence,
                    ATTRS(AS_INT("axis", list->axis), AS_INT("keepdims", 0)), &list->whole, 1,
                    &value, 1);
  else if (list)
    kiln_build_node(op, &kiln_op_sequence_construct, INT_ATTR("dtype", value->fact.type),
                    list->items, list->count, &value, 1);
  return value;
}

/* Leaves the node to the run. */
static void lower_as_node(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_attr *attrs = KILN_NEW(op->import->scratch, kiln_attr, node->attr_count + 1);
  for (size_t i = 0; i < node->attr_count; i++) attrs[i] = node->attrs[i];
  kiln_build_node(op, node->op->variant, attrs, node->inputs, node->input_count, node->outputs, 1);
}

/* Makes the node's output, and returns its items for the caller to fill; NULL on failure. */
static kiln_value **produce(kiln_lowering *op, kiln_type type, int64_t count) {
  kiln_import *import = op->import;
  if (count > MAX_ITEMS)
    kiln_failed(op, kiln_unsupported("a sequence of %" PRId64 " tensors is above the limit of %d",
                                     count, MAX_ITEMS));
  if (kiln_failed(op, kiln_import_spend(import, (size_t)count))) return NULL;
  kiln_sequence *sequence = KILN_NEW(import->scratch, kiln_sequence, 1);
  *sequence = (kiln_sequence){op->placeholder,
                              KILN_NEW(import->scratch, kiln_value *, (size_t)count), (int)count};
  sequence->value.id = SEQUENCE_ID;
  sequence->value.fact.type = type;
  sequence->value.fact.is_sequence = true;
  op->node.outputs[0] = &sequence->value;
  return sequence->items;
}

/* Input 0, if it is a list and the input `position` is known or left out. Otherwise NULL, and the
 * node is done. */
static const kiln_sequence *consume(kiln_lowering *op, int position) {
  for (int i = 0; i < op->node.input_count; i++)
    if (op->node.inputs[i] && (i ? !kiln_fact_is_tensor(&op->node.inputs[i]->fact)
                                 : !op->node.inputs[i]->fact.is_sequence))
      kiln_failed(op, kiln_invalid("expected input %d to be a %s", i, i ? "tensor" : "sequence"));
  const kiln_sequence *list = kiln_sequence_of(op->node.inputs[0]);
  const kiln_value *given = kiln_node_input(&op->node, position);
  if (op->status) return NULL;
  if (list && (!given || kiln_fact_ints(&given->fact, &(int64_t){0}, 1) == 1)) return list;
  lower_as_node(op);
  return NULL;
}

/* A position in [0, last], which is also the default; -1 on failure. */
static int read_position(kiln_lowering *op, int input, int count, int last) {
  int64_t position = last;
  const kiln_value *given = kiln_node_input(&op->node, input);
  if (given) kiln_fact_ints(&given->fact, &position, 1);
  if (position < -count || position > last)
    kiln_failed(op,
                kiln_invalid("position %" PRId64 " is outside a sequence of %d", position, count));
  return op->status ? -1 : (int)(position < 0 ? position + count : position);
}

static void lower_empty(kiln_lowering *op) {
  const int64_t type = kiln_attr_int(&op->node, "dtype", KILN_FLOAT32);
  if (type && (type < 0 || type > INT8_MAX || !kiln_type_size((kiln_type)type)))
    kiln_failed(op, kiln_unsupported("element type %" PRId64 " is not supported", type));
  if (!op->status) produce(op, (kiln_type)type, 0);
}

static void lower_construct(kiln_lowering *op) {
  kiln_value **items = produce(op, op->node.inputs[0]->fact.type, op->node.input_count);
  for (int i = 0; items && i < op->node.input_count; i++) items[i] = op->node.inputs[i];
}

/* The tensor whose places along `*axis` are the items of a sequence, or NULL. */
static kiln_value *whole_of(const kiln_value *sequence, int64_t *axis) {
  const kiln_sequence *list = kiln_sequence_of(sequence);
  const kiln_node *split = sequence->producer;
  if (split && split->op == &kiln_op_split_to_sequence && split->input_count == 1 &&
      !kiln_attr_int(split, "keepdims", 1)) {
    *axis = kiln_attr_int(split, "axis", 0);
    return split->inputs[0];
  }
  *axis = list ? list->axis : 0;
  return list ? list->whole : NULL;
}

static void lower_length(kiln_lowering *op) {
  int64_t axis;
  kiln_value *whole = whole_of(op->node.inputs[0], &axis);
  const kiln_sequence *list = whole ? NULL : consume(op, 1);
  if (whole) op->node.outputs[0] = BUILD(op, "Squeeze", kiln_build_size(op, whole, (int)axis));
  if (list) op->node.outputs[0] = kiln_graph_add_scalar(op->graph, KILN_INT64, list->count);
}

/* A loop that reads the rows of a tensor needs no sequence at all. */
static void lower_at(kiln_lowering *op) {
  int64_t axis;
  kiln_value *whole = whole_of(op->node.inputs[0], &axis), *position = op->node.inputs[1];
  if (whole && !(kiln_sequence_of(op->node.inputs[0]) && kiln_value_is_constant(position))) {
    if (position->fact.shape.rank != 0)
      position = BUILD(op, "Reshape", position, kiln_graph_add_ints(op->graph, NULL, 0));
    op->node.outputs[0] = BUILD_WITH(op, "Gather", INT_ATTR("axis", axis), whole, position);
    return;
  }
  const kiln_sequence *list = consume(op, 1);
  const int at = list ? read_position(op, 1, list->count, list->count - 1) : -1;
  if (at >= 0) op->node.outputs[0] = list->items[at];
}

static void lower_insert(kiln_lowering *op) {
  const kiln_sequence *list = consume(op, 2);
  const int at = list ? read_position(op, 2, list->count, list->count) : -1;
  kiln_value **items = at < 0 ? NULL : produce(op, op->node.inputs[1]->fact.type, list->count + 1);
  for (int i = 0; items && i <= list->count; i++)
    items[i] = i == at ? op->node.inputs[1] : list->items[i - (i > at)];
}

static void lower_erase(kiln_lowering *op) {
  const kiln_sequence *list = consume(op, 1);
  const int at = list ? read_position(op, 1, list->count, list->count - 1) : -1;
  kiln_value **items = at < 0 ? NULL : produce(op, list->value.fact.type, list->count - 1);
  for (int i = 0; items && i < list->count - 1; i++) items[i] = list->items[i + (i >= at)];
}

static void lower_concat(kiln_lowering *op) {
  const kiln_sequence *list = consume(op, 2);
  if (!list) return;
  op->node.outputs[0] = kiln_node_input(&op->node, 1);
  if (!list->count && op->node.outputs[0]) return;
  const int64_t axis = kiln_attr_int(&op->node, "axis", 0);
  kiln_value **parts =
      kiln_arena_copy(op->import->scratch, list->items, (size_t)list->count * sizeof *parts);
  if (kiln_attr_int(&op->node, "new_axis", 0))
    for (int i = 0; i < list->count; i++)
      parts[i] = BUILD(op, "Unsqueeze", parts[i], INTS(op, axis));
  op->node.outputs[0] = kiln_build(op, "Concat", INT_ATTR("axis", axis), parts, list->count);
}

/* The sizes of chunks of one length, of which the last may be shorter; NULL on failure. */
static kiln_value *chunk_sizes(kiln_lowering *op, kiln_dim size, const kiln_value *chunk) {
  int64_t length = 1;
  if (!kiln_dim_known(size) || (chunk && kiln_fact_ints(&chunk->fact, &length, 1) != 1))
    return NULL;
  if (length < 1)
    kiln_failed(op, kiln_invalid("split is %" PRId64 "; expected at least 1", length));
  if (op->status) return NULL;
  const size_t count = kiln_div_up((size_t)size.value, (size_t)length);
  if (count > MAX_ITEMS) return NULL;
  int64_t *sizes = KILN_NEW(op->import->scratch, int64_t, count);
  for (size_t i = 0; i < count; i++) sizes[i] = KILN_MIN(length, size.value - (int64_t)i * length);
  return kiln_graph_add_ints(op->graph, sizes, count);
}

static void lower_split(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *split = kiln_node_input(&op->node, 1), *sizes = split;
  int axis;
  if (x->fact.shape.rank == KILN_UNKNOWN_RANK ||
      (split && split->fact.shape.rank == KILN_UNKNOWN_RANK)) {
    lower_as_node(op);
    return;
  }
  if (!kiln_has_rank(op, x, "the input", 1, KILN_MAX_RANK) ||
      (split && !kiln_has_rank(op, split, "split", 0, 1)) ||
      kiln_failed(
          op, kiln_resolve_axis(kiln_attr_int(&op->node, "axis", 0), x->fact.shape.rank, &axis)))
    return;
  if (!split || split->fact.shape.rank == 0)
    sizes = chunk_sizes(op, x->fact.shape.dims[axis], split);
  if (!sizes || !kiln_shape_known(&sizes->fact.shape)) {
    lower_as_node(op);
    return;
  }
  const int64_t count = sizes->fact.shape.dims[0].value;
  kiln_value **items = produce(op, x->fact.type, count);
  if (!items || count == 0) return;
  kiln_value *const inputs[] = {x, kiln_build_cast(op, sizes, KILN_INT64)};
  kiln_build_many(op, "Split", INT_ATTR("axis", axis), inputs, 2, items, (int)count);
  if (split || kiln_attr_int(&op->node, "keepdims", 1)) return;
  for (int i = 0; i < count; i++) items[i] = BUILD(op, "Squeeze", items[i], INTS(op, axis));
  kiln_sequence *list = (kiln_sequence *)op->node.outputs[0];
  list->whole = x;
  list->axis = axis;
}

/* The variant is the operator that does the work in a run. */
#define OF_SEQUENCE(name, least, most, id, lower, ...)                       \
  {                                                                          \
    {name, least, most, .variant = &kiln_op_##id, __VA_ARGS__}, lower, name, \
        .takes_sequences = true                                              \
  }

const kiln_composite kiln_sequence_composites[] = {
    OF_SEQUENCE("ConcatFromSequence", 1, 2, concat_from_sequence, lower_concat,
                .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"new_axis", KILN_ATTR_INT})),
    OF_SEQUENCE("SequenceAt", 2, 2, sequence_at, lower_at),
    {{"SequenceConstruct", 1, KILN_VARIADIC}, lower_construct, "SequenceConstruct"},
    {{"SequenceEmpty", 0, 0, .attrs = KILN_ATTRS({"dtype", KILN_ATTR_INT})},
     lower_empty,
     "SequenceConstruct"},
    OF_SEQUENCE("SequenceErase", 1, 2, sequence_erase, lower_erase),
    OF_SEQUENCE("SequenceInsert", 2, 3, sequence_insert, lower_insert),
    OF_SEQUENCE("SequenceLength", 1, 1, sequence_length, lower_length),
    {{"SplitToSequence", 1, 2, .variant = &kiln_op_split_to_sequence,
      .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"keepdims", KILN_ATTR_INT})},
     lower_split,
     "Split SplitToSequence"},
    {{0}},
};
