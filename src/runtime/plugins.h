/* Finds and loads plugins, once for the process. Thread-safe.
 *
 * The plugin NAME is the file NAME.so in a folder of $KILN_PLUGIN_PATH, or if that is not set, in
 * plugins/ beside Kiln's own program or library. */
#ifndef KILN_RUNTIME_PLUGINS_H
#define KILN_RUNTIME_PLUGINS_H

#include "base/arena.h"
#include "ops/plugin/node.h"

/* `name` may be an alias. Fails with KILN_NOT_FOUND if the plugin is not installed. The result
 * lives as long as the process. */
kiln_status *kiln_plugin_get(const char *name, const kiln_plugin **out);

/* The names of those that are installed, Kiln's own first, without loading any. Call it under a
 * guard of `arena`. */
const char **kiln_plugin_names(kiln_arena *arena, size_t *count);

/* Without loading it, this can rule out only one of Kiln's own plugins. */
bool kiln_plugin_may_run(const char *name, const char *format);
/* One of Kiln's own that reads the format, or NULL. */
const char *kiln_plugin_to_install(const char *format);

bool kiln_plugin_reads(const kiln_plugin *plugin, const char *format);

#endif
