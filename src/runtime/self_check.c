/* A kernel set may be running on hardware, or come from a compiler, that no test has seen. */
#include <math.h>

#include "base/cpu.h"
#include "base/log.h"
#include "ops/activation.h"
#include "ops/registry.h"
#include "runtime/model.h"

/* Whole strips and vectors, and the tails of both. */
enum { ROWS = 7, DEPTH = 9, COLUMNS = 19 };

typedef struct trial {
  kiln_graph *graph;
  float x[ROWS * DEPTH];
  float want[ROWS * COLUMNS];
} trial;

static void fill(float *values, size_t count) {
  for (size_t i = 0; i < count; i++) values[i] = (float)(i * 37 % 23) / 11 - 1;
}

/* Builds Gelu(x W), and computes what it should give. */
static kiln_status *build_layer(void *argument) {
  trial *t = argument;
  const kiln_fact x_fact = {KILN_FLOAT32, kiln_shape_of((const int64_t[]){ROWS, DEPTH}, 2)};
  const kiln_shape w_shape = kiln_shape_of((const int64_t[]){DEPTH, COLUMNS}, 2);
  kiln_value *inputs[2] = {kiln_graph_add_input(t->graph, "x", &x_fact)};
  void *weights;
  KILN_TRY(kiln_graph_new_constant(t->graph, KILN_FLOAT32, &w_shape, &inputs[1], &weights));
  fill(t->x, KILN_COUNT(t->x));
  fill(weights, (size_t)DEPTH * COLUMNS);
  kiln_node *node = kiln_graph_add_node(t->graph, NULL, &kiln_op_matmul, "check", inputs, 2, 1);
  kiln_set_fused_activation(node, (kiln_activation){KILN_ACTIVATION_GELU});
  KILN_TRY(kiln_node_infer(node));
  kiln_graph_add_output(t->graph, "y", node->outputs[0], NULL);

  kiln_view in[] = {kiln_view_of(&x_fact), kiln_view_of(&inputs[1]->fact)};
  kiln_view out = kiln_view_of(&node->outputs[0]->fact);
  in[0].data = t->x;
  out.data = t->want;
  return node->op->reference(&(kiln_call){node, in, &out, kiln_arena_allocator(t->graph->arena)});
}

static kiln_status *load_layer(kiln_context *context, trial *t, kiln_model **out) {
  KILN_TRY(kiln_graph_create(&context->allocator, &t->graph));
  kiln_status *status = kiln_arena_guard(t->graph->arena, build_layer, t);
  if (!status) return kiln_model_from_graph(context, t->graph, "", KILN_SKIP_PASSES, NULL, out);
  kiln_graph_destroy(t->graph);
  return status;
}

static kiln_status *check_kernels(kiln_context *context, bool *agree) {
  trial t;
  kiln_model *model = NULL;
  KILN_TRY(load_layer(context, &t, &model));
  float got[KILN_COUNT(t.want)];
  for (size_t i = 0; i < KILN_COUNT(got); i++) got[i] = NAN;
  const kiln_tensor x = {"x", KILN_FLOAT32, 2, {ROWS, DEPTH}, t.x, sizeof t.x};
  const kiln_tensor y = {.name = "y", .data = got, .bytes = sizeof got};
  kiln_run *run;
  kiln_status *status =
      kiln_model_run(model, &(kiln_request){sizeof(kiln_request), NULL, &x, 1, &y, 1}, &run);
  kiln_run_release(run);
  kiln_model_release(model);
  *agree = true;
  for (size_t i = 0; i < KILN_COUNT(got); i++) *agree &= fabsf(got[i] - t.want[i]) <= 1e-4f;
  return status;
}

kiln_status *kiln_context_choose_kernels(kiln_context *context, const kiln_kernels *const *sets) {
  for (; *sets; sets++) {
    if ((*sets)->needs & ~kiln_cpu_info()->features) continue;
    context->kernels = *sets;
    bool agree = false;
    KILN_TRY(check_kernels(context, &agree));
    if (agree) return NULL;
    kiln_log(&context->log, KILN_LOG_ERROR,
             "the %s kernels gave a wrong result on this CPU (%s), so slower ones will be used",
             (*sets)->name, kiln_cpu_info()->name);
  }
  return kiln_errorf(KILN_INTERNAL, "no kernel set gives right results on this CPU (%s)",
                     kiln_cpu_info()->name);
}
