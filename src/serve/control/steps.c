/* How ensembles depend on other models: what loads first, and what follows a change. */
#include "base/suggestion.h"
#include "serve/control/catalog.h"

enum { DEEPEST_ENSEMBLE = 16 };

static size_t step_count(const Kiln__Ensemble *ensemble) { return ensemble ? ensemble->n_step : 0; }

/* NULL if the step names no model. */
static kiln_entry *model_of(kiln_repository *r, const Kiln__Ensemble *ensemble, size_t step) {
  return ensemble ? kiln_catalog_get(r, ensemble->step[step]->model_name) : NULL;
}

uint64_t kiln_steps_generations(kiln_repository *r, const Kiln__Ensemble *ensemble) {
  uint64_t sum = 0;
  for (size_t i = 0; i < step_count(ensemble); i++) {
    const kiln_entry *model = model_of(r, ensemble, i);
    if (model) sum += model->generation;
  }
  return sum;
}

/* A chain's stages have no folders of their own, so they come and go with it. */
static kiln_status *want_stages(kiln_repository *r, kiln_entry *chain,
                                const Kiln__Ensemble *ensemble) {
  for (size_t i = 0; i < step_count(ensemble); i++) {
    kiln_entry *stage;
    KILN_TRY(kiln_catalog_add(r, ensemble->step[i]->model_name, &stage));
    stage->chain = chain;
    chain->has_stages = true;
    stage->wanted = stage->due = true;
    stage->insist = chain->insist;
    stage->seen = chain->seen;
  }
  return NULL;
}

static bool has_step(kiln_repository *r, const kiln_entry *entry, const kiln_entry *model) {
  for (size_t i = 0; i < step_count(entry->listing.ensemble); i++)
    if (model_of(r, entry->listing.ensemble, i) == model) return true;
  return false;
}

void kiln_stages_prune(kiln_repository *r, const kiln_entry *chain) {
  /* While its config cannot be read, the last good one serves on. */
  if (!chain->has_stages || kiln_listing_slot(&chain->listing, KILN_NO_VERSION)) return;
  kiln_entry *stage;
  for (size_t i = 0; (stage = kiln_catalog_at(r, i)); i++)
    if (stage->chain == chain && stage->wanted && !has_step(r, chain, stage))
      kiln_arena_destroy(kiln_entry_unload(r, stage).arena);
}

kiln_status *kiln_steps_load(kiln_repository *r, kiln_entry *entry, const kiln_config *config) {
  const Kiln__Ensemble *ensemble = kiln_config_ensemble(config->written);
  if (ensemble && r->depth == DEEPEST_ENSEMBLE)
    return kiln_invalid("ensembles are nested more than %d deep", DEEPEST_ENSEMBLE);
  /* The steps' folders may be new. */
  if (ensemble && entry->insist && r->ready) kiln_status_free(kiln_roots_scan(r));
  if (config->from_amd) KILN_TRY(want_stages(r, entry, ensemble));
  r->depth++;
  for (size_t i = 0; i < step_count(ensemble); i++) {
    kiln_entry *model = model_of(r, ensemble, i);
    if (!model || model->visiting) continue;
    if (entry->insist && model->round != r->round && !model->upload &&
        kiln_roots_hold(r, model->name)) {
      model->as_step |= !model->wanted;
      model->wanted = model->due = model->insist = true;
    }
    if (model->due) kiln_entry_refresh(r, model);
  }
  r->depth--;
  return NULL;
}

/* Follows the versions in service, which are what a request would go through. */
static bool contains(kiln_repository *r, kiln_entry *model, const kiln_entry *sought) {
  if (model == sought) return true;
  if (!model || model->mark == r->last_mark) return false;
  model->mark = r->last_mark;
  for (size_t v = 0; v < model->listing.count; v++) {
    const kiln_held *held = model->listing.slots[v].held;
    const Kiln__Ensemble *ensemble = held ? kiln_config_ensemble(held->config.written) : NULL;
    for (size_t i = 0; i < step_count(ensemble); i++)
      if (contains(r, model_of(r, ensemble, i), sought)) return true;
  }
  return false;
}

static kiln_status *no_such_model(kiln_repository *r, const kiln_entry *entry,
                                  const kiln_config *config, char *const *name) {
  kiln_suggestion near = {.typed = *name};
  const kiln_entry *other;
  for (size_t i = 0; (other = kiln_catalog_at(r, i)); i++)
    if (other != entry && (other->wanted || kiln_roots_hold(r, other->name)))
      kiln_suggestion_offer(&near, other->name);
  if (!near.best)
    return kiln_config_error(config, name, "the repository has no model \"%s\"", *name);
  return kiln_config_error(config, name,
                           "the repository has no model \"%s\", but has \"%s\"; rename that "
                           "folder, or write: model_name: \"%s\"",
                           *name, near.best, near.best);
}

static kiln_status *check_step(kiln_repository *r, kiln_entry *entry, const kiln_config *config,
                               const Kiln__Ensemble__Step *step, kiln_entry *model) {
  char *const *name = &step->model_name;
  if (!model || !(model->wanted || kiln_roots_hold(r, *name)))
    return no_such_model(r, entry, config, name);
  if (model == entry) return kiln_config_error(config, name, "the ensemble is a step of itself");
  if (model->visiting || contains(r, model, entry))
    return kiln_config_error(config, name,
                             "the ensembles \"%s\" and \"%s\" form a cycle, as each contains the "
                             "other; remove one of those steps",
                             entry->name, *name);
  if (kiln_listing_newest(&model->listing)) return NULL;
  const kiln_slot *failed = kiln_listing_failure(&model->listing);
  return kiln_config_error(config, name, "the step's model \"%s\" %s%.2000s", *name,
                           failed ? "failed to load: " : "is not loaded",
                           failed ? failed->failure : "");
}

kiln_status *kiln_steps_check(kiln_repository *r, kiln_entry *entry, const kiln_config *config,
                              const kiln_entry **blocker) {
  const Kiln__Ensemble *ensemble = kiln_config_ensemble(config->written);
  r->last_mark++;
  for (size_t i = 0; i < step_count(ensemble); i++) {
    kiln_entry *model = model_of(r, ensemble, i);
    *blocker = model;
    KILN_TRY(check_step(r, entry, config, ensemble->step[i], model));
  }
  *blocker = NULL;
  return NULL;
}

static bool is_needed(kiln_repository *r, const kiln_entry *model) {
  const kiln_entry *other;
  for (size_t e = 0; (other = kiln_catalog_at(r, e)); e++)
    if (other->wanted && has_step(r, other, model)) return true;
  return false;
}

void kiln_steps_unload(kiln_repository *r, kiln_entry *entry) {
  kiln_listing last = kiln_entry_unload(r, entry);
  for (size_t i = 0; i < step_count(last.ensemble); i++) {
    kiln_entry *model = model_of(r, last.ensemble, i);
    if (model && model->wanted && model->as_step && !is_needed(r, model))
      kiln_steps_unload(r, model);
  }
  kiln_arena_destroy(last.arena);
}

void kiln_refresh_due(kiln_repository *r) {
  r->round++;
  kiln_reaper_begin(r->reaper);
  /* Each pass takes a change one level of ensembles further out. */
  for (int pass = 0; pass <= DEEPEST_ENSEMBLE; pass++) {
    kiln_entry *entry;
    for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++)
      if (entry->due) kiln_entry_refresh(r, entry);
    bool any = false;
    for (size_t i = 0; pass < DEEPEST_ENSEMBLE && (entry = kiln_catalog_at(r, i)); i++) {
      entry->due = entry->wanted && !r->stopping &&
                   entry->step_generations != kiln_steps_generations(r, entry->listing.ensemble);
      any |= entry->due;
    }
    if (!any) break;
  }
  kiln_reaper_settle(r->reaper);
}
