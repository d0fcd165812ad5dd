/* Sequences as PyTorch writes split, chunk, unbind, cat and stack: lists that exist only at import.
 */
#include <inttypes.h>

#include "import/lower/composite.h"

enum { MAX_ITEMS = 1 << 16 };

/* No value of a graph has this id. */
static const size_t SEQUENCE_ID = SIZE_MAX;

const kiln_sequence *kiln_sequence_of(const kiln_value *value) {
  return value && value->id == SEQUENCE_ID ? (const kiln_sequence *)value : NULL;
}

/* Makes the node's output, and returns its items for the caller to fill; NULL on failure. */
static kiln_value **produce(kiln_lowering *op, int64_t count) {
  kiln_import *import = op->import;
  if (count > MAX_ITEMS)
    kiln_failed(op, kiln_unsupported("a sequence of %" PRId64 " tensors is above the limit of %d",
                                     count, MAX_ITEMS));
  if (kiln_failed(op, kiln_import_spend(import, (size_t)count))) return NULL;
  kiln_sequence *sequence = KILN_NEW(import->scratch, kiln_sequence, 1);
  *sequence = (kiln_sequence){op->placeholder,
                              KILN_NEW(import->scratch, kiln_value *, (size_t)count), (int)count};
  sequence->value.id = SEQUENCE_ID;
  op->node.outputs[0] = &sequence->value;
  return sequence->items;
}

/* Input 0, which must be the node's only sequence; NULL on failure. */
static const kiln_sequence *consume(kiln_lowering *op) {
  for (int i = 0; i < op->node.input_count; i++)
    if ((i == 0) != (kiln_sequence_of(op->node.inputs[i]) != NULL))
      kiln_failed(op, kiln_invalid("expected input %d to be a %s", i, i ? "tensor" : "sequence"));
  return op->status ? NULL : kiln_sequence_of(op->node.inputs[0]);
}

/* A position in [0, last], which is also the default; -1 on failure. */
static int read_position(kiln_lowering *op, int input, int count, int last) {
  int64_t position = last;
  const kiln_value *given = kiln_node_input(&op->node, input);
  if (given && kiln_fact_ints(&given->fact, &position, 1) != 1)
    kiln_failed(op, kiln_unsupported("a position in a sequence must be a constant"));
  else if (position < -count || position > last)
    kiln_failed(op,
                kiln_invalid("position %" PRId64 " is outside a sequence of %d", position, count));
  return op->status ? -1 : (int)(position < 0 ? position + count : position);
}

static void lower_construct(kiln_lowering *op) {
  kiln_value **items = produce(op, op->node.input_count);
  for (int i = 0; items && i < op->node.input_count; i++) items[i] = op->node.inputs[i];
}

static void lower_length(kiln_lowering *op) {
  const kiln_sequence *list = consume(op);
  if (list) op->node.outputs[0] = kiln_graph_add_scalar(op->graph, KILN_INT64, list->count);
}

static void lower_at(kiln_lowering *op) {
  const kiln_sequence *list = consume(op);
  const int at = list ? read_position(op, 1, list->count, list->count - 1) : -1;
  if (at >= 0) op->node.outputs[0] = list->items[at];
}

static void lower_insert(kiln_lowering *op) {
  const kiln_sequence *list = consume(op);
  const int at = list ? read_position(op, 2, list->count, list->count) : -1;
  kiln_value **items = at < 0 ? NULL : produce(op, list->count + 1);
  for (int i = 0; items && i <= list->count; i++)
    items[i] = i == at ? op->node.inputs[1] : list->items[i - (i > at)];
}

static void lower_erase(kiln_lowering *op) {
  const kiln_sequence *list = consume(op);
  const int at = list ? read_position(op, 1, list->count, list->count - 1) : -1;
  kiln_value **items = at < 0 ? NULL : produce(op, list->count - 1);
  for (int i = 0; items && i < list->count - 1; i++) items[i] = list->items[i + (i >= at)];
}

static void lower_concat(kiln_lowering *op) {
  const kiln_sequence *list = consume(op);
  if (!list) return;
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
  if (!kiln_has_rank(op, x, "the input", 1, KILN_MAX_RANK) ||
      (split && !kiln_has_rank(op, split, "split", 0, 1)) ||
      kiln_failed(
          op, kiln_resolve_axis(kiln_attr_int(&op->node, "axis", 0), x->fact.shape.rank, &axis)))
    return;
  if (!split || split->fact.shape.rank == 0)
    sizes = chunk_sizes(op, x->fact.shape.dims[axis], split);
  if (!sizes || !kiln_shape_known(&sizes->fact.shape)) {
    kiln_failed(op, kiln_unsupported(
                        "the number of parts must be known when the model loads, and at most %d",
                        MAX_ITEMS));
    return;
  }
  const int64_t count = sizes->fact.shape.dims[0].value;
  kiln_value **items = produce(op, count);
  if (!items || count == 0) return;
  kiln_value *const inputs[] = {x, kiln_build_cast(op, sizes, KILN_INT64)};
  kiln_build_many(op, "Split", INT_ATTR("axis", axis), inputs, 2, items, (int)count);
  if (split || kiln_attr_int(&op->node, "keepdims", 1)) return;
  for (int i = 0; i < count; i++) items[i] = BUILD(op, "Squeeze", items[i], INTS(op, axis));
}

const kiln_composite kiln_sequence_composites[] = {
    {{"ConcatFromSequence", 1, 1,
      .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"new_axis", KILN_ATTR_INT})},
     lower_concat,
     "Concat",
     .takes_sequences = true},
    {{"SequenceAt", 2, 2}, lower_at, "", .takes_sequences = true},
    {{"SequenceConstruct", 1, KILN_VARIADIC}, lower_construct, ""},
    {{"SequenceEmpty", 0, 0, .attrs = KILN_ATTRS({"dtype", KILN_ATTR_INT})}, lower_construct, ""},
    {{"SequenceErase", 1, 2}, lower_erase, "", .takes_sequences = true},
    {{"SequenceInsert", 2, 3}, lower_insert, "", .takes_sequences = true},
    {{"SequenceLength", 1, 1}, lower_length, "", .takes_sequences = true},
    {{"SplitToSequence", 1, 2,
      .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"keepdims", KILN_ATTR_INT})},
     lower_split,
     "Split"},
    {{0}},
};
