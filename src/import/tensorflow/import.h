/* The state of one import, shared by this folder's files. They run on one thread, under guards of
 * both the graph's arena and the scratch one. */
#ifndef KILN_IMPORT_TENSORFLOW_IMPORT_H
#define KILN_IMPORT_TENSORFLOW_IMPORT_H

#include "formats/protobuf.h"
#include "import/lower/checks.h"
#include "import/lower/missing.h"
#include "import/tensorflow/node.h"

typedef Kiln__Tf__Function tf_function;
typedef Kiln__Tf__Graph tf_graph;

/* ---- The file's graph and functions, indexed: body.c ---- */

typedef struct kiln_tf_vertex kiln_tf_vertex;
typedef struct kiln_tf_body kiln_tf_body;

/* One output of a node. */
typedef struct kiln_tf_edge {
  kiln_tf_vertex *from;
  int64_t index; /* as wide as the pointer, since edges are the keys of maps */
} kiln_tf_edge;

/* A loop of Enter, Merge, Switch, NextIteration and Exit nodes. */
typedef struct kiln_tf_frame {
  kiln_tf_vertex **enters, **merges, **exits;
  size_t enter_count, merge_count, exit_count;
  kiln_tf_edge *needs; /* the input of each Enter */
  kiln_tf_edge condition;
} kiln_tf_frame;

struct kiln_tf_vertex {
  const tf_node *message;      /* made up for a function's argument */
  const kiln_tf_operator *op;  /* NULL if Kiln lacks it */
  kiln_tf_edge *inputs;        /* those that carry data, then those that only order */
  int data_count, input_count; /* the first kind, and both */
  int output_count;
  kiln_tf_vertex **readers;
  size_t reader_count;
  bool has_effect;      /* it changes a resource, or runs after something that does */
  kiln_tf_frame *frame; /* of the loop that it enters, carries a value round, or leaves */
  int place;            /* among that loop's Enters, or for the other two, its Merges */
  const struct kiln_tf_fork *fork; /* of a Merge that ends a branch, once it is traced */
};

struct kiln_tf_body {
  const tf_function *function; /* NULL for the main graph */
  kiln_tf_vertex *vertices;    /* a function's arguments come first */
  size_t count, argument_count;
  kiln_tf_edge *results;
  size_t result_count;
  kiln_map by_name;
  bool has_effect;
};

typedef struct kiln_tf_import {
  kiln_import *base;
  kiln_protobuf file;
  kiln_tf_body *main;
  struct kiln_tf_bundle *bundle; /* NULL for a GraphDef */
  kiln_map operators, functions; /* by name */
  kiln_map bodies;               /* by the address of their function */
  kiln_map resources;            /* by kind, container and name */
  kiln_map handles;              /* has the address of each resource */
  kiln_map assets;               /* those that were read, by name */
  size_t inflated_bytes;         /* of constants that the file does not spell out */
  bool initialising;             /* resources may be written */

  /* For the graph that is being built. */
  kiln_graph *graph;
  kiln_map constants; /* by the address of their message, or of the constant that they share */
  kiln_missing missing;
  kiln_checks checks;
} kiln_tf_import;

/* Unpacks the main file. `what` names its kind, for messages. */
kiln_status *kiln_tf_open(kiln_tf_import *import, kiln_import *base,
                          const ProtobufCMessageDescriptor *type, const char *what);
/* Sets `import->main`. */
kiln_status *kiln_tf_index(kiln_tf_import *import, const tf_graph *graph);
kiln_status *kiln_tf_function(kiln_tf_import *import, const char *name, kiln_tf_body **out);
typedef kiln_status *kiln_tf_callee_visitor(kiln_tf_import *import, kiln_tf_vertex *caller,
                                            const char *name, int depth);
/* Calls `visit` with the name of each function that the node calls. */
kiln_status *kiln_tf_visit_callees(kiln_tf_import *import, kiln_tf_vertex *vertex, int depth,
                                   kiln_tf_callee_visitor *visit);
/* `name` is "node" or "node:1". */
kiln_status *kiln_tf_find(const kiln_tf_import *import, const char *name, kiln_tf_edge *out);

static inline bool kiln_tf_is(const kiln_tf_vertex *vertex, const char *type) {
  return vertex->op && kiln_is(vertex->op->name, type);
}

/* ---- Operators: operators.c ---- */

void kiln_tf_index_operators(kiln_map *by_name);
void kiln_tf_list_operators(kiln_operator_visitor *visit, void *context);

/* For a node whose type is the name of one of the file's functions. */
extern const kiln_tf_operator kiln_tf_direct_call;

/* ---- Attributes: attribute.c ---- */

const tf_value *kiln_tf_node_attr(const tf_node *node, const char *name);
/* Refuses those that the operator's entry does not list. */
kiln_status *kiln_tf_check_attrs(const tf_node *node, const kiln_tf_operator *op);
/* Free sizes become new symbols. */
kiln_status *kiln_tf_declared_shape(kiln_graph *graph, const tf_shape *shape, kiln_shape *out);

/* ---- The walk: convert.c ---- */

/* One run of a body's nodes, or of those in one of its branches or loops. */
typedef struct kiln_tf_scope {
  kiln_tf_import *import;
  const struct kiln_tf_scope *outer; /* of the same body */
  kiln_map values;                   /* by edge */
  const char *prefix;                /* of node names */
  int depth;
} kiln_tf_scope;

/* What `op->source` points to. */
typedef struct kiln_tf_site {
  kiln_tf_vertex *vertex;
  kiln_tf_scope *scope;
} kiln_tf_site;

static inline const kiln_tf_site *kiln_tf_site_of(const kiln_lowering *op) { return op->source; }
static inline kiln_tf_import *kiln_tf_import_of(const kiln_lowering *op) {
  return kiln_tf_site_of(op)->scope->import;
}

/* Starts on a new graph, and returns the scope of the main body. */
kiln_tf_scope kiln_tf_begin(kiln_tf_import *import, kiln_graph *graph);
/* A scope for a branch or loop in `op`'s body. Fails `op` if they nest too deep. */
kiln_tf_scope kiln_tf_inner_scope(kiln_lowering *op);
void kiln_tf_define(kiln_tf_scope *scope, kiln_tf_edge edge, kiln_value *value);
/* NULL if it has no value yet. */
kiln_value *kiln_tf_value(const kiln_tf_scope *scope, kiln_tf_edge edge);
/* Lowers `vertex` and all that it needs, each once. */
kiln_status *kiln_tf_run(kiln_tf_scope *scope, kiln_tf_vertex *vertex);
/* The same for one output. `*out` may be a handle. */
kiln_status *kiln_tf_fetch(kiln_tf_scope *scope, kiln_tf_edge edge, kiln_value **out);
/* Adds an output to the graph, unless `import->missing` has come to hold an operator. */
kiln_status *kiln_tf_add_output(kiln_tf_scope *scope, kiln_tf_edge edge, const char *name);
/* Consumes how building a graph ended. Missing operators come before any other failure. */
kiln_status *kiln_tf_conclude(kiln_tf_import *import, kiln_status *status);

/* A graph that is never run, and lasts as long as the import: it holds what resources keep. */
kiln_status *kiln_tf_setup_graph(kiln_tf_import *import, kiln_graph **out);
/* As kiln_tf_run, for a node that may write resources. */
kiln_status *kiln_tf_initialise(kiln_tf_scope *scope, kiln_tf_vertex *vertex);

/* ---- Calls: calls.c ---- */

/* Counts the missing operators in the functions of a node that cannot be lowered. */
kiln_status *kiln_tf_survey(kiln_tf_import *import, kiln_tf_vertex *vertex);

/* ---- Switch, Merge and loops of them: frames.c ---- */

void kiln_tf_find_frames(kiln_arena *scratch, kiln_tf_body *body);
/* What must be lowered ahead of a node: its inputs, or for a Merge or an Exit, whatever enters the
 * branches or the loop that it ends. */
kiln_status *kiln_tf_needs(kiln_tf_import *import, kiln_tf_vertex *vertex,
                           const kiln_tf_edge **edges, int *count);

/* ---- Constants: constant.c ---- */

/* The bytes of `count` strings are copied into the graph, and the strings pointed there. */
void kiln_tf_keep_strings(const kiln_tf_import *import, kiln_string *strings, size_t count);
kiln_status *kiln_tf_read_tensor(kiln_tf_import *import, const tf_tensor *tensor, kiln_value **out);

/* ---- Resources: resource.c ---- */

/* NULL for a tensor or a list. */
kiln_tf_resource *kiln_tf_as_resource(const kiln_tf_import *import, const kiln_value *value);
/* A handle that stands for the result of an operator that Kiln lacks, so that the walk can go on
 * and find the others. */
kiln_value *kiln_tf_gap(kiln_tf_import *import, const char *type);
/* The missing operator that `value` stands for, or that its resource was initialised by; or NULL.
 */
const char *kiln_tf_meet_gap(kiln_tf_import *import, const kiln_value *value);
/* Records that a missing operator may have been meant to initialise `value`, if it is a resource.
 */
void kiln_tf_spoil(const kiln_tf_import *import, const kiln_value *value, const char *type);

#endif
