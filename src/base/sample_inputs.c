#include "base/sample_inputs.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/type.h"

enum { DEFAULT_CHANNELS = 3, DEFAULT_SIDE = 224, DEFAULT_LENGTH = 128 };

const kiln_tensor *kiln_inputs_find(const kiln_inputs *inputs, const char *name) {
  for (size_t i = 0; i < inputs->count; i++)
    if (!strcmp(inputs->tensors[i].name, name)) return &inputs->tensors[i];
  return NULL;
}

/* The size that some input already has under this name, or -1. */
static int64_t size_named(const kiln_inputs *inputs, const char *name) {
  for (size_t i = 0; name && i < inputs->signature->input_count; i++) {
    const kiln_tensor_info *info = &inputs->signature->inputs[i];
    const kiln_tensor *tensor = kiln_inputs_find(inputs, info->name);
    for (int axis = 0; tensor && axis < KILN_MIN(info->rank, tensor->rank); axis++)
      if (info->dim_names[axis] && !strcmp(info->dim_names[axis], name)) return tensor->shape[axis];
  }
  return -1;
}

static int64_t default_size(const kiln_inputs *inputs, const kiln_tensor_info *info, int axis) {
  if (axis == 0) return (int64_t)KILN_MAX(inputs->batch, 1);
  if (info->rank != 4) return DEFAULT_LENGTH;
  const bool channels_last = info->shape[3] > 0 && info->shape[3] <= 4;
  return axis == 1 && !channels_last ? DEFAULT_CHANNELS : DEFAULT_SIDE;
}

kiln_status *kiln_inputs_add_default_shapes(kiln_inputs *inputs) {
  for (size_t i = 0; i < inputs->signature->input_count; i++) {
    const kiln_tensor_info *info = &inputs->signature->inputs[i];
    if (info->optional || kiln_inputs_find(inputs, info->name)) continue;
    if (info->rank < 0)
      return kiln_invalid("the model declares no shape for input '%s'; give one with --shape",
                          info->name);
    const kiln_tensor added = {.name = info->name, .type = info->type};
    KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, added);
    /* The rank grows axis by axis, so that a name that the input repeats is found. */
    for (kiln_tensor *tensor = &inputs->tensors[inputs->count - 1]; tensor->rank < info->rank;) {
      int64_t size = info->shape[tensor->rank];
      if (size < 0) size = size_named(inputs, info->dim_names[tensor->rank]);
      if (size < 0) size = default_size(inputs, info, tensor->rank);
      tensor->shape[tensor->rank++] = size;
    }
  }
  return NULL;
}

static bool is_mask(const kiln_tensor *input) { return strcasestr(input->name, "mask"); }

/* 1 is a valid token, size and mask, but a table of token types may have only row 0. */
static bool wants_zeros(const kiln_tensor *input) {
  return !is_mask(input) && (strcasestr(input->name, "type") || strcasestr(input->name, "segment"));
}

bool kiln_input_is_fixed(const kiln_tensor *input) {
  return is_mask(input) || (kiln_type_is_integer(input->type) && wants_zeros(input));
}

const char *kiln_typical_element(const kiln_tensor *input) {
  if (input->type == KILN_STRING) return "\"text\"";
  if (input->type == KILN_BOOL) return "true";
  if (kiln_type_is_float(input->type)) return is_mask(input) ? "1" : "0.5";
  return wants_zeros(input) ? "0" : "1";
}

static void fill(kiln_tensor *tensor, uint32_t *seed) {
  const size_t item_bytes = kiln_type_size(tensor->type);
  const bool mask = is_mask(tensor), zeros = tensor->type != KILN_BOOL && wants_zeros(tensor);
  for (size_t i = 0; i < tensor->bytes / item_bytes; i++) {
    *seed = *seed * 1664525 + 1013904223;
    if (tensor->type == KILN_STRING)
      ((kiln_string *)tensor->data)[i] = (kiln_string){"text", 4};
    else if (kiln_type_is_float(tensor->type))
      kiln_store_real(tensor->type, tensor->data, i, mask ? 1 : (float)((*seed >> 24) + 1) / 256);
    else
      kiln_store_integer(tensor->type, tensor->data, i, !zeros);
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

static bool are_equal(const kiln_tensor *a, const kiln_tensor *b) {
  if (a->type != KILN_STRING) return !a->bytes || memcmp(a->data, b->data, a->bytes) == 0;
  const kiln_string *x = a->data, *y = b->data;
  for (size_t i = 0; i < a->bytes / sizeof *x; i++)
    if (x[i].size != y[i].size || (x[i].size && memcmp(x[i].data, y[i].data, x[i].size) != 0))
      return false;
  return true;
}

double kiln_tensor_difference(const kiln_tensor *got, const kiln_tensor *want) {
  if (got->type != want->type || got->rank != want->rank || got->bytes != want->bytes ||
      memcmp(got->shape, want->shape, (size_t)KILN_MAX(got->rank, 0) * sizeof *got->shape) != 0)
    return INFINITY;
  if (!kiln_type_is_float(got->type)) return are_equal(got, want) ? 0 : INFINITY;
  double errors = 0, squares = 0;
  for (size_t i = 0; i < got->bytes / kiln_type_size(got->type); i++) {
    const double x = kiln_load_real(got->type, got->data, i);
    const double y = kiln_load_real(got->type, want->data, i);
    if (isfinite(x) && isfinite(y)) {
      errors += (x - y) * (x - y);
      squares += y * y;
    } else if (x != y && !(isnan(x) && isnan(y))) {
      return INFINITY;
    }
  }
  return errors == 0 ? 0 : sqrt(errors / squares);
}

double kiln_answer_difference(const kiln_tensor *got, size_t count, const kiln_tensor *want,
                              size_t expected, const char **worst) {
  double largest = 0;
  for (size_t k = 0; k < expected; k++) {
    /* The search starts at the same place, as the items of a sequence share their name. */
    size_t i = k;
    while (i < k + count && strcmp(got[i % count].name, want[k].name) != 0) i++;
    const double difference =
        i < k + count ? kiln_tensor_difference(&got[i % count], &want[k]) : INFINITY;
    if (difference > largest && worst) *worst = want[k].name;
    largest = KILN_MAX(largest, difference);
  }
  return largest;
}
