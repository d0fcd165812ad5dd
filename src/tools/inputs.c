#include "tools/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "formats/npy.h"
#include "tools/table.h"

static kiln_status *unknown_input(const kiln_inputs *inputs, const char *argument) {
  kiln_text *names = kiln_arena_text(inputs->arena);
  for (size_t i = 0; i < inputs->signature->input_count; i++)
    kiln_text_printf(names, "%s'%s'", i ? ", " : "", inputs->signature->inputs[i].name);
  const char *known = names->size ? kiln_text_string(names) : "none";
  if (!strchr(argument, '='))
    return kiln_invalid("'%s' must start with NAME=; the model's inputs are %s", argument, known);
  return kiln_invalid("the model has no input '%.*s'; its inputs are %s",
                      (int)strcspn(argument, "="), argument, known);
}

/* Both a name and a path may hold '=', so the longest of the model's names that fits decides. */
static kiln_status *split_argument(const kiln_inputs *inputs, const char *argument,
                                   const kiln_tensor_info **info, const char **value) {
  const kiln_signature *signature = inputs->signature;
  *info = signature->input_count == 1 && !strchr(argument, '=') ? signature->inputs : NULL;
  *value = argument;
  for (size_t i = 0; i < signature->input_count; i++) {
    const size_t size = strlen(signature->inputs[i].name);
    if (strncmp(argument, signature->inputs[i].name, size) != 0 || argument[size] != '=') continue;
    if (argument + size < *value) continue;
    *info = &signature->inputs[i];
    *value = argument + size + 1;
  }
  if (!*info) return unknown_input(inputs, argument);
  if (kiln_inputs_find(inputs, (*info)->name))
    return kiln_invalid("input '%s' is given more than once", (*info)->name);
  return NULL;
}

kiln_status *kiln_inputs_add_file(kiln_inputs *inputs, const char *argument) {
  const kiln_tensor_info *info;
  const char *path;
  KILN_TRY(split_argument(inputs, argument, &info, &path));
  kiln_tensor tensor;
  KILN_TRY_IN(kiln_npy_read(inputs->arena, path, &tensor), "input '%s'", info->name);
  if (tensor.type != info->type)
    return kiln_invalid("input '%s' takes %s, but '%s' holds %s; save it with astype('%s')",
                        info->name, kiln_type_name(info->type), path, kiln_type_name(tensor.type),
                        info->type == KILN_STRING ? "str" : kiln_type_name(info->type));
  tensor.name = info->name;
  KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, tensor);
  inputs->file_count++;
  return NULL;
}

kiln_status *kiln_inputs_add_shape(kiln_inputs *inputs, const char *argument) {
  const kiln_tensor_info *info;
  const char *sizes;
  KILN_TRY(split_argument(inputs, argument, &info, &sizes));
  kiln_tensor tensor = {.name = info->name, .type = info->type};
  for (const char *next = sizes + strspn(sizes, "[( "); next[strspn(next, "]) ")];) {
    if (!isdigit((unsigned char)*next) || tensor.rank == KILN_MAX_RANK)
      return kiln_invalid("the shape of input '%s' is '%s'; expected up to %d sizes, as in 1,128",
                          info->name, sizes, KILN_MAX_RANK);
    char *end;
    tensor.shape[tensor.rank++] = strtoll(next, &end, 10);
    next = end + (*end == ',' || *end == 'x');
    next += strspn(next, " ");
  }
  KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, tensor);
  return NULL;
}
