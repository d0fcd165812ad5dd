/* Memory with one lifetime, freed all at once. An arena is used by one thread at a time.
 *
 * Graph and plan code makes thousands of small allocations, so they do not return failure: when
 * memory runs out, control unwinds to the enclosing kiln_arena_guard, which returns a status. Code
 * under a guard must therefore hold no lock, and own nothing but through an arena, while it
 * allocates. Sizes that a file or request chooses go through kiln_arena_try_alloc or a buffer. */
#ifndef KILN_BASE_ARENA_H
#define KILN_BASE_ARENA_H

#include "base/status.h"

typedef struct kiln_arena kiln_arena;

/* `allocator` must outlive the arena. */
kiln_status *kiln_arena_create(const kiln_allocator *allocator, kiln_arena **out);
/* Accepts NULL. */
void kiln_arena_destroy(kiln_arena *arena);
const kiln_allocator *kiln_arena_allocator(const kiln_arena *arena);
/* Bytes taken from the allocator. */
size_t kiln_arena_size(const kiln_arena *arena);

/* Zeroed and aligned for any scalar; NULL if the size overflows or memory ran out. */
void *kiln_arena_try_alloc(kiln_arena *arena, size_t count, size_t size);

/* Returns what `body` returns, or kiln_out_of_memory() if `arena` ran dry in it. Guards nest. */
kiln_status *kiln_arena_guard(kiln_arena *arena, kiln_status *(*body)(void *), void *argument);

/* The rest may be called only under a guard of this arena. They never return NULL. */

__attribute__((returns_nonnull)) void *kiln_arena_alloc(kiln_arena *arena, size_t count,
                                                        size_t size);
#define KILN_NEW(arena, type, count) ((type *)kiln_arena_alloc(arena, count, sizeof(type)))

void *kiln_arena_copy(kiln_arena *arena, const void *data, size_t bytes);
char *kiln_arena_printf(kiln_arena *arena, const char *format, ...) KILN_PRINTF(2, 3);

/* Returns `items`, or a longer copy of it, with room for item `count`. The array must have been
 * grown from NULL by this function alone, which derives its capacity from `count`. */
void *kiln_arena_grow(kiln_arena *arena, void *items, size_t count, size_t size);
#define KILN_APPEND(arena, items, count, item)                          \
  do {                                                                  \
    (items) = kiln_arena_grow(arena, items, count, sizeof((items)[0])); \
    (items)[(count)++] = (item);                                        \
  } while (0)

/* Calls `cleanup(object)` when the arena is destroyed, last registered first; or at once, if
 * memory runs out here. */
void kiln_arena_defer(kiln_arena *arena, void (*cleanup)(void *), void *object);

#endif
