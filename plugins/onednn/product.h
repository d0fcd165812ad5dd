/* Convolutions and matrix products as one kind of kernel: y = activation(x w + bias + residual). */
#ifndef KILN_ONEDNN_PRODUCT_H
#define KILN_ONEDNN_PRODUCT_H

#include "onednn/primitive.h"

/* A node's inputs. */
enum { INPUT, WEIGHTS, BIAS, RESIDUAL, INPUT_SCALE, INPUT_SHIFT };

/* A node's tensors as they lie, with their axes in oneDNN's order. */
typedef struct onednn_geometry {
  onednn_layout x, w, bias, y;
  uint64_t multiply_adds;
} onednn_geometry;

typedef struct onednn_operands {
  dnnl_memory_desc_t x, w, bias, y; /* `bias` may be NULL */
} onednn_operands;

/* What tells them apart: operators.c. */
typedef struct onednn_operator {
  const char *op;
  onednn_geometry (*measure)(const kiln_plugin_node *node);
  dnnl_status_t (*describe)(const kiln_plugin_node *node, const onednn_operands *operands,
                            const_dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *out);
} onednn_operator;

/* NULL if there is none. */
const onednn_operator *onednn_find_operator(const char *op);

bool onednn_prepare(const kiln_plugin_preparation *preparation, kiln_plugin_kernel *kernel,
                    kiln_plugin_error *error);

static inline bool onednn_has_input(const kiln_plugin_node *node, size_t index) {
  return index < node->input_count && node->inputs[index].type != KILN_UNDEFINED;
}

static inline int64_t onednn_int(const kiln_plugin_node *node, const char *name, size_t index,
                                 int64_t fallback) {
  const kiln_plugin_attribute *found = kiln_plugin_find(node, name);
  return found && index < found->count ? found->ints[index] : fallback;
}

#endif
