/* If, Loop and TensorIterator, whose port maps tie their ports to the layers of their bodies. */
#include "import/lower/control.h"

#include "import/openvino/layer.h"

/* One entry of a port map. */
typedef struct tie {
  const kiln_xml *element;
  int port;             /* of the layer; -1 for an entry with a purpose */
  kiln_ov_layer *inner; /* a Parameter or a Result */
} tie;

typedef struct ties {
  tie *items;
  size_t count;
} ties;

static int64_t number_in(kiln_lowering *op, const kiln_xml *entry, const char *name,
                         int64_t fallback) {
  const char *text = kiln_xml_attribute(entry, name);
  int64_t number;
  if (kiln_ov_parse_int(text, &number)) return number;
  if (text)
    kiln_failed(op,
                kiln_invalid("the port map's '%s' is '%.40s'; expected an integer", name, text));
  return fallback;
}

static kiln_ov_layer *inner_layer(kiln_lowering *op, const kiln_ov_network *body,
                                  const kiln_xml *entry, const char *key, const char *type) {
  kiln_ov_layer *layer = kiln_ov_find_layer(body, kiln_xml_attribute(entry, key));
  if (layer && kiln_is(layer->type, type)) return layer;
  kiln_failed(op, kiln_invalid("expected each '%s' to be that of a %s in the body", key, type));
  return NULL;
}

/* Older files number an If's outputs from 0, whatever their ids. */
static int port_of(kiln_lowering *op, int64_t id, bool is_input) {
  const kiln_ov_layer *layer = kiln_ov_layer_of(op);
  const kiln_ov_port *ports = is_input ? layer->inputs : layer->outputs;
  const int count = is_input ? layer->input_count : layer->output_count;
  const int64_t usual = is_input ? id : id - layer->input_count;
  if (usual >= 0 && usual < count && number_in(op, ports[usual].element, "id", -1) == id)
    return (int)usual;
  if (kiln_failed(op, kiln_import_spend(op->import, (size_t)count))) return 0;
  for (int i = 0; i < count; i++)
    if (number_in(op, ports[i].element, "id", -1) == id) return i;
  if (id < count) return (int)id;
  kiln_failed(op, kiln_invalid("the port map names port %lld, which it lacks", (long long)id));
  return 0;
}

static ties read_ties(kiln_lowering *op, const kiln_ov_network *body, const char *map,
                      bool is_input) {
  ties list = {0};
  if (!body) kiln_failed(op, kiln_invalid("it has no body"));
  const kiln_xml *entries = kiln_xml_child(kiln_ov_layer_of(op)->element, map);
  KILN_XML_EACH(entry, entries, is_input ? "input" : "output") {
    if (kiln_failed(op, kiln_import_spend(op->import, 1))) break;
    const int64_t id = number_in(op, entry, "external_port_id", -1);
    const tie t = {
        entry, id < 0 ? -1 : port_of(op, id, is_input),
        inner_layer(op, body, entry, "internal_layer_id", is_input ? "Parameter" : "Result")};
    KILN_APPEND(op->import->scratch, list.items, list.count, t);
  }
  return op->status ? (ties){0} : list;
}

static bool convert_body(kiln_lowering *op, const kiln_ov_network *body) {
  kiln_ov_weights *weights = ((kiln_ov_site *)op->source)->weights;
  return !op->status && !kiln_failed(op, kiln_ov_convert(op->import, op->graph, weights, body));
}

/* ---- If ---- */

static void build_branch(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  const kiln_node *node = user;
  const kiln_ov_network *body = kiln_ov_layer_of(op)->bodies[!holds];
  const char *map = holds ? "then_port_map" : "else_port_map";
  const ties inputs = read_ties(op, body, map, true), outputs = read_ties(op, body, map, false);
  for (size_t i = 0; i < inputs.count; i++)
    if (inputs.items[i].port >= 0)
      inputs.items[i].inner->bound = node->inputs[inputs.items[i].port];
  if (!convert_body(op, body)) return;
  for (int i = 0; i < node->output_count; i++) results[i] = NULL;
  for (size_t i = 0; i < outputs.count; i++)
    if (outputs.items[i].port >= 0)
      results[outputs.items[i].port] = kiln_ov_result(outputs.items[i].inner);
  for (int i = 0; i < node->output_count; i++)
    if (!results[i]) kiln_failed(op, kiln_invalid("<%s> leaves out output %d", map, i));
}

static void lower_if(kiln_lowering *op) {
  kiln_node node = op->node;
  kiln_build_if(op, IN(0), build_branch, &node, node.outputs, node.output_count);
}

/* ---- Loops ---- */

typedef struct back_edge {
  const kiln_ov_layer *from;
  kiln_ov_layer *to;
} back_edge;

typedef struct looping {
  const kiln_ov_network *body;
  kiln_value **operands;
  ties inputs, outputs;
  back_edge *edges;
  size_t edge_count;
  const kiln_ov_layer **stacked; /* the Results that each iteration adds to an output */
  size_t stacked_count;
} looping;

/* How an input is cut, or an output is joined. Bounds lie between items, and -1 is the end. */
typedef struct slicing {
  int64_t axis, start, end, size;
  bool backwards;
} slicing;

static bool is_sliced(const tie *t) { return kiln_xml_attribute(t->element, "axis"); }

static slicing slicing_of(kiln_lowering *op, const tie *t) {
  const int64_t stride = number_in(op, t->element, "stride", 1);
  const slicing s = {number_in(op, t->element, "axis", 0), number_in(op, t->element, "start", 0),
                     number_in(op, t->element, "end", -1),
                     number_in(op, t->element, "part_size", 1), stride < 0};
  kiln_ov_refuse(op, s.size < 1 || (stride != s.size && stride != -s.size),
                 "a stride other than the part's size");
  return s;
}

static kiln_value *bound_of(kiln_lowering *op, kiln_value *x, const slicing *s, int64_t bound) {
  if (bound >= 0) return INTS(op, bound);
  return BUILD(op, "Add", kiln_build_size(op, x, kiln_ov_axis(op, x, s->axis)),
               INTS(op, bound + 1));
}

static kiln_value *part_count(kiln_lowering *op, kiln_value *x, const slicing *s) {
  kiln_value *start = bound_of(op, x, s, s->start), *end = bound_of(op, x, s, s->end);
  kiln_value *span = s->backwards ? BUILD(op, "Sub", start, end) : BUILD(op, "Sub", end, start);
  return BUILD(op, "Div", span, INTS(op, s->size));
}

/* A Gather's shape does not depend on the iteration, as that of a Slice would. */
static kiln_value *part_of(kiln_lowering *op, kiln_value *x, const slicing *s,
                           kiln_value *iteration) {
  kiln_value *size = INTS(op, s->size), *first = bound_of(op, x, s, s->start);
  kiln_value *passed = BUILD(op, "Mul", iteration, size);
  first = s->backwards ? BUILD(op, "Sub", BUILD(op, "Sub", first, size), passed)
                       : BUILD(op, "Add", first, passed);
  return BUILD_WITH(op, "Gather", ATTRS(AS_INT("axis", s->axis), AS_INT("wraps", 0)), x,
                    BUILD(op, "Add", first, kiln_build_count_up(op, size)));
}

/* In the type and rank that the body declares. */
static kiln_value *counter_for(kiln_lowering *op, const kiln_ov_layer *parameter,
                               kiln_value *iteration) {
  const kiln_xml *data = kiln_xml_child(parameter->element, "data");
  const char *shape = kiln_xml_attribute(data, "shape");
  if (shape && kiln_is(shape, "1")) iteration = kiln_build_index_list(op, iteration);
  const kiln_type type = kiln_ov_type_named(kiln_xml_attribute(data, "element_type"));
  return type == KILN_UNDEFINED ? iteration : kiln_build_cast(op, iteration, type);
}

static void build_body(kiln_lowering *op, void *user, kiln_value *iteration,
                       kiln_value *const *carried, kiln_value **results) {
  const looping *l = user;
  for (size_t i = 0; i < l->inputs.count; i++) {
    const tie *t = &l->inputs.items[i];
    const slicing s = slicing_of(op, t);
    t->inner->bound = t->port < 0    ? counter_for(op, t->inner, iteration)
                      : is_sliced(t) ? part_of(op, l->operands[t->port], &s, iteration)
                                     : l->operands[t->port];
  }
  for (size_t i = 0; i < l->edge_count; i++) l->edges[i].to->bound = carried[i];
  if (!convert_body(op, l->body)) return;
  results[0] = NULL;
  for (size_t i = 0; i < l->outputs.count; i++)
    if (kiln_xml_attribute(l->outputs.items[i].element, "purpose"))
      results[0] = kiln_ov_result(l->outputs.items[i].inner);
  for (size_t i = 0; i < l->edge_count; i++) *++results = kiln_ov_result(l->edges[i].from);
  for (size_t i = 0; i < l->stacked_count; i++) *++results = kiln_ov_result(l->stacked[i]);
}

/* From [iterations, ...] to the parts side by side. */
static kiln_value *join_parts(kiln_lowering *op, kiln_value *stack, const slicing *s) {
  const int inner =
      kiln_ov_axis(op, stack, s->axis < 0 ? s->axis : KILN_MIN(s->axis, KILN_MAX_RANK) + 1);
  if (inner == 0) kiln_failed(op, kiln_invalid("the port map's axis is out of range"));
  if (op->status) return stack;
  if (s->backwards) stack = kiln_build_reversed(op, stack, 0);
  stack = kiln_ov_move_axis(op, stack, 0, inner - 1);
  return RESHAPE(
      op, stack, BUILD_WITH(op, "Shape", INT_ATTR("end", inner - 1), stack),
      BUILD(op, "Mul", kiln_build_size(op, stack, inner - 1), kiln_build_size(op, stack, inner)),
      BUILD_WITH(op, "Shape", INT_ATTR("start", inner + 1), stack));
}

/* Reads the back edges, and returns their first values. `by_result` gets each of those. */
static kiln_value **read_back_edges(kiln_lowering *op, looping *l, kiln_map *by_result) {
  kiln_arena *scratch = op->import->scratch;
  kiln_map first_values = {scratch};
  for (size_t i = 0; i < l->inputs.count; i++)
    if (l->inputs.items[i].port >= 0)
      kiln_remember(&first_values, l->inputs.items[i].inner, IN(l->inputs.items[i].port));
  const kiln_xml *edges = kiln_xml_child(kiln_ov_layer_of(op)->element, "back_edges");
  KILN_XML_EACH(edge, edges, "edge") {
    if (kiln_failed(op, kiln_import_spend(op->import, 1))) break;
    const back_edge e = {inner_layer(op, l->body, edge, "from-layer", "Result"),
                         inner_layer(op, l->body, edge, "to-layer", "Parameter")};
    KILN_APPEND(scratch, l->edges, l->edge_count, e);
  }
  kiln_value **initial = KILN_NEW(scratch, kiln_value *, l->edge_count);
  for (size_t i = 0; i < l->edge_count; i++) {
    initial[i] = kiln_recall(&first_values, l->edges[i].to);
    if (!initial[i])
      kiln_failed(op, kiln_invalid("a back edge has no first value in the port map"));
    kiln_remember(by_result, l->edges[i].from, &initial[i]);
  }
  return initial;
}

/* An output is a carried value if it can be. Any other is stacked, and then joined or cut. */
static void iterate(kiln_lowering *op, kiln_value *trip_count, kiln_value *condition) {
  kiln_arena *scratch = op->import->scratch;
  const kiln_ov_network *body = kiln_ov_layer_of(op)->bodies[0];
  looping l = {body, op->node.inputs, read_ties(op, body, "port_map", true),
               read_ties(op, body, "port_map", false)};
  kiln_map by_result = {scratch};
  kiln_value **initial = read_back_edges(op, &l, &by_result);
  size_t *places = KILN_NEW(scratch, size_t, l.outputs.count);
  for (size_t i = 0; i < l.outputs.count; i++) {
    const tie *t = &l.outputs.items[i];
    kiln_value **carried = is_sliced(t) ? NULL : kiln_recall(&by_result, t->inner);
    places[i] = carried ? (size_t)(carried - initial) : l.edge_count + l.stacked_count;
    if (!carried && t->port >= 0) KILN_APPEND(scratch, l.stacked, l.stacked_count, t->inner);
  }
  for (size_t i = 0; i < l.inputs.count; i++) {
    const tie *t = &l.inputs.items[i];
    if (!is_sliced(t) || t->port < 0) continue;
    const slicing s = slicing_of(op, t);
    kiln_value *parts = part_count(op, IN(t->port), &s);
    trip_count = trip_count ? BUILD(op, "Min", trip_count, parts) : parts;
  }
  if (!trip_count && !condition) kiln_failed(op, kiln_invalid("expected an input that is sliced"));
  if (op->status) return;

  kiln_value **results = KILN_NEW(scratch, kiln_value *, l.edge_count + l.stacked_count);
  kiln_build_loop(op,
                  &(kiln_loop){trip_count, condition, initial, (int)l.edge_count,
                               (int)l.stacked_count, build_body, &l},
                  results);
  for (size_t i = 0; i < l.outputs.count && !op->status; i++) {
    const tie *t = &l.outputs.items[i];
    if (t->port < 0) continue;
    const slicing s = slicing_of(op, t);
    kiln_value *y = results[places[i]], *last = kiln_graph_add_scalar(op->graph, KILN_INT64, -1);
    OUT(t->port) = is_sliced(t)               ? join_parts(op, y, &s)
                   : places[i] < l.edge_count ? y
                                              : BUILD(op, "Gather", y, last);
  }
}

/* A trip count of -1 sets no limit. */
static void lower_loop(kiln_lowering *op) {
  kiln_value *count = kiln_build_index_list(op, IN(0));
  count = BUILD(op, "Where", BUILD(op, "Less", count, INTS(op, 0)), INTS(op, INT64_MAX), count);
  int64_t known;
  const bool endless = kiln_fact_ints(&count->fact, &known, 1) == 1 && known == INT64_MAX;
  iterate(op, endless ? NULL : count, IN(1));
}

static void lower_tensor_iterator(kiln_lowering *op) { iterate(op, NULL, NULL); }

const kiln_ov_operator kiln_ov_control_operators[] = {
    {"If", 1, KILN_VARIADIC, lower_if, "If"},
    {"Loop", 2, KILN_VARIADIC, lower_loop, "Loop"},
    {"TensorIterator", 1, KILN_VARIADIC, lower_tensor_iterator, "Loop"},
    {0},
};
