#include "runtime/pack_store.h"

#include <string.h>

#include "base/poison.h"
#include "runtime/cache.h"

enum { LARGEST_SLAB = 8 * KILN_HUGE_PAGE };

typedef struct form_key {
  /* Bodies have constants of their own for the same weights, so it goes by what they view. */
  const void *constant;
  kiln_form_kind kind;
} form_key;

typedef struct form {
  form_key key;
  void *data;
  size_t parts_done;
} form;

typedef struct slab {
  const kiln_allocator *allocator;
  char *data;
  size_t bytes;
} slab;

kiln_status *kiln_pack_store_init(kiln_pack_store *store, const kiln_allocator *allocator,
                                  size_t weight_bytes) {
  *store = (kiln_pack_store){.slab_bytes = KILN_MIN(weight_bytes, LARGEST_SLAB)};
  kiln_mutex_init(&store->lock);
  KILN_TRY(kiln_arena_create(allocator, &store->arena));
  store->forms.arena = store->arena;
  return NULL;
}

void kiln_pack_store_destroy(kiln_pack_store *store) {
  kiln_arena_destroy(store->arena);
  kiln_mutex_destroy(&store->lock);
}

static void free_slab(void *object) {
  const slab *s = object;
  KILN_UNPOISON(s->data, s->bytes);
  kiln_free(s->allocator, s->data, s->bytes);
}

/* NULL if memory ran out. */
static char *take(kiln_pack_store *store, size_t wanted) {
  if (wanted > PTRDIFF_MAX) return NULL;
  const size_t bytes = kiln_round_up(KILN_MAX(wanted, 1) + KILN_RED_ZONE, KILN_CACHE_LINE);
  if (bytes <= store->room) {
    store->cursor += bytes;
    store->room -= bytes;
    return store->cursor - bytes;
  }
  slab *s = KILN_NEW(store->arena, slab, 1);
  s->allocator = kiln_arena_allocator(store->arena);
  s->bytes = KILN_MAX(bytes, store->slab_bytes);
  if (s->bytes > KILN_HUGE_PAGE / 2) s->bytes = kiln_round_up(s->bytes, KILN_HUGE_PAGE);
  s->data = kiln_alloc(s->allocator, s->bytes);
  if (!s->data) return NULL;
  kiln_arena_defer(store->arena, free_slab, s);
  KILN_POISON(s->data, s->bytes);
  if (s->bytes - bytes > store->room) {
    store->cursor = s->data + bytes;
    store->room = s->bytes - bytes;
  }
  return s->data;
}

typedef struct lookup {
  kiln_pack_store *store;
  const kiln_pack_request *request;
  kiln_view constant;
  form_key key;
  form *form;
} lookup;

static kiln_status *find_or_reserve(void *argument) {
  lookup *l = argument;
  kiln_pack_store *store = l->store;
  const kiln_pack_request *request = l->request;
  l->form = kiln_map_get(&store->forms, &l->key, sizeof l->key);
  if (l->form) return NULL;
  kiln_shelf *shelf = request->cacheable ? store->shelf : NULL;
  const kiln_shelved found =
      shelf ? shelf->find(shelf, l->key.constant, &l->key.kind) : (kiln_shelved){0};
  const void *cached = found.data;
  const size_t bytes = request->bytes;
  form *f = l->form = KILN_NEW(store->arena, form, 1);
  *f = (form){l->key, (void *)cached, cached ? request->parts : 0};
  if (!cached || store->is_local || found.on_small_pages) {
    if (!(f->data = take(store, bytes)))
      return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "out of memory for %zu bytes of packed weights",
                         bytes);
    KILN_UNPOISON(f->data, bytes);
  }
  if (cached && cached != f->data) {
    memcpy(f->data, cached, bytes);
    shelf->set_aside(shelf, cached, bytes);
  }
  store->bytes += bytes;
  store->cached_bytes += cached ? bytes : 0;
  if (request->release) {
    request->fill(request->argument, f->parts_done++, f->data);
    kiln_arena_defer(store->arena, request->release, f->data);
  }
  kiln_map_put(&store->forms, &f->key, sizeof f->key, f);
  return NULL;
}

static kiln_status *complete(const lookup *l, kiln_packer *packer) {
  const kiln_pack_request *request = l->request;
  form *f = l->form;
  if (f->parts_done >= request->parts) return NULL;
  while (f->parts_done < request->parts) {
    request->fill(request->argument, f->parts_done++, f->data);
    packer->yielded = f->parts_done < request->parts && kiln_should_yield(&packer->yielding);
    if (packer->yielded) return kiln_errorf(KILN_CANCELLED, "packing gave way to another run");
  }
  kiln_shelf *shelf = l->store->shelf;
  if (!shelf) return NULL;
  if (request->cacheable) shelf->offer(shelf, f->key.constant, &f->key.kind, f->data);
  shelf->set_aside(shelf, l->constant.data, kiln_view_bytes(&l->constant));
  return NULL;
}

kiln_status *kiln_pack_store_get(const kiln_planning *planning, const kiln_pack_request *request,
                                 const void **out) {
  *out = NULL;
  const kiln_value *constant = kiln_node_input(planning->call.node, request->input);
  kiln_packer *packer = planning->owner;
  lookup l = {packer->store, request};
  kiln_form_kind *kind = &l.key.kind;
  const size_t format_bytes = strlen(request->format);
  if (!kiln_value_is_constant(constant) || format_bytes > sizeof kind->format)
    return kiln_errorf(KILN_INTERNAL, "input %d cannot be packed as '%s'", request->input,
                       request->format);
  l.constant = kiln_view_of(&constant->fact);
  l.key = (form_key){l.constant.data, {l.constant.type, l.constant.rank, .bytes = request->bytes}};
  memcpy(kind->shape, l.constant.shape, sizeof kind->shape);
  memcpy(kind->variant, request->variant, sizeof kind->variant);
  memcpy(kind->format, request->format, format_bytes);

  kiln_mutex_lock(&l.store->lock);
  kiln_status *status = kiln_arena_guard(l.store->arena, find_or_reserve, &l);
  if (!status) status = complete(&l, packer);
  kiln_mutex_unlock(&l.store->lock);
  if (!status) *out = l.form->data;
  return status;
}
