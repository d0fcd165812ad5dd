/* Shared objects, loaded at run time and never unloaded. Thread-safe. */
#ifndef KILN_BASE_LIBRARY_H
#define KILN_BASE_LIBRARY_H

#include "base/status.h"
#include "base/text.h"

typedef void kiln_any_function(void);

/* Loads the library at `path` and finds the function `name` in it. */
kiln_status *kiln_library_function(const char *path, const char *name, kiln_any_function **out);

/* Appends the folder of the program or library that holds this code. */
void kiln_own_folder(kiln_text *path);

#endif
