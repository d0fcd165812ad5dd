#include "serve/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "formats/json.h"
#include "serve/mapping.h"

enum { LONGEST_NAME = 255 };

typedef struct kiln_region {
  kiln_region_info info; /* first, so that each converts to the other */
  atomic_size_t references;
  int file;
  kiln_mapping *mapping;
  char *data;
  char name[LONGEST_NAME + 1], key[LONGEST_NAME + 1];
} region;

struct kiln_shared_memory {
  size_t most_copied_bytes;
  atomic_size_t copied_bytes;
  kiln_mutex lock; /* guards the rest */
  size_t count;
  region *regions[KILN_MAX_REGIONS]; /* in order of name */
};

static void release(void *argument) {
  region *r = argument;
  if (--r->references) return;
  kiln_mapping_destroy(r->mapping);
  if (r->file >= 0) close(r->file);
  free(r);
}

static void destroy(void *argument) {
  kiln_shared_memory *memory = argument;
  kiln_shared_memory_unregister(memory, "");
  kiln_mutex_destroy(&memory->lock);
}

kiln_shared_memory *kiln_shared_memory_create(kiln_arena *arena, size_t most_copied_bytes) {
  kiln_shared_memory *memory = KILN_NEW(arena, kiln_shared_memory, 1);
  memory->most_copied_bytes = most_copied_bytes;
  kiln_mutex_init(&memory->lock);
  kiln_arena_defer(arena, destroy, memory);
  return memory;
}

/* Under the lock: the regions that `name` selects. An empty range marks where it would go. */
static kiln_range select_regions(const kiln_shared_memory *memory, const char *name) {
  kiln_range range = {0, memory->count};
  while (*name && range.begin < range.end) {
    const size_t middle = (range.begin + range.end) / 2;
    const int order = strcmp(name, memory->regions[middle]->name);
    if (order <= 0) range.end = middle + !order;
    if (order >= 0) range.begin = middle + !!order;
    if (!order) break;
  }
  return range;
}

static bool fits(uint64_t offset, uint64_t bytes, uint64_t size) {
  return offset <= size && bytes <= size - offset;
}

static uint64_t object_size(const region *r) {
  struct stat status;
  return fstat(r->file, &status) || !S_ISREG(status.st_mode) ? 0 : (uint64_t)status.st_size;
}

static kiln_status *attach(region *r) {
  r->file = shm_open(r->key, O_RDWR | O_NONBLOCK, 0);
  if (r->file < 0)
    return kiln_invalid("Unable to open shared memory region: '%s': %s%s", r->key, strerror(errno),
                        errno == ENOENT ? "; client and server must share /dev/shm" : "");
  const uint64_t size = object_size(r);
  if (!fits(r->info.offset, r->info.bytes, size))
    return kiln_invalid("%" PRIu64 " bytes at offset %" PRIu64
                        " lie outside '%s', which has %" PRIu64 " bytes",
                        r->info.bytes, r->info.offset, r->key, size);
  return kiln_mapping_create(r->file, r->info.offset, r->info.bytes, &r->mapping, &r->data);
}

/* Under the lock. */
static kiln_status *insert(kiln_shared_memory *memory, region *r) {
  const kiln_range at = select_regions(memory, r->name);
  if (at.begin < at.end) return kiln_invalid("it is already in manager; unregister it first");
  if (memory->count == KILN_MAX_REGIONS)
    return kiln_errorf(KILN_UNAVAILABLE, "%d regions are registered, which is the limit",
                       KILN_MAX_REGIONS);
  for (size_t i = memory->count++; i > at.begin; i--) memory->regions[i] = memory->regions[i - 1];
  memory->regions[at.begin] = r;
  return NULL;
}

/* One name that is not UTF-8 would keep gRPC clients from reading the list. */
static bool is_name(const char *text, size_t size) {
  return size && size <= LONGEST_NAME && kiln_is_utf8(text, size);
}

kiln_status *kiln_shared_memory_register(kiln_shared_memory *memory, const kiln_region_info *info) {
  const size_t name_size = strlen(info->name), key_size = strlen(info->key);
  if (!is_name(info->name, name_size) || !is_name(info->key, key_size) || !info->bytes)
    return kiln_invalid(
        "a shared memory region needs a name and a key of 1 to %d bytes of UTF-8, and a "
        "byte_size above 0",
        LONGEST_NAME);
  region *r = calloc(1, sizeof *r);
  if (!r) return kiln_out_of_memory();
  r->references = 1;
  r->info = (kiln_region_info){memcpy(r->name, info->name, name_size + 1),
                               memcpy(r->key, info->key, key_size + 1), info->offset, info->bytes};
  kiln_status *status = attach(r);
  if (!status) {
    kiln_mutex_lock(&memory->lock);
    status = insert(memory, r);
    kiln_mutex_unlock(&memory->lock);
  }
  if (!status) return NULL;
  release(r);
  return kiln_status_wrap(status, "shared memory region '%s'", info->name);
}

void kiln_shared_memory_unregister(kiln_shared_memory *memory, const char *name) {
  kiln_mutex_lock(&memory->lock);
  const kiln_range gone = select_regions(memory, name);
  for (size_t i = gone.begin; i < gone.end; i++) release(memory->regions[i]);
  for (size_t i = gone.end; i < memory->count; i++)
    memory->regions[i - (gone.end - gone.begin)] = memory->regions[i];
  memory->count -= gone.end - gone.begin;
  kiln_mutex_unlock(&memory->lock);
}

typedef struct held {
  size_t count;
  const kiln_region_info *regions[];
} held;

static void release_held(void *argument) {
  const held *h = argument;
  for (size_t i = 0; i < h->count; i++) release((void *)h->regions[i]);
}

static kiln_status *unknown_region(const char *name) {
  return kiln_errorf(KILN_NOT_FOUND, "Unable to find shared memory region: '%.255s'", name);
}

kiln_status *kiln_shared_memory_list(kiln_shared_memory *memory, kiln_arena *arena,
                                     const char *name, const kiln_region_info *const **out,
                                     size_t *count) {
  kiln_mutex_lock(&memory->lock);
  const kiln_range range = select_regions(memory, name);
  held *h = kiln_arena_try_alloc(arena, 1, sizeof *h + (range.end - range.begin) * sizeof(void *));
  for (size_t i = range.begin; h && i < range.end; i++) {
    memory->regions[i]->references++;
    h->regions[h->count++] = &memory->regions[i]->info;
  }
  kiln_mutex_unlock(&memory->lock);
  if (!h) return kiln_out_of_memory();
  kiln_arena_defer(arena, release_held, h);
  *out = h->regions;
  *count = h->count;
  return *name && !h->count ? unknown_region(name) : NULL;
}

static kiln_status *truncated(const region *r) {
  return kiln_invalid(
      "shared memory region '%s' has lost its memory: '%s' was truncated, or /dev/shm is full; "
      "unregister the region, and register it again",
      r->name, r->key);
}

kiln_status *kiln_shared_memory_resolve(kiln_shared_memory *memory, kiln_arena *arena,
                                        const char *name, uint64_t offset, uint64_t bytes,
                                        kiln_shared_span *out) {
  if (!*name) return unknown_region(name);
  const kiln_region_info *const *found;
  size_t count;
  KILN_TRY(kiln_shared_memory_list(memory, arena, name, &found, &count));
  region *r = (region *)found[0];
  if (!fits(offset, bytes, r->info.bytes))
    return kiln_invalid("Invalid offset + byte size for shared memory region: '%s' has %" PRIu64
                        " bytes, so %" PRIu64 " at offset %" PRIu64 " do not fit",
                        name, r->info.bytes, bytes, offset);
  if (kiln_mapping_is_lost(r->mapping)) return truncated(r);
  *out = (kiln_shared_span){r->data + offset, bytes, r};
  return NULL;
}

kiln_status *kiln_shared_span_check(const kiln_shared_span *span) {
  const region *r = span->region;
  /* A cut within the last page raises no fault, so the size is looked at too. */
  const uint64_t offset = r->info.offset + (uint64_t)(span->data - r->data);
  const bool whole = !kiln_mapping_is_lost(r->mapping) && fits(offset, span->bytes, object_size(r));
  return whole ? NULL : truncated(r);
}

typedef struct loan {
  kiln_shared_memory *memory;
  size_t bytes;
} loan;

static void repay(void *argument) {
  const loan *l = argument;
  l->memory->copied_bytes -= l->bytes;
}

kiln_status *kiln_shared_memory_copy(kiln_shared_memory *memory, kiln_arena *arena,
                                     const kiln_shared_span *span, const char **out) {
  const size_t limit = memory->most_copied_bytes;
  if (span->bytes > limit)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "it has %zu bytes, but an input in shared memory may have at most %zu",
                       span->bytes, limit);
  loan *l = kiln_arena_copy(arena, &(loan){memory}, sizeof *l);
  kiln_arena_defer(arena, repay, l);
  if (atomic_fetch_add(&memory->copied_bytes, span->bytes) + span->bytes > limit) {
    memory->copied_bytes -= span->bytes;
    return kiln_errorf(KILN_UNAVAILABLE,
                       "the inputs in flight from shared memory have reached the limit of %zu "
                       "bytes; try again",
                       limit);
  }
  l->bytes = span->bytes;
  *out = kiln_arena_copy(arena, span->data, span->bytes);
  return kiln_shared_span_check(span);
}
