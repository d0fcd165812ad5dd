/* An optional that is known to be present is just its element. */
#include "import/lower/composite.h"

static void lower_has_element(kiln_lowering *op) {
  kiln_value *x = kiln_node_input(&op->node, 0);
  if (x && x->fact.is_optional)
    kiln_build_node(op, &kiln_op_optional_has_element, NULL, &x, 1, op->node.outputs, 1);
  else
    op->node.outputs[0] = kiln_graph_add_scalar(op->graph, KILN_BOOL, x != NULL);
}

static void lower_get_element(kiln_lowering *op) {
  kiln_value *x = op->node.outputs[0] = op->node.inputs[0];
  if (x->fact.is_optional)
    kiln_build_node(op, &kiln_op_optional_get_element, NULL, &x, 1, op->node.outputs, 1);
}

const kiln_composite kiln_optional_composites[] = {
    {{"OptionalGetElement", 1, 1},
     lower_get_element,
     "OptionalGetElement",
     .takes_sequences = true},
    {{"OptionalHasElement", 0, 1},
     lower_has_element,
     "OptionalHasElement",
     .takes_sequences = true},
    {{0}},
};
