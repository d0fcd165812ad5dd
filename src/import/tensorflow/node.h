/* What the lowering of one TensorFlow node can use. The rules of lower/lowering.h apply.
 *
 * A lowering reads `op->node.inputs`, none of which is NULL, and sets `op->node.outputs`. Both are
 * flat: the tensors of a list argument follow one another. An output that it leaves NULL is refused
 * only if something reads it.
 *
 * A SavedModel's restore op and init op are lowered once, before any signature, into a graph of
 * their own. That fills the resources, which the signatures' graphs then read as constants. */
#ifndef KILN_IMPORT_TENSORFLOW_NODE_H
#define KILN_IMPORT_TENSORFLOW_NODE_H

#include "import/lower/lowering.h"
#include "import/tensorflow/schema.pb-c.h"

typedef Kiln__Tf__List tf_list;
typedef Kiln__Tf__Node tf_node;
typedef Kiln__Tf__Value tf_value;
typedef Tensorflow__TensorProto tf_tensor;
typedef Tensorflow__TensorShapeProto tf_shape;

/* ---- The table of operators: operators.c ---- */

enum {
  /* Its inputs may be resources. Other operators get a variable's contents, and no other kind. */
  KILN_TF_TAKES_RESOURCES = 1 << 0,
  /* It changes a resource, so only the restore op and the init op may use it. */
  KILN_TF_WRITES = 1 << 1,
  /* It has outputs only to order what follows, or none. */
  KILN_TF_NO_OUTPUTS = 1 << 2,
  /* It passes its inputs on, whatever they are. */
  KILN_TF_FORWARDS = 1 << 3,
};

typedef struct kiln_tf_operator {
  const char *name;
  int min_inputs, max_inputs; /* or KILN_VARIADIC */
  void (*lower)(kiln_lowering *op);
  const char *runs_as; /* as a kiln_operator_visitor gets it */
  /* The attributes that it understands, with spaces between; any other is refused. Those that hold
   * types, "N", and those that start with '_' need not be listed. */
  const char *attrs;
  /* Its output arguments, with spaces between, as in "values indices"; NULL for one tensor. A list
   * is "name*attribute", whose attribute is its length or is as long as it. */
  const char *outputs;
  unsigned flags;
  const void *variant; /* tells apart the operators that share `lower` */
} kiln_tf_operator;

/* Each family's table ends with `{0}`, and is listed in operators.c. */

const kiln_tf_operator *kiln_tf_operator_of(const kiln_lowering *op);

/* ---- Attributes: attribute.c. Files leave out those at their default, hence the fallbacks. One of
 * the wrong kind fails the lowering. ---- */

/* NULL if absent. */
const tf_value *kiln_tf_attr(const kiln_lowering *op, const char *name);
const tf_value *kiln_tf_attr_of_kind(kiln_lowering *op, const char *name,
                                     Kiln__Tf__Value__KindCase kind);
int64_t kiln_tf_int(kiln_lowering *op, const char *name, int64_t fallback);
float kiln_tf_float(kiln_lowering *op, const char *name, float fallback);
bool kiln_tf_bool(kiln_lowering *op, const char *name, bool fallback);
/* Terminated, in the scratch arena; bytes after a zero are reached through kiln_tf_attr. */
const char *kiln_tf_string(kiln_lowering *op, const char *name, const char *fallback);
/* The same for an item of a list. */
const char *kiln_tf_text(kiln_lowering *op, ProtobufCBinaryData bytes);
/* Fails unless the string is absent, empty or `usual`. */
void kiln_tf_expect_default(kiln_lowering *op, const char *name, const char *usual);
/* With a `fallback` of KILN_UNDEFINED it is required. */
kiln_type kiln_tf_type(kiln_lowering *op, const char *name, kiln_type fallback);
/* Never NULL: empty if absent. formats/tensor_proto.h reads its types and shapes. */
const tf_list *kiln_tf_list(kiln_lowering *op, const char *name);

/* ---- Constants: constant.c. After a failure, these return the placeholder. ---- */

kiln_value *kiln_tf_tensor(kiln_lowering *op, const tf_tensor *tensor);
/* `value` as a constant, computed now if it must be. Fails, naming `role`, if it depends on the
 * model's inputs. */
kiln_value *kiln_tf_constant(kiln_lowering *op, kiln_value *value, const char *role);
/* The same for up to `capacity` integers. Returns how many there are; 0 after a failure. */
int kiln_tf_ints(kiln_lowering *op, kiln_value *value, const char *role, int64_t *out,
                 int capacity);
int64_t kiln_tf_scalar(kiln_lowering *op, kiln_value *value, const char *role);
/* A constant of any graph of this import, such as one that a resource keeps, as one of `op->graph`.
 * It shares its memory, and is the same value each time. */
kiln_value *kiln_tf_adopt(kiln_lowering *op, const kiln_value *constant);

/* ---- Resources: resource.c ---- */

/* A variable or a table. It lives in the scratch arena, so all signatures share it. */
typedef struct kiln_tf_resource {
  kiln_value handle; /* passes through calls, branches and loops, but never enters a graph */
  const char *kind;  /* such as "variable" or "table" */
  const char *name;  /* for messages */
  void *state;       /* for the operators of its kind; NULL at first */
} kiln_tf_resource;

/* The resource that this node stands for, by its `container` and `shared_name` or else its own
 * name. It is made on first use. List both attributes in the operator's entry. */
kiln_tf_resource *kiln_tf_resource_open(kiln_lowering *op, const char *kind);
/* NULL, and a failure, unless `value` is the handle of such a resource. */
kiln_tf_resource *kiln_tf_resource_of(kiln_lowering *op, kiln_value *value, const char *kind);
/* A variable's contents for its handle, and a tensor as it is. An operator that takes resources
 * passes its tensor inputs through this. */
kiln_value *kiln_tf_read(kiln_lowering *op, kiln_value *value);

/* The file that the string scalar `path` names, in the model's assets folder. The import holds the
 * buffer. NULL after a failure. */
kiln_buffer *kiln_tf_read_asset(kiln_lowering *op, kiln_value *path);

#endif
