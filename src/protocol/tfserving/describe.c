/* A model's status and signatures. */
#include <string.h>

#include "formats/plain_text.h"
#include "formats/tensor_proto.h"
#include "protocol/tfserving/models.h"

#define STATE(name) TENSORFLOW__SERVING__MODEL_VERSION_STATUS__STATE__##name

const char *kiln_tfs_code_name(int code) {
  static const char *const names[KILN_TFS_CODE_COUNT] = {"OK",
                                                         "CANCELLED",
                                                         "UNKNOWN",
                                                         "INVALID_ARGUMENT",
                                                         "DEADLINE_EXCEEDED",
                                                         "NOT_FOUND",
                                                         "ALREADY_EXISTS",
                                                         "PERMISSION_DENIED",
                                                         "RESOURCE_EXHAUSTED",
                                                         "FAILED_PRECONDITION",
                                                         "ABORTED",
                                                         "OUT_OF_RANGE",
                                                         "UNIMPLEMENTED",
                                                         "INTERNAL",
                                                         "UNAVAILABLE"};
  return names[code];
}

static Tensorflow__Serving__ModelVersionStatus *version_status(kiln_arena *arena,
                                                               const kiln_index_row *row) {
  Tensorflow__Serving__ModelVersionStatus *version =
      kiln_proto_new(arena, TFS_TYPE(model_version_status));
  kiln_version_parse(row->version, &version->version);
  version->state = !strcmp(row->state, "READY")     ? STATE(AVAILABLE)
                   : !strcmp(row->state, "LOADING") ? STATE(LOADING)
                                                    : STATE(END);
  version->status = kiln_proto_new(arena, TFS_TYPE(status_proto));
  if (row->verdict == KILN_VERDICT_RUNS) return version;
  version->status->error_code =
      row->verdict == KILN_VERDICT_FAULTY ? KILN_TFS_UNKNOWN : KILN_UNIMPLEMENTED;
  version->status->error_message = kiln_utf8_copy(arena, row->reason);
  return version;
}

kiln_status *kiln_tfs_status(const kiln_server *server, kiln_arena *arena,
                             const Tensorflow__Serving__ModelSpec *spec,
                             Tensorflow__Serving__GetModelStatusResponse **out) {
  const char *version, *reason = "";
  kiln_index_row *rows;
  size_t count;
  KILN_TRY(kiln_tfs_version(server, arena, spec, &version));
  KILN_TRY(kiln_repository_describe(server->repository, arena, spec->name, &rows, &count));
  Tensorflow__Serving__GetModelStatusResponse *reply = *out =
      kiln_proto_new(arena, TFS_TYPE(get_model_status_response));
  while (count--) {
    if (!*rows[count].version)
      reason = kiln_arena_printf(arena, "; %s", rows[count].reason);
    else if (!version || !strcmp(version, rows[count].version))
      KILN_APPEND(arena, reply->model_version_status, reply->n_model_version_status,
                  version_status(arena, &rows[count]));
  }
  if (reply->n_model_version_status) return NULL;
  return kiln_errorf(KILN_NOT_FOUND, "Could not find %s%s of model %.200s%s",
                     version ? "version " : "any versions", version ? version : "", spec->name,
                     reason);
}

static Tensorflow__SignatureDef__TensorEntry **tensor_entries(kiln_arena *arena, kiln_ports ports,
                                                              size_t *count) {
  Tensorflow__SignatureDef__TensorEntry **entries = NULL;
  for (const kiln_port *port = ports.items; port < ports.items + ports.count; port++) {
    const kiln_pattern *shape = kiln_tfs_shape(port);
    Tensorflow__TensorInfo *info = kiln_proto_new(arena, &tensorflow__tensor_info__descriptor);
    info->encoding_case = TENSORFLOW__TENSOR_INFO__ENCODING_NAME;
    info->name =
        (char *)(port->tensor && port->tensor->alias_count ? *port->tensor->aliases : port->name);
    info->dtype = kiln_tensor_proto_code(port->type);
    info->tensor_shape = kiln_tensor_proto_make_shape(arena, shape->dims, shape->rank);
    Tensorflow__SignatureDef__TensorEntry *entry =
        kiln_proto_new(arena, &tensorflow__signature_def__tensor_entry__descriptor);
    entry->key = (char *)port->name;
    entry->value = info;
    KILN_APPEND(arena, entries, *count, entry);
  }
  return entries;
}

Tensorflow__Serving__SignatureDefMap *kiln_tfs_signatures(kiln_arena *arena,
                                                          const kiln_served *served) {
  Tensorflow__Serving__SignatureDefMap *map = kiln_proto_new(arena, TFS_TYPE(signature_def_map));
  for (; served; served = served->next) {
    const char *method = served->signature ? served->signature->method : NULL;
    Tensorflow__SignatureDef *def = kiln_proto_new(arena, &tensorflow__signature_def__descriptor);
    def->inputs = tensor_entries(arena, served->interface.inputs, &def->n_inputs);
    def->outputs = tensor_entries(arena, served->interface.outputs, &def->n_outputs);
    def->method_name = (char *)(method ? method : kiln_tfs_method_name(KILN_TFS_PREDICT));
    Tensorflow__Serving__SignatureDefMap__SignatureDefEntry *entry =
        kiln_proto_new(arena, TFS_TYPE(signature_def_map__signature_def_entry));
    entry->key = (char *)kiln_served_signature_name(served);
    entry->value = def;
    KILN_APPEND(arena, map->signature_def, map->n_signature_def, entry);
  }
  return map;
}
