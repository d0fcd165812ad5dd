/* The inputs of a model_warmup sample. */
#include <string.h>

#include "base/memory.h"
#include "base/type.h"
#include "serve/binary.h"
#include "serve/control/warmup.h"
#include "serve/datatype.h"

enum { MOST_RUNS = 100000 };

typedef Kiln__Warmup__Sample sample_input;

static kiln_status *check_item(const kiln_port *port, bool batched, const sample_input *given) {
  const Kiln__DataType type = kiln_datatype_in_config(port->type);
  kiln_pattern item = port->shape;
  if (batched && item.rank > 0) {
    item.rank--;
    memcpy(item.dims, port->shape.dims + 1, (size_t)item.rank * sizeof *item.dims);
  }
  bool fits = (!given->data_type || given->data_type == type) &&
              given->n_dims + batched <= KILN_MAX_RANK &&
              kiln_pattern_admits(&item, given->dims, (int)given->n_dims);
  for (size_t i = 0; i < given->n_dims; i++) fits &= given->dims[i] >= 0;
  if (fits) return NULL;
  for (int i = 0; i < item.rank; i++)
    if (item.dims[i] < 0) item.dims[i] = 1;
  return kiln_invalid(
      "its type or dims do not fit the input, which is %s %s%s; write: data_type: %s dims: %s",
      kiln_datatype_name(port->type), kiln_pattern_label(&port->shape).text,
      batched ? " with the batch size first" : "",
      protobuf_c_enum_descriptor_get_value(&kiln__data_type__descriptor, (int)type)->name,
      kiln_pattern_label(&item).text);
}

/* Random floats lie in (0, 1], and random integers are valid as masks and as indexes. */
static kiln_status *fill_item(const kiln_config *config, const sample_input *given,
                              kiln_tensor *item) {
  kiln_inputs one = {config->arena, .tensors = item, .count = 1};
  KILN_TRY(kiln_inputs_generate(&one));
  if (given->source_case == KILN__WARMUP__SAMPLE__SOURCE_RANDOM_DATA) return NULL;
  if (given->source_case == KILN__WARMUP__SAMPLE__SOURCE_INPUT_DATA_FILE) {
    const char *name = kiln_arena_printf(config->arena, "warmup/%s", given->input_data_file);
    kiln_string raw;
    KILN_TRY(kiln_config_read_bounded(config, name, kiln_machine_memory() / 4, &raw));
    /* As in Triton, a file may be longer than the tensor. */
    if (item->type != KILN_STRING) raw.size = KILN_MIN(raw.size, item->bytes);
    KILN_TRY_IN(kiln_binary_read(config->arena, raw, item), "%s", name);
    return NULL;
  }
  if (!given->source_case)
    return kiln_invalid(
        "it has no data; write: zero_data: true, random_data: true or "
        "input_data_file: \"NAME\"");
  if (item->type != KILN_STRING) memset(item->data, 0, item->bytes);
  for (size_t i = 0; item->type == KILN_STRING && i < item->bytes / sizeof(kiln_string); i++)
    ((kiln_string *)item->data)[i].size = 0;
  return NULL;
}

/* Each row of the batch gets the same item. */
static kiln_status *make_tensor(const kiln_config *config, const kiln_port *port, size_t rows,
                                const sample_input *given, kiln_tensor *out) {
  const bool batched = rows > 0;
  KILN_TRY(check_item(port, batched, given));
  *out = (kiln_tensor){port->tensor->name, port->type, (int)given->n_dims + batched, {1}};
  for (size_t i = 0; i < given->n_dims; i++) out->shape[i + batched] = given->dims[i];
  KILN_TRY(fill_item(config, given, out));
  if (rows > 1) {
    char *data = out->bytes <= kiln_machine_memory() / 2 / rows
                     ? kiln_arena_try_alloc(config->arena, rows, out->bytes)
                     : NULL;
    if (!data) return kiln_invalid("a batch of %zu does not fit in memory", rows);
    for (size_t row = 0; out->bytes && row < rows; row++)
      memcpy(data + row * out->bytes, out->data, out->bytes);
    out->data = data;
    out->bytes *= rows;
    out->shape[0] = (int64_t)rows;
  }
  if (port->reshape) kiln_pattern_reshape(out, &port->shape, &port->inner);
  return NULL;
}

kiln_status *kiln_warm_up_sample(const kiln_config *config, const kiln_interface *interface,
                                 const Kiln__Warmup *sample, kiln_inputs *inputs) {
  const size_t rows = KILN_MAX(sample->batch_size, 1);
  if (interface->batch_limit && rows > (size_t)interface->batch_limit)
    return kiln_config_error(config, &sample->batch_size,
                             "batch_size is %zu, more than max_batch_size; write: batch_size: %d",
                             rows, (int)interface->batch_limit);
  if (sample->count > MOST_RUNS)
    return kiln_config_error(config, &sample->count, "count is over %d; write: count: 1",
                             MOST_RUNS);
  for (size_t i = 0; i < sample->n_inputs; i++) {
    const Kiln__Warmup__InputsEntry *entry = sample->inputs[i];
    const kiln_port *port = kiln_ports_find(interface->inputs, entry->key);
    if (!port)
      return kiln_config_error(config, entry, "model_warmup names input '%s', but the model has %s",
                               entry->key, kiln_ports_label(interface->inputs).text);
    const sample_input none = KILN__WARMUP__SAMPLE__INIT;
    kiln_tensor tensor;
    kiln_status *status =
        make_tensor(config, port, interface->batched && !port->unbatched ? rows : 0,
                    entry->value ? entry->value : &none, &tensor);
    if (status)
      return kiln_config_locate(config, entry,
                                kiln_status_wrap(status, "model_warmup input '%s'", entry->key));
    KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, tensor);
  }
  return NULL;
}
