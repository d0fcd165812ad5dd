/* What clients are told of models, and the list of them. These need a guard on `arena`. */
#ifndef KILN_PROTOCOL_TFSERVING_MODELS_H
#define KILN_PROTOCOL_TFSERVING_MODELS_H

#include "protocol/tfserving/call.h"

/* The versions that `spec` names, highest first. */
kiln_status *kiln_tfs_status(const kiln_server *server, kiln_arena *arena,
                             const Tensorflow__Serving__ModelSpec *spec,
                             Tensorflow__Serving__GetModelStatusResponse **out);
Tensorflow__Serving__SignatureDefMap *kiln_tfs_signatures(kiln_arena *arena,
                                                          const kiln_served *served);

/* gRPC's name for a kiln_code, or for KILN_TFS_UNKNOWN. */
const char *kiln_tfs_code_name(int code);
enum { KILN_TFS_UNKNOWN = 2, KILN_TFS_CODE_COUNT = KILN_UNAVAILABLE + 1 };

/* Replaces the list of models on a client's behalf. Blocks. */
kiln_status *kiln_tfs_reload(const kiln_tfserving *service, kiln_arena *arena,
                             const Tensorflow__Serving__ModelServerConfig *config);

/* Parses a file of protobuf text. Errors name the file and the line. */
kiln_status *kiln_tfs_read_file(kiln_arena *arena, const char *path,
                                const ProtobufCMessageDescriptor *type, void *out);

#endif
