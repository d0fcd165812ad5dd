/* Indexing by Range. The transformers library builds a padding mask by looking every (batch, key)
 * up in the input mask and comparing positions with 0, which all comes to a Reshape. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

enum { MAX_RAMP_DEPTH = 6 };

/* An int64 tensor whose element at (i, j, ...) is i * steps[0] + j * steps[1] + ..., where no step
 * is negative. */
typedef struct ramp {
  kiln_dim steps[KILN_MAX_RANK];
} ramp;

static bool match_ramp(kiln_symbols *symbols, const kiln_value *value, ramp *out, int depth);

static bool read_factor(const kiln_value *value, kiln_dim *out) {
  return kiln_fact_dims(&value->fact, out, 1) == 1 && kiln_dim_lower_bound(*out) >= 0;
}

/* Adds `factor` times `part`, broadcast to `whole`, to a ramp of that shape. */
static bool add_ramp(kiln_symbols *symbols, const kiln_value *part, kiln_dim factor,
                     const kiln_value *whole, ramp *sum, int depth) {
  ramp own;
  if (!match_ramp(symbols, part, &own, depth)) return false;
  for (int axis = 0, at = kiln_rank(whole) - kiln_rank(part); axis < kiln_rank(part);
       axis++, at++) {
    if (kiln_dim_is(kiln_size(part, axis), 1)) continue;
    if (!kiln_dim_equal(kiln_size(part, axis), kiln_size(whole, at))) return false;
    sum->steps[at] =
        kiln_dim_add(symbols, sum->steps[at], kiln_dim_mul(symbols, own.steps[axis], factor));
  }
  return !kiln_symbols_take_fault(symbols);
}

/* Only a Reshape that adds or drops axes of size 1 is followed. */
static bool reshape_ramp(kiln_symbols *symbols, const kiln_value *from, const kiln_value *to,
                         ramp *out, int depth) {
  ramp own;
  if (!match_ramp(symbols, from, &own, depth)) return false;
  for (int i = 0, j = 0;; i++, j++) {
    while (i < kiln_rank(from) && kiln_dim_is(kiln_size(from, i), 1)) i++;
    while (j < kiln_rank(to) && kiln_dim_is(kiln_size(to, j), 1)) j++;
    if (i == kiln_rank(from) || j == kiln_rank(to))
      return i == kiln_rank(from) && j == kiln_rank(to);
    if (!kiln_dim_equal(kiln_size(from, i), kiln_size(to, j))) return false;
    out->steps[j] = own.steps[i];
  }
}

/* What is left of a Range over a fixed size: 0, 1, 2, ... in any shape. */
static bool constant_ramp(const kiln_value *value, ramp *out) {
  const int64_t *elements = value->fact.data;
  const kiln_view view = kiln_view_of(&value->fact);
  for (size_t i = 0; i < kiln_view_count(&view); i++) {
    if (elements[i] != (int64_t)i) return false;
  }
  for (int axis = 0; axis < view.rank; axis++) {
    out->steps[axis] = kiln_dim_of((int64_t)kiln_view_span(&view, axis + 1, view.rank));
  }
  return true;
}

static bool match_ramp(kiln_symbols *symbols, const kiln_value *value, ramp *out, int depth) {
  *out = (ramp){0};
  if (value->fact.type != KILN_INT64) return false;
  if (kiln_value_is_constant(value)) return constant_ramp(value, out);
  const kiln_node *node = value->producer;
  if (!node || !kiln_shape_evaluable(kiln_shape_in(value)) || !depth--) return false;
  kiln_value *const *in = node->inputs;
  const kiln_dim one = kiln_dim_of(1);
  if (node->op == &kiln_op_range) return kiln_is_scalar(in[0], 0) && read_factor(in[2], out->steps);
  if (node->op == &kiln_op_reshape) return reshape_ramp(symbols, in[0], value, out, depth);
  if (node->op == &kiln_op_expand) return add_ramp(symbols, in[0], one, value, out, depth);
  if (node->op == &kiln_op_add) {
    return add_ramp(symbols, in[0], one, value, out, depth) &&
           add_ramp(symbols, in[1], one, value, out, depth);
  }
  kiln_dim factor;
  return node->op == &kiln_op_mul && read_factor(in[1], &factor) &&
         add_ramp(symbols, in[0], factor, value, out, depth);
}

/* Whether the ramp counts 0, 1, 2, ... up to `count`, in the order of its elements. */
static bool enumerates(kiln_symbols *symbols, const ramp *indices, const kiln_value *like,
                       kiln_dim count) {
  kiln_dim stride = kiln_dim_of(1);
  for (int axis = kiln_rank(like) - 1; axis >= 0; axis--) {
    if (kiln_dim_is(kiln_size(like, axis), 1)) continue;
    if (!kiln_dim_equal(indices->steps[axis], stride)) return false;
    stride = kiln_dim_mul(symbols, stride, kiln_size(like, axis));
  }
  return kiln_dim_equal(stride, count);
}

static bool replace_by_reshape(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *y = node->outputs[0];
  return kiln_shape_evaluable(kiln_shape_in(y)) &&
         kiln_replace(rw, y, kiln_emit_reshape(rw, node->inputs[0], kiln_shape_in(y)));
}

static bool gather_in_order(kiln_rewriter *rw, kiln_node *node) {
  kiln_symbols *symbols = rw->graph->symbols;
  const kiln_dim size = kiln_size(node->inputs[0], (int)kiln_attr_int(node, "axis", 0));
  ramp indices;
  return match_ramp(symbols, node->inputs[1], &indices, MAX_RAMP_DEPTH) &&
         enumerates(symbols, &indices, node->inputs[1], size) && replace_by_reshape(rw, node);
}

static kiln_value *take_first(kiln_rewriter *rw, kiln_value *x, int axis, kiln_dim count) {
  kiln_value *limit = kiln_emit_dims(rw, KILN_INT64, &count, 1, true);
  kiln_value *positions =
      KILN_EMIT(rw, &kiln_op_range, kiln_graph_add_scalar(rw->graph, KILN_INT64, 0), limit,
                kiln_graph_add_scalar(rw->graph, KILN_INT64, 1));
  kiln_node *gather = KILN_BEGIN(rw, &kiln_op_gather, x, positions);
  kiln_attr_set_int(gather, "axis", axis);
  return kiln_finish(rw, gather);
}

/* A file that does not name its sizes cannot say that the mask is as large as the ids. The lookup
 * in the flattened mask then becomes one of rows and one of columns, which keep a batch apart. */
static bool gather_corner(kiln_rewriter *rw, kiln_node *node) {
  kiln_symbols *symbols = rw->graph->symbols;
  const kiln_value *flat = node->inputs[0], *at = node->inputs[1];
  const kiln_node *reshape = kiln_made_by(flat, &kiln_op_reshape);
  kiln_value *x = reshape ? reshape->inputs[0] : NULL, *y = node->outputs[0];
  ramp indices;
  if (!x || kiln_rank(x) != 2 || kiln_dim_known(kiln_size(x, 1)) || kiln_rank(at) < 2 ||
      !kiln_dim_equal(kiln_size(flat, (int)kiln_attr_int(node, "axis", 0)),
                      kiln_shape_product(symbols, kiln_shape_in(x), 0, 2)) ||
      !kiln_shape_evaluable(kiln_shape_in(y)) || !match_ramp(symbols, at, &indices, MAX_RAMP_DEPTH))
    return false;
  const int last = kiln_rank(at) - 1;
  if (!kiln_dim_equal(indices.steps[0], kiln_size(x, 1)) || !kiln_dim_is(indices.steps[last], 1) ||
      !kiln_dim_is(kiln_shape_product(symbols, kiln_shape_in(at), 1, last), 1))
    return false;
  kiln_value *corner =
      take_first(rw, take_first(rw, x, 0, kiln_size(at, 0)), 1, kiln_size(at, last));
  return kiln_replace(rw, y, kiln_emit_reshape(rw, corner, kiln_shape_in(y)));
}

static bool gather_nd_in_order(kiln_rewriter *rw, kiln_node *node) {
  kiln_symbols *symbols = rw->graph->symbols;
  const kiln_value *x = node->inputs[0], *indices = node->inputs[1];
  const kiln_node *stack = kiln_made_by(indices, &kiln_op_concat);
  if (!stack || kiln_attr_int(node, "batch_dims", 0) || stack->input_count > kiln_rank(x) ||
      kiln_axis_of(indices, kiln_attr_int(stack, "axis", 0)) != kiln_rank(indices) - 1) {
    return false;
  }
  ramp flat = {0};
  kiln_dim stride = kiln_dim_of(1);
  for (int axis = stack->input_count - 1; axis >= 0; axis--) {
    const kiln_value *part = stack->inputs[axis];
    if (!kiln_dim_is(kiln_size(part, -1), 1) ||
        !add_ramp(symbols, part, stride, stack->inputs[0], &flat, MAX_RAMP_DEPTH)) {
      return false;
    }
    stride = kiln_dim_mul(symbols, stride, kiln_size(x, axis));
  }
  return enumerates(symbols, &flat, stack->inputs[0], stride) && replace_by_reshape(rw, node);
}

static bool never_negative(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *y = node->outputs[0];
  ramp positions;
  if (!kiln_is_scalar(node->inputs[1], 0) || !kiln_shape_evaluable(kiln_shape_in(y)) ||
      !match_ramp(rw->graph->symbols, node->inputs[0], &positions, MAX_RAMP_DEPTH)) {
    return false;
  }
  kiln_value *always = kiln_graph_add_scalar(rw->graph, KILN_BOOL, 1);
  return kiln_replace(rw, y, kiln_emit_expand(rw, always, kiln_shape_in(y)));
}

const kiln_rule kiln_ramp_rules[] = {
    {"Gather in order", &kiln_op_gather, gather_in_order},
    {"Gather of a corner", &kiln_op_gather, gather_corner},
    {"GatherND in order", &kiln_op_gather_nd, gather_nd_in_order},
    {"positions are not negative", &kiln_op_greater_or_equal, never_negative},
    {0},
};
