#include "formats/tensor_proto.h"
#include "import/tensorflow/import.h"

const tf_value *kiln_tf_node_attr(const tf_node *node, const char *name) {
  for (size_t i = 0; i < node->n_attr; i++)
    if (kiln_is(node->attr[i]->key, name)) return node->attr[i]->value;
  return NULL;
}

static bool lists_word(const char *words, const char *word) {
  for (const char *at = words; at && *at; at += strspn(at, " ")) {
    const size_t length = strcspn(at, " ");
    if (!strncmp(at, word, length) && !word[length]) return true;
    at += length;
  }
  return false;
}

/* An empty list may be one of types, and asks for nothing in any case. */
static bool holds_types(const tf_value *value) {
  if (!value || value->kind_case == KILN__TF__VALUE__KIND_TYPE) return true;
  if (value->kind_case != KILN__TF__VALUE__KIND_LIST) return false;
  const tf_list *list = value->list;
  return !(list->n_s + list->n_i + list->n_f + list->n_b + list->n_shape + list->n_tensor +
           list->n_func);
}

kiln_status *kiln_tf_check_attrs(const tf_node *node, const kiln_tf_operator *op) {
  for (size_t i = 0; i < node->n_attr; i++) {
    const char *name = node->attr[i]->key;
    if (name[0] != '_' && !kiln_is(name, "N") && !holds_types(node->attr[i]->value) &&
        !lists_word(op->attrs, name))
      return kiln_unsupported("attribute '%s' is not supported", name);
  }
  return NULL;
}

kiln_status *kiln_tf_declared_shape(kiln_graph *graph, const tf_shape *shape, kiln_shape *out) {
  int64_t dims[KILN_MAX_RANK] = {0};
  *out = (kiln_shape){KILN_UNKNOWN_RANK};
  if (shape) KILN_TRY(kiln_tensor_proto_shape(shape, dims, &out->rank));
  for (int axis = 0; axis < out->rank; axis++)
    out->dims[axis] =
        dims[axis] < 0 ? kiln_dim_symbol(graph->symbols, NULL) : kiln_dim_of(dims[axis]);
  return NULL;
}

const tf_value *kiln_tf_attr(const kiln_lowering *op, const char *name) {
  return kiln_tf_node_attr(kiln_tf_site_of(op)->vertex->message, name);
}

const tf_value *kiln_tf_attr_of_kind(kiln_lowering *op, const char *name,
                                     Kiln__Tf__Value__KindCase kind) {
  const tf_value *value = kiln_tf_attr(op, name);
  if (!value || value->kind_case == kind) return value;
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field(&kiln__tf__value__descriptor, kind);
  kiln_failed(
      op, kiln_invalid("attribute '%s' is of the wrong kind; expected '%s'", name, field->name));
  return NULL;
}

int64_t kiln_tf_int(kiln_lowering *op, const char *name, int64_t fallback) {
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_I);
  return value ? value->i : fallback;
}

float kiln_tf_float(kiln_lowering *op, const char *name, float fallback) {
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_F);
  return value ? value->f : fallback;
}

bool kiln_tf_bool(kiln_lowering *op, const char *name, bool fallback) {
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_B);
  return value ? value->b != 0 : fallback;
}

const char *kiln_tf_text(kiln_lowering *op, ProtobufCBinaryData bytes) {
  return kiln_arena_printf(op->import->scratch, "%.*s", (int)bytes.len,
                           bytes.len ? (const char *)bytes.data : "");
}

const char *kiln_tf_string(kiln_lowering *op, const char *name, const char *fallback) {
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_S);
  return value && !kiln_failed(op, kiln_import_spend(op->import, value->s.len / 256))
             ? kiln_tf_text(op, value->s)
             : fallback;
}

kiln_type kiln_tf_type(kiln_lowering *op, const char *name, kiln_type fallback) {
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_TYPE);
  kiln_type type = fallback;
  if (value)
    kiln_failed(op, kiln_tensor_proto_type(value->type, &type));
  else if (fallback == KILN_UNDEFINED)
    kiln_failed(op, kiln_invalid("attribute '%s' is missing; expected an element type", name));
  return type == KILN_UNDEFINED ? KILN_FLOAT32 : type;
}

const tf_list *kiln_tf_list(kiln_lowering *op, const char *name) {
  static const tf_list empty = KILN__TF__LIST__INIT;
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_LIST);
  return value ? value->list : &empty;
}

void kiln_tf_expect_default(kiln_lowering *op, const char *name, const char *usual) {
  const char *given = kiln_tf_string(op, name, usual);
  if (*given && !kiln_is(given, usual))
    kiln_failed(op, kiln_unsupported("'%s' is '%s'; expected '%s'", name, given, usual));
}
