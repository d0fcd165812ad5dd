#include "serve/engine.h"

kiln_engine *kiln_engine_create(kiln_arena *arena, kiln_context *context, size_t cache_bytes) {
  kiln_engine *engine = KILN_NEW(arena, kiln_engine, 1);
  (void)cache_bytes;
  engine->context = context;
  engine->timers = kiln_timers_create(arena);
  return engine;
}
