#include "base/cpu.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"

static kiln_cpu cpu;

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static uint64_t read_features(void) {
  enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return 0;
  /* XCR0 lists the registers that the OS saves when it switches threads. */
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
    return 0;
  const bool avx512 = has_all(saved, SAVES_ZMM) &&
                      has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  return KILN_CPU_AVX2 | (avx512 ? KILN_CPU_AVX512 : 0);
}

/* AMD's Zen cores, of which family 17h is the first. */
static bool is_zen(void) {
  unsigned a, b, c, d;
  if (!__get_cpuid(0, &a, &b, &c, &d) || b != signature_AMD_ebx) return false;
  return __get_cpuid(1, &a, &b, &c, &d) && (a >> 8 & 0xf) + (a >> 20 & 0xff) >= 0x17;
}

static void identify(void) {
  unsigned words[13] = {0};
  for (unsigned i = 0; i < 3; i++) {
    unsigned *w = words + 4 * i;
    __get_cpuid(0x80000002 + i, w, w + 1, w + 2, w + 3);
  }
  char *brand = (char *)words;
  for (size_t n = strlen(brand); n && brand[n - 1] == ' '; n--) brand[n - 1] = '\0';
  snprintf(cpu.name, sizeof cpu.name, "%s", *brand ? brand + strspn(brand, " ") : "x86-64");
  cpu.features = read_features();
  cpu.spare_adders = is_zen();
}
#elif defined(__aarch64__)
#include <sys/prctl.h>

static void identify(void) {
  const int length = prctl(PR_SVE_GET_VL);
  const bool sve = length >= 0 && (length & PR_SVE_VL_LEN_MASK) == 256 / 8;
  cpu = (kiln_cpu){.name = "AArch64", .features = KILN_CPU_NEON | (sve ? KILN_CPU_SVE256 : 0)};
}
#else
static void identify(void) { cpu = (kiln_cpu){.name = "unknown"}; }
#endif

static size_t cache_bytes(int name, size_t typical) {
  const long bytes = sysconf(name);
  return bytes > 0 ? (size_t)bytes : typical;
}

static void inspect(void) {
  identify();
  cpu.l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 * 1024);
  cpu.l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 * 1024);
  const char *paired = getenv("KILN_PAIRED_PRODUCTS");
  if (paired && *paired) cpu.spare_adders = strcmp(paired, "on") == 0;
}

const kiln_cpu *kiln_cpu_info(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, inspect);
  return &cpu;
}

int kiln_cpu_count(void) {
  cpu_set_t allowed;
  const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? CPU_COUNT(&allowed)
                         : sysconf(_SC_NPROCESSORS_ONLN);
  /* Rounded down: one thread too many is throttled while the others wait for its tile. */
  return (int)fmax(1, fmin((double)cores, floor(kiln_cgroup_read("").cores)));
}

int kiln_cpu_current(void) { return sched_getcpu(); }
