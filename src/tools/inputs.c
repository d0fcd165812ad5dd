#include "tools/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/npy.h"
#include "serve/config/interface.h"
#include "tools/table.h"

/* Returns the name, and leaves `*text` at what follows `equals`, which may be NULL. */
static const char *take_name(kiln_arena *arena, const char **text, const char *equals) {
  if (!equals) return "";
  const char *name = kiln_arena_printf(arena, "%.*s", (int)(equals - *text), *text);
  *text = equals + 1;
  return name;
}

/* Both a name and a path may hold '=', so the longest ending that is a file decides. */
static const char *find_separator(const char *text) {
  if (kiln_file_kind_of(text)) return NULL;
  for (const char *equals = strchr(text, '='); equals; equals = strchr(equals + 1, '='))
    if (kiln_file_kind_of(equals + 1)) return equals;
  return strchr(text, '=');
}

kiln_status *kiln_input_read_file(kiln_arena *arena, const char *text, kiln_input_argument *out) {
  const char *name = take_name(arena, &text, find_separator(text));
  out->path = text;
  kiln_status *status = kiln_npy_read(arena, text, &out->tensor);
  out->tensor.name = name;
  return status && *name ? kiln_status_wrap(status, "input '%s'", name) : status;
}

kiln_status *kiln_input_read_shape(kiln_arena *arena, const char *text, kiln_input_argument *out) {
  const char *sizes = text;
  *out = (kiln_input_argument){.tensor.name = take_name(arena, &sizes, strrchr(text, '='))};
  kiln_tensor *tensor = &out->tensor;
  for (const char *next = sizes + strspn(sizes, "[( "); next[strspn(next, "]) ")];) {
    if (!isdigit((unsigned char)*next) || tensor->rank == KILN_MAX_RANK)
      return kiln_invalid("'%s' is no shape; expected up to %d sizes, as in 1,128", text,
                          KILN_MAX_RANK);
    char *end;
    tensor->shape[tensor->rank++] = strtoll(next, &end, 10);
    next = end + (*end == ',' || *end == 'x');
    next += strspn(next, " ");
  }
  return NULL;
}

kiln_tensor_info kiln_input_as_hint(const kiln_input_argument *argument) {
  const kiln_tensor *tensor = &argument->tensor;
  kiln_tensor_info hint = {tensor->name, tensor->type, tensor->rank};
  memcpy(hint.shape, tensor->shape, sizeof hint.shape);
  return hint;
}

static kiln_status *unknown_input(const kiln_inputs *inputs, const kiln_input_argument *argument) {
  kiln_text *names = kiln_arena_text(inputs->arena);
  for (size_t i = 0; i < inputs->signature->input_count; i++)
    kiln_text_printf(names, "%s'%s'", i ? ", " : "", inputs->signature->inputs[i].name);
  const char *known = names->size ? kiln_text_string(names) : "none";
  const kiln_tensor *given = &argument->tensor;
  if (*given->name)
    return kiln_invalid("the model has no input '%s'; its inputs are %s", given->name, known);
  return kiln_invalid(
      "'%s' must start with NAME=; the model's inputs are %s",
      argument->path ? argument->path : kiln_dims_label(given->shape, given->rank).text, known);
}

static const kiln_tensor_info *find_input(const kiln_signature *signature, const char *name) {
  const bool takes_any = !*name && signature->input_count == 1;
  const kiln_tensor_info *aliased = NULL;
  for (size_t i = 0; i < signature->input_count; i++) {
    if (!strcmp(signature->inputs[i].name, name) || takes_any) return &signature->inputs[i];
    if (!aliased && kiln_tensor_answers_to(&signature->inputs[i], name))
      aliased = &signature->inputs[i];
  }
  return aliased;
}

kiln_status *kiln_inputs_add(kiln_inputs *inputs, const kiln_input_argument *argument) {
  kiln_tensor tensor = argument->tensor;
  const kiln_tensor_info *info = find_input(inputs->signature, tensor.name);
  if (!info) return unknown_input(inputs, argument);
  if (!info->sequence && kiln_inputs_find(inputs, info->name))
    return kiln_invalid("input '%s' is given more than once", info->name);
  if (argument->path && tensor.type != info->type)
    return kiln_invalid("input '%s' takes %s, but '%s' holds %s; save it with astype('%s')",
                        info->name, kiln_type_name(info->type), argument->path,
                        kiln_type_name(tensor.type),
                        info->type == KILN_STRING ? "str" : kiln_type_name(info->type));
  tensor.name = info->name;
  tensor.type = info->type;
  KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, tensor);
  inputs->file_count += argument->path != NULL;
  return NULL;
}

kiln_status *kiln_inputs_blame(const kiln_inputs *inputs, kiln_status *status) {
  if (!status || inputs->file_count == inputs->count) return status;
  kiln_text names = {0};
  for (size_t i = inputs->file_count; i < inputs->count; i++)
    kiln_text_printf(&names, " '%s' %s", inputs->tensors[i].name,
                     kiln_dims_label(inputs->tensors[i].shape, inputs->tensors[i].rank).text);
  status = kiln_status_wrap(status, "with generated data for%s (see --shape and --input)",
                            kiln_text_string(&names));
  kiln_text_free(&names);
  return status;
}

void kiln_inputs_write_json(const kiln_inputs *inputs, kiln_json_writer *json) {
  kiln_json_begin_array(json, "inputs");
  for (size_t i = 0; i < inputs->count; i++) {
    const kiln_tensor *input = &inputs->tensors[i];
    kiln_json_begin_object(json, NULL);
    kiln_json_string(json, "name", input->name);
    kiln_json_string(json, "type", kiln_type_name(input->type));
    kiln_json_elements(json, "shape", KILN_INT64, input->shape, (size_t)input->rank);
    kiln_json_bool(json, "generated", i >= inputs->file_count);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
}
