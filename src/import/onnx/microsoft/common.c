#include <inttypes.h>

#include "import/onnx/microsoft/microsoft.h"

kiln_value *kiln_ms_needed(kiln_lowering *op, int index) {
  if (kiln_ms_given(op, index)) return kiln_ms_given(op, index);
  kiln_failed(op, kiln_invalid("input %d is required, but is left out", index));
  return &op->placeholder;
}

void kiln_ms_only_default(kiln_lowering *op, const char *attribute, int64_t usual) {
  const int64_t given = kiln_attr_int(&op->node, attribute, usual);
  if (given != usual)
    kiln_failed(op, kiln_unsupported("'%s' is %" PRId64 "; only %" PRId64 " is supported",
                                     attribute, given, usual));
}

void kiln_ms_only_without(kiln_lowering *op, int input, const char *name) {
  if (kiln_ms_given(op, input))
    kiln_failed(op, kiln_unsupported("input '%s' is not supported", name));
}

int64_t kiln_ms_count_attr(kiln_lowering *op, const char *attribute) {
  const int64_t count = kiln_attr_int(&op->node, attribute, 0);
  if (count >= 1 && count <= INT32_MAX) return count;
  kiln_failed(op,
              kiln_invalid("'%s' is %" PRId64 "; expected 1 to %d", attribute, count, INT32_MAX));
  return 1;
}

void kiln_ms_set_outputs(kiln_lowering *op, kiln_value *const *values, int count) {
  for (int i = 0; i < op->node.output_count; i++) {
    op->node.outputs[i] = i < count ? values[i] : NULL;
    if (!op->node.outputs[i] && kiln_onnx_wants(op, i))
      kiln_failed(op, kiln_unsupported("output %d is not supported", i));
  }
}

kiln_value *kiln_ms_plus(kiln_lowering *op, kiln_value *x, kiln_value *term) {
  return term ? BUILD(op, "Add", x, term) : x;
}

kiln_value *kiln_ms_columns(kiln_lowering *op, kiln_value *x, kiln_value *begin, kiln_value *end) {
  return BUILD(op, "Slice", x, begin, end, INTS(op, -1));
}

kiln_value *kiln_ms_split_heads(kiln_lowering *op, kiln_value *x, int64_t heads) {
  kiln_has_rank(op, x, "the query, key or value", 3, 3);
  return kiln_build_swap_heads_and_tokens(op, kiln_build_split_heads(op, x, heads));
}

kiln_value *kiln_ms_attention(kiln_lowering *op, kiln_value *const x[3], kiln_value *mask) {
  const float scale = kiln_attr_float(&op->node, "scale", 0);
  const kiln_attr attrs[] = {
      AS_INT("mask_broadcasts", 1),
      AS_FLOAT("softcap", kiln_attr_float(&op->node, "softcap", 0)),
      AS_FLOAT(scale != 0 ? "scale" : NULL, scale), /* 0 stands for the default */
      {0},
  };
  kiln_value *y = BUILD_WITH(op, "Attention", attrs, x[0], x[1], x[2], mask);
  return kiln_build_join_heads(op, kiln_build_swap_heads_and_tokens(op, y));
}
