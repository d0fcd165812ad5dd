/* TorchScript models on libtorch, for the engines `libtorch` and `zendnn`. */
#ifndef KILN_PLUGINS_LIBTORCH_BRIDGE_H
#define KILN_PLUGINS_LIBTORCH_BRIDGE_H

#include "kiln/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Two graphs in TorchScript's IR. A match counts only where its %weight is a float32 matrix that
 * the model holds. */
typedef struct libtorch_rewrite {
  const char *pattern, *replacement;
} libtorch_rewrite;

/* Called once. `rewrites` is NULL, or is static and ends with zeros; each model gets them in order.
 * Returns NULL if the process holds another libtorch than the one that this was built for. */
const kiln_model_provider *libtorch_start(const libtorch_rewrite *rewrites,
                                          kiln_plugin_error *error);

#ifdef __cplusplus
}
#endif

#endif
