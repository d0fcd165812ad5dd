/* The parameters of a request or a tensor, in the form that HTTP and gRPC share. Thread-safe. */
#ifndef KILN_PROTOCOL_KSERVE_PARAMETERS_H
#define KILN_PROTOCOL_KSERVE_PARAMETERS_H

#include "base/status.h"

typedef enum kiln_parameter_kind {
  KILN_PARAMETER_FLAG,
  KILN_PARAMETER_COUNT, /* a whole number from 0 up */
  KILN_PARAMETER_NEGATIVE,
  KILN_PARAMETER_TEXT,
  KILN_PARAMETER_OTHER,
} kiln_parameter_kind;

typedef struct kiln_parameter {
  const char *key;
  kiln_parameter_kind kind;
  uint64_t number;  /* 0 or 1 for a flag; two's complement if negative */
  kiln_string text; /* terminated, for a text; for another value, a description */
} kiln_parameter;

typedef struct kiln_parameters {
  kiln_parameter *items;
  size_t count;
} kiln_parameters;

/* NULL if there is none. */
const kiln_parameter *kiln_parameters_find(kiln_parameters parameters, const char *key);

/* These leave `*out` alone if the key is absent, and fail if its value is of another kind. */
kiln_status *kiln_parameters_flag(kiln_parameters parameters, const char *key, bool *out);
kiln_status *kiln_parameters_count(kiln_parameters parameters, const char *key, uint64_t *out);
kiln_status *kiln_parameters_text(kiln_parameters parameters, const char *key, kiln_string *out);

/* The error for a value that is not `expected`, such as "a string". */
kiln_status *kiln_parameter_refuse(const kiln_parameter *parameter, const char *expected);

#endif
