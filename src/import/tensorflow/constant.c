/* Constants: those in the file, and those that follow from them. */
#include "formats/tensor_proto.h"
#include "import/tensorflow/import.h"
#include "passes/evaluate.h"

/* Of a model's constants that are repeated values, or are computed while it is imported. */
enum { MAX_INFLATED_BYTES = 1 << 28 };

static kiln_status *inflate(kiln_tf_import *import, size_t bytes) {
  if (bytes > MAX_INFLATED_BYTES - import->inflated_bytes)
    return kiln_unsupported("the constants expand past the limit of %d bytes", MAX_INFLATED_BYTES);
  import->inflated_bytes += bytes;
  return NULL;
}

/* A list may repeat a long string many times, which is copied once. */
void kiln_tf_keep_strings(const kiln_tf_import *import, kiln_string *strings, size_t count) {
  enum { LONG_STRING = 32 };
  kiln_map copies = {.arena = import->base->scratch};
  kiln_string last = {0};
  for (size_t i = 0; i < count; i++) {
    const bool repeats = i > 0 && strings[i].data == last.data && strings[i].size == last.size;
    last = strings[i];
    const bool is_long = last.size >= LONG_STRING;
    strings[i].data = repeats   ? strings[i - 1].data
                      : is_long ? kiln_map_get(&copies, &last, sizeof last)
                                : NULL;
    if (strings[i].data) continue;
    char *copy = kiln_arena_copy(import->graph->arena, last.data, last.size);
    if (is_long)
      kiln_map_put(&copies, kiln_arena_copy(copies.arena, &last, sizeof last), sizeof last, copy);
    strings[i].data = copy;
  }
}

kiln_status *kiln_tf_read_tensor(kiln_tf_import *import, const tf_tensor *tensor,
                                 kiln_value **out) {
  *out = kiln_recall(&import->constants, tensor);
  if (*out) return NULL;
  kiln_tensor described = {0};
  KILN_TRY(kiln_tensor_proto_describe(tensor, &described));
  const kiln_shape shape = kiln_shape_of(described.shape, described.rank);
  size_t offset;
  kiln_buffer *buffer =
      kiln_protobuf_buffer(&import->file, described.data, described.bytes, &offset);
  if (buffer) {
    *out = kiln_graph_add_constant(import->graph, described.type, &shape, buffer, offset);
  } else {
    void *data;
    KILN_TRY(inflate(import, described.bytes));
    KILN_TRY(kiln_graph_new_constant(import->graph, described.type, &shape, out, &data));
    kiln_tensor_proto_read(tensor, &described, data);
    if (described.type == KILN_STRING)
      kiln_tf_keep_strings(import, data, described.bytes / sizeof(kiln_string));
  }
  kiln_remember(&import->constants, tensor, *out);
  return NULL;
}

kiln_value *kiln_tf_tensor(kiln_lowering *op, const tf_tensor *tensor) {
  kiln_value *value;
  return kiln_failed(op, kiln_tf_read_tensor(kiln_tf_import_of(op), tensor, &value))
             ? &op->placeholder
             : value;
}

kiln_value *kiln_tf_adopt(kiln_lowering *op, const kiln_value *constant) {
  kiln_tf_import *import = kiln_tf_import_of(op);
  const kiln_fact *fact = &constant->fact;
  kiln_value *value = kiln_recall(&import->constants, constant);
  if (value || op->status) return value ? value : &op->placeholder;
  if (constant->buffer && fact->type != KILN_STRING) {
    const ptrdiff_t offset = (const char *)fact->data - (char *)kiln_buffer_data(constant->buffer);
    value = kiln_graph_add_constant(op->graph, fact->type, &fact->shape, constant->buffer,
                                    (size_t)offset);
  } else {
    const kiln_view view = kiln_view_of(fact);
    void *data;
    if (kiln_failed(op, kiln_graph_new_constant(op->graph, view.type, &fact->shape, &value, &data)))
      return &op->placeholder;
    memcpy(data, view.data, kiln_view_bytes(&view));
    if (view.type == KILN_STRING) kiln_tf_keep_strings(import, data, kiln_view_count(&view));
  }
  kiln_remember(&import->constants, constant, value);
  return value;
}

/* ---- Computing ---- */

static kiln_status *varies(const char *role) {
  return kiln_unsupported("%s must be known when the model loads", role);
}

/* Rearranged strings point into the node's inputs, so they need no room for characters. */
static bool can_compute(const kiln_node *node) {
  const kiln_op *op = node->op;
  const bool rearranges = op->flags & KILN_OP_RESHAPE || op == &kiln_op_concat ||
                          op == &kiln_op_gather || op == &kiln_op_slice || op == &kiln_op_expand;
  for (int i = 0; i < node->output_count; i++) {
    const kiln_fact *fact = &node->outputs[i]->fact;
    if (!kiln_fact_is_tensor(fact) || !kiln_shape_known(&fact->shape) ||
        (fact->type == KILN_STRING && !rearranges))
      return false;
  }
  return op->reference != NULL;
}

/* Computes a node of constants, and has its readers read the results. */
static kiln_status *fold(kiln_tf_import *import, kiln_node *node, const char *role) {
  KILN_TRY(kiln_node_infer(node));
  if (!can_compute(node)) return varies(role);
  for (int i = 0; i < node->output_count; i++) {
    const kiln_view view = kiln_view_of(&node->outputs[i]->fact);
    KILN_TRY(inflate(import, kiln_view_bytes(&view)));
  }
  if (kiln_evaluation_work(node) > (double)(MAX_INFLATED_BYTES - import->inflated_bytes))
    return kiln_unsupported("%s would take too long to compute when the model loads", role);
  import->inflated_bytes += (size_t)kiln_evaluation_work(node);
  kiln_value **results = KILN_NEW(import->base->scratch, kiln_value *, (size_t)node->output_count);
  KILN_TRY(kiln_evaluate(node, results));
  for (int i = 0; i < node->output_count; i++)
    kiln_remember(&import->constants, node->outputs[i], results[i]);
  return NULL;
}

/* An input of `node` that is still to be computed, or NULL. */
static kiln_value *next_unknown(kiln_tf_import *import, kiln_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i] || kiln_value_is_constant(node->inputs[i])) continue;
    kiln_value *folded = kiln_recall(&import->constants, node->inputs[i]);
    if (!folded) return node->inputs[i];
    kiln_node_set_input(node, i, folded);
  }
  return NULL;
}

static kiln_status *compute(kiln_tf_import *import, kiln_value *value, const char *role) {
  typedef struct pending {
    kiln_value *value;
    struct pending *reader;
  } pending;
  for (pending *top = &(pending){value}; top;) {
    kiln_node *node = top->value->producer;
    if (!node) return varies(role);
    KILN_TRY(kiln_import_spend(import->base, 1 + (size_t)node->input_count / 16));
    kiln_value *unknown = next_unknown(import, node);
    if (unknown) {
      top = kiln_arena_copy(import->base->scratch, &(pending){unknown, top}, sizeof *top);
    } else {
      KILN_TRY(fold(import, node, role));
      top = top->reader;
    }
  }
  return NULL;
}

kiln_value *kiln_tf_constant(kiln_lowering *op, kiln_value *value, const char *role) {
  kiln_tf_import *import = kiln_tf_import_of(op);
  if (op->status) return &op->placeholder;
  if (!value->producer && value->fact.data) return value;
  if (!kiln_recall(&import->constants, value) && kiln_failed(op, compute(import, value, role)))
    return &op->placeholder;
  return kiln_recall(&import->constants, value);
}

int kiln_tf_ints(kiln_lowering *op, kiln_value *value, const char *role, int64_t *out,
                 int capacity) {
  int count = kiln_fact_ints(&value->fact, out, capacity);
  if (count < 0) count = kiln_fact_ints(&kiln_tf_constant(op, value, role)->fact, out, capacity);
  if (count < 0)
    kiln_failed(op, kiln_invalid("%s is %s %s; expected at most %d integers", role,
                                 kiln_type_name(value->fact.type),
                                 kiln_shape_label(&value->fact.shape).text, capacity));
  return op->status ? 0 : count;
}

int64_t kiln_tf_scalar(kiln_lowering *op, kiln_value *value, const char *role) {
  int64_t number = 0;
  if (!kiln_tf_ints(op, value, role, &number, 1))
    kiln_failed(op, kiln_invalid("%s is empty; expected one integer", role));
  return op->status ? 0 : number;
}
