/* Products, convolutions and normalizations. */
#include <float.h>

#include "import/pytorch/aten/aten.h"
#include "import/pytorch/guess.h"

kiln_value *kiln_aten_linear(kiln_lowering *op, kiln_value *x, kiln_value *weight,
                             kiln_value *bias) {
  kiln_value *y =
      BUILD_WITH(op, "MatMul", aten_rank(weight) > 1 ? INT_ATTR("transB", 1) : NULL, x, weight);
  return bias ? BUILD(op, "Add", y, bias) : y;
}

static kiln_value *linear(aten_call *c) {
  kiln_pt_expect_tensor(c->args[0], c->in[1]->fact.type, 2);
  kiln_pt_expect_size(c->p, aten_dim(c->x, -1), aten_dim(c->in[1], -1));
  return kiln_aten_linear(c->op, c->x, c->in[1], c->in[2]);
}

/* Freezing turns a linear layer into a product with a constant. */
static kiln_value *product(aten_call *c, int k) {
  kiln_value *a = c->in[k], *b = c->in[k + 1];
  if (kiln_value_is_constant(b) && aten_rank(b) == 2) {
    kiln_pt_expect_tensor(c->args[k], b->fact.type, 2);
    kiln_pt_expect_size(c->p, aten_dim(a, -1), aten_dim(b, 0));
  }
  return BUILD(c->op, "MatMul", a, b);
}

static kiln_value *matmul(aten_call *c) { return product(c, 0); }

static kiln_value *add_product(aten_call *c) {
  const double beta = kiln_aten_real(c, 3, 1), alpha = kiln_aten_real(c, 4, 1);
  kiln_value *y = alpha == 1 ? product(c, 1) : aten_with(c->op, "Mul", product(c, 1), alpha);
  if (beta == 0) return y;
  return BUILD(c->op, "Add", y, beta == 1 ? c->x : aten_with(c->op, "Mul", c->x, beta));
}

static kiln_value *outer(aten_call *c) {
  const kiln_type type = kiln_aten_promote(c, c->args, 2);
  return BUILD(c->op, "Mul", aten_unsqueeze(c->op, aten_as(c, 0, type), 1), aten_as(c, 1, type));
}

static kiln_value *bilinear(aten_call *c) {
  kiln_value *y = BUILD_WITH(c->op, "Einsum", ATTRS(AS_STRING("equation", "...i,oij,...j->...o")),
                             c->x, c->in[2], c->in[1]);
  return c->in[3] ? BUILD(c->op, "Add", y, c->in[3]) : y;
}

static kiln_value *einsum(aten_call *c) {
  const pt_value *list = c->args[1];
  kiln_value **operands = KILN_NEW(c->p->arena, kiln_value *, list->count + 1);
  for (size_t i = 0; i < list->count; i++) operands[i] = kiln_pt_read(c->p, list->items[i]);
  kiln_value *y = kiln_build(c->op, "Einsum", ATTRS(AS_STRING("equation", c->args[0]->text)),
                             operands, (int)list->count);
  pt_value *result = kiln_pt_tensor(c->p, y, false);
  if (list->count == 1 && !pt_failed(c->p))
    kiln_pt_may_share(c->p, result->tensor, list->items[0]->tensor);
  return aten_return(c, result);
}

/* ---- Convolutions ---- */

/* Where each argument is; 0 if the operator has none. */
typedef struct convolution_form {
  int bias, stride, padding, dilation, groups, output_padding, transposed;
  int residual, alpha;
  bool relu;
} convolution_form;

enum { PLAIN, TRANSPOSED, GENERAL, CUDNN, CUDNN_TRANSPOSED, CUDNN_RELU, CUDNN_ADD_RELU };

static const convolution_form forms[] = {
    [PLAIN] = {2, 3, 4, 5, 6},
    [TRANSPOSED] = {2, 3, 4, 7, 6, 5},
    [GENERAL] = {2, 3, 4, 5, 8, 7, 6},
    [CUDNN] = {0, 3, 2, 4, 5},
    [CUDNN_TRANSPOSED] = {0, 4, 2, 5, 6, 3},
    [CUDNN_RELU] = {2, 3, 4, 5, 6, .relu = true},
    [CUDNN_ADD_RELU] = {4, 5, 6, 7, 8, .residual = 2, .alpha = 3, .relu = true},
};

static kiln_value *convolution(aten_call *c) {
  kiln_lowering *op = c->op;
  const convolution_form *form = &forms[c->entry->variant];
  kiln_value *weight = c->in[1];
  if (!kiln_has_rank(op, weight, "the weight", 3, 5)) return NULL;
  const int axes = aten_rank(weight) - 2;
  const bool transposed = form->transposed ? aten_flag(c, form->transposed) : form->output_padding;
  const bool unbatched = c->rank == axes + 1;
  const int64_t groups = kiln_aten_int(c, form->groups, 1);
  kiln_pt_expect_tensor(c->args[0], weight->fact.type, axes + 2);
  kiln_value *x = unbatched ? aten_unsqueeze(op, c->x, 0) : c->x;
  if (transposed || groups == 1)
    kiln_pt_expect_size(c->p, aten_dim(x, 1), aten_dim(weight, !transposed));

  int64_t strides[3], dilations[3], pads[6] = {0}, extra[3] = {0};
  kiln_aten_per_axis(c, form->stride, axes, 1, strides);
  kiln_aten_per_axis(c, form->dilation, axes, 1, dilations);
  const char *mode = c->args[form->padding]->text;
  if (!mode) kiln_aten_per_axis(c, form->padding, axes, 0, pads);
  memcpy(pads + axes, pads, (size_t)axes * sizeof *pads);
  if (transposed) kiln_aten_per_axis(c, form->output_padding, axes, 0, extra);
  const kiln_attr attrs[] = {
      AS_INTS("strides", strides, axes),
      AS_INTS("dilations", dilations, axes),
      AS_INT("group", groups),
      mode && kiln_is(mode, "same") ? (kiln_attr)AS_STRING("auto_pad", "SAME_UPPER")
                                    : (kiln_attr)AS_INTS("pads", pads, 2 * axes),
      transposed ? (kiln_attr)AS_INTS("output_padding", extra, axes) : (kiln_attr){0},
      {0}};
  kiln_value *y = BUILD_WITH(op, transposed ? "ConvTranspose" : "Conv", attrs, x, weight,
                             form->bias ? c->in[form->bias] : NULL);
  if (form->residual) {
    const double alpha = kiln_aten_real(c, form->alpha, 1);
    kiln_value *residual = c->in[form->residual];
    y = BUILD(op, "Add", y, alpha == 1 ? residual : aten_with(op, "Mul", residual, alpha));
  }
  if (form->relu) y = BUILD(op, "Relu", y);
  return unbatched ? aten_squeeze(op, y, 0) : y;
}

/* ---- Normalizations. `variant` has NATIVE where statistics for training come out too. ---- */

enum { NATIVE = 1, NO_TRAINING = 2 };

static kiln_value *normalized(aten_call *c, kiln_value *y) {
  return c->entry->variant & NATIVE ? TUPLE(c, y, NULL, NULL, NULL) : y;
}

/* The argument, or `fill` for each of `shape`. */
static kiln_value *parameter(aten_call *c, int k, kiln_value *shape, double fill) {
  if (c->in[k]) return aten_as(c, k, c->x->fact.type);
  return BUILD(c->op, "Expand", kiln_build_scalar_like(c->op, c->x, fill), shape);
}

static kiln_value *per_channel(aten_call *c, int k, double fill) {
  return parameter(c, k, kiln_build_size(c->op, c->x, 1), fill);
}

#define EPSILON(c, k) AS_FLOAT("epsilon", (float)kiln_aten_real(c, k, 1e-5))

static kiln_value *with_running_statistics(aten_call *c, int epsilon) {
  if (!c->in[3] || !c->in[4])
    return kiln_aten_fail(c, kiln_invalid("it has no running statistics"));
  kiln_pt_expect_size(c->p, aten_dim(c->x, 1), aten_dim(c->in[3], 0));
  return BUILD_WITH(c->op, "BatchNormalization", ATTRS(EPSILON(c, epsilon)), c->x,
                    per_channel(c, 1, 1), per_channel(c, 2, 0), per_channel(c, 3, 0),
                    per_channel(c, 4, 1));
}

static kiln_value *batch_norm(aten_call *c) {
  const bool has_flag = !(c->entry->variant & NO_TRAINING);
  if (has_flag && aten_flag(c, 5))
    return kiln_aten_fail(c,
                          kiln_unsupported("it uses the statistics of each batch, as in training; "
                                           "call eval() on the model before saving it"));
  return normalized(c, with_running_statistics(c, 6 + has_flag));
}

static kiln_value *instance_norm(aten_call *c) {
  if (!aten_flag(c, 5)) return with_running_statistics(c, 7);
  return BUILD_WITH(c->op, "InstanceNormalization", ATTRS(EPSILON(c, 7)), c->x,
                    per_channel(c, 1, 1), per_channel(c, 2, 0));
}

/* Core ATen spells instance_norm as this, on a batch of one. */
static kiln_value *batch_norm_without_statistics(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *x = c->x;
  if (!kiln_dim_is(aten_dim(x, 0), 1))
    return kiln_aten_fail(c, kiln_unsupported("it uses the statistics of each batch"));
  return normalized(c, BUILD_WITH(op, "InstanceNormalization", ATTRS(EPSILON(c, 5)), x,
                                  per_channel(c, 1, 1), per_channel(c, 2, 0)));
}

static kiln_value *group_norm(aten_call *c) {
  const bool native = c->entry->variant & NATIVE;
  const int64_t groups = kiln_aten_int(c, native ? 6 : 1, 1);
  return normalized(
      c, BUILD_WITH(c->op, "GroupNormalization",
                    ATTRS(AS_INT("num_groups", groups), EPSILON(c, native ? 7 : 4)), c->x,
                    per_channel(c, 2 - native, 1), per_channel(c, 3 - native, 0)));
}

static int64_t first_normalized_axis(aten_call *c) {
  const pt_value *shape = c->args[1];
  if (shape->count && pt_is_known_int(shape->items[shape->count - 1]))
    kiln_pt_expect_size(c->p, aten_dim(c->x, -1),
                        kiln_dim_of(shape->items[shape->count - 1]->integer));
  return -(int64_t)shape->count;
}

static kiln_value *layer_norm(aten_call *c) {
  kiln_value *scale = parameter(c, 2, kiln_aten_list(c, c->args[1]), 1);
  return normalized(c, BUILD_WITH(c->op, "LayerNormalization",
                                  ATTRS(AS_INT("axis", first_normalized_axis(c)), EPSILON(c, 4)),
                                  c->x, scale, aten_as(c, 3, c->x->fact.type)));
}

static kiln_value *rms_norm(aten_call *c) {
  const double epsilon =
      kiln_aten_real(c, 3, c->x->fact.type == KILN_FLOAT64 ? DBL_EPSILON : FLT_EPSILON);
  return normalized(c, BUILD_WITH(c->op, "RMSNormalization",
                                  ATTRS(AS_INT("axis", first_normalized_axis(c)),
                                        AS_FLOAT("epsilon", (float)epsilon)),
                                  c->x, parameter(c, 2, kiln_aten_list(c, c->args[1]), 1)));
}

#define WINDOW "stride:I padding:I dilation:I"
#define CUDNN_FLAGS " benchmark:* deterministic:* allow_tf32:*"
#define STATISTICS "input:T weight:T? bias:T? running_mean:T? running_var:T? "

const aten_operator kiln_aten_layers[] = {
    {"linear", "input:T weight:T bias:T?", linear, "MatMul"},
    {"matmul linalg_matmul", "self:T other:T", matmul, "MatMul"},
    {"mm bmm", "self:T mat2:T", matmul, "MatMul"},
    {"mv", "self:T vec:T", matmul, "MatMul"},
    {"dot", "self:T tensor:T", matmul, "MatMul"},
    {"addmm", "self:T mat1:T mat2:T beta:n? alpha:n?", add_product, "MatMul"},
    {"addmv", "self:T mat:T vec:T beta:n? alpha:n?", add_product, "MatMul"},
    {"baddbmm", "self:T batch1:T batch2:T beta:n? alpha:n?", add_product, "MatMul"},
    {"outer ger", "self:T vec2:T", outer, "Mul"},
    {"bilinear", "input1:T input2:T weight:T bias:T?", bilinear, "MatMul"},
    {"einsum", "equation:s tensors:L path:*", einsum, "MatMul", .flags = ATEN_STRIDED},

    {"conv1d conv2d conv3d", "input:T weight:T bias:T? stride:I? padding:I? dilation:I? groups:i?",
     convolution, "Conv", PLAIN},
    {"conv1d conv2d conv3d _convolution_mode",
     "input:T weight:T bias:T? stride:I? padding:s dilation:I? groups:i?", convolution, "Conv",
     PLAIN},
    {"conv_transpose1d conv_transpose2d conv_transpose3d",
     "input:T weight:T bias:T? stride:I? padding:I? output_padding:I? groups:i? dilation:I?",
     convolution, "ConvTranspose", TRANSPOSED},
    {"convolution _convolution",
     "input:T weight:T bias:T? " WINDOW " transposed:i output_padding:I groups:i"
     " benchmark:* deterministic:* cudnn_enabled:* allow_tf32:*",
     convolution, "Conv", GENERAL},
    {"cudnn_convolution", "self:T weight:T padding:I stride:I dilation:I groups:i" CUDNN_FLAGS,
     convolution, "Conv", CUDNN},
    {"cudnn_convolution_transpose",
     "self:T weight:T padding:I output_padding:I stride:I dilation:I groups:i" CUDNN_FLAGS,
     convolution, "ConvTranspose", CUDNN_TRANSPOSED},
    {"cudnn_convolution_relu miopen_convolution_relu",
     "self:T weight:T bias:T? " WINDOW " groups:i", convolution, "Conv", CUDNN_RELU},
    {"cudnn_convolution_add_relu miopen_convolution_add_relu",
     "self:T weight:T z:T alpha:n? bias:T? " WINDOW " groups:i", convolution, "Conv",
     CUDNN_ADD_RELU},

    {"batch_norm", STATISTICS "training:i momentum:n eps:n cudnn_enabled:*", batch_norm,
     "BatchNormalization"},
    {"native_batch_norm _native_batch_norm_legit", STATISTICS "training:i momentum:n eps:n",
     batch_norm, "BatchNormalization", NATIVE},
    {"cudnn_batch_norm miopen_batch_norm",
     STATISTICS "training:i exponential_average_factor:n epsilon:n", batch_norm,
     "BatchNormalization", NATIVE},
    {"_native_batch_norm_legit_no_training _batch_norm_no_update", STATISTICS "momentum:n eps:n",
     batch_norm, "BatchNormalization", NATIVE | NO_TRAINING},
    {"_native_batch_norm_legit", "input:T weight:T? bias:T? training:i momentum:n eps:n",
     batch_norm_without_statistics, "InstanceNormalization", NATIVE},
    {"instance_norm", STATISTICS "use_input_stats:i momentum:n eps:n cudnn_enabled:*",
     instance_norm, "InstanceNormalization"},
    {"group_norm", "input:T num_groups:i weight:T? bias:T? eps:n? cudnn_enabled:*", group_norm,
     "GroupNormalization"},
    {"native_group_norm", "input:T weight:T? bias:T? N:i C:i HxW:i group:i eps:n", group_norm,
     "GroupNormalization", NATIVE},
    {"layer_norm", "input:T normalized_shape:N weight:T? bias:T? eps:n? cudnn_enable:*", layer_norm,
     "LayerNormalization"},
    {"native_layer_norm", "input:T normalized_shape:N weight:T? bias:T? eps:n", layer_norm,
     "LayerNormalization", NATIVE},
    {"rms_norm", "input:T normalized_shape:N weight:T? eps:n?", rms_norm, "RMSNormalization"},
    {"_fused_rms_norm", "input:T normalized_shape:N weight:T? eps:n?", rms_norm, "RMSNormalization",
     NATIVE},
    {0},
};
