/* NumPy's .npy files. Errors name the path. Both functions need a guard on `arena`. */
#ifndef KILN_FORMATS_NPY_H
#define KILN_FORMATS_NPY_H

#include "base/arena.h"

/* Reads any version, byte order and element order into a tensor that has no name and lives in
 * `arena`. Arrays of bytes or str become strings, the latter in UTF-8. */
kiln_status *kiln_npy_read(kiln_arena *arena, const char *path, kiln_tensor *out);

/* NumPy has no bfloat16, so that is widened to float32. Strings become an array of bytes. */
kiln_status *kiln_npy_write(kiln_arena *arena, const char *path, const kiln_tensor *tensor);

#endif
