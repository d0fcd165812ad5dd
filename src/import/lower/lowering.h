/* How every importer turns one node of its file into nodes of the graph.
 *
 * The builders speak ONNX's newest operator set, and Kiln's own operators beside it. Each node is
 * inferred as it is added, and small results are computed at once, so a lowering can read ranks,
 * sizes and contents from the facts of the values that it gets back.
 *
 * The first failure is kept in `status`. After it the builders add nothing and return a placeholder
 * of unknown rank, so a lowering need not check each step. All of this runs inside
 * kiln_import_graph, on its thread. */
#ifndef KILN_IMPORT_LOWER_LOWERING_H
#define KILN_IMPORT_LOWER_LOWERING_H

#include "import/lower/names.h"
#include "ops/registry.h"
#include "runtime/importer.h"

enum { KILN_MAX_NESTING = 64 }; /* of calls, branches and loops */

typedef struct kiln_lowering {
  kiln_import *import;
  kiln_graph *graph;
  const char *type; /* the file's name for the operator, for messages */
  /* Its `name` names the new nodes and their errors. The rest is for composites, and for an
   * importer that wants it: the node is in no graph, so it is edited freely. */
  kiln_node node;
  void *source; /* the importer's own */
  kiln_status *status;
  kiln_value placeholder;
} kiln_lowering;

/* Borrows `name` and `type`. The caller takes over `status` when it is done. */
kiln_lowering kiln_lowering_of(kiln_import *import, kiln_graph *graph, const char *name,
                               const char *type);

/* Keeps `status`, with the node's name, unless an earlier one is kept. Returns whether any is. */
bool kiln_failed(kiln_lowering *op, kiln_status *status);
/* Fails unless the rank of `value` is known, and is in [least, most]. */
bool kiln_has_rank(kiln_lowering *op, const kiln_value *value, const char *role, int least,
                   int most);

/* ---- Nodes: build.c ---- */

/* Adds an operator or a composite. `attrs` end with `{0}` or are NULL; an optional input that is
 * left out is NULL. */
void kiln_build_many(kiln_lowering *op, const char *type, const kiln_attr *attrs,
                     kiln_value *const *inputs, int input_count, kiln_value **outputs,
                     int output_count);
kiln_value *kiln_build(kiln_lowering *op, const char *type, const kiln_attr *attrs,
                       kiln_value *const *inputs, int input_count);
/* With the inputs, attributes and outputs of `op->node`. */
void kiln_build_as_is(kiln_lowering *op, const char *type);

#define VALUES(...) \
  (kiln_value *const[]){__VA_ARGS__}, (int)KILN_COUNT(((kiln_value *const[]){__VA_ARGS__}))
#define BUILD_WITH(op, type, attrs, ...) kiln_build(op, type, attrs, VALUES(__VA_ARGS__))
#define BUILD(op, type, ...) BUILD_WITH(op, type, NULL, __VA_ARGS__)

/* As in ATTRS(AS_INT("group", 2), AS_INTS("strides", strides, rank)). */
#define ATTRS(...) ((const kiln_attr[]){__VA_ARGS__, {0}})
/* clang-format off */
#define AS_INT(key, value) {(key), KILN_ATTR_INT, .integer = (value)}
#define AS_FLOAT(key, value) {(key), KILN_ATTR_FLOAT, .real = (value)}
#define AS_STRING(key, value) {(key), KILN_ATTR_STRING, .string = (value)}
#define AS_INTS(key, values, count) {(key), KILN_ATTR_INTS, (size_t)(count), .ints = (values)}
/* clang-format on */
#define INT_ATTR(key, value) ATTRS(AS_INT(key, value))

/* ---- Idioms: idioms.c ---- */

#define INTS(op, ...)                                              \
  kiln_graph_add_ints((op)->graph, (const int64_t[]){__VA_ARGS__}, \
                      KILN_COUNT(((const int64_t[]){__VA_ARGS__})))

/* A scalar of the type of `like`; float32, if that is not known yet. */
kiln_value *kiln_build_scalar_like(kiln_lowering *op, const kiln_value *like, double number);
/* A one-dimensional constant. */
kiln_value *kiln_build_floats(kiln_lowering *op, const float *numbers, size_t count);
kiln_value *kiln_build_cast(kiln_lowering *op, kiln_value *value, kiln_type type);
kiln_value *kiln_build_transpose(kiln_lowering *op, kiln_value *value, const int64_t *order,
                                 int rank);
kiln_value *kiln_build_swap_last_axes(kiln_lowering *op, kiln_value *value);
/* The size of an axis, which may count from the end, as an int64 list of one. */
kiln_value *kiln_build_size(kiln_lowering *op, kiln_value *value, int axis);
/* The sizes of the axes [begin, end). */
kiln_value *kiln_build_sizes(kiln_lowering *op, kiln_value *value, int begin, int end);
/* A scalar or a list of any integer type, as an int64 list. NULL for NULL. */
kiln_value *kiln_build_index_list(kiln_lowering *op, kiln_value *value);
/* Items [begin, end) of an axis. */
kiln_value *kiln_build_part(kiln_lowering *op, kiln_value *value, int64_t axis, int64_t begin,
                            int64_t end);
kiln_value *kiln_build_reversed(kiln_lowering *op, kiln_value *value, int64_t axis);
#define CONCAT(op, axis, ...) BUILD_WITH(op, "Concat", INT_ATTR("axis", axis), __VA_ARGS__)
/* The int64 list 0, 1, ... of the length that `size` holds, in any integer type. */
kiln_value *kiln_build_count_up(kiln_lowering *op, kiln_value *size);
/* To the shape that the int64 lists in `sizes` make when joined. */
kiln_value *kiln_build_reshape(kiln_lowering *op, kiln_value *value, kiln_value *const *sizes,
                               int count);
#define RESHAPE(op, value, ...) kiln_build_reshape(op, value, VALUES(__VA_ARGS__))

/* From [batch, tokens, heads * size] to [batch, tokens, heads, size], and back. */
kiln_value *kiln_build_split_heads(kiln_lowering *op, kiln_value *value, int64_t heads);
kiln_value *kiln_build_join_heads(kiln_lowering *op, kiln_value *value);
kiln_value *kiln_build_swap_heads_and_tokens(kiln_lowering *op, kiln_value *value);

/* The attributes of `op->node`, for a builder, without those that start with `prefix`, if given. */
const kiln_attr *kiln_attrs_except(kiln_lowering *op, const char *prefix);

#endif
