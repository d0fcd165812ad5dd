/* The one graph that every importer produces, with the semantics of ONNX's newest operator set.
 *
 * A graph owns its nodes, values and constants. One thread edits it, under a guard of its arena and
 * only through these functions; once it is no longer edited, any number of threads may read it. */
#ifndef KILN_GRAPH_GRAPH_H
#define KILN_GRAPH_GRAPH_H

#include "base/memory.h"
#include "base/type.h"
#include "graph/attr.h"

typedef struct kiln_graph kiln_graph;

/* One reader of a value: input `index` of `node`, or graph output `index` if `node` is NULL. */
typedef struct kiln_use {
  kiln_node *node;
  int index;
  struct kiln_use *next, *previous;
} kiln_use;

typedef struct kiln_value {
  const char *name;
  size_t id; /* unique, and below the graph's value_count */
  kiln_fact fact;
  kiln_node *producer; /* NULL for constants and graph inputs */
  int output_index;
  kiln_buffer *buffer; /* holds a constant's fact.data */
  kiln_use *uses;
  size_t use_count;
} kiln_value;

struct kiln_node {
  const struct kiln_op *op;
  const char *name;
  kiln_graph *graph;          /* NULL once removed */
  kiln_node *next, *previous; /* in an order that can be run */
  kiln_value **inputs;        /* NULL for an optional one that is left out */
  kiln_use **input_uses;      /* each input's entry in its value's `uses` */
  kiln_value **outputs;       /* never NULL */
  int input_count, output_count;
  kiln_attr *attrs;
  size_t attr_count;
  const char **sources; /* the nodes of the model file that this one stands for */
  size_t source_count;
};

/* A graph input or output, with the name, type and shape that the model declares. */
typedef struct kiln_port {
  const char *name;
  kiln_value *value;
  kiln_fact declared;
  const char **aliases; /* other names that it answers to */
  size_t alias_count;
  kiln_value *fallback; /* the constant that an optional input takes when it is left out */
} kiln_port;

struct kiln_graph {
  kiln_arena *arena;
  kiln_symbols *symbols;
  kiln_node *first, *last;
  size_t node_count;
  kiln_value **values; /* by id; those that are no longer used stay */
  size_t value_count;
  kiln_port *inputs, *outputs;
  size_t input_count, output_count;
  const char **signatures; /* the ways to call a model that this graph answers */
  size_t signature_count;
  const char *method; /* as in kiln_signature */
  kiln_graph *next;   /* that of further signatures, which this one owns */
  bool is_body;       /* see body.h */
  size_t number;      /* for the runtime, among the bodies of a model */
};

kiln_status *kiln_graph_create(const kiln_allocator *allocator, kiln_graph **out);
/* Accepts NULL. */
void kiln_graph_destroy(kiln_graph *graph);
/* For body.c: a value that no node makes, which borrows `name`; and the end of a graph's buffers.
 */
kiln_value *kiln_graph_add_value(kiln_graph *graph, const char *name, const kiln_fact *fact);
void kiln_graph_release_constants(kiln_graph *graph);

/* Names are copied throughout. An output whose `declared` is NULL declares what was inferred. */
kiln_value *kiln_graph_add_input(kiln_graph *graph, const char *name, const kiln_fact *declared);
void kiln_graph_add_output(kiln_graph *graph, const char *name, kiln_value *value,
                           const kiln_fact *declared);
void kiln_port_add_alias(kiln_graph *graph, kiln_port *port, const char *name);

/* A view of `buffer` from `offset`, which is aligned for `type`. Retains the buffer. */
kiln_value *kiln_graph_add_constant(kiln_graph *graph, kiln_type type, const kiln_shape *shape,
                                    kiln_buffer *buffer, size_t offset);
/* A constant of known shape whose contents the caller then writes to `*data`. */
kiln_status *kiln_graph_new_constant(kiln_graph *graph, kiln_type type, const kiln_shape *shape,
                                     kiln_value **out, void **data);
/* Small constants, copied into the arena: an int64 list, and a scalar of any numeric type. */
kiln_value *kiln_graph_add_ints(kiln_graph *graph, const int64_t *values, size_t count);
kiln_value *kiln_graph_add_scalar(kiln_graph *graph, kiln_type type, double value);

/* Inserts a node ahead of `before`, or last if that is NULL. Its outputs have an unknown rank. */
kiln_node *kiln_graph_add_node(kiln_graph *graph, kiln_node *before, const struct kiln_op *op,
                               const char *name, kiln_value *const *inputs, int input_count,
                               int output_count);
/* Its outputs must be unused. `next` and `previous` stay readable, so a walk can go on. */
void kiln_graph_remove_node(kiln_node *node);
/* Removes the nodes that no output needs, and frees the constants that nothing reads. */
void kiln_graph_prune(kiln_graph *graph);
/* Checks the order of nodes and the lists of uses. */
kiln_status *kiln_graph_verify(const kiln_graph *graph);

/* Grows the list of inputs if it must. `value` may be NULL. */
void kiln_node_set_input(kiln_node *node, int index, kiln_value *value);
/* Moves `node` ahead of `before`, or last if that is NULL. */
void kiln_node_move(kiln_node *node, kiln_node *before);
/* Records a node of the model file that this one stands for. */
void kiln_node_add_source(kiln_node *node, const char *name);
/* Adds the sources of `from` to those of `node`, up to a limit: they are copied from node to node,
 * so a chain that fuses without end would take square time. */
enum { KILN_MAX_SOURCES = 256 };
void kiln_node_absorb(kiln_node *node, const kiln_node *from);

/* NULL if it is left out. */
static inline kiln_value *kiln_node_input(const kiln_node *node, int index) {
  return index < node->input_count ? node->inputs[index] : NULL;
}

/* Makes every reader of `value`, graph outputs included, read `replacement`. */
void kiln_value_replace(kiln_graph *graph, kiln_value *value, kiln_value *replacement);

/* Accepts NULL. */
static inline bool kiln_value_is_constant(const kiln_value *value) {
  return value && !value->producer && value->fact.data;
}

/* The node that is the only reader of `value`, or NULL. */
static inline kiln_node *kiln_value_sole_reader(const kiln_value *value) {
  return value->use_count == 1 ? value->uses->node : NULL;
}

#endif
