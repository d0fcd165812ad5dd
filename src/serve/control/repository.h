/* The models that a server offers, and their life cycle. Once the roots are added, any thread may
 * make any call. */
#ifndef KILN_SERVE_CONTROL_REPOSITORY_H
#define KILN_SERVE_CONTROL_REPOSITORY_H

#include "serve/served.h"

typedef struct kiln_repository kiln_repository;

typedef enum kiln_control_mode {
  KILN_CONTROL_NONE,     /* every model is loaded once */
  KILN_CONTROL_POLL,     /* what is served follows the folders */
  KILN_CONTROL_EXPLICIT, /* clients load and unload */
} kiln_control_mode;

typedef struct kiln_repository_options {
  kiln_model_options model;
  kiln_log_sink log;
  kiln_completion completion;
  kiln_control_mode mode;
  uint64_t poll_ns;
  bool takes_orders; /* in poll mode too, clients load and unload */
  bool amd_first;    /* a config of AMD's goes before a config.pbtxt of Triton's */
  /* For explicit mode, the models to load at the start, or a lone "*". Borrowed. */
  const char *const *startup_models;
  size_t startup_model_count;
  const char *config_name; /* NAME/configs/THIS.pbtxt goes before NAME/config.pbtxt; or NULL */
  /* More to do before a version in `folder` goes into service, which a failure prevents. Or NULL.
   */
  kiln_status *(*after_load)(const kiln_config *config, const kiln_served *served,
                             const char *folder);
} kiln_repository_options;

/* ---- Setting up ---- */

/* The repository lives in `arena`, which needs a guard here and for each add. It is to be destroyed
 * after every arena that was given to a lookup, and before the engine. */
kiln_status *kiln_repository_create(kiln_arena *arena, kiln_engine *engine,
                                    const kiln_repository_options *options, kiln_repository **out);
/* Adds each NAME/VERSION/FILE below `root`. */
kiln_status *kiln_repository_add_root(kiln_repository *repository, const char *root);
/* Adds one model file, or one model's folder. */
kiln_status *kiln_repository_add_model(kiln_repository *repository, const char *path);

/* Loads the first models in turn, and then starts to poll if that is the mode. A model that fails
 * is logged, and the rest go on. Returns whether none failed. Blocks. */
bool kiln_repository_start(kiln_repository *repository);
/* Makes each load return after the version that it is at, and refuses later ones. */
void kiln_repository_stop_loading(kiln_repository *repository);
/* Whether kiln_repository_start has given every model its turn. */
bool kiln_repository_is_ready(kiln_repository *repository);
/* The models that have a version to serve, and those that failed to get one. */
void kiln_repository_count(kiln_repository *repository, size_t *serving, size_t *failed);

/* ---- Lookups. They do not block, and need no guard. What they find stays loaded until `arena` is
 * destroyed, which any thread may do. ---- */

/* Finds `version`, or the highest if that is NULL. KILN_NOT_FOUND if there is no such model or
 * version; KILN_UNAVAILABLE if it is loading or failed to. */
kiln_status *kiln_repository_find(kiln_repository *repository, kiln_arena *arena, const char *name,
                                  const char *version, const kiln_served **out);
/* The versions in service of one model, or of all if `name` is NULL; each model's in rising order.
 * Fails only if memory runs out. */
kiln_status *kiln_repository_list(kiln_repository *repository, kiln_arena *arena, const char *name,
                                  const kiln_served ***out, size_t *count);
/* Whether the name is a model's, even of one that is not loaded. */
bool kiln_repository_knows(kiln_repository *repository, const char *name);

/* The version that a declared model's label stands for; false if there is none. */
bool kiln_repository_label(kiln_repository *repository, const char *name, const char *label,
                           int64_t *version);

/* ---- Control. These block, so call them off the event loop. ---- */

typedef struct kiln_index_row {
  const char *name;
  /* Never NULL. All are empty for a model that was never loaded. */
  const char *version, *state, *reason;
  kiln_verdict verdict;
} kiln_index_row;

/* The models in the folders, and all that were ever loaded. The rows live in `arena`, which needs
 * a guard. */
kiln_status *kiln_repository_index(kiln_repository *repository, kiln_arena *arena, bool ready_only,
                                   kiln_index_row **out, size_t *count);

/* The rows of one model's versions, likewise. Unlike the others here, it does not block. */
kiln_status *kiln_repository_describe(kiln_repository *repository, kiln_arena *arena,
                                      const char *name, kiln_index_row **out, size_t *count);

typedef struct kiln_uploaded_file {
  const char *path; /* within the model's folder, such as "1/model.onnx" */
  kiln_string bytes;
} kiln_uploaded_file;

typedef struct kiln_overrides {
  const char *config; /* JSON, in place of config.pbtxt; or NULL */
  /* In place of the model's whole folder. They need `config`. */
  const kiln_uploaded_file *files;
  size_t file_count;
  /* In place of that folder too: the path of a model for which `config` was translated from AMD's.
   */
  const char *worker_file;
} kiln_overrides;

/* Both give KILN_UNAVAILABLE outside explicit mode. `overrides` may be NULL, and is only borrowed.
 * `dependents` also unloads the models that were loaded only as this ensemble's steps. */
kiln_status *kiln_repository_load(kiln_repository *repository, const char *name,
                                  const kiln_overrides *overrides);
kiln_status *kiln_repository_unload(kiln_repository *repository, const char *name, bool dependents);

typedef struct kiln_version_label {
  const char *name;
  int64_t version;
} kiln_version_label;

/* A model that lies in no root. Clients see its own shapes. */
typedef struct kiln_declared_model {
  const char *name;
  const char *folder; /* of version folders; it may be empty or missing for now */
  const char *config; /* as in config.pbtxt */
  int batch_size;     /* the most rows that requests are joined into; 0 if they never are */
  const kiln_version_label *labels;
  size_t label_count;
} kiln_declared_model;

typedef struct kiln_declaration {
  const kiln_declared_model *models;
  size_t count;
  bool labels_ahead; /* a new label may stand for a version that is not in service */
  bool insist;       /* even what has not changed is looked at, and a failure to load is returned */
} kiln_declaration;

/* Replaces all declared models with these, which are only borrowed. A faulty list changes nothing.
 * Call it before kiln_repository_start, which then loads them, or once the repository is ready. */
kiln_status *kiln_repository_declare(kiln_repository *repository,
                                     const kiln_declaration *declaration);

/* ---- The same for AMD Inference Server's clients. `version` may be NULL: a load then means
 * version 1, and an unload means all. ---- */

kiln_status *kiln_repository_load_version(kiln_repository *repository, const char *name,
                                          const char *version);
kiln_status *kiln_repository_unload_version(kiln_repository *repository, const char *name,
                                            const char *version);
/* Serves a `worker_file` as KIND, or KIND-0, KIND-1 and so on, unless it is so served with that
 * config already. Then, unless `shared`, it takes one more unload to go. `*endpoint` lasts as long
 * as the repository. */
kiln_status *kiln_repository_load_worker(kiln_repository *repository, const char *kind,
                                         const kiln_overrides *overrides, bool shared,
                                         const char **endpoint);
/* An error unless clients may load and unload. */
kiln_status *kiln_repository_check_mode(const kiln_repository *repository);

#endif
