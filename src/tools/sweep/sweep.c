#include "tools/sweep/sweep.h"

#include <libgen.h>
#include <string.h>

#include "base/memory.h"
#include "serve/schedule/batch.h"
#include "serve/tensors.h"

/* A batch is not tried if its load would go beyond these, which are well within a queue's. */
enum { MOST_IN_FLIGHT = 1024, MOST_BYTES_IN_FLIGHT = 1 << 29 };
enum { BATCH_STEP = 4, LARGEST_BATCH = 64 };

/* ---- The settings, and the loads of each, which double ---- */

/* With a full batch waiting for each that runs, more clients would only lengthen the queue. */
static size_t last_load(const kiln_sweep_setting *s) {
  return 2 * (size_t)s->instances * (size_t)s->batch;
}

/* Batches start where the next smaller ones left off. */
static size_t first_load(const kiln_sweep_setting *s) {
  return s->batch > 1 ? last_load(s) / BATCH_STEP : 1;
}

/* 0 after the last. */
static size_t next_load(const kiln_sweep_setting *s, size_t load) {
  if (load < (size_t)s->instances) return KILN_MIN(2 * load, (size_t)s->instances);
  return load < last_load(s) ? 2 * load : 0;
}

static bool can_batch(const kiln_sweep *sweep, const kiln_sweep_setting *s) {
  const kiln_inputs *inputs = &sweep->trial->inputs;
  return sweep->rows && s->batch <= LARGEST_BATCH && sweep->rows <= INT32_MAX / s->batch &&
         last_load(s) <= MOST_IN_FLIGHT &&
         kiln_tensors_footprint(inputs->tensors, inputs->count) <=
             MOST_BYTES_IN_FLIGHT / last_load(s);
}

static void add_settings(kiln_sweep *sweep, int threads, int instances) {
  kiln_sweep_setting s = {threads, instances, 1};
  do {
    s.config = kiln_sweep_config(sweep, &s);
    KILN_APPEND(sweep->trial->arena, sweep->settings, sweep->setting_count, s);
    for (size_t load = first_load(&s); load; load = next_load(&s, load)) sweep->most_trials++;
    s.batch *= BATCH_STEP;
  } while (can_batch(sweep, &s));
}

void kiln_sweep_plan(kiln_sweep *sweep) {
  const kiln_inputs *inputs = &sweep->trial->inputs;
  const kiln_ticket request = {inputs->tensors, inputs->count};
  sweep->unbatched = inputs->signature->batch_dependence;
  if (!sweep->unbatched && !(sweep->rows = kiln_batch_rows(inputs->signature, &request)))
    sweep->unbatched = "these inputs have no first size in common";

  /* The server's default, and then the ways to deal the threads out evenly. */
  const int all = kiln_context_threads(sweep->trial->context);
  if (all > 1) add_settings(sweep, all, all);
  for (int threads = all; threads; threads /= 2) add_settings(sweep, threads, all / threads);
}

/* ---- Trying them ---- */

typedef struct attempt {
  const kiln_sweep *sweep;
  kiln_sweep_setting *setting;
  kiln_arena *arena; /* of the served model */
  kiln_served served;
} attempt;

/* The model gets nothing but its config, so that a server which is given that does the same. */
static kiln_status *serve(void *argument) {
  attempt *a = argument;
  const kiln_trial *trial = a->sweep->trial;
  static const kiln_log_sink silence = {0};
  kiln_engine *engine = kiln_engine_create(a->arena, trial->context, 0);
  const char *file = basename(kiln_arena_printf(a->arena, "%s", trial->path));
  kiln_config *config = KILN_NEW(a->arena, kiln_config, 1);
  *config = (kiln_config){a->arena,
                          &silence,
                          file,
                          dirname(kiln_arena_printf(a->arena, "%s", trial->path)),
                          .context = trial->context,
                          .options = {sizeof config->options},
                          .origin = "its config",
                          .source = {a->setting->config, strlen(a->setting->config)}};
  KILN_TRY(kiln_config_parse(config, false));
  return kiln_served_load(config, engine, NULL, &(kiln_version_folder){1, config->folder, file},
                          &a->served, &(kiln_verdict){0});
}

static void destroy_arena(void *arena) { kiln_arena_destroy(*(kiln_arena **)arena); }

/* One stall can spoil a p99, so only a median above the bound ends the climb. */
static kiln_status *raise_load(attempt *a) {
  const kiln_trial *trial = a->sweep->trial;
  kiln_sweep_setting *s = a->setting;
  for (size_t load = first_load(s); load; load = next_load(s, load)) {
    kiln_sweep_figures figures;
    KILN_TRY(kiln_inputs_blame(
        &trial->inputs,
        kiln_clients_measure(&a->served, &trial->inputs, load, a->sweep->seconds, &figures)));
    KILN_APPEND(trial->arena, s->trials, s->trial_count, figures);
    if ((double)figures.median_ns > a->sweep->p99_ms * 1e6) break;
  }
  return NULL;
}

/* Whether the climb got as far as the load at which the next larger batch starts. */
static bool reached_last_load(const kiln_sweep_setting *s) {
  return s->trial_count && s->trials[s->trial_count - 1].concurrency == last_load(s);
}

kiln_status *kiln_sweep_run(kiln_sweep *sweep) {
  attempt *a = KILN_NEW(sweep->trial->arena, attempt, 1);
  kiln_arena_defer(sweep->trial->arena, destroy_arena, &a->arena);
  for (kiln_sweep_setting *s = sweep->settings; s < sweep->settings + sweep->setting_count; s++) {
    if (s->batch > 1 && !reached_last_load(s - 1)) continue;
    kiln_arena_destroy(a->arena);
    *a = (attempt){sweep, s};
    KILN_TRY(kiln_arena_create(&kiln_system_allocator, &a->arena));
    KILN_TRY(kiln_arena_guard(a->arena, serve, a));
    KILN_TRY(raise_load(a));
  }
  return NULL;
}

/* ---- Choosing ---- */

bool kiln_sweep_meets_bound(const kiln_sweep *sweep, const kiln_sweep_figures *figures) {
  return (double)figures->p99_ns <= sweep->p99_ms * 1e6;
}

static bool beats(const kiln_sweep *sweep, const kiln_sweep_figures *a,
                  const kiln_sweep_figures *b) {
  if (kiln_sweep_meets_bound(sweep, a) && kiln_sweep_meets_bound(sweep, b))
    return a->requests_per_s > b->requests_per_s;
  return a->p99_ns < b->p99_ns;
}

const kiln_sweep_figures *kiln_sweep_best_trial(const kiln_sweep *sweep,
                                                const kiln_sweep_setting *setting) {
  const kiln_sweep_figures *best = setting->trials;
  for (size_t i = 1; i < setting->trial_count; i++)
    if (beats(sweep, &setting->trials[i], best)) best = &setting->trials[i];
  return best;
}

const kiln_sweep_setting *kiln_sweep_best_setting(const kiln_sweep *sweep) {
  const kiln_sweep_setting *best = sweep->settings;
  for (const kiln_sweep_setting *s = best + 1; s < sweep->settings + sweep->setting_count; s++)
    if (s->trial_count &&
        beats(sweep, kiln_sweep_best_trial(sweep, s), kiln_sweep_best_trial(sweep, best)))
      best = s;
  return best;
}
