#include "cache/shelf.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/thread.h"
#include "cache/folder.h"

/* Writing waits this long after the last offer, so that it does not hold up the first answer. */
static const uint64_t quiet_ns = 1000000000;

typedef struct bundle {
  kiln_archive *archive;
  const char *name;
  bool was_used, on_small_pages;
} bundle;

typedef struct place {
  kiln_digest label;
  bundle *bundle; /* NULL if this process made the form */
  size_t index;
} place;

typedef struct shelf {
  kiln_shelf hooks;
  const kiln_context *context;
  kiln_digest key;
  const kiln_archive *snapshot;
  pid_t process;

  kiln_mutex lock;
  kiln_arena *arena;
  kiln_map places; /* by label */
  kiln_archive **archives;
  kiln_blob *offers;
  size_t archive_count, offer_count;

  kiln_thread writer;
  kiln_condition closed;
  uint64_t due_ns;
  bool has_writer, is_writing;
} shelf;

static kiln_digest label_of(const shelf *s, const void *constant, const kiln_form_kind *kind) {
  const struct {
    uint64_t offset;
    kiln_form_kind kind;
  } identity = {(uintptr_t)constant - (uintptr_t)s->snapshot->data, *kind};
  return kiln_digest_of(s->snapshot->checksum, &identity, sizeof identity);
}

static void add_place(shelf *s, place p) {
  place *kept = kiln_arena_copy(s->arena, &p, sizeof p);
  kiln_map_put(&s->places, &kept->label, sizeof kept->label, kept);
}

/* ---- Reading ---- */

static void remove_file(const shelf *s, const char *name) {
  int folder;
  kiln_status_free(kiln_cache_folder_open(s->context, false, &folder));
  if (folder < 0) return;
  unlinkat(folder, name, 0);
  close(folder);
}

static kiln_shelved find(kiln_shelf *hooks, const void *constant, const kiln_form_kind *kind) {
  shelf *s = (shelf *)hooks;
  const kiln_digest label = label_of(s, constant, kind);
  kiln_mutex_lock(&s->lock);
  const place *p = kiln_map_get(&s->places, &label, sizeof label);
  bundle *b = p ? p->bundle : NULL;
  if (b && !b->was_used) {
    b->was_used = true;
    b->on_small_pages =
        !kiln_archive_use_huge_pages(b->archive, b->archive->data, b->archive->bytes);
  }
  kiln_mutex_unlock(&s->lock);
  if (b && kiln_archive_is_intact(b->archive, p->index))
    return (kiln_shelved){kiln_archive_blob(b->archive, p->index).data, b->on_small_pages};
  if (b) remove_file(s, b->name);
  return (kiln_shelved){0};
}

static void set_aside(kiln_shelf *hooks, const void *data, size_t bytes) {
  const shelf *s = (shelf *)hooks;
  for (size_t i = 0; i <= s->archive_count; i++) {
    const kiln_archive *archive = i < s->archive_count ? s->archives[i] : s->snapshot;
    if (kiln_archive_holds(archive, data)) kiln_archive_set_aside(archive, data, bytes);
  }
}

/* ---- Writing ---- */

/* Processes that make the same forms choose the same name. */
static void write_forms(const shelf *s, const kiln_blob *forms, size_t count) {
  kiln_digest all = {0};
  for (size_t i = 0; i < count; i++)
    all = (kiln_digest){all.low ^ forms[i].label.low, all.high ^ forms[i].label.high};
  kiln_label suffix = {"-"};
  memcpy(suffix.text + 1, kiln_digest_name(all, ".forms").text, sizeof suffix.text - 1);
  kiln_status *status = kiln_archive_write(s->context, kiln_digest_name(s->key, suffix.text).text,
                                           forms, count, NULL);
  if (status)
    kiln_log(&s->context->log, KILN_LOG_INFO, "Packed weights were not cached: %s",
             kiln_status_message(status));
  kiln_status_free(status);
}

static void write_offers(void *argument) {
  shelf *s = argument;
  kiln_mutex_lock(&s->lock);
  while (s->offer_count) {
    while (kiln_now_ns() < s->due_ns) kiln_condition_wait_until(&s->closed, &s->lock, s->due_ns);
    const kiln_blob *forms = s->offers;
    const size_t count = s->offer_count;
    s->offers = NULL;
    s->offer_count = 0;
    kiln_mutex_unlock(&s->lock);
    write_forms(s, forms, count);
    kiln_mutex_lock(&s->lock);
  }
  s->is_writing = false;
  kiln_mutex_unlock(&s->lock);
}

typedef struct offering {
  shelf *shelf;
  kiln_blob form;
} offering;

static kiln_status *add_offer(void *argument) {
  const offering *o = argument;
  shelf *s = o->shelf;
  const place *known = kiln_map_get(&s->places, &o->form.label, sizeof o->form.label);
  if (known && !known->bundle) return NULL; /* another replica was first */
  add_place(s, (place){o->form.label});
  KILN_APPEND(s->arena, s->offers, s->offer_count, o->form);
  s->due_ns = kiln_now_ns() + quiet_ns;
  if (s->is_writing) return NULL;
  if (s->has_writer) kiln_thread_join(&s->writer);
  kiln_status *status = kiln_thread_start(&s->writer, "kiln-cache", write_offers, s);
  s->has_writer = s->is_writing = !status;
  return status;
}

static void offer(kiln_shelf *hooks, const void *constant, const kiln_form_kind *kind,
                  const void *form) {
  shelf *s = (shelf *)hooks;
  if (!kiln_archive_holds(s->snapshot, constant) || s->process != getpid()) return;
  offering o = {s, {form, kind->bytes, label_of(s, constant, kind)}};
  kiln_mutex_lock(&s->lock);
  kiln_status_free(kiln_arena_guard(s->arena, add_offer, &o));
  kiln_mutex_unlock(&s->lock);
}

/* ---- Opening and closing ---- */

static void close_shelf(kiln_shelf *hooks) {
  shelf *s = (shelf *)hooks;
  if (s->process != getpid()) return; /* a forked child would wait for the writer for ever */
  kiln_mutex_lock(&s->lock);
  s->due_ns = 0;
  kiln_condition_signal(&s->closed);
  kiln_mutex_unlock(&s->lock);
  if (s->has_writer) kiln_thread_join(&s->writer);
  kiln_condition_destroy(&s->closed);
  kiln_mutex_destroy(&s->lock);
  kiln_arena_destroy(s->arena);
}

static void release_archive(void *archive) { kiln_archive_release(archive); }

typedef struct opening {
  shelf *shelf;
  int folder;
} opening;

static kiln_status *open_archives(void *argument) {
  const opening *o = argument;
  shelf *s = o->shelf;
  const kiln_label prefix = kiln_digest_name(s->key, "-");
  char **names;
  size_t count;
  KILN_TRY(kiln_folder_list(s->arena, s->context->weight_cache, &names, &count));
  for (size_t n = 0; n < count; n++) {
    if (strncmp(names[n], prefix.text, strlen(prefix.text)) != 0) continue;
    kiln_archive *archive = kiln_archive_open(o->folder, names[n]);
    if (!archive) continue;
    kiln_arena_defer(s->arena, release_archive, archive);
    KILN_APPEND(s->arena, s->archives, s->archive_count, archive);
    bundle *b = kiln_arena_copy(s->arena, &(bundle){archive, names[n]}, sizeof *b);
    for (size_t i = 0; i < archive->count; i++)
      add_place(s, (place){kiln_archive_blob(archive, i).label, b, i});
  }
  return NULL;
}

kiln_shelf *kiln_shelf_open(const kiln_context *context, kiln_digest key,
                            const kiln_archive *snapshot) {
  kiln_arena *arena;
  kiln_status_free(kiln_arena_create(&context->allocator, &arena));
  shelf *s = arena ? kiln_arena_try_alloc(arena, 1, sizeof *s) : NULL;
  if (!s) {
    kiln_arena_destroy(arena);
    return NULL;
  }
  *s = (shelf){{find, offer, set_aside, close_shelf}, context, key, snapshot, getpid()};
  s->arena = s->places.arena = arena;
  kiln_mutex_init(&s->lock);
  kiln_condition_init(&s->closed);
  opening o = {s};
  kiln_status_free(kiln_cache_folder_open(context, false, &o.folder));
  if (o.folder < 0) return &s->hooks;
  kiln_status_free(kiln_arena_guard(arena, open_archives, &o));
  close(o.folder);
  return &s->hooks;
}
