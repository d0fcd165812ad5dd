/* Reading the JSON of an exported program. What is absent or of another kind fails the program, and
 * gives an empty result. Each `json` may be NULL. */
#ifndef KILN_IMPORT_PYTORCH_EXPORT_SCHEMA_H
#define KILN_IMPORT_PYTORCH_EXPORT_SCHEMA_H

#include "formats/json.h"
#include "import/pytorch/file/stored.h"

const kiln_json *kiln_pt_parse_json(pt_program *p, const void *text, size_t size);
const kiln_json *kiln_pt_json_entry(pt_program *p, pt_archive *archive, const char *name);

/* A member that must be there. Never NULL. */
const kiln_json *kiln_pt_field(pt_program *p, const kiln_json *json, const char *key);
/* The one member of a union. Never NULL. */
const kiln_json *kiln_pt_choice(pt_program *p, const kiln_json *json);
static inline bool pt_chose(const kiln_json *choice, const char *key) {
  return kiln_is(choice->key.data, key);
}
int64_t kiln_pt_json_int(pt_program *p, const kiln_json *json);
const char *kiln_pt_json_text(pt_program *p, const kiln_json *json);
/* c10's number for one of the schema's element types. */
int64_t kiln_pt_json_dtype(pt_program *p, const kiln_json *json);

/* The tensors of the archive's weights and constants, as a dict by their names. */
pt_value *kiln_pt_exported_tensors(pt_program *p, pt_archive *archive, const char *model);

#endif
