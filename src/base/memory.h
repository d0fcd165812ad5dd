/* Heap memory through a kiln_allocator. Thread-safe. */
#ifndef KILN_BASE_MEMORY_H
#define KILN_BASE_MEMORY_H

#include "base/status.h"

enum { KILN_HUGE_PAGE = 2 * 1024 * 1024 };

/* Blocks of a huge page or more come straight from the OS, on huge pages where it has them. */
extern const kiln_allocator kiln_system_allocator;

/* Uninitialised and aligned to a cache line; NULL only if memory ran out. */
void *kiln_alloc(const kiln_allocator *allocator, size_t bytes);
/* `bytes` is what kiln_alloc was given. Accepts NULL. */
void kiln_free(const kiln_allocator *allocator, void *memory, size_t bytes);

/* Physical memory, or the cgroup's limit if that is lower. */
size_t kiln_machine_memory(void);

/* Counted bytes, aligned to a cache line, that are not written once they are shared. */
typedef struct kiln_buffer kiln_buffer;

/* Uninitialised, with one reference. `allocator` must outlive the buffer. */
kiln_status *kiln_buffer_create(const kiln_allocator *allocator, size_t bytes, kiln_buffer **out);
kiln_buffer *kiln_buffer_retain(kiln_buffer *buffer);
/* Accepts NULL. */
void kiln_buffer_release(kiln_buffer *buffer);
/* Whether it has more than one reference. */
bool kiln_buffer_is_shared(const kiln_buffer *buffer);
void *kiln_buffer_data(const kiln_buffer *buffer);
size_t kiln_buffer_size(const kiln_buffer *buffer);

#endif
