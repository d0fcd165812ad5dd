/* A plugin's run is one tile, during which it keeps a seat for each of the library's threads. */
#include <string.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "runtime/foreign.h"

struct kiln_foreign_run {
  kiln_tensor *inputs, *outputs; /* by port */
  void *holder;
  bool is_held, has_run;
  kiln_arena *report; /* holds the layers of a profiled run */
  kiln_status *report_status;
};

typedef struct reporting {
  kiln_run *run;
  const kiln_layer *layer;
} reporting;

static const char *copy_or(kiln_arena *arena, const char *text, const char *otherwise) {
  return text ? kiln_arena_printf(arena, "%s", text) : otherwise;
}

static kiln_status *copy_layer(void *argument) {
  const reporting *r = argument;
  kiln_run *run = r->run;
  kiln_arena *arena = run->foreign->report;
  const kiln_foreign *foreign = run->model->foreign;
  kiln_layer layer = *r->layer;
  layer.name = copy_or(arena, layer.name, "");
  layer.op = copy_or(arena, layer.op, "");
  layer.provider = foreign->plugin->name;
  layer.kernel = copy_or(arena, layer.kernel, foreign->plugin->library);
  layer.isa = copy_or(arena, layer.isa, "");
  layer.precision = copy_or(arena, layer.precision, foreign->settings->precision);
  layer.reason = copy_or(arena, layer.reason, NULL);
  layer.within = copy_or(arena, layer.within, NULL);
  layer.rank = KILN_MIN(KILN_MAX(layer.rank, 0), KILN_MAX_RANK);
  layer.calls = KILN_MAX(layer.calls, 1);
  const char **sources = KILN_NEW(arena, const char *, layer.source_count);
  for (size_t i = 0; i < layer.source_count; i++) sources[i] = copy_or(arena, layer.sources[i], "");
  layer.sources = sources;
  layer.feeders = NULL;
  layer.feeder_count = 0;
  KILN_APPEND(arena, run->layers, run->layer_count, layer);
  return NULL;
}

static void report_layer(void *user, const kiln_layer *layer) {
  kiln_run *run = user;
  struct kiln_foreign_run *state = run->foreign;
  if (!state->report_status)
    state->report_status = kiln_arena_guard(state->report, copy_layer, &(reporting){run, layer});
}

static void report_whole(kiln_run *run, uint64_t start_ns) {
  kiln_layer layer = {.name = "model",
                      .op = "Model",
                      .rank = run->outputs->rank,
                      .start_ns = start_ns - run->start_ns,
                      .duration_ns = kiln_now_ns() - start_ns};
  memcpy(layer.shape, run->outputs->shape, sizeof layer.shape);
  report_layer(run, &layer);
}

static kiln_status *check_output(const kiln_tensor *tensor, const kiln_tensor_info *info) {
  if (tensor->rank < 0 || tensor->rank > KILN_MAX_RANK || !kiln_type_size(tensor->type) ||
      (info->type != KILN_UNDEFINED && tensor->type != info->type))
    return kiln_errorf(KILN_INTERNAL, "it has type %s and rank %d", kiln_type_name(tensor->type),
                       tensor->rank);
  size_t bytes;
  KILN_TRY(kiln_tensor_bytes(tensor->type, tensor->shape, tensor->rank, &bytes));
  if (tensor->bytes == bytes && (tensor->data || !bytes)) return NULL;
  return kiln_errorf(KILN_INTERNAL, "it lacks the %zu bytes that its shape takes", bytes);
}

/* An output stays in the library's memory, unless the caller gave a buffer for it. */
static kiln_status *deliver(kiln_run *run, size_t port) {
  const kiln_tensor *made = &run->foreign->outputs[port];
  const kiln_tensor_info *info = &run->model->signatures->outputs[port];
  kiln_delivery *delivery = &run->deliveries[port];
  KILN_TRY_IN(check_output(made, info), "%s gave a bad output '%s'",
              run->model->foreign->plugin->name, info->name);
  if (!delivery->buffer) {
    *delivery->tensor = *made;
    delivery->tensor->name = info->name;
    return NULL;
  }
  kiln_view view = {made->type, made->rank};
  memcpy(view.shape, made->shape, sizeof view.shape);
  KILN_TRY(kiln_output_prepare(run, port, &view));
  if (made->bytes) memcpy(delivery->buffer, made->data, made->bytes);
  return NULL;
}

static kiln_tensor input_of(const kiln_run *run, size_t port) {
  const kiln_view *view = &run->inputs[port].tensor.view;
  kiln_tensor tensor = {run->model->graph->inputs[port].name};
  if (!run->inputs[port].is_given) return tensor;
  tensor =
      (kiln_tensor){tensor.name, view->type, view->rank, {0}, view->data, kiln_view_bytes(view)};
  memcpy(tensor.shape, view->shape, sizeof tensor.shape);
  return tensor;
}

static kiln_status *call_plugin(kiln_job *job, uint32_t index, void *scratch) {
  (void)index, (void)scratch;
  kiln_run *run = (kiln_run *)job;
  struct kiln_foreign_run *state = run->foreign;
  const kiln_foreign *foreign = run->model->foreign;
  const kiln_graph *graph = run->model->graph;
  for (size_t port = 0; port < graph->input_count; port++)
    state->inputs[port] = input_of(run, port);
  memset(state->outputs, 0, graph->output_count * sizeof *state->outputs);
  kiln_plugin_call call = {foreign->signature,
                           state->inputs,
                           run->wanted,
                           state->outputs,
                           .report = run->profile ? report_layer : NULL,
                           .user = run};
  kiln_plugin_error error;
  error.code = KILN_OK;
  error.message[0] = '\0';

  const uint64_t start_ns = run->profile ? kiln_now_ns() : 0;
  /* The library gives the answers that it would give if it were called directly. */
  const kiln_float_mode kilns_mode = kiln_float_mode_swap(KILN_FLOAT_IEEE);
  state->is_held = foreign->plugin->models->run(foreign->handle, &call, &error);
  kiln_float_mode_swap(kilns_mode);
  if (!state->is_held) return kiln_plugin_status(foreign->plugin->name, &error);
  state->holder = call.holder;

  for (size_t i = 0; i < run->output_count; i++) KILN_TRY(deliver(run, run->output_ports[i]));
  if (run->profile && !run->layer_count) report_whole(run, start_ns);
  return kiln_status_clone(state->report_status);
}

static kiln_status *allocate_state(void *argument) {
  kiln_run *run = argument;
  struct kiln_foreign_run *state = KILN_NEW(run->arena, struct kiln_foreign_run, 1);
  state->inputs = KILN_NEW(run->arena, kiln_tensor, run->model->graph->input_count);
  state->outputs = KILN_NEW(run->arena, kiln_tensor, run->model->graph->output_count);
  run->foreign = state;
  return NULL;
}

static kiln_status *advance(kiln_job *job, uint32_t *tiles) {
  kiln_run *run = (kiln_run *)job;
  if (!run->foreign) KILN_TRY(kiln_arena_guard(run->arena, allocate_state, run));
  struct kiln_foreign_run *state = run->foreign;
  *tiles = !state->has_run;
  state->has_run = true;
  if (!*tiles || !run->profile) return NULL;
  return kiln_arena_create(&run->model->context->allocator, &state->report);
}

void kiln_foreign_prepare_job(kiln_run *run) {
  const int threads =
      KILN_MIN(run->model->foreign->settings->threads, run->model->context->threads);
  run->output_bytes = 0;
  run->job = (kiln_job){
      .advance = advance, .run_tile = call_plugin, .width = 1, .guests = (size_t)threads - 1};
}

void kiln_foreign_clear(kiln_run *run) {
  struct kiln_foreign_run *state = run->foreign;
  const kiln_foreign *foreign = run->model->foreign;
  if (state->is_held) foreign->plugin->models->release_outputs(foreign->handle, state->holder);
  kiln_arena_destroy(state->report);
  kiln_status_free(state->report_status);
  *state = (struct kiln_foreign_run){state->inputs, state->outputs};
  run->layers = NULL;
}
