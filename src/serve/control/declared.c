/* Models that are declared by name and folder, as TensorFlow Serving's are. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "serve/control/catalog.h"

static bool load_alike(const kiln_declared_model *a, const kiln_declared_model *b) {
  return a && b && !strcmp(a->folder, b->folder) && !strcmp(a->config, b->config) &&
         a->batch_size == b->batch_size;
}

static const kiln_version_label *label_of(const kiln_declared_model *model, const char *name) {
  for (size_t i = 0; model && i < model->label_count; i++)
    if (!strcmp(model->labels[i].name, name)) return &model->labels[i];
  return NULL;
}

bool kiln_repository_label(kiln_repository *r, const char *name, const char *label,
                           int64_t *version) {
  const kiln_entry *entry = kiln_catalog_get(r, name);
  kiln_mutex_lock(&r->lock);
  const kiln_version_label *found = label_of(entry ? entry->declared : NULL, label);
  if (found) *version = found->version;
  kiln_mutex_unlock(&r->lock);
  return found;
}

/* A label that clients may be using never moves to a version that cannot answer them. */
static kiln_status *check_labels(const kiln_entry *entry, const kiln_declared_model *model,
                                 bool ahead) {
  for (const kiln_version_label *label = model->labels; label < model->labels + model->label_count;
       label++) {
    const kiln_version_label *before = label_of(entry ? entry->declared : NULL, label->name);
    const kiln_slot *slot = entry ? kiln_listing_slot(&entry->listing, label->version) : NULL;
    if ((slot && slot->held) || (before ? before->version == label->version : ahead)) continue;
    return kiln_errorf(KILN_FAILED_PRECONDITION,
                       "Request to assign label to version %" PRId64
                       " of model %s, which is not currently available for inference; load the "
                       "version before giving it label '%s'%s",
                       label->version, model->name, label->name,
                       before ? "" : ", or pass --allow_version_labels_for_unavailable_models");
  }
  return NULL;
}

typedef struct order {
  kiln_repository *repository;
  const kiln_declaration *declaration;
  kiln_arena *arena; /* for the copies; then that of the copies that they replace */
  kiln_map copies;   /* by name */
} order;

static kiln_declared_model *copy_model(kiln_arena *arena, const kiln_declared_model *model) {
  kiln_version_label *labels = KILN_NEW(arena, kiln_version_label, model->label_count);
  for (size_t i = 0; i < model->label_count; i++)
    labels[i] = (kiln_version_label){kiln_arena_printf(arena, "%s", model->labels[i].name),
                                     model->labels[i].version};
  kiln_declared_model *copy = kiln_arena_copy(arena, model, sizeof *model);
  copy->name = kiln_arena_printf(arena, "%s", model->name);
  copy->folder = kiln_arena_printf(arena, "%s", model->folder);
  copy->config = kiln_arena_printf(arena, "%s", model->config);
  copy->labels = labels;
  return copy;
}

static kiln_status *prepare(void *argument) {
  order *o = argument;
  kiln_repository *r = o->repository;
  const kiln_declaration *d = o->declaration;
  o->copies.arena = o->arena;
  for (const kiln_declared_model *model = d->models; model < d->models + d->count; model++) {
    const kiln_entry *entry = kiln_catalog_get(r, model->name);
    if (kiln_map_get(&o->copies, model->name, strlen(model->name)))
      return kiln_invalid("Illegal to list model %s multiple times in config list", model->name);
    if (!(entry && entry->declared) && kiln_roots_hold(r, model->name))
      return kiln_invalid("the repository has a model '%s' too; choose another name", model->name);
    KILN_TRY(check_labels(entry, model, d->labels_ahead));
    kiln_map_put(&o->copies, model->name, strlen(model->name), copy_model(o->arena, model));
  }
  for (size_t i = 0; i < d->count; i++)
    KILN_TRY(kiln_catalog_add(r, d->models[i].name, &(kiln_entry *){0}));
  return NULL;
}

static void switch_entry(const order *o, kiln_entry *entry) {
  kiln_repository *r = o->repository;
  const kiln_declared_model *before = entry->declared;
  const kiln_declared_model *now = kiln_map_get(&o->copies, entry->name, strlen(entry->name));
  kiln_mutex_lock(&r->lock);
  entry->declared = now;
  kiln_mutex_unlock(&r->lock);
  if (before && !now) kiln_arena_destroy(kiln_entry_unload(r, entry).arena);
  if (!now || (load_alike(before, now) && !o->declaration->insist)) return;
  entry->awaited = entry->wanted = entry->due = entry->insist = true;
  entry->seen = kiln_entry_stamp(r, entry);
}

static kiln_status *first_failure(kiln_repository *r, const kiln_declaration *d) {
  for (size_t i = 0; i < d->count; i++) {
    const kiln_entry *entry = kiln_catalog_get(r, d->models[i].name);
    const kiln_slot *failed = kiln_listing_failure(&entry->listing);
    if (entry->abandoned)
      return kiln_errorf(KILN_UNAVAILABLE, "model '%s' was not loaded, since %s", entry->name,
                         r->stopping ? "the server is stopping" : "its files were changing");
    if (failed)
      return kiln_errorf(KILN_FAILED_PRECONDITION, "model '%s' failed to load: %s", entry->name,
                         failed->failure);
  }
  return NULL;
}

static kiln_status *carry_out(void *argument) {
  order *o = argument;
  kiln_repository *r = o->repository;
  KILN_TRY(kiln_arena_guard(o->arena, prepare, o));
  kiln_entry *entry;
  bool any_due = false;
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++) {
    const bool was_wanted = entry->wanted;
    switch_entry(o, entry);
    any_due |= entry->due || entry->wanted != was_wanted;
  }
  kiln_arena *const replaced = r->declarations;
  r->declarations = o->arena;
  o->arena = replaced;
  if (r->ready && any_due) kiln_refresh_due(r);
  return o->declaration->insist ? first_failure(r, o->declaration) : NULL;
}

kiln_status *kiln_repository_declare(kiln_repository *r, const kiln_declaration *declaration) {
  order o = {r, declaration};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &o.arena));
  kiln_status *status = kiln_control_in_background(r, carry_out, &o);
  kiln_arena_destroy(o.arena);
  return status;
}
