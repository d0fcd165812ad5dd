/* Linear models and support vector machines, as products. */
#include <inttypes.h>

#include "import/onnx/ml/ml.h"

/* The list as `rows` equal rows. */
static kiln_value *matrix(kiln_lowering *op, kiln_list list, int64_t rows) {
  if (rows < 1 || !list.count || list.count % (size_t)rows) {
    kiln_failed(op, kiln_invalid("attribute '%s' has %zu elements; expected a multiple of %" PRId64
                                 ", and at least one",
                                 list.name, list.count, rows));
    return &op->placeholder;
  }
  return BUILD(op, "Reshape", kiln_build_list(op, list), INTS(op, rows, -1));
}

/* Each row of `x` times each of `weights`. `bias` may be NULL. */
static kiln_value *products(kiln_lowering *op, kiln_value *x, kiln_value *weights,
                            kiln_value *bias) {
  return BUILD_WITH(op, "MatMul", INT_ATTR("transB", 1), x, weights, bias);
}

static kiln_value *rows_of(kiln_lowering *op) {
  return kiln_build_rows(op, op->node.inputs[0], KILN_FLOAT32);
}

static kiln_value *linear_scores(kiln_lowering *op, int64_t targets) {
  const kiln_list intercepts = LIST(op, "intercepts");
  if (intercepts.count) kiln_list_has(op, intercepts, (size_t)targets);
  return products(op, rows_of(op), matrix(op, LIST(op, "coefficients"), targets),
                  intercepts.count ? kiln_build_list(op, intercepts) : NULL);
}

static void lower_linear_regressor(kiln_lowering *op) {
  const int64_t targets = kiln_attr_int(&op->node, "targets", 1);
  op->node.outputs[0] =
      kiln_build_regression(op, linear_scores(op, targets), (size_t)targets, kiln_ml_transform(op));
}

static void lower_linear_classifier(kiln_lowering *op) {
  const kiln_transform transform = kiln_ml_transform(op);
  const kiln_list labels = kiln_ml_labels(op);
  const size_t intercepts = LIST(op, "intercepts").count;
  const size_t columns = intercepts ? intercepts : labels.count;
  kiln_value *scores = linear_scores(op, (int64_t)columns);
  if (columns > 1 || labels.count != 2) {
    kiln_list_has(op, labels, columns);
    kiln_ml_classify(op, labels, kiln_build_best(op, scores),
                     kiln_build_regression(op, scores, columns, transform));
  } else {
    kiln_ml_classify(op, labels, kiln_build_above(op, scores, 0),
                     kiln_build_both_classes(op, scores, false, transform));
  }
}

/* ---- Support vector machines ---- */

/* Between each row and each support vector. */
static kiln_value *similarities(kiln_lowering *op, int64_t count) {
  enum { LINEAR, POLY, RBF, SIGMOID };
  static const char *const names[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
  const int kind = kiln_ml_choice(op, "kernel_type", names);
  kiln_value *x = rows_of(op), *vectors = matrix(op, LIST(op, "support_vectors"), count);
  const kiln_list params = LIST(op, "kernel_params");
  if (kind == LINEAR || !kiln_list_has(op, params, 3)) return products(op, x, vectors, NULL);
  const double gamma = kiln_list_real(params, 0);
  if (kind == RBF) {
    kiln_value *squares = BUILD(op, "SquaredDistances", x, kiln_build_swap_last_axes(op, vectors));
    return BUILD(op, "Exp", BUILD(op, "Mul", squares, kiln_build_scalar_like(op, x, -gamma)));
  }
  kiln_value *scaled =
      BUILD(op, "Mul", products(op, x, vectors, NULL), kiln_build_scalar_like(op, x, gamma));
  scaled = BUILD(op, "Add", scaled, kiln_build_scalar_like(op, x, kiln_list_real(params, 1)));
  if (kind == SIGMOID) return BUILD(op, "Tanh", scaled);
  return BUILD(op, "Pow", scaled, kiln_build_scalar_like(op, x, kiln_list_real(params, 2)));
}

/* Without support vectors, the coefficients weigh the features themselves. */
static kiln_value *machine_scores(kiln_lowering *op, int64_t vectors, int64_t columns) {
  const kiln_list rho = LIST(op, "rho");
  if (!rho.count) kiln_list_has(op, rho, 1);
  kiln_value *x = vectors ? similarities(op, vectors) : rows_of(op);
  kiln_value *scores = products(op, x, matrix(op, LIST(op, "coefficients"), columns), NULL);
  return BUILD(op, "Add", scores, kiln_build_floats(op, rho.data, KILN_MIN(rho.count, 1)));
}

static void lower_svm_regressor(kiln_lowering *op) {
  kiln_value *y = machine_scores(op, kiln_attr_int(&op->node, "n_supports", 0), 1);
  if (kiln_ml_transform(op) != KILN_TRANSFORM_NONE)
    kiln_failed(op, kiln_unsupported("a post_transform other than NONE is not supported"));
  if (kiln_attr_int(&op->node, "one_class", 0))
    y = BUILD(op, "Where", BUILD(op, "Greater", y, kiln_build_scalar_like(op, y, 0)),
              kiln_build_scalar_like(op, y, 1), kiln_build_scalar_like(op, y, -1));
  op->node.outputs[0] = y;
}

/* A class's vectors have a row of coefficients against each other class. The score of a pair is the
 * sum of what each of the two has against the other. */
static kiln_value *pair_scores(kiln_lowering *op, kiln_list sizes, int64_t vectors) {
  const size_t classes = sizes.count, pairs = classes * (classes - 1) / 2;
  const kiln_list rho = LIST(op, "rho"), coefficients = LIST(op, "coefficients");
  if (!kiln_list_has(op, rho, pairs) ||
      !kiln_list_has(op, coefficients, (classes - 1) * (size_t)vectors))
    return &op->placeholder;
  if (classes == 2) return machine_scores(op, vectors, 1);
  kiln_value *x = similarities(op, vectors),
             *weights = matrix(op, coefficients, (int64_t)classes - 1);
  kiln_value **parts = KILN_NEW(op->import->scratch, kiln_value *, classes);
  int64_t *own = KILN_NEW(op->import->scratch, int64_t, 2 * pairs), *other = own + pairs, first = 0;
  for (size_t i = 0, pair = 0; i < classes; i++) {
    const int64_t end = first + kiln_list_integer(sizes, i);
    parts[i] = products(op, kiln_build_part(op, x, 1, first, end),
                        kiln_build_part(op, weights, 1, first, end), NULL);
    first = end;
    for (size_t j = i + 1; j < classes; j++, pair++) {
      own[pair] = (int64_t)(i * (classes - 1) + j - 1);
      other[pair] = (int64_t)(j * (classes - 1) + i);
    }
  }
  kiln_value *all = kiln_build(op, "Concat", INT_ATTR("axis", 1), parts, (int)classes);
  kiln_value *scores = kiln_build_list(op, rho);
  for (const int64_t *places = own; places <= other; places += pairs)
    scores = BUILD(op, "Add",
                   BUILD_WITH(op, "Gather", INT_ATTR("axis", 1), all,
                              kiln_graph_add_ints(op->graph, places, pairs)),
                   scores);
  return scores;
}

static int64_t count_vectors(kiln_lowering *op, kiln_list sizes) {
  const int64_t most = (int64_t)LIST(op, "support_vectors").count;
  int64_t vectors = 0;
  for (size_t i = 0; i < sizes.count; i++) {
    const int64_t size = kiln_list_integer(sizes, i);
    if (size < 0 || size > most - vectors || (size && sizes.count < 2)) {
      kiln_failed(op, kiln_invalid("'vectors_per_class' does not fit 'support_vectors', or has "
                                   "fewer than two classes"));
      return 0;
    }
    vectors += size;
  }
  return vectors;
}

static void lower_svm_classifier(kiln_lowering *op) {
  const kiln_transform transform = kiln_ml_transform(op);
  const kiln_list labels = kiln_ml_labels(op), sizes = LIST(op, "vectors_per_class");
  const int64_t vectors = count_vectors(op, sizes), classes = (int64_t)labels.count;
  if (!vectors) {
    kiln_value *scores = machine_scores(op, 0, classes);
    kiln_ml_classify(op, labels, kiln_build_best(op, scores),
                     kiln_build_regression(op, scores, labels.count, transform));
    return;
  }
  if (!kiln_list_has(op, sizes, labels.count)) return;
  const kiln_list slopes = LIST(op, "prob_a"), offsets = LIST(op, "prob_b");
  kiln_value *scores = pair_scores(op, sizes, vectors), *decided[2] = {NULL, scores};
  kiln_build_many(op, "OneVersusOne", INT_ATTR("classes", classes),
                  VALUES(scores, kiln_build_list(op, slopes), kiln_build_list(op, offsets)),
                  decided, slopes.count || offsets.count ? 2 : 1);
  kiln_ml_classify(
      op, labels, decided[0],
      classes == 2 && !slopes.count
          ? kiln_build_both_classes(op, scores, transform == KILN_TRANSFORM_NONE, transform)
          : kiln_build_transform(op, decided[1], transform));
}

#define LABELS SOME_INTS("classlabels_ints"), SOME_STRINGS("classlabels_strings")
#define LINEAR_MODEL SOME_FLOATS("coefficients"), A_STRING("post_transform")
#define MACHINE                                                                              \
  LINEAR_MODEL, SOME_FLOATS("rho"), SOME_FLOATS("support_vectors"), A_STRING("kernel_type"), \
      SOME_FLOATS("kernel_params")

/* `multi_class` only records how the model was trained. */
const kiln_composite kiln_onnx_linear_lowerings[] = {
    {{"LinearClassifier", 1, 1, 2,
      .attrs = KILN_ATTRS(LINEAR_MODEL, LABELS, SOME_FLOATS("intercepts"), AN_INT("multi_class"))},
     lower_linear_classifier,
     "MatMul ArgMax"},
    {{"LinearRegressor", 1, 1,
      .attrs = KILN_ATTRS(LINEAR_MODEL, SOME_FLOATS("intercepts"), AN_INT("targets"))},
     lower_linear_regressor,
     "MatMul"},
    {{"SVMClassifier", 1, 1, 2,
      .attrs = KILN_ATTRS(MACHINE, LABELS, SOME_INTS("vectors_per_class"), SOME_FLOATS("prob_a"),
                          SOME_FLOATS("prob_b"))},
     lower_svm_classifier,
     "SquaredDistances MatMul OneVersusOne"},
    {{"SVMRegressor", 1, 1,
      .attrs = KILN_ATTRS(MACHINE, AN_INT("n_supports"), AN_INT("one_class"))},
     lower_svm_regressor,
     "SquaredDistances MatMul"},
    {{0}},
};
