#include "tensorflow/session.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"

/* TensorFlow numbers its codes as Kiln does, but has more. */
kiln_status *tf_outcome(const TF_Status *status) {
  switch (TF_GetCode(status)) {
    case TF_OK:
      return NULL;
    case TF_RESOURCE_EXHAUSTED:
    case TF_UNIMPLEMENTED:
    case TF_INTERNAL:
      return kiln_errorf((kiln_code)TF_GetCode(status), "%s", TF_Message(status));
    default:
      return kiln_invalid("%s", TF_Message(status));
  }
}

bool tf_report(kiln_status *status, kiln_plugin_error *error) {
  if (!status) return true;
  plugin_fail(error, kiln_status_code(status), "%s", kiln_status_message(status));
  kiln_status_free(status);
  return false;
}

kiln_status *tf_find(const tf_session *session, const char *tensor, TF_Output *out) {
  const int length = (int)strcspn(tensor, ":");
  char *end = NULL;
  const long index = tensor[length] ? strtol(tensor + length + 1, &end, 10) : 0;
  const char *node = kiln_arena_printf(session->arena, "%.*s", length, tensor);
  *out = (TF_Output){TF_GraphOperationByName(session->graph, node), (int)index};
  if (out->oper && !(end && *end) && index >= 0 && index < TF_OperationNumOutputs(out->oper))
    return NULL;
  return kiln_invalid("the graph has no tensor '%s'", tensor);
}

static const char *copy_text(kiln_arena *arena, const char *text) {
  return text ? kiln_arena_printf(arena, "%s", text) : NULL;
}

void tf_add_port(tf_session *session, tf_ports *ports, kiln_tensor_info info, TF_Output edge) {
  kiln_arena *arena = session->arena;
  const char **aliases = KILN_NEW(arena, const char *, info.alias_count);
  for (size_t i = 0; i < info.alias_count; i++) aliases[i] = copy_text(arena, info.aliases[i]);
  for (int axis = 0; axis < info.rank; axis++)
    info.dim_names[axis] = copy_text(arena, info.dim_names[axis]);
  info.name = copy_text(arena, info.name);
  info.aliases = aliases;
  size_t count = ports->count;
  KILN_APPEND(arena, ports->infos, count, info);
  KILN_APPEND(arena, ports->edges, ports->count, edge);
}

void tf_apply_hint(const kiln_model_options *options, kiln_tensor_info *input) {
  for (size_t i = 0; i < options->input_count && input->rank < 0; i++) {
    const kiln_tensor_info *hint = &options->inputs[i];
    if (*hint->name && strcmp(hint->name, input->name) != 0) continue;
    input->rank = hint->rank;
    memcpy(input->shape, hint->shape, sizeof input->shape);
  }
}

void tf_add_call(const tf_loading *loading, tf_call call, const char *name, const char *method) {
  tf_session *session = loading->session;
  const kiln_signature *imported = loading->source->signature;
  call.may_borrow = imported && strcmp(imported->name, name) == 0;
  call.signature = (kiln_signature){copy_text(session->arena, name),
                                    call.inputs.infos,
                                    call.inputs.count,
                                    call.outputs.infos,
                                    call.outputs.count,
                                    .method = copy_text(session->arena, method)};
  KILN_APPEND(session->arena, session->calls, session->call_count, call);
}
