/* Strings in .npy files. tests/python/test_cli_run.py checks the other types against NumPy. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "formats/npy.h"
#include "support/expect.h"

/* As numpy.save writes np.array(["é’", "", "a🔥"], ">U2"), less the header's padding. */
static const char big_endian_text[] =
    "\x93NUMPY\1\0\x39\0{'descr': '>U2', 'fortran_order': False, 'shape': (3,), }"
    "\0\0\0\xe9\0\0\x20\x19\0\0\0\0\0\0\0\0\0\0\0a\0\1\xf5\x25";

typedef struct fixture {
  kiln_arena *arena;
  char path[32];
} fixture;

static void expect_strings(const kiln_tensor *tensor) {
  static const char *const expected[] = {"é’", "", "a🔥"};
  assert_int_equal(tensor->type, KILN_STRING);
  assert_string_equal(kiln_dims_label(tensor->shape, tensor->rank).text, "[3]");
  for (size_t i = 0; i < KILN_COUNT(expected); i++) {
    const kiln_string *got = (const kiln_string *)tensor->data + i;
    assert_int_equal(got->size, strlen(expected[i]));
    assert_memory_equal(got->data, expected[i], got->size);
  }
}

static kiln_status *read_write_read(void *argument) {
  fixture *f = argument;
  kiln_tensor text, bytes;
  KILN_TRY(kiln_file_write(f->path, big_endian_text, sizeof big_endian_text - 1));
  KILN_TRY(kiln_npy_read(f->arena, f->path, &text));
  expect_strings(&text);
  KILN_TRY(kiln_npy_write(f->arena, f->path, &text));
  KILN_TRY(kiln_npy_read(f->arena, f->path, &bytes));
  expect_strings(&bytes);
  return NULL;
}

static void text_becomes_utf8_and_is_written_as_bytes(void **state) {
  (void)state;
  fixture f = {.path = "/tmp/kiln-npy-XXXXXX"};
  assert_int_equal(close(mkstemp(f.path)), 0);
  assert_null(kiln_arena_create(&kiln_system_allocator, &f.arena));
  kiln_status *status = kiln_arena_guard(f.arena, read_write_read, &f);
  kiln_arena_destroy(f.arena);
  unlink(f.path);
  if (status) fail_msg("%s", kiln_status_message(status));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(text_becomes_utf8_and_is_written_as_bytes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
