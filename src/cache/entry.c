/* Finds a model's snapshot by a key that covers all that went into it. Which other files a model
 * has is known only once it has been imported, so their names are kept in a memo, under the key of
 * its main file. */
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "base/cpu.h"
#include "base/log.h"
#include "cache/shelf.h"
#include "cache/snapshot.h"
#include "cache/sources.h"
#include "cache/tables.h"
#include "runtime/model.h"

enum { SMALLEST_MODEL = 16 << 20 };

struct kiln_cache_entry {
  const kiln_context *context;
  kiln_arena *arena;
  kiln_hasher hasher;
  kiln_label outcome;

  const char *path, *file_name; /* both NULL for a model in memory */
  kiln_digest contents, main_key, key;
  kiln_map seen;
  kiln_text names;   /* of the other files, each with its terminator */
  kiln_text digests; /* of those, from before they were imported */

  kiln_log_sink listener;
  kiln_text log; /* for each line its level, its text and a terminator */
  kiln_archive *snapshot;
};

/* ---- Keys ---- */

#define MIX(key, field) mix(key, &(field), sizeof(field))

static void mix(kiln_digest *key, const void *data, size_t bytes) {
  const kiln_digest both[] = {*key, kiln_digest_of(key->low, data, bytes)};
  *key = kiln_digest_of(key->high, both, sizeof both);
}

static void mix_name(kiln_digest *key, const char *name) {
  mix(key, name, name ? strlen(name) + 1 : 0);
}

static void mix_names(kiln_digest *key, const char *const *names, size_t count) {
  MIX(key, count);
  for (size_t i = 0; i < count; i++) mix_name(key, names[i]);
}

static void mix_options(kiln_digest *key, const kiln_model_options *options) {
  _Static_assert(sizeof *options == 112, "if a new option shapes the graph, mix it in");
  mix_name(key, options->signature);
  mix_name(key, options->tags);
  mix_names(key, options->optional_inputs, options->optional_input_count);
  mix_names(key, options->outputs, options->output_count);
  for (size_t i = 0; i < options->input_count; i++) {
    const kiln_tensor_info *hint = &options->inputs[i];
    mix_name(key, hint->name);
    MIX(key, hint->type);
    MIX(key, hint->rank);
    for (int axis = 0; axis < hint->rank; axis++) {
      MIX(key, hint->shape[axis]);
      mix_name(key, hint->dim_names[axis]);
    }
  }
}

static kiln_digest main_key(const kiln_cache_entry *e, const kiln_model_options *options) {
  kiln_digest key = e->contents;
  const kiln_string build = kiln_build_id();
  const kiln_cpu *cpu = kiln_cpu_info();
  mix(&key, build.data, build.size);
  mix_name(&key, kiln_context_isa(e->context));
  mix_name(&key, cpu->name);
  MIX(&key, cpu->features);
  MIX(&key, cpu->l1_bytes);
  MIX(&key, cpu->l2_bytes);
  mix_options(&key, options);
  return key;
}

/* OpenVINO finds its weights by the main file's name. */
static kiln_label list_name(const kiln_cache_entry *e) {
  kiln_digest key = e->main_key;
  mix_name(&key, e->file_name);
  return kiln_digest_name(key, ".files");
}

static void add_digest(kiln_cache_entry *e, const char *name, kiln_text *digests) {
  kiln_text path = {0};
  kiln_text_printf(&path, "%.*s%s", (int)(e->file_name - e->path), e->path, name);
  const kiln_digest digest = kiln_hasher_file(&e->hasher, kiln_text_string(&path));
  kiln_text_append(digests, &digest, sizeof digest);
  e->hasher.failed |= path.failed || digests->failed;
  kiln_text_free(&path);
}

static kiln_digest key_with(const kiln_cache_entry *e, const kiln_text *digests) {
  kiln_digest key = e->main_key;
  mix(&key, digests->data, digests->size);
  return key;
}

/* With the other files as they are now. */
static kiln_digest current_key(kiln_cache_entry *e, const kiln_text *names) {
  const size_t counted = e->hasher.bytes;
  kiln_text digests = {0};
  e->hasher.bytes = 0;
  for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1)
    add_digest(e, names->data + at, &digests);
  e->hasher.bytes = counted;
  const kiln_digest key = key_with(e, &digests);
  kiln_text_free(&digests);
  return key;
}

/* ---- Listening to the import ---- */

typedef struct naming {
  kiln_cache_entry *entry;
  const char *name;
} naming;

static kiln_status *add_file(void *argument) {
  const naming *n = argument;
  kiln_cache_entry *e = n->entry;
  const size_t bytes = strlen(n->name) + 1;
  if (kiln_map_get(&e->seen, n->name, bytes)) return NULL;
  kiln_map_put(&e->seen, kiln_arena_copy(e->arena, n->name, bytes), bytes, e);
  kiln_text_append(&e->names, n->name, bytes);
  add_digest(e, n->name, &e->digests);
  return NULL;
}

static void depend(void *entry, const char *name) {
  kiln_cache_entry *e = entry;
  kiln_status *status = kiln_arena_guard(e->arena, add_file, &(naming){e, name});
  e->hasher.failed |= status || e->names.failed;
  kiln_status_free(status);
}

static void overhear(void *entry, kiln_log_level level, const char *line) {
  kiln_cache_entry *e = entry;
  kiln_text_append(&e->log, &(char){(char)level}, 1);
  kiln_text_append(&e->log, line, strlen(line) + 1);
  kiln_log(&e->context->log, level, "%s", line);
}

static void repeat_log(const kiln_cache_entry *e) {
  const kiln_blob log = kiln_archive_blob(e->snapshot, KILN_BLOB_LOG);
  for (const char *at = log.data, *end = at + log.bytes; at < end; at += strlen(at + 1) + 2)
    kiln_log(&e->context->log, (kiln_log_level)*at, "%s", at + 1);
}

kiln_cache_entry *kiln_cache_open(const kiln_context *context, kiln_import *import) {
  if (!*context->weight_cache) return NULL;
  kiln_arena *arena;
  kiln_status_free(kiln_arena_create(&context->allocator, &arena));
  const size_t path_bytes = import->path ? strlen(import->path) + 1 : 0;
  kiln_cache_entry *e = arena ? kiln_arena_try_alloc(arena, 1, sizeof *e + path_bytes) : NULL;
  if (!e) {
    kiln_arena_destroy(arena);
    return NULL;
  }
  *e = (kiln_cache_entry){context, arena, kiln_hasher_open(context), .seen = {arena},
                          .listener = {overhear, e}};
  if (import->path) {
    e->path = memcpy(e + 1, import->path, path_bytes);
    e->file_name = strrchr(e->path, '/') ? strrchr(e->path, '/') + 1 : e->path;
    e->contents = kiln_hasher_file(&e->hasher, e->path);
  } else {
    e->hasher.bytes = import->bytes;
    if (import->bytes) e->contents = kiln_digest_of(e->hasher.seed, import->data, import->bytes);
  }
  e->main_key = main_key(e, import->options);
  import->log = &e->listener;
  import->depend = depend;
  import->user = e;
  return e;
}

/* ---- Fetching and storing ---- */

/* The snapshot's graphs take the place of any that the import has. */
static kiln_status *adopt(kiln_cache_entry *e, kiln_import *import) {
  kiln_graph *graphs;
  kiln_status *status = kiln_snapshot_read(&e->context->allocator, e->snapshot, &graphs);
  kiln_archive_release(e->snapshot); /* the graphs hold it */
  if (status) {
    e->snapshot = NULL;
    return status;
  }
  kiln_graph_destroy(import->graphs);
  import->graphs = graphs;
  kiln_status_free(kiln_copy_tables(e->snapshot, graphs));
  import->format = kiln_archive_blob(e->snapshot, KILN_BLOB_FORMAT).data;
  return NULL;
}

/* All is checked now, while the model's own files can still stand in. */
static kiln_archive *open_snapshot(const kiln_cache_entry *e) {
  kiln_archive *archive =
      kiln_archive_open(e->hasher.folder, kiln_digest_name(e->key, ".model").text);
  for (size_t i = 0; archive && i < archive->count; i++) {
    if (!kiln_archive_is_intact(archive, i)) {
      kiln_archive_release(archive);
      return NULL;
    }
    const kiln_blob blob = kiln_archive_blob(archive, i);
    kiln_archive_set_aside(archive, blob.data, blob.bytes);
  }
  return archive;
}

bool kiln_cache_fetch(kiln_cache_entry *e, kiln_import *import) {
  if (!e || e->hasher.is_new || e->hasher.failed) return false;
  kiln_text names = {0};
  if (e->path) kiln_memo_read(e->hasher.folder, list_name(e).text, &names);
  e->key = current_key(e, &names);
  kiln_text_free(&names);
  if (e->hasher.failed || !(e->snapshot = open_snapshot(e))) return false;
  kiln_status_free(adopt(e, import));
  if (!e->snapshot) return false;
  e->outcome = (kiln_label){"hit"};
  repeat_log(e);
  return true;
}

static bool same(kiln_digest a, kiln_digest b) { return a.low == b.low && a.high == b.high; }

static kiln_status *store(kiln_cache_entry *e, kiln_import *import) {
  if (e->hasher.bytes < SMALLEST_MODEL) return kiln_invalid("the model is small");
  if (e->hasher.bytes > e->context->weight_cache_bytes)
    return kiln_invalid("the model is larger than the limit of %zu bytes",
                        e->context->weight_cache_bytes);
  if (import->has_custom_operators) return kiln_invalid("the model has a custom operator");
  if (!kiln_build_id().size) return kiln_invalid("Kiln was linked without a build ID");
  KILN_TRY(kiln_hasher_persist(&e->hasher));
  e->key = key_with(e, &e->digests);
  e->hasher.bytes = 0;
  if (!same(e->key, current_key(e, &e->names)) ||
      (e->path && !same(e->contents, kiln_hasher_file(&e->hasher, e->path))) || e->hasher.failed)
    return kiln_invalid("the model's files changed, or could not be read again");
  if (e->log.failed) return kiln_out_of_memory();

  const kiln_blob format = {import->format, strlen(import->format) + 1};
  KILN_TRY(kiln_snapshot_write(e->context, kiln_digest_name(e->key, ".model").text, import->graphs,
                               format, (kiln_blob){e->log.data, e->log.size}, &e->snapshot));
  if (e->names.size) kiln_memo_write(e->context, list_name(e).text, e->names.data, e->names.size);
  KILN_TRY(adopt(e, import));
  malloc_trim(0); /* the smaller weights were on the heap */
  return NULL;
}

void kiln_cache_store(kiln_cache_entry *e, kiln_import *import) {
  if (!e) return;
  kiln_status *status = store(e, import);
  snprintf(e->outcome.text, sizeof e->outcome.text, "%s%s", status ? "not used: " : "stored",
           status ? kiln_status_message(status) : "");
  kiln_status_free(status);
}

static kiln_label answer_name(const kiln_cache_entry *e, const char *question) {
  kiln_digest key = e->main_key;
  mix_name(&key, question);
  return kiln_digest_name(key, ".answer");
}

kiln_label kiln_cache_recall(kiln_cache_entry *e, const char *question) {
  kiln_label answer = {""};
  if (!e || e->hasher.is_new || e->hasher.failed) return answer;
  kiln_text text = {0};
  kiln_memo_read(e->hasher.folder, answer_name(e, question).text, &text);
  snprintf(answer.text, sizeof answer.text, "%s", kiln_text_string(&text));
  kiln_text_free(&text);
  return answer;
}

void kiln_cache_remember(kiln_cache_entry *e, const char *question, const char *answer) {
  if (!e || e->hasher.failed) return;
  kiln_status *status = kiln_hasher_persist(&e->hasher);
  if (!status) kiln_memo_write(e->context, answer_name(e, question).text, answer, strlen(answer));
  kiln_status_free(status);
}

void kiln_cache_close(kiln_cache_entry *e, kiln_model *model) {
  if (!e) return;
  for (; model; model = model->next) {
    model->cache_outcome = e->outcome;
    if (e->snapshot) kiln_model_set_shelf(model, kiln_shelf_open(e->context, e->key, e->snapshot));
  }
  kiln_hasher_close(&e->hasher);
  kiln_text_free(&e->names);
  kiln_text_free(&e->digests);
  kiln_text_free(&e->log);
  kiln_arena_destroy(e->arena);
}
