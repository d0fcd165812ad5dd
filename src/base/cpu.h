/* What this process may use of the processor. Thread-safe. */
#ifndef KILN_BASE_CPU_H
#define KILN_BASE_CPU_H

#include "base/common.h"

enum {
  KILN_CPU_AVX2 = 1 << 0,   /* with FMA and F16C */
  KILN_CPU_AVX512 = 1 << 1, /* F, BW, DQ and VL */
  KILN_CPU_NEON = 1 << 2,
  KILN_CPU_SVE256 = 1 << 3, /* SVE, with vectors of exactly 256 bits */
};

typedef struct kiln_cpu {
  char name[64];
  uint64_t features;         /* those that both the CPU and the OS allow */
  size_t l1_bytes, l2_bytes; /* data caches of one core */
  /* It adds vectors in other units than those that multiply. $KILN_PAIRED_PRODUCTS, as "on" or
   * "off", says so or not for any CPU. */
  bool spare_adders;
} kiln_cpu;

const kiln_cpu *kiln_cpu_info(void);

/* Cores that the affinity mask and the cgroup quota allow; at least 1. */
int kiln_cpu_count(void);

/* The number of the CPU that this thread is on now, or -1. */
int kiln_cpu_current(void);

#endif
