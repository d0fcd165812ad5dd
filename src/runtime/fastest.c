/* The engine "fastest": a race between the engines that are installed. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sample_inputs.h"
#include "base/type.h"
#include "runtime/cache.h"
#include "runtime/engines.h"
#include "runtime/model.h"

/* Libraries compile during their first runs. */
enum { WARM_UP_RUNS = 3, FEWEST_RUNS = 3, RACE_NS = 200 * 1000 * 1000 };

typedef struct entrant {
  const char *name;
  kiln_model *model;
  kiln_run *last; /* holds its answer */
  uint64_t best_ns;
} entrant;

typedef struct race {
  kiln_choice *choice;
  const char **names; /* of the plugins that may take part */
  size_t count;
  const char *question; /* under which the cache keeps the winner */
  kiln_inputs inputs;
  entrant judge, leader; /* the first to finish, whose answer the others must give; and the best */
} race;

static kiln_status *list_entrants(void *argument) {
  race *r = argument;
  const kiln_choice *c = r->choice;
  size_t installed;
  const char **names = kiln_plugin_names(c->arena, &installed);
  r->question = kiln_arena_printf(c->arena, "fastest on %d", c->source.options->max_threads);
  for (size_t i = 0; i < installed; i++) {
    if (!kiln_plugin_may_run(names[i], c->source.format)) continue;
    KILN_APPEND(c->arena, r->names, r->count, names[i]);
    r->question = kiln_arena_printf(c->arena, "%s %s", r->question, names[i]);
  }
  return NULL;
}

/* A hint with no free size says what shape the caller will send. */
static void add_hinted_shapes(kiln_inputs *inputs, const kiln_model_options *options) {
  const kiln_signature *signature = inputs->signature;
  for (const kiln_tensor_info *info = signature->inputs;
       info < signature->inputs + signature->input_count; info++)
    for (size_t i = 0; i < options->input_count && !kiln_inputs_find(inputs, info->name); i++) {
      const kiln_tensor_info *hint = &options->inputs[i];
      bool is_whole = hint->rank >= 0 && (!*hint->name || strcmp(hint->name, info->name) == 0);
      for (int axis = 0; axis < hint->rank; axis++) is_whole &= hint->shape[axis] >= 0;
      kiln_tensor tensor = {info->name, info->type, hint->rank};
      memcpy(tensor.shape, hint->shape, sizeof tensor.shape);
      if (is_whole) KILN_APPEND(inputs->arena, inputs->tensors, inputs->count, tensor);
    }
}

static kiln_status *make_inputs(void *argument) {
  race *r = argument;
  add_hinted_shapes(&r->inputs, r->choice->source.options);
  KILN_TRY(kiln_inputs_add_default_shapes(&r->inputs));
  return kiln_inputs_generate(&r->inputs);
}

static kiln_status *time_runs(const kiln_inputs *inputs, entrant *e) {
  const kiln_request request = {sizeof request, .inputs = inputs->tensors,
                                .input_count = inputs->count};
  e->best_ns = UINT64_MAX;
  for (uint64_t runs = 0, spent = 0; runs < WARM_UP_RUNS + FEWEST_RUNS || spent < RACE_NS; runs++) {
    kiln_run_release(e->last);
    const uint64_t start = kiln_now_ns();
    KILN_TRY(kiln_model_run(e->model, &request, &e->last));
    const uint64_t took = kiln_now_ns() - start;
    if (runs >= WARM_UP_RUNS) spent += took;
    e->best_ns = KILN_MIN(e->best_ns, took);
  }
  return NULL;
}

static kiln_status *check_answer(const entrant *judge, const entrant *e) {
  size_t count, expected;
  const kiln_tensor *got = kiln_run_outputs(e->last, &count);
  const kiln_tensor *want = kiln_run_outputs(judge->last, &expected);
  const char *worst = "";
  const double difference = kiln_answer_difference(got, count, want, expected, &worst);
  if (difference <= KILN_AGREEMENT) return NULL;
  return kiln_invalid("its output '%s' differs from that of '%s' by %.2g", worst, judge->name,
                      difference);
}

static void dismiss(const race *r, entrant e) {
  if (e.model == r->judge.model || e.model == r->leader.model) return;
  kiln_run_release(e.last);
  kiln_model_release(e.model);
}

/* Takes over `model`, or the `status` that loading it gave. */
static void enter(race *r, const char *name, kiln_model *model, kiln_status *status) {
  entrant e = {name, model};
  if (!status && !r->judge.model) {
    r->inputs = (kiln_inputs){r->choice->arena, kiln_model_signature(model, 0)};
    status = kiln_arena_guard(r->inputs.arena, make_inputs, r);
  }
  if (!status) status = time_runs(&r->inputs, &e);
  if (!status && r->judge.model) status = check_answer(&r->judge, &e);
  const kiln_log_sink *log = &r->choice->context->log;
  if (status) {
    kiln_log(log, KILN_LOG_WARNING, "fastest: '%s' is left out: %s", name,
             kiln_status_message(status));
  } else {
    kiln_log(log, KILN_LOG_INFO, "fastest: '%s' takes %.3g ms", name, (double)e.best_ns / 1e6);
    if (!r->judge.model) r->judge = r->leader = e;
    if (e.best_ns < r->leader.best_ns) {
      const entrant beaten = r->leader;
      r->leader = e;
      e = beaten;
    }
  }
  kiln_status_free(status);
  dismiss(r, e);
}

/* Such a model is Kiln's own under another name, and could win only by chance. */
static bool took_no_layer(const kiln_model *model) {
  if (!model || !model->operators) return false;
  while (model && !model->claimed_count) model = model->next;
  return !model;
}

/* Returns the winner's name, or NULL if none could be timed. */
static const char *hold_race(race *r) {
  kiln_model *model = NULL;
  for (size_t i = 0; i <= r->count; i++) {
    const char *name = i ? r->names[i - 1] : "kiln";
    kiln_status *status = kiln_load_on(r->choice, name, &model);
    if (took_no_layer(model))
      kiln_model_release(model);
    else
      enter(r, name, model, status);
  }
  const entrant judge = r->judge, leader = r->leader;
  r->judge.model = NULL;
  dismiss(r, judge);
  r->leader.model = NULL;
  dismiss(r, leader);
  return leader.name;
}

kiln_status *kiln_find_fastest(kiln_choice *choice, kiln_label *winner) {
  race r = {choice};
  *winner = (kiln_label){""};
  KILN_TRY(kiln_arena_guard(choice->arena, list_entrants, &r));
  if (!r.count) return NULL;
  kiln_import import = {choice->source.path, choice->source.data, choice->source.bytes,
                        .options = choice->source.options};
  kiln_cache_entry *entry = kiln_cache_open(choice->context, &import);
  *winner = kiln_cache_recall(entry, r.question);
  if (*winner->text) {
    kiln_log(&choice->context->log, KILN_LOG_INFO, "fastest: '%s' won an earlier race",
             winner->text);
  } else {
    const char *name = hold_race(&r);
    if (name) snprintf(winner->text, sizeof winner->text, "%s", name);
    if (name) kiln_cache_remember(entry, r.question, name);
  }
  kiln_cache_close(entry, NULL);
  return NULL;
}
