#include "ops/step.h"

size_t kiln_tile_count(const kiln_planning *planning, size_t items, double nanoseconds) {
  const double tile_ns = 100e3;
  const double worth_sharing_ns = 4e3; /* below this, moving data between cores costs more */
  const size_t threads = (size_t)planning->threads;

  const double rounds = nanoseconds / (tile_ns * (double)threads) + 1;
  const double wanted = KILN_MIN((double)items, nanoseconds / worth_sharing_ns);
  if (wanted < (double)threads) return KILN_MAX((size_t)wanted, 1);
  return (size_t)KILN_MIN(rounds, wanted / (double)threads) * threads;
}
