/* Arithmetic on a large table is done on the rows that are picked. Folding it would copy the table,
 * and widening would double it, so this pass comes before any folding. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

enum { LARGE_ELEMENTS = 1 << 22, MAX_CHAIN = 6, MAX_OPERANDS = 3 };

static bool works_on_rows(const kiln_node *node) {
  return node && node->op->flags & KILN_OP_ELEMENTWISE && node->input_count <= MAX_OPERANDS &&
         node->output_count == 1;
}

static bool is_large_table(const kiln_value *value, int depth) {
  if (kiln_value_is_constant(value)) return kiln_element_count(value) >= LARGE_ELEMENTS;
  if (!value || depth == MAX_CHAIN || !works_on_rows(value->producer)) return false;
  for (int i = 0; i < value->producer->input_count; i++)
    if (is_large_table(value->producer->inputs[i], depth + 1)) return true;
  return false;
}

/* NULL unless the node picks rows of its input 0. */
static kiln_value *picks_of(const kiln_node *node) {
  if (!node) return NULL;
  if (node->op == &kiln_op_gather) return kiln_attr_int(node, "axis", 0) ? NULL : node->inputs[1];
  kiln_value *picks = kiln_node_input(node, KILN_SEGMENT_INDICES);
  return node->op == &kiln_op_segment_reduce && picks && kiln_rank(picks) == 1 ? picks : NULL;
}

static bool pick_first(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *table = node->inputs[0], *picks = picks_of(node);
  const kiln_node *step = table->producer;
  if (!picks || kiln_rank(picks) == 0 || !step || !is_large_table(table, 0) ||
      kiln_dim_is(kiln_size(table, 0), 1))
    return false;
  /* Any other reader needs the whole of it anyway. */
  for (const kiln_use *use = table->uses; use; use = use->next)
    if (use->index != 0 || !picks_of(use->node)) return false;

  const bool is_gather = node->op == &kiln_op_gather;
  kiln_value *operands[MAX_OPERANDS];
  for (int i = 0; i < step->input_count; i++) {
    kiln_value *x = operands[i] = step->inputs[i];
    if (!x || kiln_rank(x) != kiln_rank(table) || kiln_dim_is(kiln_size(x, 0), 1)) continue;
    kiln_node *gather = KILN_BEGIN(rw, &kiln_op_gather, x, picks);
    kiln_attr_set_int(gather, "wraps", kiln_attr_int(node, "wraps", is_gather));
    operands[i] = kiln_finish(rw, gather);
  }
  kiln_value *rows = kiln_emit_like(rw, step, operands);
  if (is_gather) return kiln_replace(rw, node->outputs[0], rows);
  kiln_rewire(rw, node, KILN_SEGMENT_DATA, rows);
  return kiln_rewire(rw, node, KILN_SEGMENT_INDICES, NULL);
}

const kiln_rule kiln_large_table_rules[] = {
    {"Gather rows first", &kiln_op_gather, pick_first},
    {"pick a bag's rows first", &kiln_op_segment_reduce, pick_first},
    {0},
};
