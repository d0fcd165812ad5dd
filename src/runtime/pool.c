#include "runtime/pool.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/float_mode.h"
#include "runtime/board.h"

/* How long a worker looks out for another job before it sleeps. A run that is shared needs its
 * helpers from its first step, and waking one takes as long as several steps. */
enum { LINGER_ALONE_NS = 10 * 1000, LINGER_SHARED_NS = 200 * 1000 };

/* Above any that a job can ask for: a job that must stop needs a thread just to be cleared away. */
static const int64_t stopping_priority = INT64_MAX;

struct kiln_pool {
  kiln_arena *arena;
  const kiln_allocator *allocator;
  size_t threads;
  kiln_thread *workers;
  size_t worker_count;

  kiln_mutex lock;
  kiln_board *first, *last; /* the queue, most urgent first */
  kiln_board **running;     /* those with a quota */
  size_t running_count;
  kiln_board *spare_boards;
  size_t *free_seats;
  size_t free_seat_count;
  size_t guests;        /* for whom so many of those seats are kept */
  kiln_buffer *scratch; /* a stride per seat; jobs keep the one that they were prepared with */
  size_t scratch_stride;
  size_t looking; /* workers that will look for a vacancy before they sleep */
  bool closing;
  kiln_condition vacancy;

  atomic_uint offers;                /* changes when a vacancy opens */
  _Atomic uint64_t next_deadline_ns; /* no queued job's is earlier */
};

/* ---- The queue. All of this needs the lock. ---- */

static bool goes_before(const kiln_board *a, const kiln_board *b) {
  return a->priority != b->priority ? a->priority > b->priority : a->deadline_ns < b->deadline_ns;
}

static void insert_after(kiln_pool *pool, kiln_board *board, kiln_board *previous) {
  board->previous = previous;
  board->next = previous ? previous->next : pool->first;
  *(previous ? &previous->next : &pool->first) = board;
  *(board->next ? &board->next->previous : &pool->last) = board;
}

static void dequeue(kiln_pool *pool, kiln_board *board) {
  *(board->previous ? &board->previous->next : &pool->first) = board->next;
  *(board->next ? &board->next->previous : &pool->last) = board->previous;
}

/* Shares `*seats` among the jobs that have the priority of `head`. Returns the job after them. */
static kiln_board *share_seats(kiln_board *head, size_t *seats) {
  kiln_board *end = head;
  for (; end && *seats > end->guests && end->priority == head->priority; end = end->next) {
    end->share = 1;
    *seats -= 1 + end->guests;
  }
  for (size_t before = 0; *seats && *seats != before;) {
    before = *seats;
    for (kiln_board *board = head; board != end && *seats; board = board->next) {
      if (board->share >= board->width) continue;
      board->share++;
      --*seats;
    }
  }
  return end;
}

static void apply_share(kiln_board *board) {
  if (atomic_load_explicit(&board->quota, memory_order_relaxed) == board->share) return;
  if (atomic_load_explicit(&board->span, memory_order_relaxed) < board->share)
    atomic_store_explicit(&board->span, board->share, memory_order_relaxed);
  atomic_store_explicit(&board->quota, board->share, memory_order_release);
  kiln_board_announce(board);
}

static bool is_for_caller(const kiln_board *board, size_t lane) {
  return lane == 0 && board->has_caller;
}

static bool has_seats_for(const kiln_pool *pool, const kiln_board *board) {
  return pool->free_seat_count - pool->guests > board->guests;
}

/* Wakes a thread for each empty lane that there is a seat for. */
static void offer_vacancies(kiln_pool *pool) {
  size_t seats = pool->free_seat_count - pool->guests, for_workers = 0;
  for (size_t i = 0; i < pool->running_count; i++) {
    kiln_board *board = pool->running[i];
    for (size_t lane = 0; lane < board->share && seats > board->guests; lane++) {
      if (board->occupied[lane]) continue;
      seats -= 1 + board->guests;
      if (is_for_caller(board, lane))
        kiln_condition_broadcast(&board->changed);
      else
        for_workers++;
    }
  }
  if (for_workers) atomic_fetch_add_explicit(&pool->offers, 1, memory_order_relaxed);
  for (size_t i = pool->looking; i < for_workers; i++) kiln_condition_signal(&pool->vacancy);
}

static void schedule(kiln_pool *pool) {
  for (size_t i = 0; i < pool->running_count; i++) pool->running[i]->share = 0;
  kiln_board *end = pool->first;
  for (size_t seats = pool->threads; end && seats > end->guests;) end = share_seats(end, &seats);
  for (size_t i = 0; i < pool->running_count; i++) apply_share(pool->running[i]);
  pool->running_count = 0;
  for (kiln_board *board = pool->first; board != end; board = board->next) {
    apply_share(board);
    pool->running[pool->running_count++] = board;
  }
  offer_vacancies(pool);
}

static void add_spare(kiln_pool *pool, kiln_board *board) {
  board->next = pool->spare_boards;
  pool->spare_boards = board;
}

static void let_go(kiln_pool *pool, kiln_board *board) {
  if (--board->holders == 0) add_spare(pool, board);
}

/* NULL if memory ran out. */
static kiln_board *enqueue(kiln_pool *pool, kiln_job *job, bool has_caller) {
  kiln_board *board = pool->spare_boards;
  if (board)
    pool->spare_boards = board->next;
  else
    board = kiln_board_create(pool->allocator, pool->threads, &pool->lock);
  job->board = board;
  if (!board) return NULL;
  kiln_board_open(board, job);
  board->priority = job->priority;
  board->deadline_ns = job->deadline_ns;
  board->width = job->width;
  board->guests = job->guests;
  board->has_caller = has_caller;
  board->holders = 1;

  if (!pool->first || job->deadline_ns < atomic_load(&pool->next_deadline_ns))
    atomic_store_explicit(&pool->next_deadline_ns, job->deadline_ns, memory_order_relaxed);
  kiln_board *previous = pool->last;
  while (previous && goes_before(board, previous)) previous = previous->previous;
  insert_after(pool, board, previous);
  schedule(pool);
  return board;
}

static void stop(kiln_pool *pool, kiln_board *board, kiln_status *reason) {
  kiln_board_fail(board, reason);
  board->priority = stopping_priority;
  board->deadline_ns = KILN_NO_DEADLINE;
  board->width = 1;
  board->guests = 0;
  dequeue(pool, board);
  insert_after(pool, board, NULL);
}

static void stop_late_jobs(kiln_pool *pool) {
  const uint64_t now = kiln_now_ns();
  uint64_t earliest = KILN_NO_DEADLINE;
  for (kiln_board *board = pool->first, *next; board; board = next) {
    next = board->next;
    if (board->deadline_ns <= now)
      stop(pool, board, kiln_errorf(KILN_DEADLINE_EXCEEDED, "the run did not end by its deadline"));
    earliest = KILN_MIN(earliest, board->deadline_ns);
  }
  atomic_store_explicit(&pool->next_deadline_ns, earliest, memory_order_relaxed);
  schedule(pool);
}

/* ---- Working ---- */

/* Busy threads watch the deadlines of waiting jobs too, so the pool needs no timer. */
static void watch_deadlines(kiln_pool *pool) {
  const uint64_t deadline = atomic_load_explicit(&pool->next_deadline_ns, memory_order_relaxed);
  if (deadline == KILN_NO_DEADLINE || kiln_now_ns() < deadline) return;
  kiln_mutex_lock(&pool->lock);
  stop_late_jobs(pool);
  kiln_mutex_unlock(&pool->lock);
}

/* The one that this thread had last, if it is free: its scratch is still in this core's cache. */
static size_t take_seat(kiln_pool *pool) {
  static _Thread_local size_t usual;
  size_t *last = &pool->free_seats[--pool->free_seat_count], *found = last;
  for (size_t *seat = pool->free_seats; seat < last; seat++)
    if (*seat == usual) found = seat;
  usual = *found;
  *found = *last;
  return usual;
}

/* Takes a seat and works in `lane`, without the lock meanwhile. Returns true if this thread ended
 * the job. The caller must hold the board, and schedule afterwards. */
static bool work(kiln_pool *pool, kiln_board *board, size_t lane) {
  const size_t seat = take_seat(pool), guests = board->guests;
  pool->guests += guests;
  board->occupied[lane] = true;
  kiln_mutex_unlock(&pool->lock);

  const kiln_float_mode host_mode = kiln_float_mode_swap(KILN_FLOAT_FLUSH);
  kiln_turn turn;
  do {
    watch_deadlines(pool);
    turn = kiln_board_take_turn(board, lane, seat);
  } while (turn == KILN_TURN_AGAIN);
  kiln_float_mode_swap(host_mode);

  kiln_mutex_lock(&pool->lock);
  pool->free_seats[pool->free_seat_count++] = seat;
  pool->guests -= guests;
  board->occupied[lane] = false;
  if (turn == KILN_TURN_ENDED) {
    dequeue(pool, board);
    kiln_buffer_release(board->scratch);
    board->scratch = NULL;
    board->job->board = NULL;
    board->ended = true;
  }
  kiln_board_announce(board); /* tiles may be left in the lane */
  return turn == KILN_TURN_ENDED;
}

static kiln_status *take_status(kiln_pool *pool, kiln_board *board) {
  kiln_status *status = atomic_exchange(&board->failure, NULL);
  let_go(pool, board);
  return status;
}

static kiln_board *find_vacancy(const kiln_pool *pool, size_t *lane) {
  for (size_t i = 0; i < pool->running_count; i++) {
    kiln_board *board = pool->running[i];
    if (!has_seats_for(pool, board)) continue;
    for (*lane = 0; *lane < board->share; ++*lane)
      if (!board->occupied[*lane] && !is_for_caller(board, *lane)) return board;
  }
  return NULL;
}

/* Returns how long to linger afterwards. */
static uint64_t fill_vacancy(kiln_pool *pool, kiln_board *board, size_t lane) {
  board->holders++;
  const bool must_finish = work(pool, board, lane) && !board->has_caller;
  const uint64_t linger_ns = atomic_load(&board->span) > 1 ? LINGER_SHARED_NS : LINGER_ALONE_NS;
  pool->looking += !must_finish;
  schedule(pool);
  pool->looking -= !must_finish;
  let_go(pool, board);
  if (must_finish) {
    kiln_job *job = board->job;
    kiln_status *status = take_status(pool, board);
    kiln_mutex_unlock(&pool->lock);
    job->finish(job, status);
    kiln_mutex_lock(&pool->lock);
  }
  return linger_ns;
}

static void linger(kiln_pool *pool, uint64_t limit_ns) {
  const unsigned seen = atomic_load_explicit(&pool->offers, memory_order_relaxed);
  pool->looking++;
  kiln_mutex_unlock(&pool->lock);
  kiln_spin_while_equal(&pool->offers, seen, limit_ns);
  kiln_mutex_lock(&pool->lock);
  pool->looking--;
}

static void serve(void *argument) {
  kiln_pool *pool = argument;
  kiln_mutex_lock(&pool->lock);
  for (uint64_t linger_ns = 0; !pool->closing;) {
    size_t lane;
    kiln_board *board = find_vacancy(pool, &lane);
    if (board) {
      linger_ns = fill_vacancy(pool, board, lane);
    } else if (linger_ns) {
      linger(pool, linger_ns);
      linger_ns = 0;
    } else {
      kiln_condition_wait(&pool->vacancy, &pool->lock);
    }
  }
  kiln_mutex_unlock(&pool->lock);
}

kiln_status *kiln_pool_run(kiln_pool *pool, kiln_job *job) {
  kiln_mutex_lock(&pool->lock);
  kiln_board *board = enqueue(pool, job, true);
  while (board && !board->ended) {
    if (board->share && has_seats_for(pool, board)) {
      work(pool, board, 0);
      schedule(pool);
    } else {
      kiln_condition_wait(&board->changed, &pool->lock);
    }
  }
  kiln_status *status = board ? take_status(pool, board) : kiln_out_of_memory();
  kiln_mutex_unlock(&pool->lock);
  return status;
}

kiln_status *kiln_pool_start(kiln_pool *pool, kiln_job *job) {
  kiln_mutex_lock(&pool->lock);
  const kiln_board *board = enqueue(pool, job, false);
  kiln_mutex_unlock(&pool->lock);
  return board ? NULL : kiln_out_of_memory();
}

void kiln_pool_cancel(kiln_pool *pool, kiln_job *job) {
  kiln_mutex_lock(&pool->lock);
  if (job->board) {
    stop(pool, job->board, kiln_errorf(KILN_CANCELLED, "the run was cancelled"));
    schedule(pool);
  }
  kiln_mutex_unlock(&pool->lock);
}

static kiln_status *grow_scratch(kiln_pool *pool, size_t bytes) {
  enum { PAGE = 4096 }; /* keeps one core's prefetcher out of the next core's scratch */
  const size_t stride = kiln_round_up(bytes, PAGE);
  size_t total;
  if (stride < bytes || !kiln_size_mul(stride, pool->threads, &total)) return kiln_out_of_memory();
  kiln_buffer *larger;
  KILN_TRY(kiln_buffer_create(pool->allocator, total, &larger));
  kiln_buffer_release(pool->scratch);
  pool->scratch = larger;
  pool->scratch_stride = stride;
  return NULL;
}

kiln_status *kiln_pool_prepare(kiln_pool *pool, kiln_job *job, size_t width, size_t scratch_bytes) {
  kiln_mutex_lock(&pool->lock);
  kiln_board *board = job->board;
  kiln_status *status =
      scratch_bytes > pool->scratch_stride ? grow_scratch(pool, scratch_bytes) : NULL;
  if (!status && scratch_bytes) {
    kiln_buffer_release(board->scratch);
    board->scratch = kiln_buffer_retain(pool->scratch);
    board->scratch_stride = pool->scratch_stride;
  }
  if (board->width != width) {
    board->width = width;
    schedule(pool);
  }
  kiln_mutex_unlock(&pool->lock);
  return status;
}

bool kiln_pool_should_yield(kiln_pool *pool, const kiln_job *job) {
  const kiln_board *board = job->board;
  watch_deadlines(pool);
  return atomic_load_explicit(&board->failure, memory_order_relaxed) ||
         atomic_load_explicit(&board->quota, memory_order_relaxed) <= board->advancing_lane;
}

/* ---- Setting up ---- */

static kiln_status *populate(void *argument) {
  kiln_pool *pool = argument;
  pool->running = KILN_NEW(pool->arena, kiln_board *, pool->threads);
  pool->free_seats = KILN_NEW(pool->arena, size_t, pool->threads);
  pool->workers = KILN_NEW(pool->arena, kiln_thread, pool->threads);
  for (size_t seat = 0; seat < pool->threads; seat++) {
    pool->free_seats[pool->free_seat_count++] = seat;
    /* Enough that a new job finds one while every other thread is still leaving an old one. */
    kiln_board *board = kiln_board_create(pool->allocator, pool->threads, &pool->lock);
    if (!board) return kiln_out_of_memory();
    add_spare(pool, board);
  }
  for (; pool->worker_count < pool->threads; pool->worker_count++)
    KILN_TRY(kiln_thread_start(&pool->workers[pool->worker_count], "kiln-worker", serve, pool));
  return NULL;
}

kiln_status *kiln_pool_create(const kiln_allocator *allocator, int threads, kiln_pool **out) {
  *out = NULL;
  kiln_pool *pool = kiln_alloc(allocator, sizeof *pool);
  if (!pool) return kiln_out_of_memory();
  *pool = (kiln_pool){.allocator = allocator, .threads = (size_t)threads};
  kiln_mutex_init(&pool->lock);
  kiln_condition_init(&pool->vacancy);
  kiln_status *status = kiln_arena_create(allocator, &pool->arena);
  if (!status) status = kiln_arena_guard(pool->arena, populate, pool);
  if (status)
    kiln_pool_destroy(pool);
  else
    *out = pool;
  return status;
}

kiln_status *kiln_pool_bind(kiln_pool *pool, const kiln_cpu_set *cpus) {
  for (size_t i = 0; i < pool->worker_count; i++)
    KILN_TRY(kiln_thread_bind(&pool->workers[i], cpus));
  return NULL;
}

void kiln_pool_destroy(kiln_pool *pool) {
  if (!pool) return;
  kiln_mutex_lock(&pool->lock);
  pool->closing = true;
  atomic_fetch_add(&pool->offers, 1);
  kiln_condition_broadcast(&pool->vacancy);
  kiln_mutex_unlock(&pool->lock);
  for (size_t i = 0; i < pool->worker_count; i++) kiln_thread_join(&pool->workers[i]);

  for (kiln_board *board = pool->spare_boards, *next; board; board = next) {
    next = board->next;
    kiln_board_destroy(board, pool->allocator, pool->threads);
  }
  kiln_buffer_release(pool->scratch);
  kiln_condition_destroy(&pool->vacancy);
  kiln_mutex_destroy(&pool->lock);
  kiln_arena_destroy(pool->arena);
  kiln_free(pool->allocator, pool, sizeof *pool);
}
