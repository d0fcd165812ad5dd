#include "import/tensorflow/text.h"

static kiln_value *constant_of(kiln_lowering *op, ProtobufCBinaryData *items, size_t count,
                               bool is_list) {
  struct {
    tf_tensor tensor;
    tf_shape shape;
    Tensorflow__TensorShapeProto__Dim dim, *dims;
  } *made = kiln_arena_alloc(op->import->scratch, 1, sizeof *made);
  made->dim.size = (int64_t)count;
  made->dims = &made->dim;
  made->shape = (tf_shape){.n_dim = is_list, .dim = &made->dims};
  made->tensor = (tf_tensor){.dtype = TENSORFLOW__DATA_TYPE__DT_STRING,
                             .tensor_shape = &made->shape,
                             .n_string_val = count,
                             .string_val = items};
  return kiln_tf_tensor(op, &made->tensor);
}

kiln_value *kiln_tf_strings(kiln_lowering *op, ProtobufCBinaryData *items, size_t count) {
  return constant_of(op, items, count, true);
}

kiln_value *kiln_tf_string_scalar(kiln_lowering *op, const char *text) {
  const ProtobufCBinaryData item = {strlen(text), (uint8_t *)text};
  return constant_of(op, kiln_arena_copy(op->import->scratch, &item, sizeof item), 1, false);
}

const char *kiln_tf_constant_text(kiln_lowering *op, kiln_value *value, const char *role) {
  const kiln_fact *fact = &kiln_tf_constant(op, value, role)->fact;
  if (op->status) return "";
  const kiln_view view = kiln_view_of(fact);
  const kiln_string *text = view.data;
  if (view.type != KILN_STRING || kiln_view_count(&view) != 1 ||
      (text->size && memchr(text->data, 0, text->size)))
    kiln_failed(op, kiln_unsupported("%s must be one string without a zero byte", role));
  if (op->status) return "";
  return kiln_tf_text(op, (ProtobufCBinaryData){text->size, (uint8_t *)text->data});
}
