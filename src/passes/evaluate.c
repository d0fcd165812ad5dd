#include "passes/evaluate.h"

#include "ops/registry.h"

/* Up to this many elements, the reference is as quick as planning a step. */
enum { SMALL_NODE_ELEMENTS = 4096 };

/* A constant that nothing reads is freed when the graph is next pruned. */
static kiln_status *temporary(kiln_graph *graph, size_t bytes, void **out) {
  const kiln_shape shape = {1, {kiln_dim_of((int64_t)bytes)}};
  kiln_value *holder;
  return kiln_graph_new_constant(graph, KILN_UINT8, &shape, &holder, out);
}

static kiln_status *pack(const kiln_planning *planning, const kiln_pack_request *request,
                         const void **out) {
  void *packed = request->release ? kiln_arena_alloc(planning->arena, request->bytes, 1) : NULL;
  if (!packed) KILN_TRY(temporary(planning->owner, request->bytes, &packed));
  for (size_t part = 0; part < request->parts; part++)
    request->fill(request->argument, part, packed);
  if (request->release) kiln_arena_defer(planning->arena, request->release, packed);
  *out = packed;
  return NULL;
}

static const kiln_kernels *portable_kernels(void) {
  const kiln_kernels *const *set = kiln_kernel_sets;
  while (set[1]) set++;
  return *set;
}

kiln_status *kiln_plan_portably(const kiln_call *call, kiln_step *step) {
  kiln_graph *graph = call->node->graph;
  const kiln_planning planning = {*call, portable_kernels(), 1, graph->arena, pack, graph};
  return call->node->op->plan ? call->node->op->plan(&planning, step) : NULL;
}

static kiln_status *run(kiln_graph *graph, const kiln_call *call, size_t elements) {
  kiln_step step = {0};
  if (elements > SMALL_NODE_ELEMENTS) KILN_TRY(kiln_plan_portably(call, &step));
  if (!step.kernel) return call->node->op->reference(call);

  kiln_tile tile = {.call = call, .kernels = portable_kernels(), .params = step.params};
  KILN_TRY(temporary(graph, step.scratch_bytes, &tile.scratch));
  KILN_TRY(temporary(graph, step.workspace_bytes, &tile.workspace));
  for (size_t i = 0; i < KILN_MAX_PHASES && step.phases[i].run; i++) {
    tile.count = step.phases[i].tiles;
    for (tile.round = 0; tile.round < KILN_MAX(step.phases[i].rounds, 1); tile.round++)
      for (tile.index = 0; tile.index < tile.count; tile.index++)
        KILN_TRY(step.phases[i].run(&tile));
  }
  return NULL;
}

kiln_status *kiln_evaluate(const kiln_node *node, kiln_value **results) {
  kiln_graph *graph = node->graph;
  kiln_view *in = KILN_NEW(graph->arena, kiln_view, (size_t)node->input_count);
  kiln_view *out = KILN_NEW(graph->arena, kiln_view, (size_t)node->output_count);
  size_t read = 0, written = 0;
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i]) continue;
    in[i] = kiln_view_of(&node->inputs[i]->fact);
    read += kiln_view_count(&in[i]);
  }
  for (int i = 0; i < node->output_count; i++) {
    const kiln_fact *fact = &node->outputs[i]->fact;
    out[i] = kiln_view_of(fact);
    KILN_TRY(kiln_graph_new_constant(graph, fact->type, &fact->shape, &results[i], &out[i].data));
    written += kiln_view_count(&out[i]);
  }
  const kiln_call call = {node, in, out, kiln_arena_allocator(graph->arena)};
  return written ? run(graph, &call, read + written) : NULL;
}

/* ---- Time ---- */

/* How many inputs go into each element of the result, where that is not bounded by their number. */
static double steps_per_element(const kiln_node *node) {
  const kiln_op *op = node->op;
  if (op == &kiln_op_matmul) {
    const kiln_view a = kiln_view_of(&node->inputs[0]->fact);
    return (double)a.shape[a.rank - 1];
  }
  if (op != &kiln_op_conv && op != &kiln_op_conv_transpose) return 0;
  const kiln_view weights = kiln_view_of(&node->inputs[1]->fact);
  return (double)kiln_view_span(&weights, 1, weights.rank);
}

double kiln_evaluation_work(const kiln_node *node) {
  enum { MULTIPLY_ADDS_PER_BYTE = 16 }; /* only float32 has kernels as quick as this */
  const kiln_view result = kiln_view_of(&node->outputs[0]->fact);
  const double rate = result.type == KILN_FLOAT32 ? MULTIPLY_ADDS_PER_BYTE : 1;
  return (double)kiln_view_count(&result) * steps_per_element(node) / rate;
}
