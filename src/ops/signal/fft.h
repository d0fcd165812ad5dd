/* The Fourier transform of one line of any length, in double precision and in n log n time. */
#ifndef KILN_OPS_SIGNAL_FFT_H
#define KILN_OPS_SIGNAL_FFT_H

#include "base/memory.h"

typedef struct kiln_complex {
  double re, im;
} kiln_complex;

/* Used by one thread at a time. */
typedef struct kiln_fft {
  size_t length;
  kiln_complex *line; /* the caller writes `length` numbers here, and reads the result here */
  /* The rest is private. */
  size_t padded; /* a power of two */
  kiln_complex *roots, *chirp, *filter;
  const kiln_allocator *allocator;
} kiln_fft;

/* e^(-2 pi i turns / whole), exact at the quarters. */
kiln_complex kiln_root_of_unity(size_t turns, size_t whole);

kiln_status *kiln_fft_create(const kiln_allocator *allocator, size_t length, kiln_fft *out);
void kiln_fft_destroy(const kiln_fft *fft);
/* The forward transform, unscaled. */
void kiln_fft_run(const kiln_fft *fft);

#endif
