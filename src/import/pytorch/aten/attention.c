/* Attention, and the fused transformer layers that PyTorch records when it needs no gradients. */
#include "import/pytorch/aten/aten.h"

/* To rank 4, by adding axes in front or joining those that lead. */
static kiln_value *with_four_axes(kiln_lowering *op, kiln_value *x) {
  const int rank = aten_rank(x);
  for (int added = rank; added < 4; added++) x = aten_unsqueeze(op, x, 0);
  if (rank <= 4) return x;
  return RESHAPE(op, x, BUILD(op, "ReduceProd", kiln_build_sizes(op, x, 0, rank - 3)),
                 kiln_build_sizes(op, x, rank - 3, rank));
}

/* Where each argument is; the dropout is followed by `is_causal`. */
typedef struct attention_form {
  int mask, dropout, scale;
} attention_form;

enum { PUBLIC, FLASH_FOR_CPU, FLASH, EFFICIENT, CUDNN, NO_MASK = ATEN_MAX_ARGUMENTS - 1 };

static kiln_value *dot_product_attention(aten_call *c) {
  static const attention_form forms[] = {[PUBLIC] = {3, 4, 6},
                                         [FLASH_FOR_CPU] = {5, 3, 6},
                                         [FLASH] = {NO_MASK, 3, 6},
                                         [EFFICIENT] = {3, 5, 7},
                                         [CUDNN] = {3, 5, 8}};
  kiln_lowering *op = c->op;
  const attention_form *form = &forms[c->entry->variant];
  if (kiln_aten_real(c, form->dropout, 0) != 0)
    return kiln_aten_fail(c,
                          kiln_unsupported("it has dropout; call eval() before saving the model"));
  kiln_value *mask = c->in[form->mask], *x[3];
  for (int i = 0; i < 3; i++) x[i] = with_four_axes(op, c->in[i]);
  if (mask && c->rank > 4)
    mask = with_four_axes(
        op, BUILD(op, "Expand", mask,
                  CONCAT(op, 0, kiln_build_sizes(op, c->x, 0, -3), INTS(op, 1, 1, 1))));
  const kiln_attr attrs[] = {
      AS_INT("is_causal", aten_flag(c, form->dropout + 1)),
      AS_INT("mask_broadcasts", 1),
      aten_given(c, form->scale)
          ? (kiln_attr)AS_FLOAT("scale", (float)kiln_aten_real(c, form->scale, 1))
          : (kiln_attr){0},
      {0}};
  kiln_value *y = BUILD_WITH(op, "Attention", attrs, x[0], x[1], x[2], mask);
  if (c->rank != 4)
    y = RESHAPE(op, y, kiln_build_sizes(op, c->x, 0, -1), kiln_build_size(op, y, -1));
  return c->entry->variant == PUBLIC ? y : TUPLE(c, y, NULL);
}

/* ---- Fused layers ---- */

typedef struct multi_head {
  kiln_value *inputs[3];
  int64_t width, heads;
  kiln_value *const *weights; /* of the three projections, their bias, the output's, and its bias */
  kiln_value *mask;
  int64_t mask_type;
} multi_head;

/* Returns the output, and sets the weights that each head gives to the keys. */
static kiln_value *attend(aten_call *c, const multi_head *m, kiln_value **weights) {
  enum { KEY_PADDING = 1, SOFTMAX_OUTPUT = 3 };
  kiln_lowering *op = c->op;
  kiln_value *x[3], *mask = m->mask, *outputs[4];
  if (m->width < 1 || m->width > INT32_MAX)
    kiln_aten_fail(c, kiln_invalid("embed_dim is not a size"));
  for (int i = 0; i < 3; i++) {
    const int64_t begin = op->status ? 0 : i * m->width, end = op->status ? 0 : begin + m->width;
    x[i] = kiln_aten_linear(op, m->inputs[i], kiln_build_part(op, m->weights[0], 0, begin, end),
                            kiln_build_part(op, m->weights[1], 0, begin, end));
  }
  if (mask) mask = BUILD(op, "Not", kiln_build_cast(op, mask, KILN_BOOL));
  if (mask && m->mask_type == KEY_PADDING && aten_rank(mask) == 2)
    mask = BUILD(op, "Unsqueeze", mask, INTS(op, 1, 2));
  kiln_build_many(
      op, "Attention",
      ATTRS(AS_INT("q_num_heads", m->heads), AS_INT("kv_num_heads", m->heads),
            AS_INT("mask_broadcasts", 1), AS_INT("qk_matmul_output_mode", SOFTMAX_OUTPUT)),
      VALUES(x[0], x[1], x[2], mask), outputs, 4);
  *weights = outputs[3];
  return kiln_aten_linear(op, outputs[0], m->weights[2], m->weights[3]);
}

static kiln_value *multi_head_attention(aten_call *c) {
  const multi_head m = {{c->in[0], c->in[1], c->in[2]},
                        kiln_aten_int(c, 3, 0),
                        kiln_aten_int(c, 4, 0),
                        c->in + 5,
                        c->in[9],
                        kiln_aten_int(c, 12, 0)};
  kiln_value *weights, *y = attend(c, &m, &weights);
  if (kiln_aten_int(c, 11, 1))
    weights = BUILD_WITH(c->op, "ReduceMean", INT_ATTR("keepdims", 0), weights, INTS(c->op, 1));
  return TUPLE(c, y, kiln_aten_int(c, 10, 1) ? weights : NULL);
}

static kiln_value *encoder_layer(aten_call *c) {
  enum { GELU = 7, NORM_FIRST, EPSILON, NORMS, FIRST = 14, SECOND = 16, MASK = 18, MASK_TYPE };
  kiln_lowering *op = c->op;
  const bool norm_first = aten_flag(c, NORM_FIRST);
  const kiln_attr *attrs = ATTRS(AS_FLOAT("epsilon", (float)kiln_aten_real(c, EPSILON, 0)));
  kiln_value *x = c->x, *unused;
  for (int half = 0; half < 2; half++) {
    kiln_value *const *norm = c->in + NORMS + 2 * half;
    kiln_value *y =
        norm_first ? BUILD_WITH(op, "LayerNormalization", attrs, x, norm[0], norm[1]) : x;
    if (half == 0) {
      const multi_head m = {
          {y, y, y},   kiln_aten_int(c, 1, 0),        kiln_aten_int(c, 2, 0), c->in + 3,
          c->in[MASK], kiln_aten_int(c, MASK_TYPE, 0)};
      y = attend(c, &m, &unused);
    } else {
      y = kiln_aten_linear(op, y, c->in[FIRST], c->in[FIRST + 1]);
      y = BUILD(op, aten_flag(c, GELU) ? "Gelu" : "Relu", y);
      y = kiln_aten_linear(op, y, c->in[SECOND], c->in[SECOND + 1]);
    }
    x = BUILD(op, "Add", x, y);
    if (!norm_first) x = BUILD_WITH(op, "LayerNormalization", attrs, x, norm[0], norm[1]);
  }
  return x;
}

#define QKV "query:T key:T value:T "
#define CAUSAL "dropout_p:n? is_causal:i? "
#define BIASED QKV "attn_bias:T? compute_log_sumexp:i " CAUSAL
#define HEADS "embed_dim:i num_head:i qkv_weight:T qkv_bias:T proj_weight:T proj_bias:T "
#define FORM(name, parameters, form) \
  { name, parameters, dot_product_attention, "Attention", form, ATEN_STRIDED }

const aten_operator kiln_aten_attention[] = {
    FORM("scaled_dot_product_attention", QKV "attn_mask:T? " CAUSAL "scale:n? enable_gqa:i?",
         PUBLIC),
    FORM("_scaled_dot_product_flash_attention_for_cpu", QKV CAUSAL "attn_mask:T? scale:n?",
         FLASH_FOR_CPU),
    FORM("_scaled_dot_product_flash_attention", QKV CAUSAL "return_debug_mask:i? scale:n?", FLASH),
    FORM("_scaled_dot_product_efficient_attention", BIASED "scale:n?", EFFICIENT),
    FORM("_scaled_dot_product_cudnn_attention", BIASED "return_debug_mask:i? scale:n?", CUDNN),
    {"_native_multi_head_attention",
     QKV HEADS "mask:T? need_weights:i? average_attn_weights:i? mask_type:i?", multi_head_attention,
     "MatMul Attention"},
    {"_transformer_encoder_layer_fwd",
     "src:T embed_dim:i num_heads:i qkv_weight:T qkv_bias:T proj_weight:T proj_bias:T use_gelu:i "
     "norm_first:i eps:n norm_weight_1:T norm_bias_1:T norm_weight_2:T norm_bias_2:T "
     "ffn_weight_1:T ffn_bias_1:T ffn_weight_2:T ffn_bias_2:T mask:T? mask_type:i?",
     encoder_layer, "MatMul Attention LayerNormalization"},
    {0},
};
