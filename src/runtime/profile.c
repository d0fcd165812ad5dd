#include <string.h>

#include "base/clock.h"
#include "ops/registry.h"
#include "runtime/run.h"

kiln_status *kiln_profile_start(kiln_run *run) {
  const kiln_routines *routines = &run->model->routines;
  if (!run->layers)
    run->layers = kiln_arena_try_alloc(run->arena, routines->node_count, sizeof *run->layers);
  for (kiln_frame *frame = run->frames; frame < run->frames + routines->count; frame++) {
    const size_t count = frame->routine->graph->value_count;
    if (!frame->layers)
      frame->layers = kiln_arena_try_alloc(run->arena, count, sizeof *frame->layers);
    if (!frame->layers) return kiln_out_of_memory();
    memset(frame->layers, 0, count * sizeof *frame->layers);
  }
  return run->layers ? NULL : kiln_out_of_memory();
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

/* These read only as much of input 0 as they write, however large it is. */
static bool only_picks(const kiln_op *op) {
  return op == &kiln_op_gather || op == &kiln_op_gather_elements || op == &kiln_op_gather_nd ||
         op == &kiln_op_slice;
}

static uint64_t bytes_touched(const kiln_plan_step *step) {
  const kiln_node *node = step->node;
  if (!step->step.phases[0].run) return 0;
  uint64_t bytes =
      kiln_view_bytes(&step->operands[only_picks(node->op) ? node->input_count : 0].view);
  for (int i = 1; i < kiln_operand_count(node); i++)
    bytes += kiln_view_bytes(&step->operands[i].view);
  return bytes;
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

void kiln_profile_step(kiln_run *run) {
  const kiln_plan_step *step = run->step;
  kiln_layer *layer = layer_of(run, step->node);
  const bool is_reference = strcmp(step->step.kernel, "reference") == 0;
  const bool is_kept = kiln_run_skips(run, step) && step->step.phases[0].run;
  layer->kernel = is_kept ? "kept" : step->step.kernel;
  layer->reason = is_kept ? NULL : step->step.reason;
  layer->isa = is_reference ? "portable" : run->model->context->kernels->name;
  layer->multiply_adds += is_kept ? 0 : step->step.multiply_adds;
  layer->bytes += is_kept ? 0 : bytes_touched(step);
  describe_output(layer, &step->operands[step->node->input_count].view);
  start_timing(run, layer);
}

void kiln_profile_turn(kiln_run *run, const kiln_node *node) {
  start_timing(run, layer_of(run, node));
}

void kiln_profile_leave(kiln_run *run) {
  run->layer->duration_ns += kiln_now_ns() - run->layer_start_ns;
}

void kiln_profile_result(kiln_run *run, const kiln_node *node, const kiln_datum *result) {
  if (result && !result->is_sequence) describe_output(layer_of(run, node), &result->view);
}

const kiln_layer *kiln_run_layer(const kiln_run *run, size_t index) {
  return index < run->layer_count ? &run->layers[index] : NULL;
}
