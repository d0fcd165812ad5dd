#include "import/onnx/ml/ml.h"
#include "ops/tensor/rule.h"

static kiln_list list_of(const kiln_attr *attr) {
  if (attr->kind == KILN_ATTR_INTS)
    return (kiln_list){attr->name, KILN_INT64, attr->count, attr->ints};
  if (attr->kind == KILN_ATTR_FLOATS)
    return (kiln_list){attr->name, KILN_FLOAT32, attr->count, attr->floats};
  const kiln_view view = kiln_view_of(attr->tensor);
  return (kiln_list){attr->name, view.type, kiln_view_count(&view), view.data};
}

kiln_list kiln_ml_list(const kiln_lowering *op, const char *const *names) {
  for (const char *const *name = names; *name; name++) {
    const kiln_attr *attr = kiln_attr_find(&op->node, *name);
    if (attr && list_of(attr).count) return list_of(attr);
  }
  return (kiln_list){names[0], KILN_FLOAT32};
}

bool kiln_list_has(kiln_lowering *op, kiln_list list, size_t count) {
  if (list.count != count)
    kiln_failed(op, kiln_invalid("attribute '%s' has %zu elements; expected %zu", list.name,
                                 list.count, count));
  return !op->status;
}

bool kiln_list_holds(kiln_lowering *op, kiln_list list, bool strings) {
  if (list.count && (strings ? list.type != KILN_STRING : !kiln_type_is_real(list.type)))
    kiln_failed(op, kiln_invalid("attribute '%s' holds %s; expected %s", list.name,
                                 kiln_type_name(list.type), strings ? "strings" : "numbers"));
  return !op->status;
}

kiln_value *kiln_build_list(kiln_lowering *op, kiln_list list) {
  const kiln_shape shape = {1, {kiln_dim_of((int64_t)list.count)}};
  kiln_value *value;
  void *data;
  if (op->status ||
      kiln_failed(op, kiln_graph_new_constant(op->graph, list.type, &shape, &value, &data)))
    return &op->placeholder;
  if (list.count) memcpy(data, list.data, list.count * kiln_type_size(list.type));
  return value;
}

kiln_value *kiln_build_string(kiln_lowering *op, const char *text) {
  const kiln_string copy = {kiln_arena_printf(op->graph->arena, "%s", text), strlen(text)};
  return kiln_build_list(op, (kiln_list){"", KILN_STRING, 1, &copy});
}

int kiln_ml_choice(kiln_lowering *op, const char *name, const char *const *choices) {
  int choice = 0;
  return kiln_failed(op, kiln_read_choice(&op->node, name, choices, &choice)) ? 0 : choice;
}
