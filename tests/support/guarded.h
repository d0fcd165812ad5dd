/* Memory between two pages that fault, so that a kernel cannot read or write past its ends. */
#ifndef KILN_TESTS_SUPPORT_GUARDED_H
#define KILN_TESTS_SUPPORT_GUARDED_H

#include "base/arena.h"

/* As any float type, these bytes are NaN. */
enum { TEST_POISON = 0xff };

typedef enum test_edge { TEST_GUARD_END, TEST_GUARD_START } test_edge;

/* Poisoned memory whose `edge` is as close to a guard page as `alignment` allows. It is freed with
 * the arena, which fails the test if the bytes around it have changed. */
void *test_guarded(kiln_arena *arena, size_t bytes, size_t alignment, test_edge edge);

bool test_is_poisoned(const void *data, size_t bytes);

#endif
