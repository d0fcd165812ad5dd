/* Hands out the tiles of a phase without a lock. Each thread has a lane: a contiguous share that it
 * takes in order, so the same rows stay in its cache from step to step. A thread whose lane is
 * empty steals from the far end of another. */
#ifndef KILN_RUNTIME_LANES_H
#define KILN_RUNTIME_LANES_H

#include <stdatomic.h>

#include "base/common.h"

typedef struct kiln_lane {
  _Alignas(KILN_CACHE_LINE) _Atomic uint64_t tiles; /* the end in the high half, begin in the low */
} kiln_lane;

/* The lanes must be empty. A thread that claims a tile sees all that was written before this. */
static inline void kiln_lanes_deal(kiln_lane *lanes, size_t lane_count, uint32_t tiles) {
  /* Empty shares are not stored: by then the phase may be over, and the lane dealt again. */
  for (size_t i = 0; i < KILN_MIN(lane_count, tiles); i++) {
    const kiln_range share = kiln_split(tiles, lane_count, i);
    atomic_store_explicit(&lanes[i].tiles, (uint64_t)share.end << 32 | share.begin,
                          memory_order_release);
  }
}

static inline bool kiln_lane_take(kiln_lane *lane, bool from_end, uint32_t *tile) {
  uint64_t seen = atomic_load_explicit(&lane->tiles, memory_order_relaxed);
  for (;;) {
    const uint32_t begin = (uint32_t)seen, end = (uint32_t)(seen >> 32);
    if (begin == end) return false;
    const uint64_t rest = from_end ? seen - (UINT64_C(1) << 32) : seen + 1;
    *tile = from_end ? end - 1 : begin;
    if (atomic_compare_exchange_weak_explicit(&lane->tiles, &seen, rest, memory_order_acquire,
                                              memory_order_relaxed))
      return true;
  }
}

/* The tile belongs to whichever phase is current once this returns, so look that up afterwards. */
static inline bool kiln_lanes_claim(kiln_lane *lanes, size_t lane_count, size_t own,
                                    uint32_t *tile) {
  for (size_t i = 0, lane = own; i < lane_count; i++, lane = lane + 1 < lane_count ? lane + 1 : 0)
    if (kiln_lane_take(&lanes[lane], i > 0, tile)) return true;
  return false;
}

/* Claims all the tiles that are left, and returns how many. The caller must hold a tile. */
static inline uint32_t kiln_lanes_clear(kiln_lane *lanes, size_t lane_count) {
  uint32_t count = 0;
  for (size_t i = 0; i < lane_count; i++) {
    const uint64_t left = atomic_exchange_explicit(&lanes[i].tiles, 0, memory_order_acquire);
    count += (uint32_t)(left >> 32) - (uint32_t)left;
  }
  return count;
}

#endif
