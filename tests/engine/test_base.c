#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "support/expect.h"

typedef struct fixture {
  kiln_arena *arena;
  char folder[PATH_MAX];
} fixture;

static int set_up(void **state) {
  static fixture f;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &f.arena));
  const char *temporary = getenv("TMPDIR");
  snprintf(f.folder, sizeof f.folder, "%s/kiln-test-XXXXXX", temporary ? temporary : "/tmp");
  *state = &f;
  return mkdtemp(f.folder) ? 0 : -1;
}

static void remove_tree(kiln_arena *arena, const char *path) {
  char **names = NULL;
  size_t count = 0;
  if (kiln_file_kind_of(path) == KILN_FILE_FOLDER)
    test_expect_ok(kiln_folder_list(arena, path, &names, &count));
  for (size_t i = 0; i < count; i++)
    remove_tree(arena, kiln_arena_printf(arena, "%s/%s", path, names[i]));
  assert_int_equal(remove(path), 0);
}

static int tear_down(void **state) {
  fixture *f = *state;
  remove_tree(f->arena, f->folder);
  kiln_arena_destroy(f->arena);
  return 0;
}

static char *path_of(const fixture *f, const char *name) {
  return kiln_arena_printf(f->arena, "%s/%s", f->folder, name);
}

static void put(const fixture *f, const char *name, const char *contents) {
  char *folder = path_of(f, name);
  *strrchr(folder, '/') = '\0';
  test_expect_ok(kiln_folder_create(folder));
  test_expect_ok(kiln_file_write(path_of(f, name), contents, strlen(contents)));
}

static void statuses_gain_context(void **state) {
  (void)state;
  kiln_status *status = kiln_status_wrap(kiln_invalid("%d%% wrong", 7), "in '%s'", "x");
  kiln_status *clone = kiln_status_clone(status);
  kiln_status_free(status);
  assert_int_equal(kiln_status_code(clone), KILN_INVALID_ARGUMENT);
  assert_string_equal(kiln_status_message(clone), "in 'x': 7% wrong");
  kiln_status_free(clone);
  test_expect_message(kiln_status_wrap(kiln_out_of_memory(), "here"), "here: out of memory");
  assert_string_equal(kiln_status_message(kiln_out_of_memory()), "out of memory");
  assert_int_equal(kiln_status_code(NULL), KILN_OK);
}

static kiln_status *ask_too_much(void *arena) {
  kiln_arena_alloc(arena, SIZE_MAX / 2, 4);
  return NULL;
}

static kiln_status *fail_inside_then_outside(void *arena) {
  test_expect_message(kiln_arena_guard(arena, ask_too_much, arena), "out of memory");
  return ask_too_much(arena);
}

static void guards_nest(void **state) {
  const fixture *f = *state;
  test_expect_message(kiln_arena_guard(f->arena, fail_inside_then_outside, f->arena), "out of");
  assert_null(kiln_arena_try_alloc(f->arena, SIZE_MAX, 1));
}

static void push_one(void *digits) { *(int *)digits = *(int *)digits * 10 + 1; }
static void push_two(void *digits) { *(int *)digits = *(int *)digits * 10 + 2; }

static void cleanups_run_last_first(void **state) {
  (void)state;
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  int digits = 0;
  kiln_arena_defer(arena, push_one, &digits);
  kiln_arena_defer(arena, push_two, &digits);
  kiln_arena_destroy(arena);
  assert_int_equal(digits, 21);
}

static void arrays_and_maps_grow(void **state) {
  const fixture *f = *state;
  kiln_map map = {.arena = f->arena};
  assert_null(kiln_map_get(&map, "", 0));
  char **names = NULL;
  for (size_t count = 0; count < 5000;) {
    char *name = kiln_arena_printf(f->arena, "value_%zu", count);
    KILN_APPEND(f->arena, names, count, name);
    kiln_map_put(&map, name, strlen(name), NULL);
    kiln_map_put(&map, name, strlen(name), name);
  }
  kiln_map_put(&map, NULL, 0, &map);
  assert_int_equal(map.count, 5001);
  for (size_t i = 0; i < 5000; i++)
    assert_ptr_equal(kiln_map_get(&map, names[i], strlen(names[i])), names[i]);
  assert_ptr_equal(kiln_map_get(&map, "", 0), &map);
  assert_null(kiln_map_get(&map, "value_", 6));
}

static void blocks_are_aligned(void **state) {
  (void)state;
  const size_t sizes[] = {0, 1, KILN_HUGE_PAGE - 1, KILN_HUGE_PAGE, 3 * KILN_HUGE_PAGE + 5};
  for (size_t i = 0; i < KILN_COUNT(sizes); i++) {
    char *block = kiln_alloc(&kiln_system_allocator, sizes[i]);
    assert_non_null(block);
    assert_int_equal((uintptr_t)block % KILN_CACHE_LINE, 0);
    memset(block, 1, sizes[i]);
    kiln_free(&kiln_system_allocator, block, sizes[i]);
  }
  kiln_buffer *buffer;
  test_expect_message(kiln_buffer_create(&kiln_system_allocator, SIZE_MAX, &buffer), "out of");
}

static void text_grows_at_every_length(void **state) {
  (void)state;
  for (int width = 1; width < 300; width++) {
    kiln_text text = {0};
    kiln_text_puts(&text, "a");
    kiln_text_printf(&text, "%*d", width, 7);
    assert_int_equal(strlen(kiln_text_string(&text)), 1 + width);
    assert_int_equal(text.size, 1 + width);
    assert_null(kiln_text_reserve(&text, SIZE_MAX));
    kiln_text_puts(&text, "lost");
    assert_true(text.failed);
    assert_int_equal(text.size, 1 + width);
    kiln_text_free(&text);
  }
}

static void labels_hold_any_shape(void **state) {
  (void)state;
  int64_t dims[20];
  for (size_t i = 0; i < KILN_COUNT(dims); i++) dims[i] = INT64_MIN;
  assert_string_equal(kiln_dims_label(dims, 0).text, "[]");
  assert_int_equal(strlen(kiln_dims_label(dims, KILN_MAX_RANK).text), 21 * KILN_MAX_RANK + 1);
  assert_non_null(strstr(kiln_dims_label(dims, 20).text, "808,...]"));
}

static void keep_line(void *text, kiln_log_level level, const char *line) {
  kiln_text_printf(text, "%d %s", (int)level, line);
}

static void a_name_cannot_forge_a_log_line(void **state) {
  (void)state;
  kiln_text text = {0};
  kiln_log(&(kiln_log_sink){keep_line, &text}, KILN_LOG_WARNING, "model '%s'", "é\nready\033");
  assert_string_equal(kiln_text_string(&text), "2 model 'é\\x0aready\\x1b'");
  kiln_text_free(&text);
}

static kiln_status *read_file(const char *path, uint64_t offset, size_t bytes, const char *want) {
  kiln_buffer *buffer;
  KILN_TRY(kiln_file_read(&kiln_system_allocator, path, offset, bytes, &buffer));
  assert_int_equal(kiln_buffer_size(buffer), strlen(want));
  assert_memory_equal(kiln_buffer_data(buffer), want, strlen(want));
  kiln_buffer_release(buffer);
  return NULL;
}

static void files_are_read_by_range(void **state) {
  const fixture *f = *state;
  put(f, "a/b/digits", "0123456789");
  const char *digits = path_of(f, "a/b/digits");
  test_expect_ok(read_file(digits, 2, 3, "234"));
  test_expect_ok(read_file(digits, 7, KILN_TO_END, "789"));
  test_expect_ok(read_file(digits, 10, KILN_TO_END, ""));
  test_expect_message(read_file(digits, 8, 3, ""), "it has only 10");
  test_expect_message(read_file(digits, UINT64_MAX, KILN_TO_END, ""), "it has only 10");
  test_expect_message(read_file(path_of(f, "a"), 0, KILN_TO_END, ""), "a folder");
  test_expect_message(kiln_folder_create(digits), "a/b/digits");
  assert_int_equal(mkfifo(path_of(f, "pipe"), 0600), 0);
  test_expect_message(read_file(path_of(f, "pipe"), 0, KILN_TO_END, ""), "not a regular file");
  kiln_status *missing = read_file(path_of(f, "missing"), 0, 1, "");
  assert_int_equal(kiln_status_code(missing), KILN_NOT_FOUND);
  test_expect_message(missing, "/missing': No such file");
}

static void folders_are_listed_in_order(void **state) {
  const fixture *f = *state;
  const char *const files[] = {"list/b", "list/c/d", "list/.a"};
  for (size_t i = 0; i < KILN_COUNT(files); i++) put(f, files[i], "");
  char **names;
  size_t count;
  test_expect_ok(kiln_folder_list(f->arena, path_of(f, "list"), &names, &count));
  assert_int_equal(count, 3);
  assert_string_equal(kiln_arena_printf(f->arena, "%s %s %s", names[0], names[1], names[2]),
                      ".a b c");
}

static void the_tightest_cgroup_limit_counts(void **state) {
  const fixture *f = *state;
  assert_true(isinf(kiln_cgroup_read(path_of(f, "none")).cores));

  put(f, "v2/proc/self/cgroup", "0::/pod/app\n");
  put(f, "v2/sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  put(f, "v2/sys/fs/cgroup/pod/app/memory.max", "4096\n");
  put(f, "v2/sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  put(f, "v2/sys/fs/cgroup/pod/memory.max", "max\n");
  kiln_cgroup_limits limits = kiln_cgroup_read(path_of(f, "v2"));
  assert_true(limits.cores == 2.5 && limits.memory_bytes == 4096);

  /* In a container, the group has its host's name but is mounted as the root. */
  put(f, "v1/proc/self/cgroup", "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n1:pids:/\n");
  put(f, "v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  put(f, "v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  put(f, "v1/sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
  limits = kiln_cgroup_read(path_of(f, "v1"));
  assert_true(limits.cores == 0.5 && limits.memory_bytes == 8192);
  put(f, "v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  assert_true(isinf(kiln_cgroup_read(path_of(f, "v1")).cores));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(statuses_gain_context),
      cmocka_unit_test(guards_nest),
      cmocka_unit_test(cleanups_run_last_first),
      cmocka_unit_test(arrays_and_maps_grow),
      cmocka_unit_test(blocks_are_aligned),
      cmocka_unit_test(text_grows_at_every_length),
      cmocka_unit_test(labels_hold_any_shape),
      cmocka_unit_test(a_name_cannot_forge_a_log_line),
      cmocka_unit_test(files_are_read_by_range),
      cmocka_unit_test(folders_are_listed_in_order),
      cmocka_unit_test(the_tightest_cgroup_limit_counts),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
