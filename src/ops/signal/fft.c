/* Radix 2. Other lengths become a convolution with a chirp, as Bluestein showed. */
#include "ops/signal/fft.h"

#include <math.h>
#include <string.h>

enum { ARRAYS = 4 };

static kiln_complex times(kiln_complex a, kiln_complex b) {
  return (kiln_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static kiln_complex conjugate(kiln_complex a) { return (kiln_complex){a.re, -a.im}; }

kiln_complex kiln_root_of_unity(size_t turns, size_t whole) {
  static const kiln_complex quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
  const double angle = acos(0) * (double)(4 * turns % whole) / (double)whole;
  return times(quarters[4 * turns / whole % 4], (kiln_complex){cos(angle), -sin(angle)});
}

static void transform(const kiln_fft *fft, kiln_complex *x) {
  const size_t n = fft->padded;
  for (size_t i = 1, reversed = 0; i < n; i++) {
    size_t bit = n / 2;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i >= reversed) continue;
    const kiln_complex kept = x[i];
    x[i] = x[reversed];
    x[reversed] = kept;
  }
  for (size_t half = 1, step = n / 2; half < n; half *= 2, step /= 2)
    for (kiln_complex *low = x, *high = x + half; low < x + n; low += 2 * half, high += 2 * half)
      for (size_t k = 0; k < half; k++) {
        const kiln_complex a = low[k], b = times(high[k], fft->roots[k * step]);
        low[k] = (kiln_complex){a.re + b.re, a.im + b.im};
        high[k] = (kiln_complex){a.re - b.re, a.im - b.im};
      }
}

kiln_status *kiln_fft_create(const kiln_allocator *allocator, size_t length, kiln_fft *out) {
  *out = (kiln_fft){0};
  /* Asking the system takes longer than a short transform does. */
  if (length > 1 << 16 && length > kiln_machine_memory() / sizeof(kiln_complex) / ARRAYS / 4)
    return kiln_out_of_memory();
  size_t n = 1;
  while (n < (length & (length - 1) ? 2 * length : length)) n *= 2;
  kiln_complex *memory = kiln_alloc(allocator, ARRAYS * n * sizeof *memory);
  if (!memory) return kiln_out_of_memory();
  *out = (kiln_fft){length, memory, n, memory + n, memory + 2 * n, memory + 3 * n, allocator};
  for (size_t k = 0; k < n / 2; k++) out->roots[k] = kiln_root_of_unity(k, n);
  if (n == length) return NULL;

  memset(out->filter, 0, n * sizeof *memory);
  for (size_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), k++) {
    out->chirp[k] = kiln_root_of_unity(square, 2 * length);
    out->filter[k] = out->filter[(n - k) % n] =
        times(conjugate(out->chirp[k]), (kiln_complex){1 / (double)n});
  }
  transform(out, out->filter);
  return NULL;
}

void kiln_fft_destroy(const kiln_fft *fft) {
  kiln_free(fft->allocator, fft->line, ARRAYS * fft->padded * sizeof *fft->line);
}

void kiln_fft_run(const kiln_fft *fft) {
  kiln_complex *x = fft->line;
  if (fft->padded == fft->length) {
    transform(fft, x);
    return;
  }
  for (size_t k = 0; k < fft->padded; k++)
    x[k] = k < fft->length ? times(x[k], fft->chirp[k]) : (kiln_complex){0};
  transform(fft, x);
  for (size_t k = 0; k < fft->padded; k++) x[k] = conjugate(times(x[k], fft->filter[k]));
  transform(fft, x);
  for (size_t k = 0; k < fft->length; k++) x[k] = times(conjugate(x[k]), fft->chirp[k]);
}
