/* Finds and loads plugins, once for the process. Thread-safe.
 *
 * The plugin NAME is the file NAME.so in a folder of $KILN_PLUGIN_PATH, or else in plugins/ beside
 * Kiln's own program or library. */
#ifndef KILN_RUNTIME_PLUGINS_H
#define KILN_RUNTIME_PLUGINS_H

#include "base/arena.h"
#include "kiln/plugin.h"

/* A plugin that `make plugin-NAME` builds. */
typedef struct kiln_stock_plugin {
  const char *name;
  const char *formats; /* of the whole models that it runs, each between spaces */
} kiln_stock_plugin;

/* In the order that they are tried for a model that Kiln cannot run. Ends with a NULL name. */
extern const kiln_stock_plugin kiln_stock_plugins[];

/* `name` may be an alias. Fails with KILN_NOT_FOUND if the plugin is not installed. The result
 * lives as long as the process. */
kiln_status *kiln_plugin_get(const char *name, const kiln_plugin **out);

/* The names of those that are installed, Kiln's own first, without loading any. Call it under a
 * guard of `arena`. */
const char **kiln_plugin_names(kiln_arena *arena, size_t *count);

bool kiln_plugin_reads(const kiln_plugin *plugin, const char *format);

/* What a plugin reported. */
KILN_MUST_USE kiln_status *kiln_plugin_status(const char *name, kiln_plugin_error *error);

#endif
