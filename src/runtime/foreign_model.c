#include <string.h>

#include "runtime/foreign.h"

/* What the signatures share. The first one's graph, which is destroyed last, holds it. */
typedef struct holding {
  const kiln_plugin *plugin;
  kiln_plugin_settings settings;
  void *handle;
  bool is_loaded;
} holding;

typedef struct loading {
  kiln_context *context;
  const kiln_plugin *plugin;
  const kiln_plugin_source *source;
  const kiln_model *own;
  holding *held;
  kiln_graph *graph; /* the one that is being built */
  size_t index;      /* of its signature */
} loading;

static void release(void *argument) {
  const holding *held = argument;
  if (held->is_loaded) held->plugin->models->release(held->handle);
}

static void discard_line(void *user, kiln_log_level level, const char *line) {
  (void)user, (void)level, (void)line;
}

static kiln_status *load_in_plugin(void *argument) {
  loading *l = argument;
  const kiln_context *context = l->context;
  holding *held = l->held = KILN_NEW(l->graph->arena, holding, 1);
  const int threads = KILN_MIN(l->source->options->max_threads, context->threads);
  const kiln_log_sink log = context->log.write ? context->log : (kiln_log_sink){discard_line};
  *held = (holding){l->plugin, {threads, "f32", log, context->threads / threads}};
  kiln_arena_defer(l->graph->arena, release, held);
  kiln_plugin_error error = {0};
  held->is_loaded = l->plugin->models->load(&held->settings, l->source, &held->handle, &error);
  return held->is_loaded ? NULL : kiln_plugin_status(l->plugin->name, &error);
}

/* Equal names are not taken for equal sizes: the library is the judge of that. */
static kiln_status *read_fact(kiln_graph *graph, const kiln_tensor_info *info, kiln_fact *out) {
  if (!info->name || info->rank < KILN_UNKNOWN_RANK || info->rank > KILN_MAX_RANK || info->sequence)
    return kiln_unsupported("'%s' is not a tensor of up to %d axes, which is all that plugins pass",
                            info->name ? info->name : "", KILN_MAX_RANK);
  *out = (kiln_fact){info->type, {info->rank}, .is_optional = info->optional};
  for (int axis = 0; axis < info->rank; axis++)
    out->shape.dims[axis] =
        info->shape[axis] >= 0 ? kiln_dim_of(info->shape[axis]) : kiln_dim_unknown(graph->symbols);
  return NULL;
}

static void add_aliases(kiln_graph *graph, kiln_port *port, const kiln_tensor_info *info) {
  for (size_t i = 0; i < info->alias_count; i++) kiln_port_add_alias(graph, port, info->aliases[i]);
}

static kiln_status *add_ports(void *argument) {
  const loading *l = argument;
  kiln_graph *graph = l->graph;
  const kiln_signature *signature = l->plugin->models->signature(l->held->handle, l->index);
  kiln_fact fact;
  for (size_t i = 0; i < signature->input_count; i++) {
    KILN_TRY(read_fact(graph, &signature->inputs[i], &fact));
    kiln_graph_add_input(graph, signature->inputs[i].name, &fact);
    add_aliases(graph, &graph->inputs[i], &signature->inputs[i]);
  }
  for (size_t i = 0; i < signature->output_count; i++) {
    KILN_TRY(read_fact(graph, &signature->outputs[i], &fact));
    kiln_graph_add_output(graph, signature->outputs[i].name, kiln_graph_add_value(graph, "", &fact),
                          &fact);
    add_aliases(graph, &graph->outputs[i], &signature->outputs[i]);
  }
  const char *name = kiln_arena_printf(graph->arena, "%s", signature->name);
  KILN_APPEND(graph->arena, graph->signatures, graph->signature_count, name);
  if (signature->method) graph->method = kiln_arena_printf(graph->arena, "%s", signature->method);
  return NULL;
}

static const char *batch_dependence(const kiln_model *own, const char *name) {
  const kiln_signature *known;
  for (size_t i = 0; (known = kiln_model_signature(own, i)); i++)
    if (strcmp(known->name, name) == 0) return known->batch_dependence;
  return "Kiln cannot look into a model that only a plugin can read";
}

static void name_dims(kiln_arena *arena, kiln_tensor_info *infos, const kiln_tensor_info *given,
                      size_t count) {
  for (size_t i = 0; i < count; i++)
    for (int axis = 0; axis < given[i].rank; axis++)
      if (given[i].dim_names[axis])
        infos[i].dim_names[axis] = kiln_arena_printf(arena, "%s", given[i].dim_names[axis]);
}

typedef struct binding {
  const loading *loading;
  kiln_model *model;
  size_t index;
} binding;

static kiln_status *bind_model(void *argument) {
  const binding *b = argument;
  const holding *held = b->loading->held;
  kiln_arena *arena = b->model->graph->arena;
  kiln_foreign *foreign = KILN_NEW(arena, kiln_foreign, 1);
  *foreign = (kiln_foreign){held->plugin, held->handle, b->index, &held->settings};
  for (kiln_model *copy = b->model; copy; copy = copy->replica) copy->foreign = foreign;

  kiln_signature *ours = b->model->signatures;
  const kiln_signature *theirs = held->plugin->models->signature(held->handle, b->index);
  name_dims(arena, (kiln_tensor_info *)ours->inputs, theirs->inputs, ours->input_count);
  name_dims(arena, (kiln_tensor_info *)ours->outputs, theirs->outputs, ours->output_count);
  const char *dependence = batch_dependence(b->loading->own, ours->name);
  ours->batch_dependence = dependence ? kiln_arena_printf(arena, "%s", dependence) : NULL;
  return NULL;
}

static kiln_status *build_graphs(loading *l) {
  KILN_TRY(kiln_arena_guard(l->graph->arena, load_in_plugin, l));
  for (; l->plugin->models->signature(l->held->handle, l->index); l->index++) {
    if (l->index) {
      KILN_TRY(kiln_graph_create(&l->context->allocator, &l->graph->next));
      l->graph = l->graph->next;
    }
    KILN_TRY_IN(kiln_arena_guard(l->graph->arena, add_ports, l), "%s", l->plugin->name);
  }
  return l->index ? NULL : kiln_invalid("%s: the model has no signature", l->plugin->name);
}

kiln_status *kiln_foreign_load(kiln_context *context, const kiln_plugin *plugin,
                               kiln_plugin_source source, const kiln_model *own, kiln_model **out) {
  *out = NULL;
  source.signature = kiln_model_signature(own, 0);
  loading l = {context, plugin, &source, own};
  KILN_TRY(kiln_graph_create(&context->allocator, &l.graph));
  kiln_graph *graphs = l.graph;
  kiln_status *status = build_graphs(&l);
  if (status) {
    kiln_graph_destroy(graphs);
    return status;
  }
  KILN_TRY(
      kiln_model_from_graph(context, graphs, source.format, KILN_SKIP_PASSES, source.options, out));
  for (binding b = {&l, *out}; b.model && !status; b.model = b.model->next, b.index++)
    status = kiln_arena_guard(b.model->graph->arena, bind_model, &b);
  if (!status) return NULL;
  kiln_model_release(*out);
  *out = NULL;
  return status;
}
