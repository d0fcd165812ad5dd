/* Tensors as nested JSON arrays, in which {"b64": "..."} is one string. Thread-safe. */
#ifndef KILN_FORMATS_JSON_TENSOR_H
#define KILN_FORMATS_JSON_TENSOR_H

#include "formats/json.h"

bool kiln_json_is_b64(const kiln_json *value);

/* Sets the rank, shape and bytes of `*tensor` from the nesting, and refuses one that is ragged. */
kiln_status *kiln_json_tensor_describe(const kiln_json *value, kiln_tensor *tensor);
/* Converts the elements of a value that was described. Strings lie in the document, or in `arena`,
 * which needs no guard. */
kiln_status *kiln_json_tensor_fill(kiln_arena *arena, const kiln_json *value, kiln_type type,
                                   void *data);
/* Both of those, for a tensor that has its type. Needs a guard on `arena`. */
kiln_status *kiln_json_tensor_read(kiln_arena *arena, const kiln_json *value, kiln_tensor *tensor);

/* A string is written as base64 with `as_base64`, or if it is not UTF-8. */
void kiln_json_tensor_write(kiln_json_writer *json, const char *key, const kiln_tensor *tensor,
                            bool as_base64);
/* Item `index` of the first axis, which it borrows. */
kiln_tensor kiln_tensor_row(const kiln_tensor *tensor, int64_t index);

#endif
