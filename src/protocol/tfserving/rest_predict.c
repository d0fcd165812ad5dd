/* The bodies of :predict, in row form ("instances") and in column form ("inputs"). */
#include <inttypes.h>
#include <string.h>

#include "base/type.h"
#include "formats/json_tensor.h"
#include "protocol/tfserving/rest.h"

static bool names_inputs(const kiln_json *value) {
  return value && value->kind == KILN_JSON_OBJECT && !kiln_json_is_b64(value);
}

static kiln_status *read_tensor(kiln_inference *inference, const kiln_port *port,
                                const kiln_json *value) {
  kiln_tensor tensor = {.type = port->type};
  KILN_TRY_IN(kiln_json_tensor_read(inference->arena, value, &tensor), "input '%s'", port->name);
  return kiln_tfs_add_input(inference, port, tensor);
}

static kiln_status *read_unnamed(kiln_inference *inference, const kiln_json *value) {
  const kiln_ports inputs = inference->served->interface.inputs;
  if (inputs.count == 1) return read_tensor(inference, inputs.items, value);
  return kiln_invalid("the values have no names, but the model has %zu inputs: %s", inputs.count,
                      kiln_ports_label(inputs).text);
}

static kiln_status *read_columns(kiln_inference *inference, const kiln_json *inputs) {
  if (!names_inputs(inputs)) return read_unnamed(inference, inputs);
  for (const kiln_json *member = inputs->first; member; member = member->next) {
    const kiln_port *port;
    KILN_TRY(kiln_inference_find_input(inference, member->key, &port));
    KILN_TRY(read_tensor(inference, port, member));
  }
  return NULL;
}

/* One input's value in each instance. */
typedef struct column {
  const kiln_json **values;
  size_t count;
} column;

static kiln_status *sort_instance(const kiln_inference *inference, const kiln_json *instance,
                                  size_t index, column *columns) {
  if (!names_inputs(instance)) return kiln_invalid("expected an object, as the first one is");
  for (const kiln_json *member = instance->first; member; member = member->next) {
    const kiln_port *port;
    KILN_TRY(kiln_inference_find_input(inference, member->key, &port));
    column *c = &columns[port - inference->served->interface.inputs.items];
    if (c->count != index)
      return kiln_invalid("input '%s' is %s", port->name,
                          c->count > index ? "given twice" : "missing from an earlier instance");
    KILN_APPEND(inference->arena, c->values, c->count, member);
  }
  return NULL;
}

static kiln_status *stack(kiln_arena *arena, column c, size_t count, kiln_tensor *out) {
  if (c.count != count) return kiln_invalid("it is missing from instance %zu", c.count);
  kiln_tensor first = {.type = out->type}, row = first;
  KILN_TRY(kiln_json_tensor_describe(c.values[0], &first));
  if (first.rank == KILN_MAX_RANK) return kiln_invalid("lists nest too deep");
  for (size_t i = 1; i < count; i++) {
    KILN_TRY_IN(kiln_json_tensor_describe(c.values[i], &row), "instance %zu", i);
    if (row.rank != first.rank || memcmp(row.shape, first.shape, sizeof row.shape) != 0)
      return kiln_invalid("it has shape %s in instance %zu, but %s in the first",
                          kiln_dims_label(row.shape, row.rank).text, i,
                          kiln_dims_label(first.shape, first.rank).text);
  }
  out->rank = first.rank + 1;
  out->shape[0] = (int64_t)count;
  memcpy(out->shape + 1, first.shape, (size_t)first.rank * sizeof *first.shape);
  char *data = out->data = kiln_arena_alloc(arena, count, first.bytes);
  for (size_t i = 0; i < count; i++)
    KILN_TRY_IN(kiln_json_tensor_fill(arena, c.values[i], out->type, data + i * first.bytes),
                "instance %zu", i);
  return NULL;
}

static kiln_status *read_rows(kiln_inference *inference, const kiln_json *instances) {
  if (instances->kind != KILN_JSON_ARRAY)
    return kiln_invalid("Expecting 'instances' to be an list/array");
  if (!instances->count) return kiln_invalid("No values in 'instances' array");
  if (!names_inputs(instances->first)) return read_unnamed(inference, instances);

  const kiln_ports inputs = inference->served->interface.inputs;
  column *columns = KILN_NEW(inference->arena, column, inputs.count);
  size_t count = 0;
  for (const kiln_json *instance = instances->first; instance; instance = instance->next, count++)
    KILN_TRY_IN(sort_instance(inference, instance, count, columns), "instance %zu", count);
  if (count != instances->count) return kiln_invalid("'instances' mixes objects with bare values");
  for (size_t i = 0; i < inputs.count; i++) {
    if (!columns[i].count) continue;
    kiln_tensor tensor = {.type = inputs.items[i].type};
    KILN_TRY_IN(stack(inference->arena, columns[i], count, &tensor), "input '%s'",
                inputs.items[i].name);
    KILN_TRY(kiln_tfs_add_input(inference, &inputs.items[i], tensor));
  }
  return NULL;
}

kiln_status *kiln_tfs_rest_read_predict(kiln_tfs_rest *rest, const kiln_json *body) {
  const kiln_json *instances = kiln_json_member(body, "instances");
  const kiln_json *inputs = kiln_json_member(body, "inputs");
  if (instances && inputs)
    return kiln_invalid(
        "Not formatted correctly expecting only one of 'inputs' or 'instances' keys");
  if (!instances && !inputs) return kiln_invalid("Missing 'inputs' or 'instances' key");
  rest->by_rows = instances;
  kiln_inference *inference = rest->call.tasks->inference;
  return instances ? read_rows(inference, instances) : read_columns(inference, inputs);
}

/* ---- Replies ---- */

static void write_tensor(kiln_json_writer *json, const char *key, const kiln_tensor *tensor) {
  const char *suffix = tensor->type == KILN_STRING ? strrchr(tensor->name, '_') : NULL;
  kiln_json_tensor_write(json, key, tensor, suffix && !strcmp(suffix, "_bytes"));
}

static kiln_status *check_rows(const kiln_tensor *outputs, size_t count) {
  for (const kiln_tensor *output = outputs; output < outputs + count; output++)
    if (!output->rank || output->shape[0] != outputs->shape[0])
      return kiln_invalid(
          "output '%s' has shape %s, but a reply to 'instances' needs the same number of rows in "
          "every output; send 'inputs' instead",
          output->name, kiln_dims_label(output->shape, output->rank).text);
  return NULL;
}

kiln_status *kiln_tfs_rest_write_predict(const kiln_tfs_rest *rest, kiln_json_writer *json) {
  const kiln_inference *inference = rest->call.tasks->inference;
  const kiln_tensor *outputs = inference->results;
  const size_t count = inference->wanted_count;
  const char *key = rest->by_rows ? "predictions" : "outputs";
  if (rest->by_rows) KILN_TRY(check_rows(outputs, count));
  if (count == 1) {
    write_tensor(json, key, outputs);
  } else if (!rest->by_rows) {
    kiln_json_begin_object(json, key);
    for (size_t i = 0; i < count; i++) write_tensor(json, outputs[i].name, &outputs[i]);
    kiln_json_end_object(json);
  } else {
    kiln_json_begin_array(json, key);
    for (int64_t r = 0; r < outputs->shape[0] && !json->text->failed; r++) {
      kiln_json_begin_object(json, NULL);
      for (size_t i = 0; i < count; i++) {
        const kiln_tensor row = kiln_tensor_row(&outputs[i], r);
        write_tensor(json, row.name, &row);
      }
      kiln_json_end_object(json);
    }
    kiln_json_end_array(json);
  }
  return NULL;
}
