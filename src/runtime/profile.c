#include <string.h>

#include "base/clock.h"
#include "ops/registry.h"
#include "runtime/run.h"

kiln_status *kiln_profile_start(kiln_run *run) {
  if (!run->layers)
    run->layers =
        kiln_arena_try_alloc(run->arena, run->model->graph->node_count, sizeof *run->layers);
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

void kiln_profile_enter(kiln_run *run) {
  const kiln_plan_step *step = run->step;
  const kiln_node *node = step->node;
  const kiln_view *out = &step->operands[node->input_count].view;
  const bool is_reference = strcmp(step->step.kernel, "reference") == 0;
  kiln_layer *layer = &run->layers[run->layer_count];
  *layer = (kiln_layer){.name = node->name,
                        .op = node->op->name,
                        .sources = node->sources,
                        .source_count = node->source_count,
                        .provider = "kiln",
                        .kernel = step->step.kernel,
                        .isa = is_reference ? "portable" : run->model->context->kernels->name,
                        .precision = precision_of(out->type),
                        .reason = step->step.reason,
                        .rank = out->rank,
                        .multiply_adds = step->step.multiply_adds,
                        .bytes = bytes_touched(step)};
  if (kiln_run_skips(run, step) && step->step.phases[0].run) {
    layer->kernel = "kept";
    layer->reason = NULL;
    layer->multiply_adds = layer->bytes = 0;
  }
  memcpy(layer->shape, out->shape, sizeof layer->shape);
  layer->start_ns = kiln_now_ns() - run->start_ns;
}

void kiln_profile_leave(kiln_run *run) {
  kiln_layer *layer = &run->layers[run->layer_count++];
  layer->duration_ns = kiln_now_ns() - run->start_ns - layer->start_ns;
}

const kiln_layer *kiln_run_layer(const kiln_run *run, size_t index) {
  return index < run->layer_count ? &run->layers[index] : NULL;
}
