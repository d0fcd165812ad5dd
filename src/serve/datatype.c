#include "serve/datatype.h"

#include <string.h>

#include "base/type.h"

static const struct {
  const char *name;
  Kiln__DataType in_config;
} datatypes[KILN_TYPE_COUNT] = {
    [KILN_BOOL] = {"BOOL", KILN__DATA_TYPE__TYPE_BOOL},
    [KILN_UINT8] = {"UINT8", KILN__DATA_TYPE__TYPE_UINT8},
    [KILN_UINT16] = {"UINT16", KILN__DATA_TYPE__TYPE_UINT16},
    [KILN_UINT32] = {"UINT32", KILN__DATA_TYPE__TYPE_UINT32},
    [KILN_UINT64] = {"UINT64", KILN__DATA_TYPE__TYPE_UINT64},
    [KILN_INT8] = {"INT8", KILN__DATA_TYPE__TYPE_INT8},
    [KILN_INT16] = {"INT16", KILN__DATA_TYPE__TYPE_INT16},
    [KILN_INT32] = {"INT32", KILN__DATA_TYPE__TYPE_INT32},
    [KILN_INT64] = {"INT64", KILN__DATA_TYPE__TYPE_INT64},
    [KILN_FLOAT16] = {"FP16", KILN__DATA_TYPE__TYPE_FP16},
    [KILN_FLOAT32] = {"FP32", KILN__DATA_TYPE__TYPE_FP32},
    [KILN_FLOAT64] = {"FP64", KILN__DATA_TYPE__TYPE_FP64},
    [KILN_BFLOAT16] = {"BF16", KILN__DATA_TYPE__TYPE_BF16},
    [KILN_STRING] = {"BYTES", KILN__DATA_TYPE__TYPE_STRING},
};

const char *kiln_datatype_name(kiln_type type) {
  return datatypes[type].name ? datatypes[type].name : "INVALID";
}

Kiln__DataType kiln_datatype_in_config(kiln_type type) { return datatypes[type].in_config; }

kiln_status *kiln_datatype_parse(const char *name, kiln_type *out) {
  for (*out = KILN_UNDEFINED; *out < KILN_COUNT(datatypes); ++*out)
    if (datatypes[*out].name && !strcmp(name, datatypes[*out].name)) return NULL;
  *out = KILN_UNDEFINED;
  return kiln_invalid(
      "unknown datatype '%.40s'; expected BOOL, INT8 to INT64, UINT8 to UINT64, FP16, BF16, FP32, "
      "FP64 or BYTES",
      name);
}

kiln_type kiln_datatype_from_config(Kiln__DataType written) {
  for (kiln_type type = KILN_UNDEFINED; type < KILN_COUNT(datatypes); type++)
    if (datatypes[type].in_config == written) return type;
  return KILN_UNDEFINED;
}
