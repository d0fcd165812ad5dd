/* Frozen graphs and SavedModels on TensorFlow's C API, for the engines `tensorflow` and `zendnn`.
 */
#ifndef KILN_PLUGINS_TENSORFLOW_PROVIDER_H
#define KILN_PLUGINS_TENSORFLOW_PROVIDER_H

#include "kiln/plugin.h"

/* Called once. With `pluggable`, TensorFlow's own plugins may rewrite the graphs. */
const kiln_model_provider *tensorflow_start(bool pluggable);

#endif
