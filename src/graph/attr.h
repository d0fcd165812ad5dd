/* A node's attributes, named and typed as in ONNX. Setters copy into the graph's arena. */
#ifndef KILN_GRAPH_ATTR_H
#define KILN_GRAPH_ATTR_H

#include "graph/fact.h"

typedef struct kiln_node kiln_node;

typedef enum kiln_attr_kind {
  KILN_ATTR_INT,
  KILN_ATTR_FLOAT,
  KILN_ATTR_STRING,
  KILN_ATTR_INTS,
  KILN_ATTR_FLOATS,
  KILN_ATTR_DIMS,
  KILN_ATTR_TENSOR,
  KILN_ATTR_GRAPH,
} kiln_attr_kind;

typedef struct kiln_attr {
  const char *name;
  kiln_attr_kind kind;
  size_t count; /* of a list */
  union {
    int64_t integer;
    float real;
    const char *string;
    const int64_t *ints;
    const float *floats;
    const kiln_dim *dims;
    const kiln_fact *tensor;
    struct kiln_graph *graph;
  };
} kiln_attr;

/* NULL if absent. */
const kiln_attr *kiln_attr_find(const kiln_node *node, const char *name);
int64_t kiln_attr_int(const kiln_node *node, const char *name, int64_t fallback);
float kiln_attr_float(const kiln_node *node, const char *name, float fallback);
const char *kiln_attr_string(const kiln_node *node, const char *name, const char *fallback);
/* NULL, with a count of 0, if absent. */
const int64_t *kiln_attr_ints(const kiln_node *node, const char *name, size_t *count);

/* Adds or replaces. A subgraph is not copied. */
void kiln_attr_set(kiln_node *node, const kiln_attr *attr);
void kiln_attr_set_int(kiln_node *node, const char *name, int64_t value);
void kiln_attr_set_float(kiln_node *node, const char *name, float value);
void kiln_attr_set_string(kiln_node *node, const char *name, const char *value);
void kiln_attr_set_ints(kiln_node *node, const char *name, const int64_t *values, size_t count);
void kiln_attr_remove(kiln_node *node, const char *name);
void kiln_attr_copy_all(kiln_node *to, const kiln_node *from);
bool kiln_attr_all_equal(const kiln_node *a, const kiln_node *b);

#endif
