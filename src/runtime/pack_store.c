#include "runtime/pack_store.h"

#include <string.h>

#include "base/poison.h"

enum { LARGEST_SLAB = 8 * KILN_HUGE_PAGE, FORMAT_BYTES = 48 };

typedef struct form_key {
  /* Bodies have constants of their own for the same weights, so it goes by what they view. */
  uint64_t address, type;
  int64_t rank, shape[KILN_MAX_RANK];
  uint64_t bytes;
  uint64_t variant[4];
  char format[FORMAT_BYTES];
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
  form_key key;
  form *form;
  const kiln_pack_request *request;
} lookup;

static kiln_status *find_or_reserve(void *argument) {
  lookup *l = argument;
  kiln_pack_store *store = l->store;
  l->form = kiln_map_get(&store->forms, &l->key, sizeof l->key);
  if (l->form) return NULL;
  const size_t bytes = l->key.bytes;
  l->form = KILN_NEW(store->arena, form, 1);
  *l->form = (form){l->key, take(store, bytes)};
  if (!l->form->data)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "out of memory for %zu bytes of packed weights",
                       bytes);
  KILN_UNPOISON(l->form->data, bytes);
  store->bytes += bytes;
  if (l->request->release) {
    l->request->fill(l->request->argument, l->form->parts_done++, l->form->data);
    kiln_arena_defer(store->arena, l->request->release, l->form->data);
  }
  kiln_map_put(&store->forms, &l->form->key, sizeof l->key, l->form);
  return NULL;
}

static kiln_status *complete(form *f, const kiln_pack_request *request, kiln_packer *packer) {
  while (f->parts_done < request->parts) {
    request->fill(request->argument, f->parts_done++, f->data);
    packer->yielded = f->parts_done < request->parts && kiln_should_yield(&packer->yielding);
    if (packer->yielded) return kiln_errorf(KILN_CANCELLED, "packing gave way to another run");
  }
  return NULL;
}

kiln_status *kiln_pack_store_get(const kiln_planning *planning, const kiln_pack_request *request,
                                 const void **out) {
  *out = NULL;
  const kiln_value *constant = kiln_node_input(planning->call.node, request->input);
  const size_t format_bytes = strlen(request->format);
  if (!kiln_value_is_constant(constant) || format_bytes > FORMAT_BYTES)
    return kiln_errorf(KILN_INTERNAL, "input %d cannot be packed as '%s'", request->input,
                       request->format);
  kiln_packer *packer = planning->owner;
  const kiln_view view = kiln_view_of(&constant->fact);
  lookup l = {packer->store,
              {(uintptr_t)view.data, view.type, view.rank, .bytes = request->bytes},
              NULL,
              request};
  memcpy(l.key.shape, view.shape, sizeof l.key.shape);
  memcpy(l.key.variant, request->variant, sizeof l.key.variant);
  memcpy(l.key.format, request->format, format_bytes);

  kiln_mutex_lock(&l.store->lock);
  kiln_status *status = kiln_arena_guard(l.store->arena, find_or_reserve, &l);
  if (!status) status = complete(l.form, request, packer);
  kiln_mutex_unlock(&l.store->lock);
  if (!status) *out = l.form->data;
  return status;
}
