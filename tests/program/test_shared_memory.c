/* What a client can do to a region in the middle of a request. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "serve/shared_memory.h"
#include "support/expect.h"

enum { BYTES = 1 << 20 };

typedef struct scene {
  kiln_arena *server, *request;
  kiln_shared_memory *memory;
  int file;
  kiln_shared_span span;
  const char *copy;
} scene;

static kiln_status *create(void *argument) {
  scene *s = argument;
  s->memory = kiln_shared_memory_create(s->server, BYTES);
  return NULL;
}

static kiln_status *resolve(void *argument) {
  scene *s = argument;
  return kiln_shared_memory_resolve(s->memory, s->request, "r", 0, BYTES, &s->span);
}

static scene begin_request(void) {
  scene s = {0};
  char key[64];
  snprintf(key, sizeof key, "/kiln-test-%d", getpid());
  s.file = shm_open(key, O_RDWR | O_CREAT | O_EXCL, 0600);
  assert_int_equal(ftruncate(s.file, BYTES), 0);
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &s.server));
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &s.request));
  test_expect_ok(kiln_arena_guard(s.server, create, &s));
  test_expect_ok(kiln_shared_memory_register(s.memory, &(kiln_region_info){"r", key, 0, BYTES}));
  shm_unlink(key);
  test_expect_ok(kiln_arena_guard(s.request, resolve, &s));
  return s;
}

static void end_request(const scene *s) {
  kiln_arena_destroy(s->request);
  kiln_arena_destroy(s->server);
  close(s->file);
}

static void fill(void *argument) {
  const kiln_shared_span *span = argument;
  memset(span->data, 7, span->bytes);
}

static void unregistering_leaves_the_span_in_place(void) {
  scene s = begin_request();
  kiln_shared_memory_unregister(s.memory, "r");
  fill(&s.span);
  test_expect_ok(kiln_shared_span_check(&s.span));
  char last = 0;
  assert_int_equal(pread(s.file, &last, 1, BYTES - 1), 1);
  assert_int_equal(last, 7);
  test_expect_message(kiln_arena_guard(s.request, resolve, &s), "Unable to find");
  end_request(&s);
}

static void truncating_fails_the_check_even_if_the_object_grows_again(void) {
  scene s = begin_request();
  assert_int_equal(ftruncate(s.file, BYTES / 2), 0);
  kiln_thread worker;
  test_expect_ok(kiln_thread_start(&worker, "worker", fill, &s.span));
  kiln_thread_join(&worker);
  assert_int_equal(ftruncate(s.file, BYTES), 0);
  test_expect_message(kiln_shared_span_check(&s.span), "was truncated");
  test_expect_message(kiln_arena_guard(s.request, resolve, &s), "was truncated");
  end_request(&s);
}

static kiln_status *copy(void *argument) {
  scene *s = argument;
  return kiln_shared_memory_copy(s->memory, s->request, &s->span, &s->copy);
}

static void copies_have_a_limit(void) {
  scene s = begin_request(), other = s;
  fill(&s.span);
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &other.request));
  test_expect_ok(kiln_arena_guard(other.request, copy, &other));
  test_expect_message(kiln_arena_guard(s.request, copy, &s), "limit of 1048576 bytes; try again");
  kiln_arena_destroy(other.request);
  test_expect_ok(kiln_arena_guard(s.request, copy, &s));
  assert_memory_equal(s.copy, s.span.data, BYTES);
  s.span.bytes++;
  test_expect_message(kiln_arena_guard(s.request, copy, &s), "may have at most 1048576");
  end_request(&s);
}

/* One case, since cmocka puts its own handler for SIGBUS in place before each. */
static void spans_outlast_their_regions(void **state) {
  (void)state;
  unregistering_leaves_the_span_in_place();
  truncating_fails_the_check_even_if_the_object_grows_again();
  copies_have_a_limit();
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(spans_outlast_their_regions)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
