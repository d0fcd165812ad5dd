#include <math.h>
#include <string.h>

#include "base/type.h"
#include "formats/json_bridge.h"

const kiln_json *kiln_json_member(const kiln_json *object, const char *key) {
  if (!object || object->kind != KILN_JSON_OBJECT) return NULL;
  const size_t size = strlen(key);
  for (const kiln_json *member = object->first; member; member = member->next)
    if (member->key.size == size && !memcmp(member->key.data, key, size))
      return member->kind == KILN_JSON_NULL ? NULL : member;
  return NULL;
}

const char *kiln_json_kind_name(kiln_json_kind kind) {
  static const char *const names[] = {"null",     "true or false", "a number",
                                      "a string", "an array",      "an object"};
  return names[kind];
}

size_t kiln_json_element_count(const kiln_json *value) {
  if (value->kind != KILN_JSON_ARRAY) return 1;
  size_t count = value->count;
  for (const kiln_json *child = value->first; child; child = child->next)
    count += kiln_json_element_count(child) - 1;
  return count;
}

typedef struct destination {
  kiln_type type;
  void *data;
  size_t count;
} destination;

static bool is_separator(char c) { return c == ',' || c == ' ' || (c >= '\t' && c <= '\r'); }

static const char *scan_bool(const char *at, uint8_t *out) {
  *out = *at == 't' || *at == '1';
  const char *word = *at == 't' ? "true" : *at == 'f' ? "false" : *out ? "1" : "0";
  return strncmp(at, word, strlen(word)) ? NULL : at + strlen(word);
}

static const char *scan_integer(const char *at, const char *end, const destination *to) {
  int64_t value = 0;
  const bool is_signed = kiln_type_is_signed_integer(to->type);
  at = is_signed ? kiln_scan_int(at, end, &value) : kiln_scan_uint(at, end, (uint64_t *)&value);
  if (!at) return NULL;
  if (at[0] == '.' && at[1] == '0') at += 1 + strspn(at + 1, "0"); /* 3.0 is 3 */
  kiln_store_integer(to->type, to->data, to->count, value);
  return kiln_load_integer(to->type, to->data, to->count) == value ? at : NULL;
}

/* Stores the token at `at` as the next element and returns its end, or NULL if it does not fit. */
static const char *scan_element(const char *at, const char *end, const destination *to) {
  if (to->type == KILN_FLOAT32) return kiln_scan_float(at, end, (float *)to->data + to->count);
  if (to->type == KILN_BOOL) return scan_bool(at, (uint8_t *)to->data + to->count);
  if (to->type == KILN_STRING) return NULL;
  if (kiln_type_is_integer(to->type)) return scan_integer(at, end, to);
  double value;
  if (!(at = kiln_scan_double(at, end, &value))) return NULL;
  kiln_store_real(to->type, to->data, to->count, value);
  return isfinite(value) && isinf(kiln_load_real(to->type, to->data, to->count)) ? NULL : at;
}

static kiln_status *read_tokens(const char *at, const char *end, size_t count, destination *to) {
  for (size_t i = 0; i < count; i++, to->count++) {
    if (to->type == KILN_FLOAT32) { /* all but the last, which no comma follows */
      while (is_separator(*at)) at++;
      const size_t plain =
          kiln_scan_plain_floats(&at, count - 1 - i, (float *)to->data + to->count);
      i += plain;
      to->count += plain;
    }
    while (is_separator(*at)) at++;
    const char *next = scan_element(at, end, to);
    if (!next || (next != end && !is_separator(*next))) {
      const size_t size = strcspn(at, ",]} \t\r\n");
      return kiln_invalid("element %zu is %.*s, which %s cannot hold", to->count,
                          (int)KILN_MIN(size, 40), at, kiln_type_name(to->type));
    }
    at = next;
  }
  return NULL;
}

static kiln_status *read_value(const kiln_json *value, destination *to) {
  if (value->kind == KILN_JSON_STRING && to->type == KILN_STRING) {
    ((kiln_string *)to->data)[to->count++] = value->text;
    return NULL;
  }
  if (value->kind == KILN_JSON_STRING || value->kind == KILN_JSON_OBJECT)
    return kiln_invalid("found %s where %s values are expected", kiln_json_kind_name(value->kind),
                        kiln_type_name(to->type));
  const char *text = value->text.data, *end = text + value->text.size;
  if (value->kind != KILN_JSON_ARRAY) return read_tokens(text, end, 1, to);
  if (!value->first) return read_tokens(text + 1, end, value->count, to);

  size_t children = 0;
  for (const kiln_json *child = value->first; child; child = child->next, children++) {
    if (child->kind == value->first->kind && child->count != value->first->count)
      return kiln_invalid("nested arrays must be equally long, but have %zu and %zu elements",
                          value->first->count, child->count);
    KILN_TRY(read_value(child, to));
  }
  if (children == value->count) return NULL;
  return kiln_invalid("an array mixes %s with bare values",
                      value->first->kind == KILN_JSON_ARRAY ? "arrays" : "strings");
}

kiln_status *kiln_json_read(const kiln_json *value, kiln_type type, void *out) {
  return read_value(value, &(destination){type, out, 0});
}
