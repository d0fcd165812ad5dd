/* Reading and writing JSON. Each document and writer belongs to one thread at a time. */
#ifndef KILN_FORMATS_JSON_H
#define KILN_FORMATS_JSON_H

#include "base/arena.h"
#include "base/text.h"

/* ---- Reading ---- */

enum { KILN_JSON_MAX_DEPTH = 64 };

typedef enum kiln_json_kind {
  KILN_JSON_NULL,
  KILN_JSON_BOOL,
  KILN_JSON_NUMBER, /* NaN, Infinity and -Infinity included */
  KILN_JSON_STRING,
  KILN_JSON_ARRAY,
  KILN_JSON_OBJECT,
} kiln_json_kind;

/* Numbers, booleans and nulls inside an array get no node, since a tensor has millions: they stay
 * in the source, and kiln_json_read checks them as it converts them. */
typedef struct kiln_json {
  kiln_json_kind kind;
  kiln_string key;  /* within an object; terminated */
  kiln_string text; /* a string's bytes, terminated; otherwise the source from the value's start */
  size_t count;     /* members or elements, with or without a node */
  const struct kiln_json *first, *next; /* first child, next sibling */
} kiln_json;

/* Parses an object or array. The nodes live in `arena`, which needs no guard, and point into
 * `source`, which may be moved here to add padding. Errors give the line and column. */
kiln_status *kiln_json_parse(kiln_arena *arena, kiln_text *source, const kiln_json **out);

/* NULL if `object` is NULL or no object, or if the member is absent or null. */
const kiln_json *kiln_json_member(const kiln_json *object, const char *key);
/* Such as "an array". */
const char *kiln_json_kind_name(kiln_json_kind kind);

/* The number of elements in a value, through any nested arrays. */
size_t kiln_json_element_count(const kiln_json *value);
/* Converts those elements to `type`, refusing any that it cannot hold. Reals round to nearest.
 * `out` has room for kiln_json_element_count elements; strings point into the document. */
kiln_status *kiln_json_read(const kiln_json *value, kiln_type type, void *out);

bool kiln_is_utf8(const char *data, size_t bytes);

/* ---- Writing ---- */

/* Start from `{.text = &text}`. Commas are placed for you. Inside an object pass the member's
 * `key`; elsewhere pass NULL. Bytes that are not UTF-8 become U+FFFD. */
typedef struct kiln_json_writer {
  kiln_text *text;
  bool needs_comma;
} kiln_json_writer;

void kiln_json_begin_object(kiln_json_writer *json, const char *key);
void kiln_json_end_object(kiln_json_writer *json);
void kiln_json_begin_array(kiln_json_writer *json, const char *key);
void kiln_json_end_array(kiln_json_writer *json);

/* A NULL `value` is written as null. */
void kiln_json_string(kiln_json_writer *json, const char *key, const char *value);
void kiln_json_bytes(kiln_json_writer *json, const char *key, kiln_string value);
void kiln_json_bool(kiln_json_writer *json, const char *key, bool value);
void kiln_json_int(kiln_json_writer *json, const char *key, int64_t value);
void kiln_json_uint(kiln_json_writer *json, const char *key, uint64_t value);
/* NaN and the infinities are written as null. */
void kiln_json_double(kiln_json_writer *json, const char *key, double value);

/* A flat array of tensor elements. Reals get the fewest digits that read back to the same bits.
 * Here alone the result may go beyond JSON, with the bare tokens NaN, Infinity and -Infinity. */
void kiln_json_elements(kiln_json_writer *json, const char *key, kiln_type type, const void *data,
                        size_t count);
/* One such element, which is no string. */
void kiln_json_element(kiln_json_writer *json, const char *key, kiln_type type, const void *value);

#endif
