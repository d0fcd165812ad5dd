/* A loaded model with inputs to try it on, and the timing of its runs.
 * Everything here needs a guard on the trial's arena, which owns all that is returned. */
#ifndef KILN_TOOLS_TRIAL_H
#define KILN_TOOLS_TRIAL_H

#include <stdio.h>

#include "formats/json.h"
#include "tools/inputs.h"

typedef struct kiln_trial {
  kiln_arena *arena;
  const char *path;
  kiln_context *context;
  kiln_model *model;
  uint64_t load_ns;
  kiln_inputs inputs;   /* empty at first */
  kiln_tensor *outputs; /* those that the options name */
  size_t output_count;
  int priority; /* of each run; these two are 0 unless the model has other work */
  uint64_t timeout_ns;
} kiln_trial;

/* Without a `path` there is only a context. */
kiln_status *kiln_trial_open(kiln_arena *arena, const char *path,
                             const kiln_context_options *context_options,
                             const kiln_model_options *model_options, kiln_trial *out);

kiln_request kiln_trial_request(const kiln_trial *trial);
/* Runs once, and keeps the run until the arena is destroyed. */
kiln_status *kiln_trial_run(const kiln_trial *trial, const kiln_request *request, kiln_run **out);

/* What a report's figures depend on: the model, the machine and the inputs. */
void kiln_trial_print(const kiln_trial *trial, FILE *stream);
/* The same, as members of an open object. */
void kiln_trial_write_json(const kiln_trial *trial, kiln_json_writer *json);

/* Sorts at least one duration. */
void kiln_sort_durations(uint64_t *durations, size_t count);
/* By the nearest rank. `percent` is from 1 to 100. */
uint64_t kiln_percentile(const uint64_t *sorted, size_t count, size_t percent);

#endif
