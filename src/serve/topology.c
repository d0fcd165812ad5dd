#include "serve/topology.h"

#include <hwloc.h>

static void destroy_topology(void *topology) { hwloc_topology_destroy(topology); }

/* Takes the node's CPUs out of `left`, since several memories may hang from the same ones. */
static kiln_cpu_set take_cpus(kiln_arena *arena, const struct hwloc_obj *node, cpu_set_t *left) {
  int *cpus = NULL;
  size_t count = 0;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, left) || !hwloc_bitmap_isset(node->cpuset, cpu)) continue;
    CPU_CLR(cpu, left);
    KILN_APPEND(arena, cpus, count, (int)cpu);
  }
  return (kiln_cpu_set){cpus, count};
}

void kiln_place_threads(kiln_arena *arena, const cpu_set_t *allowed, int threads,
                        kiln_context_options *options) {
  hwloc_topology_t topology;
  if (hwloc_topology_init(&topology)) return;
  kiln_arena_defer(arena, destroy_topology, topology);
  if (hwloc_topology_load(topology)) return;

  cpu_set_t left = *allowed;
  kiln_cpu_set *sets = NULL;
  size_t count = 0, largest = 0;
  for (hwloc_obj_t node = NULL;
       (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));) {
    const kiln_cpu_set set = take_cpus(arena, node, &left);
    if (set.count) KILN_APPEND(arena, sets, count, set);
    largest = KILN_MAX(largest, set.count);
  }
  if (count < 2 || (size_t)threads <= largest) return;
  options->cpu_sets = sets;
  options->cpu_set_count = count;
}
