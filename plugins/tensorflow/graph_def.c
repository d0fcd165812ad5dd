/* A frozen graph. Its inputs and outputs are those that Kiln's importer found; or else the
 * caller's, its placeholders and the nodes that nothing reads. */
#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "formats/tensor_proto.h"
#include "tensorflow/session.h"

static kiln_status *import(const tf_loading *l) {
  TF_Buffer bytes = {l->source->data, l->source->bytes};
  kiln_buffer *file = NULL;
  if (l->source->path) {
    KILN_TRY(kiln_file_read(&kiln_system_allocator, l->source->path, 0, KILN_TO_END, &file));
    bytes = (TF_Buffer){kiln_buffer_data(file), kiln_buffer_size(file)};
  }
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(l->session->graph, &bytes, options, l->status);
  TF_DeleteImportGraphDefOptions(options);
  kiln_buffer_release(file);
  return tf_outcome(l->status);
}

static kiln_status *copy_ports(tf_session *session, tf_ports *ports, const kiln_tensor_info *infos,
                               size_t count) {
  for (size_t i = 0; i < count; i++) {
    TF_Output edge;
    KILN_TRY(tf_find(session, infos[i].name, &edge));
    tf_add_port(session, ports, infos[i], edge);
  }
  return NULL;
}

/* ---- Without Kiln's importer ---- */

static bool has_port(const tf_ports *ports, TF_Output edge) {
  for (size_t i = 0; i < ports->count; i++)
    if (ports->edges[i].oper == edge.oper && ports->edges[i].index == edge.index) return true;
  return false;
}

static kiln_status *add_named(const tf_loading *l, tf_ports *ports, const char *name) {
  tf_session *session = l->session;
  TF_Output edge;
  KILN_TRY(tf_find(session, name, &edge));
  if (has_port(ports, edge)) return NULL;
  const char *alias = strchr(name, ':') ? TF_OperationName(edge.oper)
                                        : kiln_arena_printf(session->arena, "%s:0", name);
  kiln_tensor_info info = {name, .aliases = &alias, .alias_count = edge.index == 0};
  KILN_TRY_IN(kiln_tensor_proto_type(TF_OperationOutputType(edge), &info.type), "'%s'", name);
  info.rank = TF_GraphGetTensorNumDims(session->graph, edge, l->status);
  if (info.rank > KILN_MAX_RANK) info.rank = -1;
  if (info.rank > 0) TF_GraphGetTensorShape(session->graph, edge, info.shape, info.rank, l->status);
  tf_add_port(session, ports, info, edge);
  return tf_outcome(l->status);
}

static bool is_among(TF_Operation *node, const char *const *types) {
  while (*types && strcmp(*types, TF_OperationOpType(node)) != 0) types++;
  return *types;
}

static bool is_result(TF_Operation *node) {
  static const char *const bystanders[] = {"Assign", "Exit", "LoopCond", "Merge", "Switch", NULL};
  if (!TF_OperationNumInputs(node) || is_among(node, bystanders)) return false;
  if (is_among(node, (const char *[]){"Identity", NULL}) &&
      is_among(TF_OperationInput((TF_Input){node, 0}).oper, (const char *[]){"Switch", NULL}))
    return false;
  for (int i = 0; i < TF_OperationNumOutputs(node); i++)
    if (TF_OperationOutputNumConsumers((TF_Output){node, i})) return false;
  return !TF_OperationNumControlOutputs(node);
}

static kiln_status *add_results(const tf_loading *l, tf_ports *outputs) {
  TF_Operation *node;
  for (size_t at = 0; (node = TF_GraphNextOperation(l->session->graph, &at));) {
    const char *name = TF_OperationName(node);
    for (int i = 0, count = is_result(node) ? TF_OperationNumOutputs(node) : 0; i < count; i++)
      KILN_TRY(
          add_named(l, outputs, i ? kiln_arena_printf(l->session->arena, "%s:%d", name, i) : name));
  }
  return NULL;
}

/* Those that the outputs are computed from, in the file's order. */
static kiln_status *add_placeholders(const tf_loading *l, tf_call *call) {
  static const char *const placeholders[] = {"Placeholder", "PlaceholderV2", NULL};
  kiln_arena *arena = l->scratch;
  kiln_map reached = {.arena = arena};
  TF_Output *queue = NULL;
  size_t queued = 0;
  for (size_t i = 0; i < call->outputs.count; i++)
    KILN_APPEND(arena, queue, queued, call->outputs.edges[i]);
  for (size_t next = 0; next < queued; next++) {
    TF_Operation *node = queue[next].oper;
    const char *name = TF_OperationName(node);
    if (has_port(&call->inputs, queue[next]) || kiln_map_get(&reached, name, strlen(name)))
      continue;
    kiln_map_put(&reached, name, strlen(name), node);
    for (int i = 0; i < TF_OperationNumInputs(node); i++)
      KILN_APPEND(arena, queue, queued, TF_OperationInput((TF_Input){node, i}));
  }
  TF_Operation *node;
  for (size_t at = 0; (node = TF_GraphNextOperation(l->session->graph, &at));) {
    const char *name = TF_OperationName(node);
    if (is_among(node, placeholders) && kiln_map_get(&reached, name, strlen(name)))
      KILN_TRY(add_named(l, &call->inputs, name));
  }
  return NULL;
}

static kiln_status *choose_ports(const tf_loading *l, tf_call *call) {
  const kiln_model_options *options = l->source->options;
  for (size_t i = 0; i < options->input_count; i++)
    if (*options->inputs[i].name) KILN_TRY(add_named(l, &call->inputs, options->inputs[i].name));
  for (size_t i = 0; i < options->output_count; i++)
    KILN_TRY(add_named(l, &call->outputs, options->outputs[i]));
  if (!options->output_count) KILN_TRY(add_results(l, &call->outputs));
  if (!call->outputs.count) return kiln_invalid("no node looks like an output: name one");
  KILN_TRY(add_placeholders(l, call));
  for (size_t i = 0; i < call->inputs.count; i++) tf_apply_hint(options, &call->inputs.infos[i]);
  return NULL;
}

/* ---- The session ---- */

static kiln_status *initialise_tables(const tf_loading *l) {
  const TF_Operation *target = TF_GraphOperationByName(l->session->graph, "init_all_tables");
  if (!target) return NULL;
  TF_SessionRun(l->session->handle, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL,
                l->status);
  return tf_outcome(l->status);
}

kiln_status *tf_load_graph_def(const tf_loading *l) {
  tf_session *session = l->session;
  const kiln_signature *known = l->source->signature;
  tf_call call = {0};
  KILN_TRY(import(l));
  if (known) {
    KILN_TRY(copy_ports(session, &call.inputs, known->inputs, known->input_count));
    KILN_TRY(copy_ports(session, &call.outputs, known->outputs, known->output_count));
  } else {
    KILN_TRY(choose_ports(l, &call));
  }
  tf_add_call(l, call, "serving_default", NULL);
  session->handle = TF_NewSession(session->graph, l->options, l->status);
  KILN_TRY(tf_outcome(l->status));
  KILN_TRY_IN(initialise_tables(l), "initialising its tables");
  return NULL;
}
