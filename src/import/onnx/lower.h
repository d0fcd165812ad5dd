/* Turning one node of a file into nodes of the graph.
 *
 * A node is first brought up to the newest opset. Then it is either one of Kiln's operators, or is
 * lowered to several. The first failure is kept in `status`, after which the builders below add
 * nothing and return a placeholder of unknown rank, so a lowering need not check each step. */
#ifndef KILN_IMPORT_ONNX_LOWER_H
#define KILN_IMPORT_ONNX_LOWER_H

#include "import/onnx/import.h"
#include "ops/registry.h"

/* Room that a node's `inputs` always has, for attributes that became inputs. */
enum { KILN_ONNX_MIN_INPUT_ROOM = 8 };

typedef struct kiln_onnx_op {
  /* The file's node with its names resolved. It is in no graph, so it is edited freely; lowering
   * fills in its outputs. */
  kiln_node node;
  const onnx_node *message;
  kiln_onnx_scope *scope;
  kiln_graph *graph;
  kiln_status *status;
  kiln_value placeholder;
} kiln_onnx_op;

typedef struct kiln_onnx_lowering {
  kiln_op signature; /* the name, arity and attributes, which are checked before `lower` runs */
  void (*lower)(kiln_onnx_op *op);
  bool takes_sequences;
} kiln_onnx_lowering;

/* Each ends with `{0}`. */
extern const kiln_onnx_lowering kiln_onnx_basic_lowerings[], kiln_onnx_attention_lowerings[],
    kiln_onnx_einsum_lowerings[], kiln_onnx_sequence_lowerings[], kiln_onnx_control_lowerings[];

/* NULL if there is none. */
const kiln_onnx_lowering *kiln_onnx_find_lowering(const char *type);

/* upgrade.c */

/* The operator that took over from a deprecated one, or `type` itself. */
const char *kiln_onnx_current_name(const char *type);
/* Gives the node the newest opset's form. One that takes several nodes gets its outputs too. */
void kiln_onnx_upgrade(kiln_onnx_op *op);

/* attribute.c */

/* NULL if `attribute` refers to one that the enclosing function call does not give. */
const onnx_attribute *kiln_onnx_resolve(const kiln_onnx_scope *scope,
                                        const onnx_attribute *attribute);
kiln_status *kiln_onnx_read_attributes(kiln_onnx_op *op);
/* The constant that holds a tensor attribute of the file's node. */
kiln_value *kiln_onnx_attribute_value(const kiln_attr *attr);

/* control.c */

void kiln_onnx_inline_call(kiln_onnx_op *op, const onnx_function *function);

/* sequence.c */

/* A list of tensors whose length is known at import. It never enters the graph. */
typedef struct kiln_onnx_sequence {
  kiln_value value; /* stands for the list where a tensor could be */
  kiln_value **items;
  int count;
} kiln_onnx_sequence;

/* NULL if `value` is a tensor, or NULL. */
const kiln_onnx_sequence *kiln_onnx_sequence_of(const kiln_value *value);

/* build.c */

/* Keeps `status` unless an earlier one is kept. Returns whether any is. */
bool kiln_onnx_failed(kiln_onnx_op *op, kiln_status *status);
/* Fails unless the rank of `value` is known, and is in [least, most]. */
bool kiln_onnx_has_rank(kiln_onnx_op *op, const kiln_value *value, const char *role, int least,
                        int most);
/* Whether the file names output `index`. */
bool kiln_onnx_wants(const kiln_onnx_op *op, int index);

/* Adds and infers a node of `type`, whose `attrs` end with `{0}` or are NULL. */
void kiln_onnx_build_many(kiln_onnx_op *op, const char *type, const kiln_attr *attrs,
                          kiln_value *const *inputs, int input_count, kiln_value **outputs,
                          int output_count);
kiln_value *kiln_onnx_build(kiln_onnx_op *op, const char *type, const kiln_attr *attrs,
                            kiln_value *const *inputs, int input_count);
/* Adds the node as it stands. */
void kiln_onnx_build_as_is(kiln_onnx_op *op, const char *type);

#define BUILD_WITH(op, type, attrs, ...)                               \
  kiln_onnx_build(op, type, attrs, (kiln_value *const[]){__VA_ARGS__}, \
                  (int)KILN_COUNT(((kiln_value *const[]){__VA_ARGS__})))
#define BUILD(op, type, ...) BUILD_WITH(op, type, NULL, __VA_ARGS__)
#define INT_ATTR(key, value) \
  ((const kiln_attr[]){{.name = (key), .kind = KILN_ATTR_INT, .integer = (value)}, {0}})
#define INTS(op, ...)                                              \
  kiln_graph_add_ints((op)->graph, (const int64_t[]){__VA_ARGS__}, \
                      KILN_COUNT(((const int64_t[]){__VA_ARGS__})))

/* A scalar of the type of `like`; float32, if that is not known yet. */
kiln_value *kiln_onnx_scalar_like(kiln_onnx_op *op, const kiln_value *like, double number);
/* A one-dimensional constant. */
kiln_value *kiln_onnx_floats(kiln_onnx_op *op, const float *numbers, size_t count);
kiln_value *kiln_onnx_cast(kiln_onnx_op *op, kiln_value *value, kiln_type type);
kiln_value *kiln_onnx_transpose(kiln_onnx_op *op, kiln_value *value, const int64_t *order,
                                int rank);
/* The size of an axis, which may count from the end, as an int64 list of one. */
kiln_value *kiln_onnx_size(kiln_onnx_op *op, kiln_value *value, int axis);
/* To the shape that the int64 lists in `sizes` make when joined. */
kiln_value *kiln_onnx_reshape(kiln_onnx_op *op, kiln_value *value, kiln_value *const *sizes,
                              int count);
#define RESHAPE(op, value, ...)                                    \
  kiln_onnx_reshape(op, value, (kiln_value *const[]){__VA_ARGS__}, \
                    (int)KILN_COUNT(((kiln_value *const[]){__VA_ARGS__})))

#endif
