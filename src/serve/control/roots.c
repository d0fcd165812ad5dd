/* Where a repository's models lie. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "serve/config/amd/amd.h"
#include "serve/config/backend.h"
#include "serve/config/config_text.h"
#include "serve/config/layout.h"
#include "serve/control/catalog.h"

enum { LONGEST_NAME = 255 };

bool kiln_is_model_name(const char *name) {
  return *name && *name != '.' && !strchr(name, '/') && strlen(name) <= LONGEST_NAME;
}

static bool is_in_root(const char *root, const char *name, kiln_place *out) {
  const int size = snprintf(out->folder, sizeof out->folder, "%s/%s", root, name);
  return kiln_is_model_name(name) && strcmp(name, "lost+found") != 0 &&
         size < (int)sizeof out->folder && kiln_file_kind_of(out->folder) == KILN_FILE_FOLDER;
}

kiln_status *kiln_roots_locate(kiln_repository *r, const char *name, kiln_place *out) {
  const kiln_entry *entry = kiln_catalog_get(r, name);
  kiln_mutex_lock(&r->lock);
  const char *given = !entry ? NULL : entry->declared ? entry->declared->folder : entry->folder;
  bool found = given;
  if (found) snprintf(out->folder, sizeof out->folder, "%s", given);
  kiln_mutex_unlock(&r->lock);
  for (size_t i = 0; i < r->root_count; i++) {
    kiln_place place;
    if (!is_in_root(r->roots[i], name, &place)) continue;
    if (found)
      return kiln_invalid("'%s' and '%s' both give that name; rename one", out->folder,
                          place.folder);
    *out = place;
    found = true;
  }
  const char *separator = entry && !found ? strchr(name, KILN_STAGE_SEPARATOR) : NULL;
  if (separator) {
    char chain[LONGEST_NAME + 1];
    snprintf(chain, sizeof chain, "%.*s", (int)(separator - name), name);
    return kiln_roots_locate(r, chain, out);
  }
  return found ? NULL : kiln_errorf(KILN_NOT_FOUND, "no repository has a folder of that name");
}

bool kiln_roots_hold(kiln_repository *r, const char *name) {
  kiln_place place;
  kiln_status *status = kiln_roots_locate(r, name, &place);
  const bool held = kiln_status_code(status) != KILN_NOT_FOUND;
  kiln_status_free(status);
  return held;
}

static bool holds_model_file(const char *folder) {
  const char *file;
  for (size_t i = 0; (file = kiln_backend_file(i)); i++) {
    char path[sizeof(kiln_place) + LONGEST_NAME];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    if (kiln_file_kind_of(path)) return true;
  }
  return false;
}

static kiln_status *scan_root(kiln_repository *r, const char *root, bool at_start) {
  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &arena));
  char **names;
  size_t count, models = 0;
  bool has_versions = false;
  kiln_status *status = kiln_folder_list(arena, root, &names, &count);
  for (size_t i = 0; !status && i < count; i++) {
    kiln_place place;
    if (!is_in_root(root, names[i], &place)) continue;
    kiln_entry *entry;
    status = kiln_catalog_add(r, names[i], &entry);
    if (status || !at_start) continue;
    entry->awaited = r->options.mode != KILN_CONTROL_EXPLICIT;
    has_versions |= kiln_version_parse(names[i], &(int64_t){0}) && holds_model_file(place.folder);
    models++;
  }
  kiln_arena_destroy(arena);
  if (status || !at_start) return status;
  if (has_versions)
    kiln_log(&r->options.log, KILN_LOG_WARNING,
             "'%s' looks like one model's folder; to serve that, run: kiln serve %s", root, root);
  if (!models && r->options.mode == KILN_CONTROL_NONE)
    kiln_log(&r->options.log, KILN_LOG_WARNING,
             "'%s' holds no model; one belongs in '%s/NAME/1/model.onnx'", root, root);
  return NULL;
}

kiln_status *kiln_roots_scan(kiln_repository *r) {
  for (size_t i = 0; i < r->root_count; i++) KILN_TRY(scan_root(r, r->roots[i], false));
  return NULL;
}

kiln_status *kiln_repository_add_root(kiln_repository *r, const char *root) {
  if (strstr(root, "://"))
    return kiln_unsupported(
        "'%s' is unsupported, since Kiln reads only local folders; copy the repository to one, as "
        "with 'aws s3 sync' or 'gcloud storage rsync', or mount the bucket",
        root);
  if (kiln_file_kind_of(root) == KILN_FILE_REGULAR)
    return kiln_invalid("'%s' is a file, not a repository; run: kiln serve %s", root, root);
  char *kept = kiln_arena_printf(r->owner, "%s", root);
  for (size_t size = strlen(kept); size > 1 && kept[size - 1] == '/';) kept[--size] = '\0';
  for (size_t i = 0; i < r->root_count; i++)
    if (!strcmp(r->roots[i], kept)) return NULL;
  KILN_APPEND(r->owner, r->roots, r->root_count, kept);
  return scan_root(r, kept, true);
}

kiln_status *kiln_repository_add_model(kiln_repository *r, const char *path) {
  const kiln_file_kind kind = kiln_file_kind_of(path);
  if (!kind) return kiln_errorf(KILN_NOT_FOUND, "there is no file or folder '%s'", path);
  kiln_text name = {0};
  kiln_served_name(path, &name);
  kiln_entry *entry;
  kiln_status *status =
      name.failed ? kiln_out_of_memory() : kiln_catalog_add(r, kiln_text_string(&name), &entry);
  kiln_text_free(&name);
  KILN_TRY(status);

  char *folder = kiln_arena_printf(r->owner, "%s%s", strchr(path, '/') ? "" : "./", path);
  entry->folder = folder;
  entry->awaited = true;
  if (kind == KILN_FILE_FOLDER) return NULL;
  char *slash = strrchr(folder, '/');
  *slash = '\0';
  entry->file = slash + 1;
  return NULL;
}
