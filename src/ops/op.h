/* One descriptor per operator: its shape rule, its plain reference, and its choice of kernel.
 * Descriptors are constant, and their hooks may run on many threads at once. */
#ifndef KILN_OPS_OP_H
#define KILN_OPS_OP_H

#include "graph/graph.h"
#include "ops/view.h"

/* The arguments of a shape rule. It runs at load on symbolic facts, and for each plan on known
 * ones. It is the operator's only validation: whatever it accepts on known shapes, the reference
 * and the kernels must run safely. Every input has a known type and rank.
 *
 * The rule sets each output's type and shape. Where a size depends on contents that it was not
 * given, it says kiln_dim_unknown or KILN_UNKNOWN_RANK, and is asked again once they exist. */
typedef struct kiln_infer {
  const kiln_node *node;
  kiln_arena *arena; /* guarded; for an output's `symbolic` contents */
  kiln_symbols *symbols;
  const int64_t *bindings;    /* of the graph's symbols when planning; NULL at load */
  const kiln_fact *const *in; /* node->input_count entries; NULL where left out */
  kiln_fact *out;             /* node->output_count entries */
} kiln_infer;

/* The tensors of one execution of a node. An input that is left out has type KILN_UNDEFINED. */
typedef struct kiln_call {
  const kiln_node *node;
  const kiln_view *in;
  const kiln_view *out;
  const kiln_allocator *allocator; /* for a reference's temporaries */
  /* For the bytes of new strings: see base/characters.h. A string output may also point into those
   * of an input. Only runs have this, so nodes that give strings are never computed earlier. */
  struct kiln_characters *characters;
} kiln_call;

typedef struct kiln_planning kiln_planning;
typedef struct kiln_step kiln_step;
typedef struct kiln_batching kiln_batching;

typedef struct kiln_attr_spec {
  const char *name;
  kiln_attr_kind kind;
} kiln_attr_spec;

#define KILN_ATTRS(...) ((const kiln_attr_spec[]){__VA_ARGS__, {0}})

enum {
  /* Each output element depends only on the elements at its own place in the broadcast inputs. */
  KILN_OP_ELEMENTWISE = 1 << 0,
  /* Output 0 is the elements of input 0, in the same order. */
  KILN_OP_RESHAPE = 1 << 1,
  /* Only the shapes of the inputs are read. The rule gives the contents as `symbolic`. */
  KILN_OP_SHAPE_ONLY = 1 << 2,
  /* With `channels_last` set to 1, input 0 and output 0 are [N, spatial..., C]. */
  KILN_OP_CHANNELS_LAST = 1 << 3,
  /* Made by passes: no model file may name it. */
  KILN_OP_INTERNAL = 1 << 4,
  /* The rule is also asked where an input's rank or type is unknown. */
  KILN_OP_ANY_RANK = 1 << 5,
  /* It has bodies, or handles sequences or optionals: the runtime runs it between two plans. */
  KILN_OP_DYNAMIC = 1 << 6,
};

enum { KILN_VARIADIC = 1 << 20 };

typedef struct kiln_op {
  const char *name;
  int min_inputs, max_inputs; /* the first min_inputs cannot be left out, nor any variadic one */
  int max_outputs;            /* 0 means 1 */
  unsigned flags;
  const kiln_attr_spec *attrs; /* all that it understands: any other is refused */
  const void *variant;         /* tells apart the operators that share hooks */

  kiln_status *(*infer)(const kiln_infer *infer);
  /* Plain code for all the types that the rule accepts, on dense tensors that do not overlap. It
   * folds constants, covers rare types and is the oracle in tests. Like `plan`, it is not called
   * when every output is empty. */
  kiln_status *(*reference)(const kiln_call *call);
  /* Optional. Chooses a tuned kernel for known shapes: see ops/step.h. */
  kiln_status *(*plan)(const kiln_planning *planning, kiln_step *step);
  /* Optional. Follows the rows of a batch through a node, and returns false if they may meet there:
   * see ops/batch.h. Elementwise operators and reshapes need none. */
  bool (*batch)(const kiln_batching *batching);
} kiln_op;

/* Checks the node's arity and attributes against its descriptor. */
kiln_status *kiln_node_check(const kiln_node *node);
/* Runs the shape rule and checks the sizes that it gives. If an input's rank is unknown, so is
 * every output's, though their types are found where that can be done. Errors name the node. */
kiln_status *kiln_op_infer(const kiln_infer *infer);
/* Whether the rule accepts the inputs if those of unknown rank have this one. Sets the outputs. */
bool kiln_op_accepts_rank(const kiln_infer *infer, int rank);
/* Both of the above on the node's own values, whose facts it updates. Edits the graph. */
kiln_status *kiln_node_infer(kiln_node *node);

/* NULL if it is left out. */
static inline const kiln_fact *kiln_infer_input(const kiln_infer *infer, int index) {
  return index < infer->node->input_count ? infer->in[index] : NULL;
}

/* NULL if it is left out. */
static inline const kiln_view *kiln_call_input(const kiln_call *call, int index) {
  const bool given = index < call->node->input_count && call->in[index].type != KILN_UNDEFINED;
  return given ? &call->in[index] : NULL;
}

/* Turns an axis in [-rank, rank) into one in [0, rank). */
kiln_status *kiln_resolve_axis(int64_t axis, int rank, int *out);

#endif
