/* One version of a model, loaded and warmed up. It lives in its config's arena. Any thread may
 * read it; only its scheduler and statistics change. */
#ifndef KILN_SERVE_SERVED_H
#define KILN_SERVE_SERVED_H

#include "serve/interface.h"
#include "serve/scheduler.h"

typedef struct kiln_served {
  const char *name;
  int64_t number;
  const char *version; /* the number, as text */
  kiln_model *model;
  kiln_interface interface;
  /* The completed config, which clients are shown and schedulers follow. */
  const Kiln__ModelConfig *_Atomic report;
  kiln_engine *engine;
  kiln_statistics *statistics;
  kiln_scheduler *scheduler;
} kiln_served;

/* Loads the model in `folder`, whose file is looked for if `file` is NULL, and logs what it
 * serves. Needs a guard on the config's arena. */
kiln_status *kiln_served_load(const kiln_config *config, kiln_engine *engine, int64_t number,
                              const char *folder, const char *file, kiln_served *out);

#endif
