/* AMD Inference Server's ways to load and unload: a version at a time, and workers, which are model
 * files under names that the server chooses. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "serve/control/catalog.h"

typedef struct order {
  kiln_repository *repository;
  const char *name;
  int64_t version;
  kiln_upload *upload;
  bool shared;
  const char *endpoint;
} order;

static void withdraw(kiln_repository *r, kiln_entry *entry) {
  kiln_arena_destroy(kiln_entry_unload(r, entry).arena);
  kiln_refresh_due(r);
}

/* ---- Versions ---- */

static bool was_asked(const kiln_entry *entry, int64_t number) {
  for (size_t i = 0; i < entry->asked_count; i++)
    if (entry->asked[i] == number) return true;
  return !entry->asked_count && number == 1;
}

kiln_status *kiln_entry_choose_versions(const kiln_entry *entry, kiln_version_folder *folders,
                                        size_t *count) {
  if (entry->chain) entry = entry->chain;
  size_t kept = 0;
  for (size_t i = 0; i < *count; i++)
    if (was_asked(entry, folders[i].number)) folders[kept++] = folders[i];
  if (!kept && entry->asked_count)
    return kiln_errorf(KILN_NOT_FOUND, "version %" PRId64 " has no folder", entry->asked[0]);
  if (!kept) folders[kept++] = folders[*count - 1];
  *count = kept;
  return NULL;
}

static const kiln_held *held_version(const kiln_entry *entry, int64_t number) {
  const kiln_slot *slot = kiln_listing_slot(&entry->listing, number);
  return slot ? slot->held : NULL;
}

static void ask_for_all_but(kiln_entry *entry, int64_t number) {
  const kiln_listing *listing = &entry->listing;
  entry->asked_count = 0;
  for (size_t i = 0; i < listing->count && entry->asked_count < KILN_MOST_ASKED_VERSIONS; i++)
    if (listing->slots[i].held && listing->slots[i].number != number)
      entry->asked[entry->asked_count++] = listing->slots[i].number;
}

static kiln_status *load_version(void *argument) {
  order *o = argument;
  kiln_repository *r = o->repository;
  const bool named = o->version != KILN_NO_VERSION;
  const int64_t number = named ? o->version : 1;
  if (!kiln_roots_hold(r, o->name)) return kiln_control_load(r, o->name, &o->upload);
  kiln_entry *entry;
  KILN_TRY(kiln_catalog_add(r, o->name, &entry));
  ask_for_all_but(entry, number);
  if (entry->asked_count == KILN_MOST_ASKED_VERSIONS)
    return kiln_invalid("'%s' has %d versions loaded, which is the most; unload one", o->name,
                        KILN_MOST_ASKED_VERSIONS);
  if (named || entry->asked_count) entry->asked[entry->asked_count++] = number;
  kiln_status *status = kiln_control_load(r, o->name, &o->upload);
  if (!named || held_version(entry, number)) return status;
  ask_for_all_but(entry, number);
  if (status) return status;
  return kiln_errorf(KILN_NOT_FOUND,
                     "failed to load '%s': version %" PRId64
                     " has no folder, or its version_policy leaves it out",
                     o->name, number);
}

static kiln_status *unload_version(void *argument) {
  const order *o = argument;
  kiln_entry *entry = kiln_catalog_get(o->repository, o->name);
  const kiln_held *held = entry ? held_version(entry, o->version) : NULL;
  if (!entry || (o->version != KILN_NO_VERSION && !held)) return NULL;
  if (held) ask_for_all_but(entry, o->version);
  if (entry->copies) {
    entry->copies--;
  } else if (!held || !entry->asked_count) {
    withdraw(o->repository, entry);
  } else if (held->config.from_amd) {
    entry->due = true;
    kiln_refresh_due(o->repository);
  } else {
    return kiln_invalid(
        "the version_policy of '%s' chooses its versions; unload it with none named", o->name);
  }
  return NULL;
}

static kiln_status *order_version(kiln_repository *r, const char *name, const char *version,
                                  kiln_status *(*body)(void *)) {
  KILN_TRY(kiln_repository_check_mode(r));
  order o = {r, name, KILN_NO_VERSION};
  if (version && !kiln_version_parse(version, &o.version))
    return kiln_invalid("version '%.40s' of model '%.300s' is not a number", version, name);
  kiln_status *status = kiln_control_in_background(r, body, &o);
  kiln_upload_destroy(o.upload);
  return status;
}

kiln_status *kiln_repository_load_version(kiln_repository *r, const char *name,
                                          const char *version) {
  return order_version(r, name, version, load_version);
}

kiln_status *kiln_repository_unload_version(kiln_repository *r, const char *name,
                                            const char *version) {
  return order_version(r, name, version, unload_version);
}

/* ---- Workers ---- */

static kiln_entry *find_twin(kiln_repository *r, const kiln_upload *upload) {
  kiln_entry *entry;
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++) {
    const kiln_upload *other = entry->upload;
    if (other && other->worker_file && !strcmp(other->worker_file, upload->worker_file) &&
        !strcmp(other->config, upload->config))
      break;
  }
  return entry;
}

static bool is_taken(kiln_repository *r, const char *name) {
  const kiln_entry *entry = kiln_catalog_get(r, name);
  return (entry && entry->wanted) || kiln_roots_hold(r, name);
}

static kiln_status *load_worker(void *argument) {
  order *o = argument;
  kiln_repository *r = o->repository;
  kiln_entry *entry = find_twin(r, o->upload);
  if (entry) {
    entry->copies += !o->shared;
    o->endpoint = entry->name;
    return NULL;
  }
  char name[64];
  snprintf(name, sizeof name, "%s", o->name);
  for (int i = 0; is_taken(r, name); i++) snprintf(name, sizeof name, "%s-%d", o->name, i);
  KILN_TRY(kiln_catalog_add(r, name, &entry));
  o->endpoint = entry->name;
  kiln_status *status = kiln_control_load(r, name, &o->upload);
  if (status) withdraw(r, entry);
  return status;
}

kiln_status *kiln_repository_load_worker(kiln_repository *r, const char *kind,
                                         const kiln_overrides *overrides, bool shared,
                                         const char **endpoint) {
  KILN_TRY(kiln_repository_check_mode(r));
  order o = {r, kind, .shared = shared};
  KILN_TRY(kiln_upload_create(overrides, &o.upload));
  kiln_status *status = kiln_control_in_background(r, load_worker, &o);
  kiln_upload_destroy(o.upload);
  *endpoint = o.endpoint;
  return status;
}
