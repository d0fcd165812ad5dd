/* cmocka, and assertions on statuses. */
#ifndef KILN_TESTS_SUPPORT_EXPECT_H
#define KILN_TESTS_SUPPORT_EXPECT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka.h needs the headers above. */
#include <cmocka.h>

#include "base/status.h"

/* Fails the running test. */
_Noreturn void test_fail(const char *format, ...) KILN_PRINTF(1, 2);

/* Fails, with its message, unless `status` is NULL. */
void test_expect_ok(kiln_status *status);
/* Fails unless `status` is an error whose message contains `text`. Frees it. */
void test_expect_message(kiln_status *status, const char *text);

#endif
