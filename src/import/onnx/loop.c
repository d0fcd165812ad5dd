/* Loop, and the operators that are loops over tensors and sequences. */
#include <inttypes.h>

#include "import/lower/control.h"
#include "import/onnx/node.h"

static kiln_value **new_values(kiln_lowering *op, int count) {
  return KILN_NEW(op->import->scratch, kiln_value *, (size_t)count);
}

/* NULL on failure. */
static const onnx_graph *find_body(kiln_lowering *op, int inputs, int least_outputs) {
  const onnx_graph *body = kiln_onnx_find_graph(op, "body");
  if (!body || inputs < 0 || body->n_input != (size_t)inputs ||
      body->n_output < (size_t)least_outputs)
    kiln_failed(op, kiln_invalid("expected a body with %d inputs and at least %d outputs", inputs,
                                 least_outputs));
  return op->status ? NULL : body;
}

/* The node may name fewer outputs than the loop has. */
static void build_loop(kiln_lowering *op, const kiln_loop *loop) {
  kiln_value **outputs = new_values(op, loop->carried_count + loop->stacked_count);
  kiln_build_loop(op, loop, outputs);
  for (int i = 0; i < op->node.output_count; i++) op->node.outputs[i] = outputs[i];
}

static void inline_body(kiln_lowering *op, const onnx_graph *body, kiln_value *iteration,
                        kiln_value **arguments, kiln_value **results, int count) {
  kiln_onnx_scope *scope = kiln_onnx_scope_of(op);
  const kiln_onnx_turn turn = {iteration, scope->turn};
  scope->turn = &turn;
  kiln_onnx_inline_graph(op, body, arguments, results, count);
  scope->turn = turn.outer;
}

/* ---- Loop ---- */

static void build_iteration(kiln_lowering *op, void *user, kiln_value *iteration,
                            kiln_value *const *carried, kiln_value **results) {
  const onnx_graph *body = user;
  kiln_value **arguments = new_values(op, (int)body->n_input);
  arguments[0] = iteration;
  arguments[1] = kiln_graph_add_scalar(op->graph, KILN_BOOL, 1);
  for (size_t i = 2; i < body->n_input; i++) arguments[i] = carried[i - 2];
  inline_body(op, body, iteration, arguments, results, (int)body->n_output);
}

static void lower_loop(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  const int carried = KILN_MAX(node->input_count - 2, 0);
  const onnx_graph *body = find_body(op, 2 + carried, 1 + KILN_MAX(carried, node->output_count));
  if (body)
    build_loop(op, &(kiln_loop){kiln_node_input(node, 0), kiln_node_input(node, 1),
                                node->inputs + 2, carried, (int)body->n_output - 1 - carried,
                                build_iteration, (void *)body});
}

/* ---- Scan ---- */

typedef struct scan {
  const onnx_graph *body;
  int state_count, input_count;
  const char *directions; /* the attribute */
  kiln_value *const *states, *const *inputs;
  kiln_value *length;
} scan;

static int64_t listed(const kiln_lowering *op, const char *name, int index) {
  size_t count;
  const int64_t *items = kiln_attr_ints(&op->node, name, &count);
  return (size_t)index < count ? items[index] : 0;
}

static void check_list(kiln_lowering *op, const char *name, int expected) {
  size_t count;
  if (kiln_attr_ints(&op->node, name, &count) && count != (size_t)expected)
    kiln_failed(op, kiln_invalid("'%s' has %zu items; expected %d", name, count, expected));
}

static kiln_value *integer(kiln_lowering *op, int64_t value) {
  return kiln_graph_add_scalar(op->graph, KILN_INT64, (double)value);
}

static kiln_value *size_of(kiln_lowering *op, kiln_value *x, int64_t axis) {
  return BUILD(op, "Gather", BUILD(op, "Shape", x), integer(op, axis));
}

/* So that reading past the end of the shorter input fails. */
static kiln_value *longer(kiln_lowering *op, kiln_value *first, kiln_value *other) {
  return BUILD(op, "Max", first, other);
}

static void build_step(kiln_lowering *op, void *user, kiln_value *iteration,
                       kiln_value *const *carried, kiln_value **results) {
  const scan *s = user;
  kiln_value **arguments = new_values(op, (int)s->body->n_input);
  for (int i = 0; i < s->state_count; i++) arguments[i] = carried[i];
  for (int i = 0; i < s->input_count; i++) {
    kiln_value *place = iteration;
    if (listed(op, s->directions, i))
      place = BUILD(op, "Sub", BUILD(op, "Sub", s->length, integer(op, 1)), iteration);
    arguments[s->state_count + i] = BUILD_WITH(
        op, "Gather", INT_ATTR("axis", listed(op, "scan_input_axes", i)), s->inputs[i], place);
  }
  inline_body(op, s->body, iteration, arguments, results + 1, (int)s->body->n_output);
}

static void build_scan(kiln_lowering *op, scan *s, kiln_value **outputs) {
  const int stacked = (int)s->body->n_output - s->state_count;
  kiln_build_loop(op,
                  &(kiln_loop){s->length, NULL, s->states, s->state_count, stacked, build_step, s},
                  outputs);
}

static kiln_value *orient(kiln_lowering *op, kiln_value *y, int index) {
  if (listed(op, "scan_output_directions", index)) y = kiln_build_reversed(op, y, 0);
  const int64_t wanted = listed(op, "scan_output_axes", index);
  int axis;
  if (!wanted || !kiln_has_rank(op, y, "a scan output", 1, KILN_MAX_RANK) ||
      kiln_failed(op, kiln_resolve_axis(wanted, y->fact.shape.rank, &axis)))
    return y;
  int64_t order[KILN_MAX_RANK];
  for (int i = 0; i < y->fact.shape.rank; i++) order[i] = i < axis ? i + 1 : i == axis ? 0 : i;
  return kiln_build_transpose(op, y, order, y->fact.shape.rank);
}

static kiln_value *common_length(kiln_lowering *op, kiln_value *const *inputs, int count,
                                 bool batched) {
  kiln_value *length = size_of(op, inputs[0], batched ? 1 : listed(op, "scan_input_axes", 0));
  for (int i = 1; i < count; i++)
    length =
        longer(op, length, size_of(op, inputs[i], batched ? 1 : listed(op, "scan_input_axes", i)));
  return length;
}

/* At opset 8 every tensor has a batch first, and each row has its own length. */
static void build_row(kiln_lowering *op, void *user, kiln_value *row, kiln_value *const *carried,
                      kiln_value **results) {
  (void)carried;
  const scan *all = user;
  scan s = *all;
  kiln_value **rows = new_values(op, s.state_count + s.input_count), *lengths = op->node.inputs[0];
  for (int i = 0; i < s.state_count + s.input_count; i++)
    rows[i] = BUILD(op, "Gather", all->states[i], row);
  s.states = rows;
  s.inputs = rows + s.state_count;
  if (lengths) s.length = BUILD(op, "Gather", lengths, row);
  build_scan(op, &s, results + 1);
  if (!lengths) return;
  kiln_value *missing = RESHAPE(op, BUILD(op, "Sub", all->length, s.length), INTS(op, 1));
  kiln_value *pads = CONCAT(op, 0, INTS(op, 0), missing);
  for (int i = s.state_count; i < (int)s.body->n_output; i++)
    results[1 + i] = BUILD(op, "Pad", results[1 + i], pads, NULL, INTS(op, 0));
}

static void lower_scan(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  const bool batched = kiln_onnx_scope_of(op)->opset < 9;
  const int given = node->input_count - batched;
  const int64_t scanned = kiln_attr_int(node, "num_scan_inputs", 0);
  if (scanned < 1 || scanned > given)
    kiln_failed(op,
                kiln_invalid("num_scan_inputs is %" PRId64 "; expected 1 to %d", scanned, given));
  for (int i = batched; i < node->input_count; i++)
    if (!node->inputs[i]) kiln_failed(op, kiln_invalid("input %d is required, but is left out", i));
  if (op->status) return;
  scan s = {.state_count = given - (int)scanned,
            .input_count = (int)scanned,
            .directions = batched ? "directions" : "scan_input_directions",
            .states = node->inputs + batched};
  s.inputs = s.states + s.state_count;
  s.body = find_body(op, given, KILN_MAX(s.state_count, node->output_count));
  if (!s.body) return;
  const int count = (int)s.body->n_output;
  check_list(op, s.directions, s.input_count);
  check_list(op, "scan_input_axes", s.input_count);
  check_list(op, "scan_output_axes", count - s.state_count);
  check_list(op, "scan_output_directions", count - s.state_count);
  s.length = common_length(op, s.inputs, s.input_count, batched);
  if (batched) {
    build_loop(op, &(kiln_loop){size_of(op, s.inputs[0], 0), .stacked_count = count,
                                .build = build_row, .user = &s});
    return;
  }
  kiln_value **outputs = new_values(op, count);
  build_scan(op, &s, outputs);
  for (int i = 0; i < node->output_count; i++)
    node->outputs[i] = i < s.state_count ? outputs[i] : orient(op, outputs[i], i - s.state_count);
}

/* ---- SequenceMap ---- */

static void build_item(kiln_lowering *op, void *user, kiln_value *iteration,
                       kiln_value *const *carried, kiln_value **results) {
  const onnx_graph *body = user;
  kiln_value **arguments = new_values(op, op->node.input_count);
  for (int i = 0; i < op->node.input_count; i++) {
    kiln_value *x = op->node.inputs[i];
    arguments[i] = x->fact.is_sequence ? BUILD(op, "SequenceAt", x, iteration) : x;
  }
  inline_body(op, body, iteration, arguments, ++results, op->node.output_count);
  for (int i = 0; i < op->node.output_count && !op->status; i++)
    results[i] = BUILD(op, "SequenceInsert", carried[i], results[i]);
}

static void lower_sequence_map(kiln_lowering *op) {
  kiln_node *node = &op->node;
  const onnx_graph *body = find_body(op, node->input_count, node->output_count);
  if (!body) return;
  kiln_value *length = BUILD(op, "SequenceLength", node->inputs[0]);
  for (int i = 0; i < node->input_count; i++) {
    node->inputs[i] = kiln_sequence_in_graph(op, node->inputs[i]);
    if (i && node->inputs[i]->fact.is_sequence)
      length = longer(op, length, BUILD(op, "SequenceLength", node->inputs[i]));
  }
  kiln_value **empty = new_values(op, node->output_count);
  for (int i = 0; i < node->output_count; i++)
    empty[i] = kiln_build(op, "SequenceEmpty", INT_ATTR("dtype", KILN_UNDEFINED), NULL, 0);
  build_loop(op,
             &(kiln_loop){length, NULL, empty, node->output_count, 0, build_item, (void *)body});
}

#define BODY \
  { "body", KILN_ATTR_GRAPH }
const kiln_composite kiln_onnx_loop_lowerings[] = {
    {{"Loop", 0, KILN_VARIADIC - 1, KILN_VARIADIC, .attrs = KILN_ATTRS(BODY)},
     lower_loop,
     "Loop",
     .takes_sequences = true},
    {{"Scan", 0, KILN_VARIADIC - 1, KILN_VARIADIC,
      .attrs = KILN_ATTRS(
          BODY, {"num_scan_inputs", KILN_ATTR_INT}, {"directions", KILN_ATTR_INTS},
          {"scan_input_axes", KILN_ATTR_INTS}, {"scan_input_directions", KILN_ATTR_INTS},
          {"scan_output_axes", KILN_ATTR_INTS}, {"scan_output_directions", KILN_ATTR_INTS})},
     lower_scan,
     "Loop Gather"},
    {{"SequenceMap", 1, KILN_VARIADIC, KILN_VARIADIC, .attrs = KILN_ATTRS(BODY)},
     lower_sequence_map,
     "Loop",
     .takes_sequences = true},
    {{0}},
};
