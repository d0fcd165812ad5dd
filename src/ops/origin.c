#include "ops/origin.h"

#include "ops/registry.h"

/* A search that needs more than this names nothing, rather than only some of the inputs. */
enum { MOST_VISITED = 256, MOST_NAMED = 4 };

typedef struct place {
  const kiln_value *value;
  int64_t column;
} place;

typedef struct search {
  place seen[MOST_VISITED];
  size_t count;
  bool gave_up;
} search;

static void visit(search *s, const kiln_value *value, int64_t column) {
  if (!value || kiln_value_is_constant(value)) return;
  if (!value->producer) column = KILN_ANY_COLUMN;
  for (size_t i = 0; i < s->count; i++)
    if (s->seen[i].value == value && s->seen[i].column == column) return;
  if (s->count == MOST_VISITED)
    s->gave_up = true;
  else
    s->seen[s->count++] = (place){value, column};
}

/* -1 if that is not a number. */
static int64_t columns_of(const kiln_value *value) {
  const kiln_shape *shape = &value->fact.shape;
  if (shape->rank < 1 || !kiln_dim_known(shape->dims[shape->rank - 1])) return -1;
  return shape->dims[shape->rank - 1].value;
}

static bool visit_part(search *s, place at) {
  const kiln_node *concat = at.value->producer;
  const int64_t axis = kiln_attr_int(concat, "axis", 0);
  if (axis != -1 && axis != at.value->fact.shape.rank - 1) return false;
  for (int i = 0; i < concat->input_count; i++) {
    const int64_t columns = columns_of(concat->inputs[i]);
    if (columns < 0) return false;
    if (at.column < columns) {
      visit(s, concat->inputs[i], at.column);
      return true;
    }
    at.column -= columns;
  }
  return false;
}

static void visit_sources(search *s, place at) {
  const kiln_node *node = at.value->producer;
  if (!node || node->op->flags & KILN_OP_SHAPE_ONLY) return;
  if (node->op == &kiln_op_concat && at.column >= 0 && visit_part(s, at)) return;
  const bool keeps_columns = node->op->flags & (KILN_OP_ELEMENTWISE | KILN_OP_RESHAPE);
  const int sources = node->op->flags & KILN_OP_RESHAPE ? 1 : node->input_count;
  for (int i = 0; i < sources; i++) {
    const kiln_value *input = node->inputs[i];
    const bool same = keeps_columns && input && columns_of(input) >= 0 &&
                      columns_of(input) == columns_of(at.value);
    visit(s, input, same ? at.column : KILN_ANY_COLUMN);
  }
}

kiln_status *kiln_blame_origin(kiln_status *status, const kiln_node *node, int index,
                               int64_t column) {
  if (!status) return NULL;
  search s = {.count = 0};
  visit(&s, node->inputs[index], column);
  for (size_t i = 0; i < s.count; i++) visit_sources(&s, s.seen[i]);

  kiln_text names = {0};
  size_t found = 0;
  for (size_t port = 0; port < node->graph->input_count; port++) {
    const kiln_port *input = &node->graph->inputs[port];
    for (size_t i = 0; i < s.count; i++)
      if (s.seen[i].value == input->value)
        kiln_text_printf(&names, "%s'%s'", found++ ? " or " : "", input->name);
  }
  if (found && found <= MOST_NAMED && !s.gave_up)
    status = kiln_status_wrap(status, "input %s", kiln_text_string(&names));
  kiln_text_free(&names);
  return status;
}
