/* Errors, as a plugin reports them. */
#ifndef KILN_PLUGINS_ERROR_H
#define KILN_PLUGINS_ERROR_H

#include "kiln/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fills in `error` and returns false. A library's message may span lines; they are joined. */
__attribute__((format(printf, 3, 4))) bool plugin_fail(kiln_plugin_error *error, kiln_code code,
                                                       const char *format, ...);
bool plugin_out_of_memory(kiln_plugin_error *error);

#ifdef __cplusplus
}
#endif

#endif
