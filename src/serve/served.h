/* One version of a model, loaded and warmed up. It lives in its config's arena. Any thread may
 * read it; only its scheduler and statistics change. */
#ifndef KILN_SERVE_SERVED_H
#define KILN_SERVE_SERVED_H

#include "serve/config/interface.h"
#include "serve/config/layout.h"
#include "serve/schedule/scheduler.h"

typedef struct kiln_served {
  const char *name;
  int64_t number;
  const char *version; /* the number, as text */
  kiln_model *model;
  const kiln_signature *signature; /* the model's; NULL for an ensemble */
  /* The model's next signature, which has its own interface and queue; or NULL. */
  const struct kiln_served *next;
  kiln_interface interface;
  kiln_map inputs_by_name;
  /* The completed config, which clients are shown and schedulers follow. */
  const Kiln__ModelConfig *_Atomic report;
  kiln_engine *engine;
  kiln_statistics *statistics;
  kiln_scheduler *scheduler;
  const struct kiln_pipeline *pipeline; /* NULL unless it is an ensemble */
  uint64_t load_ns;
} kiln_served;

struct kiln_repository;

/* Loads and warms up a version. `repository` holds an ensemble's steps. After a failure, `*verdict`
 * is set if a plugin would run the model. Needs a guard on the config's arena. */
kiln_status *kiln_served_load(kiln_config *config, kiln_engine *engine,
                              struct kiln_repository *repository, const kiln_version_folder *folder,
                              kiln_served *out, kiln_verdict *verdict);

/* NULL if there is no such input. */
const kiln_port *kiln_served_input(const kiln_served *served, kiln_string name);

#define KILN_SERVING_DEFAULT "serving_default"

/* `served` or one that follows it; NULL if the model has no such signature. */
const kiln_served *kiln_served_signature(const kiln_served *served, const char *name);
const char *kiln_served_signature_name(const kiln_served *served);

/* Two steps of loading. */
void kiln_served_index_inputs(kiln_arena *arena, kiln_served *served);
void kiln_served_add_signatures(const kiln_config *config, kiln_served *first);

/* Logs that it is now served, with its tensors. */
void kiln_served_announce(const kiln_served *served, const kiln_log_sink *log);

#endif
