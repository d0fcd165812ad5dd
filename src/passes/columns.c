/* Models treat each of dozens of features by itself, and then join them. Joining them first leaves
 * one step in place of dozens. */
#include "passes/columns.h"

#include <string.h>

#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

enum { FEWEST_PARTS = 4, MOST_COLUMNS = 256, MAX_OPERANDS = 3 };

kiln_value *kiln_before_reshapes(kiln_value *value) {
  while (kiln_made_by(value, &kiln_op_reshape)) value = value->producer->inputs[0];
  return value;
}

static int concat_axis(const kiln_node *concat) {
  return kiln_axis_of(concat->outputs[0], kiln_attr_int(concat, "axis", 0));
}

int64_t kiln_part_columns(const kiln_node *concat, const kiln_value *part) {
  const kiln_shape *shape = kiln_shape_in(part);
  const kiln_dim columns =
      kiln_shape_product(concat->graph->symbols, shape, concat_axis(concat), shape->rank);
  return kiln_dim_known(columns) && kiln_shape_evaluable(shape) ? columns.value : 0;
}

kiln_value *kiln_emit_matrix(kiln_rewriter *rw, kiln_value *x, const kiln_value *part,
                             int64_t columns) {
  const kiln_dim rows =
      kiln_shape_product(rw->graph->symbols, kiln_shape_in(part), 0, concat_axis(rw->node));
  return kiln_emit_reshape(rw, x, &(kiln_shape){2, {rows, kiln_dim_of(columns)}});
}

kiln_value *kiln_emit_concat(kiln_rewriter *rw, kiln_value *const *parts, int count, int axis) {
  if (count == 1) return parts[0];
  kiln_node *concat = kiln_begin(rw, &kiln_op_concat, parts, count);
  kiln_attr_set_int(concat, "axis", axis);
  return kiln_finish(rw, concat);
}

/* Of the parts from `first` to `end` together. */
static kiln_shape run_shape(kiln_symbols *symbols, const kiln_node *concat, int first, int end) {
  const int axis = concat_axis(concat);
  kiln_shape shape = *kiln_shape_in(concat->inputs[first]);
  for (int i = first + 1; i < end; i++)
    shape.dims[axis] = kiln_dim_add(symbols, shape.dims[axis], kiln_size(concat->inputs[i], axis));
  return shape;
}

bool kiln_join_runs(kiln_rewriter *rw, kiln_node *concat, const kiln_run_joiner *joiner) {
  const int count = concat->input_count;
  if (concat_axis(concat) == 0 || count < joiner->fewest) return false;
  kiln_value **parts = NULL;
  int kept = 0, copied = 0;
  for (int first = 0, end; first < count; first = KILN_MAX(end, first + 1)) {
    for (end = first; end < count && joiner->extends(concat, first, end);) end++;
    if (end - first < joiner->fewest) continue;
    if (!parts) parts = KILN_NEW(rw->graph->arena, kiln_value *, (size_t)count);
    while (copied < first) parts[kept++] = concat->inputs[copied++];
    const kiln_shape shape = run_shape(rw->graph->symbols, concat, first, end);
    parts[kept++] = kiln_emit_reshape(rw, joiner->join(rw, concat, first, end), &shape);
    copied = end;
  }
  if (!parts) return false;
  while (copied < count) parts[kept++] = concat->inputs[copied++];
  return kiln_replace(rw, concat->outputs[0],
                      kiln_emit_concat(rw, parts, kept, concat_axis(concat)));
}

/* ---- The same arithmetic on each part ---- */

static const kiln_node *step_of(const kiln_node *concat, int part) {
  return kiln_before_reshapes(concat->inputs[part])->producer;
}

static bool is_single(const kiln_value *value) {
  return kiln_value_is_constant(value) && kiln_element_count(value) == 1 &&
         value->fact.type != KILN_STRING;
}

/* Ids often serve several tables. Floats that others read too would be computed twice. */
static bool is_free(const kiln_value *part) {
  if (!kiln_type_is_float(part->fact.type)) return true;
  while (part->use_count == 1 && kiln_made_by(part, &kiln_op_reshape))
    part = part->producer->inputs[0];
  return part->use_count == 1;
}

static bool is_same_step(const kiln_node *concat, int first, int part) {
  const kiln_node *model = step_of(concat, first), *step = step_of(concat, part);
  const int64_t columns = kiln_part_columns(concat, concat->inputs[part]);
  if (!step || !(step->op->flags & KILN_OP_ELEMENTWISE) || step->output_count != 1 ||
      step->input_count > MAX_OPERANDS || columns < 1 || columns > MOST_COLUMNS ||
      !is_free(concat->inputs[part]) || step->op != model->op ||
      step->input_count != model->input_count || !kiln_attr_all_equal(step, model))
    return false;
  bool varies = false;
  for (int i = 0; i < step->input_count; i++) {
    const kiln_value *x = step->inputs[i], *like = model->inputs[i];
    if (!x || !like || x->fact.type != like->fact.type || is_single(x) != is_single(like) ||
        (!is_single(x) && !kiln_same_shape(x, step->outputs[0])))
      return false;
    /* Clip's bounds cannot be lists. */
    if (is_single(x) && step->op == &kiln_op_clip &&
        memcmp(x->fact.data, like->fact.data, kiln_type_size(x->fact.type)) != 0)
      return false;
    varies |= !is_single(x);
  }
  return varies;
}

/* One constant if all parts have the same, and otherwise one for each column. */
static kiln_value *join_constants(kiln_rewriter *rw, const kiln_node *concat, int first, int end,
                                  int operand) {
  const kiln_fact *model = &step_of(concat, first)->inputs[operand]->fact;
  const size_t size = kiln_type_size(model->type);
  int64_t columns = 0;
  bool differ = false;
  for (int part = first; part < end; part++) {
    columns += kiln_part_columns(concat, concat->inputs[part]);
    differ |= memcmp(step_of(concat, part)->inputs[operand]->fact.data, model->data, size) != 0;
  }
  kiln_value *joined;
  void *data;
  const kiln_shape shape = {differ, {kiln_dim_of(columns)}};
  if (kiln_rewrite_failed(rw,
                          kiln_graph_new_constant(rw->graph, model->type, &shape, &joined, &data)))
    return step_of(concat, first)->inputs[operand];
  char *to = memcpy(data, model->data, size);
  for (int part = first; differ && part < end; part++)
    for (int64_t left = kiln_part_columns(concat, concat->inputs[part]); left > 0;
         left--, to += size)
      memcpy(to, step_of(concat, part)->inputs[operand]->fact.data, size);
  return joined;
}

static kiln_value *join_steps(kiln_rewriter *rw, const kiln_node *concat, int first, int end) {
  const kiln_node *model = step_of(concat, first);
  kiln_value *operands[MAX_OPERANDS];
  kiln_value **parts = KILN_NEW(rw->graph->arena, kiln_value *, (size_t)(end - first));
  for (int i = 0; i < model->input_count; i++) {
    if (is_single(model->inputs[i])) {
      operands[i] = join_constants(rw, concat, first, end, i);
      continue;
    }
    for (int part = first; part < end; part++)
      parts[part - first] =
          kiln_emit_matrix(rw, step_of(concat, part)->inputs[i], concat->inputs[part],
                           kiln_part_columns(concat, concat->inputs[part]));
    operands[i] = kiln_emit_concat(rw, parts, end - first, 1);
  }
  return kiln_emit_like(rw, model, operands);
}

static bool join_before_arithmetic(kiln_rewriter *rw, kiln_node *node) {
  return kiln_join_runs(rw, node, &(kiln_run_joiner){FEWEST_PARTS, is_same_step, join_steps});
}

/* ---- Neighbouring columns of one matrix ---- */

/* The matrix, or NULL. */
static kiln_value *cut_of(const kiln_node *concat, int part, kiln_cut *cut) {
  const kiln_value *x = kiln_before_reshapes(concat->inputs[part]);
  if (!x->producer || !kiln_match_cut(x->producer, x->output_index, cut)) return NULL;
  kiln_value *matrix = x->producer->inputs[0];
  const bool fits = kiln_rank(matrix) == 2 && cut->axis == 1 && cut->start >= 0 &&
                    kiln_dim_known(kiln_size(matrix, 1)) && cut->length > 0 &&
                    cut->length == kiln_part_columns(concat, concat->inputs[part]);
  return fits ? matrix : NULL;
}

static bool is_next_cut(const kiln_node *concat, int first, int part) {
  kiln_cut cut, before;
  const kiln_value *matrix = cut_of(concat, part, &cut);
  return matrix && (part == first || (cut_of(concat, part - 1, &before) == matrix &&
                                      before.start + before.length == cut.start));
}

static kiln_value *join_cuts(kiln_rewriter *rw, const kiln_node *concat, int first, int end) {
  kiln_cut front = {0}, back = {0};
  kiln_value *matrix = cut_of(concat, first, &front);
  cut_of(concat, end - 1, &back);
  const int64_t stop = back.start + back.length, axis = 1;
  return KILN_EMIT(rw, &kiln_op_slice, matrix, kiln_graph_add_ints(rw->graph, &front.start, 1),
                   kiln_graph_add_ints(rw->graph, &stop, 1),
                   kiln_graph_add_ints(rw->graph, &axis, 1));
}

static bool rejoin_cuts(kiln_rewriter *rw, kiln_node *node) {
  return kiln_join_runs(rw, node, &(kiln_run_joiner){FEWEST_PARTS, is_next_cut, join_cuts});
}

const kiln_rule kiln_column_rules[] = {
    {"Concat of neighbouring cuts", &kiln_op_concat, rejoin_cuts},
    {"Concat before arithmetic", &kiln_op_concat, join_before_arithmetic},
    {0},
};
