#include "base/number_text.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static locale_t plain;

static void make_plain(void) { plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

/* Returns the locale to go back to. */
static locale_t use_plain(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_plain);
  return uselocale(plain);
}

int kiln_print_plain(char *out, size_t size, const char *format, ...) {
  locale_t before = use_plain();
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(out, size, format, arguments);
  va_end(arguments);
  uselocale(before);
  return length;
}

double kiln_parse_real(const char *text, char **end) {
  locale_t before = use_plain();
  const double value = strtod(text, end);
  uselocale(before);
  return value;
}
