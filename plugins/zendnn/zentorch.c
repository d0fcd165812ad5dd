/* libtorch with zentorch. Its library registers operators, but the passes that put them into a
 * model are written in Python, for torch.compile; these rewrites do that for TorchScript. */
#include <dlfcn.h>

#include "common/error.h"
#include "libtorch/bridge.h"

#define LINEAR(result) \
  "graph(%x, %weight, %bias):\n  " result " = aten::linear(%x, %weight, %bias)\n"

#define LINEAR_THEN(operator) LINEAR("%sum") "  %y = " operator"(%sum)\n  return (%y)"

#define ZEN_LINEAR(activation)                                                              \
  "graph(%x, %weight, %bias):\n"                                                            \
  "  %is_packed : bool = prim::Constant[value=1]()\n"                                       \
  "  %then : str = prim::Constant[value=\"" activation                                      \
  "\"]()\n"                                                                                 \
  "  %name : str = prim::Constant[value=\"zentorch_linear\"]()\n"                           \
  "  %packed : Tensor = zentorch::zentorch_weight_prepack_for_linear(%weight, %name)\n"     \
  "  %y : Tensor = zentorch::zentorch_linear_unary(%x, %packed, %bias, %is_packed, %then, " \
  "%name)\n"                                                                                \
  "  return (%y)"

static const libtorch_rewrite rewrites[] = {
    {LINEAR_THEN("aten::relu"), ZEN_LINEAR("relu")},
    {LINEAR_THEN("aten::relu_"), ZEN_LINEAR("relu")},
    {LINEAR("%y") "  return (%y)", ZEN_LINEAR("none")},
    {0},
};

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  static kiln_plugin plugin = {KILN_PLUGIN_ABI, "zentorch", ZENDNN_PACKAGES};
  if (!(plugin.models = libtorch_start(rewrites, error))) return NULL;
  /* The second links the first, but does not say where to find it. */
  if (dlopen(ZENTORCH_PACKAGES "/torch/lib/libtorch.so", RTLD_LAZY) &&
      dlopen(ZENTORCH_PACKAGES "/zentorch/libzentorch.so", RTLD_NOW))
    return &plugin;
  plugin_fail(error, KILN_FAILED_PRECONDITION, "%s", dlerror());
  return NULL;
}
