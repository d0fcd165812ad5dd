/* The rules of sequences and optionals. They know what the items share, but not how many there are.
 */
#include <inttypes.h>

#include "graph/join.h"
#include "ops/control/control.h"
#include "ops/registry.h"

#define OPERATOR(text, least, most, rule, ...) \
  { text, least, most, .flags = KILN_CONTROL_FLAGS, .infer = rule, __VA_ARGS__ }

/* ---- Making sequences ---- */

static kiln_status *infer_empty(const kiln_infer *infer) {
  const int64_t type = kiln_attr_int(infer->node, "dtype", KILN_UNDEFINED);
  if (type != KILN_UNDEFINED && (type < 0 || type > INT8_MAX || !kiln_type_size((kiln_type)type)))
    return kiln_unsupported("element type %" PRId64 " is not supported", type);
  infer->out[0] =
      (kiln_fact){.type = (kiln_type)type, .shape.rank = KILN_UNKNOWN_RANK, .is_sequence = true};
  return NULL;
}

/* Makes the output hold for input `index` too. */
static kiln_status *admit(const kiln_infer *infer, int index) {
  if (!kiln_fact_is_tensor(infer->in[index]))
    return kiln_invalid("expected input %d to be a tensor", index);
  const kiln_fact one = kiln_sequence_fact(infer->in[index]);
  KILN_TRY_IN(kiln_fact_join(infer->arena, infer->symbols, infer->out, &one, infer->out),
              "the type of the items");
  return NULL;
}

static kiln_status *infer_construct(const kiln_infer *infer) {
  KILN_TRY(infer_empty(infer));
  for (int i = 0; i < infer->node->input_count; i++) KILN_TRY(admit(infer, i));
  return NULL;
}

static kiln_status *infer_reserve(const kiln_infer *infer) {
  KILN_TRY(kiln_check_integer(infer->in[0], "the count"));
  return infer_empty(infer);
}

static kiln_status *infer_split(const kiln_infer *infer) {
  const kiln_fact *split = kiln_infer_input(infer, 1);
  if (!kiln_fact_is_tensor(infer->in[0]) || (split && !kiln_fact_is_tensor(split)))
    return kiln_invalid("expected the inputs to be tensors");
  kiln_fact *item = KILN_NEW(infer->arena, kiln_fact, 1);
  *item = (kiln_fact){infer->in[0]->type, infer->in[0]->shape};
  kiln_shape *shape = &item->shape;
  if (shape->rank != KILN_UNKNOWN_RANK) {
    int axis;
    KILN_TRY(kiln_resolve_axis(kiln_attr_int(infer->node, "axis", 0), shape->rank, &axis));
    shape->dims[axis] = split ? kiln_dim_unknown(infer->symbols) : kiln_dim_of(1);
    if (!split && !kiln_attr_int(infer->node, "keepdims", 1))
      for (shape->rank--; axis < shape->rank; axis++) shape->dims[axis] = shape->dims[axis + 1];
  }
  infer->out[0] = kiln_sequence_fact(item);
  return NULL;
}

#define DTYPE .attrs = KILN_ATTRS({"dtype", KILN_ATTR_INT})
const kiln_op kiln_op_sequence_construct =
    OPERATOR("SequenceConstruct", 0, KILN_VARIADIC, infer_construct, DTYPE);
const kiln_op kiln_op_sequence_reserve = OPERATOR("SequenceReserve", 1, 1, infer_reserve, DTYPE);
const kiln_op kiln_op_split_to_sequence =
    OPERATOR("SplitToSequence", 1, 2, infer_split,
             .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"keepdims", KILN_ATTR_INT}));

/* ---- Reading and changing them ---- */

/* Starts the output as a copy of input 0. `position` is an input, which may be left out. */
static kiln_status *open_sequence(const kiln_infer *infer, int position) {
  if (!infer->in[0]->is_sequence) return kiln_invalid("expected input 0 to be a sequence");
  infer->out[0] = *infer->in[0];
  infer->out[0].is_optional = false;
  const kiln_fact *given = kiln_infer_input(infer, position);
  return given ? kiln_check_integer(given, "the position") : NULL;
}

static kiln_status *infer_erase(const kiln_infer *infer) { return open_sequence(infer, 1); }

static kiln_status *infer_insert(const kiln_infer *infer) {
  KILN_TRY(open_sequence(infer, 2));
  return admit(infer, 1);
}

static kiln_status *infer_replace(const kiln_infer *infer) {
  KILN_TRY(open_sequence(infer, 1));
  return admit(infer, 2);
}

static kiln_status *infer_at(const kiln_infer *infer) {
  KILN_TRY(open_sequence(infer, 1));
  infer->out[0] = kiln_item_fact(infer->symbols, infer->in[0]);
  return NULL;
}

static kiln_status *infer_length(const kiln_infer *infer) {
  KILN_TRY(open_sequence(infer, 1));
  infer->out[0] = (kiln_fact){KILN_INT64};
  return NULL;
}

static kiln_status *infer_concat(const kiln_infer *infer) {
  KILN_TRY(open_sequence(infer, 2));
  const kiln_fact *if_empty = kiln_infer_input(infer, 1);
  if (if_empty && !kiln_fact_is_tensor(if_empty))
    return kiln_invalid("expected input 1 to be a tensor");
  kiln_fact *out = infer->out;
  *out = kiln_item_fact(infer->symbols, infer->in[0]);
  kiln_shape *shape = &out->shape;
  if (shape->rank != KILN_UNKNOWN_RANK) {
    const bool stacks = kiln_attr_int(infer->node, "new_axis", 0);
    if (shape->rank + stacks > KILN_MAX_RANK)
      return kiln_unsupported("the result's rank is above the limit of %d", KILN_MAX_RANK);
    int axis;
    KILN_TRY(kiln_resolve_axis(kiln_attr_int(infer->node, "axis", 0), shape->rank + stacks, &axis));
    for (int i = stacks ? shape->rank++ : 0; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = kiln_dim_unknown(infer->symbols);
  }
  if (!if_empty || kiln_fact_covers(out, if_empty)) return NULL;
  return kiln_fact_join(infer->arena, infer->symbols, out, if_empty, out);
}

const kiln_op kiln_op_sequence_at = OPERATOR("SequenceAt", 2, 2, infer_at);
const kiln_op kiln_op_sequence_erase = OPERATOR("SequenceErase", 1, 2, infer_erase);
const kiln_op kiln_op_sequence_insert = OPERATOR("SequenceInsert", 2, 3, infer_insert);
const kiln_op kiln_op_sequence_length = OPERATOR("SequenceLength", 1, 1, infer_length);
const kiln_op kiln_op_sequence_replace =
    OPERATOR("SequenceReplace", 3, 3, infer_replace, .attrs = KILN_ATTRS({"grow", KILN_ATTR_INT}));
const kiln_op kiln_op_concat_from_sequence =
    OPERATOR("ConcatFromSequence", 1, 2, infer_concat,
             .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"new_axis", KILN_ATTR_INT}));

/* ---- Optionals ---- */

static kiln_status *infer_absent(const kiln_infer *infer) {
  KILN_TRY(infer_empty(infer));
  infer->out[0].is_optional = true;
  infer->out[0].is_sequence = kiln_attr_int(infer->node, "sequence", 0);
  return NULL;
}

static kiln_status *infer_has_element(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){KILN_BOOL};
  return NULL;
}

static kiln_status *infer_get_element(const kiln_infer *infer) {
  if (infer->in[0]->is_sequence) return open_sequence(infer, 1);
  infer->out[0] = kiln_item_fact(infer->symbols, infer->in[0]);
  return NULL;
}

const kiln_op kiln_op_optional_empty =
    OPERATOR("OptionalEmpty", 0, 0, infer_absent,
             .attrs = KILN_ATTRS({"dtype", KILN_ATTR_INT}, {"sequence", KILN_ATTR_INT}));
const kiln_op kiln_op_optional_has_element =
    OPERATOR("OptionalHasElement", 1, 1, infer_has_element);
const kiln_op kiln_op_optional_get_element =
    OPERATOR("OptionalGetElement", 1, 1, infer_get_element);
