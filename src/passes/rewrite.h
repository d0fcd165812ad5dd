/* What every rewrite is made of: named rules, the driver that applies them, and helpers to match
 * and to edit. All of it edits or reads one graph, under a guard of that graph's arena. */
#ifndef KILN_PASSES_REWRITE_H
#define KILN_PASSES_REWRITE_H

#include "base/map.h"
#include "ops/registry.h"

typedef struct kiln_rewriter {
  kiln_graph *graph;
  kiln_node *node;       /* the one that the rule was called on; new nodes go ahead of it */
  kiln_status *status;   /* the first failure, which ends the pass once the rule returns */
  size_t first_new_id;   /* values from this id on were made by the running rule */
  kiln_map memo;         /* for rules that remember earlier nodes; emptied before each sweep */
  size_t foldable_bytes; /* how many more bytes of constants the pass may compute */
} kiln_rewriter;

/* `apply` returns whether it changed the graph, and must change nothing if it did not. When it is
 * called, the node and all before it are inferred, every input and output of the node has a known
 * rank, and no node is dead, so `use_count` tells who else reads a value. Nodes that it adds, and
 * the node itself if it stays, are inferred and offered to the rules next. */
typedef struct kiln_rule {
  const char *name;
  const kiln_op *op; /* NULL for any */
  bool (*apply)(kiln_rewriter *rw, kiln_node *node);
} kiln_rule;

/* Sweeps the graph in order until no rule applies or a cap is reached, then prunes and verifies
 * it. `tables` ends with NULL, each table with `{0}`; the first rule that applies wins. */
kiln_status *kiln_run_pass(kiln_graph *graph, const char *name, const kiln_rule *const *tables);
#define KILN_RUN_PASS(graph, name, ...) \
  kiln_run_pass(graph, name, (const kiln_rule *const[]){__VA_ARGS__, NULL})

/* Keeps `status` unless an earlier one is kept. Returns whether it is a failure. */
bool kiln_rewrite_failed(kiln_rewriter *rw, kiln_status *status);

/* Matching. These accept a NULL value, so they chain. */

static inline int kiln_rank(const kiln_value *value) { return value->fact.shape.rank; }
static inline const kiln_shape *kiln_shape_in(const kiln_value *value) {
  return &value->fact.shape;
}
/* A negative axis counts from the end. */
static inline kiln_dim kiln_size(const kiln_value *value, int axis) {
  return value->fact.shape.dims[axis < 0 ? axis + kiln_rank(value) : axis];
}
static inline bool kiln_same_shape(const kiln_value *a, const kiln_value *b) {
  return kiln_shape_equal(&a->fact.shape, &b->fact.shape);
}
static inline bool kiln_is_f32(const kiln_value *value) {
  return value && value->fact.type == KILN_FLOAT32;
}

/* The node that makes `value`, if its operator is `op`. */
static inline kiln_node *kiln_made_by(const kiln_value *value, const kiln_op *op) {
  return value && value->producer && value->producer->op == op ? value->producer : NULL;
}
/* The same, if `value` also has only one reader, which may then change or absorb that node. */
static inline kiln_node *kiln_privately_made_by(const kiln_value *value, const kiln_op *op) {
  return value && value->use_count == 1 ? kiln_made_by(value, op) : NULL;
}

/* Whether `node` is a Reshape or a Transpose. Accepts NULL. */
static inline bool kiln_is_movement(const kiln_node *node) {
  return node && (node->op == &kiln_op_reshape || node->op == &kiln_op_transpose);
}

/* The contents of a float32 constant, or NULL. */
static inline const float *kiln_constant_floats(const kiln_value *value) {
  return kiln_value_is_constant(value) && kiln_is_f32(value) ? value->fact.data : NULL;
}
/* Of a value whose shape is known. */
static inline size_t kiln_element_count(const kiln_value *value) {
  const kiln_view view = kiln_view_of(&value->fact);
  return kiln_view_count(&view);
}
/* Reads a constant of one element. */
static inline bool kiln_constant_scalar(const kiln_value *value, double *out) {
  return kiln_value_is_constant(value) && kiln_fact_scalar(&value->fact, out);
}

/* Editing. A failure is kept in `rw->status`, so a rule need not check each step. */

/* A node of one output, named after the rule's node and, unless it is movement, standing for
 * its sources. Set its attributes, then call kiln_finish. */
kiln_node *kiln_begin(kiln_rewriter *rw, const kiln_op *op, kiln_value *const *inputs, int count);
#define KILN_BEGIN(rw, op, ...)                          \
  kiln_begin(rw, op, (kiln_value *const[]){__VA_ARGS__}, \
             (int)KILN_COUNT(((kiln_value *const[]){__VA_ARGS__})))
/* Infers a new or edited node, and returns its output 0. */
kiln_value *kiln_finish(kiln_rewriter *rw, kiln_node *node);
/* Both, for a node without attributes. */
#define KILN_EMIT(rw, op, ...) kiln_finish(rw, KILN_BEGIN(rw, op, __VA_ARGS__))

/* A float32 constant whose contents the caller writes to `*data`; NULL on failure. */
kiln_value *kiln_new_floats(kiln_rewriter *rw, const kiln_shape *shape, float **data);

/* The next two remove the nodes that they leave unread, and hand those nodes' sources to the
 * producer of `replacement`, or to `node`. They return true, for a rule to return. */

/* Makes every reader of `value` read `replacement`, which must not be computed from `value`. */
bool kiln_replace(kiln_rewriter *rw, kiln_value *value, kiln_value *replacement);
/* Makes `node` read `value`, which may be NULL, as input `index`. */
bool kiln_rewire(kiln_rewriter *rw, kiln_node *node, int index, kiln_value *value);

#endif
