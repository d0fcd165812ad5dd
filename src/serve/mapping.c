#include "serve/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct kiln_mapping {
  atomic_bool taken, lost;
  char *_Atomic start; /* NULL unless it is mapped */
  atomic_size_t bytes;
};

/* A signal handler can take no lock and has no argument, hence a fixed table for the process. */
static kiln_mapping mappings[KILN_MAX_MAPPINGS];
static struct sigaction earlier_action;

static bool replace(kiln_mapping *mapping, uintptr_t address) {
  char *start = mapping->start;
  const size_t bytes = mapping->bytes;
  /* The second look at `start` rules out a slot that changed hands between the two loads. */
  if (!start || address - (uintptr_t)start >= bytes || start != mapping->start) return false;
  mapping->lost = true;
  return mmap(start, bytes, PROT_READ | PROT_WRITE,
              MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
  (void)context;
  const int saved_errno = errno;
  bool mended = false;
  for (size_t i = 0; i < KILN_MAX_MAPPINGS && !mended && info->si_code == BUS_ADRERR; i++)
    mended = replace(&mappings[i], (uintptr_t)info->si_addr);
  if (!mended) {
    sigaction(number, &earlier_action, NULL);
    raise(number);
  }
  errno = saved_errno;
}

static void install_handler(void) {
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
            &earlier_action);
}

kiln_status *kiln_mapping_create(int file, uint64_t offset, size_t bytes, kiln_mapping **out,
                                 char **data) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_handler);

  kiln_mapping *mapping = mappings;
  while (atomic_exchange(&mapping->taken, true))
    if (++mapping == mappings + KILN_MAX_MAPPINGS)
      return kiln_errorf(KILN_UNAVAILABLE, "%d mappings are in use", KILN_MAX_MAPPINGS);

  const size_t lead = offset % (size_t)sysconf(_SC_PAGESIZE);
  char *start =
      mmap(NULL, lead + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)(offset - lead));
  if (start == MAP_FAILED) {
    mapping->taken = false;
    return kiln_invalid("cannot map %zu bytes: %s", bytes, strerror(errno));
  }
  mapping->lost = false;
  mapping->bytes = lead + bytes;
  mapping->start = start;
  *out = mapping;
  *data = start + lead;
  return NULL;
}

void kiln_mapping_destroy(kiln_mapping *mapping) {
  if (!mapping) return;
  munmap(atomic_exchange(&mapping->start, NULL), mapping->bytes);
  mapping->taken = false;
}

bool kiln_mapping_is_lost(const kiln_mapping *mapping) { return mapping->lost; }
