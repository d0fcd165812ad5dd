#include "protocol/grpc/message.h"

#include "formats/protobuf_parts.h"

kiln_status *kiln_grpc_unpack(const kiln_grpc_message *message,
                              const ProtobufCMessageDescriptor *type, void **out) {
  KILN_TRY_IN(kiln_protobuf_view(message->arena, type, message->request, out),
              "the message is no valid %s", type->short_name);
  return NULL;
}

typedef struct answering {
  kiln_grpc_message *message;
  kiln_status *(*make)(kiln_grpc_message *, void *, ProtobufCMessage **);
  void *user;
  kiln_string *parts;
  size_t part_count;
} answering;

static kiln_status *make_parts(void *argument) {
  answering *a = argument;
  ProtobufCMessage *reply;
  KILN_TRY(a->make(a->message, a->user, &reply));
  a->parts = kiln_protobuf_pack_parts(a->message->arena, reply, &a->part_count);
  return NULL;
}

void kiln_grpc_answer(kiln_grpc_message *message,
                      kiln_status *(*make)(kiln_grpc_message *message, void *user,
                                           ProtobufCMessage **reply),
                      void *user) {
  answering a = {message, make, user};
  kiln_status *status = kiln_arena_guard(message->arena, make_parts, &a);
  if (status)
    kiln_grpc_fail(message, status);
  else
    kiln_grpc_reply(message, a.parts, a.part_count);
}

void *kiln_grpc_new(kiln_arena *arena, const ProtobufCMessageDescriptor *type) {
  void *message = kiln_arena_alloc(arena, 1, type->sizeof_message);
  protobuf_c_message_init(type, message);
  return message;
}
