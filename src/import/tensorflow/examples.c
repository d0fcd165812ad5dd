/* The operators that parse tf.train.Example. */
#include "formats/tensor_proto.h"
#include "import/tensorflow/ragged.h"
#include "import/tensorflow/text.h"

typedef struct dense_feature {
  int64_t dims[KILN_MAX_RANK];
  int rank;
  bool is_padded; /* its first size is free */
  int64_t size;   /* the product of the others */
} dense_feature;

/* Features are numbered as they come: sparse, dense, ragged. */
typedef struct parser {
  kiln_lowering *op;
  ProtobufCBinaryData *names;
  size_t name_count;
  size_t sparse, dense, ragged;
  kiln_value *const *defaults;
} parser;

static void add_names(parser *p, const ProtobufCBinaryData *names, size_t count) {
  if (kiln_failed(p->op, kiln_import_spend(p->op->import, count))) return;
  for (size_t i = 0; i < count; i++)
    KILN_APPEND(p->op->import->scratch, p->names, p->name_count, names[i]);
}

static void add_constant_names(parser *p, kiln_value *names) {
  names = kiln_tf_constant(p->op, names, "the keys");
  if (p->op->status || names->fact.type != KILN_STRING) return;
  const kiln_view view = kiln_view_of(&names->fact);
  for (size_t i = 0; i < kiln_view_count(&view); i++) {
    const kiln_string name = ((const kiln_string *)view.data)[i];
    add_names(p, &(ProtobufCBinaryData){name.size, (uint8_t *)name.data}, 1);
  }
}

static parser parser_of(kiln_lowering *op) {
  const size_t dense = kiln_tf_list(op, "Tdense")->n_type;
  const size_t ahead = (size_t)op->node.input_count - KILN_MIN(dense, (size_t)op->node.input_count);
  if (!ahead) kiln_failed(op, kiln_invalid("has fewer defaults than dense features"));
  return (parser){op, .sparse = kiln_tf_list(op, "sparse_types")->n_type, .dense = dense,
                  .ragged = kiln_tf_list(op, "ragged_value_types")->n_type,
                  .defaults = op->node.inputs + ahead};
}

static kiln_type type_in(kiln_lowering *op, const char *list, size_t index) {
  kiln_type type = KILN_UNDEFINED;
  kiln_failed(op, kiln_tensor_proto_type(kiln_tf_list(op, list)->type[index], &type));
  return type;
}

static kiln_type type_of(const parser *p, size_t feature) {
  if (feature < p->sparse) return type_in(p->op, "sparse_types", feature);
  feature -= p->sparse;
  return feature < p->dense ? type_in(p->op, "Tdense", feature)
                            : type_in(p->op, "ragged_value_types", feature - p->dense);
}

static dense_feature describe(kiln_lowering *op, size_t index) {
  dense_feature f = {.size = 1};
  const tf_shape *shape = kiln_tf_list(op, "dense_shapes")->shape[index];
  if (kiln_failed(op, kiln_tensor_proto_shape(shape, f.dims, &f.rank))) return (dense_feature){0};
  f.is_padded = f.rank > 0 && f.dims[0] < 0;
  bool fits = f.rank >= 0;
  for (int axis = f.is_padded; fits && axis < f.rank; axis++)
    fits = f.dims[axis] >= f.is_padded && !__builtin_mul_overflow(f.size, f.dims[axis], &f.size);
  if (fits) return f;
  kiln_failed(op, kiln_invalid("dense feature %zu has no fixed shape past its first axis", index));
  return (dense_feature){0};
}

static bool is_fixed(const parser *p, size_t feature) {
  return feature >= p->sparse && feature < p->sparse + p->dense &&
         !describe(p->op, feature - p->sparse).is_padded;
}

/* Gives each feature's values and, unless its size is fixed, its splits. */
static tf_ragged *parse(const parser *p, kiln_value *examples) {
  kiln_lowering *op = p->op;
  kiln_arena *scratch = op->import->scratch;
  const size_t count = p->name_count;
  size_t *order = KILN_NEW(scratch, size_t, count), fixed = 0, placed = 0;
  for (size_t i = 0; i < count; i++)
    if (is_fixed(p, i)) order[fixed++] = i;
  for (size_t i = 0; i < count; i++)
    if (!is_fixed(p, i)) order[fixed + placed++] = i;

  ProtobufCBinaryData *names = KILN_NEW(scratch, ProtobufCBinaryData, count);
  int64_t *types = KILN_NEW(scratch, int64_t, count), *sizes = KILN_NEW(scratch, int64_t, fixed);
  kiln_value **inputs = KILN_NEW(scratch, kiln_value *, 2 + fixed);
  for (size_t i = 0; i < count; i++) {
    names[i] = p->names[order[i]];
    types[i] = type_of(p, order[i]);
    if (i >= fixed) continue;
    sizes[i] = describe(op, order[i] - p->sparse).size;
    inputs[2 + i] = p->defaults[order[i] - p->sparse];
  }
  inputs[0] = kiln_tf_flat(op, examples);
  inputs[1] = kiln_tf_strings(op, names, count);
  kiln_value **outputs = KILN_NEW(scratch, kiln_value *, 2 * count);
  kiln_build_many(op, "ParseExample",
                  ATTRS(AS_INTS("types", types, count), AS_INTS("sizes", sizes, fixed)), inputs,
                  (int)(2 + fixed), outputs, (int)(2 * count - fixed));
  tf_ragged *features = KILN_NEW(scratch, tf_ragged, count);
  for (size_t i = 0; i < count; i++) {
    if (i >= fixed) features[order[i]].splits = *outputs++;
    features[order[i]].values = *outputs++;
  }
  return features;
}

static kiln_value *shape_dense(const parser *p, size_t index, tf_ragged feature,
                               kiln_value *leading) {
  kiln_lowering *op = p->op;
  const dense_feature f = describe(op, index);
  kiln_value *sizes =
      kiln_graph_add_ints(op->graph, f.dims + f.is_padded, (size_t)(f.rank - f.is_padded));
  if (!f.is_padded) return RESHAPE(op, feature.values, leading, sizes);
  /* This Reshape refuses a row that is not made of whole items. */
  kiln_value *lengths = kiln_tf_row_lengths(op, feature.splits), *size = INTS(op, f.size);
  kiln_value *whole = BUILD(op, "Mul", BUILD(op, "Div", lengths, size), size);
  feature.values = RESHAPE(op, feature.values, BUILD(op, "ReduceSum", whole));
  kiln_value *dense = kiln_tf_ragged_to_dense(op, feature, p->defaults[index], NULL);
  return RESHAPE(op, dense, leading, BUILD(op, "Div", kiln_build_size(op, dense, 1), size), sizes);
}

static void lower_features(const parser *p) {
  kiln_lowering *op = p->op;
  kiln_value *examples = op->node.inputs[0], **out = op->node.outputs;
  if (p->name_count != p->sparse + p->dense + p->ragged ||
      (size_t)op->node.output_count != 3 * p->sparse + p->dense + 2 * p->ragged ||
      kiln_tf_list(op, "dense_shapes")->n_shape != p->dense ||
      kiln_tf_list(op, "ragged_split_types")->n_type != p->ragged)
    kiln_failed(op, kiln_invalid("its keys, types and shapes differ in number"));
  if (!kiln_has_rank(op, examples, "the examples", 0, 1)) return;
  const tf_ragged *features = parse(p, examples);
  if (op->status) return;

  kiln_value *one = INTS(op, 1), *two = INTS(op, 2);
  for (size_t i = 0; i < p->sparse; i++) {
    tf_sparse sparse = kiln_tf_ragged_to_sparse(op, *features++);
    if (examples->fact.shape.rank == 0) {
      sparse.indices = BUILD(op, "Slice", sparse.indices, one, two, one);
      sparse.shape = BUILD(op, "Slice", sparse.shape, one, two);
    }
    out[i] = sparse.indices;
    out[p->sparse + i] = sparse.values;
    out[2 * p->sparse + i] = sparse.shape;
  }
  out += 3 * p->sparse;
  for (size_t i = 0; i < p->dense; i++)
    *out++ = shape_dense(p, i, *features++, BUILD(op, "Shape", examples));
  for (size_t i = 0; i < p->ragged; i++) {
    out[i] = features[i].values;
    out[p->ragged + i] =
        kiln_build_cast(op, features[i].splits, type_in(op, "ragged_split_types", i));
  }
}

/* The keys lie between the examples' names, which only serve messages, and the defaults. */
static void lower_parse(kiln_lowering *op) {
  parser p = parser_of(op);
  for (kiln_value *const *keys = op->node.inputs + 2; keys < p.defaults; keys++)
    add_constant_names(&p, *keys);
  if (!op->status) lower_features(&p);
}

static void lower_parse_single(kiln_lowering *op) {
  parser p = parser_of(op);
  const tf_list *sparse = kiln_tf_list(op, "sparse_keys"), *dense = kiln_tf_list(op, "dense_keys");
  add_names(&p, sparse->s, sparse->n_s);
  add_names(&p, dense->s, dense->n_s);
  if (!op->status) lower_features(&p);
}

#define RUNS_AS "ParseExample RaggedPositions RaggedToDense"
#define OUTPUTS                                                                        \
  "sparse_indices*sparse_types sparse_values*sparse_types sparse_shapes*sparse_types " \
  "dense_values*Tdense"

const kiln_tf_operator kiln_tf_example_operators[] = {
    {"ParseExample", 2, KILN_VARIADIC, lower_parse, RUNS_AS, "Nsparse Ndense dense_shapes",
     OUTPUTS},
    {"ParseExampleV2", 5, KILN_VARIADIC, lower_parse, RUNS_AS, "num_sparse dense_shapes",
     OUTPUTS " ragged_values*ragged_value_types ragged_row_splits*ragged_split_types"},
    {"ParseSingleExample", 1, KILN_VARIADIC, lower_parse_single, RUNS_AS,
     "num_sparse sparse_keys dense_keys dense_shapes", OUTPUTS},
    {0},
};
