#include "runtime/offsets.h"

#include <string.h>

enum { REMEMBERED = 4, MOST_ADDED_BYTES = 4 << 20 };

typedef struct packer {
  const kiln_lifetime **live; /* in order of offset */
  size_t live_count;
  const kiln_lifetime *freed[REMEMBERED]; /* latest first */
  size_t size;
} packer;

static size_t padded(const kiln_lifetime *item) {
  return kiln_round_up(item->bytes, KILN_CACHE_LINE);
}

/* The free space before live item `index`, or after the last. */
static kiln_range gap(const packer *p, size_t index) {
  const kiln_lifetime *before = index ? p->live[index - 1] : NULL;
  return (kiln_range){before ? before->offset + padded(before) : 0,
                      index < p->live_count ? p->live[index]->offset : p->size};
}

static void free_before(packer *p, size_t step) {
  size_t kept = 0;
  for (size_t i = 0; i < p->live_count; i++) {
    if (p->live[i]->last >= step) {
      p->live[kept++] = p->live[i];
    } else {
      memmove(p->freed + 1, p->freed, sizeof p->freed - sizeof p->freed[0]);
      p->freed[0] = p->live[i];
    }
  }
  p->live_count = kept;
}

/* How long ago a gap was in use, as a place in `freed`. */
static size_t age_of(const packer *p, kiln_range space) {
  for (size_t age = 0; age < REMEMBERED && p->freed[age]; age++)
    if (p->freed[age]->offset >= space.begin && p->freed[age]->offset < space.end) return age;
  return REMEMBERED;
}

/* The freshest gap that fits, and then the tightest; or else the end, where the block can grow. */
static size_t choose_gap(const packer *p, size_t bytes) {
  size_t best = p->live_count, best_age = SIZE_MAX, best_room = SIZE_MAX;
  for (size_t index = 0; index <= p->live_count; index++) {
    const kiln_range space = gap(p, index);
    const size_t room = space.end - space.begin;
    if (room < bytes) continue;
    const size_t age = age_of(p, space);
    if (age > best_age || (age == best_age && room >= best_room)) continue;
    best = index;
    best_age = age;
    best_room = room;
  }
  return best;
}

size_t kiln_assign_offsets(kiln_arena *arena, kiln_lifetime *const *items, size_t count) {
  packer p = {.live = KILN_NEW(arena, const kiln_lifetime *, count)};
  for (size_t i = 0; i < count; i++) {
    kiln_lifetime *item = items[i];
    if (item->bytes > PTRDIFF_MAX || p.size > PTRDIFF_MAX - item->bytes) return SIZE_MAX;
    free_before(&p, item->first);
    const size_t index = choose_gap(&p, padded(item));
    item->offset = gap(&p, index).begin;
    memmove(p.live + index + 1, p.live + index, (p.live_count++ - index) * sizeof *p.live);
    p.live[index] = item;
    p.size = KILN_MAX(p.size, item->offset + padded(item));
  }
  return p.size;
}

/* ---- Around midlines ---- */

/* Holds one item at a time, in its middle. */
typedef struct berth {
  size_t bytes, offset, free_from;
} berth;

/* The smallest that fits is best, and then the largest that must grow. */
static bool suits_better(const berth *a, const berth *b, size_t bytes) {
  if (a->bytes == b->bytes) return a->free_from > b->free_from;
  return KILN_MIN(a->bytes, b->bytes) >= bytes ? a->bytes < b->bytes : a->bytes > b->bytes;
}

size_t kiln_centre_offsets(kiln_arena *arena, kiln_lifetime *const *items, size_t count,
                           size_t size) {
  enum { MOST_BERTHS = 64 };
  if (size > SIZE_MAX / MOST_BERTHS) return size;
  berth berths[MOST_BERTHS], *end = berths, **homes = KILN_NEW(arena, berth *, count);
  for (size_t i = 0; i < count; i++) {
    const size_t bytes = padded(items[i]);
    for (berth *b = berths; b < end; b++)
      if (b->free_from <= items[i]->first && (!homes[i] || suits_better(b, homes[i], bytes)))
        homes[i] = b;
    if (!homes[i] && end == berths + MOST_BERTHS) return size;
    if (!homes[i]) *(homes[i] = end++) = (berth){0};
    homes[i]->bytes = KILN_MAX(homes[i]->bytes, bytes);
    homes[i]->free_from = KILN_MIN(items[i]->last, SIZE_MAX - 1) + 1;
  }
  size_t total = 0;
  for (berth *b = berths; b < end; total += b++->bytes) b->offset = total;
  if (total > size + KILN_MIN(size, MOST_ADDED_BYTES)) return size;
  for (size_t i = 0; i < count; i++)
    items[i]->offset =
        homes[i]->offset + kiln_round_up((homes[i]->bytes - padded(items[i])) / 2, KILN_CACHE_LINE);
  return total;
}
