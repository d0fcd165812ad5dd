/* The calling thread's floating-point controls. */
#ifndef KILN_BASE_FLOAT_MODE_H
#define KILN_BASE_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t kiln_float_mode;

/* These round to nearest and trap nothing, whatever the host program has chosen. In the first,
 * subnormal numbers, which many CPUs handle a hundred times slower, count as zero. */
#if defined(__x86_64__)
enum { KILN_FLOAT_FLUSH = 0x9fc0, KILN_FLOAT_IEEE = 0x1f80 };
#elif defined(__aarch64__)
enum { KILN_FLOAT_FLUSH = 1 << 24, KILN_FLOAT_IEEE = 0 };
#else
enum { KILN_FLOAT_FLUSH, KILN_FLOAT_IEEE };
#endif

/* Sets the mode, and returns the one to restore. */
kiln_float_mode kiln_float_mode_swap(kiln_float_mode mode);

#endif
