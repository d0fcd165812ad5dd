/* The state of one import, shared by this folder's files. They run on one thread, under guards of
 * both the graph's arena and the scratch one. */
#ifndef KILN_IMPORT_ONNX_IMPORT_H
#define KILN_IMPORT_ONNX_IMPORT_H

#include "formats/protobuf.h"
#include "import/lower/names.h"
#include "import/onnx/schema.pb-c.h"
#include "runtime/importer.h"

typedef Kiln__Onnx__Attribute onnx_attribute;
typedef Kiln__Onnx__Function onnx_function;
typedef Kiln__Onnx__Graph onnx_graph;
typedef Kiln__Onnx__Model onnx_model;
typedef Kiln__Onnx__Node onnx_node;
typedef Kiln__Onnx__Opset onnx_opset;
typedef Kiln__Onnx__SparseTensor onnx_sparse_tensor;
typedef Kiln__Onnx__Tensor onnx_tensor;
typedef Kiln__Onnx__ValueInfo onnx_value_info;

enum {
  KILN_ONNX_OLDEST_OPSET = 1,
  KILN_ONNX_NEWEST_OPSET = 29,
};

typedef struct kiln_onnx_import {
  kiln_import *base;
  kiln_graph *graph;
  kiln_protobuf file;
  kiln_map functions; /* by domain, name and overload */
  kiln_map constants; /* by the address of their message, so a function's are read once */
  kiln_map sorted;    /* lists of nodes, by their address */
  kiln_map files;     /* of external data */
  size_t sparse_bytes;
} kiln_onnx_import;

/* The names that the nodes of one graph, branch or function call can see. */
typedef struct kiln_onnx_scope {
  kiln_onnx_import *import;
  struct kiln_onnx_scope *outer; /* of a branch */
  kiln_map names;
  kiln_map arguments; /* the attributes of the enclosing function call, by name */
  const char *prefix; /* of node names */
  int opset, depth;
  const struct kiln_onnx_turn *turn; /* of the innermost loop, or NULL */
} kiln_onnx_scope;

/* Which iteration of a loop is running, so that each draws other random numbers. */
typedef struct kiln_onnx_turn {
  kiln_value *iteration;
  const struct kiln_onnx_turn *outer;
} kiln_onnx_turn;

static inline bool kiln_onnx_standard(const char *domain) {
  return !*domain || kiln_is(domain, "ai.onnx");
}

/* tensor.c */

/* Refuses the element types that Kiln lacks, by name. */
kiln_status *kiln_onnx_type(int64_t code, kiln_type *out);
kiln_status *kiln_onnx_read_tensor(kiln_onnx_import *import, const onnx_tensor *tensor,
                                   kiln_value **out);
kiln_status *kiln_onnx_read_sparse(kiln_onnx_import *import, const onnx_sparse_tensor *sparse,
                                   kiln_value **out);

/* external.c */

/* The import holds the buffer. Other tensors may have it too, if it is `shared`. */
kiln_status *kiln_onnx_read_external(kiln_onnx_import *import, const onnx_tensor *tensor,
                                     size_t bytes, bool shared, kiln_buffer **out);

/* survey.c */

/* Sets `*version` to that of the standard domain, if the list has it. */
kiln_status *kiln_onnx_find_opset(onnx_opset *const *list, size_t count, int *version);
/* Indexes the model's functions, and names all the operators that it uses and Kiln lacks. */
kiln_status *kiln_onnx_survey(kiln_onnx_import *import, const onnx_model *model);
/* The model's function that `node` calls, or NULL. */
const onnx_function *kiln_onnx_callee(kiln_onnx_import *import, const onnx_node *node);

/* order.c */

/* Sorts in place so that each node follows those it reads, keeping an order that is already so. */
kiln_status *kiln_onnx_sort(kiln_arena *scratch, onnx_node **nodes, size_t count);

/* scope.c */

/* Makes a graph's initializers visible. Each is read when it is first used. */
kiln_status *kiln_onnx_declare_initializers(kiln_onnx_scope *scope, const onnx_graph *graph);
kiln_status *kiln_onnx_define(kiln_onnx_scope *scope, const char *name, kiln_value *value);
/* For a name that this scope has already. */
void kiln_onnx_redefine(kiln_onnx_scope *scope, const char *name, kiln_value *value);
kiln_status *kiln_onnx_look_up(const kiln_onnx_scope *scope, const char *name, kiln_value **out);

/* convert.c */

kiln_status *kiln_onnx_convert(kiln_onnx_scope *scope, onnx_node **nodes, size_t count);

#endif
