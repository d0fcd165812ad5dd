#include "base/float_mode.h"

kiln_float_mode kiln_float_mode_swap(kiln_float_mode mode) {
  kiln_float_mode before;
#if defined(__x86_64__)
  before = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
  __asm__ volatile("mrs %0, fpcr" : "=r"(before));
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
  before = mode;
#endif
  return before;
}
