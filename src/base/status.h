/* Making errors. The origin says what failed; callers add where, as the status returns.
 * A status is on the system heap and has one owner. */
#ifndef KILN_BASE_STATUS_H
#define KILN_BASE_STATUS_H

#include "base/common.h"
#include "kiln/kiln.h"

/* These never return NULL: if memory runs out, they return kiln_out_of_memory(). */
KILN_MUST_USE __attribute__((returns_nonnull)) kiln_status *kiln_errorf(kiln_code code,
                                                                        const char *format, ...)
    KILN_PRINTF(2, 3);
/* Consumes `status`, and returns it with "CONTEXT: " before its message. */
KILN_MUST_USE __attribute__((returns_nonnull)) kiln_status *kiln_status_wrap(kiln_status *status,
                                                                             const char *format,
                                                                             ...) KILN_PRINTF(2, 3);
/* A static status, which kiln_status_free leaves alone. */
KILN_MUST_USE __attribute__((returns_nonnull)) kiln_status *kiln_out_of_memory(void);

/* NULL for NULL. */
KILN_MUST_USE kiln_status *kiln_status_clone(const kiln_status *status);

/* Clang's analyzer ignores returns_nonnull, and would follow each error as if it were a success. */
#ifdef __clang_analyzer__
static inline kiln_status *kiln_not_null(kiln_status *status) {
  if (!status) __builtin_unreachable();
  return status;
}
#define kiln_errorf(...) kiln_not_null(kiln_errorf(__VA_ARGS__))
#define kiln_status_wrap(...) kiln_not_null(kiln_status_wrap(__VA_ARGS__))
#define kiln_out_of_memory() kiln_not_null(kiln_out_of_memory())
#endif

#define kiln_invalid(...) kiln_errorf(KILN_INVALID_ARGUMENT, __VA_ARGS__)
#define kiln_unsupported(...) kiln_errorf(KILN_UNIMPLEMENTED, __VA_ARGS__)

/* Returns from the calling function if `call` fails. */
#define KILN_TRY(call)             \
  do {                             \
    kiln_status *failed_ = (call); \
    if (failed_) return failed_;   \
  } while (0)

/* The same, adding a printf-style context. */
#define KILN_TRY_IN(call, ...)                                  \
  do {                                                          \
    kiln_status *failed_ = (call);                              \
    if (failed_) return kiln_status_wrap(failed_, __VA_ARGS__); \
  } while (0)

#endif
