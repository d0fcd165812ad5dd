#include "base/pages.h"

#include <sys/mman.h>

void kiln_pages_discard(void *data, size_t bytes) { madvise(data, bytes, MADV_DONTNEED); }
