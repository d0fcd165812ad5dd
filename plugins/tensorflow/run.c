/* One run. TensorFlow reads an input in place if it is aligned to 64 bytes, and else copies it. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/tensor_proto.h"
#include "tensorflow/session.h"

/* Its arena owns the tensors too. */
typedef struct running {
  kiln_arena *arena;
  const tf_session *session;
  kiln_plugin_call *call;
  TF_Status *status;
} running;

static void delete_tensor(void *tensor) { TF_DeleteTensor(tensor); }

static void leave_alone(void *data, size_t bytes, void *user) {
  (void)data, (void)bytes, (void)user;
}

static void free_strings(void *data, size_t bytes, void *user) {
  (void)user;
  TF_TString *strings = data;
  for (size_t i = 0; i < bytes / sizeof *strings; i++) TF_StringDealloc(&strings[i]);
  free(data);
}

/* They are copied, as operators pass a view of a string on to their outputs. */
static TF_Tensor *make_strings(const kiln_tensor *input) {
  enum { ALIGNMENT = 64 };
  const kiln_string *given = input->data;
  const size_t count = input->bytes / sizeof *given, bytes = count * sizeof(TF_TString);
  TF_TString *strings = aligned_alloc(ALIGNMENT, (bytes / ALIGNMENT + 1) * ALIGNMENT);
  if (!strings) return NULL;
  for (size_t i = 0; i < count; i++) {
    TF_StringInit(&strings[i]);
    TF_StringCopy(&strings[i], given[i].data, given[i].size);
  }
  return TF_NewTensor(TF_STRING, input->shape, input->rank, strings, bytes, free_strings, NULL);
}

static TF_Tensor *make_input(const kiln_tensor *input, bool borrows) {
  if (input->type == KILN_STRING) return make_strings(input);
  const TF_DataType type = (TF_DataType)kiln_tensor_proto_code(input->type);
  if (borrows)
    return TF_NewTensor(type, input->shape, input->rank, input->data, input->bytes, leave_alone,
                        NULL);
  TF_Tensor *copy = TF_AllocateTensor(type, input->shape, input->rank, input->bytes);
  if (copy && input->bytes) memcpy(TF_TensorData(copy), input->data, input->bytes);
  return copy;
}

static bool lies_in(const void *data, const kiln_tensor *inputs, size_t count) {
  for (size_t i = 0; i < count; i++)
    if ((uintptr_t)data - (uintptr_t)inputs[i].data < inputs[i].bytes) return true;
  return false;
}

static kiln_status *read_output(const running *r, const tf_call *chosen, TF_Tensor *tensor,
                                kiln_tensor *out) {
  *out = (kiln_tensor){NULL, .rank = TF_NumDims(tensor), .data = TF_TensorData(tensor)};
  KILN_TRY(kiln_tensor_proto_type(TF_TensorType(tensor), &out->type));
  if (out->rank > KILN_MAX_RANK)
    return kiln_unsupported("an output has more than %d axes", KILN_MAX_RANK);
  for (int axis = 0; axis < out->rank; axis++) out->shape[axis] = TF_Dim(tensor, axis);
  const size_t count = (size_t)TF_TensorElementCount(tensor);
  out->bytes = count * kiln_type_size(out->type);
  if (out->type == KILN_STRING) {
    const TF_TString *strings = out->data;
    kiln_string *views = out->data = KILN_NEW(r->arena, kiln_string, count);
    for (size_t i = 0; i < count; i++)
      views[i] = (kiln_string){TF_StringGetDataPointer(&strings[i]), TF_StringGetSize(&strings[i])};
  } else if (lies_in(out->data, r->call->inputs, chosen->inputs.count)) {
    out->data = kiln_arena_copy(r->arena, out->data, out->bytes);
  }
  return NULL;
}

static kiln_status *run_session(void *argument) {
  const running *r = argument;
  const kiln_plugin_call *call = r->call;
  const tf_call *chosen = &r->session->calls[call->signature];
  TF_Tensor **feeds = KILN_NEW(r->arena, TF_Tensor *, chosen->inputs.count);
  for (size_t i = 0; i < chosen->inputs.count; i++) {
    const kiln_tensor *input = call->inputs[i].type ? &call->inputs[i] : &chosen->defaults[i];
    if (!(feeds[i] = make_input(input, chosen->may_borrow))) return kiln_out_of_memory();
    kiln_arena_defer(r->arena, delete_tensor, feeds[i]);
  }

  TF_Output *fetches = KILN_NEW(r->arena, TF_Output, chosen->outputs.count);
  TF_Tensor **results = KILN_NEW(r->arena, TF_Tensor *, chosen->outputs.count);
  int count = 0;
  for (size_t i = 0; i < chosen->outputs.count; i++)
    if (call->wanted[i]) fetches[count++] = chosen->outputs.edges[i];
  TF_SessionRun(r->session->handle, NULL, chosen->inputs.edges, feeds, (int)chosen->inputs.count,
                fetches, results, count, NULL, 0, NULL, r->status);
  for (int i = 0; i < count; i++) kiln_arena_defer(r->arena, delete_tensor, results[i]);
  KILN_TRY(tf_outcome(r->status));
  for (size_t i = 0; i < chosen->outputs.count; i++)
    if (call->wanted[i]) KILN_TRY(read_output(r, chosen, *results++, &call->outputs[i]));
  return NULL;
}

bool tf_run(void *session, kiln_plugin_call *call, kiln_plugin_error *error) {
  running r = {NULL, session, call, TF_NewStatus()};
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &r.arena);
  if (!status) status = kiln_arena_guard(r.arena, run_session, &r);
  TF_DeleteStatus(r.status);
  call->holder = r.arena;
  if (status) kiln_arena_destroy(r.arena);
  return tf_report(status, error);
}

void tf_release_outputs(void *session, void *holder) {
  (void)session;
  kiln_arena_destroy(holder);
}
