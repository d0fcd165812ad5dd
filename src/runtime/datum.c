#include "runtime/datum.h"

#include <string.h>

#include "base/poison.h"
#include "base/type.h"
#include "runtime/plan.h"

enum {
  HEADER_BYTES = 2 * KILN_CACHE_LINE,
  ALWAYS_IDLE_BYTES = 1 << 20,
  MOST_RESTING_BYTES = 256 << 20,
};
_Static_assert(sizeof(kiln_datum) <= HEADER_BYTES, "data follows the header");

/* Rounds `*bytes` up to one of four sizes per doubling, and returns the number of that size. */
static size_t round_to_size(size_t *bytes) {
  const int shift = 61 - __builtin_clzll(*bytes - 1);
  const size_t quarters = ((*bytes - 1) >> shift) + 1;
  *bytes = quarters << shift;
  return 4 * (size_t)shift + quarters - 5;
}

static void free_cell(kiln_stock *stock, kiln_datum *cell) {
  stock->source->bytes -= cell->bytes;
  KILN_UNPOISON(cell, cell->bytes);
  kiln_free(stock->source->allocator, cell, cell->bytes);
}

static size_t most_idle(const kiln_stock *stock) { return 2 * stock->peak + ALWAYS_IDLE_BYTES; }

void kiln_stock_trim(kiln_stock *stock, size_t bytes) {
  for (size_t size = KILN_STOCK_SIZES; stock->idle > bytes && size-- > 0;) {
    for (kiln_datum *cell; stock->idle > bytes && (cell = stock->spares[size]);) {
      stock->spares[size] = cell->owner;
      stock->idle -= cell->bytes;
      free_cell(stock, cell);
    }
  }
}

void kiln_stock_rest(kiln_stock *stock) {
  kiln_stock_trim(stock, KILN_MIN(most_idle(stock), MOST_RESTING_BYTES));
  stock->peak = 0;
}

static kiln_status *take(kiln_stock *stock, size_t data_bytes, kiln_datum **out) {
  const size_t others = stock->beside + stock->used;
  size_t bytes = kiln_size_add_saturated(HEADER_BYTES, data_bytes);
  KILN_TRY(kiln_check_run_bytes(others, bytes, stock->limit));
  kiln_datum **spare = &stock->spares[round_to_size(&bytes)], *cell = *spare;
  if (cell) {
    *spare = cell->owner;
    stock->idle -= bytes;
  } else {
    kiln_stock_trim(stock, KILN_MIN(most_idle(stock), stock->limit - others));
    cell = kiln_alloc(stock->source->allocator, bytes);
    if (!cell)
      return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "out of memory for %zu bytes of tensors", bytes);
    stock->source->bytes += bytes;
  }
  stock->used += bytes;
  stock->peak = KILN_MAX(stock->peak, stock->used);
  KILN_POISON(cell, bytes);
  KILN_UNPOISON(cell, HEADER_BYTES + data_bytes);
  cell->view.data = (char *)cell + HEADER_BYTES;
  cell->references = 1;
  cell->owner = NULL;
  cell->bytes = bytes;
  cell->count = 0;
  cell->is_sequence = false;
  *out = cell;
  return NULL;
}

void kiln_datum_release(kiln_stock *stock, kiln_datum *held) {
  if (!held || --held->references) return;
  for (size_t i = 0; i < held->count; i++) kiln_datum_release(stock, kiln_datum_items(held)[i]);
  kiln_datum_release(stock, held->owner);
  size_t bytes = held->bytes;
  kiln_datum **spare = &stock->spares[round_to_size(&bytes)];
  held->owner = *spare;
  *spare = held;
  stock->used -= bytes;
  stock->idle += bytes;
  KILN_POISON((char *)held + HEADER_BYTES, bytes - HEADER_BYTES);
}

kiln_status *kiln_datum_tensor(kiln_stock *stock, const kiln_view *like, kiln_datum **out) {
  KILN_TRY(take(stock, kiln_view_bytes(like), out));
  kiln_view *view = &(*out)->view;
  void *data = view->data;
  *view = *like;
  view->pitch = kiln_view_columns(like);
  view->data = data;
  return NULL;
}

kiln_status *kiln_datum_view(kiln_stock *stock, const kiln_view *view, kiln_datum *owner,
                             kiln_datum **out) {
  KILN_TRY(take(stock, 0, out));
  (*out)->view = *view;
  (*out)->view.pitch = kiln_view_columns(view);
  (*out)->owner = kiln_datum_retain(owner && owner->owner ? owner->owner : owner);
  return NULL;
}

kiln_status *kiln_datum_integer(kiln_stock *stock, kiln_type type, int64_t value,
                                kiln_datum **out) {
  KILN_TRY(kiln_datum_tensor(stock, &(kiln_view){type}, out));
  kiln_store_integer(type, (*out)->view.data, 0, value);
  return NULL;
}

static kiln_status *take_sequence(kiln_stock *stock, size_t room, kiln_datum **out) {
  size_t bytes;
  KILN_TRY(take(stock, kiln_size_mul(room, sizeof *out, &bytes) ? bytes : SIZE_MAX, out));
  KILN_UNPOISON(*out, (*out)->bytes);
  (*out)->is_sequence = true;
  return NULL;
}

static void add_unset_items(kiln_datum *sequence, size_t count) {
  while (sequence->count < count) kiln_datum_items(sequence)[sequence->count++] = NULL;
}

kiln_status *kiln_datum_sequence(kiln_stock *stock, size_t count, kiln_datum **out) {
  KILN_TRY(take_sequence(stock, count, out));
  add_unset_items(*out, count);
  return NULL;
}

kiln_status *kiln_datum_edit(kiln_stock *stock, kiln_datum **sequence, size_t count) {
  kiln_datum *old = *sequence, *copy;
  if (old->references > 1 || count > (old->bytes - HEADER_BYTES) / sizeof old) {
    KILN_TRY(take_sequence(stock, count > old->count ? KILN_MAX(count, 2 * old->count) : old->count,
                           &copy));
    for (; copy->count < old->count; copy->count++)
      kiln_datum_items(copy)[copy->count] = kiln_datum_retain(kiln_datum_items(old)[copy->count]);
    kiln_datum_release(stock, old);
    *sequence = copy;
  }
  add_unset_items(*sequence, count);
  return NULL;
}

kiln_status *kiln_datum_read(const kiln_datum *held, const char *name, int64_t *out) {
  const kiln_view *view = &held->view;
  *out = 0;
  if (kiln_view_count(view) != 1 || (view->type != KILN_BOOL && !kiln_type_is_integer(view->type)))
    return kiln_invalid("%s is %s %s; expected one integer or bool", name,
                        kiln_type_name(view->type), kiln_dims_label(view->shape, view->rank).text);
  *out = kiln_load_integer(view->type, view->data, 0);
  return NULL;
}
