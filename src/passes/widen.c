/* Arithmetic on 16-bit floats is done in float32, which has the fusions and the tuned kernels.
 * Results are rounded only where they leave the graph, and by the model's own Casts.
 * The memo has the float32 twin of each 16-bit value that has one. */
#include "ops/plugin/custom.h"
#include "passes/emit.h"
#include "passes/rules.h"

static bool is_narrow(const kiln_value *value) {
  return value && (value->fact.type == KILN_FLOAT16 || value->fact.type == KILN_BFLOAT16);
}

static kiln_value *twin_of(const kiln_rewriter *rw, const kiln_value *value) {
  return kiln_map_get(&rw->memo, &value->id, sizeof value->id);
}

/* Such a node is as quick on 16 bits, so a table of embeddings can keep its size. */
static bool only_moves(const kiln_op *op) {
#define ADDRESS(name) &kiln_op_##name,
  static const kiln_op *const movers[] = {&kiln_op_cast, KILN_TENSOR_OPS(ADDRESS)};
#undef ADDRESS
  for (size_t i = 0; i < KILN_COUNT(movers); i++) {
    if (op == movers[i]) return true;
  }
  return false;
}

static bool should_widen(const kiln_rewriter *rw, const kiln_node *node) {
  if (node->op == &kiln_op_bit_cast) return false; /* it reads the 16 bits themselves */
  if (kiln_op_is_custom(node->op)) return false;
  for (int i = 0; i < node->input_count; i++) {
    if (!is_narrow(node->inputs[i])) continue;
    const kiln_value *twin = twin_of(rw, node->inputs[i]);
    if (twin ? twin->producer != node : !only_moves(node->op)) return true;
  }
  return false;
}

static kiln_value *add_cast(kiln_rewriter *rw, kiln_node *before, kiln_value *x, kiln_type type) {
  const char *name =
      kiln_arena_printf(rw->graph->arena, "%s/%s", rw->node->name, kiln_type_name(type));
  kiln_node *cast = kiln_graph_add_node(rw->graph, before, &kiln_op_cast, name, &x, 1, 1);
  kiln_attr_set_int(cast, "to", type);
  return kiln_finish(rw, cast);
}

static bool widen(kiln_rewriter *rw, kiln_node *node) {
  if (!should_widen(rw, node)) return false;
  for (int i = 0; i < node->input_count; i++) {
    kiln_value *x = node->inputs[i];
    if (!is_narrow(x)) continue;
    kiln_value *twin = twin_of(rw, x);
    if (!twin) twin = add_cast(rw, node, x, KILN_FLOAT32);
    kiln_map_put(&rw->memo, &x->id, sizeof x->id, twin);
    kiln_rewire(rw, node, i, twin);
  }
  kiln_type *types = KILN_NEW(rw->graph->arena, kiln_type, (size_t)node->output_count);
  for (int i = 0; i < node->output_count; i++) types[i] = node->outputs[i]->fact.type;
  kiln_finish(rw, node);

  for (int i = 0; i < node->output_count && !rw->status; i++) {
    kiln_value *y = node->outputs[i];
    if (y->fact.type == types[i] || !y->use_count) continue;
    kiln_value *rounded = add_cast(rw, node->next, y, types[i]);
    kiln_value_replace(rw->graph, y, rounded);
    kiln_node_set_input(rounded->producer, 0, y);
    kiln_map_put(&rw->memo, &rounded->id, sizeof rounded->id, y);
  }
  return true;
}

/* float32 holds every byte exactly. */
static bool pool_bytes(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  if ((x->fact.type != KILN_UINT8 && x->fact.type != KILN_INT8) || node->output_count > 1)
    return false;
  kiln_value *one = kiln_graph_add_scalar(rw->graph, KILN_FLOAT32, 1);
  kiln_value *zero = kiln_graph_add_scalar(rw->graph, x->fact.type, 0);
  kiln_value *y = kiln_emit_on(rw, node, KILN_EMIT(rw, &kiln_op_dequantize, x, one, zero));
  return kiln_replace(rw, node->outputs[0], KILN_EMIT(rw, &kiln_op_quantize, y, one, zero));
}

const kiln_rule kiln_widening_rules[] = {
    {"pool bytes", &kiln_op_max_pool, pool_bytes},
    {"widen", NULL, widen},
    {0},
};
