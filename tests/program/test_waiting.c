/* Who goes next, on a clock that the test turns. Tickets are named by letters from 'a', in order of
 * arrival, and times are in microseconds. */
#include <string.h>

#include "serve/schedule/waiting.h"
#include "support/expect.h"
#include "support/random.h"

#define SETTINGS(...) (&(Kiln__DynamicBatching){.base = {0}, __VA_ARGS__})
#define POLICY(...) (&(Kiln__QueuePolicy){.base = {0}, __VA_ARGS__})
#define PREFERRED(...)                              \
  .preferred_batch_size = (int32_t[]){__VA_ARGS__}, \
  .n_preferred_batch_size = KILN_COUNT(((int32_t[]){__VA_ARGS__}))
#define DELAY KILN__QUEUE_POLICY__TIMEOUT_ACTION__DELAY

enum { TICKETS = 26 };

static const kiln_tensor_info inputs[] = {
    {"x", KILN_FLOAT32, 2, {-1, -1}},
    {"mask", KILN_FLOAT32, 1, {-1}, .optional = true},
    {"bias", KILN_FLOAT32, 1, {-1}, .optional = true},
};
static const kiln_signature signature = {"", inputs, KILN_COUNT(inputs)};

static struct {
  kiln_waiting waiting;
  kiln_ticket tickets[TICKETS];
  kiln_tensor tensors[TICKETS];
  size_t count;
  uint64_t now_us, wake_ns;
  struct kiln_tickets ended;
} room;

static void open_room(const Kiln__DynamicBatching *settings, int64_t max_rows) {
  memset(&room, 0, sizeof room);
  TAILQ_INIT(&room.ended);
  kiln_waiting_init(&room.waiting, settings, &signature, max_rows);
}

static kiln_status *try_add(kiln_ticket ticket, int64_t width) {
  if (!ticket.rows) ticket.rows = 1;
  room.tensors[room.count] = (kiln_tensor){"x", KILN_FLOAT32, 2, {ticket.rows, width}};
  ticket.inputs = &room.tensors[room.count];
  ticket.input_count = 1;
  ticket.times.queued = room.now_us * 1000;
  room.tickets[room.count] = ticket;
  return kiln_waiting_add(&room.waiting, &room.tickets[room.count++]);
}

#define TRY_ADD(...) try_add((kiln_ticket){NULL, __VA_ARGS__}, 1)
#define ADD(...) test_expect_ok(TRY_ADD(__VA_ARGS__))

static void add_widths(const char *digits) {
  for (; *digits; digits++) test_expect_ok(try_add((kiln_ticket){0}, *digits - '0'));
}

/* The next batch; valid until the next call. */
static const char *take(void) {
  static char names[TICKETS + 1];
  struct kiln_tickets members = TAILQ_HEAD_INITIALIZER(members);
  room.wake_ns = kiln_waiting_take(&room.waiting, room.now_us * 1000, &members, &room.ended);
  char *end = names;
  const kiln_ticket *ticket;
  TAILQ_FOREACH(ticket, &members, link) *end++ = (char)('a' + (ticket - room.tickets));
  *end = 0;
  return names;
}

static void expect_batches(const char *expected) {
  char batches[2 * TICKETS + 1] = "", *end = batches;
  for (const char *batch; *(batch = take());) end = stpcpy(stpcpy(end, " "), batch);
  assert_string_equal(batches + (end > batches), expected);
}

static uint64_t expire_at(uint64_t us) {
  room.now_us = us;
  return kiln_waiting_expire(&room.waiting, us * 1000, &room.ended);
}

static void expect_ended(char name, kiln_code code, const char *message) {
  kiln_ticket *ticket = TAILQ_FIRST(&room.ended);
  assert_ptr_equal(ticket, &room.tickets[name - 'a']);
  TAILQ_REMOVE(&room.ended, &room.tickets[name - 'a'], link);
  assert_int_equal(kiln_status_code(room.tickets[name - 'a'].status), code);
  test_expect_message(room.tickets[name - 'a'].status, message);
}

static void without_batching_each_goes_alone_in_turn(void **state) {
  (void)state;
  open_room(NULL, 0);
  ADD(.priority = 2, .timeout_us = 1);
  ADD(.priority = 1);
  room.now_us = 1000;
  expect_batches("a b");
  open_room(SETTINGS(.max_queue_delay_microseconds = 500), 0);
  add_widths("11");
  expect_batches("a b");
}

static void without_a_delay_a_batch_is_what_is_there_and_fits(void **state) {
  (void)state;
  open_room(SETTINGS(), 4);
  static const int64_t rows[] = {1, 2, 2, 2, 9, 1};
  for (size_t i = 0; i < KILN_COUNT(rows); i++) ADD(.rows = rows[i]);
  expect_batches("ab cd e f");
}

static void a_short_batch_waits_out_its_oldest_member(void **state) {
  (void)state;
  open_room(SETTINGS(.max_queue_delay_microseconds = 500), 4);
  add_widths("1");
  room.now_us = 499;
  add_widths("1");
  expect_batches("");
  assert_int_equal(room.wake_ns, 500000);
  room.now_us = 500;
  expect_batches("ab");
  assert_int_equal(room.wake_ns, KILN_NEVER);
  add_widths("11111");
  expect_batches("cdef");

  open_room(SETTINGS(.max_queue_delay_microseconds = UINT64_MAX), 4);
  room.now_us = 7;
  add_widths("1");
  expect_batches("");
}

static void the_largest_preferred_size_goes_at_once(void **state) {
  (void)state;
  open_room(SETTINGS(PREFERRED(4, 2), .max_queue_delay_microseconds = 500), 8);
  add_widths("1111111");
  expect_batches("abcd ef");
  add_widths("1111");
  room.now_us = 500;
  expect_batches("ghijk"); /* late, so all that fit */
}

static void only_equal_shapes_share_a_batch(void **state) {
  (void)state;
  open_room(SETTINGS(.max_queue_delay_microseconds = 500), 3);
  add_widths("1213211");
  expect_batches("acf be d"); /* with others behind it, a batch does not wait */
  room.now_us = 500;
  expect_batches("g");
}

static void only_equal_sets_of_optional_inputs_share_a_batch(void **state) {
  (void)state;
  open_room(SETTINGS(), 8);
  add_widths("111111");
  kiln_tensor given[6][2];
  for (size_t i = 0; i < 6; i++) {
    given[i][0] = room.tensors[i];
    given[i][1] = (kiln_tensor){inputs[i % 3].name, KILN_FLOAT32, 1, {1}};
    room.tickets[i].inputs = given[i];
    room.tickets[i].input_count = i % 3 ? 2 : 1;
  }
  expect_batches("ad be cf");
}

static void levels_go_in_order_and_each_is_first_come_first_served(void **state) {
  (void)state;
  open_room(SETTINGS(.priority_levels = UINT64_MAX - 1, .default_priority_level = 5), 2);
  static const uint64_t levels[] = {UINT64_MAX - 1, 0, 9, 1, UINT64_MAX, 5, 1, 2};
  for (size_t i = 0; i < KILN_COUNT(levels); i++) ADD(.priority = levels[i]);
  expect_batches("dg hb ef ca");
}

static void each_level_has_its_own_size(void **state) {
  (void)state;
  Kiln__DynamicBatching__PriorityQueuePolicyEntry first = {.key = 1,
                                                           .value = POLICY(.max_queue_size = 1)};
  Kiln__DynamicBatching__PriorityQueuePolicyEntry *policies[] = {&first};
  open_room(SETTINGS(.priority_levels = 3, .default_priority_level = 2,
                     .default_queue_policy = POLICY(.max_queue_size = 2),
                     .priority_queue_policy = policies, .n_priority_queue_policy = 1),
            0);
  ADD();
  ADD();
  test_expect_message(TRY_ADD(), "Exceeds maximum queue size");
  ADD(.priority = 3);
  ADD(.priority = 1);
  test_expect_message(TRY_ADD(.priority = 1), "Exceeds maximum queue size");
  kiln_waiting_remove(&room.waiting, &room.tickets[0]);
  ADD();
  expect_batches("e b g d");
}

static void a_queue_without_a_size_is_still_bounded(void **state) {
  (void)state;
  open_room(NULL, 0);
  ADD(.bytes = KILN_MAX_WAITING_BYTES + 1);
  test_expect_message(TRY_ADD(), "Exceeds maximum queue size");
  expect_batches("a");
  static kiln_ticket many[KILN_MAX_WAITING];
  for (size_t i = 0; i < KILN_COUNT(many); i++)
    test_expect_ok(kiln_waiting_add(&room.waiting, &many[i]));
  test_expect_message(TRY_ADD(), "Exceeds maximum queue size");
}

static void a_timeout_rejects_and_an_override_only_shortens(void **state) {
  (void)state;
  open_room(SETTINGS(.default_queue_policy = POLICY(.default_timeout_microseconds = 100,
                                                    .allow_timeout_override = true)),
            4);
  ADD(.timeout_us = 900);
  ADD(.timeout_us = 30);
  assert_int_equal(expire_at(29), 30000);
  assert_true(TAILQ_EMPTY(&room.ended));
  assert_int_equal(expire_at(30), 100000);
  expect_ended('b', KILN_UNAVAILABLE, "Request timeout expired");
  ADD();
  room.now_us = 100;
  expect_batches("c");
  expect_ended('a', KILN_UNAVAILABLE, "Request timeout expired");

  open_room(SETTINGS(.default_queue_policy = POLICY(.allow_timeout_override = true)), 4);
  ADD(.timeout_us = UINT64_MAX);
  ADD(.timeout_us = 30);
  assert_int_equal(expire_at(30), KILN_NEVER);
  expect_ended('b', KILN_UNAVAILABLE, "Request timeout expired");
  expect_batches("a");
}

static void a_delayed_ticket_goes_last_in_its_level(void **state) {
  (void)state;
  open_room(SETTINGS(.priority_levels = 2, .default_priority_level = 1,
                     .default_queue_policy =
                         POLICY(.timeout_action = DELAY, .allow_timeout_override = true)),
            0);
  ADD(.priority = 2);
  ADD(.timeout_us = 10);
  ADD();
  assert_int_equal(expire_at(10), KILN_NEVER);
  ADD();
  expect_batches("c d b a");
  assert_true(TAILQ_EMPTY(&room.ended));
}

static void a_deadline_ends_a_ticket_whatever_the_policy(void **state) {
  (void)state;
  open_room(SETTINGS(.default_queue_policy =
                         POLICY(.timeout_action = DELAY, .default_timeout_microseconds = 10)),
            4);
  ADD();
  ADD(.deadline_ns = 50000);
  ADD();
  assert_int_equal(expire_at(10), 50000);
  room.now_us = 50;
  expect_batches("ac");
  expect_ended('b', KILN_DEADLINE_EXCEEDED, "deadline");
}

static void members_of_a_failed_batch_go_first_and_alone(void **state) {
  (void)state;
  open_room(SETTINGS(.max_queue_delay_microseconds = 500), 2);
  add_widths("1111");
  assert_string_equal(take(), "ab");
  kiln_waiting_return(&room.waiting, &room.tickets[0]);
  kiln_waiting_return(&room.waiting, &room.tickets[1]);
  expect_batches("a b cd");
}

/* Takes a batch, and counts how often each ticket has left. */
static void take_and_check(int *exits) {
  int64_t rows = 0;
  const char *batch = take();
  for (const char *name = batch; *name; name++) {
    const kiln_ticket *ticket = &room.tickets[*name - 'a'];
    assert_int_equal(ticket->inputs->shape[1], room.tensors[*batch - 'a'].shape[1]);
    assert_true(kiln_ticket_is_wanted(ticket, room.now_us * 1000));
    rows += ticket->rows;
    exits[*name - 'a']++;
  }
  assert_true(rows <= 5);
}

static void every_ticket_leaves_exactly_once(void **state) {
  (void)state;
  test_rng rng = {7};
  for (int round = 0; round < 500; round++) {
    const Kiln__QueuePolicy *policy =
        POLICY(.timeout_action = round % 2 ? DELAY : 0, .allow_timeout_override = true);
    open_room(SETTINGS(PREFERRED(2, 4), .max_queue_delay_microseconds = (uint64_t)round % 3 * 20,
                       .priority_levels = 3, .default_priority_level = 2,
                       .default_queue_policy = (Kiln__QueuePolicy *)policy),
              5);
    int exits[TICKETS] = {0};
    while (room.count < TICKETS || room.waiting.count) {
      room.now_us += (uint64_t)test_random_int(&rng, 0, 5);
      const kiln_ticket ticket = {.priority = (uint64_t)test_random_int(&rng, 0, 4),
                                  .timeout_us = (uint64_t)TEST_PICK(&rng, 0, 5, 30),
                                  .deadline_ns = (uint64_t)TEST_PICK(&rng, 0, 0, 0, 40000),
                                  .rows = test_random_int(&rng, 1, 3)};
      if (room.count < TICKETS) test_expect_ok(try_add(ticket, test_random_int(&rng, 1, 2)));
      const int64_t action = test_random_int(&rng, 0, 4);
      if (action == 0) take_and_check(exits);
      if (action == 1) assert_true(expire_at(room.now_us) > room.now_us * 1000);
    }
    const kiln_ticket *ticket;
    TAILQ_FOREACH(ticket, &room.ended, link) {
      exits[ticket - room.tickets]++;
      kiln_status_free(ticket->status);
    }
    for (size_t i = 0; i < TICKETS; i++) assert_int_equal(exits[i], 1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(without_batching_each_goes_alone_in_turn),
      cmocka_unit_test(without_a_delay_a_batch_is_what_is_there_and_fits),
      cmocka_unit_test(a_short_batch_waits_out_its_oldest_member),
      cmocka_unit_test(the_largest_preferred_size_goes_at_once),
      cmocka_unit_test(only_equal_shapes_share_a_batch),
      cmocka_unit_test(only_equal_sets_of_optional_inputs_share_a_batch),
      cmocka_unit_test(levels_go_in_order_and_each_is_first_come_first_served),
      cmocka_unit_test(each_level_has_its_own_size),
      cmocka_unit_test(a_queue_without_a_size_is_still_bounded),
      cmocka_unit_test(a_timeout_rejects_and_an_override_only_shortens),
      cmocka_unit_test(a_delayed_ticket_goes_last_in_its_level),
      cmocka_unit_test(a_deadline_ends_a_ticket_whatever_the_policy),
      cmocka_unit_test(members_of_a_failed_batch_go_first_and_alone),
      cmocka_unit_test(every_ticket_leaves_exactly_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
