/* The response cache, in front of another scheduler. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "serve/inference.h"
#include "serve/schedule/cache.h"

typedef struct cached {
  kiln_scheduler base;
  kiln_scheduler *inner;
  kiln_cache *cache;
} cached;

/* One inference's, in its arena. */
typedef struct lookup {
  kiln_inference *inference;
  kiln_cache *cache;
  kiln_cache_entry *entry;
  uint64_t spent_ns;
  void (*done)(void *);
  void *user;
} lookup;

static void release_entry(void *l) { kiln_cache_release(((lookup *)l)->entry); }

static kiln_status *defer_release(void *l) {
  kiln_arena_defer(((lookup *)l)->inference->arena, release_entry, l);
  return NULL;
}

static void on_computed(void *user) {
  const lookup *l = user;
  const kiln_ticket *ticket = &l->inference->ticket;
  if (!ticket->status) {
    const uint64_t start_ns = kiln_now_ns();
    if (l->entry) kiln_cache_insert(l->cache, l->entry, ticket->outputs);
    kiln_statistics_cache(l->inference->served->statistics, false,
                          l->spent_ns + kiln_now_ns() - start_ns);
  }
  l->done(l->user);
}

/* Returns true if the ticket now has its answer. */
static bool look_up(const cached *self, lookup *l) {
  kiln_inference *inference = l->inference;
  kiln_ticket *ticket = &inference->ticket;
  /* An ensemble goes on serving while its steps are replaced. */
  const uint64_t epoch = inference->served->model ? 0 : inference->served->engine->epoch;
  const kiln_question question = {
      self, ticket->inputs, ticket->input_count, ticket->outputs, ticket->output_count, epoch};
  const uint64_t start_ns = ticket->times.queued = kiln_now_ns();
  if ((l->entry = kiln_cache_find(self->cache, &question))) {
    memcpy(ticket->outputs, kiln_cache_contents(l->entry)->outputs,
           ticket->output_count * sizeof *ticket->outputs);
    ticket->times.compute_start = start_ns;
    kiln_statistics_cache(inference->served->statistics, true, kiln_now_ns() - start_ns);
    return true;
  }
  l->entry = kiln_cache_prepare(self->cache, &question);
  l->spent_ns = kiln_now_ns() - start_ns;
  return false;
}

static void submit(kiln_scheduler *scheduler, kiln_inference *inference) {
  const cached *self = (cached *)scheduler;
  /* An ensemble may have a step that keeps state. */
  if (inference->sequence.number || inference->sequence.text.size) {
    self->inner->submit(self->inner, inference);
    return;
  }
  kiln_ticket *ticket = &inference->ticket;
  lookup *l = kiln_arena_try_alloc(inference->arena, 1, sizeof *l);
  if (l) *l = (lookup){inference, self->cache, .done = ticket->done, .user = ticket->user};
  ticket->status = l ? kiln_arena_guard(inference->arena, defer_release, l) : kiln_out_of_memory();
  inference->cached = !ticket->status && look_up(self, l);
  if (!ticket->status && !inference->cached) {
    ticket->done = on_computed;
    ticket->user = l;
    self->inner->submit(self->inner, inference);
  } else if (self->inner->pass) {
    self->inner->pass(self->inner, inference);
  } else {
    ticket->done(ticket->user);
  }
}

static void cancel(kiln_scheduler *scheduler, kiln_inference *inference) {
  kiln_scheduler *inner = ((cached *)scheduler)->inner;
  inner->cancel(inner, inference);
}

static void forget(void *self) { kiln_cache_forget(((cached *)self)->cache, self); }

kiln_scheduler *kiln_scheduler_add_cache(const kiln_config *config, kiln_engine *engine,
                                         kiln_scheduler *scheduler) {
  const Kiln__ModelConfig *written = config->written;
  if (!written->response_cache || !written->response_cache->enable) return scheduler;
  const bool stateful = written->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING;
  if (stateful || !engine->cache) {
    kiln_log(config->log, KILN_LOG_WARNING, "model '%s': response_cache has no effect %s",
             config->name,
             stateful ? "on sequences, whose answers depend on earlier requests"
                      : "unless the server starts with --cache-config=local,size=BYTES");
    return scheduler;
  }
  cached *self = KILN_NEW(config->arena, cached, 1);
  *self = (cached){{submit, cancel}, scheduler, engine->cache};
  kiln_arena_defer(config->arena, forget, self);
  return &self->base;
}
