/* Importing when memory runs out, at each allocation in turn. Run from the repository's root. */
#include "base/file.h"
#include "import/onnx/onnx.h"
#include "support/expect.h"

typedef struct ration {
  size_t allocations_left, bytes_held;
} ration;

static void *allocate(void *user, size_t bytes, size_t alignment) {
  ration *memory = user;
  if (memory->allocations_left == 0) return NULL;
  memory->allocations_left--;
  memory->bytes_held += bytes;
  return kiln_system_allocator.allocate(kiln_system_allocator.user, bytes, alignment);
}

static void release(void *user, void *block, size_t bytes) {
  ((ration *)user)->bytes_held -= bytes;
  kiln_system_allocator.release(kiln_system_allocator.user, block, bytes);
}

static kiln_status *run_importer(void *import) { return kiln_onnx_importer.import(import); }

static void test_each_failure_is_a_status_and_leaks_nothing(void **state) {
  (void)state;
  kiln_buffer *file;
  test_expect_ok(
      kiln_file_read(&kiln_system_allocator, "examples/digits/digits.onnx", 0, KILN_TO_END, &file));
  size_t allowed = 0;
  for (bool loaded = false; !loaded; allowed++) {
    ration memory = {allowed};
    const kiln_allocator allocator = {allocate, release, &memory};
    kiln_import import = {.data = kiln_buffer_data(file),
                          .bytes = kiln_buffer_size(file),
                          .options = &(kiln_model_options){0},
                          .budget = SIZE_MAX};
    kiln_status *status = kiln_arena_create(&allocator, &import.scratch);
    if (!status) status = kiln_arena_guard(import.scratch, run_importer, &import);
    loaded = !status;
    if (status) assert_int_equal(kiln_status_code(status), KILN_RESOURCE_EXHAUSTED);
    kiln_status_free(status);
    kiln_graph_destroy(import.graphs);
    kiln_arena_destroy(import.scratch);
    assert_int_equal(memory.bytes_held, 0);
  }
  assert_true(allowed > 5);
  kiln_buffer_release(file);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_each_failure_is_a_status_and_leaks_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
