/* Operators of language models that take a state and give the next one. */
#include "import/lower/composite.h"

static void lower_causal_conv(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *w = node->inputs[1], *past = kiln_node_input(node, 3);
  const char *activation = kiln_attr_string(node, "activation", "none");
  const bool gated = kiln_is(activation, "silu") || kiln_is(activation, "swish");
  if (!gated && !kiln_is(activation, "none"))
    kiln_failed(op, kiln_invalid("'activation' is '%s'; expected none, silu or swish", activation));
  if (!kiln_has_rank(op, x, "input", 3, 3) || !kiln_has_rank(op, w, "weight", 3, 3)) return;
  const kiln_dim channels = w->fact.shape.dims[0];
  if (!kiln_dim_known(channels))
    kiln_failed(op, kiln_unsupported("the number of channels must be known when the model loads"));

  const int64_t dilation = kiln_attr_int(node, "dilation", 1);
  kiln_value *history = BUILD(op, "Mul", BUILD(op, "Sub", kiln_build_size(op, w, 2), INTS(op, 1)),
                              INTS(op, dilation));
  kiln_value *shape = CONCAT(op, 0, kiln_build_size(op, x, 0), kiln_build_size(op, x, 1), history);
  past = past ? RESHAPE(op, past, shape)
              : BUILD(op, "Expand", kiln_build_scalar_like(op, x, 0), shape);
  kiln_value *whole = CONCAT(op, 2, past, x);
  /* Conv needs one whole window, so an input that may be empty gets a sample more. */
  const int64_t pads[] = {0, kiln_dim_lower_bound(x->fact.shape.dims[2]) < 1};
  kiln_value *length = kiln_build_size(op, x, 2), *time = INTS(op, 2);
  kiln_value *y = BUILD_WITH(op, "Conv",
                             ATTRS(AS_INT("group", channels.value), AS_INTS("pads", pads, 2),
                                   AS_INTS("dilations", &dilation, 1)),
                             whole, w, kiln_node_input(node, 2));
  if (gated) y = BUILD(op, "Swish", y);
  node->outputs[0] = pads[1] ? BUILD(op, "Slice", y, INTS(op, 0), length, time) : y;
  if (node->output_count > 1)
    node->outputs[1] = BUILD(op, "Slice", whole, length, INTS(op, INT64_MAX), time);
}

static void lower_linear_attention(kiln_lowering *op) {
  kiln_node *node = &op->node;
  kiln_value *query = node->inputs[0], *past = kiln_node_input(node, 3);
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i]) node->inputs[i] = kiln_build_cast(op, node->inputs[i], KILN_FLOAT32);
  kiln_build_as_is(op, "LinearRecurrence");
  for (int i = 0; i < node->output_count; i++)
    node->outputs[i] = BUILD(op, "CastLike", node->outputs[i], i && past ? past : query);
}

/* `list` as axis `axis` of `rank`, for broadcasting. */
static kiln_value *along(kiln_lowering *op, kiln_value *list, int axis, int rank) {
  while (++axis < rank) list = BUILD(op, "Unsqueeze", list, INTS(op, -1));
  return list;
}

static void lower_tensor_scatter(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *cache = node->inputs[0], *update = node->inputs[1];
  const char *mode = kiln_attr_string(node, "mode", "linear");
  const int rank = cache->fact.shape.rank;
  int axis;
  if (!kiln_has_rank(op, cache, "past_cache", 2, KILN_MAX_RANK) ||
      kiln_failed(op, kiln_resolve_axis(kiln_attr_int(node, "axis", -2), rank, &axis)))
    return;
  if (axis == 0) kiln_failed(op, kiln_invalid("'axis' is that of the batch"));
  kiln_value *places =
      along(op, kiln_build_count_up(op, kiln_build_size(op, update, axis)), axis, rank);
  if (kiln_node_input(node, 2))
    places = BUILD(op, "Add", places, along(op, node->inputs[2], 0, rank));
  if (kiln_is(mode, "circular"))
    places = BUILD(op, "Mod", places, kiln_build_size(op, cache, axis));
  else if (!kiln_is(mode, "linear"))
    kiln_failed(op, kiln_invalid("'mode' is '%s'; expected linear or circular", mode));
  node->outputs[0] = BUILD_WITH(op, "ScatterElements", INT_ATTR("axis", axis), cache,
                                BUILD(op, "Expand", places, BUILD(op, "Shape", update)), update);
}

const kiln_composite kiln_state_composites[] = {
    {{"CausalConvWithState", 2, 4, 2,
      .attrs = KILN_ATTRS({"activation", KILN_ATTR_STRING}, {"dilation", KILN_ATTR_INT})},
     lower_causal_conv,
     "Conv"},
    {{"LinearAttention", 3, 6, 3, .attrs = KILN_ATTRS(KILN_LINEAR_ATTENTION_ATTRS)},
     lower_linear_attention,
     "LinearRecurrence"},
    {{"TensorScatter", 2, 3,
      .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"mode", KILN_ATTR_STRING})},
     lower_tensor_scatter,
     "ScatterElements"},
    {{0}},
};
