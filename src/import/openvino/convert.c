/* The walk over a network's layers. */
#include <strings.h>

#include "import/openvino/layer.h"

static void lower_parameter(kiln_lowering *op) {
  OUT(0) = kiln_ov_layer_of(op)->bound;
  if (!OUT(0)) kiln_failed(op, kiln_invalid("the port map gives it no value"));
}

static void lower_identity(kiln_lowering *op) { OUT(0) = IN(0); }

static const kiln_ov_operator BASIC[] = {
    {"Const", 0, 0, kiln_ov_lower_constant, ""},
    {"Identity", 1, 1, lower_identity, ""},
    {"Parameter", 0, 0, lower_parameter, ""},
    {"Result", 1, 1, lower_identity, ""},
    {0},
};

static const kiln_ov_operator *const TABLES[] = {
    BASIC,
    kiln_ov_math_operators,
    kiln_ov_shape_operators,
    kiln_ov_indexing_operators,
    kiln_ov_window_operators,
    kiln_ov_product_operators,
    kiln_ov_normalizing_operators,
    kiln_ov_sampling_operators,
    kiln_ov_recurrent_operators,
    kiln_ov_control_operators,
    kiln_ov_detection_operators,
};

/* Writers disagree on case, as in ReLU and Relu. */
const kiln_ov_operator *kiln_ov_find_operator(const char *type) {
  for (size_t i = 0; i < KILN_COUNT(TABLES); i++)
    for (const kiln_ov_operator *entry = TABLES[i]; entry->type; entry++)
      if (strcasecmp(entry->type, type) == 0) return entry;
  return NULL;
}

void kiln_ov_list_operators(kiln_operator_visitor *visit, void *context) {
  for (size_t i = 0; i < KILN_COUNT(TABLES); i++)
    for (const kiln_ov_operator *entry = TABLES[i]; entry->type; entry++)
      visit(context, entry->type, entry->runs_as);
}

static kiln_status *read_operands(kiln_lowering *op) {
  const kiln_ov_layer *layer = kiln_ov_layer_of(op);
  const int least = layer->implementation->min_inputs, most = layer->implementation->max_inputs;
  const int inputs = layer->input_count, outputs = layer->output_count;
  if (inputs < least || inputs > most)
    return kiln_invalid("has %d inputs; expected at %s %d", inputs,
                        inputs < least ? "least" : "most", inputs < least ? least : most);
  KILN_TRY(kiln_import_spend(op->import, 1 + (size_t)inputs + (size_t)outputs +
                                             kiln_name_cost(layer->name) * (size_t)outputs));
  kiln_arena *scratch = op->import->scratch;
  op->node.inputs = KILN_NEW(scratch, kiln_value *, (size_t)KILN_MAX(inputs, KILN_OV_OPERAND_ROOM));
  op->node.outputs =
      KILN_NEW(scratch, kiln_value *, (size_t)KILN_MAX(outputs, KILN_OV_OPERAND_ROOM));
  op->node.input_count = inputs;
  op->node.output_count = outputs;
  for (int i = 0; i < inputs; i++) IN(i) = layer->inputs[i].source->value;
  return NULL;
}

/* Nothing is inferred without a rank, but later layers need types: the file's word stands in. */
static kiln_type declared_type(const kiln_lowering *op, const kiln_ov_port *port) {
  const kiln_type type = kiln_ov_type_named(kiln_xml_attribute(port->element, "precision"));
  return type != KILN_UNDEFINED || !IN(0) ? type : IN(0)->fact.type;
}

static void keep_outputs(kiln_lowering *op, size_t first_new_id) {
  const kiln_ov_layer *layer = kiln_ov_layer_of(op);
  for (int i = 0; i < layer->output_count && !op->status; i++) {
    kiln_value *value = layer->outputs[i].value = OUT(i);
    if (!value && kiln_ov_wants(op, i))
      kiln_failed(op, kiln_unsupported("output %d is not supported", i));
    if (!value || value->id < first_new_id) continue;
    value->name = i ? kiln_arena_printf(op->graph->arena, "%s.%d", layer->name, i)
                    : kiln_arena_printf(op->graph->arena, "%s", layer->name);
    if (value->fact.type == KILN_UNDEFINED)
      value->fact.type = declared_type(op, &layer->outputs[i]);
  }
}

kiln_status *kiln_ov_convert(kiln_import *import, kiln_graph *graph, kiln_ov_weights *weights,
                             const kiln_ov_network *network) {
  for (size_t i = 0; i < network->layer_count; i++) {
    const kiln_ov_layer *layer = network->layers[i];
    const size_t first_new_id = graph->value_count;
    kiln_lowering op = kiln_lowering_of(import, graph, layer->name, layer->type);
    op.source = &(kiln_ov_site){weights, layer};
    if (!kiln_failed(&op, read_operands(&op))) layer->implementation->lower(&op);
    keep_outputs(&op, first_new_id);
    KILN_TRY(op.status);
  }
  return NULL;
}
