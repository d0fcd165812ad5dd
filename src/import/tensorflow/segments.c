/* Operators that sort elements into segments, bins or partitions. */
#include "import/tensorflow/ragged.h"

static void reduce(kiln_lowering *op, const char *by, kiln_value *data, kiln_value *segments,
                   kiln_value *count, kiln_value *indices) {
  const char *reduction = kiln_tf_operator_of(op)->variant;
  op->node.outputs[0] = BUILD_WITH(
      op, "SegmentReduce", ATTRS(AS_STRING("reduction", reduction), AS_STRING("by", by)), data,
      kiln_tf_wide(op, segments), count, indices ? kiln_tf_wide(op, indices) : NULL);
}

static void lower_sorted(kiln_lowering *op) {
  reduce(op, "sorted", op->node.inputs[0], op->node.inputs[1], NULL, NULL);
}

static void lower_sparse(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  reduce(op, "sorted", in[0], in[2], kiln_node_input(&op->node, 3), in[1]);
}

/* `data` with the axes that `ids` has too as one. */
static kiln_value *items_of(kiln_lowering *op, kiln_value *data, kiln_value *ids) {
  if (!kiln_has_rank(op, ids, "the ids", 0, KILN_MAX_RANK) || ids->fact.shape.rank == 1)
    return data;
  return RESHAPE(op, data, kiln_build_size(op, kiln_tf_flat(op, ids), 0),
                 BUILD_WITH(op, "Shape", INT_ATTR("start", ids->fact.shape.rank), data));
}

static void lower_unsorted(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  reduce(op, "ids", items_of(op, in[0], in[1]), kiln_tf_flat(op, in[1]), in[2], NULL);
}

/* ---- Bins ---- */

static void lower_bucketize(kiln_lowering *op) {
  const tf_list *list = kiln_tf_list(op, "boundaries");
  kiln_value *x = op->node.inputs[0];
  const kiln_type type = x->fact.type == KILN_FLOAT64 ? KILN_FLOAT64 : KILN_FLOAT32;
  kiln_value *boundaries = kiln_build_cast(op, kiln_build_floats(op, list->f, list->n_f), type);
  op->node.outputs[0] = kiln_build_cast(
      op, BUILD(op, "Bucketize", kiln_build_cast(op, x, type), boundaries), KILN_INT32);
}

static void lower_bound(kiln_lowering *op) {
  kiln_value *places =
      BUILD_WITH(op, "Bucketize", INT_ATTR("below", kiln_is(op->type, "LowerBound")),
                 op->node.inputs[1], op->node.inputs[0]);
  op->node.outputs[0] = kiln_build_cast(op, places, kiln_tf_type(op, "out_type", KILN_INT32));
}

/* The size and the weights are the last inputs. */
static void count_bins(kiln_lowering *op, kiln_value *x, kiln_value *splits) {
  kiln_value *const *last = op->node.inputs + op->node.input_count - 2;
  op->node.outputs[0] =
      BUILD_WITH(op, "Bincount",
                 ATTRS(AS_INT("type", kiln_tf_type(op, "T", KILN_UNDEFINED)),
                       AS_INT("binary", kiln_tf_bool(op, "binary_output", false))),
                 kiln_tf_wide(op, x), last[0], last[1], splits);
}

static void lower_bincount(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  const bool by_row = kiln_is(op->type, "DenseBincount") && x->fact.shape.rank != 0;
  count_bins(op, by_row ? x : kiln_tf_flat(op, x), NULL);
}

static void lower_ragged_bincount(kiln_lowering *op) {
  count_bins(op, op->node.inputs[1], op->node.inputs[0]);
}

static void lower_sparse_bincount(kiln_lowering *op) {
  kiln_value **in = op->node.inputs;
  const kiln_shape *shape = &in[2]->fact.shape;
  if (shape->rank != 1 || !kiln_dim_known(shape->dims[0])) {
    kiln_failed(op, kiln_unsupported("the tensor's rank must be known when the model loads"));
    return;
  }
  const bool has_rows = shape->dims[0].value > 1;
  count_bins(op, in[1],
             has_rows ? kiln_tf_row_splits(op, kiln_tf_item(op, in[0], 1, 0),
                                           kiln_tf_item(op, in[2], 0, 0))
                      : NULL);
}

/* ---- Partitions ---- */

static void lower_unique(kiln_lowering *op) {
  kiln_value *results[4];
  kiln_attr attrs[] = {AS_INT("sorted", 0), AS_INT("axis", 0), {0}};
  if (op->node.input_count == 1 ||
      !kiln_tf_ints(op, op->node.inputs[1], "the axis", &attrs[1].integer, 1))
    attrs[1].name = NULL;
  kiln_build_many(op, "Unique", attrs, op->node.inputs, 1, results, op->node.output_count + 1);
  const kiln_type type = kiln_tf_type(op, "out_idx", KILN_INT32);
  op->node.outputs[0] = results[0];
  for (int i = 1; i < op->node.output_count; i++)
    op->node.outputs[i] = kiln_build_cast(op, results[i + 1], type);
}

static void lower_partition(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *items = items_of(op, in[0], in[1]);
  /* The lookup changes no number, but refuses one that names no partition. */
  kiln_value *ids =
      BUILD_WITH(op, "Gather", INT_ATTR("wraps", 0),
                 kiln_build_count_up(op, INTS(op, op->node.output_count)), kiln_tf_flat(op, in[1]));
  for (int i = 0; i < op->node.output_count; i++)
    op->node.outputs[i] = BUILD_WITH(op, "Compress", INT_ATTR("axis", 0), items,
                                     BUILD(op, "Equal", ids, INTS(op, i)));
}

static void lower_stitch(kiln_lowering *op) {
  const int count = op->node.input_count / 2;
  kiln_value **parts = KILN_NEW(op->import->scratch, kiln_value *, 2 * (size_t)count);
  for (int i = 0; i < count; i++) {
    parts[i] = kiln_tf_wide(op, kiln_tf_flat(op, op->node.inputs[i]));
    parts[count + i] = items_of(op, op->node.inputs[count + i], op->node.inputs[i]);
  }
  kiln_value *places = kiln_build(op, "Concat", INT_ATTR("axis", 0), parts, count);
  kiln_value *items = kiln_build(op, "Concat", INT_ATTR("axis", 0), parts + count, count);
  kiln_value *size = kiln_tf_longest(op, BUILD(op, "Add", places, INTS(op, 1)));
  /* A place that no index names gets the first item; TensorFlow leaves it undefined. */
  kiln_value *sources = BUILD_WITH(op, "ScatterND", INT_ATTR("wraps", 0),
                                   BUILD(op, "Expand", INTS(op, 0), kiln_tf_flat(op, size)),
                                   BUILD(op, "Unsqueeze", places, INTS(op, 1)),
                                   kiln_build_count_up(op, kiln_build_size(op, places, 0)));
  op->node.outputs[0] = BUILD(op, "Gather", items, sources);
}

#define SEGMENTS(name, inputs, lower, reduction)                             \
  {                                                                          \
    (name), (inputs), (inputs), (lower), "SegmentReduce", "sparse_gradient", \
        .variant = (reduction)                                               \
  }

const kiln_tf_operator kiln_tf_segment_operators[] = {
    SEGMENTS("SegmentMax", 2, lower_sorted, "max"),
    SEGMENTS("SegmentMean", 2, lower_sorted, "mean"),
    SEGMENTS("SegmentMin", 2, lower_sorted, "min"),
    SEGMENTS("SegmentProd", 2, lower_sorted, "prod"),
    SEGMENTS("SegmentSum", 2, lower_sorted, "sum"),
    SEGMENTS("SparseSegmentMean", 3, lower_sparse, "mean"),
    SEGMENTS("SparseSegmentMeanWithNumSegments", 4, lower_sparse, "mean"),
    SEGMENTS("SparseSegmentSqrtN", 3, lower_sparse, "sqrtn"),
    SEGMENTS("SparseSegmentSqrtNWithNumSegments", 4, lower_sparse, "sqrtn"),
    SEGMENTS("SparseSegmentSum", 3, lower_sparse, "sum"),
    SEGMENTS("SparseSegmentSumWithNumSegments", 4, lower_sparse, "sum"),
    SEGMENTS("UnsortedSegmentMax", 3, lower_unsorted, "max"),
    SEGMENTS("UnsortedSegmentMin", 3, lower_unsorted, "min"),
    SEGMENTS("UnsortedSegmentProd", 3, lower_unsorted, "prod"),
    SEGMENTS("UnsortedSegmentSum", 3, lower_unsorted, "sum"),
    {"Bincount", 3, 3, lower_bincount, "Bincount"},
    {"Bucketize", 1, 1, lower_bucketize, "Bucketize", "boundaries"},
    {"DenseBincount", 3, 3, lower_bincount, "Bincount", "binary_output"},
    {"LowerBound", 2, 2, lower_bound, "Bucketize"},
    {"RaggedBincount", 4, 4, lower_ragged_bincount, "Bincount", "binary_output"},
    {"SparseBincount", 5, 5, lower_sparse_bincount, "Bincount", "binary_output"},
    {"UpperBound", 2, 2, lower_bound, "Bucketize"},
    {"DynamicPartition", 2, 2, lower_partition, "Compress", "num_partitions",
     "outputs*num_partitions"},
    {"DynamicStitch", 2, KILN_VARIADIC, lower_stitch, "ScatterND Gather"},
    {"ParallelDynamicStitch", 2, KILN_VARIADIC, lower_stitch, "ScatterND Gather"},
    {"Unique", 1, 1, lower_unique, "Unique", NULL, "y idx"},
    {"UniqueV2", 2, 2, lower_unique, "Unique", NULL, "y idx"},
    {"UniqueWithCounts", 1, 1, lower_unique, "Unique", NULL, "y idx count"},
    {"UniqueWithCountsV2", 2, 2, lower_unique, "Unique", NULL, "y idx count"},
    {0},
};
