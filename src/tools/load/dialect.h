/* What a remote model needs of a protocol on one transport. */
#ifndef KILN_TOOLS_LOAD_DIALECT_H
#define KILN_TOOLS_LOAD_DIALECT_H

#include <protobuf-c/protobuf-c.h>

#include "formats/json.h"
#include "tools/load/remote.h"

typedef struct kiln_dialect {
  /* Fills the signature. KILN_FAILED_PRECONDITION means that no other dialect should be tried. */
  kiln_status *(*describe)(kiln_remote *remote);
  /* Whether the server says that it takes raw bytes; NULL if all do. */
  bool (*takes_bytes)(const kiln_remote *remote);
  kiln_status *(*encode)(const kiln_remote *remote, const kiln_inputs *inputs,
                         kiln_client_request *out);
  kiln_status *(*decode)(const kiln_remote *remote, kiln_reply reply, kiln_outputs *out);
} kiln_dialect;

extern const kiln_dialect kiln_kserve_http_dialect, kiln_kserve_grpc_dialect,
    kiln_tfserving_rest_dialect, kiln_tfserving_grpc_dialect;

/* The extension by which a KServe server offers raw bytes. */
#define KILN_BINARY_EXTENSION "binary_tensor_data"

/* The rest is for dialects to call. */

/* `root`/MODEL[/versions/VERSION]`rest` */
const char *kiln_remote_path(const kiln_remote *remote, const char *root, const char *rest);
kiln_status *kiln_remote_get_json(const kiln_remote *remote, const char *path,
                                  const kiln_json **out);

kiln_client_request kiln_remote_pack(const kiln_remote *remote, const char *method,
                                     const ProtobufCMessage *message);
kiln_status *kiln_remote_unpack(const kiln_remote *remote, const ProtobufCMessageDescriptor *type,
                                const void *data, size_t bytes, void **out);
kiln_status *kiln_remote_call(const kiln_remote *remote, const char *method,
                              const ProtobufCMessage *message,
                              const ProtobufCMessageDescriptor *reply_type, void **out);

/* Sets the name, type and shape, in which a size may be -1. */
kiln_status *kiln_remote_read_head(const char *name, const char *datatype, const int64_t *shape,
                                   size_t rank, kiln_tensor *out);
/* Adds such a tensor to the signature; a rank of -1 is unknown. */
void kiln_remote_declare(kiln_remote *remote, bool is_input, const kiln_tensor *tensor);

#endif
