#include "import/openvino/network.h"

#include <stdio.h>

#include "import/openvino/layer.h"

enum { NEWEST_OPSET = 17 };

typedef struct reader {
  kiln_arena *arena;
  kiln_missing *missing;
  kiln_ov_network *network;
  kiln_map inputs, outputs; /* by layer and port id */
} reader;

kiln_ov_layer *kiln_ov_find_layer(const kiln_ov_network *network, const char *id) {
  return id ? kiln_name_get(&network->by_id, id) : NULL;
}

static kiln_status *required(const kiln_xml *element, const char *name, const char **out) {
  *out = kiln_xml_attribute(element, name);
  return *out ? NULL : kiln_invalid("a <%s> has no '%s'", element->name, name);
}

/* Ids are numbers, so a few characters tell them apart. */
static const char *port_key(kiln_arena *arena, const char *layer, const char *port) {
  return kiln_arena_printf(arena, "%.24s:%.24s", layer, port);
}

static kiln_status *read_ports(reader *r, kiln_ov_layer *layer, const char *id, const char *side,
                               kiln_map *by_key, kiln_ov_port **ports, int *count) {
  const kiln_xml *list = kiln_xml_child(layer->element, side);
  KILN_XML_EACH(element, list, "port")
    if (++*count > KILN_VARIADIC) return kiln_invalid("it has more than %d ports", KILN_VARIADIC);
  kiln_ov_port *port = *ports = KILN_NEW(r->arena, kiln_ov_port, (size_t)*count);
  KILN_XML_EACH(element, list, "port") {
    const char *port_id;
    KILN_TRY(required(element, "id", &port_id));
    *port = (kiln_ov_port){element, layer};
    kiln_name_put(by_key, port_key(r->arena, id, port_id), port++);
  }
  return NULL;
}

/* 0 for a set that Kiln does not know, in which an operator's meaning may be any. */
static int opset_of(const char *version) {
  /* The Model Optimizer wrote MVN, ROIPooling and ReorgYolo so before they joined opset 2. */
  if (kiln_is(version, "experimental")) return 2;
  for (int opset = 1; opset <= NEWEST_OPSET; opset++) {
    char name[24];
    snprintf(name, sizeof name, "opset%d", opset);
    if (kiln_is(version, name)) return opset;
  }
  return 0;
}

static kiln_status *read_bodies(reader *r, kiln_ov_layer *layer) {
  const bool branches = kiln_is(layer->type, "If");
  const char *const tags[] = {branches ? "then_body" : "body", "else_body"};
  for (int i = 0; i <= branches; i++) {
    const kiln_xml *body = kiln_xml_child(layer->element, tags[i]);
    if (body) KILN_TRY(kiln_ov_read_network(r->arena, body, r->missing, &layer->bodies[i]));
  }
  return NULL;
}

static kiln_status *read_layer(reader *r, kiln_ov_layer *layer) {
  kiln_ov_network *network = r->network;
  const char *id, *version;
  KILN_TRY(required(layer->element, "id", &id));
  KILN_TRY(required(layer->element, "type", &layer->type));
  KILN_TRY(required(layer->element, "version", &version));
  if (kiln_ov_find_layer(network, id)) return kiln_invalid("another layer also has the id %s", id);
  kiln_name_put(&network->by_id, id, layer);
  if (kiln_is(layer->type, "ReadValue") || kiln_is(layer->type, "Assign"))
    return kiln_unsupported(
        "stateful models (ReadValue and Assign) are not supported; export the model with its "
        "state as inputs and outputs, as `optimum-cli export openvino --disable-stateful` does");

  layer->opset = opset_of(version);
  layer->implementation = layer->opset ? kiln_ov_find_operator(layer->type) : NULL;
  if (!layer->implementation) kiln_missing_add(r->missing, version, layer->type);
  KILN_TRY(read_ports(r, layer, id, "input", &r->inputs, &layer->inputs, &layer->input_count));
  KILN_TRY(read_ports(r, layer, id, "output", &r->outputs, &layer->outputs, &layer->output_count));
  if (kiln_is(layer->type, "Parameter")) {
    if (layer->output_count != 1) return kiln_invalid("expected one output");
    KILN_APPEND(r->arena, network->parameters, network->parameter_count, layer);
  } else if (kiln_is(layer->type, "Result")) {
    if (layer->input_count != 1) return kiln_invalid("expected one input");
    KILN_APPEND(r->arena, network->results, network->result_count, layer);
  }
  return read_bodies(r, layer);
}

static kiln_status *find_port(const kiln_map *ports, const kiln_xml *edge, const char *layer_key,
                              const char *port_name, kiln_ov_port **out) {
  const char *layer, *port;
  KILN_TRY(required(edge, layer_key, &layer));
  KILN_TRY(required(edge, port_name, &port));
  *out = kiln_name_get(ports, port_key(ports->arena, layer, port));
  return *out ? NULL
              : kiln_invalid("an edge has %s %s and %s %s, but there is no such port", layer_key,
                             layer, port_name, port);
}

static kiln_status *read_edge(reader *r, const kiln_xml *edge) {
  kiln_ov_port *from, *to;
  KILN_TRY(find_port(&r->outputs, edge, "from-layer", "from-port", &from));
  KILN_TRY(find_port(&r->inputs, edge, "to-layer", "to-port", &to));
  if (to->source) return kiln_invalid("two edges lead to one port of layer '%s'", to->layer->name);
  to->source = from;
  from->reader = to->layer;
  return NULL;
}

/* Appends each layer after those that it reads. A file that is in order keeps its order. */
static kiln_status *sort_layers(kiln_arena *arena, kiln_ov_network *network,
                                kiln_ov_layer *const *layers, size_t count) {
  kiln_ov_layer **stack = KILN_NEW(arena, kiln_ov_layer *, count);
  network->layers = KILN_NEW(arena, kiln_ov_layer *, count);
  for (size_t i = 0; i < count; i++) {
    size_t depth = 0;
    if (!layers[i]->sorted) stack[depth++] = layers[i];
    while (depth > 0) {
      kiln_ov_layer *layer = stack[depth - 1];
      layer->sorting = true;
      if (layer->sorted_inputs == layer->input_count) {
        layer->sorted = true;
        network->layers[network->layer_count++] = stack[--depth];
        continue;
      }
      const kiln_ov_port *source = layer->inputs[layer->sorted_inputs++].source;
      if (!source)
        return kiln_invalid("no edge leads to input %d of layer '%s'", layer->sorted_inputs - 1,
                            layer->name);
      if (source->layer->sorted) continue;
      if (source->layer->sorting)
        return kiln_invalid("layer '%s' depends on its own output", source->layer->name);
      stack[depth++] = source->layer;
    }
  }
  return NULL;
}

kiln_status *kiln_ov_read_network(kiln_arena *arena, const kiln_xml *element, kiln_missing *missing,
                                  kiln_ov_network **out) {
  kiln_ov_network *network = *out = KILN_NEW(arena, kiln_ov_network, 1);
  *network = (kiln_ov_network){element, .by_id.arena = arena};
  reader r = {arena, missing, network, {arena}, {arena}};
  kiln_ov_layer **layers = NULL;
  size_t count = 0;
  KILN_XML_EACH(child, kiln_xml_child(element, "layers"), "layer") {
    kiln_ov_layer *layer = KILN_NEW(arena, kiln_ov_layer, 1);
    layer->element = child;
    KILN_TRY(required(child, "name", &layer->name));
    KILN_TRY_IN(read_layer(&r, layer), "layer '%s'", layer->name);
    KILN_APPEND(arena, layers, count, layer);
  }
  KILN_XML_EACH(edge, kiln_xml_child(element, "edges"), "edge") KILN_TRY(read_edge(&r, edge));
  return sort_layers(arena, network, layers, count);
}
