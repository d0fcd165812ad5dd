#include "import/lower/composite.h"

/* clang-format off */
const kiln_composite *const kiln_composites[] = {
    kiln_attention_composites,
    kiln_basic_composites,
    kiln_einsum_composites,
    kiln_floor_composites,
    kiln_image_composites,
    kiln_loss_composites,
    kiln_patch_composites,
    kiln_optional_composites,
    kiln_picking_composites,
    kiln_quantized_composites,
    kiln_recurrent_composites,
    kiln_roll_composites,
    kiln_sequence_composites,
    kiln_signal_composites,
    kiln_space_batch_composites,
    kiln_state_composites,
    NULL,
};
/* clang-format on */

const kiln_composite *kiln_composite_find(const kiln_composite *const *tables, const char *type) {
  for (; *tables; tables++)
    for (const kiln_composite *entry = *tables; entry->lower; entry++)
      if (kiln_is(entry->signature.name, type)) return entry;
  return NULL;
}

void kiln_expect_tensors(kiln_lowering *op, kiln_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (values[i] && !kiln_fact_is_tensor(&values[i]->fact))
      kiln_failed(op, kiln_invalid("input %d is %s; expected a tensor", i,
                                   values[i]->fact.is_sequence ? "a sequence" : "an optional"));
}

void kiln_composite_lower(kiln_lowering *op, const kiln_composite *composite) {
  kiln_node *node = &op->node;
  node->op = &composite->signature;
  if (!composite->takes_sequences) kiln_expect_tensors(op, node->inputs, node->input_count);
  if (!op->status) op->status = kiln_node_check(node);
  if (!op->status) composite->lower(op);
}
