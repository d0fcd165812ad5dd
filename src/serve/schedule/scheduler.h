/* What stands between a served model's inferences and the engine. A scheduler lives in its config's
 * arena, which must outlive every inference. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_SCHEDULER_H
#define KILN_SERVE_SCHEDULE_SCHEDULER_H

#include "serve/config/config.h"
#include "serve/schedule/engine.h"

struct kiln_inference;
struct kiln_served;

/* Each kind starts its own struct with this one. */
typedef struct kiln_scheduler kiln_scheduler;
struct kiln_scheduler {
  /* Takes on `inference->ticket`. To end it, now or later, set its `status`, or fill in its
   * `outputs` with data that lasts as long as the inference's arena; set its times from
   * `compute_start` on, and call its `done`. Until then the arena is the scheduler's, and has no
   * guard. */
  void (*submit)(kiln_scheduler *scheduler, struct kiln_inference *inference);
  /* May come before `submit`, during it, after the end, and again. */
  void (*cancel)(kiln_scheduler *scheduler, struct kiln_inference *inference);
  /* In place of `submit`, for one whose ticket lacks only the call of `done`. May be NULL. */
  void (*pass)(kiln_scheduler *scheduler, struct kiln_inference *inference);
};

/* The ordinary scheduler: a kiln_queue with the config's dynamic batching, if it has any; what
 * auto-complete added is followed only where it pays. `served`
 * is complete but for its scheduler, and stays in place. Needs a guard. */
kiln_status *kiln_scheduler_create(const kiln_config *config, kiln_engine *engine,
                                   const struct kiln_served *served, uint64_t run_ns,
                                   kiln_scheduler **out);

/* For a scheduler of any kind: returns it behind the response cache if the config asks for that,
 * or else as it is. Needs a guard. */
kiln_scheduler *kiln_scheduler_add_cache(const kiln_config *config, kiln_engine *engine,
                                         kiln_scheduler *scheduler);

#endif
