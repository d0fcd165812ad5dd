/* Walks back from the outputs. A tensor of [batch, length, ...] is read only at live tokens if each
 * reader picks fixed tokens, weighs or masks them, or works on each token by itself and is read
 * only so in its turn. Which tokens those are is left to each run. */
#include "passes/emit.h"
#include "passes/padding.h"

enum { KEYS = 1, VALUES = 2, MASK = 3 };

static bool has_tokens(const kiln_padding *p, const kiln_value *x) {
  return x && kiln_rank(x) > 2 && kiln_dim_equal(kiln_size(x, 0), p->sizes[0]) &&
         kiln_dim_equal(kiln_size(x, 1), p->sizes[1]);
}

static bool is_early(const kiln_padding *p, const kiln_value *x) {
  return x && p->stages[x->id] == KILN_STAGE_EARLY && kiln_shape_evaluable(kiln_shape_in(x));
}

static bool is_masked_attention(const kiln_padding *p, const kiln_node *node) {
  return node->op == &kiln_op_attention && is_early(p, kiln_node_input(node, MASK)) &&
         kiln_rank(node->inputs[MASK]) == 4 && kiln_rank(node->inputs[KEYS]) == 3 &&
         kiln_rank(node->inputs[VALUES]) == 3;
}

static bool operands_line_up(const kiln_padding *p, const kiln_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *x = node->inputs[i];
    if (!x) continue;
    if (x->fact.type == KILN_STRING || !kiln_shape_evaluable(kiln_shape_in(x))) return false;
    const kiln_shape shape = kiln_shape_padded(kiln_shape_in(x), kiln_rank(node->outputs[0]));
    for (int axis = 0; axis < 2; axis++)
      if (!kiln_dim_is(shape.dims[axis], 1) && !kiln_dim_equal(shape.dims[axis], p->sizes[axis]))
        return false;
  }
  return true;
}

static bool has_fixed_token_shape(const kiln_value *x) {
  for (int axis = 2; axis < kiln_rank(x); axis++)
    if (!kiln_dim_known(kiln_size(x, axis)) || kiln_dim_is(kiln_size(x, axis), 0)) return false;
  return true;
}

static bool works_within_tokens(const kiln_padding *p, const kiln_node *node) {
  const kiln_value *y = node->outputs[0];
  kiln_cut cut;
  if (kiln_is_norm(node) && kiln_axis_of(y, kiln_attr_int(node, "axis", -1)) < 2) return false;
  if (kiln_broadcasts(node)) return operands_line_up(p, node);
  if (!has_tokens(p, kiln_node_input(node, 0))) return false;
  if (node->op == &kiln_op_attention)
    return is_masked_attention(p, node) && has_tokens(p, node->inputs[KEYS]) &&
           has_tokens(p, node->inputs[VALUES]);
  if (kiln_is_projection(node)) {
    const kiln_value *residual = kiln_node_input(node, KILN_RESIDUAL_INPUT);
    return !residual || has_tokens(p, residual);
  }
  if (node->op == &kiln_op_reshape) return has_fixed_token_shape(y);
  if (node->op != &kiln_op_concat) return kiln_match_cut(node, 0, &cut) && cut.axis >= 2;
  for (int i = 1; i < node->input_count; i++)
    if (!has_tokens(p, node->inputs[i])) return false;
  return kiln_axis_of(y, kiln_attr_int(node, "axis", 0)) >= 2;
}

bool kiln_may_pack(const kiln_padding *p, const kiln_node *node) {
  for (int i = 0; i < node->output_count; i++)
    if (!p->live_only[node->outputs[i]->id]) return false;
  return works_within_tokens(p, node);
}

bool kiln_varies_with_token(const kiln_padding *p, const kiln_node *node, int index) {
  const kiln_value *x = node->inputs[index];
  if (node->op == &kiln_op_attention) return index < MASK;
  if (!x || !kiln_broadcasts(node)) return has_tokens(p, x);
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(x), kiln_rank(node->outputs[0]));
  return !kiln_dim_is(shape.dims[0], 1) || !kiln_dim_is(shape.dims[1], 1);
}

/* `weights`, short of any Expand, if it has one number for each token on `axis` of `rank`. */
static kiln_reading weighed_by(const kiln_padding *p, kiln_value *weights, int rank, int axis) {
  if (kiln_made_by(weights, &kiln_op_expand)) weights = weights->producer->inputs[0];
  if (!is_early(p, weights) || kiln_rank(weights) > rank) return (kiln_reading){KILN_READS_ALL};
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(weights), rank);
  for (int i = 1; i < rank; i++)
    if (kiln_dim_is(shape.dims[i], 1) == (i == axis)) return (kiln_reading){KILN_READS_ALL};
  return (kiln_reading){KILN_READS_WEIGHTED, weights, rank, axis};
}

kiln_reading kiln_reading_of(const kiln_padding *p, const kiln_use *use) {
  const kiln_node *node = use->node;
  kiln_reading reading = {KILN_READS_ALL};
  if (!node) return (kiln_reading){KILN_READS_IF_WANTED};
  const int rank = kiln_rank(node->inputs[use->index]);
  const bool keeps_rank = kiln_rank(node->outputs[0]) == rank;
  if (kiln_may_pack(p, node) && kiln_varies_with_token(p, node, use->index))
    return (kiln_reading){KILN_READS_ALIKE};
  if (is_masked_attention(p, node) && (use->index == KEYS || use->index == VALUES))
    return (kiln_reading){KILN_READS_VISIBLE, node->inputs[MASK]};
  if (node->op == &kiln_op_mul && keeps_rank)
    return weighed_by(p, node->inputs[!use->index], rank, 1);
  if (node->op == &kiln_op_matmul && keeps_rank && use->index == 1 && rank == 3 &&
      !kiln_attr_int(node, "transB", 0))
    return weighed_by(p, node->inputs[0], rank, 2);
  if (node->op == &kiln_op_where && keeps_rank) {
    reading = weighed_by(p, node->inputs[0], rank, 1);
    if (reading.by && use->index == 2) reading.kind = KILN_READS_UNLESS;
  } else if (use->index == 0 && node->output_count == 1 &&
             (kiln_match_cut(node, 0, &reading.cut) ||
              kiln_match_slice_bounds(node, &reading.cut)) &&
             reading.cut.axis == 1) {
    reading.kind = KILN_READS_CUT;
  }
  return reading;
}

static bool is_live_only(const kiln_padding *p, const kiln_value *x) {
  if (!kiln_is_f32(x) || !has_tokens(p, x)) return false;
  unsigned kinds = 0;
  for (const kiln_use *use = x->uses; use; use = use->next)
    kinds |= 1u << kiln_reading_of(p, use).kind;
  if (kinds & 1u << KILN_READS_ALL) return false;
  if (!(kinds & 1u << KILN_READS_IF_WANTED)) return true;
  /* An output is worth packing only for the runs that want just what is pooled from it. */
  kinds &= ~(1u << KILN_READS_IF_WANTED);
  return kinds && !(kinds & (1u << KILN_READS_ALIKE | 1u << KILN_READS_VISIBLE));
}

static kiln_stage stage_of(const kiln_padding *p, const kiln_node *node) {
  if (node->op == &kiln_op_attention || kiln_is_projection(node)) return KILN_STAGE_LATE;
  kiln_stage stage = KILN_STAGE_FIXED;
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i]) stage = KILN_MAX(stage, p->stages[node->inputs[i]->id]);
  return stage;
}

bool kiln_find_padding(const kiln_graph *graph, kiln_padding *p) {
  p->stages = KILN_NEW(graph->arena, kiln_stage, graph->value_count);
  for (size_t i = 0; i < graph->input_count; i++)
    p->stages[graph->inputs[i].value->id] = KILN_STAGE_EARLY;
  const kiln_value *keys = NULL;
  for (const kiln_node *node = graph->first; node; node = node->next) {
    for (int i = 0; i < node->output_count; i++)
      p->stages[node->outputs[i]->id] = stage_of(p, node);
    if (is_masked_attention(p, node)) keys = node->inputs[KEYS];
  }
  if (!keys || !kiln_shape_evaluable(kiln_shape_in(keys)) || kiln_dim_is(kiln_size(keys, 1), 1))
    return false;
  p->sizes[0] = kiln_size(keys, 0);
  p->sizes[1] = kiln_size(keys, 1);
  p->live_only = KILN_NEW(graph->arena, bool, graph->value_count);
  for (const kiln_node *node = graph->last; node; node = node->previous)
    for (int i = 0; i < node->output_count; i++)
      p->live_only[node->outputs[i]->id] = is_live_only(p, node->outputs[i]);
  return true;
}
