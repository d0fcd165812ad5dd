#include "serve/warmup.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/type.h"

/* A made-up input could keep a loop going for ever. */
static const uint64_t TIMEOUT_NS = 60000000000;
/* A first run that is quicker than this is repeated, to learn the time without packing. */
static const uint64_t REPEAT_BELOW_NS = 20000000;

/* One item of a usual size: a colour image at rank 4, otherwise a short sequence. */
static int64_t usual_size(const kiln_pattern *shape, int axis) {
  if (axis == 0) return 1;
  if (shape->rank != 4) return shape->rank < 4 ? 16 : 8;
  const bool channels_last = shape->dims[3] > 0 && shape->dims[3] <= 4;
  return axis == 1 && !channels_last ? 3 : 224;
}

/* Sizes of one name must be equal, so the first guess for a name stands. */
static void guess_shape(const kiln_port *port, kiln_map *named, kiln_tensor *tensor) {
  tensor->rank = port->inner.rank < 0 ? 1 : port->inner.rank;
  for (int i = 0; i < tensor->rank; i++) {
    const bool declared = i < port->tensor->rank;
    const char *name = declared ? port->tensor->dim_names[i] : NULL;
    const int64_t *earlier = name ? kiln_map_get(named, name, strlen(name)) : NULL;
    int64_t size = i < port->inner.rank ? port->inner.dims[i] : -1;
    if (size < 0 && declared) size = port->tensor->shape[i];
    if (size < 0) size = earlier ? *earlier : usual_size(&port->inner, i);
    tensor->shape[i] = size;
    if (name && !earlier) kiln_map_put(named, name, strlen(name), &tensor->shape[i]);
  }
}

/* Ones suit masks, divisors and indexes alike, but a table of token types may have only row 0. */
static kiln_status *fill(kiln_tensor *tensor) {
  KILN_TRY(kiln_tensor_bytes(tensor->type, tensor->shape, tensor->rank, &tensor->bytes));
  if (tensor->bytes > 1 << 30) return kiln_invalid("input '%s' is over 1 GiB", tensor->name);
  if (!(tensor->data = calloc(tensor->bytes + 1, 1))) return kiln_out_of_memory();
  for (size_t i = 0; i < tensor->bytes / kiln_type_size(tensor->type); i++) {
    if (tensor->type == KILN_STRING)
      ((kiln_string *)tensor->data)[i].data = "";
    else
      kiln_store_real(tensor->type, tensor->data, i, !strstr(tensor->name, "type"));
  }
  return NULL;
}

static kiln_status *timed_run(kiln_model *model, const kiln_request *request, uint64_t *run_ns) {
  const uint64_t start_ns = kiln_now_ns();
  kiln_run *run;
  KILN_TRY(kiln_model_run(model, request, &run));
  kiln_run_release(run);
  const uint64_t elapsed_ns = kiln_now_ns() - start_ns;
  *run_ns = KILN_MIN(*run_ns, elapsed_ns);
  return NULL;
}

kiln_status *kiln_warm_up(const kiln_config *config, kiln_model *model,
                          const kiln_interface *interface, uint64_t *run_ns) {
  kiln_tensor *inputs = KILN_NEW(config->arena, kiln_tensor, interface->inputs.count);
  kiln_request request = {sizeof request, .inputs = inputs, .timeout_ns = TIMEOUT_NS};
  kiln_map named = {.arena = config->arena};
  bool guessed_sizes = false;
  for (size_t i = 0; i < interface->inputs.count; i++) {
    const kiln_port *port = &interface->inputs.items[i];
    if (port->tensor->optional) continue;
    kiln_tensor *tensor = &inputs[request.input_count++];
    *tensor = (kiln_tensor){port->tensor->name, port->tensor->type};
    guess_shape(port, &named, tensor);
    for (int axis = 0; axis < tensor->rank; axis++)
      guessed_sizes |= port->inner.rank < 0 || port->inner.dims[axis] < 0;
  }

  *run_ns = UINT64_MAX;
  kiln_status *status = NULL;
  for (size_t i = 0; !status && i < request.input_count; i++) status = fill(&inputs[i]);
  for (int i = 0; !status && i < 3 && (!i || *run_ns < REPEAT_BELOW_NS); i++)
    status = timed_run(model, &request, run_ns);
  for (size_t i = 0; i < request.input_count; i++) free(inputs[i].data);
  if (!status) return NULL;

  const kiln_code code = kiln_status_code(status);
  if (!guessed_sizes && (code == KILN_UNIMPLEMENTED || code == KILN_INTERNAL))
    return kiln_status_wrap(status, "warming up");
  kiln_log(config->log, KILN_LOG_WARNING,
           "model '%s': the first request may be slow, since a run on made-up inputs failed: %s",
           config->name, kiln_status_message(status));
  kiln_status_free(status);
  return NULL;
}
