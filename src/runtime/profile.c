#include <string.h>

#include "base/clock.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"
#include "runtime/claims.h"
#include "runtime/run.h"

static size_t count_inputs(const kiln_routines *routines) {
  size_t count = 0;
  for (size_t i = 0; i < routines->count; i++)
    for (const kiln_node *node = routines->list[i].graph->first; node; node = node->next)
      count += (size_t)node->input_count;
  return count;
}

kiln_status *kiln_profile_start(kiln_run *run) {
  const kiln_routines *routines = &run->model->routines;
  if (!run->layers)
    run->layers = kiln_arena_try_alloc(run->arena, routines->node_count, sizeof *run->layers);
  if (!run->feeders)
    run->feeders = kiln_arena_try_alloc(run->arena, count_inputs(routines), sizeof *run->feeders);
  run->feeder_count = 0;
  for (kiln_frame *frame = run->frames; frame < run->frames + routines->count; frame++) {
    const size_t count = frame->routine->graph->value_count;
    if (!frame->layers)
      frame->layers = kiln_arena_try_alloc(run->arena, count, sizeof *frame->layers);
    if (!frame->layers) return kiln_out_of_memory();
    memset(frame->layers, 0, count * sizeof *frame->layers);
  }
  return run->layers && run->feeders ? NULL : kiln_out_of_memory();
}

static const char *precision_of(kiln_type type) {
  switch (type) {
    case KILN_FLOAT16:
      return "f16";
    case KILN_BFLOAT16:
      return "bf16";
    case KILN_FLOAT32:
      return "f32";
    case KILN_FLOAT64:
      return "f64";
    default:
      return kiln_type_name(type);
  }
}

/* How much the step reads of an input: of a table, only the rows that it looks up. */
static uint64_t bytes_read(const kiln_plan_step *step, int input) {
  const kiln_node *node = step->node;
  const kiln_op *op = node->op;
  const kiln_view *view = &step->operands[input].view;
  const uint64_t written = kiln_view_bytes(&step->operands[node->input_count].view);
  if (op == &kiln_op_embeddings && input > 0) return input == 1 ? written : 0; /* for them all */
  if (input == 0 && (op == &kiln_op_gather || op == &kiln_op_gather_elements ||
                     op == &kiln_op_gather_nd || op == &kiln_op_slice))
    return written;
  if (op == &kiln_op_segment_reduce && input == KILN_SEGMENT_DATA &&
      node->input_count > KILN_SEGMENT_INDICES && node->inputs[KILN_SEGMENT_INDICES])
    return kiln_view_count(&step->operands[KILN_SEGMENT_INDICES].view) *
           kiln_view_span(view, 1, view->rank) * kiln_type_size(view->type);
  return kiln_view_bytes(view);
}

/* Whether its producer wrote this part of a concatenation straight into the whole. */
static bool is_in_place(const kiln_plan_step *step, int input) {
  const kiln_plan_operand *part = &step->operands[input];
  const kiln_plan_operand *whole = &step->operands[step->node->input_count];
  const size_t *columns = step->step.input_columns;
  return columns && part->base == whole->base &&
         part->offset == whole->offset + columns[input] * kiln_type_size(whole->view.type);
}

static void count_work(kiln_layer *layer, const kiln_plan_step *step) {
  const kiln_node *node = step->node;
  if (!step->step.phases[0].run) return;
  layer->multiply_adds += step->step.multiply_adds;
  layer->saved_multiply_adds += step->step.saved_multiply_adds;
  layer->bytes += step->step.added_weight_bytes;
  layer->weight_bytes += step->step.added_weight_bytes;
  for (int i = node->input_count; i < kiln_operand_count(node); i++)
    layer->bytes += kiln_view_bytes(&step->operands[i].view);
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i]) continue;
    const uint64_t read = bytes_read(step, i);
    if (is_in_place(step, i))
      layer->bytes -= read;
    else
      layer->bytes += read;
    if (node->inputs[i]->buffer && read == kiln_view_bytes(&step->operands[i].view))
      layer->weight_bytes += read;
  }
}

static void add_feeders(kiln_run *run, const kiln_node *node, kiln_layer *layer) {
  layer->feeders = run->feeders + run->feeder_count;
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *input = node->inputs[i];
    if (!input || input->buffer) continue;
    const kiln_frame *frame = input->producer ? run->frame : run->frame->outer;
    const kiln_node *feeder = input->producer ? input->producer : run->frame->routine->owner;
    const uint32_t number = feeder ? frame->layers[feeder->outputs[0]->id] : 0;
    if (!number) continue;
    run->feeders[run->feeder_count++] = number - 1;
    layer->feeder_count++;
  }
}

/* A node has one layer, however often it runs. */
static kiln_layer *layer_of(kiln_run *run, const kiln_node *node) {
  uint32_t *number = &run->frame->layers[node->outputs[0]->id];
  if (*number) return &run->layers[*number - 1];
  const kiln_node *owner = run->frame->routine->owner;
  kiln_layer *layer = &run->layers[run->layer_count++];
  *number = (uint32_t)run->layer_count;
  *layer = (kiln_layer){
      .name = node->name,
      .op = node->op->name,
      .sources = node->sources,
      .source_count = node->source_count,
      .provider = "kiln",
      .kernel = node->op == &kiln_op_loop || node->op == &kiln_op_if ? "control" : "sequence",
      .isa = "portable",
      .precision = precision_of(node->outputs[0]->fact.type),
      .within = owner ? owner->name : NULL};
  add_feeders(run, node, layer);
  return layer;
}

static void describe_output(kiln_layer *layer, const kiln_view *out) {
  layer->precision = precision_of(out->type);
  layer->rank = out->rank;
  memcpy(layer->shape, out->shape, sizeof layer->shape);
}

static void start_timing(kiln_run *run, kiln_layer *layer) {
  run->layer = layer;
  run->layer_start_ns = kiln_now_ns();
  if (!layer->calls++) layer->start_ns = run->layer_start_ns - run->start_ns;
}

void kiln_profile_step(kiln_run *run, const kiln_plan_step *step) {
  kiln_layer *layer = layer_of(run, step->node);
  const bool is_reference = strcmp(step->step.kernel, "reference") == 0;
  const bool is_kept = kiln_run_skips(run, step) && step->step.phases[0].run;
  layer->kernel = is_kept ? "kept" : step->step.kernel;
  layer->reason = is_kept ? NULL : step->step.reason;
  layer->isa = is_reference ? "portable" : run->model->context->kernels->name;
  /* That of bands is counted once they are all done. */
  if (!is_kept && run->stage != KILN_BANDING) count_work(layer, step);
  describe_output(layer, &step->operands[step->node->input_count].view);
  kiln_describe_claimed(&step->step, layer);
  start_timing(run, layer);
}

void kiln_profile_turn(kiln_run *run, const kiln_node *node) {
  start_timing(run, layer_of(run, node));
}

void kiln_profile_leave(kiln_run *run) {
  run->layer->duration_ns += kiln_now_ns() - run->layer_start_ns;
}

void kiln_profile_bands(kiln_run *run) {
  if (!run->layer_count) return;
  const kiln_plan *plan = run->frame->plan;
  for (const kiln_plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (!run->frame->layers[step->node->outputs[0]->id]) continue;
    kiln_layer *layer = layer_of(run, step->node);
    layer->multiply_adds = layer->saved_multiply_adds = layer->bytes = layer->weight_bytes = 0;
    count_work(layer, step);
    describe_output(layer, &step->operands[step->node->input_count].view);
  }
  /* The layers share the time of all bands as they shared the first one's. */
  kiln_layer *const layers = run->layers, *const end = layers + run->layer_count;
  const uint64_t start = layers->start_ns, span = end[-1].start_ns + end[-1].duration_ns - start;
  const double scale = (double)(kiln_now_ns() - run->start_ns - start) / (double)KILN_MAX(span, 1);
  for (kiln_layer *layer = layers; layer < end; layer++) {
    layer->start_ns = start + (uint64_t)((double)(layer->start_ns - start) * scale);
    layer->duration_ns = (uint64_t)((double)layer->duration_ns * scale);
  }
}

void kiln_profile_result(kiln_run *run, const kiln_node *node, const kiln_datum *result) {
  if (result && !result->is_sequence) describe_output(layer_of(run, node), &result->view);
}

const kiln_layer *kiln_run_layer(const kiln_run *run, size_t index) {
  return index < run->layer_count ? &run->layers[index] : NULL;
}
