/* The response cache: what counts as the same question, and what it keeps. */
#include <string.h>

#include "base/memory.h"
#include "serve/schedule/cache.h"
#include "support/expect.h"

enum { ANSWER_BYTES = 10000, ENTRIES = 3 };

static const char model, other_model;
static kiln_arena *arena;
static kiln_cache *cache;

static kiln_status *create(void *unused) {
  (void)unused;
  cache = kiln_cache_create(arena, ENTRIES * (ANSWER_BYTES + 1000));
  return NULL;
}

static int set_up(void **state) {
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  test_expect_ok(kiln_arena_guard(arena, create, state));
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  kiln_cache_forget(cache, &model);
  kiln_cache_forget(cache, &other_model);
  kiln_arena_destroy(arena);
  return 0;
}

#define NUMBER(n) ((kiln_tensor){"x", KILN_INT32, 1, {1}, &(int32_t){n}, 4})
#define STRINGS(a, b)                                             \
  ((kiln_tensor){"x",                                             \
                 KILN_STRING,                                     \
                 1,                                               \
                 {2},                                             \
                 (kiln_string[]){{a, strlen(a)}, {b, strlen(b)}}, \
                 2 * sizeof(kiln_string)})

static void put_sized(const void *owner, kiln_tensor input, int answer, size_t bytes) {
  static char data[(ENTRIES + 1) * ANSWER_BYTES];
  const kiln_tensor output = {"y",  KILN_INT8, 1, {(int64_t)bytes}, memset(data, answer, bytes),
                              bytes};
  kiln_cache_entry *entry =
      kiln_cache_prepare(cache, &(kiln_question){owner, &input, 1, &output, 1});
  assert_non_null(entry);
  kiln_cache_insert(cache, entry, &output);
  kiln_cache_release(entry);
}

static void put(const void *owner, kiln_tensor input, int answer) {
  put_sized(owner, input, answer, ANSWER_BYTES);
}

static kiln_cache_entry *find(const void *owner, kiln_tensor input, const char *output) {
  return kiln_cache_find(cache, &(kiln_question){owner, &input, 1, &(kiln_tensor){output}, 1});
}

/* Releases the entry; 0 if there is none. */
static int answer_of(kiln_cache_entry *entry) {
  if (!entry) return 0;
  const int answer = ((const uint8_t *)kiln_cache_contents(entry)->outputs->data)[ANSWER_BYTES - 1];
  kiln_cache_release(entry);
  return answer;
}

static int get(const void *owner, kiln_tensor input) { return answer_of(find(owner, input, "y")); }

static void every_part_of_a_question_counts(void **state) {
  (void)state;
  const kiln_tensor asked = NUMBER(1);
  put(&model, asked, 7);
  assert_int_equal(get(&model, NUMBER(1)), 7);
  assert_int_equal(get(&model, NUMBER(2)), 0);
  assert_int_equal(get(&other_model, asked), 0);
  assert_null(find(&model, asked, "z"));
  assert_int_equal(get(&model, (kiln_tensor){"w", KILN_INT32, 1, {1}, asked.data, 4}), 0);
  assert_int_equal(get(&model, (kiln_tensor){"x", KILN_UINT32, 1, {1}, asked.data, 4}), 0);
  assert_int_equal(get(&model, (kiln_tensor){"x", KILN_INT32, 2, {1, 1}, asked.data, 4}), 0);
}

static void strings_are_copied_and_compared_one_by_one(void **state) {
  (void)state;
  char text[] = "ab";
  put(&model, STRINGS(text, "c"), 7);
  text[0] = 'z';
  assert_int_equal(get(&model, STRINGS("ab", "c")), 7);
  assert_int_equal(get(&model, STRINGS("a", "bc")), 0);
  assert_int_equal(get(&model, STRINGS(text, "c")), 0);
}

static void the_least_recently_used_goes_first(void **state) {
  (void)state;
  for (int i = 1; i <= ENTRIES; i++) put(&model, NUMBER(i), i);
  put(&model, NUMBER(2), 9);                                     /* it is there already */
  put_sized(&model, NUMBER(5), 5, (ENTRIES + 1) * ANSWER_BYTES); /* it could never fit */
  assert_int_equal(get(&model, NUMBER(1)), 1);
  put(&model, NUMBER(4), 4);
  static const int expected[] = {0, 1, 0, 3, 4, 0};
  for (int i = 1; i <= 5; i++) assert_int_equal(get(&model, NUMBER(i)), expected[i]);
}

static void forgetting_spares_other_owners_and_answers_in_use(void **state) {
  (void)state;
  put(&model, NUMBER(1), 7);
  put(&other_model, NUMBER(1), 8);
  kiln_cache_entry *held = find(&model, NUMBER(1), "y");
  kiln_cache_forget(cache, &model);
  assert_int_equal(get(&model, NUMBER(1)), 0);
  assert_int_equal(get(&other_model, NUMBER(1)), 8);
  assert_int_equal(answer_of(held), 7);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
  const struct CMUnitTest tests[] = {
      TEST(every_part_of_a_question_counts),
      TEST(strings_are_copied_and_compared_one_by_one),
      TEST(the_least_recently_used_goes_first),
      TEST(forgetting_spares_other_owners_and_answers_in_use),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
