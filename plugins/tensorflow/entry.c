#include <stdio.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/provider.h"

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  (void)error;
  static char library[64];
  static kiln_plugin plugin = {KILN_PLUGIN_ABI, "tensorflow", library};
  snprintf(library, sizeof library, "TensorFlow %s", TF_Version());
  plugin.models = tensorflow_start(false);
  return &plugin;
}
