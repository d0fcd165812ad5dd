/* The pool's promises, on jobs that only count. No test depends on how fast anything runs. */
#include <float.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "runtime/lanes.h"
#include "runtime/pool.h"
#include "support/expect.h"
#include "support/random.h"

enum { MOST_TILES = 24, ENDLESS = -1, SCRATCH = 100 };

typedef struct counting_job {
  kiln_job job;
  kiln_pool *pool;
  int phases; /* still to start, or ENDLESS */
  test_rng rng;
  uint32_t tiles, fixed_tiles;
  int visits[MOST_TILES]; /* plain, so that ThreadSanitizer checks the hand-over */
  kiln_status *(*in_tile)(struct counting_job *c, int ticket); /* tickets count tiles from 1 */
  atomic_int tiles_run, busy, most_busy;
  atomic_int place; /* in the order of finishing, from 1 */
  kiln_status *status;
} counting_job;

static atomic_int all_busy, most_busy, finished;

static void enter(atomic_int *busy, atomic_int *most, int threads) {
  const int now = atomic_fetch_add(busy, threads) + threads;
  for (int seen = *most; seen < now && !atomic_compare_exchange_weak(most, &seen, now);) continue;
}

static kiln_status *advance(kiln_job *job, uint32_t *tiles) {
  counting_job *c = (counting_job *)job;
  if (!c->tiles) KILN_TRY(kiln_pool_prepare(c->pool, job, job->width, SCRATCH));
  for (uint32_t i = 0; i < MOST_TILES; i++)
    if (c->visits[i] != (i < c->tiles))
      return kiln_invalid("tile %u ran %d times", i, c->visits[i]);
  memset(c->visits, 0, sizeof c->visits);
  if (c->phases == 0) return NULL;
  c->phases -= c->phases != ENDLESS;
  *tiles = c->tiles = c->fixed_tiles ? c->fixed_tiles : TEST_PICK(&c->rng, 1, 2, 3, 7, MOST_TILES);
  return NULL;
}

static kiln_status *run_tile(kiln_job *job, uint32_t index, void *scratch) {
  counting_job *c = (counting_job *)job;
  enter(&all_busy, &most_busy, 1 + (int)job->guests);
  enter(&c->busy, &c->most_busy, 1);
  memset(scratch, (int)index, SCRATCH);
  c->visits[index]++;
  const int ticket = ++c->tiles_run;
  kiln_status *status = c->in_tile ? c->in_tile(c, ticket) : NULL;
  if (!status && ((uint8_t *)scratch)[SCRATCH - 1] != index)
    status = kiln_invalid("shared scratch");
  c->busy--;
  all_busy -= 1 + (int)job->guests;
  return status;
}

static void finish(kiln_job *job, kiln_status *status) {
  counting_job *c = (counting_job *)job;
  c->status = status;
  c->place = ++finished;
}

static kiln_pool *make_pool(int threads) {
  all_busy = most_busy = finished = 0;
  kiln_pool *pool;
  test_expect_ok(kiln_pool_create(&kiln_system_allocator, threads, &pool));
  return pool;
}

static counting_job make_job(kiln_pool *pool, int phases, int priority) {
  return (counting_job){{advance, run_tile, finish, priority, KILN_NO_DEADLINE, MOST_TILES},
                        pool,
                        phases,
                        {(uint64_t)phases}};
}

static void start(counting_job *c) { test_expect_ok(kiln_pool_start(c->pool, &c->job)); }

/* Gives up only after so long that the pool must be stuck. */
static bool reaches(const atomic_int *counter, int value) {
  for (int waits = 0; *counter < value && waits < 300000; waits++) usleep(100);
  return *counter >= value;
}

static kiln_status *outcome(counting_job *c) {
  assert_true(reaches(&c->place, 1));
  return c->status;
}

static void cancel(counting_job *c) {
  kiln_pool_cancel(c->pool, &c->job);
  test_expect_message(outcome(c), "cancelled");
}

static void lanes_go_in_order_and_are_robbed_from_the_far_end(void **state) {
  (void)state;
  kiln_lane lanes[3] = {0};
  kiln_lanes_deal(lanes, 3, 8);
  const uint32_t order[] = {3, 4, 5, 7, 6, 2, 1, 0};
  uint32_t tile = 0;
  for (size_t i = 0; i < KILN_COUNT(order); i++) {
    assert_true(kiln_lanes_claim(lanes, 3, 1, &tile));
    assert_int_equal(tile, order[i]);
  }
  assert_false(kiln_lanes_claim(lanes, 3, 1, &tile));
}

static kiln_status *yield(counting_job *c, int ticket) {
  (void)c;
  if (ticket % 64 == 0) kiln_thread_yield();
  return NULL;
}

typedef struct caller {
  kiln_thread thread;
  kiln_pool *pool;
  int priority, threads;
  kiln_status *status;
} caller;

static void call_repeatedly(void *argument) {
  caller *self = argument;
  for (int i = 0; i < 40 && !self->status; i++) {
    counting_job c = make_job(self->pool, i, self->priority);
    c.in_tile = yield;
    c.job.width = 1 + (size_t)i % 5;
    if (c.job.width == 1) c.job.guests = (size_t)(i % self->threads);
    self->status = kiln_pool_run(self->pool, &c.job);
  }
}

static void every_tile_runs_once_within_the_seats(void **state) {
  (void)state;
  for (int threads = 1; threads <= 4; threads++) {
    kiln_pool *pool = make_pool(threads);
    caller callers[5];
    counting_job jobs[30];
    for (int i = 0; i < (int)KILN_COUNT(callers); i++) {
      callers[i] = (caller){.pool = pool, .priority = i % 2, .threads = threads};
      test_expect_ok(kiln_thread_start(&callers[i].thread, "caller", call_repeatedly, &callers[i]));
    }
    for (int i = 0; i < (int)KILN_COUNT(jobs); i++) {
      jobs[i] = make_job(pool, 3 * i, i % 3);
      if (i % 4 == 0) {
        jobs[i].job.width = 1;
        jobs[i].job.guests = (size_t)(threads - 1);
      }
      start(&jobs[i]);
    }
    for (size_t i = 0; i < KILN_COUNT(callers); i++) {
      kiln_thread_join(&callers[i].thread);
      test_expect_ok(callers[i].status);
    }
    for (size_t i = 0; i < KILN_COUNT(jobs); i++) {
      test_expect_ok(outcome(&jobs[i]));
      assert_int_equal(jobs[i].phases, 0);
    }
    assert_in_range(most_busy, 1, threads);
    kiln_pool_destroy(pool);
  }
}

/* Ends only if all tiles of the phase run at the same time. */
static kiln_status *meet(counting_job *c, int ticket) {
  const int everyone = (int)kiln_round_up((size_t)ticket, c->tiles);
  if (!reaches(&c->tiles_run, everyone)) return kiln_invalid("the others never came");
  if (ticket == 1) usleep(10000); /* so that the others fall asleep, and must be woken */
  return NULL;
}

static void a_lone_job_spreads_over_all_seats(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(4);
  for (int blocking = 0; blocking < 2; blocking++) {
    counting_job c = make_job(pool, 3, 0);
    c.fixed_tiles = 4;
    c.in_tile = meet;
    if (!blocking) start(&c);
    test_expect_ok(blocking ? kiln_pool_run(pool, &c.job) : outcome(&c));
    assert_int_equal(c.tiles_run, 12);
  }
  kiln_pool_destroy(pool);
}

static void under_load_each_seat_keeps_to_one_job(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(2);
  counting_job older = make_job(pool, ENDLESS, 0), newer = make_job(pool, 200, 0);
  start(&older);
  test_expect_ok(kiln_pool_run(pool, &newer.job));
  assert_int_equal(newer.most_busy, 1);
  cancel(&older);
  kiln_pool_destroy(pool);
}

static void seats_that_a_job_cannot_use_go_to_lower_priorities(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(2);
  counting_job narrow = make_job(pool, ENDLESS, 1), low = make_job(pool, 5, 0);
  narrow.job.width = 1;
  start(&narrow);
  start(&low);
  test_expect_ok(outcome(&low));
  cancel(&narrow);
  kiln_pool_destroy(pool);
}

static void jobs_go_by_priority_then_deadline_then_age(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(1);
  counting_job hog = make_job(pool, ENDLESS, 9);
  start(&hog);
  const uint64_t far = kiln_now_ns() + UINT64_C(3600000000000);
  const struct {
    uint64_t deadline_ns;
    int priority, place;
  } cases[] = {{KILN_NO_DEADLINE, 0, 5}, {far + 1, 0, 4}, {far, -1, 7},
               {KILN_NO_DEADLINE, 0, 6}, {far, 0, 3},     {KILN_NO_DEADLINE, 1, 2}};
  counting_job jobs[KILN_COUNT(cases)];
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    jobs[i] = make_job(pool, 4, cases[i].priority);
    jobs[i].job.deadline_ns = cases[i].deadline_ns;
    start(&jobs[i]);
  }
  cancel(&hog);
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    test_expect_ok(outcome(&jobs[i]));
    assert_int_equal(jobs[i].place, cases[i].place);
  }
  kiln_pool_destroy(pool);
}

static void an_urgent_job_interrupts_another_which_then_goes_on(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(1);
  counting_job low = make_job(pool, ENDLESS, 0), urgent = make_job(pool, 10, 1);
  start(&low);
  assert_true(reaches(&low.tiles_run, 1));
  test_expect_ok(kiln_pool_run(pool, &urgent.job));
  assert_true(reaches(&low.tiles_run, low.tiles_run + 100));
  cancel(&low);
  kiln_pool_destroy(pool);
}

static void waiting_jobs_end_without_their_turn(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(2);
  counting_job hog = make_job(pool, ENDLESS, 1);
  counting_job cancelled = make_job(pool, 1, 0), late = make_job(pool, 1, 0);
  start(&hog);
  start(&cancelled);
  cancel(&cancelled);
  late.job.deadline_ns = kiln_now_ns() + 1000000;
  test_expect_message(kiln_pool_run(pool, &late.job), "deadline");
  assert_true(kiln_now_ns() >= late.job.deadline_ns);
  assert_int_equal(cancelled.tiles_run + late.tiles_run, 0);
  cancel(&hog);
  kiln_pool_cancel(pool, &hog.job);
  kiln_pool_destroy(pool);
}

static kiln_status *fail_the_fifth(counting_job *c, int ticket) {
  (void)c;
  return ticket == 5 ? kiln_invalid("the fifth failed") : NULL;
}

static void no_tile_starts_after_a_failure(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(1);
  counting_job c = make_job(pool, ENDLESS, 0);
  c.fixed_tiles = MOST_TILES;
  c.in_tile = fail_the_fifth;
  test_expect_message(kiln_pool_run(pool, &c.job), "the fifth failed");
  assert_int_equal(c.tiles_run, 5);
  kiln_pool_destroy(pool);
}

static bool flushes_subnormals(void) {
  static const volatile float smallest_normal = FLT_MIN;
  const float half = smallest_normal / 2;
  uint32_t bits;
  memcpy(&bits, &half, sizeof bits);
  return bits == 0;
}

static kiln_status *expect_flushing(counting_job *c, int ticket) {
  (void)c;
  (void)ticket;
  return flushes_subnormals() ? NULL : kiln_invalid("subnormal numbers are kept");
}

static void subnormals_are_flushed_only_while_computing(void **state) {
  (void)state;
  kiln_pool *pool = make_pool(2);
  counting_job c = make_job(pool, 20, 0);
  c.in_tile = expect_flushing;
  test_expect_ok(kiln_pool_run(pool, &c.job));
  assert_false(flushes_subnormals());
  kiln_pool_destroy(pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lanes_go_in_order_and_are_robbed_from_the_far_end),
      cmocka_unit_test(every_tile_runs_once_within_the_seats),
      cmocka_unit_test(a_lone_job_spreads_over_all_seats),
      cmocka_unit_test(under_load_each_seat_keeps_to_one_job),
      cmocka_unit_test(seats_that_a_job_cannot_use_go_to_lower_priorities),
      cmocka_unit_test(jobs_go_by_priority_then_deadline_then_age),
      cmocka_unit_test(an_urgent_job_interrupts_another_which_then_goes_on),
      cmocka_unit_test(waiting_jobs_end_without_their_turn),
      cmocka_unit_test(no_tile_starts_after_a_failure),
      cmocka_unit_test(subnormals_are_flushed_only_while_computing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
