/* Convolutions and matrix products on oneDNN, in Kiln's own layout and on Kiln's threads. */
#include <stdio.h>

#include "onednn/product.h"

static const char *claim(const kiln_plugin_node *node) {
  if (!onednn_find_operator(node->op)) return "it takes only convolutions and matrix products";
  if (node->outputs->type != KILN_FLOAT32) return "it takes only float32";
  if (strcmp(node->op, "MatMul") != 0 && !onednn_int(node, "channels_last", 0, 0))
    return "it takes only images whose channels are last";
  return NULL;
}

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  static char library[32];
  static const kiln_operator_provider operators = {.claim = claim, .prepare = onednn_prepare};
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "onednn", library, .operators = &operators};
  const dnnl_version_t *version = dnnl_version();
  snprintf(library, sizeof library, "oneDNN %d.%d.%d", version->major, version->minor,
           version->patch);
  const dnnl_status_t status = dnnl_engine_create(&onednn_engine, dnnl_cpu, 0);
  return !status || onednn_fail(error, status) ? &plugin : NULL;
}
