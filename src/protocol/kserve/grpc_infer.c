#include "protocol/kserve/grpc_infer.h"

#include <string.h>

#include "formats/plain_text.h"
#include "protocol/grpc/message.h"
#include "protocol/kserve/contents.h"
#include "serve/datatype.h"

typedef Inference__ModelInferResponse response_message;
typedef Inference__ModelInferResponse__InferOutputTensor output_message;

/* It lives in the message's arena. */
typedef struct grpc_call {
  kiln_kserve_call call;
  kiln_grpc_message *message;
  Inference__ModelInferRequest *request; /* NULL if it could not be read */
  kiln_status *failure;                  /* before it was submitted */
} grpc_call;

static void write_outputs(const kiln_kserve_call *call, response_message *response) {
  const kiln_inference *inference = call->inference;
  const size_t count = response->n_outputs = response->n_raw_output_contents =
      inference->wanted_count;
  response->model_name = (char *)inference->served->name;
  response->model_version = (char *)inference->served->version;
  response->outputs = KILN_NEW(inference->arena, output_message *, count);
  response->raw_output_contents = KILN_NEW(inference->arena, ProtobufCBinaryData, count);
  for (size_t i = 0; i < count; i++) {
    kiln_tensor *result = &inference->results[i];
    output_message *output = response->outputs[i] = kiln_grpc_new(
        inference->arena, &inference__model_infer_response__infer_output_tensor__descriptor);
    output->name = (char *)result->name;
    output->datatype = (char *)kiln_datatype_name(result->type);
    output->n_shape = (size_t)result->rank;
    output->shape = result->shape;
    if (call->outputs[i].as_text) {
      output->contents = kiln_contents_write(inference->arena, result);
      response->n_raw_output_contents = 0;
    }
    const kiln_string raw = call->outputs[i].raw;
    response->raw_output_contents[i] = (ProtobufCBinaryData){raw.size, (uint8_t *)raw.data};
  }
}

/* Every request on a stream has exactly one response. */
static void mark_final(kiln_arena *arena, response_message *response) {
  Inference__ModelInferResponse__ParametersEntry *entry =
      kiln_grpc_new(arena, &inference__model_infer_response__parameters_entry__descriptor);
  entry->key = "triton_final_response";
  entry->value = kiln_grpc_new(arena, &inference__infer_parameter__descriptor);
  entry->value->parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM;
  entry->value->bool_param = true;
  KILN_APPEND(arena, response->parameters, response->n_parameters, entry);
}

static void free_status(void *status) { kiln_status_free(status); }

/* Consumes `status`. Clients drop a whole message whose string is not UTF-8, as when a long name
 * in an error was cut short. */
static char *error_text(kiln_arena *arena, kiln_status *status) {
  kiln_arena_defer(arena, free_status, status);
  return kiln_utf8_copy(arena, kiln_status_message(status));
}

static kiln_status *make_reply(kiln_grpc_message *message, void *user, ProtobufCMessage **reply) {
  grpc_call *c = user;
  if (!c->request) return c->failure;
  kiln_arena *arena = message->arena;
  kiln_status *failure = c->failure ? c->failure : kiln_kserve_collect(&c->call);
  /* An error ends a stream only if the client has asked for that. */
  if (failure && (!message->method->streaming || message->marked)) return failure;
  char *error = failure ? error_text(arena, failure) : NULL;

  response_message *response = kiln_grpc_new(arena, &inference__model_infer_response__descriptor);
  *reply = &response->base;
  response->id = c->request->id;
  if (!error) write_outputs(&c->call, response);
  if (!message->method->streaming) return NULL;

  mark_final(arena, response);
  Inference__ModelStreamInferResponse *wrapper =
      kiln_grpc_new(arena, &inference__model_stream_infer_response__descriptor);
  *reply = &wrapper->base;
  wrapper->infer_response = response;
  if (error) wrapper->error_message = error;
  return NULL;
}

static void answer(void *user) { kiln_grpc_answer(((grpc_call *)user)->message, make_reply, user); }

static void on_done(void *user) {
  grpc_call *c = user;
  kiln_grpc_continue(c->message, kiln_kserve_reply_work(&c->call), answer, c);
}

static kiln_status *read_request(void *argument) {
  grpc_call *c = argument;
  const kiln_grpc_message *message = c->message;
  KILN_TRY(
      kiln_grpc_unpack(message, &inference__model_infer_request__descriptor, (void **)&c->request));
  KILN_TRY(kiln_kserve_begin(&c->call, message->method->user, message->arena,
                             c->request->model_name, c->request->model_version));
  c->call.inference->ticket.deadline_ns = message->deadline_ns;
  c->call.inference->wire = &message->times;
  return kiln_kserve_read_grpc(&c->call, c->request);
}

static kiln_status *start(grpc_call *c) {
  KILN_TRY(kiln_arena_guard(c->message->arena, read_request, c));
  kiln_grpc_on_abandon(c->message, kiln_kserve_cancel, c->call.inference);
  return kiln_inference_submit(c->call.inference, on_done, c);
}

void kiln_kserve_grpc_infer(kiln_grpc_message *message) {
  grpc_call *c = kiln_arena_try_alloc(message->arena, 1, sizeof *c);
  if (!c) {
    kiln_grpc_fail(message, kiln_out_of_memory());
    return;
  }
  c->message = message;
  kiln_status *status = start(c);
  if (!status) return;
  c->failure = status;
  kiln_grpc_on_abandon(message, NULL, NULL);
  answer(c);
}
