/* What all of a server's schedulers share. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_ENGINE_H
#define KILN_SERVE_SCHEDULE_ENGINE_H

#include <stdatomic.h>

#include "serve/monitor/trace.h"
#include "serve/schedule/timer.h"
#include "serve/schedule/turnstile.h"

typedef struct kiln_engine {
  kiln_context *context;
  kiln_timers *timers;
  kiln_turnstile *turnstile;
  struct kiln_cache *cache; /* of responses; NULL if the server has none */
  kiln_tracer *tracer;      /* NULL unless the server sets it, before any model loads */
  atomic_int running;       /* runs that were handed to the workers */
  _Atomic uint64_t epoch;   /* counts the changes to what is served */
} kiln_engine;

/* The engine lives in `arena`, which needs a guard and must outlive every model. `cache_bytes`
 * bounds the response cache; with 0 there is none. */
kiln_engine *kiln_engine_create(kiln_arena *arena, kiln_context *context, size_t cache_bytes);

#endif
