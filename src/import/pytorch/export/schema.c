#include "import/pytorch/export/schema.h"

static const kiln_json *malformed(pt_program *p, const char *expected) {
  static const kiln_json nothing = {.key.data = "", .text.data = ""};
  kiln_pt_fail(p, kiln_invalid("the exported program is damaged: expected %s", expected));
  return &nothing;
}

static void free_text(void *text) { kiln_text_free(text); }

const kiln_json *kiln_pt_parse_json(pt_program *p, const void *text, size_t size) {
  enum { BYTES_PER_VALUE = 16 }; /* a compressed entry may be far larger than its file */
  if (!kiln_pt_spend(p, size / BYTES_PER_VALUE)) return NULL;
  kiln_text *source = KILN_NEW(p->arena, kiln_text, 1);
  const kiln_json *json = NULL;
  kiln_arena_defer(p->arena, free_text, source);
  kiln_text_append(source, text, size);
  kiln_status *status =
      source->failed ? kiln_out_of_memory() : kiln_json_parse(p->arena, source, &json);
  if (status) kiln_pt_fail(p, kiln_status_wrap(status, "the exported program is damaged"));
  return status ? NULL : json;
}

const kiln_json *kiln_pt_json_entry(pt_program *p, pt_archive *archive, const char *name) {
  pt_bytes bytes;
  kiln_status *status = kiln_pt_read_entry(archive, name, &bytes);
  if (status) kiln_pt_fail(p, status);
  return status ? NULL : kiln_pt_parse_json(p, bytes.data, bytes.size);
}

const kiln_json *kiln_pt_field(pt_program *p, const kiln_json *json, const char *key) {
  const kiln_json *member = kiln_json_member(json, key);
  return member ? member : malformed(p, kiln_arena_printf(p->arena, "a member '%.80s'", key));
}

const kiln_json *kiln_pt_choice(pt_program *p, const kiln_json *json) {
  const kiln_json *member = json && json->kind == KILN_JSON_OBJECT ? json->first : NULL;
  while (member && member->kind == KILN_JSON_NULL) member = member->next;
  return member ? member : malformed(p, "an object with one member");
}

int64_t kiln_pt_json_int(pt_program *p, const kiln_json *json) {
  int64_t number = 0;
  if (!json || json->kind != KILN_JSON_NUMBER) return malformed(p, "an integer"), 0;
  kiln_status *status = kiln_json_read(json, KILN_INT64, &number);
  if (status) kiln_pt_fail(p, status);
  return number;
}

const char *kiln_pt_json_text(pt_program *p, const kiln_json *json) {
  return (json && json->kind == KILN_JSON_STRING ? json : malformed(p, "a string"))->text.data;
}

int64_t kiln_pt_json_dtype(pt_program *p, const kiln_json *json) {
  enum { BOOL = 12, BFLOAT16, UINT16 = 28, UINT32 = 34, UINT64 };
  const int64_t type = kiln_pt_json_int(p, json);
  if (type == BFLOAT16) return kiln_pt_dtype(KILN_BFLOAT16);
  if (type == UINT32 || type == UINT64)
    return kiln_pt_dtype(type == UINT32 ? KILN_UINT32 : KILN_UINT64);
  return (type > 0 && type <= BOOL) || type == UINT16 ? type - 1 : -1;
}
