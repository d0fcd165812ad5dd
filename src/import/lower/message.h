#ifndef KILN_IMPORT_LOWER_MESSAGE_H
#define KILN_IMPORT_LOWER_MESSAGE_H

#include "formats/protobuf.h"
#include "runtime/importer.h"

/* Unpacks the whole model, once. Weights stay where they are, unless the bytes are the caller's. */
static inline kiln_status *kiln_import_message(const kiln_import *import,
                                               const ProtobufCMessageDescriptor *type,
                                               kiln_protobuf *out) {
  return import->buffer
             ? kiln_protobuf_unpack_in_place(import->scratch, type, import->buffer, out)
             : kiln_protobuf_unpack(import->scratch, type, import->data, import->bytes, out);
}

#endif
