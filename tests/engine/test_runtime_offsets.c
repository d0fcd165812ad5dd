/* Places in the activation block, for random lifetimes. */
#include "base/memory.h"
#include "runtime/offsets.h"
#include "support/expect.h"
#include "support/random.h"

enum { COUNT = 40 };

static void expect_apart(const kiln_lifetime *items, size_t size) {
  for (const kiln_lifetime *a = items; a < items + COUNT; a++) {
    assert_int_equal(a->offset % KILN_CACHE_LINE, 0);
    assert_true(a->offset + a->bytes <= size);
    for (const kiln_lifetime *b = items; b < a; b++)
      assert_true(b->last < a->first || a->offset + a->bytes <= b->offset ||
                  b->offset + b->bytes <= a->offset);
  }
}

static void live_tensors_stay_apart_and_others_share_a_middle(void **state) {
  (void)state;
  test_rng rng = {1};
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  for (int trial = 0; trial < 200; trial++) {
    const bool is_chain = trial % 2;
    kiln_lifetime items[COUNT], *list[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
      const size_t length = is_chain ? 1 : (size_t)TEST_PICK(&rng, 0, 1, 1, 2, 7, 30);
      items[i] = (kiln_lifetime){i, length == 30 ? SIZE_MAX : i + length,
                                 (size_t)TEST_PICK(&rng, 4, 100, 4096, 5000, 70000)};
      list[i] = &items[i];
    }
    const size_t size = kiln_assign_offsets(arena, list, COUNT);
    expect_apart(items, size);
    const size_t centred = kiln_centre_offsets(arena, list, COUNT, size);
    expect_apart(items, centred);
    assert_true(centred <= 2 * size);
    for (const kiln_lifetime *a = items + 2; is_chain && a < items + COUNT; a++) {
      const size_t middle = a[-2].offset + a[-2].bytes / 2;
      assert_in_range(a->offset + a->bytes / 2 + KILN_CACHE_LINE, middle,
                      middle + 2 * KILN_CACHE_LINE);
    }
  }
  kiln_arena_destroy(arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(live_tensors_stay_apart_and_others_share_a_middle),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
