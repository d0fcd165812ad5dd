/* A node's attributes, read without copying into the form that the graph uses. */
#include "import/onnx/node.h"

enum {
  FLOAT = 1,
  INT,
  STRING,
  TENSOR,
  GRAPH,
  FLOATS,
  INTS,
  STRINGS,
  SPARSE_TENSOR = 11,
  TYPE = 13
};
enum { MAX_ATTRIBUTES = 256 };

const onnx_attribute *kiln_onnx_resolve(const kiln_onnx_scope *scope,
                                        const onnx_attribute *attribute) {
  return *attribute->ref_attr_name ? kiln_name_get(&scope->arguments, attribute->ref_attr_name)
                                   : attribute;
}

kiln_value *kiln_onnx_attribute_value(const kiln_attr *attr) {
  return (kiln_value *)((char *)attr->tensor - offsetof(kiln_value, fact));
}

/* The graph has no lists of strings, so they become tensors. */
static kiln_status *read_strings(kiln_onnx_import *import, ProtobufCBinaryData *strings,
                                 size_t count, size_t rank, kiln_value **out) {
  onnx_tensor *tensor = KILN_NEW(import->base->scratch, onnx_tensor, 1);
  int64_t *dims = kiln_arena_copy(import->base->scratch, &(int64_t){(int64_t)count}, sizeof *dims);
  *tensor = (onnx_tensor){.data_type = KILN_STRING,
                          .n_dims = rank,
                          .dims = dims,
                          .n_string_data = count,
                          .string_data = strings};
  for (size_t i = 0; i < count; i++) KILN_TRY(kiln_import_spend(import->base, 1 + strings[i].len));
  return kiln_onnx_read_tensor(import, tensor, out);
}

static kiln_status *read_tensor(kiln_onnx_import *import, const onnx_attribute *from,
                                kiln_value **out) {
  if (from->type == STRINGS) return read_strings(import, from->strings, from->n_strings, 1, out);
  if (from->type == STRING)
    return read_strings(import, kiln_arena_copy(import->base->scratch, &from->s, sizeof from->s), 1,
                        0, out);
  if (from->type == TENSOR && from->t) return kiln_onnx_read_tensor(import, from->t, out);
  if (from->type == SPARSE_TENSOR && from->sparse_tensor)
    return kiln_onnx_read_sparse(import, from->sparse_tensor, out);
  return kiln_invalid("its type (%d) is not supported, or its value is missing", from->type);
}

static kiln_status *read_attribute(kiln_onnx_import *import, const char *name,
                                   const onnx_attribute *from, kiln_attr *out) {
  KILN_TRY(kiln_import_spend(import->base, from->n_ints + from->n_floats + from->s.len));
  if (from->type == FLOAT) {
    *out = (kiln_attr){name, KILN_ATTR_FLOAT, .real = from->f};
  } else if (from->type == INT) {
    *out = (kiln_attr){name, KILN_ATTR_INT, .integer = from->i};
  } else if (from->type == FLOATS) {
    *out = (kiln_attr){name, KILN_ATTR_FLOATS, from->n_floats, .floats = from->floats};
  } else if (from->type == INTS) {
    *out = (kiln_attr){name, KILN_ATTR_INTS, from->n_ints, .ints = from->ints};
  } else if (from->type == GRAPH || from->type == TYPE) {
    *out = (kiln_attr){name, KILN_ATTR_GRAPH}; /* its lowering reads the file's node */
  } else if (from->type == STRING && !kiln_is(name, "value_string")) {
    char *text = KILN_NEW(import->base->scratch, char, from->s.len + 1);
    if (from->s.len) memcpy(text, from->s.data, from->s.len);
    *out = (kiln_attr){name, KILN_ATTR_STRING, .string = text};
  } else {
    kiln_value *value = NULL;
    KILN_TRY(read_tensor(import, from, &value));
    *out = (kiln_attr){name, KILN_ATTR_TENSOR, .tensor = &value->fact};
  }
  return NULL;
}

kiln_status *kiln_onnx_read_attributes(kiln_lowering *op) {
  kiln_onnx_import *import = kiln_onnx_scope_of(op)->import;
  if (kiln_onnx_message_of(op)->n_attribute > MAX_ATTRIBUTES)
    return kiln_invalid("has %zu attributes; expected at most %d",
                        kiln_onnx_message_of(op)->n_attribute, MAX_ATTRIBUTES);
  for (size_t i = 0; i < kiln_onnx_message_of(op)->n_attribute; i++) {
    const char *name = kiln_onnx_message_of(op)->attribute[i]->name;
    const onnx_attribute *from =
        kiln_onnx_resolve(kiln_onnx_scope_of(op), kiln_onnx_message_of(op)->attribute[i]);
    if (!from) continue;
    if (kiln_attr_find(&op->node, name)) return kiln_invalid("attribute '%s' is given twice", name);
    kiln_attr attr;
    KILN_TRY_IN(read_attribute(import, name, from, &attr), "attribute '%s'", name);
    KILN_APPEND(import->base->scratch, op->node.attrs, op->node.attr_count, attr);
  }
  return NULL;
}
