/* The entries of a repository, and all that may be asked of them without blocking. */
#include "serve/control/catalog.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "serve/config/layout.h"

const kiln_slot *kiln_listing_slot(const kiln_listing *listing, int64_t number) {
  for (size_t i = listing->count; i--;)
    if (listing->slots[i].number == number) return &listing->slots[i];
  return NULL;
}

kiln_held *kiln_listing_newest(const kiln_listing *listing) {
  for (size_t i = listing->count; i--;)
    if (listing->slots[i].held) return listing->slots[i].held;
  return NULL;
}

const kiln_slot *kiln_listing_failure(const kiln_listing *listing) {
  for (size_t i = listing->count; i--;)
    if (listing->slots[i].failure) return &listing->slots[i];
  return NULL;
}

static kiln_entry *entry_named(const kiln_repository *r, const char *name) {
  return kiln_map_get(&r->by_name, name, strlen(name));
}

kiln_entry *kiln_catalog_get(kiln_repository *r, const char *name) {
  kiln_mutex_lock(&r->lock);
  kiln_entry *entry = entry_named(r, name);
  kiln_mutex_unlock(&r->lock);
  return entry;
}

kiln_entry *kiln_catalog_at(kiln_repository *r, size_t index) {
  kiln_mutex_lock(&r->lock);
  kiln_entry *entry = index < r->count ? r->entries[index] : NULL;
  kiln_mutex_unlock(&r->lock);
  return entry;
}

/* A question to the catalog. Its guard lies within the lock, so that unwinding leaves that too. */
typedef struct query {
  kiln_repository *repository;
  kiln_arena *arena;
  const char *name, *version;
  void *answer;
  size_t count;
} query;

static kiln_status *ask(query *q, kiln_status *(*body)(void *)) {
  kiln_mutex_lock(&q->repository->lock);
  kiln_status *status = kiln_arena_guard(q->arena, body, q);
  kiln_mutex_unlock(&q->repository->lock);
  return status;
}

static kiln_status *add(void *argument) {
  query *q = argument;
  kiln_repository *r = q->repository;
  if ((q->answer = entry_named(r, q->name))) return NULL;
  kiln_entry *entry = q->answer = KILN_NEW(r->arena, kiln_entry, 1);
  entry->name = kiln_arena_printf(r->arena, "%s", q->name);
  entry->loading = KILN_NO_VERSION;
  KILN_APPEND(r->arena, r->entries, r->count, entry);
  kiln_map_put(&r->by_name, entry->name, strlen(entry->name), entry);
  return NULL;
}

kiln_status *kiln_catalog_add(kiln_repository *r, const char *name, kiln_entry **out) {
  query q = {r, r->arena, name};
  KILN_TRY(ask(&q, add));
  *out = q.answer;
  return NULL;
}

void kiln_catalog_swap(kiln_repository *r, kiln_entry *entry, kiln_listing *listing) {
  kiln_mutex_lock(&r->lock);
  const kiln_listing replaced = entry->listing;
  entry->listing = *listing;
  r->engine->epoch++;
  kiln_mutex_unlock(&r->lock);
  *listing = replaced;
}

bool kiln_repository_knows(kiln_repository *r, const char *name) {
  return kiln_catalog_get(r, name);
}

void kiln_repository_count(kiln_repository *r, size_t *serving, size_t *failed) {
  *serving = *failed = 0;
  kiln_mutex_lock(&r->lock);
  for (size_t i = 0; i < r->count; i++) {
    if (kiln_listing_newest(&r->entries[i]->listing))
      ++*serving;
    else if (kiln_listing_failure(&r->entries[i]->listing))
      ++*failed;
  }
  kiln_mutex_unlock(&r->lock);
}

/* ---- Lookups ---- */

static const kiln_served *hold(kiln_arena *arena, kiln_held *held) {
  kiln_arena_defer(arena, kiln_held_release, kiln_held_retain(held));
  return &held->served;
}

static kiln_status *unknown_model(const kiln_repository *r, const char *name) {
  enum { MOST_NAMES = 10 };
  kiln_text names = {0};
  size_t listed = 0;
  for (size_t i = 0; i < r->count && listed <= MOST_NAMES; i++) {
    const kiln_entry *entry = r->entries[i];
    if (!kiln_listing_newest(&entry->listing)) continue;
    if (listed++ < MOST_NAMES)
      kiln_text_printf(&names, "%s'%s'", names.size ? ", " : "; the models are ", entry->name);
  }
  kiln_status *status =
      kiln_errorf(KILN_NOT_FOUND, "Request for unknown model: '%.200s' is not found%s%s", name,
                  kiln_text_string(&names), listed > MOST_NAMES ? ", ..." : "");
  kiln_text_free(&names);
  return status;
}

/* Why version `number`, or any at all, is not in service. The wording is Triton's. */
static kiln_status *out_of_service(const kiln_entry *entry, int64_t number) {
  const kiln_listing *listing = &entry->listing;
  const kiln_held *newest = kiln_listing_newest(listing);
  const kiln_slot *slot =
      number < 0 ? kiln_listing_failure(listing) : kiln_listing_slot(listing, number);
  if (!slot && !newest) slot = kiln_listing_slot(listing, KILN_NO_VERSION);
  if (entry->awaited && (!newest || entry->loading == number))
    return kiln_errorf(KILN_UNAVAILABLE, "model '%s' is still loading", entry->name);
  if (slot && slot->failure)
    return kiln_errorf(KILN_UNAVAILABLE, "model '%s' failed to load: %s", entry->name,
                       slot->failure);
  if (slot)
    return kiln_errorf(KILN_UNAVAILABLE,
                       "Request for unknown model: '%s' version %" PRId64 " is not at ready state",
                       entry->name, number);
  if (newest)
    return kiln_errorf(KILN_NOT_FOUND,
                       "Request for unknown model: '%s' version %" PRId64
                       " is not found; the highest is %s",
                       entry->name, number, newest->served.version);
  return kiln_errorf(
      KILN_NOT_FOUND, "Request for unknown model: '%s' %s", entry->name,
      listing->count ? "has no available versions" : "is not found; it is not loaded");
}

/* AMD's server answers with version 1, whichever others are loaded. */
static kiln_held *usual_version(const kiln_listing *listing) {
  kiln_held *newest = kiln_listing_newest(listing);
  const kiln_slot *first = newest && newest->config.from_amd ? kiln_listing_slot(listing, 1) : NULL;
  return first && first->held ? first->held : newest;
}

static kiln_status *find(void *argument) {
  const query *q = argument;
  const kiln_entry *entry = entry_named(q->repository, q->name);
  if (!entry) return unknown_model(q->repository, q->name);
  int64_t number = KILN_NO_VERSION;
  if (q->version && !kiln_version_parse(q->version, &number))
    return kiln_errorf(KILN_NOT_FOUND, "version '%.40s' of model '%s' is not a number", q->version,
                       q->name);
  const kiln_slot *slot = q->version ? kiln_listing_slot(&entry->listing, number) : NULL;
  kiln_held *held = slot ? slot->held : q->version ? NULL : usual_version(&entry->listing);
  if (!held) return out_of_service(entry, number);
  *(const kiln_served **)q->answer = hold(q->arena, held);
  return NULL;
}

kiln_status *kiln_repository_find(kiln_repository *r, kiln_arena *arena, const char *name,
                                  const char *version, const kiln_served **out) {
  *out = NULL;
  return ask(&(query){r, arena, name, version, out}, find);
}

static void list_entry(query *q, const kiln_entry *entry) {
  const kiln_served **found = q->answer;
  for (size_t i = 0; entry && i < entry->listing.count; i++)
    if (entry->listing.slots[i].held)
      KILN_APPEND(q->arena, found, q->count, hold(q->arena, entry->listing.slots[i].held));
  q->answer = found;
}

static kiln_status *list(void *argument) {
  query *q = argument;
  const kiln_repository *r = q->repository;
  if (q->name) list_entry(q, entry_named(r, q->name));
  for (size_t i = 0; !q->name && i < r->count; i++) list_entry(q, r->entries[i]);
  return NULL;
}

kiln_status *kiln_repository_list(kiln_repository *r, kiln_arena *arena, const char *name,
                                  const kiln_served ***out, size_t *count) {
  query q = {r, arena, name};
  kiln_status *status = ask(&q, list);
  *out = q.answer;
  *count = status ? 0 : q.count;
  return status;
}

/* ---- The index ---- */

static void add_row(query *q, int64_t number, const char *state, const char *reason,
                    kiln_verdict verdict) {
  kiln_index_row *rows = q->answer;
  const kiln_index_row row = {q->name,
                              number < 0 ? "" : kiln_arena_printf(q->arena, "%" PRId64, number),
                              state, kiln_arena_printf(q->arena, "%s", reason), verdict};
  KILN_APPEND(q->arena, rows, q->count, row);
  q->answer = rows;
}

static kiln_status *add_rows(void *argument) {
  query *q = argument;
  const kiln_entry *entry = entry_named(q->repository, q->name);
  if (!entry) return NULL;
  const kiln_listing *listing = &entry->listing;
  const int64_t loading = entry->loading;
  for (size_t i = 0; i < listing->count; i++) {
    const kiln_slot *slot = &listing->slots[i];
    if (slot->held)
      add_row(q, slot->number, "READY", "", KILN_VERDICT_RUNS);
    else if (slot->number < 0 ? !kiln_listing_newest(listing) : slot->number != loading)
      add_row(q, slot->number, "UNAVAILABLE", slot->failure ? slot->failure : "unloaded",
              slot->verdict);
  }
  const kiln_slot *reloading = kiln_listing_slot(listing, loading);
  if (loading >= 0 && !(reloading && reloading->held))
    add_row(q, loading, "LOADING", "", KILN_VERDICT_RUNS);
  return NULL;
}

kiln_status *kiln_repository_describe(kiln_repository *r, kiln_arena *arena, const char *name,
                                      kiln_index_row **out, size_t *count) {
  query q = {r, arena, name};
  kiln_status *status = ask(&q, add_rows);
  *out = q.answer;
  *count = q.count;
  return status;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

kiln_status *kiln_repository_index(kiln_repository *r, kiln_arena *arena, bool ready_only,
                                   kiln_index_row **out, size_t *count) {
  /* Even if a root cannot be read, the models in service are worth telling. */
  if (!ready_only) kiln_status_free(kiln_roots_scan(r));
  const char **names = NULL;
  size_t name_count = 0;
  for (const kiln_entry *entry; (entry = kiln_catalog_at(r, name_count));)
    KILN_APPEND(arena, names, name_count, entry->name);
  if (names) qsort(names, name_count, sizeof *names, compare_names);

  query q = {r, arena};
  for (size_t i = 0; i < name_count; i++) {
    const size_t before = q.count;
    q.name = names[i];
    KILN_TRY(ask(&q, add_rows));
    if (q.count == before && !ready_only && kiln_roots_hold(r, q.name))
      add_row(&q, KILN_NO_VERSION, "", "", KILN_VERDICT_RUNS);
  }
  *out = q.answer;
  *count = 0;
  for (size_t i = 0; i < q.count; i++)
    if (!ready_only || !strcmp((*out)[i].state, "READY")) (*out)[(*count)++] = (*out)[i];
  return NULL;
}
