#include "tools/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/npy.h"
#include "tools/table.h"

enum { DEFAULT_BATCH = 1, DEFAULT_CHANNELS = 3, DEFAULT_SIDE = 224, DEFAULT_LENGTH = 128 };

static const kiln_tensor *find_tensor(const kiln_inputs *inputs, const char *name) {
  for (size_t i = 0; i < inputs->count; i++)
    if (!strcmp(inputs->tensors[i].name, name)) return &inputs->tensors[i];
  return NULL;
}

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
  if (find_tensor(inputs, (*info)->name))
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

/* The size that some input already has under this name, or -1. */
static int64_t size_named(const kiln_inputs *inputs, const char *name) {
  for (size_t i = 0; name && i < inputs->signature->input_count; i++) {
    const kiln_tensor_info *info = &inputs->signature->inputs[i];
    const kiln_tensor *tensor = find_tensor(inputs, info->name);
    for (int axis = 0; tensor && axis < KILN_MIN(info->rank, tensor->rank); axis++)
      if (info->dim_names[axis] && !strcmp(info->dim_names[axis], name)) return tensor->shape[axis];
  }
  return -1;
}

static int64_t default_size(const kiln_tensor_info *info, int axis) {
  if (axis == 0) return DEFAULT_BATCH;
  if (info->rank != 4) return DEFAULT_LENGTH;
  const bool channels_last = info->shape[3] > 0 && info->shape[3] <= 4;
  return axis == 1 && !channels_last ? DEFAULT_CHANNELS : DEFAULT_SIDE;
}

kiln_status *kiln_inputs_add_default_shapes(kiln_inputs *inputs) {
  for (size_t i = 0; i < inputs->signature->input_count; i++) {
    const kiln_tensor_info *info = &inputs->signature->inputs[i];
    if (info->optional || find_tensor(inputs, info->name)) continue;
    if (info->rank < 0)
      return kiln_invalid("the model declares no shape for input '%s'; give one with --shape",
                          info->name);
    const kiln_tensor added = {.name = info->name, .type = info->type};
    KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, added);
    /* The rank grows axis by axis, so that a name that the input repeats is found. */
    for (kiln_tensor *tensor = &inputs->tensors[inputs->count - 1]; tensor->rank < info->rank;) {
      int64_t size = info->shape[tensor->rank];
      if (size < 0) size = size_named(inputs, info->dim_names[tensor->rank]);
      if (size < 0) size = default_size(info, tensor->rank);
      tensor->shape[tensor->rank++] = size;
    }
  }
  return NULL;
}

static bool is_real(kiln_type type) {
  return type == KILN_FLOAT32 || type == KILN_FLOAT64 || type == KILN_FLOAT16 ||
         type == KILN_BFLOAT16;
}

static bool is_mask(const kiln_tensor *input) { return strcasestr(input->name, "mask"); }

/* 1 is a valid token, size and mask, but a table of token types may have only row 0. */
static bool wants_zeros(const kiln_tensor *input) {
  return !is_mask(input) && (strcasestr(input->name, "type") || strcasestr(input->name, "segment"));
}

const char *kiln_typical_element(const kiln_tensor *input) {
  if (input->type == KILN_STRING) return "\"text\"";
  if (input->type == KILN_BOOL) return "true";
  if (is_real(input->type)) return is_mask(input) ? "1" : "0.5";
  return wants_zeros(input) ? "0" : "1";
}

/* `value` is 1 or a multiple of 1/256 below it, which every float type holds exactly. */
static void store_real(kiln_tensor *tensor, size_t index, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (tensor->type == KILN_FLOAT32)
    ((float *)tensor->data)[index] = value;
  else if (tensor->type == KILN_FLOAT64)
    ((double *)tensor->data)[index] = value;
  else if (tensor->type == KILN_BFLOAT16)
    ((uint16_t *)tensor->data)[index] = (uint16_t)(bits >> 16);
  else
    ((uint16_t *)tensor->data)[index] = (uint16_t)((bits >> 13) - ((127 - 15) << 10));
}

static void fill(kiln_tensor *tensor, uint32_t *seed) {
  const size_t item_bytes = kiln_type_size(tensor->type);
  const bool mask = is_mask(tensor), zeros = tensor->type != KILN_BOOL && wants_zeros(tensor);
  for (size_t i = 0; i < tensor->bytes / item_bytes; i++) {
    *seed = *seed * 1664525 + 1013904223;
    if (tensor->type == KILN_STRING)
      ((kiln_string *)tensor->data)[i] = (kiln_string){"text", 4};
    else if (is_real(tensor->type))
      store_real(tensor, i, mask ? 1 : (float)((*seed >> 24) + 1) / 256);
    else
      ((uint8_t *)tensor->data)[i * item_bytes] = !zeros; /* the low byte; the others stay 0 */
  }
}

kiln_status *kiln_inputs_generate(kiln_inputs *inputs) {
  uint32_t seed = 1;
  for (size_t i = inputs->file_count; i < inputs->count; i++) {
    kiln_tensor *tensor = &inputs->tensors[i];
    bool fits = true;
    tensor->bytes = kiln_type_size(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
      fits = fits && kiln_size_mul(tensor->bytes, (size_t)tensor->shape[axis], &tensor->bytes);
    if (fits && tensor->bytes <= kiln_machine_memory() / 2)
      tensor->data = kiln_arena_try_alloc(inputs->arena, tensor->bytes, 1);
    if (!tensor->data)
      return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "input '%s' of shape %s does not fit in memory",
                         tensor->name, kiln_dims_label(tensor->shape, tensor->rank).text);
    fill(tensor, &seed);
  }
  return NULL;
}
