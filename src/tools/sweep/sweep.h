/* The search for the way to serve a model that gives the most requests per second within a bound on
 * latency. Everything here needs a guard on the trial's arena, which owns all that is returned. */
#ifndef KILN_TOOLS_SWEEP_SWEEP_H
#define KILN_TOOLS_SWEEP_SWEEP_H

#include "tools/sweep/clients.h"
#include "tools/trial.h"

typedef struct kiln_sweep_setting {
  int threads;                /* the most that one run uses */
  int instances;              /* runs at once */
  int batch;                  /* the most requests in a run */
  const char *config;         /* as in config.pbtxt; the trials load this very text */
  kiln_sweep_figures *trials; /* at rising loads; none if the setting was passed over */
  size_t trial_count;
} kiln_sweep_setting;

typedef struct kiln_sweep {
  /* The caller sets these. */
  const kiln_trial *trial;           /* with all its inputs; its model is only looked at */
  const kiln_model_options *choices; /* the engine, signature and so on that the user named */
  double p99_ms, seconds;

  int64_t rows;          /* of one request; 0 if requests cannot be batched */
  const char *unbatched; /* why they cannot */
  kiln_sweep_setting *settings;
  size_t setting_count, most_trials;
} kiln_sweep;

/* Lists the settings. */
void kiln_sweep_plan(kiln_sweep *sweep);
/* Serves the model in each, one at a time, and raises the load. */
kiln_status *kiln_sweep_run(kiln_sweep *sweep);

bool kiln_sweep_meets_bound(const kiln_sweep *sweep, const kiln_sweep_figures *figures);
/* Of the trials that meet the bound, the one with the most requests per second; if none does, the
 * one with the lowest p99. The setting must have been tried. */
const kiln_sweep_figures *kiln_sweep_best_trial(const kiln_sweep *sweep,
                                                const kiln_sweep_setting *setting);
/* By the same rule. */
const kiln_sweep_setting *kiln_sweep_best_setting(const kiln_sweep *sweep);

/* ---- config.c ---- */

/* Whether, in the model's format, it may be the command line or a config that declares inputs. */
bool kiln_sweep_declares_inputs(const kiln_model *model);
const char *kiln_sweep_config(const kiln_sweep *sweep, const kiln_sweep_setting *setting);

/* ---- report.c ---- */

/* What is known before any load: the model, and how long the sweep may take. */
void kiln_sweep_print_plan(const kiln_sweep *sweep, FILE *stream);
void kiln_sweep_print_results(const kiln_sweep *sweep, FILE *stream);
void kiln_sweep_write_json(const kiln_sweep *sweep, kiln_text *out);
/* Fails, with the lowest p99 that was seen, if no trial met the bound. */
kiln_status *kiln_sweep_verdict(const kiln_sweep *sweep);

#endif
