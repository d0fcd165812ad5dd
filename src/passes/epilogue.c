/* What follows a product is done while its tile is still in registers. */
#include <math.h>
#include <string.h>

#include "ops/activation.h"
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

/* How far back to look for the later of two products. Either is right, so this only bounds time. */
enum { MAX_LOOK_BACK = 64 };

/* Whether only one node reads `value`, a product to which more can be added. */
static bool is_open_product(const kiln_value *value) {
  const kiln_node *node = value->producer;
  if (!node || value->use_count != 1 || !kiln_is_f32(value) || !kiln_is_plain(node) ||
      kiln_node_input(node, KILN_RESIDUAL_INPUT)) {
    return false;
  }
  return node->op == &kiln_op_conv ||
         (node->op == &kiln_op_matmul && kiln_rank(node->inputs[0]) > 1 &&
          kiln_rank(node->inputs[1]) > 1);
}

static kiln_value *scaled_weights(kiln_rewriter *rw, const kiln_node *matmul,
                                  const kiln_value *constant) {
  const kiln_value *weights = matmul->inputs[1];
  const float *from = kiln_constant_floats(weights), *scales = kiln_constant_floats(constant);
  float *to;
  kiln_value *scaled = kiln_new_floats(rw, kiln_shape_in(weights), &to);
  if (!scaled) return NULL;
  const size_t step = kiln_element_count(constant) > 1,
               by_row = !!kiln_attr_int(matmul, "transB", 0);
  const size_t row_step = step * by_row, column_step = step * !by_row;
  const size_t rows = (size_t)kiln_size(weights, 0).value;
  const size_t columns = (size_t)kiln_size(weights, 1).value;
  for (size_t i = 0; i < rows; i++, from += columns, to += columns, scales += row_step) {
    for (size_t j = 0; j < columns; j++) to[j] = from[j] * scales[j * column_step];
  }
  return scaled;
}

static bool all_finite(const kiln_value *constant) {
  const float *values = kiln_constant_floats(constant);
  for (size_t i = 0; values && i < kiln_element_count(constant); i++) {
    if (!isfinite(values[i])) return false;
  }
  return values != NULL;
}

static bool scale_projection(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *y = node->inputs[0], *constant = node->inputs[1];
  kiln_node *matmul = y->producer;
  if (!is_open_product(y) || !kiln_is_projection(matmul) || !kiln_is_plain(node) ||
      !kiln_constant_floats(matmul->inputs[1]) || matmul->inputs[1]->use_count != 1 ||
      !all_finite(constant) || !kiln_runs_along(constant, y, kiln_rank(y) - 1)) {
    return false;
  }
  kiln_value *weights = scaled_weights(rw, matmul, constant);
  if (!weights) return false;
  kiln_value *bias = kiln_node_input(matmul, KILN_BIAS_INPUT);
  if (bias) {
    kiln_value *row = kiln_emit_row(rw, constant, kiln_size(y, -1));
    bias = KILN_EMIT(rw, &kiln_op_mul, bias, row);
    kiln_node_move(matmul, node);
    kiln_rewire(rw, matmul, KILN_BIAS_INPUT, bias);
  }
  kiln_rewire(rw, matmul, 1, weights);
  return kiln_replace(rw, node->outputs[0], y);
}

/* Which input of `node` is made last. */
static int later_input(const kiln_node *node) {
  const kiln_node *earlier = node->previous;
  for (int i = 0; earlier && i < MAX_LOOK_BACK; i++, earlier = earlier->previous) {
    if (earlier == node->inputs[0]->producer) return 0;
    if (earlier == node->inputs[1]->producer) return 1;
  }
  return 0;
}

static bool add_residual(kiln_rewriter *rw, kiln_node *node) {
  const bool open[2] = {is_open_product(node->inputs[0]), is_open_product(node->inputs[1])};
  if ((!open[0] && !open[1]) || !kiln_same_shape(node->inputs[0], node->inputs[1])) return false;
  const int side = open[0] && open[1] ? later_input(node) : open[1];
  kiln_node *product = node->inputs[side]->producer;
  kiln_node_move(product, node);
  kiln_node_set_input(product, KILN_RESIDUAL_INPUT, node->inputs[!side]);
  if (!kiln_is_plain(node)) kiln_set_fused_activation(product, kiln_fused_activation(node));
  return kiln_replace(rw, node->outputs[0], kiln_finish(rw, product));
}

static bool takes_activation(const kiln_op *op) {
  for (const kiln_attr_spec *spec = op->attrs; spec && spec->name; spec++) {
    if (!strcmp(spec->name, "activation")) return true;
  }
  return false;
}

static bool fuse_activation(kiln_rewriter *rw, kiln_node *node) {
  kiln_activation activation;
  if (!node->input_count || !kiln_node_is_activation(node, &activation)) return false;
  const kiln_value *x = node->inputs[0];
  while (x->use_count == 1 && kiln_is_movement(x->producer)) x = x->producer->inputs[0];
  if (!x->producer || x->use_count != 1 || !takes_activation(x->producer->op) ||
      !kiln_is_plain(x->producer)) {
    return false;
  }
  kiln_set_fused_activation(x->producer, activation);
  kiln_node_absorb(x->producer, node);
  return kiln_replace(rw, node->outputs[0], node->inputs[0]);
}

const kiln_rule kiln_epilogue_rules[] = {
    {"scale of a projection", &kiln_op_mul, scale_projection},
    {"residual", &kiln_op_add, add_residual},
    {"activation", NULL, fuse_activation},
    {0},
};
