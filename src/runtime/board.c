#include "runtime/board.h"

#include <string.h>

#include "base/clock.h"

enum {
  /* From then on a spinning thread lets others have its core: it may be waiting for one of them. */
  YIELD_AFTER_NS = 20 * 1000,
  /* Many tiles long, so only planning or a slow reference sends a job's threads to sleep. */
  PARK_AFTER_NS = 2 * 1000 * 1000,
};

static size_t board_bytes(size_t lanes) {
  return sizeof(kiln_board) + lanes * (sizeof(kiln_lane) + sizeof(bool));
}

kiln_board *kiln_board_create(const kiln_allocator *allocator, size_t lanes, kiln_mutex *lock) {
  kiln_board *board = kiln_alloc(allocator, board_bytes(lanes));
  if (!board) return NULL;
  memset(board, 0, board_bytes(lanes));
  board->occupied = (bool *)(board->lanes + lanes);
  board->lock = lock;
  kiln_condition_init(&board->changed);
  return board;
}

void kiln_board_destroy(kiln_board *board, const kiln_allocator *allocator, size_t lanes) {
  kiln_condition_destroy(&board->changed);
  kiln_free(allocator, board, board_bytes(lanes));
}

static void deal(kiln_board *board, size_t first_lane, size_t lane_count, uint32_t tiles) {
  atomic_store_explicit(&board->unfinished, tiles, memory_order_relaxed);
  kiln_lanes_deal(board->lanes + first_lane, lane_count, tiles);
}

void kiln_board_open(kiln_board *board, kiln_job *job) {
  board->job = job;
  board->begun = false;
  board->ended = false;
  atomic_store_explicit(&board->span, 1, memory_order_relaxed);
  deal(board, 0, 1, 1);
}

void kiln_board_announce(kiln_board *board) {
  atomic_fetch_add(&board->news, 1);
  kiln_condition_broadcast(&board->changed);
}

void kiln_board_fail(kiln_board *board, kiln_status *status) {
  kiln_status *none = NULL;
  if (!atomic_compare_exchange_strong(&board->failure, &none, status)) kiln_status_free(status);
}

static bool has_failed(const kiln_board *board) {
  return atomic_load_explicit(&board->failure, memory_order_relaxed) != NULL;
}

bool kiln_spin_while_equal(const atomic_uint *word, unsigned seen, uint64_t limit_ns) {
  for (uint64_t start = 0;;) {
    for (int i = 0; i < 64; i++) {
      if (atomic_load_explicit(word, memory_order_relaxed) != seen) return true;
      kiln_spin_pause();
    }
    const uint64_t now = kiln_now_ns();
    if (!start) start = now;
    if (now - start >= limit_ns) return false;
    if (now - start >= YIELD_AFTER_NS) kiln_thread_yield();
  }
}

static void await_news(kiln_board *board, unsigned seen) {
  if (kiln_spin_while_equal(&board->news, seen, PARK_AFTER_NS)) return;
  kiln_mutex_lock(board->lock);
  /* Either this thread sees the news, or the thread that makes it sees `parked`. */
  atomic_fetch_add(&board->parked, 1);
  while (atomic_load(&board->news) == seen) kiln_condition_wait(&board->changed, board->lock);
  atomic_fetch_sub(&board->parked, 1);
  kiln_mutex_unlock(board->lock);
}

/* Returns false if the job is over. */
static bool start_phase(kiln_board *board, size_t lane) {
  if (has_failed(board)) return false;
  if (!board->begun) board->begun = true;
  board->advancing_lane = lane;
  uint32_t tiles = 0;
  kiln_status *status = board->job->advance(board->job, &tiles);
  if (status) kiln_board_fail(board, status);
  if (status || !tiles) return false;

  if (tiles == 1) {
    /* Its inputs are most likely in this core's cache, and no other thread need stir. */
    deal(board, lane, 1, 1);
    return true;
  }
  const size_t quota = atomic_load_explicit(&board->quota, memory_order_acquire);
  deal(board, 0, KILN_MAX(quota, 1), tiles);
  atomic_fetch_add(&board->news, 1);
  if (atomic_load(&board->parked)) {
    kiln_mutex_lock(board->lock);
    kiln_condition_broadcast(&board->changed);
    kiln_mutex_unlock(board->lock);
  }
  return true;
}

kiln_turn kiln_board_take_turn(kiln_board *board, size_t lane, size_t seat) {
  const unsigned seen = atomic_load_explicit(&board->news, memory_order_acquire);
  if (lane >= atomic_load_explicit(&board->quota, memory_order_relaxed)) return KILN_TURN_DISMISSED;
  const size_t span = atomic_load_explicit(&board->span, memory_order_relaxed);
  uint32_t tile;
  if (!kiln_lanes_claim(board->lanes, span, lane, &tile)) {
    await_news(board, seen);
    return KILN_TURN_AGAIN;
  }
  uint32_t done = 1;
  if (has_failed(board)) {
    done += kiln_lanes_clear(board->lanes, span);
  } else if (board->begun) {
    char *scratch = board->scratch ? kiln_buffer_data(board->scratch) : NULL;
    if (scratch) scratch += seat * board->scratch_stride;
    kiln_status *status = board->job->run_tile(board->job, tile, scratch);
    if (status) kiln_board_fail(board, status);
  }
  const bool last =
      atomic_fetch_sub_explicit(&board->unfinished, done, memory_order_acq_rel) == done;
  return last && !start_phase(board, lane) ? KILN_TURN_ENDED : KILN_TURN_AGAIN;
}
