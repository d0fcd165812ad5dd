/* From a frozen GraphDef to a graph. The file names neither inputs nor outputs, so they are the
 * caller's, or else its placeholders and the nodes that nothing reads. */
#include "formats/tensor_proto.h"
#include "import/lower/ports.h"
#include "import/tensorflow/import.h"
#include "import/tensorflow/tensorflow.h"

typedef struct port {
  kiln_tf_edge edge;
  const char *name;
  const kiln_tensor_info *hint;
  kiln_fact probed; /* for a fed tensor: what the nodes before it would have made */
} port;

typedef struct port_list {
  port *items;
  size_t count;
  kiln_map by_edge;
} port_list;

typedef struct graph_def {
  kiln_tf_import import;
  port_list inputs, outputs;
  kiln_graph *setup;
} graph_def;

static bool has_port(const port_list *list, kiln_tf_edge edge) {
  return kiln_map_get(&list->by_edge, &edge, sizeof edge) != NULL;
}

static void add_port(port_list *list, kiln_tf_edge edge, const char *name,
                     const kiln_tensor_info *hint) {
  kiln_arena *arena = list->by_edge.arena;
  if (has_port(list, edge)) return;
  kiln_map_put(&list->by_edge, kiln_arena_copy(arena, &edge, sizeof edge), sizeof edge, list);
  const port added = {edge, name, hint, {.shape.rank = KILN_UNKNOWN_RANK}};
  KILN_APPEND(arena, list->items, list->count, added);
}

static bool is_placeholder(const kiln_tf_vertex *vertex) {
  return kiln_tf_is(vertex, "Placeholder") || kiln_tf_is(vertex, "PlaceholderV2");
}

/* ---- Choosing the ports ---- */

static bool is_unread(const kiln_tf_vertex *vertex) {
  return !vertex->reader_count && !vertex->has_effect;
}

static bool is_result(const kiln_tf_vertex *vertex) {
  static const char *const bystanders[] = {"Exit", "LoopCond", "Merge", "Switch", "SaveV2"};
  const kiln_tf_vertex *source = vertex;
  if (kiln_tf_is(vertex, "Identity") && vertex->data_count) source = vertex->inputs[0].from;
  if (kiln_tf_is(source, "Switch") || !source->data_count) return false;
  for (size_t i = 0; i < KILN_COUNT(bystanders); i++)
    if (kiln_is(vertex->message->op, bystanders[i])) return false;
  return is_unread(vertex);
}

/* A traced function ends in Identity, Identity_1 and so on, and may leave other nodes unread. */
static bool is_returned(const kiln_tf_vertex *vertex) {
  const char *name = vertex->message->name;
  const size_t stem = strlen("Identity");
  return kiln_tf_is(vertex, "Identity") && !vertex->reader_count &&
         !strncmp(name, "Identity", stem) && !name[stem + strspn(name + stem, "_0123456789")];
}

/* If no node looks like a result, any that nothing reads will do. */
static void infer_outputs(graph_def *model) {
  const kiln_tf_body *body = model->import.main;
  static bool (*const tests[])(const kiln_tf_vertex *) = {is_returned, is_result, is_unread};
  const bool traced = kiln_tf_node_attr(body->vertices->message, "_user_specified_name") != NULL;
  for (size_t test = !traced; test < KILN_COUNT(tests) && !model->outputs.count; test++) {
    for (kiln_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++) {
      if (!tests[test](vertex)) continue;
      const char *name = vertex->message->name;
      for (int i = 0; i < vertex->output_count; i++)
        add_port(&model->outputs, (kiln_tf_edge){vertex, i},
                 i ? kiln_arena_printf(body->by_name.arena, "%s:%d", name, i) : name, NULL);
    }
  }
}

/* Adds the placeholders that `wanted` are computed from, in the file's order. */
static kiln_status *add_placeholders(kiln_tf_import *import, const port *wanted, size_t count,
                                     port_list *inputs) {
  const kiln_tf_body *body = import->main;
  KILN_TRY(kiln_import_spend(import->base, body->count / 16));
  bool *reached = KILN_NEW(import->base->scratch, bool, body->count);
  const kiln_tf_vertex **queue =
      KILN_NEW(import->base->scratch, const kiln_tf_vertex *, body->count);
  size_t queued = 0;
  for (size_t next = 0; next < count + queued; next++) {
    const kiln_tf_edge *edges = next < count ? &wanted[next].edge : queue[next - count]->inputs;
    for (int i = 0; i < (next < count ? 1 : queue[next - count]->data_count); i++) {
      if (has_port(inputs, edges[i]) || reached[edges[i].from - body->vertices]) continue;
      reached[edges[i].from - body->vertices] = true;
      queue[queued++] = edges[i].from;
    }
  }
  for (size_t i = 0; i < body->count; i++) {
    const char *name = body->vertices[i].message->name;
    if (reached[i] && is_placeholder(&body->vertices[i]))
      add_port(inputs, (kiln_tf_edge){&body->vertices[i]}, name,
               kiln_input_hint(import->base, name));
  }
  return NULL;
}

static kiln_status *choose_ports(graph_def *model) {
  const kiln_model_options *options = model->import.base->options;
  kiln_tf_edge edge;
  for (size_t i = 0; i < options->input_count; i++) {
    const kiln_tensor_info *hint = &options->inputs[i];
    if (!*hint->name) continue;
    KILN_TRY_IN(kiln_tf_find(&model->import, hint->name, &edge), "input '%s'", hint->name);
    add_port(&model->inputs, edge, hint->name, hint);
  }
  for (size_t i = 0; i < options->output_count; i++) {
    const char *name = options->outputs[i];
    KILN_TRY_IN(kiln_tf_find(&model->import, name, &edge), "output '%s'", name);
    add_port(&model->outputs, edge, name, NULL);
  }
  if (!options->output_count) infer_outputs(model);
  return add_placeholders(&model->import, model->outputs.items, model->outputs.count,
                          &model->inputs);
}

/* ---- Inputs ---- */

/* "node" and "node:0" are the same tensor. */
static void add_alias(kiln_graph *graph, kiln_port *added, const port *chosen) {
  const char *node = chosen->edge.from->message->name;
  if (chosen->edge.index != 0) return;
  kiln_port_add_alias(
      graph, added,
      kiln_is(chosen->name, node) ? kiln_arena_printf(graph->arena, "%s:0", node) : node);
}

static const tf_shape *stated_shape(const kiln_tf_import *import, kiln_tf_edge edge) {
  enum { SCALARS_HAVE_SHAPES = 22 }; /* before that version, an empty shape meant any */
  const Kiln__Tf__Graph__Versions *versions = ((const tf_graph *)import->file.message)->versions;
  const tf_value *own = kiln_tf_node_attr(edge.from->message, "shape");
  const tf_value *all = kiln_tf_node_attr(edge.from->message, "_output_shapes");
  if (own && own->kind_case == KILN__TF__VALUE__KIND_SHAPE && !own->shape->unknown_rank &&
      (own->shape->n_dim || (versions && versions->producer >= SCALARS_HAVE_SHAPES)))
    return own->shape;
  const bool listed = all && all->kind_case == KILN__TF__VALUE__KIND_LIST &&
                      (size_t)edge.index < all->list->n_shape;
  return listed ? all->list->shape[edge.index] : NULL;
}

/* Most operators name the type of their result in one of these attributes. */
static kiln_status *stated_type(const tf_node *node, kiln_type *out) {
  static const char *const names[] = {"dtype", "DstT", "out_type", "output_type", "Tparams", "T"};
  *out = KILN_UNDEFINED;
  for (size_t i = 0; i < KILN_COUNT(names); i++) {
    const tf_value *value = kiln_tf_node_attr(node, names[i]);
    if (value && value->kind_case == KILN__TF__VALUE__KIND_TYPE)
      return kiln_tensor_proto_type(value->type, out);
  }
  return NULL;
}

static kiln_status *add_input(kiln_tf_scope *scope, const port *input) {
  kiln_graph *graph = scope->import->graph;
  const kiln_tf_vertex *vertex = input->edge.from;
  kiln_fact fact = input->probed;
  for (int axis = 0; axis < fact.shape.rank; axis++)
    if (!kiln_dim_known(fact.shape.dims[axis]))
      fact.shape.dims[axis] = kiln_dim_symbol(graph->symbols, NULL);
  if (fact.shape.rank == KILN_UNKNOWN_RANK)
    KILN_TRY(kiln_tf_declared_shape(graph, stated_shape(scope->import, input->edge), &fact.shape));
  if (!fact.type && (is_placeholder(vertex) || !input->hint || !input->hint->type))
    KILN_TRY(stated_type(vertex->message, &fact.type));
  kiln_value *value;
  KILN_TRY(kiln_import_input(graph, input->name, &fact, input->hint, &value));
  add_alias(graph, &graph->inputs[graph->input_count - 1], input);
  kiln_tf_define(scope, input->edge, value);
  return NULL;
}

static kiln_status *add_inputs(kiln_tf_scope *scope, const port_list *inputs) {
  for (size_t i = 0; i < inputs->count; i++)
    KILN_TRY_IN(add_input(scope, &inputs->items[i]), "input '%s'", inputs->items[i].name);
  return NULL;
}

/* Lowers the nodes before a fed tensor, only to learn its type and shape. */
static kiln_status *probe(graph_def *model, port *input) {
  kiln_tf_scope scope = kiln_tf_begin(&model->import, model->setup);
  port_list sources = {.by_edge.arena = model->import.base->scratch};
  kiln_value *value;
  KILN_TRY(add_placeholders(&model->import, input, 1, &sources));
  KILN_TRY(add_inputs(&scope, &sources));
  KILN_TRY(kiln_tf_fetch(&scope, input->edge, &value));
  if (!value->fact.is_sequence) input->probed = (kiln_fact){value->fact.type, value->fact.shape};
  return NULL;
}

static kiln_status *set_up(void *argument) {
  graph_def *model = argument;
  kiln_tf_vertex *tables = kiln_name_get(&model->import.main->by_name, "init_all_tables");
  kiln_tf_scope scope = kiln_tf_begin(&model->import, model->setup);
  if (tables) KILN_TRY_IN(kiln_tf_initialise(&scope, tables), "initialising its tables");
  for (port *input = model->inputs.items;
       input && input < model->inputs.items + model->inputs.count; input++) {
    const char *type = input->edge.from->message->op;
    const bool hinted = input->hint && input->hint->type && input->hint->rank >= 0;
    if (!hinted && strncmp(type, "Placeholder", strlen("Placeholder")) != 0)
      kiln_status_free(probe(model, input));
  }
  return NULL;
}

/* ---- The graph ---- */

static kiln_status *add_ports(graph_def *model, kiln_graph *graph) {
  kiln_tf_scope scope = kiln_tf_begin(&model->import, graph);
  KILN_TRY(add_inputs(&scope, &model->inputs));
  for (size_t i = 0; i < model->outputs.count; i++) {
    const port *output = &model->outputs.items[i];
    KILN_TRY(kiln_tf_add_output(&scope, output->edge, output->name));
    if (!model->import.missing.count)
      add_alias(graph, &graph->outputs[graph->output_count - 1], output);
  }
  return NULL;
}

static kiln_status *fill_graph(void *context, kiln_graph *graph) {
  graph_def *model = context;
  return kiln_tf_conclude(&model->import, add_ports(model, graph));
}

static kiln_status *import_model(kiln_import *base) {
  graph_def model = {.inputs.by_edge.arena = base->scratch, .outputs.by_edge.arena = base->scratch};
  KILN_TRY(kiln_tf_open(&model.import, base, &kiln__tf__graph__descriptor, "GraphDef"));
  KILN_TRY(kiln_tf_index(&model.import, model.import.file.message));
  KILN_TRY(choose_ports(&model));
  KILN_TRY(kiln_tf_setup_graph(&model.import, &model.setup));
  KILN_TRY(kiln_arena_guard(model.setup->arena, set_up, &model));
  return kiln_import_graph(base, KILN_DEFAULT_SIGNATURE, fill_graph, &model);
}

/* The format has no magic number, but it begins with a node, and that with its name. */
static bool recognises(const kiln_import *import) {
  enum { FIRST_FIELD = 0x0a };
  const uint8_t *data = import->data;
  size_t at = 1;
  while (at < import->bytes && data[at] >= 0x80) at++;
  return data[0] == FIRST_FIELD && at + 1 < import->bytes && data[at + 1] == FIRST_FIELD;
}

const kiln_importer kiln_graph_def_importer = {.format = "graphdef",
                                               .recognises = recognises,
                                               .import = import_model,
                                               .list_operators = kiln_tf_list_operators};
