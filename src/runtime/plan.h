/* A plan: the steps that a graph takes on known shapes, and where each tensor lies.
 *
 * It covers one stretch: all that can be computed before some size depends on computed data, or on
 * a branch or loop. Most graphs are a single stretch. A plan is only read once it is made, by any
 * number of runs. */
#ifndef KILN_RUNTIME_PLAN_H
#define KILN_RUNTIME_PLAN_H

#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "ops/step.h"

/* What an offset counts from: an address that each run supplies. After these come the data of the
 * values that the run holds between stretches, by id. */
enum { KILN_BASE_NONE = -1, KILN_BASE_BLOCK, KILN_BASE_KEPT, KILN_BASE_HELD };

static inline int kiln_held_base(const kiln_value *value) {
  return KILN_BASE_HELD + (int)value->id;
}

typedef struct kiln_plan_operand {
  kiln_view view; /* has its `data` if `base` is KILN_BASE_NONE */
  int base;
  size_t offset;
} kiln_plan_operand;

typedef struct kiln_plan_step {
  const kiln_node *node;
  kiln_step step;              /* without phases if the outputs are views */
  kiln_plan_operand *operands; /* the node's inputs, then its outputs */
  size_t workspace_offset;
  size_t earlier_links; /* the steps before it that its tiles also run: see chain.h */
  bool is_steady; /* it computes the same on every run, so it is skipped once the plan has `kept` */
} kiln_plan_step;

/* What a plan may assume of the contents of a tensor that exists before its stretch. */
typedef enum kiln_certainty {
  KILN_VARYING,
  KILN_FIXED,    /* they are few, and part of the plan's key */
  KILN_CONSTANT, /* they live with the model, and their address is part of the key */
} kiln_certainty;

enum { KILN_NO_PORT = -1 };

/* A tensor of the stretch that the run holds afterwards. */
typedef struct kiln_exit {
  const kiln_value *value;
  kiln_plan_operand operand;
  /* If it has storage of its own, it is computed there or copied there at the end. Otherwise it is
   * a view of a constant, or of another that the run holds. */
  bool has_storage;
  int port; /* the model's output whose storage it takes */
  kiln_certainty certainty;
} kiln_exit;

/* A KILN_OP_DYNAMIC node. These take their turns after the stretch's steps. */
typedef struct kiln_turn_node {
  const kiln_node *node;
  bool *ends; /* per operand: whether nothing reads it later */
} kiln_turn_node;

typedef struct kiln_carried {
  const kiln_value *value;
  bool is_shaped; /* a step may read it, so the next plan depends on its shape */
} kiln_carried;

/* All that a run holds between two stretches. */
typedef struct kiln_handover {
  kiln_carried *values;
  size_t count;
  /* Nodes whose sizes depend on the contents of those. Their rules run before the next plan is
   * looked up, so that it depends on the sizes alone. */
  const kiln_node **gates;
  size_t gate_count;
} kiln_handover;

/* All that a plan depends on. Borrows `words`. */
typedef struct kiln_plan_key {
  const int64_t *words;
  size_t count;
} kiln_plan_key;

static inline bool kiln_plan_key_equal(kiln_plan_key a, kiln_plan_key b) {
  return a.count == b.count && memcmp(a.words, b.words, a.count * sizeof *a.words) == 0;
}

typedef struct kiln_plan {
  atomic_size_t references;
  kiln_arena *arena;
  size_t bytes; /* that the plan itself holds */
  kiln_plan_key key;
  bool is_cached; /* under its cache's lock */

  /* In the order of a run. */
  kiln_plan_step *steps;
  kiln_exit *exits;
  const kiln_value **spent; /* given values that only the steps read, if any did */
  kiln_turn_node *turns;
  size_t step_count, exit_count, spent_count, turn_count;
  kiln_handover handover; /* the graph's outputs, if this is the last */
  bool is_last;

  size_t block_bytes, scratch_bytes;
  size_t run_bytes; /* the block and the exits */
  size_t width;     /* the most threads that any phase can use */

  const struct kiln_bands *bands; /* if set, they run in place of the steps: see bands.h */

  /* What steady steps leave to the others. It lies at the end of each run's block, until a run that
   * reuses the plan gives it a copy: the one change to a finished plan. */
  size_t kept_bytes;
  _Atomic(kiln_buffer *) kept;
} kiln_plan;

/* Tells planning when to give way. */
typedef struct kiln_yielding {
  bool (*ask)(void *user);
  void *user;
} kiln_yielding;

static inline bool kiln_should_yield(const kiln_yielding *yielding) {
  return yielding->ask(yielding->user);
}

/* A value that exists before a stretch starts. */
typedef struct kiln_given {
  kiln_carried carried;
  kiln_view view; /* if it is shaped */
  kiln_certainty certainty;
} kiln_given;

typedef struct kiln_plan_request {
  kiln_plan_key key;
  const kiln_graph *graph;
  const kiln_allocator *allocator;
  const kiln_kernels *kernels;         /* NULL: only references */
  const struct kiln_plugin *operators; /* NULL, or the plugin that is offered each node first */
  int threads;
  struct kiln_pack_store *packs;
  const int64_t *bindings; /* of the graph's symbols */
  const kiln_given *given;
  size_t given_count;
  const kiln_node *const *gates;
  size_t gate_count;
  const kiln_fact *gate_outputs; /* of one after another */
  const bool *wanted;            /* per output of a top graph */
  bool has_independent_rows;     /* the stretch starts a graph that is proven to */
  size_t max_run_bytes;
  size_t used_bytes; /* by the run already */
  kiln_yielding yielding;
} kiln_plan_request;

/* A plan in the making, for one thread at a time. */
typedef struct kiln_draft kiln_draft;

/* Copies the request, and borrows what that points to until the plan is made. */
kiln_status *kiln_draft_create(const kiln_plan_request *request, kiln_draft **out);
/* Plans until it should yield, and then leaves `*out` NULL, or until the plan is made. That has one
 * reference, and borrows the graph, the packed weights and constants. */
kiln_status *kiln_draft_continue(kiln_draft *draft, kiln_plan **out);
/* Accepts NULL. */
void kiln_draft_destroy(kiln_draft *draft);

static inline kiln_plan *kiln_plan_retain(kiln_plan *plan) {
  atomic_fetch_add_explicit(&plan->references, 1, memory_order_relaxed);
  return plan;
}

/* Accepts NULL. */
static inline void kiln_plan_release(kiln_plan *plan) {
  if (plan && atomic_fetch_sub_explicit(&plan->references, 1, memory_order_acq_rel) == 1)
    kiln_arena_destroy(plan->arena);
}

static inline int kiln_operand_count(const kiln_node *node) {
  return node->input_count + node->output_count;
}

static inline size_t kiln_phase_rounds(const kiln_phase *phase) {
  return KILN_MAX(phase->rounds, 1);
}

/* SIZE_MAX is past every limit. */
static inline size_t kiln_size_add_saturated(size_t a, size_t b) {
  return b < SIZE_MAX - a ? a + b : SIZE_MAX;
}

/* Refuses a run that has used `used` bytes and needs `more`, if that is past `limit`. */
kiln_status *kiln_check_run_bytes(size_t used, size_t more, size_t limit);

/* The highest kiln_operand_count of any node. */
size_t kiln_most_operands(const kiln_graph *graph);

/* Consumes `status`, and returns it with the node's name and operator before its message. */
KILN_MUST_USE kiln_status *kiln_blame_node(kiln_status *status, const kiln_node *node);

#endif
