/* The operators of ai.onnx.ml that prepare features, and those of com.microsoft that converters
 * put beside them. */
#include <math.h>

#include "import/onnx/ml/ml.h"

static kiln_value *input_of(const kiln_lowering *op) { return op->node.inputs[0]; }

static void lower_pick_features(kiln_lowering *op) {
  kiln_value *x = input_of(op);
  if (x->fact.shape.rank == 1) x = BUILD(op, "Unsqueeze", x, INTS(op, 0));
  op->node.outputs[0] = BUILD_WITH(op, "Gather", ATTRS(AS_INT("axis", -1), AS_INT("wraps", 0)), x,
                                   BUILD(op, "Reshape", op->node.inputs[1], INTS(op, -1)));
}

static void lower_binarizer(kiln_lowering *op) {
  kiln_value *x = input_of(op);
  const kiln_type type = x->fact.type;
  if (kiln_type_is_integer(type)) x = kiln_build_cast(op, x, KILN_FLOAT64);
  kiln_value *threshold = kiln_build_scalar_like(op, x, kiln_attr_float(&op->node, "threshold", 0));
  op->node.outputs[0] = kiln_build_cast(op, BUILD(op, "Greater", x, threshold), type);
}

static void lower_feature_vectorizer(kiln_lowering *op) {
  const kiln_list widths = LIST(op, "inputdimensions");
  const int count = op->node.input_count;
  if (!kiln_list_has(op, widths, (size_t)count)) return;
  kiln_value **parts = KILN_NEW(op->import->scratch, kiln_value *, widths.count);
  for (int i = 0; i < count; i++) {
    kiln_value *x = op->node.inputs[i], *width = INTS(op, kiln_list_integer(widths, (size_t)i));
    if (x->fact.shape.rank > 2) x = BUILD(op, "Flatten", x);
    x = kiln_build_rows(op, x, KILN_FLOAT32);
    /* A negative amount cuts. */
    kiln_value *pads =
        CONCAT(op, 0, INTS(op, 0, 0, 0), BUILD(op, "Sub", width, kiln_build_size(op, x, 1)));
    parts[i] = BUILD(op, "Pad", x, pads);
  }
  op->node.outputs[0] = kiln_build(op, "Concat", INT_ATTR("axis", 1), parts, count);
}

static void lower_imputer(kiln_lowering *op) {
  const kiln_list values = LIST(op, "imputed_value_floats", "imputed_value_int64s");
  if (!values.count) kiln_list_has(op, values, 1);
  kiln_value *x = input_of(op), *missing;
  const float real = kiln_attr_float(&op->node, "replaced_value_float", 0);
  if (values.type == KILN_INT64) {
    kiln_value *replaced = INTS(op, kiln_attr_int(&op->node, "replaced_value_int64", 0));
    missing = BUILD(op, "Equal", x, BUILD(op, "CastLike", replaced, x));
  } else {
    missing = isnan(real) ? BUILD(op, "IsNaN", x)
                          : BUILD(op, "Equal", x, kiln_build_scalar_like(op, x, real));
  }
  op->node.outputs[0] =
      BUILD(op, "Where", missing, BUILD(op, "CastLike", kiln_build_list(op, values), x), x);
}

/* A row whose norm is zero stays as it is. */
static void lower_normalizer(kiln_lowering *op) {
  static const char *const norms[] = {"MAX", "L1", "L2", NULL};
  const int power = kiln_ml_choice(op, "norm", norms);
  kiln_value *x = kiln_build_cast(op, input_of(op), KILN_FLOAT32);
  if (x->fact.shape.rank != KILN_UNKNOWN_RANK) kiln_has_rank(op, x, "the input", 1, 2);
  if (power) {
    op->node.outputs[0] = BUILD_WITH(op, "LpNormalization", INT_ATTR("p", power), x);
    return;
  }
  kiln_value *most = BUILD(op, "ReduceMax", x, INTS(op, -1));
  kiln_value *is_zero = BUILD(op, "Equal", most, kiln_build_scalar_like(op, x, 0));
  op->node.outputs[0] =
      BUILD(op, "Div", x, BUILD(op, "Where", is_zero, kiln_build_scalar_like(op, x, 1), most));
}

static void lower_scaler(kiln_lowering *op) {
  const kiln_type type = input_of(op)->fact.type == KILN_FLOAT64 ? KILN_FLOAT64 : KILN_FLOAT32;
  const kiln_list offset = LIST(op, "offset"), scale = LIST(op, "scale");
  kiln_value *x = kiln_build_cast(op, input_of(op), type);
  if (offset.count) x = BUILD(op, "Sub", x, kiln_build_cast(op, kiln_build_list(op, offset), type));
  if (scale.count) x = BUILD(op, "Mul", x, kiln_build_cast(op, kiln_build_list(op, scale), type));
  op->node.outputs[0] = kiln_build_cast(op, x, KILN_FLOAT32);
}

/* The probabilities stay a tensor, whose columns are in the order of the labels. */
static void lower_zip_map(kiln_lowering *op) {
  const kiln_list labels = kiln_ml_labels(op);
  kiln_value *x = op->node.outputs[0] = kiln_build_rows(op, input_of(op), KILN_FLOAT32);
  if (x->fact.shape.rank == 2 && kiln_dim_known(x->fact.shape.dims[1]))
    kiln_list_has(op, labels, (size_t)x->fact.shape.dims[1].value);
}

/* ---- Categories ---- */

static kiln_value *default_for(kiln_lowering *op, kiln_type type) {
  const kiln_list given = LIST(op, "default_tensor");
  if (given.count) return kiln_build_list(op, given);
  if (type == KILN_STRING)
    return kiln_build_string(op, kiln_attr_string(&op->node, "default_string", "_Unused"));
  if (kiln_type_is_float(type))
    return kiln_graph_add_scalar(op->graph, type,
                                 kiln_attr_float(&op->node, "default_float", -0.0f));
  return kiln_build_cast(op, INTS(op, kiln_attr_int(&op->node, "default_int64", -1)), type);
}

static void look_up(kiln_lowering *op, kiln_list keys, kiln_list values) {
  kiln_value *x = input_of(op);
  if (!kiln_list_has(op, values, keys.count)) return;
  if (kiln_type_is_integer(x->fact.type) && keys.type == KILN_INT64)
    x = kiln_build_cast(op, x, KILN_INT64);
  op->node.outputs[0] = BUILD(op, "Lookup", x, kiln_build_list(op, keys),
                              kiln_build_list(op, values), default_for(op, values.type));
}

/* In the direction that the input's type calls for. */
static void map_categories(kiln_lowering *op, kiln_list strings, kiln_list numbers) {
  const bool from_strings = input_of(op)->fact.type == KILN_STRING;
  look_up(op, from_strings ? strings : numbers, from_strings ? numbers : strings);
}

static void lower_category_mapper(kiln_lowering *op) {
  map_categories(op, LIST(op, "cats_strings"), LIST(op, "cats_int64s"));
}

static void lower_label_encoder(kiln_lowering *op) {
  const kiln_list classes = LIST(op, "classes_strings");
  if (!classes.count) {
    look_up(op, LIST(op, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats"),
            LIST(op, "values_tensor", "values_strings", "values_int64s", "values_floats"));
    return;
  }
  int64_t *places = KILN_NEW(op->import->scratch, int64_t, classes.count);
  for (size_t i = 0; i < classes.count; i++) places[i] = (int64_t)i;
  map_categories(op, classes, (kiln_list){classes.name, KILN_INT64, classes.count, places});
}

static void lower_one_hot_encoder(kiln_lowering *op) {
  const kiln_list categories = LIST(op, "cats_strings", "cats_int64s");
  if (!categories.count) kiln_failed(op, kiln_invalid("has no categories; expected some"));
  kiln_value *x = input_of(op), *count = INTS(op, (int64_t)categories.count);
  if (x->fact.type != KILN_STRING) x = kiln_build_cast(op, x, KILN_INT64);
  const kiln_attr *attrs = INT_ATTR("strict", !kiln_attr_int(&op->node, "zeros", 1));
  kiln_value *places =
      BUILD_WITH(op, "Lookup", attrs, x, kiln_build_list(op, categories), NULL, count);
  op->node.outputs[0] =
      BUILD(op, "OneHot", places, count, kiln_build_floats(op, (const float[]){0, 1}, 2));
}

const kiln_composite kiln_onnx_feature_lowerings[] = {
    {{"ArrayFeatureExtractor", 2, 2}, lower_pick_features, "Gather"},
    {{"Binarizer", 1, 1, .attrs = KILN_ATTRS(A_FLOAT("threshold"))}, lower_binarizer, "Greater"},
    {{"CategoryMapper", 1, 1,
      .attrs = KILN_ATTRS(SOME_INTS("cats_int64s"), SOME_STRINGS("cats_strings"),
                          AN_INT("default_int64"), A_STRING("default_string"))},
     lower_category_mapper,
     "Lookup"},
    {{"FeatureVectorizer", 1, KILN_VARIADIC, .attrs = KILN_ATTRS(SOME_INTS("inputdimensions"))},
     lower_feature_vectorizer,
     "Concat"},
    {{"Imputer", 1, 1,
      .attrs = KILN_ATTRS(SOME_FLOATS("imputed_value_floats"), SOME_INTS("imputed_value_int64s"),
                          A_FLOAT("replaced_value_float"), AN_INT("replaced_value_int64"))},
     lower_imputer,
     "Where"},
    {{"LabelEncoder", 1, 1,
      .attrs = KILN_ATTRS(
          SOME_STRINGS("classes_strings"), A_TENSOR("keys_tensor"), SOME_STRINGS("keys_strings"),
          SOME_INTS("keys_int64s"), SOME_FLOATS("keys_floats"), A_TENSOR("values_tensor"),
          SOME_STRINGS("values_strings"), SOME_INTS("values_int64s"), SOME_FLOATS("values_floats"),
          A_TENSOR("default_tensor"), A_STRING("default_string"), AN_INT("default_int64"),
          A_FLOAT("default_float"))},
     lower_label_encoder,
     "Lookup"},
    {{"Normalizer", 1, 1, .attrs = KILN_ATTRS(A_STRING("norm"))},
     lower_normalizer,
     "LpNormalization"},
    {{"OneHotEncoder", 1, 1,
      .attrs = KILN_ATTRS(SOME_INTS("cats_int64s"), SOME_STRINGS("cats_strings"), AN_INT("zeros"))},
     lower_one_hot_encoder,
     "Lookup OneHot"},
    {{"Scaler", 1, 1, .attrs = KILN_ATTRS(SOME_FLOATS("offset"), SOME_FLOATS("scale"))},
     lower_scaler,
     "Sub Mul"},
    {{"ZipMap", 1, 1,
      .attrs = KILN_ATTRS(SOME_INTS("classlabels_int64s"), SOME_STRINGS("classlabels_strings"))},
     lower_zip_map,
     ""},
    {{0}},
};

/* ---- com.microsoft ---- */

static void lower_distances(kiln_lowering *op) {
  static const char *const metrics[] = {"sqeuclidean", "euclidean", NULL};
  kiln_value *squares = BUILD(op, "SquaredDistances", input_of(op),
                              kiln_build_swap_last_axes(op, op->node.inputs[1]));
  op->node.outputs[0] =
      kiln_ml_choice(op, "metric", metrics) ? BUILD(op, "Sqrt", squares) : squares;
}

static void lower_murmur_hash(kiln_lowering *op) { kiln_build_as_is(op, "MurmurHash3"); }

const kiln_composite kiln_onnx_microsoft_feature_lowerings[] = {
    {{"CDist", 2, 2, .attrs = KILN_ATTRS(A_STRING("metric"))}, lower_distances, "SquaredDistances"},
    {{"MurmurHash3", 1, 1, .attrs = KILN_ATTRS(AN_INT("positive"), AN_INT("seed"))},
     lower_murmur_hash,
     "MurmurHash3"},
    {{0}},
};
