#include "graph/equal.h"

#include <string.h>

/* Each graph has its own table of symbols, so they are compared by number. */
static bool same_shape(const kiln_shape *a, const kiln_shape *b) {
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++) {
    const kiln_dim x = a->dims[axis], y = b->dims[axis];
    const int symbol = kiln_dim_symbol_index(x);
    if (symbol < 0 ? !kiln_dim_equal(x, y) : symbol != kiln_dim_symbol_index(y)) return false;
  }
  return true;
}

static bool same_kind(const kiln_fact *a, const kiln_fact *b) {
  return a->type == b->type && same_shape(&a->shape, &b->shape) &&
         a->is_sequence == b->is_sequence && a->is_optional == b->is_optional &&
         (a->item && b->item ? same_shape(a->item, b->item) : a->item == b->item);
}

static bool same_contents(const kiln_fact *a, const kiln_fact *b) {
  if (a->data == b->data) return true;
  size_t count = 1;
  for (int axis = 0; axis < a->shape.rank; axis++) count *= (size_t)a->shape.dims[axis].value;
  if (a->type != KILN_STRING) return !memcmp(a->data, b->data, count * kiln_type_size(a->type));
  const kiln_string *x = a->data, *y = b->data;
  for (size_t i = 0; i < count; i++)
    if (x[i].size != y[i].size || (x[i].size && memcmp(x[i].data, y[i].data, x[i].size) != 0))
      return false;
  return true;
}

static bool same_value(const kiln_value *a, const kiln_value *b) {
  if (!a || !b) return a == b;
  if (kiln_value_is_constant(a) != kiln_value_is_constant(b)) return false;
  if (a->producer || b->producer) return a->producer && b->producer && a->id == b->id;
  if (!kiln_value_is_constant(a)) return a->id == b->id;
  return same_kind(&a->fact, &b->fact) && same_contents(&a->fact, &b->fact);
}

static bool same_values(kiln_value *const *a, kiln_value *const *b, int count) {
  for (int i = 0; i < count; i++)
    if (!same_value(a[i], b[i])) return false;
  return true;
}

static bool same_node(const kiln_node *a, const kiln_node *b) {
  return a->op == b->op && a->input_count == b->input_count && a->output_count == b->output_count &&
         same_values(a->inputs, b->inputs, a->input_count) &&
         same_values(a->outputs, b->outputs, a->output_count) && kiln_attr_all_equal(a, b);
}

static bool same_ports(const kiln_port *a, const kiln_port *b, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(a[i].name, b[i].name) != 0 || !same_value(a[i].value, b[i].value) ||
        !same_value(a[i].fallback, b[i].fallback))
      return false;
  return true;
}

bool kiln_graph_equal(const kiln_graph *a, const kiln_graph *b) {
  if (a->node_count != b->node_count || a->input_count != b->input_count ||
      a->output_count != b->output_count || !same_ports(a->inputs, b->inputs, a->input_count) ||
      !same_ports(a->outputs, b->outputs, a->output_count))
    return false;
  /* What a body takes follows from its node's inputs, and has unknown sizes, which equal no other.
   */
  for (size_t i = 0; i < a->input_count && !a->is_body; i++)
    if (!same_kind(&a->inputs[i].value->fact, &b->inputs[i].value->fact)) return false;
  for (const kiln_node *x = a->first, *y = b->first; x; x = x->next, y = y->next)
    if (!same_node(x, y)) return false;
  return true;
}
