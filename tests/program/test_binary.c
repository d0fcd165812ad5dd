/* BYTES tensors on the wire. */
#include "base/memory.h"
#include "serve/binary.h"
#include "support/expect.h"

typedef struct trip {
  kiln_arena *arena;
  kiln_string raw;
  size_t count;
} trip;

static kiln_status *read_and_write(void *argument) {
  const trip *t = argument;
  kiln_tensor tensor = {.type = KILN_STRING, .bytes = t->count * sizeof(kiln_string)};
  KILN_TRY(kiln_binary_read(t->arena, t->raw, &tensor));
  assert_ptr_equal(((const kiln_string *)tensor.data)->data, t->raw.data + 4);
  kiln_string written;
  KILN_TRY(kiln_binary_write(t->arena, &tensor, &written));
  assert_int_equal(written.size, t->raw.size);
  assert_memory_equal(written.data, t->raw.data, written.size);
  return NULL;
}

static kiln_status *round_trip(const char *raw, size_t size, size_t count) {
  trip t = {NULL, {raw, size}, count};
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &t.arena));
  kiln_status *status = kiln_arena_guard(t.arena, read_and_write, &t);
  kiln_arena_destroy(t.arena);
  return status;
}

#define ROUND_TRIP(literal, count) round_trip(literal, sizeof(literal) - 1, count)

static void lengths_count_bytes(void **state) {
  (void)state;
  test_expect_ok(ROUND_TRIP("\6\0\0\0it\xE2\x80\x99s\0\0\0\0\2\0\0\0\xFF\0", 3));
  test_expect_message(ROUND_TRIP("\4\0\0\0it\xE2\x80\x99s", 1), "left over at offset 8");
  test_expect_message(ROUND_TRIP("\4\0\0\0it\xE2\x80\x99s\1\0\0\0x", 2), "element 1 at offset 8");
}

static void a_shape_cannot_claim_more_than_the_bytes_hold(void **state) {
  (void)state;
  test_expect_message(ROUND_TRIP("\1\0\0\0x", (size_t)1 << 40), "ends at offset 5, with 1 of");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lengths_count_bytes),
      cmocka_unit_test(a_shape_cannot_claim_more_than_the_bytes_hold),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
