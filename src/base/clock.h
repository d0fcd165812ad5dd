#ifndef KILN_BASE_CLOCK_H
#define KILN_BASE_CLOCK_H

#include <stdint.h>

/* Monotonic time. Thread-safe. */
uint64_t kiln_now_ns(void);

#endif
