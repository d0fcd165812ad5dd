#include "base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Number `index` on the file's first line; 0 if there is none, as for "max". */
static double read_number(const char *folder, const char *name, int index) {
  char path[PATH_MAX], line[128];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return 0;
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  char *cursor = fgets(line, sizeof line, file);
  fclose(file);
  long long number = 0;
  for (int i = 0; cursor && i <= index; i++) number = strtoll(cursor, &cursor, 10);
  return (double)number;
}

static void tighten(double *limit, double amount, double unit) {
  if (amount > 0 && unit > 0) *limit = fmin(*limit, amount / unit);
}

static void read_group(const char *folder, kiln_cgroup_limits *limits) {
  tighten(&limits->cores, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
  tighten(&limits->cores, read_number(folder, "cpu.cfs_quota_us", 0),
          read_number(folder, "cpu.cfs_period_us", 0));
  tighten(&limits->memory_bytes, read_number(folder, "memory.max", 0), 1);
  tighten(&limits->memory_bytes, read_number(folder, "memory.limit_in_bytes", 0), 1);
}

/* Walks up to the mount point. A container may see only that, under its host's name for it. */
static void read_hierarchy(const char *root, const char *controllers, char *group,
                           kiln_cgroup_limits *limits) {
  for (;;) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group) <
        (int)sizeof folder)
      read_group(folder, limits);
    char *slash = strrchr(group, '/');
    if (!slash) return;
    *slash = '\0';
  }
}

kiln_cgroup_limits kiln_cgroup_read(const char *root) {
  kiln_cgroup_limits limits = {HUGE_VAL, HUGE_VAL};
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *file = fopen(line, "re");
  if (!file) return limits;
  /* Lines read ID:CONTROLLERS:GROUP. Version 2 names no controllers. */
  while (fgets(line, sizeof line, file)) {
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = '\0';
    if (!*controllers || strstr(controllers, "cpu") || strstr(controllers, "memory"))
      read_hierarchy(root, controllers, group, &limits);
  }
  fclose(file);
  return limits;
}
