#include "tools/compare.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"

enum { MOST_RUNS = 10001 };

/* One engine's attempt. Its model is let go before the next is loaded, unless it is the baseline.
 */
typedef struct attempt {
  kiln_comparison *comparison;
  kiln_trial_opener *open;
  void *user;
  double seconds;
  kiln_entrant *entrant;
  kiln_arena *arena;
  kiln_trial trial;
  kiln_profile profile;
  kiln_run *answer;
} attempt;

static kiln_status *time_runs(const attempt *a, const kiln_request *request) {
  uint64_t *durations = KILN_NEW(a->arena, uint64_t, MOST_RUNS);
  const uint64_t end = kiln_now_ns() + (uint64_t)(a->seconds * 1e9);
  size_t count = 0;
  for (uint64_t start; (start = kiln_now_ns()) < end ? count < MOST_RUNS : !count; count++) {
    kiln_run *run;
    KILN_TRY(kiln_model_run(a->trial.model, request, &run));
    kiln_run_release(run);
    durations[count] = kiln_now_ns() - start;
  }
  kiln_sort_durations(durations, count);
  a->entrant->median_ns = kiln_percentile(durations, count, 50);
  return NULL;
}

static kiln_status *measure(void *argument) {
  attempt *a = argument;
  KILN_TRY(a->open(a->user, a->arena, a->entrant->engine, &a->trial));
  if (a->comparison->answer) a->trial.inputs = a->comparison->trial.inputs;
  const kiln_request request = kiln_trial_request(&a->trial);
  for (int i = 0; i < KILN_WARM_UP_RUNS; i++)
    KILN_TRY(kiln_trial_run(&a->trial, &request, &a->answer));
  KILN_TRY(time_runs(a, &request));
  return kiln_profile_time_layers(&a->trial, a->seconds, &a->profile);
}

/* ---- Matching layers ---- */

/* A layer that names no nodes may be named after one. */
static const char *const *nodes_of(const kiln_layer *layer, size_t *count) {
  *count = KILN_MAX(layer->source_count, 1);
  return layer->source_count ? layer->sources : &layer->name;
}

/* Libraries name the parts that they make of a node NODE/PART. */
static kiln_match *find_match(const kiln_map *by_node, const char *node) {
  kiln_match *match = kiln_map_get(by_node, node, strlen(node));
  const char *slash = strrchr(node, '/');
  return match || !slash ? match : kiln_map_get(by_node, node, (size_t)(slash - node));
}

/* A layer's time goes to the row of its first node. */
static kiln_match *match_layers(kiln_arena *arena, const kiln_profile *baseline,
                                const kiln_profile *other) {
  kiln_match *matches = KILN_NEW(arena, kiln_match, baseline->layer_count + 1);
  kiln_match *const rest = matches + baseline->layer_count;
  kiln_map by_node = {arena};
  size_t count;
  for (size_t i = baseline->layer_count; i-- > 0;) {
    const char *const *nodes = nodes_of(&baseline->layers[i].layer, &count);
    for (size_t k = 0; k < count; k++)
      if (*nodes[k]) kiln_map_put(&by_node, nodes[k], strlen(nodes[k]), &matches[i]);
  }
  for (size_t i = 0; i < other->layer_count; i++) {
    const kiln_layer *layer = &other->layers[i].layer;
    const char *const *nodes = nodes_of(layer, &count);
    /* Several layers can come of one node, so one that both have is its own match. */
    const bool is_shared = i < baseline->layer_count &&
                           !strcmp(layer->name, baseline->layers[i].layer.name) &&
                           !strcmp(layer->op, baseline->layers[i].layer.op);
    kiln_match *home = is_shared ? &matches[i] : rest;
    for (size_t k = 0; k < count && !is_shared; k++) {
      kiln_match *match = find_match(&by_node, nodes[k]);
      if (match && home == rest) home = match;
      if (match && match != home) match->is_fused = true;
    }
    home->duration_ns += layer->duration_ns;
    home->layer_count++;
  }
  return rest->layer_count < other->layer_count ? matches : NULL;
}

/* ---- The race ---- */

static void destroy_arena(void *arena) { kiln_arena_destroy(arena); }

static kiln_status *take_results(void *argument) {
  attempt *a = argument;
  kiln_comparison *c = a->comparison;
  if (!c->answer) {
    c->baseline = (size_t)(a->entrant - c->entrants);
    c->trial = a->trial;
    c->trial.arena = c->arena;
    c->profile = a->profile;
    c->profile.trial = &c->trial;
    c->answer = a->answer;
  }
  a->entrant->providers = kiln_arena_printf(c->arena, "%s", kiln_model_providers(a->trial.model));
  a->entrant->load_ns = a->trial.load_ns;
  size_t count, expected;
  const kiln_tensor *got = kiln_run_outputs(a->answer, &count);
  const kiln_tensor *want = kiln_run_outputs(c->answer, &expected);
  a->entrant->difference = kiln_answer_difference(got, count, want, expected, NULL);
  a->entrant->matches = match_layers(c->arena, &c->profile, &a->profile);
  return NULL;
}

static void free_status(void *status) { kiln_status_free(status); }

static kiln_status *enter(attempt a) {
  kiln_comparison *c = a.comparison;
  KILN_TRY(kiln_arena_create(kiln_arena_allocator(c->arena), &a.arena));
  kiln_status *refusal = kiln_arena_guard(a.arena, measure, &a);
  kiln_status *status = refusal ? NULL : kiln_arena_guard(c->arena, take_results, &a);
  if (!refusal && c->answer == a.answer)
    kiln_arena_defer(c->arena, destroy_arena, a.arena);
  else
    kiln_arena_destroy(a.arena);
  if (!refusal) return status;
  kiln_arena_defer(c->arena, free_status, refusal);
  a.entrant->error = kiln_status_message(refusal);
  return NULL;
}

/* It runs within the library, which an arena must not unwind through. */
static void list_engine(void *user, const char *name, bool installed) {
  if (installed) kiln_text_append(user, name, strlen(name) + 1);
}

kiln_status *kiln_compare_engines(kiln_arena *arena, kiln_trial_opener *open, void *user,
                                  double seconds, kiln_comparison *out) {
  *out = (kiln_comparison){arena};
  kiln_text *names = kiln_arena_text(arena);
  list_engine(names, "kiln", true);
  KILN_TRY(kiln_engine_list(list_engine, names));
  if (names->failed) return kiln_out_of_memory();
  for (const char *name = names->data; name < names->data + names->size; name += strlen(name) + 1)
    KILN_APPEND(arena, out->entrants, out->count, (kiln_entrant){name});
  for (size_t i = 0; i < out->count; i++)
    KILN_TRY(enter((attempt){out, open, user, seconds, &out->entrants[i]}));
  return out->answer ? NULL : kiln_invalid("no engine ran the model: %s", out->entrants->error);
}
