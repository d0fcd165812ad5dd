/* A graph that is ready to run, and all that its runs share. Thread-safe. */
#ifndef KILN_RUNTIME_MODEL_H
#define KILN_RUNTIME_MODEL_H

#include "runtime/block.h"
#include "runtime/context.h"
#include "runtime/pack_store.h"
#include "runtime/plan_cache.h"
#include "runtime/routine.h"

struct kiln_model {
  atomic_size_t references; /* the caller's, and one per run */
  kiln_model *original;     /* which counts the references of its replicas too */
  kiln_model *replica;      /* for the next CPU set: it has its own of all that runs change */
  kiln_context *context;
  kiln_graph *graph; /* whose arena holds the model too */
  const char *format;
  const struct kiln_foreign *foreign;  /* if a plugin runs it whole */
  const struct kiln_plugin *operators; /* the engine, if that is a plugin that takes operators */
  size_t claimed_count;                /* of the nodes that it took */
  kiln_label providers, cache_outcome;
  kiln_signature *signatures; /* they differ only in name */
  size_t signature_count;
  kiln_model *next;                   /* runs further signatures; this one holds a reference */
  kiln_map input_ports, output_ports; /* from names */
  kiln_routines routines;
  size_t max_run_bytes;
  int threads; /* the most that one run uses */

  kiln_pack_store packs;
  /* The plans that runs start with, and all others, which data can make many more of. */
  kiln_plan_cache plans, later_plans;
  kiln_block_source blocks;

  kiln_mutex lock; /* for what finished runs leave to later ones */
  kiln_run *spare_runs;
  struct kiln_workspace *spare_workspaces;
  size_t spare_run_count, spare_workspace_count;
};

/* Checks a caller's options, which may be NULL, and fills in the defaults. */
kiln_status *kiln_model_options_read(const kiln_context *context, const kiln_model_options *given,
                                     kiln_model_options *out);

/* Runs the passes whose result the weight cache keeps: all but those of KILN_FINISH_PASSES. The
 * graphs stay the caller's. */
kiln_status *kiln_run_passes(kiln_graph *graphs);

typedef enum kiln_passes { KILN_SKIP_PASSES, KILN_RUN_PASSES, KILN_FINISH_PASSES } kiln_passes;

/* Takes over `graph` and those after it, even on failure. Every node must be inferred. `format`
 * lasts as long as they do, and `options` may be NULL. */
kiln_status *kiln_model_from_graph(kiln_context *context, kiln_graph *graph, const char *format,
                                   kiln_passes passes, const kiln_model_options *options,
                                   kiln_model **out);

/* Takes over `shelf`, which may be NULL. Only before the first run. */
void kiln_model_set_shelf(kiln_model *model, struct kiln_shelf *shelf);

/* The model that runs the signature `name`, which may be NULL. It lives as long as `model`. */
kiln_status *kiln_model_for_signature(kiln_model *model, const char *name, kiln_model **out);

#endif
