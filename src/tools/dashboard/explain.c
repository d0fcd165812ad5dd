/* A profile of a model in service. It gives way to requests, and its inputs keep to their limits.
 */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "serve/control/warmup.h"
#include "tools/dashboard/dashboard.h"
#include "tools/profile.h"

static const double SECONDS = 0.5;
enum { MOST_SECONDS_A_RUN = 5 };

/* The model's inputs, with the sizes that its config fixes. */
static const kiln_signature *narrow_signature(kiln_arena *arena, const kiln_served *served) {
  kiln_signature *signature = kiln_arena_copy(arena, served->signature, sizeof *signature);
  kiln_tensor_info *inputs =
      kiln_arena_copy(arena, signature->inputs, signature->input_count * sizeof *inputs);
  for (size_t i = 0; i < signature->input_count; i++) {
    const kiln_port *port =
        kiln_served_input(served, (kiln_string){inputs[i].name, strlen(inputs[i].name)});
    if (port) inputs[i] = kiln_warm_up_input(port);
  }
  signature->inputs = inputs;
  return signature;
}

/* The shape is one that a request could have, and goes through the config's reshape as that would.
 */
static kiln_status *add_shape(const kiln_served *served, const kiln_json *shape,
                              kiln_inputs *inputs) {
  const kiln_port *port = kiln_served_input(served, shape->key);
  if (!port) return kiln_invalid("the model has no input '%s'", shape->key.data);
  if (shape->kind != KILN_JSON_ARRAY || kiln_json_element_count(shape) > KILN_MAX_RANK)
    return kiln_invalid("the shape of '%s' must be an array of up to %d sizes", port->name,
                        KILN_MAX_RANK);
  kiln_tensor tensor = {port->tensor->name, .rank = (int)kiln_json_element_count(shape)};
  KILN_TRY_IN(kiln_json_read(shape, KILN_INT64, tensor.shape), "the shape of '%s'", port->name);
  bool fits = kiln_pattern_admits(&port->shape, tensor.shape, tensor.rank);
  for (int axis = 0; axis < tensor.rank; axis++) fits &= tensor.shape[axis] >= 0;
  if (!fits)
    return kiln_invalid("input '%s' takes %s, not %s", port->name,
                        kiln_pattern_label(&port->shape).text,
                        kiln_dims_label(tensor.shape, tensor.rank).text);
  const int64_t limit = served->interface.batch_limit;
  if (limit && !port->unbatched && tensor.shape[0] > limit)
    return kiln_invalid("input '%s' has a batch of %" PRId64 ", but max_batch_size is %" PRId64,
                        port->name, tensor.shape[0], limit);
  if (port->reshape) kiln_pattern_reshape(&tensor, &port->shape, &port->inner);
  if (served->interface.batched && !port->unbatched) inputs->batch = (size_t)tensor.shape[0];
  return kiln_inputs_add(inputs, &(kiln_input_argument){.tensor = tensor});
}

static kiln_status *check_size(const kiln_inputs *inputs, size_t limit) {
  double total = 0;
  for (const kiln_tensor *t = inputs->tensors; t < inputs->tensors + inputs->count; t++) {
    double bytes = (double)kiln_type_size(t->type);
    for (int axis = 0; axis < t->rank; axis++) bytes *= (double)t->shape[axis];
    total += bytes;
  }
  if (total <= (double)limit) return NULL;
  return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                     "the inputs are larger than the limit of %zu bytes, which "
                     "--http-max-input-size sets",
                     limit);
}

static kiln_status *make_inputs(const kiln_served *served, const kiln_json *shapes, size_t limit,
                                kiln_inputs *inputs) {
  if (shapes && shapes->kind != KILN_JSON_OBJECT)
    return kiln_invalid("'shapes' must be an object, not %s", kiln_json_kind_name(shapes->kind));
  for (const kiln_json *shape = shapes ? shapes->first : NULL; shape; shape = shape->next)
    KILN_TRY(add_shape(served, shape, inputs));
  KILN_TRY(kiln_inputs_add_default_shapes(inputs));
  KILN_TRY(check_size(inputs, limit));
  return kiln_inputs_generate(inputs);
}

kiln_status *kiln_dashboard_explain(const kiln_dashboard *dashboard, kiln_arena *arena,
                                    const kiln_json *body, kiln_json_writer *json) {
  const kiln_served *served;
  KILN_TRY(kiln_dashboard_find(dashboard, arena, body, &served));
  if (!served->model)
    return kiln_invalid("'%s' is an ensemble; profile the models of its steps", served->name);
  kiln_trial trial = {.arena = arena,
                      .path = served->name,
                      .context = served->engine->context,
                      .model = served->model,
                      .inputs = {arena, narrow_signature(arena, served)},
                      .priority = INT_MIN,
                      .timeout_ns = MOST_SECONDS_A_RUN * UINT64_C(1000000000)};
  KILN_TRY(make_inputs(served, kiln_json_member(body, "shapes"), dashboard->max_input_bytes,
                       &trial.inputs));
  kiln_profile profile;
  kiln_status *status = kiln_profile_measure(&trial, SECONDS, &profile);
  if (kiln_status_code(status) == KILN_DEADLINE_EXCEEDED)
    return kiln_status_wrap(status, "a profile's runs give way to requests, and get %d s each",
                            MOST_SECONDS_A_RUN);
  KILN_TRY(status);
  kiln_profile_write_json(&profile, json);
  return NULL;
}
