#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kiln_status {
  kiln_code code;
  const char *message; /* follows the struct, but for the static status */
};

static kiln_status out_of_memory = {KILN_RESOURCE_EXHAUSTED, "out of memory"};

kiln_status *(kiln_out_of_memory)(void) { return &out_of_memory; }

/* The formatted text, then ": " and `cause` if there is one. NULL if memory ran out. */
KILN_PRINTF(3, 0)
static kiln_status *make_status(kiln_code code, const char *cause, const char *format,
                                va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  const int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  if (length < 0) return NULL;
  const size_t head = (size_t)length, tail = cause ? strlen(cause) + 2 : 0;
  kiln_status *status = malloc(sizeof *status + head + tail + 1);
  if (!status) return NULL;
  char *message = (char *)(status + 1);
  vsnprintf(message, head + 1, format, arguments);
  if (cause) snprintf(message + head, tail + 1, ": %s", cause);
  *status = (kiln_status){code, message};
  return status;
}

kiln_status *(kiln_errorf)(kiln_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kiln_status *status = make_status(code, NULL, format, arguments);
  va_end(arguments);
  return status ? status : &out_of_memory;
}

kiln_status *(kiln_status_wrap)(kiln_status *status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kiln_status *wrapped = make_status(status->code, status->message, format, arguments);
  va_end(arguments);
  if (!wrapped) return status;
  kiln_status_free(status);
  return wrapped;
}

kiln_status *kiln_status_clone(const kiln_status *status) {
  return status ? kiln_errorf(status->code, "%s", status->message) : NULL;
}

kiln_code kiln_status_code(const kiln_status *status) { return status ? status->code : KILN_OK; }

const char *kiln_status_message(const kiln_status *status) {
  return status ? status->message : "ok";
}

void kiln_status_free(kiln_status *status) {
  if (status != &out_of_memory) free(status);
}
