#include <string.h>

#include "formats/protobuf.h"
#include "serve/datatype.h"
#include "tools/load/dialect.h"

typedef struct protocol_row {
  const char *name;
  bool as_lists;
  const kiln_dialect *dialect;
} protocol_row;

enum { KSERVE, TFSERVING, FAMILY_COUNT, FORM_COUNT = 2 };

/* Over HTTP, and then over gRPC. A family's first form is the one to try. */
static const protocol_row protocols[2][FAMILY_COUNT][FORM_COUNT] = {
    {{{"kserve", false, &kiln_kserve_http_dialect},
      {"kserve-json", true, &kiln_kserve_http_dialect}},
     {{"tfserving", true, &kiln_tfserving_rest_dialect}}},
    {{{"kserve", false, &kiln_kserve_grpc_dialect},
      {"kserve-typed", true, &kiln_kserve_grpc_dialect}},
     {{"tfserving", false, &kiln_tfserving_grpc_dialect},
      {"tfserving-typed", true, &kiln_tfserving_grpc_dialect}}},
};

static void choose(kiln_remote *remote, const protocol_row *row) {
  remote->protocol = row->name;
  remote->as_lists = row->as_lists;
  remote->dialect = row->dialect;
}

static kiln_status *open_named(kiln_remote *remote, const char *protocol) {
  const char *known = NULL;
  for (size_t i = 0; i < (size_t)FAMILY_COUNT * FORM_COUNT; i++) {
    const protocol_row *row = &protocols[remote->url.is_grpc][i / FORM_COUNT][i % FORM_COUNT];
    if (!row->name) continue;
    if (!strcmp(row->name, protocol)) {
      choose(remote, row);
      return row->dialect->describe(remote);
    }
    known = known ? kiln_arena_printf(remote->arena, "%s, %s", known, row->name) : row->name;
  }
  return kiln_invalid("'%s' is no protocol over %s; expected one of %s", protocol,
                      remote->url.is_grpc ? "gRPC" : "HTTP", known);
}

static kiln_status *open_any(kiln_remote *remote) {
  const char *refusals = "";
  /* A server that speaks both must be asked in the one protocol that can name a signature. */
  const size_t start = remote->options.signature ? TFSERVING : KSERVE;
  for (size_t i = 0; i < FAMILY_COUNT; i++) {
    const protocol_row *row = protocols[remote->url.is_grpc][(start + i) % FAMILY_COUNT];
    choose(remote, row);
    remote->signature = (kiln_signature){0};
    kiln_status *status = row->dialect->describe(remote);
    if (!status && row->dialect->takes_bytes && !row->dialect->takes_bytes(remote))
      choose(remote, row + 1);
    if (!status || kiln_status_code(status) == KILN_FAILED_PRECONDITION ||
        kiln_driver_has_ended(remote->driver))
      return status;
    refusals = kiln_arena_printf(remote->arena, "%s; as %s: %s", refusals, row->name,
                                 kiln_status_message(status));
    kiln_status_free(status);
  }
  return kiln_errorf(KILN_NOT_FOUND, "no metadata for model '%s'%s", remote->options.model,
                     refusals);
}

kiln_status *kiln_remote_open(kiln_remote *remote, const char *url, const char *protocol) {
  KILN_TRY(kiln_url_parse(remote->arena, url, &remote->url));
  KILN_TRY_IN(kiln_driver_add_client(remote->driver, &remote->url, &remote->client), "%s", url);
  KILN_TRY_IN(protocol ? open_named(remote, protocol) : open_any(remote), "%s", url);
  return NULL;
}

bool kiln_remote_has_signatures(const kiln_remote *remote) {
  return remote->dialect == protocols[remote->url.is_grpc][TFSERVING]->dialect;
}

kiln_status *kiln_remote_encode(const kiln_remote *remote, const kiln_inputs *inputs,
                                kiln_client_request *out) {
  return remote->dialect->encode(remote, inputs, out);
}

kiln_status *kiln_remote_infer(const kiln_remote *remote, kiln_client_request request,
                               kiln_outputs *out) {
  kiln_reply reply;
  *out = (kiln_outputs){0};
  KILN_TRY(kiln_driver_ask(remote->driver, remote->client, request, &reply));
  KILN_TRY_IN(remote->dialect->decode(remote, reply, out), "the reply cannot be read");
  return NULL;
}

/* ---- For dialects ---- */

const char *kiln_remote_path(const kiln_remote *remote, const char *root, const char *rest) {
  kiln_arena *arena = remote->arena;
  const char *version = remote->options.version;
  return kiln_arena_printf(
      arena, "%s/%s%s%s%s", root, kiln_url_escape(arena, remote->options.model),
      version ? "/versions/" : "", version ? kiln_url_escape(arena, version) : "", rest);
}

kiln_status *kiln_remote_get_json(const kiln_remote *remote, const char *path,
                                  const kiln_json **out) {
  kiln_reply reply;
  KILN_TRY(kiln_driver_ask(remote->driver, remote->client, (kiln_client_request){path}, &reply));
  KILN_TRY_IN(kiln_json_parse(remote->arena, reply.body, out), "the reply to GET %s", path);
  return NULL;
}

kiln_client_request kiln_remote_pack(const kiln_remote *remote, const char *method,
                                     const ProtobufCMessage *message) {
  uint8_t *data = kiln_arena_alloc(remote->arena, protobuf_c_message_get_packed_size(message), 1);
  return (kiln_client_request){method, {(char *)data, protobuf_c_message_pack(message, data)}};
}

kiln_status *kiln_remote_unpack(const kiln_remote *remote, const ProtobufCMessageDescriptor *type,
                                const void *data, size_t bytes, void **out) {
  kiln_protobuf unpacked;
  KILN_TRY_IN(kiln_protobuf_unpack(remote->arena, type, bytes ? data : "", bytes, &unpacked),
              "it is no valid %s", type->short_name);
  *out = unpacked.message;
  return NULL;
}

kiln_status *kiln_remote_call(const kiln_remote *remote, const char *method,
                              const ProtobufCMessage *message,
                              const ProtobufCMessageDescriptor *reply_type, void **out) {
  kiln_reply reply;
  KILN_TRY(kiln_driver_ask(remote->driver, remote->client,
                           kiln_remote_pack(remote, method, message), &reply));
  return kiln_remote_unpack(remote, reply_type, reply.body->data, reply.body->size, out);
}

kiln_status *kiln_remote_read_head(const char *name, const char *datatype, const int64_t *shape,
                                   size_t rank, kiln_tensor *out) {
  if (rank > KILN_MAX_RANK)
    return kiln_unsupported("'%s' has rank %zu, above the limit of %d", name, rank, KILN_MAX_RANK);
  *out = (kiln_tensor){name, .rank = (int)rank};
  for (size_t axis = 0; axis < rank; axis++) out->shape[axis] = shape[axis];
  KILN_TRY_IN(kiln_datatype_parse(datatype, &out->type), "'%s'", name);
  return NULL;
}

void kiln_remote_declare(kiln_remote *remote, bool is_input, const kiln_tensor *tensor) {
  kiln_tensor_info info = {tensor->name, tensor->type, tensor->rank};
  /* Metadata does not name free sizes, so those on the same axis are taken to be equal. */
  for (int axis = 0; axis < tensor->rank; axis++) {
    info.shape[axis] = KILN_MAX(tensor->shape[axis], -1);
    if (info.shape[axis] < 0) info.dim_names[axis] = kiln_arena_printf(remote->arena, "%d", axis);
  }
  kiln_signature *signature = &remote->signature;
  const kiln_tensor_info **list = is_input ? &signature->inputs : &signature->outputs;
  size_t *count = is_input ? &signature->input_count : &signature->output_count;
  kiln_tensor_info *items = (kiln_tensor_info *)*list;
  KILN_APPEND(remote->arena, items, *count, info);
  *list = items;
}
