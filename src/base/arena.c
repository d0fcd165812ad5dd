#include "base/arena.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/poison.h"

enum { ALIGNMENT = 16, FIRST_BLOCK = 4096, LARGEST_BLOCK = 256 * 1024, FIRST_CAPACITY = 4 };

typedef struct block {
  _Alignas(ALIGNMENT) struct block *next;
  size_t bytes;
} block;

typedef struct deferred {
  struct deferred *next;
  void (*cleanup)(void *);
  void *object;
} deferred;

struct kiln_arena {
  const kiln_allocator *allocator;
  block *blocks;
  char *cursor;
  size_t room; /* bytes free at `cursor` */
  size_t size;
  deferred *cleanups;
  jmp_buf *guard;
};

kiln_status *kiln_arena_create(const kiln_allocator *allocator, kiln_arena **out) {
  *out = kiln_alloc(allocator, sizeof **out);
  if (!*out) return kiln_out_of_memory();
  **out = (kiln_arena){.allocator = allocator, .size = sizeof **out};
  return NULL;
}

void kiln_arena_destroy(kiln_arena *arena) {
  if (!arena) return;
  for (const deferred *d = arena->cleanups; d; d = d->next) d->cleanup(d->object);
  for (block *b = arena->blocks, *next; b; b = next) {
    next = b->next;
    KILN_UNPOISON(b, b->bytes);
    kiln_free(arena->allocator, b, b->bytes);
  }
  kiln_free(arena->allocator, arena, sizeof *arena);
}

const kiln_allocator *kiln_arena_allocator(const kiln_arena *arena) { return arena->allocator; }

size_t kiln_arena_size(const kiln_arena *arena) { return arena->size; }

static char *add_block(kiln_arena *arena, size_t room) {
  block *b = kiln_alloc(arena->allocator, sizeof *b + room);
  if (!b) return NULL;
  *b = (block){.next = arena->blocks, .bytes = sizeof *b + room};
  arena->blocks = b;
  arena->size += b->bytes;
  KILN_POISON(b + 1, room);
  return (char *)(b + 1);
}

static char *take(kiln_arena *arena, size_t bytes) {
  if (bytes > arena->room) {
    const size_t room = KILN_MIN(KILN_MAX(arena->size, FIRST_BLOCK), LARGEST_BLOCK);
    /* A large item gets a block of its own, so that the current block is not given up. */
    if (bytes > room / 4) return add_block(arena, bytes);
    char *fresh = add_block(arena, room);
    if (!fresh) return NULL;
    arena->cursor = fresh;
    arena->room = room;
  }
  char *memory = arena->cursor;
  arena->cursor += bytes;
  arena->room -= bytes;
  return memory;
}

void *kiln_arena_try_alloc(kiln_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (!kiln_size_mul(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) return NULL;
  char *memory = take(arena, kiln_round_up(KILN_MAX(bytes, 1) + KILN_RED_ZONE, ALIGNMENT));
  if (!memory) return NULL;
  KILN_UNPOISON(memory, bytes);
  return memset(memory, 0, bytes);
}

kiln_status *kiln_arena_guard(kiln_arena *arena, kiln_status *(*body)(void *), void *argument) {
  jmp_buf *const outer = arena->guard;
  jmp_buf here;
  if (setjmp(here)) {
    arena->guard = outer;
    return kiln_out_of_memory();
  }
  arena->guard = &here;
  kiln_status *status = body(argument);
  arena->guard = outer;
  return status;
}

static _Noreturn void unwind(kiln_arena *arena) {
  if (!arena->guard) abort(); /* a fault in the caller, whatever the input */
  longjmp(*arena->guard, 1);
}

void *kiln_arena_alloc(kiln_arena *arena, size_t count, size_t size) {
  void *memory = kiln_arena_try_alloc(arena, count, size);
  if (!memory) unwind(arena);
  return memory;
}

void *kiln_arena_copy(kiln_arena *arena, const void *data, size_t bytes) {
  void *copy = kiln_arena_alloc(arena, bytes, 1);
  if (bytes) memcpy(copy, data, bytes);
  return copy;
}

char *kiln_arena_printf(kiln_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (length < 0) unwind(arena);
  char *text = kiln_arena_alloc(arena, (size_t)length + 1, 1);
  va_start(arguments, format);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  va_end(arguments);
  return text;
}

void *kiln_arena_grow(kiln_arena *arena, void *items, size_t count, size_t size) {
  const bool full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
  if (items && !full) return items;
  void *longer = kiln_arena_alloc(arena, KILN_MAX(2 * count, FIRST_CAPACITY), size);
  if (items) memcpy(longer, items, count * size);
  return longer;
}

void kiln_arena_defer(kiln_arena *arena, void (*cleanup)(void *), void *object) {
  deferred *entry = kiln_arena_try_alloc(arena, 1, sizeof *entry);
  if (!entry) {
    cleanup(object);
    unwind(arena);
  }
  *entry = (deferred){arena->cleanups, cleanup, object};
  arena->cleanups = entry;
}
