/* The operators of the domain com.microsoft, which ONNX Runtime's optimizers and quantizers write.
 * They are spelled out again in standard ones, so that Kiln's own fusions apply. Where their
 * documentation is silent, they do what ONNX Runtime's CPU kernels do. */
#ifndef KILN_IMPORT_ONNX_MICROSOFT_MICROSOFT_H
#define KILN_IMPORT_ONNX_MICROSOFT_MICROSOFT_H

#include "import/onnx/node.h"

/* Each ends with `{0}`. */
extern const kiln_composite kiln_microsoft_attention[];
extern const kiln_composite kiln_microsoft_decoding[];
extern const kiln_composite kiln_microsoft_fused[];
extern const kiln_composite kiln_microsoft_normalization[];
extern const kiln_composite kiln_microsoft_quantized[];
extern const kiln_composite kiln_microsoft_weights[];
/* Those that ONNX Runtime puts in the standard domain. */
extern const kiln_composite kiln_microsoft_in_standard[];

/* common.c */

/* Input `index`, or NULL if it is left out. */
static inline kiln_value *kiln_ms_given(const kiln_lowering *op, int index) {
  return kiln_node_input(&op->node, index);
}
/* The same, but one that is left out fails and gives the placeholder. */
kiln_value *kiln_ms_needed(kiln_lowering *op, int index);
/* Refuses an integer attribute that is given and is not `usual`. */
void kiln_ms_only_default(kiln_lowering *op, const char *attribute, int64_t usual);
/* Refuses an input that is given. */
void kiln_ms_only_without(kiln_lowering *op, int input, const char *name);
/* A required attribute that counts something, so is at least 1. After a failure, 1. */
int64_t kiln_ms_count_attr(kiln_lowering *op, const char *attribute);
/* Sets as many outputs as the node has. Refuses one that the file names and that is NULL. */
void kiln_ms_set_outputs(kiln_lowering *op, kiln_value *const *values, int count);

/* `x`, plus `term` if that is not NULL. */
kiln_value *kiln_ms_plus(kiln_lowering *op, kiln_value *x, kiln_value *term);
/* [begin, end) of the last axis. */
kiln_value *kiln_ms_columns(kiln_lowering *op, kiln_value *x, kiln_value *begin, kiln_value *end);
/* From [batch, tokens, heads * size] to [batch, heads, tokens, size]. */
kiln_value *kiln_ms_split_heads(kiln_lowering *op, kiln_value *x, int64_t heads);
/* Attention over Q, K and V of that shape, with the node's `scale` and `softcap`, and a mask as the
 * standard operator takes it, or NULL. Gives [batch, queries, heads * size]. */
kiln_value *kiln_ms_attention(kiln_lowering *op, kiln_value *const x[3], kiln_value *mask);

/* quantized.c */

/* (a - a_zero) (b - b_zero) * a_scale * b_scale + bias, from MatMulIntegerToFloat's seven inputs.
 */
kiln_value *kiln_ms_scaled_product(kiln_lowering *op, kiln_value *const inputs[7]);

#endif
