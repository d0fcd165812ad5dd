/* The only file that refers to the importers and the cache, so the engine links without them. */
#include <string.h>

#include "base/file.h"
#include "runtime/cache.h"
#include "runtime/claims.h"
#include "runtime/engines.h"
#include "runtime/unread.h"

/* Values that calls, loops and sequences may expand to, beyond one for each byte of the file. */
enum { EXPANSION_ALLOWANCE = 1 << 20 };

static kiln_status *refuse_format(const kiln_import *source) {
  static const char lfs[] = "version https://git-lfs";
  if (source->bytes >= strlen(lfs) && memcmp(source->data, lfs, strlen(lfs)) == 0)
    return kiln_invalid("it is a Git LFS pointer, not the model: run `git lfs pull`");
  kiln_text formats = {0};
  for (const kiln_importer *const *importer = kiln_importers; *importer; importer++)
    kiln_text_printf(&formats, "%s%s", formats.size ? ", " : "", (*importer)->format);
  kiln_status *status = kiln_invalid("%s: expected a model in one of these formats: %s",
                                     source->bytes ? "the format is not recognised" : "it is empty",
                                     kiln_text_string(&formats));
  kiln_text_free(&formats);
  return status;
}

/* A folder stands for the first file in it that an importer knows by name. */
static kiln_status *find_file(void *argument) {
  kiln_import *import = argument;
  if (kiln_file_kind_of(import->path) != KILN_FILE_FOLDER) return NULL;
  for (const kiln_importer *const *importer = kiln_importers; *importer; importer++) {
    for (const char *const *name = (*importer)->folder_files; name && *name; name++) {
      const char *path = kiln_arena_printf(import->scratch, "%s/%s", import->path, *name);
      if (kiln_file_kind_of(path) == KILN_FILE_MISSING) continue;
      import->path = path;
      return NULL;
    }
  }
  return kiln_invalid(
      "it is a folder without saved_model.pb or model.xml; for a model of another kind, "
      "give the path of its file");
}

static kiln_status *read_file(kiln_import *import) {
  KILN_TRY(kiln_file_read(kiln_arena_allocator(import->scratch), import->path, 0, KILN_TO_END,
                          &import->buffer));
  import->data = kiln_buffer_data(import->buffer);
  import->bytes = kiln_buffer_size(import->buffer);
  return NULL;
}

static kiln_status *read_graphs(void *argument) {
  kiln_import *import = argument;
  const kiln_importer *const *importer = kiln_importers;
  while (*importer && !(import->bytes && (*importer)->recognises(import))) importer++;
  if (!*importer) return refuse_format(import);
  import->format = (*importer)->format;
  import->budget = EXPANSION_ALLOWANCE + import->bytes;
  KILN_TRY((*importer)->import(import));
  const char *wanted = import->options->signature, *found = import->graphs->signatures[0];
  if (!wanted || strcmp(wanted, found) == 0) return NULL;
  return kiln_invalid("unknown signature '%s': the model's signature is '%s'", wanted, found);
}

/* Frees the scratch arena before the passes, so that weights go with their last use. */
static kiln_status *import_graphs(kiln_import *import) {
  kiln_status *status = kiln_arena_guard(import->scratch, read_graphs, import);
  kiln_arena_destroy(import->scratch);
  import->scratch = NULL;
  KILN_TRY(status);
  if (import->buffer) kiln_discard_unread(import->buffer, import->graphs);
  KILN_TRY(kiln_run_passes(import->graphs));
  if (import->buffer) kiln_discard_unread(import->buffer, import->graphs);
  return NULL;
}

kiln_status *kiln_blame_source(kiln_status *status, const char *path) {
  if (!status) return NULL;
  return path ? kiln_status_wrap(status, "cannot load '%s'", path)
              : kiln_status_wrap(status, "cannot load the model");
}

/* The cache's copy of the name goes with the graphs, but a plugin's model outlives those. */
static void keep_format(kiln_import *import) {
  for (const kiln_importer *const *importer = kiln_importers; *importer; importer++)
    if (strcmp((*importer)->format, import->format) == 0) import->format = (*importer)->format;
}

/* `path` is as the caller gave it. */
static kiln_status *find_graphs(kiln_cache_entry *entry, kiln_import *import, const char *path) {
  if (kiln_cache_fetch(entry, import)) return NULL;
  if (path) KILN_TRY(read_file(import));
  kiln_status *status = import_graphs(import);
  kiln_buffer_release(import->buffer);
  if (!status) kiln_cache_store(entry, import);
  return kiln_blame_source(status, path);
}

static kiln_status *make_model(kiln_context *context, kiln_import *import, const char *path,
                               kiln_model **out) {
  kiln_cache_entry *entry = kiln_cache_open(context, import);
  kiln_status *status = find_graphs(entry, import, path);
  if (import->format) keep_format(import);
  if (status)
    kiln_graph_destroy(import->graphs);
  else
    status = kiln_blame_source(kiln_model_from_graph(context, import->graphs, import->format,
                                                     KILN_FINISH_PASSES, import->options, out),
                               path);
  kiln_cache_close(entry, *out);
  return status;
}

kiln_status *kiln_load_own(kiln_context *context, kiln_plugin_source *source,
                           const kiln_plugin *operators, kiln_arena *arena, kiln_model **out) {
  *out = NULL;
  kiln_import import = {
      source->path,         source->data,     source->bytes,         .options = source->options,
      .log = &context->log, .scratch = arena, .operators = operators};
  const char *path = source->path;
  if (path) KILN_TRY(kiln_blame_source(kiln_arena_guard(arena, find_file, &import), path));
  KILN_TRY(kiln_arena_create(&context->allocator, &import.scratch));
  kiln_status *status = make_model(context, &import, path, out);
  kiln_arena_destroy(import.scratch);
  source->path = import.path;
  source->format = import.format;
  if (status || !operators || !(status = kiln_offer_nodes(*out, operators))) return status;
  kiln_model_release(*out);
  *out = NULL;
  return status;
}
