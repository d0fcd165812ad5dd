#include "serve/schedule/scheduler.h"

#include "serve/inference.h"
#include "serve/schedule/batching.h"
#include "serve/schedule/queue.h"

typedef struct ordinary {
  kiln_scheduler base;
  kiln_queue *queue;
} ordinary;

static void submit(kiln_scheduler *scheduler, kiln_inference *inference) {
  kiln_queue_submit(((ordinary *)scheduler)->queue, &inference->ticket);
}

static void cancel(kiln_scheduler *scheduler, kiln_inference *inference) {
  kiln_queue_cancel(((ordinary *)scheduler)->queue, &inference->ticket);
}

static void pass(kiln_scheduler *scheduler, kiln_inference *inference) {
  kiln_queue_pass(((ordinary *)scheduler)->queue, &inference->ticket);
}

kiln_status *kiln_scheduler_create(const kiln_config *config, kiln_engine *engine,
                                   const kiln_served *served, uint64_t run_ns,
                                   kiln_scheduler **out) {
  ordinary *scheduler = KILN_NEW(config->arena, ordinary, 1);
  scheduler->base = (kiln_scheduler){submit, cancel, pass};
  *out = &scheduler->base;
  return kiln_queue_create(config, engine, served, kiln_batching_choose(config, served, run_ns),
                           run_ns, &scheduler->queue);
}
