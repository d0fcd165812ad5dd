/* Turns: into and out of branches and loops, and the operators of sequences. */
#include "ops/control/control.h"

#include "ops/registry.h"
#include "runtime/run.h"
#include "runtime/sequence.h"

static kiln_register *register_of(const kiln_frame *frame, const kiln_value *value) {
  return &frame->registers[value->id];
}

static kiln_register share(const kiln_register *place) {
  return (kiln_register){kiln_datum_retain(place->held), place->certainty};
}

static const kiln_turn_node *turn_of(const kiln_frame *frame) {
  return &frame->plan->turns[frame->next_turn];
}

static void start_frame(kiln_run *run, kiln_frame *frame) {
  frame->plan = NULL;
  frame->stretch_count = 0;
  run->frame = frame;
  run->stage = KILN_PLANNING;
}

kiln_status *kiln_run_enter_graph(kiln_run *run) {
  const kiln_port *ports = run->model->graph->inputs;
  start_frame(run, run->frames);
  for (size_t i = 0; i < run->model->graph->input_count; i++) {
    kiln_input *input = &run->inputs[i];
    const kiln_fact *fact = &ports[i].value->fact;
    kiln_register *place = register_of(run->frame, ports[i].value);
    if (!input->is_given && fact->is_optional) continue;
    if (fact->is_sequence) {
      KILN_TRY(kiln_datum_sequence(&run->workspace->stock, input->item_count, &place->held));
    } else {
      *place = kiln_input_register(input);
      kiln_datum_retain(place->held);
    }
  }
  for (size_t i = 0; i < run->item_count; i++) {
    kiln_item *item = (kiln_item *)run->items.data + i;
    const kiln_datum *sequence = register_of(run->frame, ports[item->port].value)->held;
    kiln_datum_items(sequence)[item->position] = kiln_datum_retain(&item->tensor);
  }
  return NULL;
}

/* Lets go of the inputs before `end` that the frame's turn is the last to read. */
static void spend_inputs(kiln_run *run, const kiln_frame *frame, int end) {
  const kiln_turn_node *turn = turn_of(frame);
  for (int i = 0; i < end; i++)
    if (turn->node->inputs[i] && turn->ends[i])
      kiln_run_drop(run, register_of(frame, turn->node->inputs[i]));
}

static void end_turn(kiln_run *run, kiln_frame *frame) {
  const kiln_turn_node *turn = turn_of(frame);
  const kiln_node *node = turn->node;
  run->frame = frame;
  run->stage = KILN_TURNING;
  if (run->profile) kiln_profile_result(run, node, register_of(frame, node->outputs[0])->held);
  spend_inputs(run, frame, node->input_count);
  for (int i = 0; i < node->output_count; i++)
    if (turn->ends[node->input_count + i]) kiln_run_drop(run, register_of(frame, node->outputs[i]));
  frame->next_turn++;
}

/* Gives the body its captures. */
static void enter_body(kiln_run *run, kiln_frame *outer, const kiln_body *body) {
  kiln_frame *inner = &run->frames[body->graph->number];
  kiln_value *const *from = turn_of(outer)->node->inputs + body->first_input;
  for (size_t i = (size_t)body->first_capture; i < body->graph->input_count; i++)
    *register_of(inner, body->graph->inputs[i].value) = share(register_of(outer, from[i]));
  inner->outer = outer;
  start_frame(run, inner);
}

static kiln_status *read_input(const kiln_frame *frame, int index, const char *name, int64_t *out) {
  return kiln_datum_read(register_of(frame, turn_of(frame)->node->inputs[index])->held, name, out);
}

static kiln_status *start_branch(kiln_run *run, kiln_frame *frame, const kiln_node *node) {
  int64_t holds;
  KILN_TRY(read_input(frame, 0, "the condition", &holds));
  const int index = holds ? KILN_THEN : KILN_ELSE;
  const kiln_body body = kiln_body_of(node, index);
  if (!body.graph) return kiln_invalid("%s", kiln_attr_string(node, kiln_branch_errors[index], ""));
  enter_body(run, frame, &body);
  spend_inputs(run, frame, node->input_count);
  return NULL;
}

/* Between iterations, the carried values are the node's outputs. */
static kiln_status *iterate(kiln_run *run, kiln_frame *outer, bool goes_on) {
  const kiln_node *node = turn_of(outer)->node;
  if (!goes_on || outer->iteration >= outer->trip_count) {
    end_turn(run, outer);
    return NULL;
  }
  const kiln_body body = kiln_body_of(node, 0);
  enter_body(run, outer, &body);
  for (int i = 0; i < node->output_count; i++) {
    kiln_register *carried = register_of(outer, node->outputs[i]);
    /* Plans must not depend on contents that change with each iteration. */
    *register_of(run->frame, body.graph->inputs[1 + i].value) = (kiln_register){carried->held};
    *carried = (kiln_register){0};
  }
  const kiln_value *counter = body.graph->inputs[0].value;
  const int64_t iteration = outer->iteration++;
  if (!counter->use_count) return NULL;
  return kiln_datum_integer(&run->workspace->stock, KILN_INT64, iteration,
                            &register_of(run->frame, counter)->held);
}

static kiln_status *start_loop(kiln_run *run, kiln_frame *frame, const kiln_node *node) {
  int64_t holds;
  KILN_TRY(read_input(frame, KILN_LOOP_TRIP_COUNT, "the trip count", &frame->trip_count));
  KILN_TRY(read_input(frame, KILN_LOOP_CONDITION, "the condition", &holds));
  frame->iteration = 0;
  for (int i = 0; i < node->output_count; i++)
    *register_of(frame, node->outputs[i]) =
        share(register_of(frame, node->inputs[KILN_LOOP_INITIAL + i]));
  spend_inputs(run, frame, KILN_LOOP_INITIAL + node->output_count);
  return iterate(run, frame, holds);
}

kiln_status *kiln_run_leave_body(kiln_run *run) {
  kiln_frame *inner = run->frame, *outer = inner->outer;
  const kiln_graph *graph = inner->routine->graph;
  const kiln_node *node = inner->routine->owner;
  const bool is_loop = node->op == &kiln_op_loop;
  int64_t holds = 0;
  if (is_loop)
    KILN_TRY(kiln_datum_read(register_of(inner, graph->outputs[0].value)->held, "the condition",
                             &holds));
  for (int i = 0; i < node->output_count; i++)
    *register_of(outer, node->outputs[i]) =
        share(register_of(inner, graph->outputs[is_loop + i].value));
  for (size_t i = 0; i < graph->output_count; i++)
    kiln_run_drop(run, register_of(inner, graph->outputs[i].value));
  return iterate(run, outer, holds);
}

static kiln_status *run_sequence_node(kiln_run *run, kiln_frame *frame, const kiln_node *node) {
  kiln_stock *stock = &run->workspace->stock;
  for (int i = 0; i < node->input_count; i++)
    run->operands[i] = node->inputs[i] ? share(register_of(frame, node->inputs[i])).held : NULL;
  spend_inputs(run, frame, node->input_count);
  kiln_status *status = kiln_run_sequence_node(stock, node, run->operands,
                                               &register_of(frame, node->outputs[0])->held);
  for (int i = 0; i < node->input_count; i++) kiln_datum_release(stock, run->operands[i]);
  if (!status) end_turn(run, frame);
  return status;
}

kiln_status *kiln_run_take_turn(kiln_run *run) {
  kiln_frame *frame = run->frame;
  const kiln_node *node = turn_of(frame)->node;
  if (run->profile) kiln_profile_turn(run, node);
  kiln_status *status = node->op == &kiln_op_if     ? start_branch(run, frame, node)
                        : node->op == &kiln_op_loop ? start_loop(run, frame, node)
                                                    : run_sequence_node(run, frame, node);
  if (run->profile) kiln_profile_leave(run);
  return status && run->frame == frame ? kiln_blame_node(status, node) : status;
}

kiln_status *kiln_run_blame_bodies(const kiln_run *run, kiln_status *status) {
  for (const kiln_frame *frame = run->frame; frame && frame->outer; frame = frame->outer)
    status = kiln_blame_node(status, frame->routine->owner);
  return status;
}
