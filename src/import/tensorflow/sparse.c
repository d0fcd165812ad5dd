/* Sparse tensors, and the crossing of features. */
#include "import/tensorflow/ragged.h"
#include "import/tensorflow/text.h"

static kiln_value *join(kiln_lowering *op, int axis, kiln_value *const *parts, int count) {
  return kiln_build(op, "Concat", INT_ATTR("axis", axis), parts, count);
}

static kiln_value *scatter(kiln_lowering *op, const char *reduction, kiln_value *dense,
                           kiln_value *indices, kiln_value *values) {
  return BUILD_WITH(op, "ScatterND", ATTRS(AS_STRING("reduction", reduction), AS_INT("wraps", 0)),
                    dense, indices, values);
}

static void lower_to_dense(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *indices = kiln_tf_wide(op, in[0]);
  if (!kiln_has_rank(op, indices, "the indices", 0, 2)) return;
  if (indices->fact.shape.rank < 2) indices = BUILD(op, "Reshape", indices, INTS(op, -1, 1));
  kiln_value *values = in[2];
  if (values->fact.shape.rank == 0)
    values = BUILD(op, "Expand", values, kiln_build_size(op, indices, 0));
  op->node.outputs[0] =
      scatter(op, "none", BUILD(op, "Expand", in[3], kiln_tf_wide(op, in[1])), indices, values);
}

static void lower_as_is(kiln_lowering *op) {
  kiln_build_many(op, op->type, NULL, op->node.inputs, op->node.input_count, op->node.outputs,
                  op->node.output_count);
}

static tf_sparse in_order(kiln_lowering *op, tf_sparse x) {
  kiln_value *order = BUILD(op, "SparseOrder", x.indices);
  return (tf_sparse){BUILD(op, "Gather", x.indices, order), BUILD(op, "Gather", x.values, order),
                     x.shape};
}

static void lower_reorder(kiln_lowering *op) {
  const tf_sparse y = in_order(op, (tf_sparse){op->node.inputs[0], op->node.inputs[1]});
  op->node.outputs[0] = y.indices;
  op->node.outputs[1] = y.values;
}

static void lower_slice(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *start = in[3], *zero = INTS(op, 0);
  kiln_value *shape =
      BUILD(op, "Max", BUILD(op, "Min", BUILD(op, "Sub", in[2], start), in[4]), zero);
  kiln_value *moved = BUILD(op, "Sub", in[0], start);
  kiln_value *inside =
      BUILD(op, "And", BUILD(op, "GreaterOrEqual", moved, zero), BUILD(op, "Less", moved, in[4]));
  kiln_value *kept = BUILD_WITH(op, "ReduceMin", INT_ATTR("keepdims", 0), inside, INTS(op, 1));
  kiln_tf_give_sparse(op, (tf_sparse){BUILD_WITH(op, "Compress", INT_ATTR("axis", 0), moved, kept),
                                      BUILD(op, "Compress", in[1], kept), shape});
}

static void lower_concat(kiln_lowering *op) {
  const int count = op->node.input_count / 3;
  kiln_value *const *in = op->node.inputs, *const *shapes = in + 2 * (size_t)count;
  kiln_value **moved = KILN_NEW(op->import->scratch, kiln_value *, (size_t)count);
  kiln_value *zeros = BUILD(op, "Expand", INTS(op, 0), BUILD(op, "Shape", shapes[0]));
  kiln_value *along =
      BUILD(op, "ScatterElements", zeros, INTS(op, kiln_tf_int(op, "concat_dim", 0)), INTS(op, 1));
  kiln_value *offset = zeros, *start = zeros;
  for (int i = 0; i < count; i++) {
    start = offset;
    moved[i] = BUILD(op, "Add", in[i], start);
    offset = BUILD(op, "Add", start, BUILD(op, "Mul", shapes[i], along));
  }
  const tf_sparse whole = {join(op, 0, moved, count), join(op, 0, in + count, count),
                           BUILD(op, "Add", start, shapes[count - 1])};
  kiln_tf_give_sparse(op, in_order(op, whole));
}

static void lower_add_dense(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  op->node.outputs[0] = scatter(op, "add", in[3], kiln_tf_wide(op, in[0]), in[1]);
}

static void lower_with_dense(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  kiln_value *met =
      BUILD_WITH(op, "GatherND", INT_ATTR("wraps", 0), BUILD(op, "Expand", in[3], in[2]), in[0]);
  op->node.outputs[0] = BUILD(op, kiln_tf_operator_of(op)->variant, in[1], met);
}

static void lower_reduce_sum(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *axes = kiln_tf_flat(op, kiln_tf_wide(op, in[3]));
  kiln_value *zeros = BUILD(op, "Expand", INTS(op, 0), kiln_build_size(op, axes, 0));
  kiln_value *shape =
      BUILD(op, "ScatterElements", in[2], axes, BUILD(op, "Add", zeros, INTS(op, 1)));
  kiln_value *dense = BUILD(op, "Expand", kiln_build_scalar_like(op, in[1], 0), shape);
  kiln_value *indices = BUILD(op, "Min", in[0], BUILD(op, "Sub", shape, INTS(op, 1)));
  dense = scatter(op, "add", dense, indices, in[1]);
  op->node.outputs[0] =
      kiln_tf_bool(op, "keep_dims", false) ? dense : BUILD(op, "Squeeze", dense, axes);
}

/* ---- Products ---- */

static void lower_times_dense(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *indices = kiln_tf_wide(op, in[0]), *b = in[3];
  const int rows = kiln_tf_bool(op, "adjoint_a", false);
  if (kiln_tf_bool(op, "adjoint_b", false)) b = kiln_build_transpose(op, b, (int64_t[]){1, 0}, 2);
  op->node.outputs[0] = BUILD_WITH(
      op, "SegmentReduce", ATTRS(AS_STRING("by", "ids")), b, kiln_tf_item(op, indices, 1, rows),
      kiln_tf_item(op, in[2], 0, rows), kiln_tf_item(op, indices, 1, !rows), in[1]);
}

/* Both matrices are stored dense, and may be bfloat16. */
static void lower_sparse_matmul(kiln_lowering *op) {
  kiln_value *sides[2];
  for (int i = 0; i < 2; i++) {
    sides[i] = kiln_build_cast(op, op->node.inputs[i], KILN_FLOAT32);
    if (kiln_tf_bool(op, i ? "transpose_b" : "transpose_a", false))
      sides[i] = kiln_build_transpose(op, sides[i], (int64_t[]){1, 0}, 2);
  }
  op->node.outputs[0] = BUILD_WITH(
      op, "MatMul", INT_ATTR("sparse", kiln_tf_bool(op, "a_is_sparse", false)), sides[0], sides[1]);
}

/* ---- Crosses ---- */

typedef struct crossing {
  bool hashes;
  const int64_t *salt; /* for SipHash in place of FarmHash */
  kiln_value **inputs; /* splits and values, in turn */
  int count;
} crossing;

static void add_feature(kiln_lowering *op, crossing *c, kiln_value *splits, kiln_value *values) {
  const bool is_text = values->fact.type == KILN_STRING;
  if (c->hashes && is_text)
    values = BUILD_WITH(
        op, "HashBucket",
        c->salt ? ATTRS(AS_STRING("hash", "sip"), AS_INTS("key", c->salt, 2)) : NULL, values);
  else if (!is_text)
    values = c->hashes ? kiln_tf_wide(op, values) : BUILD(op, "FormatNumbers", values);
  KILN_APPEND(op->import->scratch, c->inputs, c->count, kiln_tf_wide(op, splits));
  KILN_APPEND(op->import->scratch, c->inputs, c->count, values);
}

/* `parts` has the indices of `count` sparse tensors, then their values, then their shapes. */
static void add_sparse(kiln_lowering *op, crossing *c, kiln_value *const *parts, size_t count) {
  kiln_value *splits = kiln_tf_row_splits(op, kiln_tf_item(op, parts[0], 1, 0),
                                          kiln_tf_item(op, parts[2 * count], 0, 0));
  add_feature(op, c, splits, parts[count]);
}

static void add_dense(kiln_lowering *op, crossing *c, kiln_value *matrix) {
  kiln_value *ends = BUILD(op, "Add", kiln_build_size(op, matrix, 0), INTS(op, 1));
  add_feature(op, c,
              BUILD(op, "Mul", kiln_build_count_up(op, ends), kiln_build_size(op, matrix, 1)),
              kiln_tf_flat(op, matrix));
}

/* Takes the features that come ahead of `extras` more inputs. */
static bool add_features(kiln_lowering *op, crossing *c, int extras) {
  const size_t sparse = kiln_tf_list(op, "sparse_types")->n_type;
  const size_t dense = kiln_tf_list(op, "dense_types")->n_type;
  if (3 * sparse + dense + (size_t)extras != (size_t)op->node.input_count)
    return !kiln_failed(op, kiln_invalid("its inputs do not match its lists of types"));
  for (size_t i = 0; i < sparse; i++) add_sparse(op, c, op->node.inputs + i, sparse);
  for (size_t i = 0; i < dense; i++) add_dense(op, c, op->node.inputs[3 * sparse + i]);
  return true;
}

static tf_ragged cross(kiln_lowering *op, const crossing *c, const kiln_attr *attrs) {
  return kiln_tf_build_ragged(op, "Cross", attrs, c->inputs, c->count);
}

static tf_ragged cross_by_attrs(kiln_lowering *op, const crossing *c) {
  return cross(op, c,
               ATTRS(AS_STRING("separator", "_X_"), AS_INT("key", kiln_tf_int(op, "hash_key", 0)),
                     AS_INT("buckets", kiln_tf_int(op, "num_buckets", 0))));
}

static void lower_cross(kiln_lowering *op) {
  crossing c = {kiln_tf_bool(op, "hashed_output", false)};
  if (add_features(op, &c, 0))
    kiln_tf_give_sparse(op, kiln_tf_ragged_to_sparse(op, cross_by_attrs(op, &c)));
}

static void lower_cross_v2(kiln_lowering *op) {
  crossing c = {false};
  if (!add_features(op, &c, 1)) return;
  const char *separator =
      kiln_tf_constant_text(op, op->node.inputs[op->node.input_count - 1], "the separator");
  kiln_tf_give_sparse(
      op, kiln_tf_ragged_to_sparse(op, cross(op, &c, ATTRS(AS_STRING("separator", separator)))));
}

static void lower_cross_hashed(kiln_lowering *op) {
  kiln_value *const *extras = op->node.inputs + op->node.input_count - 3;
  int64_t salt[2] = {0};
  kiln_tf_ints(op, extras[2], "the salt", salt, 2);
  crossing c = {true, kiln_tf_scalar(op, extras[1], "strong_hash") ? salt : NULL};
  for (int list = 0; list < 2; list++) {
    const tf_list *types = kiln_tf_list(op, list ? "dense_types" : "sparse_types");
    for (size_t i = 0; i < types->n_type; i++)
      if (types->type[i] != TENSORFLOW__DATA_TYPE__DT_STRING)
        kiln_failed(op, kiln_unsupported("only features of strings are supported"));
  }
  if (!add_features(op, &c, 3)) return;
  const int64_t buckets = kiln_tf_scalar(op, extras[0], "the number of buckets");
  kiln_tf_give_sparse(op,
                      kiln_tf_ragged_to_sparse(op, cross(op, &c, INT_ATTR("buckets", buckets))));
}

static void lower_ragged_cross(kiln_lowering *op) {
  const char *order = kiln_tf_string(op, "input_order", "");
  size_t ragged = 0, sparse = 0, dense = 0;
  for (const char *kind = order; *kind; kind++)
    ++*(*kind == 'R' ? &ragged : *kind == 'S' ? &sparse : &dense);
  if (2 * ragged + 3 * sparse + dense != (size_t)op->node.input_count) {
    kiln_failed(op, kiln_invalid("its inputs do not match the order '%s'", order));
    return;
  }
  kiln_value *const *next_ragged = op->node.inputs, *const *next_sparse = next_ragged + 2 * ragged;
  kiln_value *const *next_dense = next_sparse + 3 * sparse;
  crossing c = {kiln_tf_bool(op, "hashed_output", false)};
  for (const char *kind = order; *kind; kind++) {
    if (*kind == 'R') add_feature(op, &c, next_ragged[ragged], *next_ragged);
    if (*kind == 'S') add_sparse(op, &c, next_sparse++, sparse);
    if (*kind != 'R' && *kind != 'S') add_dense(op, &c, *next_dense++);
    next_ragged += *kind == 'R';
  }
  const tf_ragged result = cross_by_attrs(op, &c);
  op->node.outputs[0] = result.values;
  op->node.outputs[1] =
      kiln_build_cast(op, result.splits, kiln_tf_type(op, "out_row_splits_type", KILN_INT64));
}

#define SPARSE_OUTPUTS "output_indices output_values output_shape"
#define CROSSES "Cross HashBucket RaggedPositions"

const kiln_tf_operator kiln_tf_sparse_operators[] = {
    {"RaggedCross", 1, KILN_VARIADIC, lower_ragged_cross, "Cross HashBucket",
     "Nsparse input_order hashed_output num_buckets hash_key", "output_values output_row_splits"},
    {"SparseConcat", 6, KILN_VARIADIC, lower_concat, "Concat SparseOrder Gather", "concat_dim",
     SPARSE_OUTPUTS},
    {"SparseCross", 1, KILN_VARIADIC, lower_cross, CROSSES, "hashed_output num_buckets hash_key",
     SPARSE_OUTPUTS},
    {"SparseCrossHashed", 4, KILN_VARIADIC, lower_cross_hashed, CROSSES, NULL, SPARSE_OUTPUTS},
    {"SparseCrossV2", 2, KILN_VARIADIC, lower_cross_v2, "Cross RaggedPositions", NULL,
     SPARSE_OUTPUTS},
    {"SparseDenseCwiseAdd", 4, 4, lower_with_dense, "GatherND Add", .variant = "Add"},
    {"SparseDenseCwiseDiv", 4, 4, lower_with_dense, "GatherND Div", .variant = "Div"},
    {"SparseDenseCwiseMul", 4, 4, lower_with_dense, "GatherND Mul", .variant = "Mul"},
    {"SparseFillEmptyRows", 4, 4, lower_as_is, "SparseFillEmptyRows", NULL,
     "output_indices output_values empty_row_indicator reverse_index_map"},
    {"SparseMatMul", 2, 2, lower_sparse_matmul, "MatMul",
     "transpose_a transpose_b a_is_sparse b_is_sparse"},
    {"SparseReduceSum", 4, 4, lower_reduce_sum, "ScatterND", "keep_dims"},
    {"SparseReorder", 3, 3, lower_reorder, "SparseOrder Gather", NULL,
     "output_indices output_values"},
    {"SparseReshape", 3, 3, lower_as_is, "SparseReshape", NULL, "output_indices output_shape"},
    {"SparseSlice", 5, 5, lower_slice, "Compress", NULL, SPARSE_OUTPUTS},
    {"SparseTensorDenseAdd", 4, 4, lower_add_dense, "ScatterND"},
    {"SparseTensorDenseMatMul", 4, 4, lower_times_dense, "SegmentReduce", "adjoint_a adjoint_b"},
    {"SparseToDense", 4, 4, lower_to_dense, "ScatterND", "validate_indices"},
    {0},
};
