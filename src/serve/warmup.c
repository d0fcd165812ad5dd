#include "serve/warmup.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "serve/sample_inputs.h"

/* A made-up input could keep a loop going for ever. */
static const uint64_t TIMEOUT_NS = 60000000000;
/* A first run that is quicker than this is repeated, to learn the time without packing. */
static const uint64_t REPEAT_BELOW_NS = 20000000;

typedef struct warm_up {
  kiln_arena *arena;
  kiln_model *model;
  kiln_ports ports;
  bool guessed_sizes;
  uint64_t run_ns;
} warm_up;

/* The model's input, with the sizes that the config fixes. */
static kiln_tensor_info narrowed(const kiln_port *port) {
  kiln_tensor_info info = *port->tensor;
  const int declared_rank = info.rank;
  info.rank = port->inner.rank < 0 ? 1 : port->inner.rank;
  for (int axis = 0; axis < info.rank; axis++) {
    if (axis >= declared_rank) info.shape[axis] = -1;
    if (axis < port->inner.rank && info.shape[axis] < 0) info.shape[axis] = port->inner.dims[axis];
  }
  return info;
}

static kiln_status *run_on_samples(void *argument) {
  warm_up *w = argument;
  kiln_tensor_info *infos = KILN_NEW(w->arena, kiln_tensor_info, w->ports.count);
  for (size_t i = 0; i < w->ports.count; i++) {
    infos[i] = narrowed(&w->ports.items[i]);
    for (int axis = 0; axis < infos[i].rank; axis++) w->guessed_sizes |= infos[i].shape[axis] < 0;
  }
  kiln_inputs inputs = {w->arena,
                        &(kiln_signature){.inputs = infos, .input_count = w->ports.count}};
  KILN_TRY(kiln_inputs_add_default_shapes(&inputs));
  KILN_TRY(kiln_inputs_generate(&inputs));

  const kiln_request request = {sizeof request, .inputs = inputs.tensors,
                                .input_count = inputs.count, .timeout_ns = TIMEOUT_NS};
  for (int i = 0; i < 3 && (!i || w->run_ns < REPEAT_BELOW_NS); i++) {
    const uint64_t start_ns = kiln_now_ns();
    kiln_run *run;
    KILN_TRY(kiln_model_run(w->model, &request, &run));
    kiln_run_release(run);
    const uint64_t elapsed_ns = kiln_now_ns() - start_ns;
    w->run_ns = KILN_MIN(w->run_ns, elapsed_ns);
  }
  return NULL;
}

kiln_status *kiln_warm_up(const kiln_config *config, kiln_model *model,
                          const kiln_interface *interface, uint64_t *run_ns) {
  warm_up w = {NULL, model, interface->inputs, .run_ns = UINT64_MAX};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &w.arena));
  kiln_status *status = kiln_arena_guard(w.arena, run_on_samples, &w);
  kiln_arena_destroy(w.arena);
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
