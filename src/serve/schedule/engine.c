#include "serve/schedule/engine.h"

#include "serve/schedule/cache.h"

kiln_engine *kiln_engine_create(kiln_arena *arena, kiln_context *context, size_t cache_bytes) {
  kiln_engine *engine = KILN_NEW(arena, kiln_engine, 1);
  engine->context = context;
  engine->timers = kiln_timers_create(arena);
  engine->turnstile = kiln_turnstile_create(arena);
  if (cache_bytes) engine->cache = kiln_cache_create(arena, cache_bytes);
  return engine;
}
