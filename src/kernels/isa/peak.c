#include "kernels/peak.h"

#include "kernels/simd/vec.h"

/* Enough independent sums to hide the latency of every pipe, within 16 registers. */
enum { SUMS = 12, STEP = SUMS * KILN_LANES };
#define FOR_SUMS(i) _Pragma("GCC unroll 12") for (size_t i = 0; (i) < SUMS; (i)++)

KILN_INLINE float total(const kiln_vf *sums) {
  kiln_vf all = kiln_vf_zero();
  FOR_SUMS(i) all = kiln_vf_add(all, sums[i]);
  return kiln_vf_sum(all);
}

static float multiply_add(size_t count, float seed) {
  const kiln_vf factor = kiln_vf_splat(seed);
  kiln_vf sums[SUMS];
  FOR_SUMS(i) sums[i] = kiln_vf_splat((float)i);
  for (size_t done = 0; done < count; done += STEP)
    FOR_SUMS(i) sums[i] = kiln_vf_fma(sums[i], factor, factor);
  return total(sums);
}

/* Memory is fastest when it is read in a few streams at once. */
static float read_floats(const float *x, size_t count, size_t passes) {
  enum { STREAMS = 3, RUN = SUMS / STREAMS };
  const size_t part = count / STREAMS;
  kiln_vf sums[SUMS];
  FOR_SUMS(i) sums[i] = kiln_vf_zero();
  while (passes--) {
    for (const float *at = x; at < x + part; at += STEP / STREAMS) {
      FOR_SUMS(i) {
        sums[i] = kiln_vf_add(sums[i], kiln_vf_load(at + i / RUN * part + i % RUN * KILN_LANES));
      }
    }
  }
  return total(sums);
}

const kiln_peak_kernels KILN_ISA(kiln_peak_kernels) = {multiply_add, read_floats};
