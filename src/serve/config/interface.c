#include "serve/config/interface.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "serve/config/backend.h"
#include "serve/config/config_report.h"
#include "serve/datatype.h"

enum { TRITONS_BATCH_SIZE = 4 };

/* What an `input` and an `output` block of the config have in common. */
typedef struct block {
  const void *message;
  const char *name;
  Kiln__DataType data_type;
  const int64_t *dims;
  size_t rank;
  const Kiln__Reshape *reshape;
  bool optional;
} block;

#define BLOCK(m, is_optional) \
  (block) { (m), (m)->name, (m)->data_type, (m)->dims, (m)->n_dims, (m)->reshape, is_optional }

/* The inputs, or the outputs. */
typedef struct side {
  const kiln_config *config;
  bool is_input;
  const char *word;
  kiln_ports declared; /* by the model */
  block *blocks;
  size_t block_count;
} side;

/* Whether the tensor can hold the batches that the config asks for. */
static bool holds_batches(const side *s, const kiln_port *declared) {
  const kiln_pattern *shape = &declared->shape;
  if (shape->rank <= 0) return shape->rank < 0;
  return shape->dims[0] < 0 || (shape->dims[0] == 1 && s->config->written->max_batch_size == 1);
}

/* An input such as a flag, beside others that have the batch dimension. */
static bool is_unbatched(const side *s, const kiln_port *declared) {
  if (!s->is_input || !s->config->written->max_batch_size || holds_batches(s, declared))
    return false;
  for (size_t i = 0; i < s->declared.count; i++)
    if (holds_batches(s, &s->declared.items[i])) return true;
  return false;
}

static side side_of(const kiln_config *config, const kiln_signature *signature, bool is_input) {
  const Kiln__ModelConfig *written = config->written;
  side s = {config, is_input, is_input ? "input" : "output"};
  s.declared.count = is_input ? signature->input_count : signature->output_count;
  s.declared.items = KILN_NEW(config->arena, kiln_port, s.declared.count);
  for (size_t i = 0; i < s.declared.count; i++)
    s.declared.items[i] = kiln_port_of(is_input ? &signature->inputs[i] : &signature->outputs[i]);
  for (size_t i = 0; i < s.declared.count; i++)
    s.declared.items[i].unbatched = is_unbatched(&s, &s.declared.items[i]);
  s.block_count = is_input ? written->n_input : written->n_output;
  s.blocks = KILN_NEW(config->arena, block, s.block_count);
  for (size_t i = 0; i < s.block_count; i++)
    s.blocks[i] = is_input ? BLOCK(written->input[i], written->input[i]->optional)
                           : BLOCK(written->output[i], false);
  return s;
}

/* Whether the config's names are all made up, which TorchScript and AMD's server take by their
 * order. */
static bool goes_by_order(const side *s) {
  const bool may = s->config->from_amd || !strcmp(s->config->backend->name, "pytorch");
  if (!may || s->block_count != s->declared.count) return false;
  for (const block *b = s->blocks; b < s->blocks + s->block_count; b++)
    if (kiln_ports_find(s->declared, b->name)) return false;
  return true;
}

/* The model's tensor that a block means, or NULL. Beside its own name, `anything__N` names it by
 * position, and any name will do for a sole output, since converters make theirs up. */
static const kiln_port *meant_by(const side *s, const block *b) {
  const kiln_port *named = kiln_ports_find(s->declared, b->name);
  if (named || !*b->name) return named;
  if (!s->is_input && s->declared.count == 1 && s->block_count == 1) return s->declared.items;
  const char *last = strrchr(b->name, '_');
  if (!last || last == b->name || last[-1] != '_' || !isdigit((uint8_t)last[1]))
    return goes_by_order(s) ? &s->declared.items[b - s->blocks] : NULL;
  char *end;
  const size_t position = strtoul(last + 1, &end, 10);
  return !*end && position < s->declared.count ? &s->declared.items[position] : NULL;
}

/* Whether every tensor starts with a free size, which no block spells out. */
static bool looks_batched(const side *s) {
  for (size_t i = 0; i < s->declared.count; i++)
    if (s->declared.items[i].shape.rank < 1 || s->declared.items[i].shape.dims[0] >= 0)
      return false;
  for (const block *b = s->blocks; b < s->blocks + s->block_count; b++) {
    const kiln_port *port = meant_by(s, b);
    const size_t rank = b->reshape ? b->reshape->n_shape : b->rank;
    if (port && b->rank && rank == (size_t)port->shape.rank) return false;
  }
  return s->declared.count > 0;
}

/* Gives a port the shape that Triton's auto-complete would. */
static kiln_port completed(const side *s, kiln_port port, bool batched) {
  if (batched && port.shape.rank == 1 && !s->config->standalone) {
    port.shape = (kiln_pattern){2, {-1, 1}};
    port.inner.dims[0] = -1;
    port.reshape = KILN_RESHAPE_IMPLIED;
  }
  const kiln_config *config = s->config;
  if (config->completion.like_triton && !strcmp(config->backend->name, "openvino") && !batched)
    for (int i = 0; i < port.shape.rank; i++)
      if (port.inner.dims[i] < 0) memset(port.shape.dims, -1, sizeof port.shape.dims);
  return port;
}

static const char *corrected_block(const side *s, const kiln_port *declared, bool batched) {
  batched &= !declared->unbatched;
  const kiln_port port = completed(s, *declared, batched);
  if (!s->config->from_amd) return kiln_port_text(s->config->arena, &port, s->is_input, batched);
  return kiln_arena_printf(
      s->config->arena, "name = \"%s\", datatype = \"%s\", shape = %s", port.name,
      kiln_datatype_name(port.type),
      kiln_dims_label(port.shape.dims + batched, KILN_MAX(port.shape.rank - batched, 0)).text);
}

static kiln_status *read_pattern(const side *s, const block *b, const int64_t *dims, size_t rank,
                                 bool batched, kiln_pattern *out) {
  if (rank + batched > KILN_MAX_RANK)
    return kiln_config_error(s->config, b->message, "%s '%s' has more than %d dimensions", s->word,
                             b->name, KILN_MAX_RANK);
  *out = (kiln_pattern){(int)rank + batched, {-1}};
  for (size_t i = 0; i < rank; i++) {
    if (dims[i] < -1)
      return kiln_config_error(s->config, b->message, "%s '%s' has shape %s; a free size is -1",
                               s->word, b->name, kiln_dims_label(dims, (int)rank).text);
    out->dims[i + batched] = dims[i];
  }
  return NULL;
}

static bool hold_the_same_elements(const kiln_pattern *a, const kiln_pattern *b) {
  const kiln_pattern *patterns[] = {a, b};
  size_t fixed[] = {1, 1}, free_sizes[] = {0, 0};
  for (int p = 0; p < 2; p++) {
    for (int i = 0; i < patterns[p]->rank; i++) {
      if (patterns[p]->dims[i] < 0)
        free_sizes[p]++;
      else if (!kiln_size_mul(fixed[p], (size_t)patterns[p]->dims[i], &fixed[p]))
        return false;
    }
  }
  return fixed[0] == fixed[1] && free_sizes[0] == free_sizes[1];
}

static kiln_status *read_shapes(const side *s, const block *b, const kiln_port *declared,
                                bool batched, kiln_port *port) {
  KILN_TRY(read_pattern(s, b, b->dims, b->rank, batched, &port->shape));
  port->inner = port->shape;
  port->reshape = b->reshape ? KILN_RESHAPE_WRITTEN : KILN_RESHAPE_NONE;
  if (b->reshape)
    KILN_TRY(read_pattern(s, b, b->reshape->shape, b->reshape->n_shape, batched, &port->inner));
  if (!kiln_pattern_admits(&declared->shape, port->inner.dims, port->inner.rank))
    return kiln_config_error(
        s->config, b->message, "%s '%s' has shape %s here%s, but %s in the model; write: %s",
        s->word, b->name, kiln_pattern_label(&port->inner).text,
        batched ? ", with the first -1 that max_batch_size adds" : "",
        kiln_pattern_label(&declared->shape).text, corrected_block(s, declared, batched));
  if (!b->reshape || hold_the_same_elements(&port->shape, &port->inner)) return NULL;
  return kiln_config_error(s->config, b->message,
                           "%s '%s' has dims %s and reshape %s, which must have as many elements "
                           "and as many -1s; without the reshape, write: %s",
                           s->word, b->name, kiln_dims_label(b->dims, (int)b->rank).text,
                           kiln_dims_label(b->reshape->shape, (int)b->reshape->n_shape).text,
                           corrected_block(s, declared, batched));
}

static kiln_status *check_batch(const side *s, const kiln_port *declared) {
  const int32_t *limit = &s->config->written->max_batch_size;
  const kiln_pattern *shape = &declared->shape;
  if (!*limit || declared->unbatched || holds_batches(s, declared)) return NULL;
  return kiln_config_error(s->config, limit,
                           "max_batch_size is %d, but the model's %s '%s' has shape %s, which does "
                           "not start with a free size; write: max_batch_size: 0 and %s",
                           *limit, s->word, declared->name, kiln_pattern_label(shape).text,
                           corrected_block(s, declared, false));
}

static bool presents(kiln_ports ports, const kiln_tensor_info *tensor) {
  for (size_t i = 0; i < ports.count; i++)
    if (ports.items[i].tensor == tensor) return true;
  return false;
}

static bool must_be_listed(const side *s) {
  return s->config->completion.disabled && !s->config->standalone;
}

/* Of a model that a plugin runs. */
static kiln_status *ask_for_type(const side *s, const void *where, const char *name) {
  return kiln_config_error(s->config, where,
                           "only running the model tells the type of %s '%s'; list it in the "
                           "config, with its data_type",
                           s->word, name);
}

static kiln_status *add_block(const side *s, const block *b, bool batched, kiln_ports *ports) {
  const kiln_port *meant = meant_by(s, b);
  if (!meant) {
    const kiln_port *sole = s->declared.count == 1 ? s->declared.items : NULL;
    return kiln_config_error(s->config, b->message, "the model has no %s '%s'; it has %s%s%s",
                             s->word, b->name, kiln_ports_label(s->declared).text,
                             sole ? "; write: " : "",
                             sole ? corrected_block(s, sole, batched) : "");
  }
  if (presents(*ports, meant->tensor))
    return kiln_config_error(s->config, b->message, "%s '%s' is listed twice", s->word,
                             meant->name);
  if (!kiln_tensor_answers_to(meant->tensor, b->name))
    kiln_log(s->config->log, KILN_LOG_WARNING, "model '%s': its %s '%s' is served as '%s'",
             s->config->name, s->word, meant->name, b->name);

  if (b->optional && !meant->optional && !kiln_config_ensemble(s->config->written))
    kiln_log(
        s->config->log, KILN_LOG_WARNING,
        "model '%s': input '%s' is optional in the config, but the model has no default for it",
        s->config->name, b->name);

  kiln_port declared = *meant;
  declared.name = b->name;
  declared.optional |= b->optional;
  if (!declared.type) declared.type = kiln_datatype_from_config(b->data_type);
  if (!declared.type) return ask_for_type(s, b->message, b->name);
  KILN_TRY(check_batch(s, &declared));
  batched &= !declared.unbatched;
  if (must_be_listed(s) && (!b->data_type || (!b->rank && declared.shape.rank)))
    return kiln_config_error(s->config, b->message,
                             "%s '%s' needs data_type and dims, since auto-complete is disabled; "
                             "write: %s",
                             s->word, b->name, corrected_block(s, &declared, batched));
  const ProtobufCEnumValue *written_type =
      protobuf_c_enum_descriptor_get_value(&kiln__data_type__descriptor, (int)b->data_type);
  if (b->data_type && b->data_type != kiln_datatype_in_config(declared.type))
    return kiln_config_error(s->config, b->message,
                             "%s '%s' is %s here, but %s in the model; write: %s", s->word, b->name,
                             written_type ? written_type->name : "of an unknown type",
                             kiln_type_name(declared.type), corrected_block(s, &declared, batched));
  kiln_port *port = &ports->items[ports->count++];
  *port = completed(s, declared, batched);
  return b->rank || b->reshape ? read_shapes(s, b, &declared, batched, port) : NULL;
}

static kiln_status *build_side(const side *s, bool batched, kiln_ports *out) {
  *out = (kiln_ports){KILN_NEW(s->config->arena, kiln_port, s->declared.count)};
  for (size_t i = 0; i < s->block_count; i++) KILN_TRY(add_block(s, &s->blocks[i], batched, out));
  for (size_t i = 0; i < s->declared.count; i++) {
    const kiln_port *declared = &s->declared.items[i];
    if (!s->block_count && must_be_listed(s))
      return kiln_config_error(s->config, NULL, "auto-complete is disabled; add: %s",
                               corrected_block(s, declared, batched));
    if (!s->block_count) {
      KILN_TRY(check_batch(s, declared));
      out->items[out->count++] = completed(s, *declared, batched && !declared->unbatched);
    } else if (s->is_input && !declared->optional && !presents(*out, declared->tensor)) {
      return kiln_config_error(s->config, s->blocks->message,
                               "the model also needs input '%s'; add: %s", declared->name,
                               corrected_block(s, declared, batched));
    }
  }
  return NULL;
}

int kiln_default_batch_size(const kiln_config *config) {
  return config->completion.has_batch_size ? config->completion.batch_size : TRITONS_BATCH_SIZE;
}

static bool may_add_batching(const kiln_config *config) {
  const kiln_completion *completion = &config->completion;
  const kiln_batch_rule rule =
      completion->like_triton ? config->backend->batch_rule : KILN_BATCH_UNLESS_LISTED;
  if (completion->disabled || kiln_default_batch_size(config) < 1) return false;
  if (rule != KILN_BATCH_UNLESS_LISTED) return rule == KILN_BATCH_IF_FREE;
  return !config->written->n_input || !config->written->n_output;
}

static kiln_status *check_types(const side *s) {
  for (size_t i = 0; i < s->declared.count; i++) {
    const kiln_port *port = &s->declared.items[i];
    if (!port->type && !s->block_count) return ask_for_type(s, NULL, port->name);
    if (port->type && !kiln_datatype_in_config(port->type))
      return kiln_unsupported(
          "%s '%s' is %s, for which the protocol has no datatype; add a Cast to the model", s->word,
          port->name, kiln_type_name(port->type));
  }
  return NULL;
}

kiln_status *kiln_interface_build(const kiln_config *config, const kiln_signature *signature,
                                  kiln_interface *out) {
  const side inputs = side_of(config, signature, true), outputs = side_of(config, signature, false);
  KILN_TRY(check_types(&inputs));
  KILN_TRY(check_types(&outputs));
  out->takes_items = config->from_amd;
  out->batch_limit = config->written->max_batch_size;
  out->batched = out->batch_limit ||
                 (may_add_batching(config) && looks_batched(&inputs) && looks_batched(&outputs));
  if (out->batched && !out->batch_limit && !config->declared &&
      (config->completion.like_triton || config->completion.has_batch_size))
    out->batch_limit = kiln_default_batch_size(config);
  KILN_TRY(build_side(&inputs, out->batched, &out->inputs));
  return build_side(&outputs, out->batched, &out->outputs);
}
