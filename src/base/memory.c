#include "base/memory.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/poison.h"

/* AddressSanitizer watches only the heap. */
static bool is_mapped(size_t bytes) { return !KILN_RED_ZONE && bytes >= KILN_HUGE_PAGE; }

static size_t whole_pages(size_t bytes) {
  return kiln_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

/* Maps one huge page too much, and trims both ends to align the block. */
static void *map_huge(size_t bytes) {
  char *raw = mmap(NULL, bytes + KILN_HUGE_PAGE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw == MAP_FAILED) return NULL;
  const size_t head = -(uintptr_t)raw % KILN_HUGE_PAGE;
  if (head) munmap(raw, head);
  munmap(raw + head + bytes, KILN_HUGE_PAGE - head);
  madvise(raw + head, bytes, MADV_HUGEPAGE);
  return raw + head;
}

static void *system_allocate(void *user, size_t bytes, size_t alignment) {
  (void)user;
  if (is_mapped(bytes)) return map_huge(whole_pages(bytes));
  void *memory;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void system_release(void *user, void *memory, size_t bytes) {
  (void)user;
  if (is_mapped(bytes))
    munmap(memory, whole_pages(bytes));
  else
    free(memory);
}

const kiln_allocator kiln_system_allocator = {system_allocate, system_release, NULL};

void *kiln_alloc(const kiln_allocator *allocator, size_t bytes) {
  if (bytes > PTRDIFF_MAX) return NULL;
  return allocator->allocate(allocator->user, KILN_MAX(bytes, 1), KILN_CACHE_LINE);
}

void kiln_free(const kiln_allocator *allocator, void *memory, size_t bytes) {
  if (memory) allocator->release(allocator->user, memory, KILN_MAX(bytes, 1));
}

size_t kiln_machine_memory(void) {
  const double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  return (size_t)fmin(physical, kiln_cgroup_read("").memory_bytes);
}

struct kiln_buffer {
  atomic_size_t references;
  const kiln_allocator *allocator;
  size_t size;
  _Alignas(KILN_CACHE_LINE) char data[];
};

kiln_status *kiln_buffer_create(const kiln_allocator *allocator, size_t bytes, kiln_buffer **out) {
  size_t total;
  kiln_buffer *buffer =
      kiln_size_add(sizeof *buffer, bytes, &total) ? kiln_alloc(allocator, total) : NULL;
  *out = buffer;
  if (!buffer) return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "out of memory for %zu bytes", bytes);
  atomic_init(&buffer->references, 1);
  buffer->allocator = allocator;
  buffer->size = bytes;
  return NULL;
}

kiln_buffer *kiln_buffer_retain(kiln_buffer *buffer) {
  atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
  return buffer;
}

void kiln_buffer_release(kiln_buffer *buffer) {
  if (buffer && atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1)
    kiln_free(buffer->allocator, buffer, sizeof *buffer + buffer->size);
}

bool kiln_buffer_is_shared(const kiln_buffer *buffer) { return buffer->references > 1; }

void *kiln_buffer_data(const kiln_buffer *buffer) { return (void *)buffer->data; }

size_t kiln_buffer_size(const kiln_buffer *buffer) { return buffer->size; }
