/* Lookups in tables of embeddings. */
#include "passes/columns.h"
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

/* The Gather that makes `value`, if it picks rows of a constant matrix. */
static const kiln_node *lookup_of(const kiln_value *value) {
  const kiln_node *gather = kiln_made_by(value, &kiln_op_gather);
  if (!gather || kiln_attr_int(gather, "axis", 0) != 0) return NULL;
  const kiln_value *table = gather->inputs[0];
  const bool fits = kiln_value_is_constant(table) && kiln_rank(table) == 2 &&
                    kiln_element_count(table) > 0 && table->fact.type != KILN_STRING;
  return fits ? gather : NULL;
}

static int64_t wraps(const kiln_node *gather) { return kiln_attr_int(gather, "wraps", 1); }

static kiln_value *emit_wide(kiln_rewriter *rw, kiln_value *ids) {
  if (ids->fact.type == KILN_INT64) return ids;
  kiln_node *cast = KILN_BEGIN(rw, &kiln_op_cast, ids);
  kiln_attr_set_int(cast, "to", KILN_INT64);
  return kiln_finish(rw, cast);
}

/* Keras spells out what Gather can do itself: Where(i < 0, i + rows, i). */
static bool wrap_in_gather(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *where = kiln_made_by(node->inputs[1], &kiln_op_where);
  if (!where || !lookup_of(node->outputs[0]) || wraps(node)) return false;
  const kiln_node *less = kiln_made_by(where->inputs[0], &kiln_op_less);
  const kiln_node *add = kiln_made_by(where->inputs[1], &kiln_op_add);
  kiln_value *ids = where->inputs[2];
  double zero, rows;
  if (!less || !add || less->inputs[0] != ids || add->inputs[0] != ids ||
      !kiln_same_shape(ids, node->inputs[1]) || !kiln_constant_scalar(less->inputs[1], &zero) ||
      !kiln_constant_scalar(add->inputs[1], &rows) || zero != 0 ||
      rows != (double)kiln_size(node->inputs[0], 0).value)
    return false;
  kiln_attr_set_int(node, "wraps", 1);
  return kiln_rewire(rw, node, 1, ids);
}

/* ---- Lookups side by side ---- */

static const kiln_node *part_lookup(const kiln_node *concat, int part) {
  return lookup_of(kiln_before_reshapes(concat->inputs[part]));
}

/* How many ids each row of the part has; 0 if a row is not made of whole embeddings. */
static int64_t fields_of(const kiln_node *concat, int part) {
  const int64_t columns = kiln_part_columns(concat, concat->inputs[part]);
  const int64_t width = kiln_size(part_lookup(concat, part)->inputs[0], 1).value;
  return columns % width ? 0 : columns / width;
}

static bool is_lookup(const kiln_node *concat, int first, int part) {
  enum { MOST_FIELDS = 1 << 12 };
  const kiln_node *gather = part_lookup(concat, part);
  return gather && fields_of(concat, part) > 0 && fields_of(concat, part) <= MOST_FIELDS &&
         wraps(gather) == wraps(part_lookup(concat, first));
}

static kiln_value *join_lookups(kiln_rewriter *rw, const kiln_node *concat, int first, int end) {
  const int count = end - first;
  kiln_value **ids = KILN_NEW(rw->graph->arena, kiln_value *, (size_t)count);
  kiln_value **inputs = KILN_NEW(rw->graph->arena, kiln_value *, (size_t)count + 1);
  int64_t *fields = KILN_NEW(rw->graph->arena, int64_t, (size_t)count);
  for (int i = 0; i < count; i++) {
    const kiln_node *gather = part_lookup(concat, first + i);
    fields[i] = fields_of(concat, first + i);
    ids[i] = kiln_emit_matrix(rw, emit_wide(rw, gather->inputs[1]), concat->inputs[first + i],
                              fields[i]);
    inputs[i + 1] = gather->inputs[0];
  }
  inputs[0] = kiln_emit_concat(rw, ids, count, 1);
  kiln_node *node = kiln_begin(rw, &kiln_op_embeddings, inputs, count + 1);
  kiln_attr_set_ints(node, "fields", fields, (size_t)count);
  kiln_attr_set_int(node, "wraps", wraps(part_lookup(concat, first)));
  return kiln_finish(rw, node);
}

static bool concat_of_lookups(kiln_rewriter *rw, kiln_node *node) {
  return kiln_join_runs(rw, node, &(kiln_run_joiner){1, is_lookup, join_lookups});
}

/* PairProducts and PairDots read it where it lies, which a Gather's output cannot be. */
static bool pairs_of_lookup(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_node *gather = lookup_of(kiln_before_reshapes(x));
  if (!gather || kiln_size(x, 1).value % kiln_size(gather->inputs[0], 1).value) return false;
  const int64_t fields = kiln_size(x, 1).value / kiln_size(gather->inputs[0], 1).value;
  const kiln_shape shape = {2, {kiln_size(x, 0), kiln_dim_of(fields)}};
  kiln_value *ids = kiln_emit_reshape(rw, emit_wide(rw, gather->inputs[1]), &shape);
  kiln_node *lookups = KILN_BEGIN(rw, &kiln_op_embeddings, ids, gather->inputs[0]);
  kiln_attr_set_ints(lookups, "fields", &fields, 1);
  kiln_attr_set_int(lookups, "wraps", wraps(gather));
  return kiln_rewire(rw, node, 0, kiln_finish(rw, lookups));
}

/* ---- Bags ---- */

static bool reduce_lookups(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *gather = lookup_of(node->inputs[0]);
  kiln_value *y = node->outputs[0];
  if (!gather || node->inputs[0]->use_count != 1 || !kiln_is_f32(y) ||
      !kiln_shape_evaluable(kiln_shape_in(y)))
    return false;
  kiln_value *ids = gather->inputs[1];
  /* The mean of nothing is NaN here, but 0 for a bag. */
  if (kiln_rank(ids) < 1 || kiln_reduced_axis(node) != kiln_rank(ids) - 1 ||
      (node->op != &kiln_op_reduce_sum && kiln_dim_lower_bound(kiln_size(ids, -1)) < 1))
    return false;
  kiln_node *bag =
      KILN_BEGIN(rw, &kiln_op_segment_reduce, gather->inputs[0], NULL, NULL, emit_wide(rw, ids));
  kiln_attr_set_string(bag, "by", "rows");
  kiln_attr_set_string(bag, "reduction", node->op == &kiln_op_reduce_sum ? "sum" : "mean");
  kiln_attr_set_int(bag, "wraps", wraps(gather));
  return kiln_replace(rw, y, kiln_emit_reshape(rw, kiln_finish(rw, bag), kiln_shape_in(y)));
}

/* An indicator column: the one-hot rows of all of an example's ids, added up. */
static bool sum_one_hot(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *one_hot = kiln_privately_made_by(node->inputs[0], &kiln_op_one_hot);
  if (!one_hot || kiln_rank(node->inputs[0]) != 3 || kiln_reduced_axis(node) != 1 ||
      kiln_attr_int(node, "keepdims", 1) ||
      kiln_axis_of(node->inputs[0], kiln_attr_int(one_hot, "axis", -1)) != 2)
    return false;
  const float *off_on = kiln_constant_floats(one_hot->inputs[2]);
  const kiln_dim depth = kiln_size(node->inputs[0], 2);
  if (!off_on || off_on[0] != 0 || off_on[1] != 1 || !kiln_dim_known(depth) ||
      !kiln_type_is_signed_integer(one_hot->inputs[0]->fact.type))
    return false;
  kiln_node *counts = KILN_BEGIN(rw, &kiln_op_bincount, emit_wide(rw, one_hot->inputs[0]),
                                 kiln_graph_add_ints(rw->graph, &depth.value, 1));
  kiln_attr_set_int(counts, "type", KILN_FLOAT32);
  kiln_attr_set_int(counts, "wraps", 1);
  return kiln_replace(rw, node->outputs[0], kiln_finish(rw, counts));
}

/* TensorFlow looks each distinct id up once and then repeats the rows, which saves traffic between
 * machines. In memory, finding the distinct ids costs more than it saves. */
static bool look_up_repeats(kiln_rewriter *rw, kiln_node *node) {
  enum { INVERSE = 2 };
  const bool is_gather = node->op == &kiln_op_gather;
  const int input = is_gather ? 1 : KILN_SEGMENT_INDICES;
  const kiln_node *gather = lookup_of(node->inputs[0]);
  const kiln_value *picks = kiln_before_index_casts(kiln_node_input(node, input));
  const kiln_node *unique = kiln_made_by(picks, &kiln_op_unique);
  if (!gather || !unique || picks->output_index != INVERSE || kiln_attr_int(node, "axis", 0) != 0 ||
      gather->inputs[1] != unique->outputs[0] || kiln_rank(unique->inputs[0]) != 1)
    return false;
  kiln_attr_set_int(node, "wraps", wraps(gather));
  kiln_rewire(rw, node, input, emit_wide(rw, unique->inputs[0]));
  return kiln_rewire(rw, node, 0, gather->inputs[0]);
}

const kiln_rule kiln_embedding_rules[] = {
    {"negative ids", &kiln_op_gather, wrap_in_gather},
    {"Gather of distinct rows", &kiln_op_gather, look_up_repeats},
    {"bag of distinct rows", &kiln_op_segment_reduce, look_up_repeats},
    {"sum of lookups", &kiln_op_reduce_sum, reduce_lookups},
    {"mean of lookups", &kiln_op_reduce_mean, reduce_lookups},
    {"sum of one-hot rows", &kiln_op_reduce_sum, sum_one_hot},
    {"Concat of lookups", &kiln_op_concat, concat_of_lookups},
    {"products of lookups", &kiln_op_pair_products, pairs_of_lookup},
    {"dots of lookups", &kiln_op_pair_dots, pairs_of_lookup},
    {0},
};
