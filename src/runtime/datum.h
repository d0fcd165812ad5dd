/* Counted tensors and sequences: what passes from one stretch, branch or iteration to the next.
 * A stock, and all that came from it, is used by one thread at a time. */
#ifndef KILN_RUNTIME_DATUM_H
#define KILN_RUNTIME_DATUM_H

#include "ops/view.h"
#include "runtime/block.h"

/* A tensor is dense, and is not written once it is shared. One that lies elsewhere than in a stock
 * has a reference that is never released. NULL stands for an absent optional or an unset item. */
typedef struct kiln_datum {
  kiln_view view; /* a sequence uses only `data`, for its items */
  size_t references;
  struct kiln_datum *owner; /* of the data, if that lies in another */
  size_t bytes;             /* taken from the stock */
  size_t count;             /* of items */
  bool is_sequence;
} kiln_datum;

enum { KILN_STOCK_SIZES = 4 * 64 };

/* Keeps released memory by size, so that loops and later runs allocate nothing. */
typedef struct kiln_stock {
  kiln_block_source *source;
  size_t limit, beside; /* the run may use `limit` bytes, and has `beside` of them elsewhere */
  size_t used, peak, idle;
  kiln_datum *spares[KILN_STOCK_SIZES];
} kiln_stock;

/* Frees idle memory beyond `bytes`. */
void kiln_stock_trim(kiln_stock *stock, size_t bytes);
/* Between runs: keeps what one like the last would need. */
void kiln_stock_rest(kiln_stock *stock);

/* These give one reference. A tensor of the type and shape of `like`, for the caller to write. */
kiln_status *kiln_datum_tensor(kiln_stock *stock, const kiln_view *like, kiln_datum **out);
/* A tensor in the memory of `owner` or, if that is NULL, in some that outlasts the run. */
kiln_status *kiln_datum_view(kiln_stock *stock, const kiln_view *view, kiln_datum *owner,
                             kiln_datum **out);
kiln_status *kiln_datum_integer(kiln_stock *stock, kiln_type type, int64_t value, kiln_datum **out);
/* With `count` unset items. */
kiln_status *kiln_datum_sequence(kiln_stock *stock, size_t count, kiln_datum **out);

/* Makes `*sequence` the caller's alone, by copying if it must, and gives it at least `count` items,
 * of which new ones are unset. */
kiln_status *kiln_datum_edit(kiln_stock *stock, kiln_datum **sequence, size_t count);

static inline kiln_datum **kiln_datum_items(const kiln_datum *sequence) {
  return sequence->view.data;
}

/* Both accept NULL. */
static inline kiln_datum *kiln_datum_retain(kiln_datum *held) {
  if (held) held->references++;
  return held;
}
void kiln_datum_release(kiln_stock *stock, kiln_datum *held);

/* Reads a tensor that must have one element. */
kiln_status *kiln_datum_read(const kiln_datum *held, const char *name, int64_t *out);

#endif
