/* The files in which an ONNX model keeps weights outside itself. */
#ifndef KILN_PLUGINS_ONNX_FILES_H
#define KILN_PLUGINS_ONNX_FILES_H

#include "kiln/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives the next name in `*rest`, which starts as the model's bytes, and moves past it. The name
 * points into those bytes, comes once for each tensor, and has no `data` after the last. */
kiln_string plugin_next_weight_file(kiln_string *rest);

/* A library would look for the files of a model in memory in the working folder. */
bool plugin_refuse_weight_files(const kiln_plugin_source *source, kiln_plugin_error *error);

#ifdef __cplusplus
}
#endif

#endif
