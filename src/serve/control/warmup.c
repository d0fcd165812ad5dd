#include "serve/control/warmup.h"

#include <limits.h>

#include "base/log.h"
#include "base/memory.h"

/* A made-up input could keep a loop going for ever. */
static const uint64_t TIMEOUT_NS = 60000000000;
/* Requests can keep every thread busy, so a run gives way to them only for so long. */
static const uint64_t PATIENCE_NS = 2000000000;
/* A first run that is quicker than this is repeated, to learn the time with warm caches. */
static const uint64_t REPEAT_BELOW_NS = 20000000;

typedef struct warm_up {
  kiln_config config; /* with an arena that lasts for one sample */
  kiln_model *model;
  const kiln_interface *interface;
  const Kiln__Warmup *sample; /* NULL: made-up inputs */
  bool gives_way;
  bool guessed_sizes;
  uint64_t run_ns;
} warm_up;

/* The workers compute it, since a thread of low priority would hold their seats up. Its time is
 * that of its layers, without the waiting. */
static kiln_status *run_once(warm_up *w, const kiln_request *request) {
  kiln_run *run;
  KILN_TRY(kiln_model_start(w->model, request, NULL, NULL, &run));
  kiln_status *status = kiln_run_wait(run);
  uint64_t run_ns = 0;
  const kiln_layer *layer;
  for (size_t i = 0; !status && (layer = kiln_run_layer(run, i)); i++) run_ns += layer->duration_ns;
  if (!status) w->run_ns = KILN_MIN(w->run_ns, run_ns);
  kiln_run_release(run);
  return status;
}

static kiln_status *run_in_turn(warm_up *w, kiln_request request) {
  if (w->gives_way) {
    kiln_request patient = request;
    patient.priority = INT_MIN;
    patient.timeout_ns = PATIENCE_NS;
    kiln_status *status = run_once(w, &patient);
    if (kiln_status_code(status) != KILN_DEADLINE_EXCEEDED) return status;
    kiln_status_free(status);
    w->gives_way = false;
  }
  return run_once(w, &request);
}

kiln_tensor_info kiln_warm_up_input(const kiln_port *port) {
  kiln_tensor_info info = *port->tensor;
  const int declared_rank = info.rank;
  info.rank = port->inner.rank < 0 ? 1 : port->inner.rank;
  for (int axis = 0; axis < info.rank; axis++) {
    if (axis >= declared_rank) info.shape[axis] = -1;
    if (axis < port->inner.rank && info.shape[axis] < 0) info.shape[axis] = port->inner.dims[axis];
  }
  return info;
}

static kiln_status *warm(void *argument) {
  warm_up *w = argument;
  const kiln_ports ports = w->interface->inputs;
  kiln_tensor_info *infos = KILN_NEW(w->config.arena, kiln_tensor_info, ports.count);
  for (size_t i = 0; i < ports.count; i++) {
    infos[i] = kiln_warm_up_input(&ports.items[i]);
    for (int axis = 0; axis < infos[i].rank; axis++) w->guessed_sizes |= infos[i].shape[axis] < 0;
  }
  kiln_inputs inputs = {w->config.arena,
                        &(kiln_signature){.inputs = infos, .input_count = ports.count}};
  if (w->sample) KILN_TRY(kiln_warm_up_sample(&w->config, w->interface, w->sample, &inputs));
  inputs.file_count = inputs.count;
  KILN_TRY(kiln_inputs_add_default_shapes(&inputs));
  KILN_TRY(kiln_inputs_generate(&inputs));

  kiln_request request = {sizeof request,
                          .inputs = inputs.tensors,
                          .input_count = inputs.count,
                          .priority = w->config.priority,
                          .timeout_ns = TIMEOUT_NS,
                          .profile = true};
  kiln_status *status = NULL;
  const uint32_t least = w->sample ? KILN_MAX(w->sample->count, 1) : 1;
  /* Each NUMA node packs its own weights. */
  while (request.cpu_set++ < kiln_context_cpu_sets(w->config.context))
    for (uint32_t i = 0; !status && (i < least || (i < 3 && w->run_ns < REPEAT_BELOW_NS)); i++)
      status = run_in_turn(w, request);
  if (!status || !w->sample) return status;
  return kiln_config_locate(&w->config, w->sample,
                            kiln_status_wrap(status, "model_warmup '%s'", w->sample->name));
}

static kiln_status *warm_with(warm_up *w, const Kiln__Warmup *sample) {
  w->sample = sample;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &w->config.arena));
  kiln_status *status = kiln_arena_guard(w->config.arena, warm, w);
  kiln_arena_destroy(w->config.arena);
  return status;
}

kiln_status *kiln_warm_up(const kiln_config *config, kiln_model *model,
                          const kiln_interface *interface, uint64_t *run_ns) {
  warm_up w = {*config, model, interface, .gives_way = config->in_background, .run_ns = UINT64_MAX};
  const size_t samples = config->written->n_model_warmup;
  for (size_t i = 0; i < samples; i++) KILN_TRY(warm_with(&w, config->written->model_warmup[i]));
  kiln_status *status = samples ? NULL : warm_with(&w, NULL);
  *run_ns = w.run_ns;
  if (!status) return NULL;

  const kiln_code code = kiln_status_code(status);
  if (!w.guessed_sizes && (code == KILN_UNIMPLEMENTED || code == KILN_INTERNAL))
    return kiln_status_wrap(status, "warming up");
  kiln_log(config->log, KILN_LOG_WARNING,
           "model '%s': the first request may be slow, since a run on made-up inputs failed: %s",
           config->name, kiln_status_message(status));
  kiln_status_free(status);
  return NULL;
}
