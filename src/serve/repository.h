/* The models that a server offers. Add them, then load them; while they load, and after, any
 * thread may look them up. */
#ifndef KILN_SERVE_REPOSITORY_H
#define KILN_SERVE_REPOSITORY_H

#include "serve/served.h"

typedef struct kiln_repository kiln_repository;

/* The repository lives in `arena`. It needs a guard for this call and for each add, and is to be
 * destroyed before the context, with no inference left. `options` and `log` are copied. */
kiln_repository *kiln_repository_create(kiln_arena *arena, kiln_context *context,
                                        const kiln_model_options *options,
                                        const kiln_log_sink *log);

/* Adds each NAME/VERSION/FILE below `root`. */
kiln_status *kiln_repository_add_root(kiln_repository *repository, const char *root);
/* Adds one model file, or one model's folder. */
kiln_status *kiln_repository_add_model(kiln_repository *repository, const char *path);

/* Loads the models in turn. One that fails is logged, and the rest go on. */
void kiln_repository_load(kiln_repository *repository);
/* Makes kiln_repository_load return after the model that it is at. */
void kiln_repository_stop_loading(kiln_repository *repository);
/* Whether every model has had its turn. */
bool kiln_repository_is_ready(const kiln_repository *repository);
/* The models that have a version to serve, and those that failed to get one. */
void kiln_repository_count(const kiln_repository *repository, size_t *serving, size_t *failed);

/* A model's versions that can serve, in rising order. They last as long as the repository. */
typedef struct kiln_versions {
  const kiln_served *items;
  size_t count;
  const kiln_served *chosen;
} kiln_versions;

/* Chooses `version`, or the highest if that is NULL. KILN_NOT_FOUND if there is no such model or
 * version; KILN_UNAVAILABLE if it is loading or failed to. */
kiln_status *kiln_repository_find(const kiln_repository *repository, const char *name,
                                  const char *version, kiln_versions *out);

#endif
