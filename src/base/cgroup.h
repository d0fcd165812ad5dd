/* The limits that Linux control groups, of either version, put on this process. Thread-safe. */
#ifndef KILN_BASE_CGROUP_H
#define KILN_BASE_CGROUP_H

#include "base/common.h"

/* The tightest of the process's group and its ancestors; HUGE_VAL where there is no limit. */
typedef struct kiln_cgroup_limits {
  double cores;
  double memory_bytes;
} kiln_cgroup_limits;

/* `root` is the folder that holds proc/ and sys/: "" for the real ones. */
kiln_cgroup_limits kiln_cgroup_read(const char *root);

#endif
