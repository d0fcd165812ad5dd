/* Chooses the engine that runs a model. */
#ifndef KILN_RUNTIME_ENGINES_H
#define KILN_RUNTIME_ENGINES_H

#include "runtime/model.h"
#include "runtime/plugins.h"

/* One load, on one thread. */
typedef struct kiln_choice {
  kiln_context *context;
  kiln_plugin_source source;
  const char *given_path; /* for messages */
  kiln_arena *arena;      /* not guarded */
} kiln_choice;

/* On "kiln" or on the plugin of that name, and on no other. */
kiln_status *kiln_load_on(kiln_choice *choice, const char *engine, kiln_model **out);

/* fastest.c: the source's format must be known. The name is empty if there was no race. */
kiln_status *kiln_find_fastest(kiln_choice *choice, kiln_label *winner);

/* load.c: on Kiln's own engine, which leaves to `operators`, unless that is NULL, what it claims.
 * `source` has checked options, and a path or data. Even after a failure it has the format, if that
 * was recognised, and the path of the file within a folder, which lives in `arena`. */
kiln_status *kiln_load_own(kiln_context *context, kiln_plugin_source *source,
                           const kiln_plugin *operators, kiln_arena *arena, kiln_model **out);
/* Consumes `status`, which may be NULL, and returns it with the path that the caller gave. */
kiln_status *kiln_blame_source(kiln_status *status, const char *path);

#endif
