#include "passes/convolution.h"

#include <math.h>
#include <string.h>

#include "ops/activation.h"
#include "ops/window.h"
#include "passes/emit.h"
#include "passes/match.h"

/* Whether a list attribute is absent, or holds nothing but `wanted`. */
static bool lists_only(const kiln_node *node, const char *name, int64_t wanted) {
  size_t count;
  const int64_t *values = kiln_attr_ints(node, name, &count);
  while (count > 0 && values[count - 1] == wanted) count--;
  return count == 0;
}

static bool pads_automatically(const kiln_node *node) {
  return strncmp(kiln_attr_string(node, "auto_pad", ""), "SAME", strlen("SAME")) == 0;
}

static bool is_unpadded(const kiln_node *node) {
  return !pads_automatically(node) && lists_only(node, "pads", 0);
}

/* ---- Pad ---- */

/* Reads a Pad that adds a constant around the spatial axes alone, as a window's `pads`. */
static bool match_border(const kiln_node *pad, int64_t *pads, double *fill) {
  const kiln_value *x = pad->inputs[0], *value = kiln_node_input(pad, 2);
  const kiln_value *axes = kiln_node_input(pad, 3);
  int64_t amounts[2 * KILN_MAX_RANK], listed[KILN_MAX_RANK];
  const int count = kiln_fact_ints(&pad->inputs[1]->fact, amounts, (int)KILN_COUNT(amounts)) / 2;
  *fill = 0;
  if (count < 1 || (axes && kiln_fact_ints(&axes->fact, listed, KILN_MAX_RANK) != count) ||
      strcmp(kiln_attr_string(pad, "mode", "constant"), "constant") != 0 ||
      (value && !kiln_constant_scalar(value, fill)))
    return false;
  for (int i = 0; i < 2 * count; i++) {
    const int axis = axes ? kiln_axis_of(x, listed[i % count]) : i % count;
    if (amounts[i] < 0 || amounts[i] > INT16_MAX || (axis < 2 && amounts[i])) return false;
    if (axis >= 2) pads[i / count * (kiln_rank(x) - 2) + axis - 2] = amounts[i];
  }
  return true;
}

/* Whether a MaxPool may pass over a border of `fill`: each window holds a pixel no smaller. */
static bool border_never_wins(const kiln_node *pool, const kiln_value *x, const int64_t *pads,
                              double fill) {
  size_t axes;
  const int64_t *kernel = kiln_attr_ints(pool, "kernel_shape", &axes);
  for (size_t i = 0; i < 2 * axes; i++)
    if (pads[i] >= kernel[i % axes]) return false;
  if (pool->output_count > 1 || !lists_only(pool, "dilations", 1)) return false;
  if (fill == -INFINITY) return true;
  kiln_activation before = {0};
  if (x->producer && !kiln_node_is_activation(x->producer, &before))
    before = kiln_fused_activation(x->producer);
  return before.kind == KILN_ACTIVATION_CLAMP && before.alpha >= fill && before.beta >= fill;
}

static bool absorb_pad(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *pad = kiln_made_by(node->inputs[0], &kiln_op_pad);
  int64_t pads[2 * KILN_MAX_SPATIAL] = {0};
  double fill;
  if (!pad || kiln_channels_last(node) || pads_automatically(node) ||
      kiln_attr_int(node, "ceil_mode", 0) || kiln_node_input(node, KILN_SCALE_INPUT) ||
      !match_border(pad, pads, &fill))
    return false;
  size_t count = 0;
  const bool valid = strcmp(kiln_attr_string(node, "auto_pad", ""), "VALID") == 0;
  const int64_t *own = valid ? NULL : kiln_attr_ints(node, "pads", &count);
  for (size_t i = 0; i < count; i++) {
    pads[i] += own[i];
    if (pads[i] > INT32_MAX) return false;
  }

  if (node->op == &kiln_op_max_pool ? !border_never_wins(node, pad->inputs[0], pads, fill)
                                    : fill != 0)
    return false;
  if (node->op == &kiln_op_average_pool) {
    if (!is_unpadded(node) && !kiln_attr_int(node, "count_include_pad", 0)) return false;
    kiln_attr_set_int(node, "count_include_pad", 1);
  }
  kiln_attr_remove(node, "auto_pad");
  kiln_attr_set_ints(node, "pads", pads, 2 * (size_t)(kiln_rank(node->inputs[0]) - 2));
  return kiln_rewire(rw, node, 0, pad->inputs[0]);
}

/* ---- Pointwise convolutions ---- */

static const kiln_activation relu = {KILN_ACTIVATION_CLAMP, 0, INFINITY};

static bool is_pointwise(const kiln_node *node) {
  if (!node || node->op != &kiln_op_conv || kiln_channels_last(node) ||
      kiln_attr_int(node, "group", 1) != 1 || !lists_only(node, "pads", 0) ||
      !kiln_constant_floats(node->inputs[1]))
    return false;
  for (int axis = 2; axis < kiln_rank(node->inputs[1]); axis++)
    if (!kiln_dim_is(kiln_size(node->inputs[1], axis), 1)) return false;
  return true;
}

/* A larger kernel would gain more from Winograd, which takes no prologue. */
static bool affine_as_prologue(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_node *affine = kiln_made_by(x, &kiln_op_affine);
  if (!affine || kiln_channels_last(affine)) return false;
  const kiln_activation activation = kiln_fused_activation(affine);
  const bool rectifies = activation.kind == relu.kind && activation.alpha == relu.alpha &&
                         activation.beta == relu.beta;
  if (!rectifies && activation.kind != KILN_ACTIVATION_NONE) return false;
  for (const kiln_use *use = x->uses; use; use = use->next)
    if (use->index != 0 || !is_pointwise(use->node) || kiln_node_input(use->node, KILN_SCALE_INPUT))
      return false;

  while (x->uses) {
    kiln_node *conv = x->uses->node;
    kiln_node_set_input(conv, KILN_SCALE_INPUT, affine->inputs[1]);
    kiln_node_set_input(conv, KILN_SHIFT_INPUT, affine->inputs[2]);
    if (rectifies) kiln_attr_set_int(conv, "input_relu", 1);
    kiln_node_absorb(conv, affine);
    kiln_rewire(rw, conv, 0, affine->inputs[0]);
  }
  return true;
}

/* Both are linear, and the pool leaves the convolution fewer pixels. */
static bool pool_first(kiln_rewriter *rw, kiln_node *pool) {
  kiln_node *conv = kiln_privately_made_by(pool->inputs[0], &kiln_op_conv);
  if (!is_pointwise(conv) || !lists_only(conv, "strides", 1) || !kiln_is_plain(conv) ||
      kiln_node_input(conv, KILN_RESIDUAL_INPUT) || kiln_channels_last(pool) ||
      !is_unpadded(pool) || (pool->op == &kiln_op_average_pool && lists_only(pool, "strides", 1)))
    return false;

  kiln_value *x = conv->inputs[0];
  if (kiln_node_input(conv, KILN_SCALE_INPUT)) {
    kiln_node *affine = KILN_BEGIN(rw, &kiln_op_affine, x, conv->inputs[KILN_SCALE_INPUT],
                                   conv->inputs[KILN_SHIFT_INPUT]);
    if (kiln_attr_int(conv, "input_relu", 0)) kiln_set_fused_activation(affine, relu);
    x = kiln_finish(rw, affine);
    kiln_node_set_input(conv, KILN_SCALE_INPUT, NULL);
    kiln_node_set_input(conv, KILN_SHIFT_INPUT, NULL);
    kiln_attr_remove(conv, "input_relu");
  }
  return kiln_replace(rw, pool->outputs[0], kiln_emit_on(rw, conv, kiln_emit_on(rw, pool, x)));
}

static bool reads_with_strides(const kiln_use *use, const int64_t *strides, size_t axes) {
  size_t count;
  if (use->index != 0 || !is_pointwise(use->node)) return false;
  const int64_t *own = kiln_attr_ints(use->node, "strides", &count);
  return count == axes && memcmp(own, strides, axes * sizeof *own) == 0;
}

/* For a convolution at stride 1, without dilation and with constant weights. */
static void spell_out_pads(kiln_node *conv) {
  const int axes = kiln_rank(conv->inputs[1]) - 2;
  const bool lower = strcmp(kiln_attr_string(conv, "auto_pad", ""), "SAME_LOWER") == 0;
  int64_t pads[2 * KILN_MAX_SPATIAL];
  for (int i = 0; i < axes; i++) {
    const int64_t total = kiln_size(conv->inputs[1], 2 + i).value - 1;
    pads[i] = (total + lower) / 2;
    pads[axes + i] = total - pads[i];
  }
  kiln_attr_remove(conv, "auto_pad");
  kiln_attr_set_ints(conv, "pads", pads, 2 * (size_t)axes);
}

/* Where only strided pointwise convolutions read an image, as at the end of each stage of the first
 * ResNets, the convolution that makes it takes over their strides. */
static bool stride_earlier(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  kiln_node *maker = kiln_made_by(x, &kiln_op_conv);
  if (!maker || lists_only(node, "strides", 1) || !lists_only(maker, "strides", 1) ||
      !lists_only(maker, "dilations", 1) || kiln_channels_last(maker) ||
      !kiln_constant_floats(maker->inputs[1]))
    return false;
  size_t axes;
  const int64_t *strides = kiln_attr_ints(node, "strides", &axes);
  for (const kiln_use *use = x->uses; use; use = use->next)
    if (!reads_with_strides(use, strides, axes)) return false;

  kiln_value *residual = kiln_node_input(maker, KILN_RESIDUAL_INPUT);
  if (residual) {
    kiln_node *pick =
        kiln_graph_add_node(rw->graph, maker, &kiln_op_max_pool, maker->name, &residual, 1, 1);
    kiln_attr_set_ints(pick, "kernel_shape", (const int64_t[KILN_MAX_SPATIAL]){1, 1, 1}, axes);
    kiln_attr_set_ints(pick, "strides", strides, axes);
    kiln_node_set_input(maker, KILN_RESIDUAL_INPUT, kiln_finish(rw, pick));
  }
  if (pads_automatically(maker)) spell_out_pads(maker);
  kiln_attr_set_ints(maker, "strides", strides, axes);
  kiln_finish(rw, maker);
  for (const kiln_use *use = x->uses; use; use = use->next) kiln_attr_remove(use->node, "strides");
  return true;
}

/* ---- Idioms ---- */

static bool reduce_as_global_pool(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_value *listed = kiln_node_input(node, 1);
  int64_t axes[KILN_MAX_RANK];
  const int count = listed ? kiln_fact_ints(&listed->fact, axes, KILN_MAX_RANK) : 0;
  unsigned mask = 0;
  for (int i = 0; i < count; i++) mask |= 1u << kiln_axis_of(x, axes[i]);
  if (!kiln_is_f32(x) || kiln_rank(x) < 4 || mask != (1u << kiln_rank(x)) - 4 ||
      !kiln_shape_evaluable(kiln_shape_in(y)))
    return false;
  const bool mean = node->op == &kiln_op_reduce_mean;
  kiln_value *pooled =
      KILN_EMIT(rw, mean ? &kiln_op_global_average_pool : &kiln_op_global_max_pool, x);
  return kiln_replace(rw, y, kiln_emit_reshape(rw, pooled, kiln_shape_in(y)));
}

static kiln_value *repeat_each(kiln_rewriter *rw, const kiln_value *list, kiln_dim length) {
  float *to;
  kiln_value *repeated = kiln_new_floats(rw, &(kiln_shape){1, {length}}, &to);
  const size_t times = (size_t)length.value / kiln_element_count(list);
  for (size_t i = 0; repeated && i < (size_t)length.value; i++)
    to[i] = kiln_constant_floats(list)[i / times];
  return repeated;
}

/* PyTorch reshapes to [N, groups, -1], normalizes instances, and reshapes back. */
static bool recognise_group_norm(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *norm = kiln_privately_made_by(node->inputs[0], &kiln_op_instance_normalization);
  const kiln_node *grouping = norm ? kiln_made_by(norm->inputs[0], &kiln_op_reshape) : NULL;
  if (!grouping || kiln_channels_last(norm) || !kiln_constant_floats(norm->inputs[1]) ||
      !kiln_constant_floats(norm->inputs[2]))
    return false;
  kiln_value *x = grouping->inputs[0], *y = node->outputs[0];
  const int64_t groups = (int64_t)kiln_element_count(norm->inputs[1]);
  if (kiln_rank(y) < 2 || !kiln_shape_evaluable(kiln_shape_in(y))) return false;
  const kiln_dim channels = kiln_size(y, 1);
  if (!kiln_dim_equal(kiln_size(y, 0), kiln_size(norm->inputs[0], 0)) ||
      !kiln_dim_known(channels) || channels.value > KILN_MAX_CHANNELS || groups == 0 ||
      channels.value % groups || (channels.value == groups && !kiln_same_shape(x, y)))
    return false;

  kiln_value *scale = repeat_each(rw, norm->inputs[1], channels);
  kiln_value *bias = repeat_each(rw, norm->inputs[2], channels);
  if (!scale || !bias) return false;
  kiln_value *image = kiln_emit_reshape(rw, x, kiln_shape_in(y));
  kiln_node *fused = KILN_BEGIN(rw, &kiln_op_group_normalization, image, scale, bias);
  kiln_attr_copy_all(fused, norm);
  kiln_attr_set_int(fused, "num_groups", groups);
  return kiln_replace(rw, y, kiln_finish(rw, fused));
}

/* Concat(a, b, c) is Concat(Concat(a, b), c) where that exists. The planner makes such a chain, as
 * in a DenseNet, into views of one tensor. The memo has each Concat under its axis and inputs. */
static bool nest_concat(kiln_rewriter *rw, kiln_node *node) {
  const size_t count = (size_t)node->input_count;
  kiln_value *y = node->outputs[0];
  size_t *key = KILN_NEW(rw->graph->arena, size_t, count + 1);
  key[0] = (size_t)kiln_axis_of(y, kiln_attr_int(node, "axis", 0));
  for (size_t i = 0; i < count; i++) key[i + 1] = node->inputs[i]->id;

  const kiln_node *head = count > 2 ? kiln_map_get(&rw->memo, key, count * sizeof *key) : NULL;
  kiln_node *whole = node;
  if (head && head->graph) {
    whole = KILN_BEGIN(rw, &kiln_op_concat, head->outputs[0], node->inputs[count - 1]);
    kiln_attr_copy_all(whole, node);
  }
  kiln_map_put(&rw->memo, key, (count + 1) * sizeof *key, whole);
  return whole != node && kiln_replace(rw, y, kiln_finish(rw, whole));
}

const kiln_rule kiln_convolution_rules[] = {
    {"arithmetic per channel", NULL, kiln_gather_affine},
    {"Affine after a projection", &kiln_op_affine, kiln_affine_into_projection},
    {"Pad before Conv", &kiln_op_conv, absorb_pad},
    {"Pad before AveragePool", &kiln_op_average_pool, absorb_pad},
    {"Pad before MaxPool", &kiln_op_max_pool, absorb_pad},
    {"Affine as a prologue", &kiln_op_conv, affine_as_prologue},
    {"stride earlier", &kiln_op_conv, stride_earlier},
    {"AveragePool first", &kiln_op_average_pool, pool_first},
    {"GlobalAveragePool first", &kiln_op_global_average_pool, pool_first},
    {"mean of an image", &kiln_op_reduce_mean, reduce_as_global_pool},
    {"maximum of an image", &kiln_op_reduce_max, reduce_as_global_pool},
    {"GroupNormalization", &kiln_op_reshape, recognise_group_norm},
    {"nested Concat", &kiln_op_concat, nest_concat},
    {0},
};
