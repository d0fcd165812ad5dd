/* Ragged tensors. */
#include "import/tensorflow/ragged.h"

/* ---- Idioms ---- */

kiln_value *kiln_tf_item(kiln_lowering *op, kiln_value *value, int axis, int64_t place) {
  return BUILD_WITH(op, "Gather", INT_ATTR("axis", axis), value,
                    kiln_graph_add_scalar(op->graph, KILN_INT64, (double)place));
}

static kiln_value *after_zero(kiln_lowering *op, kiln_value *list) {
  return CONCAT(op, 0, INTS(op, 0), list);
}

kiln_value *kiln_tf_longest(kiln_lowering *op, kiln_value *sizes) {
  return BUILD_WITH(op, "ReduceMax", INT_ATTR("keepdims", 0), after_zero(op, sizes));
}

kiln_value *kiln_tf_row_lengths(kiln_lowering *op, kiln_value *splits) {
  splits = kiln_tf_wide(op, splits);
  return BUILD(op, "Sub", BUILD(op, "Slice", splits, INTS(op, 1), INTS(op, INT64_MAX)),
               BUILD(op, "Slice", splits, INTS(op, 0), INTS(op, -1)));
}

static kiln_value *splits_of_lengths(kiln_lowering *op, kiln_value *lengths) {
  return BUILD(op, "CumSum", after_zero(op, lengths),
               kiln_graph_add_scalar(op->graph, KILN_INT64, 0));
}

kiln_value *kiln_tf_row_splits(kiln_lowering *op, kiln_value *row_ids, kiln_value *rows) {
  return splits_of_lengths(op, BUILD(op, "Bincount", kiln_tf_wide(op, row_ids), rows));
}

tf_ragged kiln_tf_build_ragged(kiln_lowering *op, const char *type, const kiln_attr *attrs,
                               kiln_value *const *inputs, int count) {
  kiln_value *outputs[2];
  kiln_build_many(op, type, attrs, inputs, count, outputs, 2);
  return (tf_ragged){outputs[0], outputs[1]};
}

tf_sparse kiln_tf_ragged_to_sparse(kiln_lowering *op, tf_ragged ragged) {
  kiln_value *outputs[2];
  kiln_build_many(op, "RaggedPositions", NULL,
                  VALUES(kiln_tf_wide(op, ragged.splits), ragged.values), outputs, 2);
  return (tf_sparse){outputs[0], ragged.values, outputs[1]};
}

static kiln_value *row_count(kiln_lowering *op, kiln_value *splits) {
  return BUILD(op, "Sub", kiln_build_size(op, splits, 0), INTS(op, 1));
}

kiln_value *kiln_tf_ragged_to_dense(kiln_lowering *op, tf_ragged ragged, kiln_value *padding,
                                    kiln_value *columns) {
  if (!columns) columns = kiln_tf_longest(op, kiln_tf_row_lengths(op, ragged.splits));
  return BUILD(op, "RaggedToDense", ragged.values, ragged.splits, padding,
               row_count(op, ragged.splits), columns);
}

static kiln_value *pick(kiln_lowering *op, kiln_value *list, kiln_value *places) {
  return BUILD_WITH(op, "Gather", INT_ATTR("wraps", 0), list, places);
}

/* Row r counts `lengths`[r] times from `starts`[r], by `steps`[r] or else by 1. */
static tf_ragged ranges(kiln_lowering *op, kiln_value *starts, kiln_value *lengths,
                        kiln_value *steps) {
  kiln_value *splits = splits_of_lengths(op, lengths);
  kiln_value *positions = BUILD(op, "RaggedPositions", splits);
  kiln_value *rows = kiln_tf_item(op, positions, 1, 0);
  kiln_value *offsets = kiln_build_cast(op, kiln_tf_item(op, positions, 1, 1), starts->fact.type);
  if (steps) offsets = BUILD(op, "Mul", offsets, pick(op, steps, rows));
  return (tf_ragged){splits, BUILD(op, "Add", pick(op, starts, rows), offsets)};
}

/* ---- Operators ---- */

static void lower_range(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  kiln_value *span = BUILD(op, "Sub", in[1], in[0]);
  const kiln_type exact = kiln_type_is_float(span->fact.type) ? span->fact.type : KILN_FLOAT64;
  kiln_value *steps =
      BUILD(op, "Div", kiln_build_cast(op, span, exact), kiln_build_cast(op, in[2], exact));
  kiln_value *lengths = BUILD(op, "Max", kiln_tf_wide(op, BUILD(op, "Ceil", steps)), INTS(op, 0));
  kiln_value *shape = BUILD(op, "Shape", lengths);
  const tf_ragged result =
      ranges(op, BUILD(op, "Expand", in[0], shape), lengths, BUILD(op, "Expand", in[2], shape));
  op->node.outputs[0] = kiln_build_cast(op, result.splits, kiln_tf_type(op, "Tsplits", KILN_INT64));
  op->node.outputs[1] = result.values;
}

static void lower_gather(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *picks = in[op->node.input_count - 1];
  const int levels = op->node.input_count - 2;
  if (!kiln_has_rank(op, picks, "the indices", 1, KILN_MAX_RANK)) return;
  const int uniform = picks->fact.shape.rank - 1;
  if (op->node.output_count != uniform + levels + 1) {
    kiln_failed(op, kiln_invalid("OUTPUT_RAGGED_RANK does not fit the inputs"));
    return;
  }
  kiln_value **out = op->node.outputs, *rows = INTS(op, 1);
  for (int axis = 0; axis < uniform; axis++) {
    rows = BUILD(op, "Mul", rows, kiln_build_size(op, picks, axis));
    kiln_value *lengths = BUILD(op, "Expand", kiln_build_size(op, picks, axis + 1), rows);
    *out++ = kiln_build_cast(op, splits_of_lengths(op, lengths), in[0]->fact.type);
  }
  picks = kiln_tf_flat(op, picks);
  for (int level = 0; level < levels; level++) {
    kiln_value *splits = kiln_tf_wide(op, in[level]);
    kiln_value *lengths = pick(op, kiln_tf_row_lengths(op, splits), picks);
    const tf_ragged next = ranges(op, pick(op, splits, picks), lengths, NULL);
    *out++ = kiln_build_cast(op, next.splits, in[0]->fact.type);
    picks = next.values;
  }
  *out = pick(op, in[levels], picks);
}

static void lower_to_sparse(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const int levels = op->node.input_count - 1;
  if (!kiln_has_rank(op, in[levels], "the values", 1, 1)) return;
  tf_sparse whole = {0};
  for (int level = 0; level < levels; level++) {
    kiln_value *items = level + 1 < levels ? kiln_tf_row_lengths(op, in[level + 1]) : in[levels];
    tf_sparse part = kiln_tf_ragged_to_sparse(op, (tf_ragged){in[level], items});
    if (level > 0) {
      kiln_value *outer = pick(op, whole.indices, kiln_tf_item(op, part.indices, 1, 0));
      kiln_value *one = INTS(op, 1), *two = INTS(op, 2);
      part.indices = CONCAT(op, 1, outer, BUILD(op, "Slice", part.indices, one, two, one));
      part.shape = CONCAT(op, 0, whole.shape, BUILD(op, "Slice", part.shape, one, two));
    }
    whole = part;
  }
  kiln_tf_give_sparse(op, whole);
}

/* Reads the row partitions, outermost first, and returns how many levels they make. */
static int read_partitions(kiln_lowering *op, kiln_value *const *parts, int count,
                           kiln_value *splits[KILN_MAX_RANK]) {
  const tf_list *kinds = kiln_tf_list(op, "row_partition_types");
  kiln_value *rows = NULL;
  int levels = 0;
  for (int i = 0; i < count && !op->status; i++) {
    const char *kind = (size_t)count == kinds->n_s ? kiln_tf_text(op, kinds->s[i]) : "";
    if (i == 0 && count > 1 && kiln_is(kind, "FIRST_DIM_SIZE")) {
      rows = parts[i];
    } else if (levels < KILN_MAX_RANK - 1 && rows && kiln_is(kind, "VALUE_ROWIDS")) {
      splits[levels++] = kiln_tf_row_splits(op, parts[i], rows);
      rows = kiln_build_size(op, parts[i], 0);
    } else if (levels < KILN_MAX_RANK - 1 && kiln_is(kind, "ROW_SPLITS")) {
      splits[levels++] = kiln_tf_wide(op, parts[i]);
      rows = kiln_tf_item(op, parts[i], 0, -1);
    } else {
      kiln_failed(op,
                  kiln_unsupported("row partition %d, of kind '%s', is not supported", i, kind));
    }
  }
  return op->status ? 0 : levels;
}

/* What `shape` asks for on this axis, or `natural` where it leaves that open. */
static kiln_value *wanted_size(kiln_lowering *op, kiln_value *shape, int axis,
                               kiln_value *natural) {
  if (shape->fact.shape.rank == 0) return natural;
  kiln_value *size = kiln_tf_wide(op, kiln_tf_item(op, shape, 0, axis));
  kiln_dim dim;
  const bool is_followed = kiln_fact_dims(&size->fact, &dim, 1) == 1;
  if (is_followed && kiln_dim_lower_bound(dim) >= 0) return size;
  if (is_followed && kiln_dim_upper_bound(dim) < 0) return natural;
  return BUILD(op, "Where", BUILD(op, "Less", size, INTS(op, 0)), natural, size);
}

static kiln_value *item_shape(kiln_lowering *op, kiln_value *values) {
  return BUILD_WITH(op, "Shape", INT_ATTR("start", 1), values);
}

static void lower_to_tensor(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *shape = in[0], *dense = in[1], *splits[KILN_MAX_RANK];
  if (!kiln_has_rank(op, shape, "the shape", 0, 1) ||
      !kiln_has_rank(op, dense, "the values", 1, KILN_MAX_RANK))
    return;
  const int levels = read_partitions(op, in + 3, op->node.input_count - 3, splits);
  for (int level = levels - 1; level >= 0; level--) {
    kiln_value *rows = row_count(op, splits[level]), *padding = in[2];
    kiln_value *longest = kiln_tf_longest(op, kiln_tf_row_lengths(op, splits[level]));
    if (padding->fact.shape.rank != 0)
      padding = BUILD(op, "Expand", padding, item_shape(op, dense));
    dense = BUILD(op, "RaggedToDense", dense, splits[level], padding,
                  level ? rows : wanted_size(op, shape, 0, rows),
                  wanted_size(op, shape, level + 1, longest));
  }
  op->node.outputs[0] = dense;
}

const kiln_tf_operator kiln_tf_ragged_operators[] = {
    {"RaggedGather", 3, KILN_VARIADIC, lower_gather, "RaggedPositions CumSum Gather",
     "PARAMS_RAGGED_RANK OUTPUT_RAGGED_RANK",
     "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values"},
    {"RaggedRange", 3, 3, lower_range, "RaggedPositions CumSum Gather", NULL,
     "rt_nested_splits rt_dense_values"},
    {"RaggedTensorToSparse", 2, KILN_VARIADIC, lower_to_sparse, "RaggedPositions", "RAGGED_RANK",
     "sparse_indices sparse_values sparse_dense_shape"},
    {"RaggedTensorToTensor", 4, KILN_VARIADIC, lower_to_tensor, "RaggedToDense",
     "num_row_partition_tensors row_partition_types"},
    {0},
};
