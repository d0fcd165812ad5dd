/* Lowering one node of an ONNX file. It is first brought up to the newest opset. */
#ifndef KILN_IMPORT_ONNX_NODE_H
#define KILN_IMPORT_ONNX_NODE_H

#include "import/lower/composite.h"
#include "import/onnx/import.h"

/* Room that a node's `inputs` always has, for attributes that became inputs. */
enum { KILN_ONNX_MIN_INPUT_ROOM = 8 };

/* The `source` of a kiln_lowering, whose `node` is the file's node with its names resolved. */
typedef struct kiln_onnx_site {
  const onnx_node *message;
  kiln_onnx_scope *scope;
} kiln_onnx_site;

static inline const onnx_node *kiln_onnx_message_of(const kiln_lowering *op) {
  return ((const kiln_onnx_site *)op->source)->message;
}
static inline kiln_onnx_scope *kiln_onnx_scope_of(const kiln_lowering *op) {
  return ((const kiln_onnx_site *)op->source)->scope;
}
/* Whether the file names output `index`. */
static inline bool kiln_onnx_wants(const kiln_lowering *op, int index) {
  return index < op->node.output_count && *kiln_onnx_message_of(op)->output[index];
}

/* The composites that need the file's node. Each table ends with `{0}`. */
extern const kiln_composite kiln_onnx_basic_lowerings[];
extern const kiln_composite kiln_onnx_random_lowerings[];
extern const kiln_composite kiln_onnx_control_lowerings[];
extern const kiln_composite kiln_onnx_loop_lowerings[];

/* domain.c */

/* The composite that only ONNX files have under this name, or NULL. */
const kiln_composite *kiln_onnx_find_lowering(const char *domain, const char *type);
bool kiln_onnx_knows(const char *domain, const char *type);
void kiln_onnx_list_operators(kiln_operator_visitor *visit, void *context);

/* upgrade.c */

/* The operator that took over from a deprecated one, or `type` itself. */
const char *kiln_onnx_current_name(const char *type);
/* Gives the node the newest opset's form. One that takes several nodes gets its outputs too. */
void kiln_onnx_upgrade(kiln_lowering *op);

/* attribute.c */

/* NULL if `attribute` refers to one that the enclosing function call does not give. */
const onnx_attribute *kiln_onnx_resolve(const kiln_onnx_scope *scope,
                                        const onnx_attribute *attribute);
kiln_status *kiln_onnx_read_attributes(kiln_lowering *op);
/* The constant that holds a tensor attribute of the file's node. */
kiln_value *kiln_onnx_attribute_value(const kiln_attr *attr);

/* control.c */

void kiln_onnx_inline_call(kiln_lowering *op, const onnx_function *function);
/* The graph in an attribute of the file's node, or NULL. */
const onnx_graph *kiln_onnx_find_graph(const kiln_lowering *op, const char *name);
/* Builds its nodes in a scope of their own, and gives its first `count` outputs. */
void kiln_onnx_inline_graph(kiln_lowering *op, const onnx_graph *graph,
                            kiln_value *const *arguments, kiln_value **results, int count);

/* model.c */

/* The tensor in a type, or NULL. Sets `is_sequence` and `is_optional` for what is around it. */
const Kiln__Onnx__TensorType *kiln_onnx_unwrap(const Kiln__Onnx__Type *type, kiln_fact *fact);

#endif
