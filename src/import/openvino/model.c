/* From an IR file to a graph: the file itself, and the model's inputs and outputs. */
#include "base/file.h"
#include "base/log.h"
#include "import/lower/ports.h"
#include "import/openvino/layer.h"
#include "import/openvino/openvino.h"

typedef struct reading {
  kiln_import *import;
  const kiln_ov_network *network;
  int64_t version;
  kiln_graph *graph;
} reading;

/* ---- Names ---- */

typedef struct name_list {
  kiln_map seen;
  const char **items; /* the first is the one that the tensor is listed under */
  size_t count;
} name_list;

static void add_name(name_list *names, const char *name) {
  if (!*name || kiln_name_get(&names->seen, name)) return;
  kiln_name_put(&names->seen, name, names);
  KILN_APPEND(names->seen.arena, names->items, names->count, name);
}

/* Commas part the names, unless they follow a backslash. */
static void add_names(name_list *names, const char *text) {
  if (!text) return;
  char *name = kiln_arena_copy(names->seen.arena, text, strlen(text) + 1), *end = name;
  for (; *text; text++) {
    if (*text != ',') {
      text += text[0] == '\\' && text[1] == ',';
      *end++ = *text;
      continue;
    }
    *end++ = '\0';
    add_name(names, name);
    name = end;
  }
  *end = '\0';
  add_name(names, name);
}

/* The converters leave the numbers of values among the names, so those are the last choice. */
static void choose_first(name_list *names, const char *preferred) {
  size_t best = 0;
  for (size_t i = names->count; i-- > 0;)
    if (names->items[i][strspn(names->items[i], "0123456789")]) best = i;
  for (size_t i = 0; i < names->count; i++)
    if (kiln_is(names->items[i], preferred)) best = i;
  if (!best) return;
  const char *chosen = names->items[best];
  memmove(names->items + 1, names->items, best * sizeof *names->items);
  names->items[0] = chosen;
}

/* Version 10 knew a tensor by its layer's name; version 11 falls back on that. */
static kiln_status *names_of(const reading *r, const kiln_ov_port *port, const char *own,
                             name_list *names) {
  kiln_arena *scratch = r->import->scratch;
  const kiln_ov_layer *layer = port->layer;
  const char *listed = own && *own ? own : kiln_xml_attribute(port->element, "names");
  KILN_TRY(kiln_import_spend(r->import, strlen(layer->name) + (listed ? strlen(listed) : 0)));
  const char *friendly = layer->output_count > 1 ? kiln_arena_printf(scratch, "%s.%d", layer->name,
                                                                     (int)(port - layer->outputs))
                                                 : layer->name;
  *names = (name_list){.seen.arena = scratch};
  add_names(names, listed);
  if (r->version == 10 || !names->count) add_name(names, friendly);
  if (!names->count) return kiln_invalid("it has no name");
  choose_first(names, friendly);
  add_name(names, friendly);
  return NULL;
}

static void add_aliases(kiln_graph *graph, kiln_port *port, const name_list *names) {
  for (size_t i = 0; i < names->count; i++)
    if (!kiln_is(names->items[i], port->name)) kiln_port_add_alias(graph, port, names->items[i]);
}

/* ---- Inputs ---- */

/* A size is a number, or is free: "?", "-1", or bounds such as "1..8". */
static kiln_status *read_size(kiln_symbols *symbols, char *text, kiln_dim *out) {
  text += strspn(text, " ");
  int64_t low = -1, high = -1;
  char *dots = strstr(text, "..");
  if (dots) {
    *dots = '\0';
    if (!kiln_ov_parse_int(text, &low) || !kiln_ov_parse_int(dots + 2, &high) || low != high)
      low = -1;
  } else if (*text != '?' && (!kiln_ov_parse_int(text, &low) || low < -1)) {
    return kiln_invalid("its shape holds '%.40s'; expected a size, '?' or bounds", text);
  }
  *out = low < 0 ? kiln_dim_symbol(symbols, NULL) : kiln_dim_of(low);
  return NULL;
}

static kiln_status *read_shape(const reading *r, const char *text, kiln_shape *shape) {
  *shape = (kiln_shape){.rank = !text || kiln_is(text, "...") ? KILN_UNKNOWN_RANK : 0};
  if (shape->rank == KILN_UNKNOWN_RANK) return NULL;
  char *rest, *copy = kiln_arena_printf(r->import->scratch, "%s", text);
  for (char *size = strtok_r(copy, ",", &rest); size; size = strtok_r(NULL, ",", &rest)) {
    if (shape->rank == KILN_MAX_RANK)
      return kiln_unsupported("its rank is above the limit of %d", KILN_MAX_RANK);
    KILN_TRY(read_size(r->graph->symbols, size, &shape->dims[shape->rank++]));
  }
  return NULL;
}

static const char *attribute_of(const kiln_ov_layer *layer, const char *name) {
  return kiln_xml_attribute(kiln_xml_child(layer->element, "data"), name);
}

/* For an input whose type the converter left open: ids if it is made into integers first. */
static kiln_type likely_type(const kiln_ov_layer *reader) {
  const kiln_type made = kiln_ov_type_named(reader ? attribute_of(reader, "destination_type") : "");
  return made != KILN_UNDEFINED && kiln_type_is_integer(made) ? KILN_INT64 : KILN_FLOAT32;
}

static kiln_status *add_input(const reading *r, kiln_ov_layer *layer) {
  name_list names;
  KILN_TRY(names_of(r, &layer->outputs[0], NULL, &names));
  const kiln_tensor_info *hint = NULL;
  for (size_t i = 0; i < names.count && !hint; i++)
    hint = kiln_input_hint(r->import, names.items[i]);

  const char *type = attribute_of(layer, "element_type");
  kiln_fact fact = {kiln_ov_type_named(type)};
  KILN_TRY(read_shape(r, attribute_of(layer, "shape"), &fact.shape));
  if (fact.type == KILN_UNDEFINED && type && !kiln_is(type, "dynamic") &&
      !kiln_is(type, "undefined"))
    return kiln_unsupported("element type '%.40s' is not supported", type);
  if (fact.type == KILN_UNDEFINED && (!hint || hint->type == KILN_UNDEFINED)) {
    fact.type = likely_type(layer->outputs[0].reader);
    kiln_log(r->import->log, KILN_LOG_INFO,
             "input '%s' has no type in the file, and is taken as %s", names.items[0],
             kiln_type_name(fact.type));
  }
  KILN_TRY(kiln_import_input(r->graph, names.items[0], &fact, hint, &layer->bound));
  add_aliases(r->graph, &r->graph->inputs[r->graph->input_count - 1], &names);
  return NULL;
}

/* ---- Outputs ---- */

static kiln_status *add_output(const reading *r, kiln_map *taken, const kiln_ov_layer *result) {
  name_list names;
  KILN_TRY(names_of(r, result->inputs[0].source,
                    kiln_xml_attribute(result->element, "output_names"), &names));
  add_name(&names, result->name);
  /* Two results of one tensor have its names in common. */
  size_t first = 0;
  while (first < names.count && kiln_name_get(taken, names.items[first])) first++;
  if (first == names.count) return kiln_invalid("other outputs have all of its names");
  kiln_name_put(taken, names.items[first], taken);
  kiln_graph_add_output(r->graph, names.items[first], kiln_ov_result(result), NULL);
  add_aliases(r->graph, &r->graph->outputs[r->graph->output_count - 1], &names);
  return NULL;
}

static kiln_status *fill_graph(void *context, kiln_graph *graph) {
  reading *r = context;
  const kiln_ov_network *network = r->network;
  r->graph = graph;
  kiln_map inputs = {r->import->scratch}, outputs = {r->import->scratch};
  for (size_t i = 0; i < network->parameter_count; i++) {
    KILN_TRY_IN(add_input(r, network->parameters[i]), "input '%s'", network->parameters[i]->name);
    const char *name = graph->inputs[i].name;
    if (kiln_name_get(&inputs, name)) return kiln_invalid("two inputs are named '%s'", name);
    kiln_name_put(&inputs, name, graph);
  }
  kiln_ov_weights weights = {{r->import->scratch}, {r->import->scratch}};
  KILN_TRY(kiln_ov_convert(r->import, graph, &weights, network));
  for (size_t i = 0; i < network->result_count; i++)
    KILN_TRY_IN(add_output(r, &outputs, network->results[i]), "output '%s'",
                network->results[i]->name);
  return NULL;
}

/* ---- The file ---- */

/* Weights may start with any bytes, so only their name tells them. NULL for any other file. */
static const char *model_of_weights(const kiln_import *import) {
  const char *suffix = import->path ? strrchr(import->path, '.') : NULL;
  if (!suffix || !kiln_is(suffix, ".bin")) return NULL;
  const char *model =
      kiln_arena_printf(import->scratch, "%.*s.xml", (int)(suffix - import->path), import->path);
  return kiln_file_kind_of(model) == KILN_FILE_REGULAR ? model : NULL;
}

static bool recognises(const kiln_import *import) {
  return kiln_xml_recognises(import->data, import->bytes, "<net") || model_of_weights(import);
}

static kiln_status *import_model(kiln_import *import) {
  const char *model = model_of_weights(import);
  if (model) return kiln_invalid("it holds the weights of an OpenVINO model: load '%s'", model);
  const kiln_xml *net;
  KILN_TRY_IN(kiln_xml_parse(import->scratch, import->data, import->bytes, &net),
              "not an OpenVINO model");
  if (!kiln_is(net->name, "net"))
    return kiln_invalid("not an OpenVINO model: its root is <%.40s>; expected <net>", net->name);
  reading r = {import};
  const char *version = kiln_xml_attribute(net, "version");
  if (!kiln_ov_parse_int(version, &r.version) || r.version < 10 || r.version > 11)
    return kiln_unsupported("IR version '%.20s' is not supported; expected 10 or 11",
                            version ? version : "");
  if (kiln_xml_child(net, "pre-process"))
    return kiln_unsupported("a <pre-process> section is not supported");

  kiln_missing missing = {.by_name.arena = import->scratch};
  kiln_ov_network *network;
  KILN_TRY(kiln_ov_read_network(import->scratch, net, &missing, &network));
  KILN_TRY(kiln_missing_report(&missing));
  r.network = network;
  return kiln_import_graph(import, KILN_DEFAULT_SIGNATURE, fill_graph, &r);
}

const kiln_importer kiln_openvino_importer = {
    .format = "openvino",
    .recognises = recognises,
    .import = import_model,
    .list_operators = kiln_ov_list_operators,
    .folder_files = (const char *const[]){"model.xml", "openvino_model.xml", NULL},
};
