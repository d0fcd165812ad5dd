/* The state of one inference. The thread that makes the request fills it in; from then until it
 * ends, only the pool's calls touch it. Released runs go back to their model, with their memory. */
#ifndef KILN_RUNTIME_RUN_H
#define KILN_RUNTIME_RUN_H

#include "base/characters.h"
#include "runtime/datum.h"
#include "runtime/model.h"
#include "runtime/timeline.h"

/* The memory of a run while it computes. */
typedef struct kiln_workspace {
  struct kiln_workspace *next_spare;
  kiln_block block; /* serves every stretch in turn */
  kiln_stock stock;
} kiln_workspace;

/* One graph input. */
typedef struct kiln_input {
  kiln_datum tensor;
  size_t item_count; /* of a sequence */
  bool is_given;
} kiln_input;

/* One tensor of a sequence that is an input. */
typedef struct kiln_item {
  size_t port, position;
  kiln_datum tensor;
} kiln_item;

/* A value that the run holds between stretches, or NULL. */
typedef struct kiln_register {
  kiln_datum *held;
  kiln_certainty certainty;
} kiln_register;

/* An input that is not given has its default. */
static inline kiln_register kiln_input_register(kiln_input *input) {
  return (kiln_register){&input->tensor, input->is_given ? KILN_VARYING : KILN_CONSTANT};
}

enum { KILN_RECENT_PLANS = 8 };

/* How far a run has come in one routine. No graph contains itself, so each needs only one. */
typedef struct kiln_frame {
  const kiln_routine *routine;
  struct kiln_frame *outer;
  kiln_register *registers; /* by value id */
  kiln_plan *plan;          /* of the stretch; NULL before the first */
  size_t stretch_count, next_turn;
  int64_t iteration, trip_count; /* of the loop whose turn it is */
  /* By stretch, holding a reference: the next iteration tries these before any cache. */
  kiln_plan *recent[KILN_RECENT_PLANS];
  uint32_t *layers; /* of a profiled run: one more than each node's, by its first output's id */
} kiln_frame;

/* One graph output. */
typedef struct kiln_delivery {
  kiln_tensor *tensor; /* its place in the run's outputs, if it is wanted */
  void *buffer;        /* the caller's, if any */
  size_t buffer_bytes;
  kiln_datum held; /* the tensor, if it is computed in place */
  kiln_block storage;
  kiln_block characters; /* of a string tensor */
} kiln_delivery;

/* The phase whose tiles are being run. */
typedef struct kiln_position {
  const kiln_plan_step *step; /* NULL outside a stretch's steps */
  int phase;
  size_t round;
} kiln_position;

struct kiln_run {
  kiln_job job; /* first, so that the pool's calls can find the run */
  kiln_model *model;
  kiln_arena *arena; /* holds the run and its arrays */
  kiln_run *next_spare;

  /* The request. */
  kiln_input *inputs; /* per graph input */
  kiln_block items;   /* of kiln_item */
  size_t item_count;
  kiln_delivery *deliveries; /* per graph output */
  bool *wanted;              /* per graph output */
  size_t *output_ports;      /* of those that are wanted, in order */
  int64_t *bindings;         /* per symbol */
  bool profile;
  uint64_t start_ns;
  kiln_timeline timeline;

  /* Progress. */
  kiln_frame *frames; /* per routine */
  kiln_frame *frame;  /* the innermost that is under way; NULL before the start and after the end */
  enum { KILN_PLANNING, KILN_BANDING, KILN_STEPPING, KILN_TURNING } stage; /* of its stretch */
  int64_t *key_words;
  size_t key_room;
  kiln_arena *rule_arena; /* for the rules of gates and the request of a draft; made on need */
  kiln_symbols *rule_symbols;
  kiln_draft *draft; /* of the next plan, while that is being made */
  bool reuses_plan;  /* the stretch's was not made for it */
  bool skips_steady; /* the stretch reads its plan's `kept` */
  kiln_workspace *workspace;
  char *bases[KILN_BASE_HELD];
  size_t block_bytes, width, scratch_bytes; /* the most that any stretch has asked for */
  size_t output_bytes;
  kiln_characters characters; /* of the strings that its steps make */
  kiln_datum **operands;      /* of a turn */
  kiln_position position;
  atomic_bool band_failed;
  struct kiln_foreign_run *foreign; /* in place of all that, if a plugin runs the model whole */

  /* Results. */
  kiln_tensor *outputs; /* one per output that is wanted */
  kiln_tensor *results; /* those or, where some are sequences or absent, `listing` */
  kiln_block listing;
  size_t output_count;
  kiln_layer *layers; /* made by the first profiled run, with room for every node */
  size_t layer_count;
  size_t *feeders; /* those of all layers, with room for every input of every node */
  size_t feeder_count;
  kiln_layer *layer; /* that is being timed */
  uint64_t layer_start_ns;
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
  if (operand->base == KILN_BASE_NONE) return operand->view.data;
  char *base = operand->base < KILN_BASE_HELD
                   ? run->bases[operand->base]
                   : run->frame->registers[operand->base - KILN_BASE_HELD].held->view.data;
  return base + operand->offset;
}

/* Beside what its stock has given out. */
static inline size_t kiln_run_other_bytes(const kiln_run *run) {
  return run->block_bytes + run->output_bytes + run->characters.used;
}

static inline size_t kiln_run_bytes(const kiln_run *run) {
  return kiln_run_other_bytes(run) + (run->workspace ? run->workspace->stock.used : 0);
}

static inline void kiln_run_drop(kiln_run *run, kiln_register *place) {
  kiln_datum_release(&run->workspace->stock, place->held);
  *place = (kiln_register){0};
}

static inline bool kiln_run_skips(const kiln_run *run, const kiln_plan_step *step) {
  return step->is_steady && run->skips_steady;
}

/* spares.c */

/* A run with room for any request to `model`, on which it holds a reference. */
kiln_status *kiln_run_acquire(kiln_model *model, kiln_run **out);
void kiln_run_recycle(kiln_run *run);
kiln_status *kiln_run_take_workspace(kiln_run *run);
/* Hands the memory of a run that has ended to the next, and lets go of its plans. */
void kiln_run_return_workspace(kiln_run *run);
void kiln_free_spares(kiln_model *model);

/* request.c */

/* Checks the request against the model, and fills in that part of the run. */
kiln_status *kiln_run_bind(kiln_run *run, const kiln_request *request);

/* lookup.c */

/* Moves the frame on to the plan of its next stretch. Leaves a `draft` instead if planning gave
 * way; call it again then. */
kiln_status *kiln_run_next_plan(kiln_run *run);
/* How many threads the run starts with. It has not started yet. */
size_t kiln_run_first_width(kiln_run *run);
/* That of the frame's plan. */
kiln_plan_cache *kiln_run_plan_cache(const kiln_run *run);

/* control.c */

/* Makes the top graph's frame the current one. */
kiln_status *kiln_run_enter_graph(kiln_run *run);
/* Carries out the frame's next turn, or enters its body. */
kiln_status *kiln_run_take_turn(kiln_run *run);
/* Ends a body's frame, which has its outputs, or starts its next iteration. */
kiln_status *kiln_run_leave_body(kiln_run *run);
/* Consumes `status`, and returns it with the nodes whose bodies the run is in. */
KILN_MUST_USE kiln_status *kiln_run_blame_bodies(const kiln_run *run, kiln_status *status);

/* execute.c */

/* Sets up the job of a run that is bound, but for its urgency and its `finish`. */
void kiln_run_prepare_job(kiln_run *run);

/* tiles.c */

/* The scratch that the next two need. */
size_t kiln_run_scratch_bytes(const kiln_run *run, const kiln_plan *plan);
/* One tile of the phase at the run's position, or one of its plan's bands. */
kiln_status *kiln_run_tile(kiln_run *run, size_t index, void *scratch);
kiln_status *kiln_run_band(kiln_run *run, size_t index, void *scratch);

/* output.c */

/* Gives output `port` storage for a tensor like `view`, as its delivery's `held`. */
kiln_status *kiln_output_prepare(kiln_run *run, size_t port, const kiln_view *view);
/* From the registers of the top graph's frame. */
kiln_status *kiln_outputs_deliver(kiln_run *run);

/* profile.c */

/* Makes room for the layers. */
kiln_status *kiln_profile_start(kiln_run *run);
/* Before and after a step, whose workspace is in `block`; and before and after a turn. */
void kiln_profile_step(kiln_run *run, const kiln_plan_step *step);
void kiln_profile_leave_step(kiln_run *run, const kiln_plan_step *step, const char *block);
void kiln_profile_turn(kiln_run *run, const kiln_node *node);
void kiln_profile_leave(kiln_run *run);
/* After bands, of which the first was timed: makes its layers stand for the whole batch. */
void kiln_profile_bands(kiln_run *run);
/* After a turn, with its first output. */
void kiln_profile_result(kiln_run *run, const kiln_node *node, const kiln_datum *result);

/* verbose.c */

/* Those of a profiled run that has ended, however it did. */
void kiln_log_layers(const kiln_run *run);

#endif
