#include "protocol/grpc/reflection.h"

#include <string.h>

#include "formats/descriptor.pb-c.h"
#include "formats/protobuf.h"
#include "protocol/grpc/message.h"
#include "protocol/grpc/reflection.pb-c.h"

static const unsigned char descriptor_set[] = {
#include "protocol/descriptors.inc"
};

typedef Grpc__Reflection__V1__ServerReflectionRequest request_type;
typedef Grpc__Reflection__V1__ServerReflectionResponse response_type;

#define REQUEST(kind) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##kind
#define RESPONSE(kind) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##kind

typedef struct catalog {
  kiln_arena *arena;
  size_t count;
  const ProtobufCBinaryData *packed;
  Kiln__Descriptor__File **files;
} catalog;

static kiln_status *read_catalog(kiln_arena *arena, catalog *out) {
  Kiln__Descriptor__Set *set;
  KILN_TRY(kiln_protobuf_view(arena, &kiln__descriptor__set__descriptor,
                              (kiln_string){(const char *)descriptor_set, sizeof descriptor_set},
                              (void **)&set));
  *out = (catalog){arena, set->n_file, set->file,
                   KILN_NEW(arena, Kiln__Descriptor__File *, set->n_file)};
  for (size_t i = 0; i < set->n_file; i++)
    KILN_TRY(kiln_protobuf_view(arena, &kiln__descriptor__file__descriptor,
                                (kiln_string){(const char *)set->file[i].data, set->file[i].len},
                                (void **)&out->files[i]));
  return NULL;
}

/* What follows `scope` and its dot in a dotted name; NULL if the name is not in that scope. */
static const char *within(const char *name, const char *scope) {
  const size_t size = strlen(scope);
  if (strncmp(name, scope, size) != 0) return NULL;
  return name[size] == '.' ? name + size + 1 : name[size] ? NULL : "";
}

static bool is_within_any(const char *name, Kiln__Descriptor__Definition **scopes, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (within(name, scopes[i]->name)) return true;
  return false;
}

static bool defines(const Kiln__Descriptor__File *file, const char *symbol) {
  const char *name = within(symbol, file->package);
  return name && (is_within_any(name, file->message_type, file->n_message_type) ||
                  is_within_any(name, file->enum_type, file->n_enum_type) ||
                  is_within_any(name, file->service, file->n_service));
}

static bool is_named(const Kiln__Descriptor__File *file, const char *name) {
  return !strcmp(file->name, name);
}

/* Adds the first file that matches, and then all that it imports. */
static void add_file(const catalog *c,
                     bool (*matches)(const Kiln__Descriptor__File *, const char *),
                     const char *name, Grpc__Reflection__V1__FileDescriptorResponse *to) {
  size_t i = 0;
  while (i < c->count && !matches(c->files[i], name)) i++;
  if (i == c->count) return;
  KILN_APPEND(c->arena, to->file_descriptor_proto, to->n_file_descriptor_proto, c->packed[i]);
  for (size_t j = 0; j < c->files[i]->n_dependency; j++)
    add_file(c, is_named, c->files[i]->dependency[j], to);
}

static void not_found(const catalog *c, const char *name, response_type *response) {
  response->message_response_case = RESPONSE(ERROR_RESPONSE);
  response->error_response =
      kiln_grpc_new(c->arena, &grpc__reflection__v1__error_response__descriptor);
  response->error_response->error_code = KILN_NOT_FOUND;
  response->error_response->error_message = kiln_arena_printf(c->arena, "'%s' is unknown", name);
}

static void give_file(const catalog *c,
                      bool (*matches)(const Kiln__Descriptor__File *, const char *),
                      const char *name, response_type *response) {
  response->message_response_case = RESPONSE(FILE_DESCRIPTOR_RESPONSE);
  response->file_descriptor_response =
      kiln_grpc_new(c->arena, &grpc__reflection__v1__file_descriptor_response__descriptor);
  add_file(c, matches, name, response->file_descriptor_response);
  if (!response->file_descriptor_response->n_file_descriptor_proto) not_found(c, name, response);
}

static void list_services(const catalog *c, response_type *response) {
  response->message_response_case = RESPONSE(LIST_SERVICES_RESPONSE);
  Grpc__Reflection__V1__ListServiceResponse *list = response->list_services_response =
      kiln_grpc_new(c->arena, &grpc__reflection__v1__list_service_response__descriptor);
  for (size_t i = 0; i < c->count; i++) {
    const Kiln__Descriptor__File *file = c->files[i];
    for (size_t j = 0; j < file->n_service; j++) {
      Grpc__Reflection__V1__ServiceResponse *service =
          kiln_grpc_new(c->arena, &grpc__reflection__v1__service_response__descriptor);
      service->name = kiln_arena_printf(c->arena, "%s.%s", file->package, file->service[j]->name);
      KILN_APPEND(c->arena, list->service, list->n_service, service);
    }
  }
}

/* No message of ours has any. */
static void list_extensions(const catalog *c, char *type, response_type *response) {
  response->message_response_case = RESPONSE(ALL_EXTENSION_NUMBERS_RESPONSE);
  response->all_extension_numbers_response =
      kiln_grpc_new(c->arena, &grpc__reflection__v1__extension_number_response__descriptor);
  response->all_extension_numbers_response->base_type_name = type;
}

static kiln_status *reflect(kiln_grpc_message *message, void *user, ProtobufCMessage **reply) {
  (void)user;
  request_type *request;
  catalog c;
  KILN_TRY(kiln_grpc_unpack(message, &grpc__reflection__v1__server_reflection_request__descriptor,
                            (void **)&request));
  KILN_TRY(read_catalog(message->arena, &c));
  response_type *response =
      kiln_grpc_new(c.arena, &grpc__reflection__v1__server_reflection_response__descriptor);
  *reply = &response->base;
  response->valid_host = request->host;
  response->original_request = request;
  switch (request->message_request_case) {
    case REQUEST(FILE_BY_FILENAME):
      give_file(&c, is_named, request->file_by_filename, response);
      return NULL;
    case REQUEST(FILE_CONTAINING_SYMBOL):
      give_file(&c, defines, request->file_containing_symbol, response);
      return NULL;
    case REQUEST(FILE_CONTAINING_EXTENSION):
      not_found(&c, "that extension", response);
      return NULL;
    case REQUEST(ALL_EXTENSION_NUMBERS_OF_TYPE):
      list_extensions(&c, request->all_extension_numbers_of_type, response);
      return NULL;
    case REQUEST(LIST_SERVICES):
      list_services(&c, response);
      return NULL;
    default:
      return kiln_invalid("the reflection request asks for nothing");
  }
}

void kiln_grpc_reflect(kiln_grpc_message *message) { kiln_grpc_answer(message, reflect, NULL); }
