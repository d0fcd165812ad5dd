#include "runtime/model.h"

#include <string.h>

#include "passes/passes.h"
#include "runtime/cache.h"
#include "runtime/run.h"
#include "runtime/sized.h"

static bool is_default_or(const char *given, const char *name) {
  return !given || !*given || strcmp(given, name) == 0;
}

static kiln_status *check_hints(const kiln_model_options *options) {
  for (size_t i = 0; i < options->input_count; i++) {
    if (!options->inputs || !options->inputs[i].name)
      return kiln_invalid("input %zu of the options has no name", i);
    const kiln_tensor_info *hint = &options->inputs[i];
    if (hint->type != KILN_UNDEFINED && !kiln_type_size(hint->type))
      return kiln_invalid("input '%s' has the unknown type %d", hint->name, (int)hint->type);
    if (hint->rank < KILN_UNKNOWN_RANK || hint->rank > KILN_MAX_RANK)
      return kiln_invalid("input '%s' has rank %d: expected -1 to %d", hint->name, hint->rank,
                          KILN_MAX_RANK);
  }
  for (size_t i = 0; i < options->output_count; i++)
    if (!options->outputs || !options->outputs[i])
      return kiln_invalid("output %zu of the options is NULL: expected a name", i);
  return NULL;
}

kiln_status *kiln_model_options_read(const kiln_context *context, const kiln_model_options *given,
                                     kiln_model_options *out) {
  KILN_TRY(KILN_READ_SIZED(kiln_model_options, given, out));
  if (!is_default_or(out->precision, "f32") && !is_default_or(out->precision, "auto"))
    return kiln_unsupported("there is no precision '%s': expected 'f32' or 'auto'", out->precision);
  if (!is_default_or(out->device, "cpu"))
    return kiln_unsupported("there is no device '%s': expected 'cpu'", out->device);
  for (size_t i = 0; i < out->optional_input_count; i++)
    if (!out->optional_inputs || !out->optional_inputs[i])
      return kiln_invalid("optional input %zu is NULL: expected a name", i);
  KILN_TRY(check_hints(out));
  if (out->max_threads < 0)
    return kiln_invalid("max_threads is %d: expected at least 0", out->max_threads);
  if (!out->max_threads) out->max_threads = kiln_context_threads(context);
  if (!out->max_run_bytes) out->max_run_bytes = context->machine_memory;
  out->max_run_bytes = KILN_MIN(out->max_run_bytes, PTRDIFF_MAX / 2);
  return NULL;
}

/* What the model declares, with the gaps filled from what the shape rules found. */
static kiln_tensor_info describe_port(const kiln_port *port) {
  const kiln_fact *declared = &port->declared, *found = &port->value->fact;
  const kiln_shape *shape =
      declared->shape.rank == KILN_UNKNOWN_RANK ? &found->shape : &declared->shape;
  if (!kiln_fact_is_tensor(found) && found->item) shape = found->item;
  kiln_tensor_info info = {.name = port->name,
                           .type = found->type != KILN_UNDEFINED ? found->type : declared->type,
                           .rank = shape->rank,
                           .optional = port->fallback || found->is_optional,
                           .sequence = found->is_sequence,
                           .aliases = port->aliases,
                           .alias_count = port->alias_count};
  for (int axis = 0; axis < info.rank; axis++) {
    info.shape[axis] = kiln_dim_known(shape->dims[axis]) ? shape->dims[axis].value : -1;
    info.dim_names[axis] = kiln_dim_symbol_name(shape->dims[axis]);
  }
  return info;
}

static const kiln_tensor_info *index_ports(kiln_arena *arena, kiln_port *ports, size_t count,
                                           kiln_map *by_name) {
  kiln_tensor_info *infos = KILN_NEW(arena, kiln_tensor_info, count);
  *by_name = (kiln_map){.arena = arena};
  for (size_t i = count; i-- > 0;)
    for (size_t a = 0; a < ports[i].alias_count; a++)
      kiln_map_put(by_name, ports[i].aliases[a], strlen(ports[i].aliases[a]), &ports[i]);
  for (size_t i = count; i-- > 0;) {
    infos[i] = describe_port(&ports[i]);
    kiln_map_put(by_name, ports[i].name, strlen(ports[i].name), &ports[i]);
  }
  return infos;
}

static kiln_status *run_passes(void *graph) {
  KILN_TRY(kiln_optimize(graph));
  return kiln_lay_out_for_cpu(graph);
}

kiln_status *kiln_run_passes(kiln_graph *graphs) {
  for (; graphs; graphs = graphs->next)
    KILN_TRY(kiln_arena_guard(graphs->arena, run_passes, graphs));
  return NULL;
}

typedef struct assembly {
  kiln_graph *graph;
  kiln_passes passes;
  size_t copies;
  kiln_model *model; /* and its replicas after it */
} assembly;

static kiln_status *assemble(void *argument) {
  assembly *a = argument;
  kiln_graph *graph = a->graph;
  const char *batch_dependence = kiln_batch_dependence(graph);
  if (a->passes != KILN_SKIP_PASSES) {
    KILN_TRY(kiln_skip_padding(graph));
    KILN_TRY(kiln_read_caches_in_place(graph));
  }
  kiln_model *model = a->model = KILN_NEW(graph->arena, kiln_model, a->copies);
  model->graph = graph;
  model->routines = kiln_find_routines(graph);
  kiln_signature signature = {
      .inputs = index_ports(graph->arena, graph->inputs, graph->input_count, &model->input_ports),
      .input_count = graph->input_count,
      .outputs =
          index_ports(graph->arena, graph->outputs, graph->output_count, &model->output_ports),
      .output_count = graph->output_count,
      .batch_dependence = batch_dependence,
      .method = graph->method,
  };
  model->signature_count = KILN_MAX(graph->signature_count, 1);
  model->signatures = KILN_NEW(graph->arena, kiln_signature, model->signature_count);
  for (size_t i = 0; i < model->signature_count; i++) {
    signature.name = graph->signature_count ? graph->signatures[i] : KILN_DEFAULT_SIGNATURE;
    model->signatures[i] = signature;
  }
  return NULL;
}

static kiln_status *equip(kiln_model *model, kiln_context *context,
                          const kiln_model_options *options) {
  model->context = context;
  model->max_run_bytes = options->max_run_bytes;
  model->threads = KILN_MIN(options->max_threads, context->threads);
  model->blocks.allocator = &context->allocator;
  kiln_mutex_init(&model->lock);
  kiln_plan_cache_init(&model->plans, KILN_MAX_CACHED_PLANS);
  kiln_plan_cache_init(&model->later_plans, KILN_MAX_CACHED_LATER_PLANS);
  return kiln_pack_store_init(&model->packs, &context->allocator, model->routines.weight_bytes);
}

/* Takes over the one graph, even on failure. */
static kiln_status *make_model(kiln_context *context, kiln_graph *graph, const char *format,
                               kiln_passes passes, const kiln_model_options *options,
                               kiln_model **out) {
  assembly a = {graph, passes, (size_t)kiln_context_cpu_sets(context)};
  kiln_status *status = kiln_arena_guard(graph->arena, assemble, &a);
  if (status) {
    kiln_graph_destroy(graph);
    return status;
  }
  kiln_model *model = *out = a.model;
  model->references = 1;
  model->original = model;
  model->format = format;
  model->cache_outcome = (kiln_label){"off"};
  for (size_t i = 1; i < a.copies; i++) model[i] = *model;
  for (; context; context = context->next, model++) {
    KILN_TRY(equip(model, context, options));
    if (context->next) model->replica = model + 1;
  }
  return NULL;
}

kiln_status *kiln_model_from_graph(kiln_context *context, kiln_graph *graph, const char *format,
                                   kiln_passes passes, const kiln_model_options *options,
                                   kiln_model **out) {
  *out = NULL;
  kiln_model_options checked;
  kiln_status *status = kiln_model_options_read(context, options, &checked);
  if (!status && passes == KILN_RUN_PASSES) status = kiln_run_passes(graph);
  for (kiln_model **last = out; graph && !status;) {
    kiln_graph *first = graph;
    graph = first->next;
    first->next = NULL;
    status = make_model(context, first, format, passes, &checked, last);
    if (!status) last = &(*last)->next;
  }
  if (!status) return NULL;
  kiln_graph_destroy(graph);
  kiln_model_release(*out);
  *out = NULL;
  return status;
}

void kiln_model_set_shelf(kiln_model *model, kiln_shelf *shelf) {
  for (kiln_model *copy = model; copy; copy = copy->replica) {
    copy->packs.shelf = shelf;
    copy->packs.is_local = model->replica;
  }
}

void kiln_model_release(kiln_model *model) {
  if (!model) return;
  model = model->original;
  if (atomic_fetch_sub_explicit(&model->references, 1, memory_order_acq_rel) != 1) return;
  kiln_model_release(model->next);
  if (model->packs.shelf) model->packs.shelf->close(model->packs.shelf);
  for (kiln_model *copy = model; copy; copy = copy->replica) {
    kiln_free_spares(copy);
    kiln_plan_cache_destroy(&copy->plans);
    kiln_plan_cache_destroy(&copy->later_plans);
    kiln_pack_store_destroy(&copy->packs);
    kiln_mutex_destroy(&copy->lock);
  }
  kiln_graph_destroy(model->graph);
}

const kiln_signature *kiln_model_signature(const kiln_model *model, size_t index) {
  for (; model && index >= model->signature_count; model = model->next)
    index -= model->signature_count;
  return model ? &model->signatures[index] : NULL;
}

static kiln_status *refuse_signature(const kiln_model *model, const char *name) {
  kiln_text names = {0};
  size_t count = 0;
  for (const kiln_signature *known; (known = kiln_model_signature(model, count)); count++)
    kiln_text_printf(&names, "%s'%s'", count ? ", " : "", known->name);
  kiln_status *status = kiln_invalid("unknown signature '%s': the model's signature%s %s", name,
                                     count == 1 ? " is" : "s are", kiln_text_string(&names));
  kiln_text_free(&names);
  return status;
}

kiln_status *kiln_model_for_signature(kiln_model *model, const char *name, kiln_model **out) {
  for (*out = model; *out; *out = (*out)->next)
    for (size_t i = 0; i < (*out)->signature_count; i++)
      if (!name || strcmp(name, (*out)->signatures[i].name) == 0) return NULL;
  return refuse_signature(model, name);
}

const char *kiln_model_format(const kiln_model *model) { return model->format; }

const char *kiln_model_weight_cache(const kiln_model *model) { return model->cache_outcome.text; }

void kiln_model_memory(kiln_model *model, kiln_memory *memory) {
  kiln_memory now = {.struct_size = memory->struct_size};
  for (; model; model = model->next) {
    /* Signatures read the same weights. */
    now.weight_bytes = KILN_MAX(now.weight_bytes, model->routines.weight_bytes);
    for (const kiln_model *copy = model; copy; copy = copy->replica) {
      now.packed_bytes += copy->packs.bytes;
      now.cached_bytes += copy->packs.cached_bytes;
      now.plan_bytes += copy->plans.bytes + copy->later_plans.bytes;
      now.activation_bytes += copy->blocks.bytes;
    }
  }
  memcpy(memory, &now, KILN_MIN(now.struct_size, sizeof now));
}
