#include "support/expect.h"

#include <stdlib.h>
#include <string.h>

void test_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vprint_error(format, arguments);
  va_end(arguments);
  print_error("\n");
  fail();
  abort();
}

void test_expect_ok(kiln_status *status) {
  if (status) test_fail("unexpected error: %s", kiln_status_message(status));
}

void test_expect_message(kiln_status *status, const char *text) {
  if (!status) test_fail("expected an error with \"%s\", but there was none", text);
  if (!strstr(kiln_status_message(status), text))
    test_fail("expected an error with \"%s\", got \"%s\"", text, kiln_status_message(status));
  kiln_status_free(status);
}
