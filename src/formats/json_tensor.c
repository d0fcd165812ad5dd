#include "formats/json_tensor.h"

#include <string.h>

#include "base/type.h"
#include "formats/base64.h"

bool kiln_json_is_b64(const kiln_json *value) {
  const kiln_json *text = value->count == 1 ? kiln_json_member(value, "b64") : NULL;
  return text && text->kind == KILN_JSON_STRING;
}

static bool has_shape(const kiln_json *value, const int64_t *shape, int rank) {
  if (!rank || value->kind != KILN_JSON_ARRAY) return !rank && value->kind != KILN_JSON_ARRAY;
  if (value->count != (size_t)*shape) return false;
  size_t nodes = 0;
  for (const kiln_json *child = value->first; child; child = child->next, nodes++)
    if (!has_shape(child, shape + 1, rank - 1)) return false;
  return rank == 1 || nodes == value->count;
}

kiln_status *kiln_json_tensor_describe(const kiln_json *value, kiln_tensor *tensor) {
  tensor->rank = 0;
  for (const kiln_json *level = value; level->kind == KILN_JSON_ARRAY; level = level->first) {
    if (tensor->rank == KILN_MAX_RANK)
      return kiln_invalid("lists nest more than %d deep", KILN_MAX_RANK);
    tensor->shape[tensor->rank++] = (int64_t)level->count;
    if (!level->first) break;
  }
  if (!has_shape(value, tensor->shape, tensor->rank))
    return kiln_invalid("nested lists must be equally long; the first ones have shape %s",
                        kiln_dims_label(tensor->shape, tensor->rank).text);
  return kiln_tensor_bytes(tensor->type, tensor->shape, tensor->rank, &tensor->bytes);
}

static kiln_status *fill_strings(kiln_arena *arena, const kiln_json *value, kiln_string **next) {
  if (kiln_json_is_b64(value)) return kiln_base64_decode(arena, value->first->text, (*next)++);
  if (value->kind == KILN_JSON_STRING) {
    *(*next)++ = value->text;
    return NULL;
  }
  size_t nodes = 0;
  const bool is_array = value->kind == KILN_JSON_ARRAY;
  for (const kiln_json *child = value->first; is_array && child; child = child->next, nodes++)
    KILN_TRY(fill_strings(arena, child, next));
  if (is_array && nodes == value->count) return NULL;
  return kiln_invalid("found %s where a string or {\"b64\": \"...\"} is expected",
                      is_array ? "a bare value" : kiln_json_kind_name(value->kind));
}

kiln_status *kiln_json_tensor_fill(kiln_arena *arena, const kiln_json *value, kiln_type type,
                                   void *data) {
  return type == KILN_STRING ? fill_strings(arena, value, &(kiln_string *){data})
                             : kiln_json_read(value, type, data);
}

kiln_status *kiln_json_tensor_read(kiln_arena *arena, const kiln_json *value, kiln_tensor *tensor) {
  KILN_TRY(kiln_json_tensor_describe(value, tensor));
  tensor->data = kiln_arena_alloc(arena, tensor->bytes, 1);
  return kiln_json_tensor_fill(arena, value, tensor->type, tensor->data);
}

kiln_tensor kiln_tensor_row(const kiln_tensor *tensor, int64_t index) {
  kiln_tensor row = *tensor;
  row.rank--;
  memcpy(row.shape, tensor->shape + 1, (size_t)row.rank * sizeof *row.shape);
  row.bytes /= (size_t)tensor->shape[0];
  if (row.bytes) row.data = (char *)row.data + (size_t)index * row.bytes;
  return row;
}

static void write_string(kiln_json_writer *json, const char *key, kiln_string value,
                         bool as_base64) {
  if (!as_base64 && kiln_is_utf8(value.data, value.size)) {
    kiln_json_bytes(json, key, value);
    return;
  }
  kiln_json_begin_object(json, key);
  kiln_text_puts(json->text, "\"b64\":\"");
  kiln_base64_encode(json->text, value);
  kiln_text_puts(json->text, "\"");
  kiln_json_end_object(json);
}

void kiln_json_tensor_write(kiln_json_writer *json, const char *key, const kiln_tensor *tensor,
                            bool as_base64) {
  const bool is_text = tensor->type == KILN_STRING;
  if (!tensor->rank && is_text) {
    write_string(json, key, *(const kiln_string *)tensor->data, as_base64);
  } else if (!tensor->rank) {
    kiln_json_element(json, key, tensor->type, tensor->data);
  } else if (tensor->rank == 1 && !is_text) {
    kiln_json_elements(json, key, tensor->type, tensor->data, (size_t)tensor->shape[0]);
  } else {
    kiln_json_begin_array(json, key);
    for (int64_t i = 0; i < tensor->shape[0] && !json->text->failed; i++) {
      const kiln_tensor row = kiln_tensor_row(tensor, i);
      kiln_json_tensor_write(json, NULL, &row, as_base64);
    }
    kiln_json_end_array(json);
  }
}
