/* Models that a plugin runs whole. Such a model has a graph of nothing but ports, so that requests
 * are checked, queued and released as for any other. Thread-safe. */
#ifndef KILN_RUNTIME_FOREIGN_H
#define KILN_RUNTIME_FOREIGN_H

#include "runtime/plugins.h"
#include "runtime/run.h"

/* One signature of a plugin's model. It lives with that signature's graph. */
typedef struct kiln_foreign {
  const kiln_plugin *plugin;
  void *handle;
  size_t signature;
  const kiln_plugin_settings *settings;
} kiln_foreign;

/* foreign_model.c */

/* The options in `source` are checked. `own` is the same model on Kiln's engine, or NULL: it lends
 * its proof that a batch's rows are independent. */
kiln_status *kiln_foreign_load(kiln_context *context, const kiln_plugin *plugin,
                               kiln_plugin_source source, const kiln_model *own, kiln_model **out);

/* foreign_run.c */

/* As kiln_run_prepare_job. */
void kiln_foreign_prepare_job(kiln_run *run);
/* Hands back the outputs and layers of a run that is released. */
void kiln_foreign_clear(kiln_run *run);

#endif
