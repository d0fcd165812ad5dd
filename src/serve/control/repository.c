/* Starting a repository, and the calls that load and unload its models. */
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/suggestion.h"
#include "serve/control/catalog.h"

static kiln_status *check_options(const kiln_repository_options *options) {
  if (options->startup_model_count && options->mode != KILN_CONTROL_EXPLICIT)
    return kiln_invalid("--load-model needs --model-control-mode=explicit");
  for (size_t i = 0; i < options->startup_model_count; i++)
    if (options->startup_model_count > 1 && !strcmp(options->startup_models[i], "*"))
      return kiln_invalid("--load-model=* loads every model, so it must be the only --load-model");
  if (options->config_name && !kiln_path_stays_inside(options->config_name))
    return kiln_invalid("--model-config-name leads out of the model's folder");
  return NULL;
}

static void destroy_catalog(void *argument) {
  kiln_repository *r = argument;
  kiln_arena_destroy(r->arena);
  kiln_arena_destroy(r->declarations);
  kiln_mutex_destroy(&r->lock);
  kiln_mutex_destroy(&r->control);
}

static void release_models(void *argument) {
  const kiln_repository *r = argument;
  for (size_t i = 0; i < r->count; i++) {
    kiln_arena_destroy(r->entries[i]->listing.arena);
    kiln_upload_destroy(r->entries[i]->upload);
  }
}

kiln_status *kiln_repository_create(kiln_arena *arena, kiln_engine *engine,
                                    const kiln_repository_options *options, kiln_repository **out) {
  KILN_TRY(check_options(options));
  kiln_repository *r = *out = KILN_NEW(arena, kiln_repository, 1);
  *r = (kiln_repository){*options, engine, .owner = arena};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &r->arena));
  r->by_name.arena = r->arena;
  kiln_mutex_init(&r->lock);
  kiln_mutex_init(&r->control);
  kiln_arena_defer(arena, destroy_catalog, r);
  KILN_TRY(kiln_reaper_create(arena, &r->reaper));
  kiln_arena_defer(arena, release_models, r);
  return options->mode == KILN_CONTROL_POLL && options->poll_ns ? kiln_poller_create(arena, r)
                                                                : NULL;
}

static kiln_status *no_such_folder(kiln_repository *r, const char *name) {
  kiln_suggestion near = {.typed = name};
  const kiln_entry *entry;
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++)
    if (strcmp(entry->name, name) != 0) kiln_suggestion_offer(&near, entry->name);
  return kiln_errorf(KILN_NOT_FOUND,
                     "failed to load '%.300s', failed to poll from model repository: it has no "
                     "folder of that name%s%s%s",
                     name, near.best ? "; the nearest is '" : "", near.best ? near.best : "",
                     near.best ? "'" : "");
}

static bool loads_at_start(const kiln_repository *r, const kiln_entry *entry) {
  const kiln_repository_options *options = &r->options;
  for (size_t i = 0; i < options->startup_model_count; i++)
    if (!strcmp(options->startup_models[i], "*") ||
        !strcmp(options->startup_models[i], entry->name))
      return true;
  return options->mode != KILN_CONTROL_EXPLICIT || entry->folder || entry->declared;
}

bool kiln_repository_start(kiln_repository *r) {
  bool whole = true;
  for (size_t i = 0; i < r->options.startup_model_count; i++) {
    const char *name = r->options.startup_models[i];
    if (!strcmp(name, "*") || kiln_catalog_get(r, name)) continue;
    kiln_status *status = no_such_folder(r, name);
    kiln_log(&r->options.log, KILN_LOG_ERROR, "%s", kiln_status_message(status));
    kiln_status_free(status);
    whole = false;
  }
  kiln_mutex_lock(&r->control);
  kiln_entry *entry;
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++) {
    if (!loads_at_start(r, entry)) continue;
    entry->awaited = entry->wanted = entry->due = entry->insist = true;
    if (r->options.mode == KILN_CONTROL_POLL) entry->seen = kiln_entry_stamp(r, entry);
  }
  kiln_refresh_due(r);
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++)
    whole &= !entry->abandoned && !kiln_listing_failure(&entry->listing);
  kiln_mutex_unlock(&r->control);
  r->ready = !r->stopping;
  return whole;
}

void kiln_repository_stop_loading(kiln_repository *r) { r->stopping = true; }

bool kiln_repository_is_ready(kiln_repository *r) { return r->ready; }

/* ---- Explicit control ---- */

typedef struct order {
  kiln_repository *repository;
  const char *name;
  kiln_upload *upload; /* whichever is left over is the caller's to destroy */
  bool dependents;
} order;

static void swap_uploads(kiln_upload **a, kiln_upload **b) {
  kiln_upload *const kept = *a;
  *a = *b;
  *b = kept;
}

kiln_status *kiln_control_load(kiln_repository *r, const char *name, kiln_upload **upload) {
  const bool has_files = *upload && ((*upload)->folder || (*upload)->worker_file);
  if (!has_files && !kiln_roots_hold(r, name)) return no_such_folder(r, name);
  kiln_entry *entry;
  KILN_TRY(kiln_catalog_add(r, name, &entry));
  swap_uploads(&entry->upload, upload);
  if (r->options.mode == KILN_CONTROL_POLL) entry->seen = kiln_entry_stamp(r, entry);
  entry->wanted = entry->due = entry->insist = true;
  entry->as_step = false;
  kiln_refresh_due(r);

  const kiln_slot *failed = kiln_listing_failure(&entry->listing);
  if (failed || entry->abandoned) swap_uploads(&entry->upload, upload);
  /* Only an ensemble is loaded again unasked; any other model has read all that it needs. */
  if (!failed && !entry->listing.ensemble) kiln_upload_remove_files(entry->upload);
  if (entry->abandoned)
    return kiln_errorf(KILN_UNAVAILABLE, "failed to load '%s': %s", name,
                       r->stopping ? "the server is stopping" : "out of memory");
  return failed ? kiln_invalid("failed to load '%s': %s", name, failed->failure) : NULL;
}

static kiln_status *load(void *argument) {
  order *o = argument;
  return kiln_control_load(o->repository, o->name, &o->upload);
}

static kiln_status *unload(void *argument) {
  const order *o = argument;
  kiln_repository *r = o->repository;
  kiln_entry *entry = kiln_catalog_get(r, o->name);
  if (!entry) return NULL;
  if (o->dependents)
    kiln_steps_unload(r, entry);
  else
    kiln_arena_destroy(kiln_entry_unload(r, entry).arena);
  kiln_refresh_due(r);
  return NULL;
}

typedef struct job {
  kiln_repository *repository;
  kiln_status *(*work)(void *);
  void *argument;
  kiln_status *status;
} job;

static void work_in_background(void *argument) {
  job *j = argument;
  kiln_step_back();
  kiln_mutex_lock(&j->repository->control);
  j->status = j->work(j->argument);
  kiln_mutex_unlock(&j->repository->control);
}

/* A thread cannot get its priority back, so each job has one of its own. */
kiln_status *kiln_control_in_background(kiln_repository *r, kiln_status *(*work)(void *),
                                        void *argument) {
  job j = {r, work, argument};
  kiln_thread thread;
  KILN_TRY(kiln_thread_start(&thread, "kiln-load", work_in_background, &j));
  kiln_thread_join(&thread);
  return j.status;
}

kiln_status *kiln_repository_check_mode(const kiln_repository *r) {
  if (r->options.mode == KILN_CONTROL_EXPLICIT || r->options.takes_orders) return NULL;
  return kiln_errorf(KILN_UNAVAILABLE,
                     "explicit model load / unload is not allowed%s; start the server with "
                     "--model-control-mode=explicit",
                     r->options.mode == KILN_CONTROL_POLL ? " if polling is enabled" : "");
}

kiln_status *kiln_repository_load(kiln_repository *r, const char *name,
                                  const kiln_overrides *overrides) {
  KILN_TRY(kiln_repository_check_mode(r));
  if (!kiln_is_model_name(name) && !kiln_catalog_get(r, name))
    return kiln_invalid(
        "failed to load '%.300s': a model's name is that of a folder in a repository, with no '/' "
        "and no leading '.'",
        name);
  order o = {r, name};
  KILN_TRY_IN(kiln_upload_create(overrides, &o.upload), "failed to load '%s'", name);
  kiln_status *status = kiln_control_in_background(r, load, &o);
  kiln_upload_destroy(o.upload);
  return status;
}

kiln_status *kiln_repository_unload(kiln_repository *r, const char *name, bool dependents) {
  KILN_TRY(kiln_repository_check_mode(r));
  return kiln_control_in_background(r, unload, &(order){r, name, .dependents = dependents});
}
