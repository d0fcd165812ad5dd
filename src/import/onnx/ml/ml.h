/* What the lowerings of ai.onnx.ml and of the text operators share. They follow the rules of
 * kiln_lowering. */
#ifndef KILN_IMPORT_ONNX_ML_ML_H
#define KILN_IMPORT_ONNX_ML_ML_H

#include "import/onnx/ml/tables.h"
#include "import/onnx/node.h"

/* clang-format off */
#define AN_INT(name) {name, KILN_ATTR_INT}
#define A_FLOAT(name) {name, KILN_ATTR_FLOAT}
#define A_STRING(name) {name, KILN_ATTR_STRING}
#define SOME_INTS(name) {name, KILN_ATTR_INTS}
#define SOME_FLOATS(name) {name, KILN_ATTR_FLOATS}
#define SOME_STRINGS(name) {name, KILN_ATTR_TENSOR}
#define A_TENSOR(name) {name, KILN_ATTR_TENSOR}
/* clang-format on */

/* ---- Attributes: lists.c ---- */

/* The elements of a list or a tensor, borrowed. */
typedef struct kiln_list {
  const char *name;
  kiln_type type;
  size_t count;
  const void *data;
} kiln_list;

/* The first of these attributes that has any elements; or an empty list with the first name. */
kiln_list kiln_ml_list(const kiln_lowering *op, const char *const *names);
#define LIST(op, ...) kiln_ml_list(op, (const char *const[]){__VA_ARGS__, NULL})

static inline int64_t kiln_list_integer(kiln_list list, size_t index) {
  return kiln_load_integer(list.type, list.data, index);
}
static inline double kiln_list_real(kiln_list list, size_t index) {
  return kiln_load_real(list.type, list.data, index);
}

/* Fails unless the list has `count` elements. */
bool kiln_list_has(kiln_lowering *op, kiln_list list, size_t count);
/* Fails unless it is empty or holds strings, or if `strings` is false, real numbers. */
bool kiln_list_holds(kiln_lowering *op, kiln_list list, bool strings);
/* A one-dimensional copy. The characters of strings must live as long as the graph. */
kiln_value *kiln_build_list(kiln_lowering *op, kiln_list list);
/* A list of one string. */
kiln_value *kiln_build_string(kiln_lowering *op, const char *text);
/* The place of a string attribute in `choices`, which end with NULL and start with the default. */
int kiln_ml_choice(kiln_lowering *op, const char *name, const char *const *choices);

/* ---- Models: scores.c ---- */

/* Numbered as TreeEnsemble does. */
typedef enum kiln_transform {
  KILN_TRANSFORM_NONE,
  KILN_TRANSFORM_SOFTMAX,
  KILN_TRANSFORM_LOGISTIC,
  KILN_TRANSFORM_SOFTMAX_ZERO,
  KILN_TRANSFORM_PROBIT,
} kiln_transform;

kiln_transform kiln_ml_transform(kiln_lowering *op);
/* `x` as [N, F] of `type`; a list is one row. */
kiln_value *kiln_build_rows(kiln_lowering *op, kiln_value *x, kiln_type type);
kiln_value *kiln_build_transform(kiln_lowering *op, kiln_value *scores, kiln_transform transform);
/* The same, but as in ONNX Runtime a lone target is changed only by the probit. */
kiln_value *kiln_build_regression(kiln_lowering *op, kiln_value *scores, size_t targets,
                                  kiln_transform transform);
/* Two columns from the second class's score. The first has the negative of a margin, or else the
 * complement to 1. As in ONNX Runtime, only the logistic function transforms them. */
kiln_value *kiln_build_both_classes(kiln_lowering *op, kiln_value *score, bool is_margin,
                                    kiln_transform transform);

/* Fails if there are none. */
kiln_list kiln_ml_labels(kiln_lowering *op);
/* The place of each row's highest score, and whether its one score is above `threshold`, as [N]. */
kiln_value *kiln_build_best(kiln_lowering *op, kiln_value *scores);
kiln_value *kiln_build_above(kiln_lowering *op, kiln_value *score, double threshold);
/* Sets a classifier's outputs. */
void kiln_ml_classify(kiln_lowering *op, kiln_list labels, kiln_value *places, kiln_value *scores);

#endif
