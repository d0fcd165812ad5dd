/* Constants of strings. The rules of node.h apply. */
#ifndef KILN_IMPORT_TENSORFLOW_TEXT_H
#define KILN_IMPORT_TENSORFLOW_TEXT_H

#include "import/tensorflow/node.h"

/* A list. `items` must last as long as the scratch arena. */
kiln_value *kiln_tf_strings(kiln_lowering *op, ProtobufCBinaryData *items, size_t count);
kiln_value *kiln_tf_string_scalar(kiln_lowering *op, const char *text);
/* The one string of `value`, which must be known and have no zero byte; "" after a failure. */
const char *kiln_tf_constant_text(kiln_lowering *op, kiln_value *value, const char *role);

#endif
