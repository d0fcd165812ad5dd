#include "libtorch/bridge.h"
#include "torch/headeronly/version.h"

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  static kiln_plugin plugin = {KILN_PLUGIN_ABI, "libtorch", "PyTorch " TORCH_VERSION};
  plugin.models = libtorch_start(NULL, error);
  return plugin.models ? &plugin : NULL;
}
