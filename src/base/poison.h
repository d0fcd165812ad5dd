/* Tells AddressSanitizer which parts of a larger block are off limits. Free in other builds. */
#ifndef KILN_BASE_POISON_H
#define KILN_BASE_POISON_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define KILN_POISON(memory, bytes) ASAN_POISON_MEMORY_REGION(memory, bytes)
#define KILN_UNPOISON(memory, bytes) ASAN_UNPOISON_MEMORY_REGION(memory, bytes)
enum { KILN_RED_ZONE = 32 }; /* bytes to leave between two parts */
#else
#define KILN_POISON(memory, bytes) ((void)(memory), (void)(bytes))
#define KILN_UNPOISON(memory, bytes) ((void)(memory), (void)(bytes))
enum { KILN_RED_ZONE = 0 };
#endif

#endif
