/* BatchNormalization and arithmetic with a constant per channel. A whole chain of them is taken at
 * once, from its end, so that weights are scaled only once. */
#include <math.h>
#include <string.h>

#include "ops/activation.h"
#include "ops/window.h"
#include "passes/convolution.h"
#include "passes/match.h"

typedef enum link_kind { NOT_A_LINK, UNIFORM, PER_CHANNEL } link_kind;

/* Whether its constants are lists, with an entry per channel, and do not broadcast. */
static bool is_listed(const kiln_node *node) {
  return node->op == &kiln_op_affine || node->op == &kiln_op_batch_normalization;
}

/* What a node that has the form of a link does to channel `c`. */
static void coefficients(const kiln_node *node, size_t c, double *scale, double *shift) {
  double in[4] = {0};
  for (int i = 1; i < node->input_count; i++)
    in[i - 1] =
        kiln_constant_floats(node->inputs[i])[kiln_element_count(node->inputs[i]) > 1 ? c : 0];
  *scale = node->op == &kiln_op_add ? 1 : node->op == &kiln_op_div ? 1 / in[0] : in[0];
  *shift = node->op == &kiln_op_add ? in[0] : in[1];
  if (node->op != &kiln_op_batch_normalization) return;
  *scale /= sqrt(in[3] + kiln_attr_float(node, "epsilon", 1e-5f));
  *shift -= in[2] * *scale;
}

static link_kind link_of(const kiln_node *node) {
  if (!node) return NOT_A_LINK;
  const kiln_op *op = node->op;
  if (!is_listed(node) && op != &kiln_op_add && op != &kiln_op_mul && op != &kiln_op_div)
    return NOT_A_LINK;
  const kiln_value *x = node->inputs[0];
  if (!kiln_is_f32(x) || kiln_rank(x) < (is_listed(node) ? 2 : 3) || !kiln_is_plain(node) ||
      kiln_channels_last(node))
    return NOT_A_LINK;
  for (int i = 1; i < node->input_count; i++)
    if (!kiln_constant_floats(node->inputs[i])) return NOT_A_LINK;

  const size_t count = kiln_element_count(node->inputs[1]);
  if (count == 0 || (!is_listed(node) && !kiln_runs_along(node->inputs[1], x, 1)))
    return NOT_A_LINK;
  /* Infinities do not survive being multiplied out. */
  for (size_t c = 0; c < count; c++) {
    double scale, shift;
    coefficients(node, c, &scale, &shift);
    if (!isfinite((float)scale) || !isfinite((float)shift)) return NOT_A_LINK;
    /* Adding this much rounds away most of an ordinary number's digits, perhaps on purpose. */
    if (op == &kiln_op_add && fabs(shift) >= 0x1p16) return NOT_A_LINK;
  }
  return is_listed(node) || count > 1 ? PER_CHANNEL : UNIFORM;
}

typedef struct chain {
  kiln_node *last;
  kiln_value *x; /* what its first link reads */
  size_t length, channels;
  bool per_channel, listed;
} chain;

static chain chain_to(kiln_node *last) {
  const kiln_dim channels =
      is_listed(last) ? kiln_size(last->inputs[1], 0) : kiln_size(last->inputs[0], 1);
  chain result = {
      last,           last->inputs[0], 1, (size_t)channels.value, link_of(last) == PER_CHANNEL,
      is_listed(last)};
  for (link_kind kind; result.x->use_count == 1 && (kind = link_of(result.x->producer));) {
    result.listed |= is_listed(result.x->producer);
    result.x = result.x->producer->inputs[0];
    result.length++;
    result.per_channel |= kind == PER_CHANNEL;
  }
  return result;
}

/* The scale and shift of the whole chain, where `bias`, which may be NULL, is added ahead of it. */
static bool multiply_out(kiln_rewriter *rw, const chain *links, const float *bias,
                         kiln_value **scales, kiln_value **shifts) {
  const kiln_shape shape = {1, {kiln_dim_of((int64_t)links->channels)}};
  float *scale_data, *shift_data;
  *scales = kiln_new_floats(rw, &shape, &scale_data);
  *shifts = kiln_new_floats(rw, &shape, &shift_data);
  if (!*scales || !*shifts) return false;
  for (size_t c = 0; c < links->channels; c++) {
    double total_scale = 1, total_shift = 0;
    const kiln_node *node = links->last;
    for (size_t i = 0; i < links->length; i++, node = node->inputs[0]->producer) {
      double scale, shift;
      coefficients(node, c, &scale, &shift);
      total_shift += total_scale * shift;
      total_scale *= scale;
    }
    scale_data[c] = (float)total_scale;
    shift_data[c] = (float)(total_shift + (bias ? total_scale * bias[c] : 0));
  }
  return true;
}

/* Whether `x` comes from constant weights and a bias, as inputs 1 and 2, with nothing after them.
 */
static bool has_open_weights(const kiln_value *x) {
  const kiln_node *node = x->producer;
  if (!node || x->use_count != 1 ||
      (node->op != &kiln_op_conv && node->op != &kiln_op_conv_transpose &&
       node->op != &kiln_op_group_normalization && node->op != &kiln_op_instance_normalization))
    return false;
  const kiln_value *bias = kiln_node_input(node, KILN_BIAS_INPUT);
  return kiln_constant_floats(node->inputs[1]) && (!bias || kiln_constant_floats(bias)) &&
         !kiln_node_input(node, KILN_RESIDUAL_INPUT) && kiln_is_plain(node) &&
         !kiln_channels_last(node);
}

static void scale_run(size_t count, float scale, const float *from, float *to) {
  if (to != from) memcpy(to, from, count * sizeof *to);
  /* A whole number of vectors is what -O2 will vectorize. */
  const size_t most = count & ~(size_t)7;
  for (size_t i = 0; i < most; i++) to[i] *= scale;
  for (size_t i = most; i < count; i++) to[i] *= scale;
}

/* Whether nothing but its one reader can see the contents of a constant. */
static bool is_private(const kiln_graph *graph, const kiln_value *constant) {
  for (size_t i = 0; i < graph->input_count; i++)
    if (graph->inputs[i].fallback == constant) return false;
  return constant->use_count == 1 && constant->buffer && !kiln_buffer_is_shared(constant->buffer);
}

static kiln_value *scaled_weights(kiln_rewriter *rw, const kiln_node *node,
                                  const kiln_value *scales) {
  kiln_value *weights = node->inputs[1];
  const float *from = kiln_constant_floats(weights), *scale = kiln_constant_floats(scales);
  const kiln_view view = kiln_view_of(&weights->fact);
  const size_t channels = kiln_element_count(scales);
  size_t ones = 0;
  while (ones < channels && scale[ones] == 1) ones++;
  if (ones == channels) return weights;

  float *to = (float *)from;
  kiln_value *scaled =
      is_private(rw->graph, weights) ? weights : kiln_new_floats(rw, kiln_shape_in(weights), &to);
  /* ConvTranspose's weights are [groups * inputs, outputs, kernel...]. */
  const int axis = node->op == &kiln_op_conv_transpose;
  const size_t runs = kiln_view_span(&view, 0, axis + 1), outputs = (size_t)view.shape[axis];
  const size_t run = kiln_view_span(&view, axis + 1, view.rank);
  for (size_t i = 0; scaled && i < runs; i++) {
    const size_t group = i / (runs / (channels / outputs));
    scale_run(run, scale[group * outputs + i % outputs], from + i * run, to + i * run);
  }
  return scaled;
}

static bool fold_into_weights(kiln_rewriter *rw, const chain *links) {
  kiln_node *node = links->x->producer;
  kiln_value *scales, *bias;
  const float *old_bias = kiln_constant_floats(kiln_node_input(node, KILN_BIAS_INPUT));
  if (!multiply_out(rw, links, old_bias, &scales, &bias)) return false;
  kiln_value *weights = scaled_weights(rw, node, scales);
  if (!weights) return false;
  kiln_rewire(rw, node, 1, weights);
  kiln_rewire(rw, node, KILN_BIAS_INPUT, bias);
  return kiln_replace(rw, links->last->outputs[0], links->x);
}

bool kiln_gather_affine(kiln_rewriter *rw, kiln_node *node) {
  if (!link_of(node) || link_of(kiln_value_sole_reader(node->outputs[0]))) return false;
  const chain links = chain_to(node);
  if (links.channels > KILN_MAX_CHANNELS && !links.per_channel) return false;
  if (has_open_weights(links.x)) return fold_into_weights(rw, &links);
  if (!links.listed && kiln_is_rounded(node->outputs[0])) return false;

  kiln_value *scales, *shifts;
  return links.per_channel && (links.length > 1 || node->op != &kiln_op_affine) &&
         multiply_out(rw, &links, NULL, &scales, &shifts) &&
         kiln_replace(rw, node->outputs[0],
                      KILN_EMIT(rw, &kiln_op_affine, links.x, scales, shifts));
}

bool kiln_affine_into_projection(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_node *matmul = x->producer;
  if (kiln_channel_axis(node, kiln_rank(x)) != kiln_rank(x) - 1 || x->use_count != 1 ||
      !kiln_is_plain(node) || !kiln_is_projection(matmul) || !kiln_is_plain(matmul) ||
      kiln_node_input(matmul, KILN_RESIDUAL_INPUT) || !kiln_constant_floats(matmul->inputs[1]) ||
      matmul->inputs[1]->use_count != 1)
    return false;
  kiln_value *scaled = KILN_EMIT(rw, &kiln_op_mul, x, node->inputs[1]);
  return kiln_replace(rw, node->outputs[0], KILN_EMIT(rw, &kiln_op_add, scaled, node->inputs[2]));
}
