/* A kiln_signature that owns all that it points to. It starts as zeroes. */
#ifndef KILN_PLUGINS_SIGNATURE_H
#define KILN_PLUGINS_SIGNATURE_H

#include "kiln/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plugin_signature {
  kiln_signature view;
  struct plugin_block *blocks;
  bool is_incomplete; /* memory ran out; check it once, at the end */
} plugin_signature;

/* Copies `from`, which may point to anything that lasts for the call. */
void plugin_signature_copy(plugin_signature *signature, const kiln_signature *from);
void plugin_signature_free(plugin_signature *signature);

#ifdef __cplusplus
}
#endif

#endif
