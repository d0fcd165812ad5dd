/* Brings what one model serves in line with its files. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "serve/config/amd/amd.h"
#include "serve/config/config_report.h"
#include "serve/config/labels.h"
#include "serve/config/layout.h"
#include "serve/control/catalog.h"
#include "serve/control/stamp.h"

/* The index remembers this many unloaded versions of a model. */
enum { MOST_UNLOADED = 32 };

typedef struct attempt {
  kiln_repository *repository;
  kiln_entry *entry;
  kiln_config config; /* in the arena of `next` */
  const char *file;   /* if the model is one file, outside a version's folder */
  kiln_listing next;
  bool steps_changed;
  size_t vacancies; /* versions that failed, for which older ones may stand in */
  /* The version at hand. */
  kiln_version_folder folder;
  kiln_held *fresh;
  kiln_verdict verdict;
  bool step_unloaded;
} attempt;

static bool is_polling(const kiln_repository *r) {
  return r->ready && r->options.mode == KILN_CONTROL_POLL;
}

/* Copies the slot, with a reference of its own. */
static void add_slot(kiln_listing *listing, kiln_slot slot) {
  if (slot.held) kiln_arena_defer(listing->arena, kiln_held_release, kiln_held_retain(slot.held));
  if (slot.failure) slot.failure = kiln_arena_printf(listing->arena, "%s", slot.failure);
  KILN_APPEND(listing->arena, listing->slots, listing->count, slot);
}

static void free_status(void *status) { kiln_status_free(status); }

/* Consumes `status`. A failure that only repeats is not logged again, unless a client asked. */
static void add_failure(attempt *a, kiln_slot slot, kiln_status *status) {
  const kiln_entry *entry = a->entry;
  const kiln_code code = kiln_status_code(status);
  if (slot.number >= 0 && !a->file)
    status = kiln_status_wrap(status, "version %" PRId64, slot.number);
  kiln_arena_defer(a->next.arena, free_status, status);
  slot.failure = kiln_status_message(status);
  slot.verdict = a->verdict                   ? a->verdict
                 : code == KILN_UNIMPLEMENTED ? KILN_VERDICT_UNSUPPORTED
                                              : KILN_VERDICT_FAULTY;
  if (code == KILN_UNAVAILABLE || code == KILN_RESOURCE_EXHAUSTED) {
    slot.failed_stamp = 0;
    a->entry->settled = 0;
  }
  add_slot(&a->next, slot);
  const kiln_slot *before = kiln_listing_slot(&entry->listing, slot.number);
  if (entry->insist || !before || !before->failure || strcmp(before->failure, slot.failure) != 0)
    kiln_log(a->config.log, KILN_LOG_ERROR, "model '%s' failed to load: %s", entry->name,
             slot.failure);
}

/* ---- One version ---- */

static kiln_status *load_fresh(void *argument) {
  attempt *a = argument;
  kiln_repository *r = a->repository;
  kiln_held *fresh = a->fresh;
  KILN_TRY(kiln_config_copy(&a->config, fresh->config.arena, &fresh->config));
  KILN_TRY(kiln_served_load(&fresh->config, r->engine, r, &a->folder, &fresh->served, &a->verdict));
  if (r->options.after_load)
    KILN_TRY(r->options.after_load(&fresh->config, &fresh->served, a->folder.path));
  if (!is_polling(r)) return NULL;
  const kiln_held *newest = kiln_listing_newest(&a->entry->listing);
  return kiln_labels_check_whole(&fresh->config, &fresh->served.interface,
                                 newest ? &newest->served.interface : NULL);
}

/* Nothing else watches the files in mode none, so it spares the walk. */
static uint64_t version_stamp(const attempt *a) {
  if (a->repository->options.mode == KILN_CONTROL_NONE) return 1;
  return kiln_stamp_version(&a->config, a->folder.path, a->folder.file) +
         (uint64_t)a->config.completion.batch_size;
}

static kiln_status *load_version(attempt *a, uint64_t stamp) {
  const kiln_entry *blocker;
  kiln_status *status = kiln_steps_check(a->repository, a->entry, &a->config, &blocker);
  const kiln_slot *cause = blocker ? kiln_listing_failure(&blocker->listing) : NULL;
  a->verdict = cause ? cause->verdict : KILN_VERDICT_RUNS;
  a->step_unloaded = blocker && blocker->generation && !cause &&
                     !kiln_listing_newest(&blocker->listing) && !a->entry->insist;
  KILN_TRY(status);

  KILN_TRY(kiln_held_create(a->repository->reaper, &a->fresh));
  a->fresh->stamp = stamp;
  a->entry->loading = a->folder.number;
  status = kiln_arena_guard(a->fresh->config.arena, load_fresh, a);
  if (status) {
    kiln_held_release(a->fresh);
    return status;
  }
  kiln_arena_defer(a->next.arena, kiln_held_release, a->fresh);
  if (version_stamp(a) == stamp) return NULL;
  return kiln_errorf(KILN_UNAVAILABLE, "its files changed while it was loading");
}

static void add_version(attempt *a) {
  const int64_t number = a->folder.number;
  const kiln_slot *found = kiln_listing_slot(&a->entry->listing, number);
  const kiln_slot before = found ? *found : (kiln_slot){number};
  const uint64_t stamp = version_stamp(a);
  const bool same_files = before.held && before.held->stamp == stamp;
  if (same_files && !a->steps_changed) {
    add_slot(&a->next, (kiln_slot){number, before.held});
    return;
  }
  if (before.failed_stamp == stamp && !a->steps_changed && !a->entry->insist) {
    add_slot(&a->next, before);
    a->vacancies += !before.held;
    return;
  }
  kiln_status *status = load_version(a, stamp);
  if (!status) {
    add_slot(&a->next, (kiln_slot){number, a->fresh});
  } else if (a->step_unloaded && found && (same_files || !before.held)) {
    kiln_status_free(status);
    add_slot(&a->next, (kiln_slot){number});
  } else {
    /* An ensemble that no longer fits its steps has nothing to fall back on. */
    kiln_held *fallback = same_files ? NULL : before.held;
    add_failure(a, (kiln_slot){number, fallback, .failed_stamp = stamp}, status);
    a->vacancies += !fallback;
  }
}

/* ---- The model ---- */

static void use_declaration(kiln_config *config, const kiln_declared_model *declared) {
  config->declared = config->standalone = true;
  config->completion = (kiln_completion){.has_batch_size = true, declared->batch_size};
  config->origin = "its settings";
  config->source = (kiln_string){declared->config, strlen(declared->config)};
}

static kiln_status *use_files(const kiln_repository_options *options, kiln_config *config) {
  const Amd__Model *amd;
  KILN_TRY(kiln_config_use_file(config, options->config_name));
  KILN_TRY(kiln_amd_config_read(config, options->amd_first, &amd));
  return amd ? kiln_amd_config_use(config, amd) : NULL;
}

/* Returns the name of its file. */
static const char *use_worker(const kiln_upload *upload, kiln_config *config) {
  char *folder = kiln_arena_printf(config->arena, "%s", upload->worker_file);
  char *slash = strrchr(folder, '/');
  *slash = '\0';
  config->folder = folder;
  config->standalone = config->from_amd = true;
  kiln_config_use_json(config, upload->config);
  config->origin = "its parameters";
  return slash + 1;
}

static kiln_status *use_folder(attempt *a) {
  kiln_repository *r = a->repository;
  const kiln_entry *entry = a->entry;
  kiln_config *config = &a->config;
  const kiln_upload *upload = entry->upload;
  kiln_place place;
  const bool uploaded = upload && upload->folder;
  if (!uploaded) KILN_TRY(kiln_roots_locate(r, entry->name, &place));
  config->folder = kiln_arena_printf(config->arena, "%s", uploaded ? upload->folder : place.folder);
  config->standalone = (entry->chain ? entry->chain : entry)->folder && !uploaded;
  if (config->standalone) a->file = entry->file;
  if (upload)
    kiln_config_use_json(config, upload->config);
  else if (entry->declared)
    use_declaration(config, entry->declared);
  else if (!entry->file)
    KILN_TRY(use_files(&r->options, config));
  return NULL;
}

static kiln_status *read_config(attempt *a) {
  kiln_entry *entry = a->entry;
  kiln_config *config = &a->config;
  if (entry->upload && entry->upload->worker_file)
    a->file = use_worker(entry->upload, config);
  else
    KILN_TRY(use_folder(a));

  const uint64_t hash = kiln_hash(config->source.data, config->source.size, 1);
  KILN_TRY(kiln_config_parse(config, hash != entry->reported));
  entry->reported = hash;
  return NULL;
}

static kiln_status *add_versions(attempt *a) {
  kiln_repository *r = a->repository;
  kiln_entry *entry = a->entry;
  kiln_config *config = &a->config;
  KILN_TRY(read_config(a));
  KILN_TRY(kiln_steps_load(r, entry, config));
  a->next.ensemble = kiln_config_ensemble(config->written);
  a->steps_changed = kiln_steps_generations(r, a->next.ensemble) != entry->step_generations;

  kiln_version_folder *folders = &(kiln_version_folder){1, config->folder, a->file};
  size_t count = 1;
  if (!a->file) KILN_TRY(kiln_layout_versions(config, &folders, &count));
  if (config->from_amd) KILN_TRY(kiln_entry_choose_versions(entry, folders, &count));
  /* A folder laid out for Triton has Triton's clients. */
  config->standalone &= folders->path == config->folder || config->declared;
  for (size_t i = 0; i < count && !r->stopping; i++) {
    a->folder = folders[i];
    add_version(a);
  }
  /* Under this policy, only a removed folder is not chosen, and that is meant. */
  const Kiln__VersionPolicy *policy = config->written->version_policy;
  if (policy && policy->choice_case == KILN__VERSION_POLICY__CHOICE_ALL && a->vacancies < count)
    a->vacancies = 0;
  return NULL;
}

static int compare_slots(const void *a, const void *b) {
  const int64_t x = ((const kiln_slot *)a)->number, y = ((const kiln_slot *)b)->number;
  return (x > y) - (x < y);
}

/* Lists the earlier versions that were not chosen: the highest fill the vacancies, and the rest
 * count as unloaded. */
static kiln_status *add_earlier(void *argument) {
  attempt *a = argument;
  const kiln_listing *earlier = &a->entry->listing;
  size_t unloaded = 0;
  for (size_t i = earlier->count; i--;) {
    const kiln_slot *slot = &earlier->slots[i];
    if (kiln_listing_slot(&a->next, slot->number) || (slot->failure && !slot->held)) continue;
    const bool stands_in = slot->held && a->vacancies;
    a->vacancies -= stands_in;
    if (stands_in || unloaded++ < MOST_UNLOADED)
      add_slot(&a->next, (kiln_slot){slot->number, stands_in ? slot->held : NULL});
  }
  if (a->next.count) qsort(a->next.slots, a->next.count, sizeof(kiln_slot), compare_slots);
  return NULL;
}

static kiln_status *build(void *argument) {
  attempt *a = argument;
  kiln_status *status = add_versions(a);
  if (status) a->vacancies = SIZE_MAX;
  if (a->config.declared && kiln_status_code(status) == KILN_NOT_FOUND) {
    kiln_log(a->config.log, KILN_LOG_WARNING, "model '%s' waits for a version: %s", a->entry->name,
             kiln_status_message(status));
    kiln_status_free(status);
  } else if (status) {
    add_failure(a, (kiln_slot){KILN_NO_VERSION}, status);
  }
  return add_earlier(a);
}

static const kiln_held *held_in(const kiln_listing *listing, int64_t number) {
  const kiln_slot *slot = kiln_listing_slot(listing, number);
  return slot ? slot->held : NULL;
}

/* `listing` becomes the one that it replaces. */
static void publish(kiln_repository *r, kiln_entry *entry, kiln_listing *listing) {
  const kiln_listing *current = &entry->listing;
  kiln_catalog_swap(r, entry, listing);
  for (const kiln_slot *slot = current->slots; slot < current->slots + current->count; slot++) {
    if (!slot->held || slot->held == held_in(listing, slot->number)) continue;
    kiln_served_announce(&slot->held->served, &r->options.log);
    entry->generation++;
  }
  for (const kiln_slot *slot = listing->slots; slot < listing->slots + listing->count; slot++) {
    if (!slot->held || held_in(current, slot->number)) continue;
    kiln_log(&r->options.log, KILN_LOG_INFO, "Model %s, version %s: unloaded", entry->name,
             slot->held->served.version);
    entry->generation++;
  }
}

static kiln_status *show_policy(void *argument) {
  const attempt *a = argument;
  kiln_served *served = &a->fresh->served;
  served->report = kiln_config_with_policy(a->fresh->config.arena, served->report,
                                           a->config.written->version_policy);
  return NULL;
}

/* As in Triton, a version that stays shows the new version policy, and the metrics of one that is
 * replaced go on counting. */
static void hand_over(attempt *a) {
  const bool policy_may_differ =
      a->entry->published != a->entry->reported && !kiln_listing_slot(&a->next, KILN_NO_VERSION);
  for (size_t i = 0; i < a->next.count; i++) {
    const kiln_held *replaced = held_in(&a->entry->listing, a->next.slots[i].number);
    a->fresh = a->next.slots[i].held;
    if (!a->fresh || !replaced) continue;
    if (a->fresh != replaced)
      kiln_statistics_inherit(a->fresh->served.statistics, replaced->served.statistics);
    else if (policy_may_differ)
      kiln_status_free(kiln_arena_guard(a->fresh->config.arena, show_policy, a));
  }
  if (policy_may_differ) a->entry->published = a->entry->reported;
}

void kiln_entry_refresh(kiln_repository *r, kiln_entry *entry) {
  entry->due = false;
  entry->round = r->round;
  entry->settled = entry->seen;
  entry->visiting = true;
  entry->awaited = true;
  attempt a = {r, entry};
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &a.next.arena);
  a.config = (kiln_config){a.next.arena,
                           &r->options.log,
                           entry->name,
                           .context = r->engine->context,
                           .options = r->options.model,
                           .completion = r->options.completion,
                           .in_background = r->ready};
  if (!status && !r->stopping) status = kiln_arena_guard(a.next.arena, build, &a);
  if (status)
    kiln_log(&r->options.log, KILN_LOG_ERROR, "model '%s' failed to load: %s", entry->name,
             kiln_status_message(status));
  entry->abandoned =
      status || r->stopping || (is_polling(r) && kiln_entry_stamp(r, entry) != entry->seen);
  if (entry->abandoned) {
    entry->settled = 0;
  } else {
    hand_over(&a);
    publish(r, entry, &a.next);
    kiln_stages_prune(r, entry);
    entry->step_generations = kiln_steps_generations(r, entry->listing.ensemble);
  }
  entry->loading = KILN_NO_VERSION;
  entry->awaited = false;
  entry->visiting = entry->insist = false;
  kiln_arena_destroy(a.next.arena);
  kiln_status_free(status);
}

kiln_listing kiln_entry_unload(kiln_repository *r, kiln_entry *entry) {
  attempt a = {r, entry};
  /* Without memory, it is still unloaded; only the index forgets its versions. */
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &a.next.arena);
  if (!status) status = kiln_arena_guard(a.next.arena, add_earlier, &a);
  if (status) a.next.count = 0;
  kiln_status_free(status);
  publish(r, entry, &a.next);
  entry->wanted = entry->as_step = false;
  entry->reported = entry->step_generations = 0;
  entry->asked_count = entry->copies = 0;
  kiln_stages_prune(r, entry);
  kiln_upload_destroy(entry->upload);
  entry->upload = NULL;
  return a.next;
}
