/* The state of one inference. The thread that makes the request fills it in; from then until it
 * ends, only the pool's calls touch it. Released runs go back to their model, with their memory. */
#ifndef KILN_RUNTIME_RUN_H
#define KILN_RUNTIME_RUN_H

#include "base/characters.h"
#include "runtime/model.h"

/* The activation block of a stretch that a run has reached. */
typedef struct kiln_stretch {
  struct kiln_stretch *next; /* the stretch before, or the next spare */
  kiln_block block;
} kiln_stretch;

/* One graph output. */
typedef struct kiln_delivery {
  kiln_tensor *tensor; /* its place in the run's outputs, if it is wanted */
  void *buffer;        /* the caller's, if any */
  size_t buffer_bytes;
  kiln_block storage;
  kiln_block characters; /* of a string tensor */
} kiln_delivery;

struct kiln_run {
  kiln_job job; /* first, so that the pool's calls can find the run */
  kiln_model *model;
  kiln_arena *arena; /* holds the run and its arrays */
  kiln_run *next_spare;

  /* The request. */
  kiln_given *inputs;        /* per graph input */
  kiln_delivery *deliveries; /* per graph output */
  bool *wanted;              /* per graph output, until a stretch has delivered it */
  int64_t *bindings;         /* per symbol */
  char **bases;              /* as plan.h numbers them */
  int64_t *key_words;
  kiln_plan_key key;
  bool profile;
  uint64_t start_ns;

  /* Progress. */
  kiln_plan **plans; /* one per stretch so far; layers point into them */
  size_t plan_count;
  kiln_draft *draft; /* of the next plan, while that is being made */
  bool reuses_plan;  /* the first came from the cache */
  bool skips_steady; /* the stretch reads its plan's `kept` */
  kiln_stretch *stretch;
  size_t used_bytes;
  kiln_characters characters; /* of the strings that its steps make */
  size_t next_step;
  int next_phase;
  const kiln_plan_step *step; /* NULL between steps */
  const kiln_phase *phase;
  kiln_view *views;
  kiln_call call;
  kiln_tile tile; /* what all tiles of the step share */

  /* Results. */
  kiln_tensor *outputs;
  size_t output_count;
  kiln_layer *layers; /* made by the first profiled run, with room for every node */
  size_t layer_count;
  kiln_status *status;

  /* For runs that were started. */
  kiln_run_callback *done;
  void *user;
  kiln_mutex lock;
  kiln_condition settled;
  bool in_flight; /* until `done` has returned; under `lock` */
  bool released;  /* by `done` */
};

static inline void *kiln_run_address(const kiln_run *run, const kiln_plan_operand *operand) {
  return operand->base == KILN_BASE_NONE ? operand->view.data
                                         : run->bases[operand->base] + operand->offset;
}

static inline bool kiln_run_skips(const kiln_run *run, const kiln_plan_step *step) {
  return step->is_steady && run->skips_steady;
}

/* spares.c */

/* A run with room for any request to `model`, on which it holds a reference. */
kiln_status *kiln_run_acquire(kiln_model *model, kiln_run **out);
void kiln_run_recycle(kiln_run *run);
/* Gives the run a new `stretch`, with a block of at least `bytes`. */
kiln_status *kiln_run_push_stretch(kiln_run *run, size_t bytes);
/* Hands the blocks of a run that has ended to the next, and drops any draft. */
void kiln_run_return_stretches(kiln_run *run);
void kiln_free_spares(kiln_model *model);

/* request.c */

/* Checks the request against the model, and fills in that part of the run. */
kiln_status *kiln_run_bind(kiln_run *run, const kiln_request *request);

/* execute.c */

/* Sets up the job of a run that is bound, but for its urgency and its `finish`. */
void kiln_run_prepare_job(kiln_run *run);

/* output.c */

/* Before and after the stretch that gives the result. */
kiln_status *kiln_output_prepare(kiln_run *run, const kiln_result *result);
kiln_status *kiln_output_deliver(kiln_run *run, const kiln_result *result);

/* profile.c */

/* Makes room for the layers. */
kiln_status *kiln_profile_start(kiln_run *run);
/* Around the run's current step. */
void kiln_profile_enter(kiln_run *run);
void kiln_profile_leave(kiln_run *run);

#endif
