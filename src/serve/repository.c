#include "serve/repository.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "serve/config_text.h"
#include "serve/layout.h"

typedef struct failure {
  int64_t version; /* -1 for the model as a whole */
  const char *reason;
} failure;

typedef struct entry {
  kiln_repository *repository;
  kiln_config config;
  const char *file;    /* of a model that was given as a file */
  const char *twin;    /* the folder of another model with this name */
  atomic_bool settled; /* loading is over, so the rest may be read */
  kiln_served *versions;
  size_t version_count;
  failure *failures;
  size_t failure_count;
} entry;

struct kiln_repository {
  kiln_arena *arena;
  kiln_engine *engine;
  kiln_model_options options;
  kiln_log_sink log;
  kiln_map by_name;
  entry **entries;
  size_t count;
  atomic_bool stopping, ready;
};

kiln_status *kiln_repository_create(kiln_arena *arena, kiln_engine *engine,
                                    const kiln_repository_options *options, kiln_repository **out) {
  *out = KILN_NEW(arena, kiln_repository, 1);
  **out = (kiln_repository){arena, engine, options->model, options->log, {.arena = arena}};
  return NULL;
}

static void destroy_entry(void *e) { kiln_arena_destroy(((entry *)e)->config.arena); }

static kiln_status *add(kiln_repository *r, const char *name, const char *folder, const char *file,
                        bool standalone) {
  entry *e = kiln_map_get(&r->by_name, name, strlen(name));
  if (e) {
    e->twin = folder;
    return NULL;
  }
  e = KILN_NEW(r->arena, entry, 1);
  *e = (entry){r, {NULL, &r->log, name, folder, standalone, r->options}, file};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &e->config.arena));
  kiln_arena_defer(r->arena, destroy_entry, e);
  kiln_map_put(&r->by_name, name, strlen(name), e);
  KILN_APPEND(r->arena, r->entries, r->count, e);
  return NULL;
}

kiln_status *kiln_repository_add_root(kiln_repository *r, const char *root) {
  if (strstr(root, "://"))
    return kiln_unsupported("'%s' is not a local folder; copy or mount the repository", root);
  if (kiln_file_kind_of(root) == KILN_FILE_REGULAR)
    return kiln_invalid("'%s' is a file, not a repository; run: kiln serve %s", root, root);
  char **names;
  size_t count, models = 0;
  KILN_TRY(kiln_folder_list(r->arena, root, &names, &count));
  for (size_t i = 0; i < count; i++) {
    const char *path = kiln_arena_printf(r->arena, "%s/%s", root, names[i]);
    if (*names[i] == '.' || kiln_file_kind_of(path) != KILN_FILE_FOLDER) continue;
    if (kiln_version_parse(names[i], &(int64_t){0}) &&
        kiln_file_kind_of(kiln_arena_printf(r->arena, "%s/model.onnx", path)))
      kiln_log(&r->log, KILN_LOG_WARNING,
               "'%s' looks like one model's folder; to serve that, run: kiln serve %s", root, root);
    KILN_TRY(add(r, names[i], path, NULL, false));
    models++;
  }
  if (!models)
    kiln_log(&r->log, KILN_LOG_WARNING,
             "'%s' holds no model; one belongs in '%s/NAME/1/model.onnx'", root, root);
  return NULL;
}

kiln_status *kiln_repository_add_model(kiln_repository *r, const char *path) {
  const kiln_file_kind kind = kiln_file_kind_of(path);
  if (!kind) return kiln_errorf(KILN_NOT_FOUND, "there is no file or folder '%s'", path);
  kiln_text text = {0};
  kiln_served_name(path, &text);
  char *kept = kiln_arena_try_alloc(r->arena, text.size + 1, 1);
  if (kept) memcpy(kept, kiln_text_string(&text), text.size);
  kiln_text_free(&text);
  if (!kept) return kiln_out_of_memory();

  char *folder = kiln_arena_printf(r->arena, "%s%s", strchr(path, '/') ? "" : "./", path);
  if (kind == KILN_FILE_FOLDER) return add(r, kept, folder, NULL, true);
  char *slash = strrchr(folder, '/');
  *slash = '\0';
  return add(r, kept, folder, slash + 1, true);
}

/* Consumes `status`. */
static void record_failure(entry *e, int64_t version, kiln_status *status) {
  if (version >= 0 && !e->file) status = kiln_status_wrap(status, "version %" PRId64, version);
  const char *message = kiln_status_message(status);
  kiln_log(e->config.log, KILN_LOG_ERROR, "model '%s' failed to load: %s", e->config.name, message);
  char *reason = kiln_arena_try_alloc(e->config.arena, strlen(message) + 1, 1);
  if (reason && e->failures)
    e->failures[e->failure_count++] =
        (failure){version, memcpy(reason, message, strlen(message) + 1)};
  kiln_status_free(status);
}

static kiln_status *load_entry(void *argument) {
  entry *e = argument;
  kiln_config *config = &e->config;
  e->failures = KILN_NEW(config->arena, failure, 1);
  if (e->twin)
    return kiln_invalid("'%s' and '%s' both give that name; rename one", config->folder, e->twin);
  const char *path = kiln_arena_printf(config->arena, "%s/config.pbtxt", config->folder);
  KILN_TRY(kiln_config_read(config, !e->file && kiln_file_kind_of(path)));

  kiln_version_folder *folders = &(kiln_version_folder){1, config->folder};
  size_t count = 1;
  if (!e->file) KILN_TRY(kiln_layout_versions(config, &folders, &count));
  /* A folder laid out for Triton has Triton's clients. */
  config->standalone = folders->path == config->folder;
  e->versions = KILN_NEW(config->arena, kiln_served, count);
  e->failures = KILN_NEW(config->arena, failure, count + 1);
  for (size_t i = 0; i < count && !e->repository->stopping; i++) {
    kiln_status *status =
        kiln_served_load(config, e->repository->engine, folders[i].number, folders[i].path,
                         e->file, &e->versions[e->version_count]);
    if (status)
      record_failure(e, folders[i].number, status);
    else
      e->version_count++;
  }
  return NULL;
}

bool kiln_repository_start(kiln_repository *r) {
  bool whole = true;
  for (size_t i = 0; i < r->count && !r->stopping; i++) {
    entry *e = r->entries[i];
    kiln_status *status = kiln_arena_guard(e->config.arena, load_entry, e);
    if (status) record_failure(e, -1, status);
    e->settled = true;
    whole &= !e->failure_count;
  }
  r->ready = !r->stopping;
  return whole;
}

void kiln_repository_stop_loading(kiln_repository *r) { r->stopping = true; }

bool kiln_repository_is_ready(kiln_repository *r) { return r->ready; }

void kiln_repository_count(kiln_repository *r, size_t *serving, size_t *failed) {
  *serving = *failed = 0;
  for (size_t i = 0; i < r->count; i++)
    if (r->entries[i]->settled) ++*(r->entries[i]->version_count ? serving : failed);
}

static kiln_status *unknown_model(const kiln_repository *r, const char *name) {
  enum { MOST_NAMES = 10 };
  kiln_text names = {0};
  for (size_t i = 0; i < KILN_MIN(r->count, MOST_NAMES); i++)
    kiln_text_printf(&names, "%s'%s'", i ? ", " : "; the models are ", r->entries[i]->config.name);
  kiln_status *status =
      kiln_errorf(KILN_NOT_FOUND, "Request for unknown model: '%.200s' is not found%s%s", name,
                  kiln_text_string(&names), r->count > MOST_NAMES ? ", ..." : "");
  kiln_text_free(&names);
  return status;
}

kiln_status *kiln_repository_find(kiln_repository *r, kiln_arena *arena, const char *name,
                                  const char *version, const kiln_served **out) {
  (void)arena;
  const entry *e = kiln_map_get(&r->by_name, name, strlen(name));
  if (!e) return unknown_model(r, name);
  if (!e->settled) return kiln_errorf(KILN_UNAVAILABLE, "model '%s' is still loading", name);
  int64_t number = 0;
  if (version && !kiln_version_parse(version, &number))
    return kiln_errorf(KILN_NOT_FOUND, "version '%.40s' of model '%s' is not a number", version,
                       name);

  *out = NULL;
  for (size_t i = 0; i < e->version_count; i++)
    if (!version || e->versions[i].number == number) *out = &e->versions[i];
  if (*out) return NULL;
  for (size_t i = e->failure_count; i--;)
    if (!version || e->failures[i].version < 0 || e->failures[i].version == number)
      return kiln_errorf(KILN_UNAVAILABLE, "model '%s' failed to load: %s", name,
                         e->failures[i].reason);
  if (!e->versions || !e->version_count)
    return kiln_errorf(KILN_UNAVAILABLE, "model '%s' is not loaded", name);
  return kiln_errorf(KILN_NOT_FOUND,
                     "Request for unknown model: '%s' version %s is not found; the highest is %s",
                     name, version, e->versions[e->version_count - 1].version);
}

kiln_status *kiln_repository_list(kiln_repository *r, kiln_arena *arena, const char *name,
                                  const kiln_served ***out, size_t *count) {
  size_t room = *count = 0;
  for (size_t i = 0; i < r->count; i++)
    if (r->entries[i]->settled) room += r->entries[i]->version_count;
  if (!(*out = kiln_arena_try_alloc(arena, room, sizeof **out))) return kiln_out_of_memory();
  for (size_t i = 0; i < r->count; i++) {
    const entry *e = r->entries[i];
    if (!e->settled || (name && strcmp(name, e->config.name) != 0)) continue;
    for (size_t v = 0; v < e->version_count && *count < room; v++)
      (*out)[(*count)++] = &e->versions[v];
  }
  return NULL;
}

bool kiln_repository_knows(kiln_repository *r, const char *name) {
  return kiln_map_get(&r->by_name, name, strlen(name));
}

kiln_status *kiln_repository_index(kiln_repository *r, kiln_arena *arena, bool ready_only,
                                   kiln_index_row **out, size_t *count) {
  (void)ready_only;
  const kiln_served **all;
  KILN_TRY(kiln_repository_list(r, arena, NULL, &all, count));
  *out = KILN_NEW(arena, kiln_index_row, *count);
  for (size_t i = 0; i < *count; i++)
    (*out)[i] = (kiln_index_row){all[i]->name, all[i]->version, "READY", ""};
  return NULL;
}

kiln_status *kiln_repository_load(kiln_repository *r, const char *name,
                                  const kiln_overrides *overrides) {
  return kiln_repository_unload(r, name, overrides);
}

kiln_status *kiln_repository_unload(kiln_repository *r, const char *name, bool dependents) {
  (void)r, (void)name, (void)dependents;
  return kiln_errorf(KILN_UNAVAILABLE, "explicit model load / unload is not allowed");
}
