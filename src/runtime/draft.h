/* A plan in the making. Its stages run in the order declared, under guards of both arenas. */
#ifndef KILN_RUNTIME_DRAFT_H
#define KILN_RUNTIME_DRAFT_H

#include "runtime/offsets.h"
#include "runtime/plan.h"

/* What the planner knows of one value. */
typedef struct kiln_slot {
  const kiln_value *value;
  kiln_fact fact; /* has `data` if the contents exist already */
  kiln_plan_operand operand;
  size_t bytes;
  kiln_buffer *buffer; /* holds contents that planning computed */
  bool fixed;          /* the contents follow from constants and shapes */
  bool deferred;       /* to a later stretch */
  bool live;           /* a step or the run reads it */
  bool steady;         /* steps compute it, but from fixed values alone */
  bool is_given;
  bool arrives;   /* it is deferred, but will be held by the end of the stretch's turns */
  bool carried;   /* to the next stretch */
  bool is_shaped; /* there */
  bool outlives;  /* the turn that is being looked at */
  int port;       /* as in kiln_exit */
  bool escapes;   /* it is read after the stretch */

  bool needs_dense;
  struct kiln_slot *parent; /* in whose storage it lies, `parent_offset` bytes in */
  size_t parent_offset;
  bool has_parent_pitch;
  kiln_lifetime lifetime; /* of its storage, if it has no parent */
  bool in_block_list;
} kiln_slot;

typedef struct kiln_draft_step {
  const kiln_node *node;
  kiln_step step;
  kiln_slot **in, **out; /* one array; NULL for an input that is left out */
  bool is_view;          /* nothing remains to be run */
  bool is_steady;
  size_t earlier_links; /* as in kiln_plan_step */
  size_t delay;         /* its inputs are needed for this many steps more */
  kiln_lifetime workspace;
} kiln_draft_step;

struct kiln_draft {
  const kiln_plan_request *request;
  kiln_arena *arena; /* freed once the plan is made */
  kiln_plan *plan;
  kiln_slot **slots; /* by value id; NULL if the stretch has no use for the value */
  kiln_draft_step *steps;
  size_t step_count;
  kiln_slot **exits;
  size_t exit_count;
  struct kiln_walk_state *walk; /* how far kiln_draft_steps has come */
  bool has_steps;
};

/* Infers shapes, computes what is fixed, and chooses a step for each node that remains. Call it
 * until it sets `has_steps`. */
kiln_status *kiln_draft_steps(kiln_draft *draft);
/* Finds what the run holds after the steps, and until when. */
void kiln_draft_exits(kiln_draft *draft);
/* Drops the steps whose outputs were wanted only for their shapes. */
void kiln_draft_drop_dead_steps(kiln_draft *draft);
/* Finds the steady steps, and gives KILN_BASE_KEPT to what they leave to the others. */
void kiln_draft_steady(kiln_draft *draft);
/* Joins steps into chains, whose inner images need no storage. */
void kiln_draft_chains(const kiln_draft *draft);
/* Lets tensors share storage, gives each its base, offset and pitch, and sizes the block. */
kiln_status *kiln_draft_storage(kiln_draft *draft);
/* Gives the plan, which has its steps and exits by now, bands if those are quicker. */
kiln_status *kiln_draft_bands(const kiln_draft *draft);

static inline kiln_status *kiln_draft_check_budget(const kiln_draft *draft, size_t bytes) {
  return kiln_check_run_bytes(draft->request->used_bytes, bytes, draft->request->max_run_bytes);
}

/* The bytes of new strings belong to a run, so a plan can neither compute nor keep them. */
static inline bool kiln_draft_gives_strings(const kiln_draft_step *s) {
  for (int i = 0; i < s->node->output_count; i++)
    if (s->out[i]->fact.type == KILN_STRING) return true;
  return false;
}

/* Hands a value that exists by the end of the stretch to the next. */
void kiln_draft_carry(kiln_draft *draft, kiln_slot *slot, bool is_shaped);

static inline bool kiln_draft_wants(const kiln_draft *draft, size_t port) {
  return !draft->request->wanted || draft->request->wanted[port];
}

#endif
