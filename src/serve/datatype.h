/* Element types as the inference protocol and config.pbtxt spell them. Thread-safe. */
#ifndef KILN_SERVE_DATATYPE_H
#define KILN_SERVE_DATATYPE_H

#include "base/status.h"
#include "serve/model_config.pb-c.h"

/* Such as "FP32" or "BYTES". */
const char *kiln_datatype_name(kiln_type type);
kiln_status *kiln_datatype_parse(const char *name, kiln_type *out);
Kiln__DataType kiln_datatype_in_config(kiln_type type);
/* KILN_UNDEFINED if it is none. */
kiln_type kiln_datatype_from_config(Kiln__DataType written);

#endif
