#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggestion.h"
#include "base/type.h"
#include "formats/plain_text.h"
#include "formats/proto_text.h"
#include "formats/proto_token.h"

/* A corrected line shows this much on either side of the correction. */
enum { CONTEXT_BYTES = 100 };

typedef struct parser {
  kiln_proto_scanner token;
  kiln_proto_text *result;
  const char *source;
  const char *path[KILN_PROTO_TEXT_MAX_DEPTH]; /* the fields being read, outermost first */
  int depth;
} parser;

int kiln_proto_text_line(const kiln_proto_text *text, const void *part) {
  const int *line = kiln_map_get(&text->lines, &part, sizeof part);
  return line ? *line : 0;
}

static void record_line(parser *p, const void *part) {
  kiln_arena *arena = p->token.arena;
  kiln_map_put(&p->result->lines, kiln_arena_copy(arena, &part, sizeof part), sizeof part,
               kiln_arena_copy(arena, &p->token.token_line, sizeof(int)));
}

static bool at_symbol(const parser *p, char symbol) {
  return p->token.kind == KILN_PROTO_SYMBOL && *p->token.text == symbol;
}

static kiln_status *skip_if(parser *p, char symbol) {
  return at_symbol(p, symbol) ? kiln_proto_scan(&p->token) : NULL;
}

static kiln_status *refuse_placeholder(const char *text) {
  const char *start = strstr(text, "${"), *end = start ? strchr(start, '}') : NULL;
  if (!end) return NULL;
  return kiln_invalid("the placeholder %.*s was never filled in", (int)(end + 1 - start), start);
}

/* "; write: " and the token's line, with `replacement` for the `size` bytes at the token. */
static const char *correction(const parser *p, size_t size, const char *replacement) {
  const char *at = p->token.start, *begin = at;
  while (begin > p->source && !strchr("\r\n", begin[-1])) begin--;
  begin += strspn(begin, " \t");
  size_t after = strcspn(at + size, "\r\n");
  if (at - begin > CONTEXT_BYTES) begin = at;
  if (after > CONTEXT_BYTES) after = 0;
  return kiln_arena_printf(p->token.arena, "; write: %.*s%.*s%.*s", (int)(at - begin), begin,
                           CONTEXT_BYTES, replacement, (int)after, at + size);
}

/* The same for the whole token, unless it is a string with escapes or in several parts. */
static const char *instead(const parser *p, const char *replacement) {
  const size_t size = strlen(p->token.text);
  if (p->token.kind != KILN_PROTO_STRING) return correction(p, size, replacement);
  if (strncmp(p->token.start + 1, p->token.text, size) != 0) return "";
  return p->token.start[size + 1] == *p->token.start ? correction(p, size + 2, replacement) : "";
}

static kiln_status *expected_with(const parser *p, const char *wanted, const char *advice) {
  KILN_TRY(refuse_placeholder(p->token.text));
  if (p->token.kind == KILN_PROTO_END)
    return kiln_invalid("expected %s, but the file ends", wanted);
  const char quote = p->token.kind == KILN_PROTO_STRING ? '"' : '\'';
  return kiln_invalid("expected %s, but found %c%.60s%c%s", wanted, quote, p->token.text, quote,
                      advice);
}

static kiln_status *expected(const parser *p, const char *wanted) {
  return expected_with(p, wanted, "");
}

/* For a number or a truth value. */
static kiln_status *expected_bare(const parser *p, const char *wanted, bool fits_unquoted) {
  const bool quoted = p->token.kind == KILN_PROTO_STRING && *p->token.text && fits_unquoted;
  return expected_with(p, wanted, quoted ? instead(p, p->token.text) : "");
}

/* Word processors curl quotes, and people leave them out. */
static kiln_status *expected_string(const parser *p) {
  static const char curly[] = "\xE2\x80"; /* the start of each typographic quote */
  const char *at = p->token.start, *advice = "";
  size_t size = strcspn(at, " \t\r\n,;}]>#"), margin = 0;
  if (size >= 6 && !strncmp(at, curly, 2) && !strncmp(at + size - 3, curly, 2)) margin = 3;
  if (margin || p->token.kind == KILN_PROTO_WORD)
    advice = correction(
        p, size,
        kiln_arena_printf(p->token.arena, "\"%.*s\"", (int)(size - 2 * margin), at + margin));
  return expected_with(p, "a string in straight quotes", advice);
}

static kiln_status *read_integer(const parser *p, kiln_type type, bool negative, void *out) {
  char *end;
  errno = 0;
  const uint64_t magnitude = strtoull(p->token.text, &end, 0);
  if (p->token.kind != KILN_PROTO_WORD || *end) return expected_bare(p, "a whole number", !*end);
  const bool is_signed = kiln_type_is_signed_integer(type);
  const uint64_t largest = UINT64_MAX >> (64 - 8 * kiln_type_size(type) + is_signed);
  if (errno || magnitude > (negative ? is_signed * (largest + 1) : largest))
    return kiln_invalid("%s%.60s is out of range for %s", negative ? "-" : "", p->token.text,
                        kiln_type_name(type));
  kiln_store_integer(type, out, 0, (int64_t)(negative ? -magnitude : magnitude));
  return NULL;
}

static kiln_status *read_real(const parser *p, kiln_type type, bool negative, void *out) {
  char *end;
  const double value = strtod(p->token.text, &end);
  if (p->token.kind != KILN_PROTO_WORD || end == p->token.text || end[tolower(*end) == 'f'])
    return expected_bare(p, "a number", !*end);
  kiln_store_real(type, out, 0, negative ? -value : value);
  return NULL;
}

static kiln_status *read_bool(const parser *p, protobuf_c_boolean *out) {
  static const char *const spellings[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
  const char *advice = "";
  for (size_t i = 0; i < KILN_COUNT(spellings); i++) {
    *out = (protobuf_c_boolean)(i % 2);
    if (p->token.kind == KILN_PROTO_WORD && !strcmp(p->token.text, spellings[i])) return NULL;
    if (!strcasecmp(p->token.text, spellings[i])) advice = instead(p, spellings[i % 2]);
  }
  return expected_with(p, "true or false", advice);
}

static kiln_status *read_enum(const parser *p, const kiln_proto_field *field, int *out) {
  const ProtobufCEnumDescriptor *names = field->descriptor;
  if (p->token.kind == KILN_PROTO_WORD) {
    const ProtobufCEnumValue *known;
    if (isdigit((uint8_t)*p->token.text)) {
      KILN_TRY(read_integer(p, KILN_INT32, false, out));
      known = protobuf_c_enum_descriptor_get_value(names, *out);
    } else {
      known = protobuf_c_enum_descriptor_get_value_by_name(names, p->token.text);
    }
    *out = known ? known->value : 0;
    if (known) return NULL;
  }
  const char *list = "one of", *advice = "";
  for (unsigned i = 0; i < names->n_values; i++) {
    const char *name = names->values[i].name, *last_word = strrchr(name, '_');
    list = kiln_arena_printf(p->token.arena, "%s%s %s", list, i ? "," : "", name);
    if (!strcasecmp(p->token.text, name) ||
        (last_word && !strcasecmp(p->token.text, last_word + 1)))
      advice = instead(p, name);
  }
  return expected_with(p, list, advice);
}

static kiln_status *read_scalar(parser *p, const kiln_proto_field *field, void *out) {
  if (field->type == PROTOBUF_C_TYPE_BOOL) return read_bool(p, out);
  if (field->type == PROTOBUF_C_TYPE_ENUM) return read_enum(p, field, out);
  if (field->type == PROTOBUF_C_TYPE_STRING) {
    if (p->token.kind != KILN_PROTO_STRING) return expected_string(p);
    *(char **)out = p->token.text;
    return refuse_placeholder(p->token.text);
  }
  const kiln_type type = kiln_proto_scalar_type(field);
  const bool negative = at_symbol(p, '-');
  KILN_TRY(skip_if(p, '-'));
  return (kiln_type_is_float(type) ? read_real : read_integer)(p, type, negative, out);
}

static kiln_status *read_fields(parser *p, ProtobufCMessage *message, char closer);

static kiln_status *read_value(parser *p, ProtobufCMessage *message,
                               const kiln_proto_field *field) {
  void *value = kiln_proto_add(p->token.arena, message, field);
  if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
    if (!at_symbol(p, '{') && !at_symbol(p, '<')) return expected(p, "'{'");
    const char closer = at_symbol(p, '{') ? '}' : '>';
    ProtobufCMessage *nested = kiln_proto_new(p->token.arena, field->descriptor);
    *(ProtobufCMessage **)value = nested;
    record_line(p, nested);
    KILN_TRY(kiln_proto_scan(&p->token));
    KILN_TRY(read_fields(p, nested, closer));
  } else {
    KILN_TRY(read_scalar(p, field, value));
  }
  return NULL;
}

static kiln_status *read_list(parser *p, ProtobufCMessage *message, const kiln_proto_field *field) {
  if (field->label != PROTOBUF_C_LABEL_REPEATED)
    return kiln_invalid("expected one value, but found a list");
  KILN_TRY(kiln_proto_scan(&p->token));
  while (!at_symbol(p, ']')) {
    KILN_TRY(read_value(p, message, field));
    KILN_TRY(kiln_proto_scan(&p->token));
    if (!at_symbol(p, ',') && !at_symbol(p, ']'))
      return expected_with(p, "',' or ']'",
                           p->token.kind == KILN_PROTO_WORD && isdigit((uint8_t)*p->token.text)
                               ? correction(p, 0, ", ")
                               : "");
    KILN_TRY(skip_if(p, ','));
  }
  return NULL;
}

static kiln_status *unknown_field(const parser *p, const ProtobufCMessage *message) {
  const ProtobufCMessageDescriptor *descriptor = message->descriptor;
  kiln_suggestion near = {.typed = p->token.text};
  for (unsigned i = 0; i < descriptor->n_fields; i++)
    kiln_suggestion_offer(&near, descriptor->fields[i].name);
  if (near.best) return kiln_invalid("unknown field '%s'%s", p->token.text, instead(p, near.best));
  const ProtobufCMessage *top = p->result->message;
  if (protobuf_c_message_descriptor_get_field_by_name(top->descriptor, p->token.text))
    return kiln_invalid("'%s' belongs at the top level, but the block of line %d is still open",
                        p->token.text, kiln_proto_text_line(p->result, message));
  const char *list = descriptor->n_fields ? "the fields here are" : "there are no fields here";
  for (unsigned i = 0; i < descriptor->n_fields; i++)
    list = kiln_arena_printf(p->token.arena, "%s%s %s", list, i ? "," : "",
                             descriptor->fields[descriptor->fields_sorted_by_name[i]].name);
  return kiln_invalid("unknown field '%.60s'; %s", p->token.text, list);
}

static kiln_status *read_field(parser *p, ProtobufCMessage *message) {
  const kiln_proto_field *field =
      protobuf_c_message_descriptor_get_field_by_name(message->descriptor, p->token.text);
  if (!field) return unknown_field(p, message);
  if (p->depth == KILN_PROTO_TEXT_MAX_DEPTH)
    return kiln_invalid("fields are nested more than %d deep", KILN_PROTO_TEXT_MAX_DEPTH);
  p->path[p->depth++] = field->name;

  /* The fields of a oneof share their member, so this finds a second of them too. */
  const void *member = kiln_proto_member(message, field);
  const int earlier = kiln_proto_text_line(p->result, member);
  if (!earlier)
    record_line(p, member);
  else if (field->label != PROTOBUF_C_LABEL_REPEATED)
    return kiln_invalid(
        "line %d has set %s; keep one of the two", earlier,
        field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && !kiln_proto_count(message, field)
            ? "a field that excludes this one"
            : "this field too");

  KILN_TRY(kiln_proto_scan(&p->token));
  if (at_symbol(p, '=')) return expected_with(p, "':'", instead(p, ":"));
  if (field->type != PROTOBUF_C_TYPE_MESSAGE && !at_symbol(p, ':'))
    return expected_with(p, "':'", correction(p, 0, ": "));
  KILN_TRY(skip_if(p, ':'));
  KILN_TRY((at_symbol(p, '[') ? read_list : read_value)(p, message, field));
  p->depth--;
  KILN_TRY(kiln_proto_scan(&p->token));
  return skip_if(p, at_symbol(p, ';') ? ';' : ',');
}

/* Stops on `closer`, or at the end of the text if that is 0. */
static kiln_status *read_fields(parser *p, ProtobufCMessage *message, char closer) {
  while (p->token.kind == KILN_PROTO_WORD) KILN_TRY(read_field(p, message));
  if (closer ? at_symbol(p, closer) : p->token.kind == KILN_PROTO_END) return NULL;
  if (!strncmp(p->token.start, "//", 2))
    return expected_with(p, "'#' to start a comment", correction(p, 2, "#"));
  if (!closer) return expected(p, "a field's name");
  return expected(
      p, kiln_arena_printf(p->token.arena, "a field's name, or '%c' to close the block of line %d",
                           closer, kiln_proto_text_line(p->result, message)));
}

kiln_status *kiln_proto_text_parse(kiln_arena *arena, kiln_string source,
                                   const ProtobufCMessageDescriptor *descriptor,
                                   kiln_proto_text *out) {
  *out = (kiln_proto_text){kiln_proto_new(arena, descriptor), {.arena = arena}};
  const char *text;
  KILN_TRY(kiln_plain_text(arena, source, &text));
  parser p = {{arena, text, .line = 1}, out, text};
  kiln_status *status = kiln_proto_scan(&p.token);
  if (!status) status = read_fields(&p, out->message, '\0');
  if (!status) return NULL;

  const char *path = "";
  for (int i = 0; i < p.depth; i++)
    path = kiln_arena_printf(arena, "%s%s%s", path, i ? "." : ", field ", p.path[i]);
  return kiln_status_wrap(status, "line %d%s", p.token.token_line, path);
}
