/* The placing of threads, on machines that hwloc makes up. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/cpu_sets.h"
#include "serve/topology.h"
#include "support/expect.h"

typedef struct placing {
  const char *machine;
  unsigned first_cpu, last_cpu; /* that the process may use */
  int threads;
  const char *expected; /* for each set: its first and last CPU, its size and its threads */
  kiln_arena *arena;
} placing;

static kiln_status *check_placing(void *argument) {
  const placing *p = argument;
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (unsigned cpu = p->first_cpu; cpu <= p->last_cpu; cpu++) CPU_SET(cpu, &allowed);
  setenv("HWLOC_SYNTHETIC", p->machine, true);
  kiln_context_options options = {0};
  kiln_place_threads(p->arena, &allowed, p->threads, &options);
  kiln_text found = {0};
  for (size_t s = 0; s < options.cpu_set_count; s++) {
    const kiln_cpu_set *set = &options.cpu_sets[s];
    kiln_text_printf(&found, "%s%d-%d/%zu:%d", s ? " " : "", set->cpus[0],
                     set->cpus[set->count - 1], set->count,
                     kiln_cpu_set_share(&options, p->threads, s));
  }
  assert_string_equal(kiln_text_string(&found), p->expected);
  kiln_text_free(&found);
  return NULL;
}

static void threads_follow_the_nodes_that_are_allowed(void **state) {
  (void)state;
  placing cases[] = {
      {"package:2 [numa] core:16 pu:2", 0, 63, 64, "0-31/32:32 32-63/32:32"},
      {"package:2 numa:2 core:32 pu:1", 0, 127, 128,
       "0-31/32:32 32-63/32:32 64-95/32:32 96-127/32:32"},
      /* Siblings numbered after all the cores, as Linux does on x86. */
      {"package:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)", 0, 7, 8, "0-5/4:4 2-7/4:4"},
      /* High-bandwidth memory beside the ordinary kind. */
      {"package:2 [numa] [numa] core:4 pu:1", 0, 7, 8, "0-3/4:4 4-7/4:4"},
      /* numactl -N 1; a cpuset across two nodes; a quota above and below a node's size. */
      {"package:2 [numa] core:16 pu:2", 32, 63, 32, ""},
      {"package:4 [numa] core:8 pu:1", 6, 15, 10, "6-7/2:2 8-15/8:8"},
      {"package:2 [numa] core:8 pu:1", 0, 15, 11, "0-7/8:6 8-15/8:5"},
      {"package:2 [numa] core:8 pu:1", 0, 15, 8, ""},
      {"package:1 [numa] core:8 pu:1", 0, 7, 16, ""},
  };
  for (placing *p = cases; p < cases + KILN_COUNT(cases); p++) {
    test_expect_ok(kiln_arena_create(&kiln_system_allocator, &p->arena));
    test_expect_ok(kiln_arena_guard(p->arena, check_placing, p));
    kiln_arena_destroy(p->arena);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(threads_follow_the_nodes_that_are_allowed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
