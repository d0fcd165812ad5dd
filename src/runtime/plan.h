/* A plan: the steps that a graph takes on known shapes, and where each tensor lies.
 *
 * It covers one stretch: all that can be computed before some size depends on computed data. Most
 * graphs are a single stretch. A plan is only read once it is made, by any number of runs. */
#ifndef KILN_RUNTIME_PLAN_H
#define KILN_RUNTIME_PLAN_H

#include <stdatomic.h>

#include "base/memory.h"
#include "ops/step.h"

/* What an offset counts from: an index into the addresses that each run supplies. Those of the
 * graph's inputs and then of its outputs follow these. */
enum { KILN_BASE_NONE = -1, KILN_BASE_BLOCK, KILN_BASE_KEPT, KILN_BASE_PORTS };

static inline int kiln_input_base(size_t port) { return KILN_BASE_PORTS + (int)port; }
static inline int kiln_output_base(const kiln_graph *graph, size_t port) {
  return kiln_input_base(graph->input_count + port);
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
  bool is_steady; /* it computes the same on every run, so it is skipped once the plan has `kept` */
} kiln_plan_step;

/* A graph output. Unless it is computed in its own storage, it is copied there at the end. */
typedef struct kiln_result {
  size_t port;
  kiln_plan_operand operand;
} kiln_result;

/* A dense tensor that exists before a stretch starts. */
typedef struct kiln_given {
  const kiln_value *value;
  kiln_plan_operand operand;
  bool fixed; /* its contents follow from constants and shapes */
} kiln_given;

typedef struct kiln_plan {
  atomic_size_t references;
  kiln_arena *arena;
  size_t bytes; /* that the plan itself holds */

  kiln_plan_step *steps;
  size_t step_count;
  kiln_result *results;
  size_t result_count;
  bool is_last;
  kiln_given *carried; /* for the next stretch */
  size_t carried_count;

  size_t block_bytes, scratch_bytes;
  size_t run_bytes; /* the block and the results */
  size_t width;     /* the most threads that any phase can use */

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

typedef struct kiln_plan_request {
  const kiln_graph *graph;
  const kiln_allocator *allocator;
  const kiln_kernels *kernels;
  int threads;
  struct kiln_pack_store *packs;
  const int64_t *bindings; /* of the graph's symbols */
  const kiln_given *given;
  size_t given_count;
  const bool *wanted; /* per graph output */
  size_t max_run_bytes;
  size_t used_bytes; /* by the run's earlier stretches */
  bool is_reusable;  /* by other runs */
  kiln_yielding yielding;
} kiln_plan_request;

/* A plan in the making, for one thread at a time. */
typedef struct kiln_draft kiln_draft;

/* Copies the request and its `given`, and borrows the rest. */
kiln_status *kiln_draft_create(const kiln_plan_request *request, kiln_draft **out);
/* Plans until it should yield, and then leaves `*out` NULL, or until the plan is made. That has one
 * reference, and borrows the graph, the packed weights and any given `data`. */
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
