#include <math.h>
#include <string.h>

#include "base/type.h"
#include "formats/json_bridge.h"

/* The length of the valid UTF-8 sequence at `data`, which is not ASCII; 0 if there is none. */
static size_t sequence_length(const char *data, size_t available) {
  const uint8_t lead = (uint8_t)*data;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  return length <= available && kiln_is_utf8(data, length) ? length : 0;
}

static void write_quoted(kiln_text *text, const char *data, size_t size) {
  kiln_text_append(text, "\"", 1);
  size_t written = 0;
  for (size_t i = 0; i < size;) {
    const uint8_t c = (uint8_t)data[i];
    const size_t plain =
        c >= 0x80 ? sequence_length(data + i, size - i) : c >= ' ' && c != '"' && c != '\\';
    i += plain;
    if (plain) continue;
    kiln_text_append(text, data + written, i - written);
    if (c >= 0x80)
      kiln_text_puts(text, "\\ufffd");
    else if (c >= ' ' || c == '\n')
      kiln_text_printf(text, "\\%c", c == '\n' ? 'n' : c);
    else
      kiln_text_printf(text, "\\u%04x", c);
    written = ++i;
  }
  if (written < size) kiln_text_append(text, data + written, size - written);
  kiln_text_append(text, "\"", 1);
}

static void begin_value(kiln_json_writer *json, const char *key) {
  if (json->needs_comma) kiln_text_append(json->text, ",", 1);
  json->needs_comma = true;
  if (!key) return;
  write_quoted(json->text, key, strlen(key));
  kiln_text_append(json->text, ":", 1);
}

static void open_bracket(kiln_json_writer *json, const char *key, char bracket) {
  begin_value(json, key);
  kiln_text_append(json->text, &bracket, 1);
  json->needs_comma = false;
}

static void close_bracket(kiln_json_writer *json, char bracket) {
  kiln_text_append(json->text, &bracket, 1);
  json->needs_comma = true;
}

void kiln_json_begin_object(kiln_json_writer *json, const char *key) {
  open_bracket(json, key, '{');
}
void kiln_json_end_object(kiln_json_writer *json) { close_bracket(json, '}'); }
void kiln_json_begin_array(kiln_json_writer *json, const char *key) {
  open_bracket(json, key, '[');
}
void kiln_json_end_array(kiln_json_writer *json) { close_bracket(json, ']'); }

void kiln_json_bytes(kiln_json_writer *json, const char *key, kiln_string value) {
  begin_value(json, key);
  write_quoted(json->text, value.data, value.size);
}

void kiln_json_string(kiln_json_writer *json, const char *key, const char *value) {
  begin_value(json, key);
  if (value)
    write_quoted(json->text, value, strlen(value));
  else
    kiln_text_puts(json->text, "null");
}

static char *print_real(char *out, double value, bool is_double) {
  if (isnan(value)) return stpcpy(out, "NaN");
  if (isinf(value)) return stpcpy(out, value < 0 ? "-Infinity" : "Infinity");
  /* Clients read a double and narrow it. This float32's shortest form does not survive that. */
  is_double = is_double || fabs(value) == 7.038531e-26F;
  char *end = is_double ? kiln_print_double(out, value) : kiln_print_float(out, (float)value);
  /* Without a point, many readers would take a whole value for an integer, and -0 for 0. */
  const bool whole = fabs(value) >= 0x1p52 || value == (double)(int64_t)value;
  return whole && !memchr(out, 'e', (size_t)(end - out)) ? stpcpy(end, ".0") : end;
}

static char *print_element(char *out, kiln_type type, const void *data, size_t index) {
  if (type == KILN_FLOAT32) return print_real(out, ((const float *)data)[index], false);
  if (kiln_type_is_float(type))
    return print_real(out, kiln_load_real(type, data, index), type == KILN_FLOAT64);
  const int64_t value = kiln_load_integer(type, data, index);
  if (type == KILN_BOOL) return stpcpy(out, value ? "true" : "false");
  return type == KILN_UINT64 ? kiln_print_uint(out, (uint64_t)value) : kiln_print_int(out, value);
}

/* Writes elements that are not strings, with commas between them. */
static void write_numbers(kiln_text *text, kiln_type type, const void *data, size_t count) {
  enum { BATCH = 256 };
  for (size_t i = 0; i < count;) {
    const size_t batch_end = KILN_MIN(count, i + BATCH);
    char *begin = kiln_text_reserve(text, (batch_end - i) * (KILN_NUMBER_BYTES + 1)), *at = begin;
    if (!begin) return;
    for (; i < batch_end; i++) {
      if (i) *at++ = ',';
      at = print_element(at, type, data, i);
    }
    kiln_text_commit(text, (size_t)(at - begin));
  }
}

void kiln_json_element(kiln_json_writer *json, const char *key, kiln_type type, const void *value) {
  begin_value(json, key);
  write_numbers(json->text, type, value, 1);
}

void kiln_json_bool(kiln_json_writer *json, const char *key, bool value) {
  kiln_json_element(json, key, KILN_BOOL, &value);
}

void kiln_json_int(kiln_json_writer *json, const char *key, int64_t value) {
  kiln_json_element(json, key, KILN_INT64, &value);
}

void kiln_json_uint(kiln_json_writer *json, const char *key, uint64_t value) {
  kiln_json_element(json, key, KILN_UINT64, &value);
}

void kiln_json_double(kiln_json_writer *json, const char *key, double value) {
  if (isfinite(value))
    kiln_json_element(json, key, KILN_FLOAT64, &value);
  else
    kiln_json_string(json, key, NULL);
}

void kiln_json_elements(kiln_json_writer *json, const char *key, kiln_type type, const void *data,
                        size_t count) {
  kiln_json_begin_array(json, key);
  if (type != KILN_STRING)
    write_numbers(json->text, type, data, count);
  else
    for (size_t i = 0; i < count; i++) kiln_json_bytes(json, NULL, ((const kiln_string *)data)[i]);
  kiln_json_end_array(json);
}
