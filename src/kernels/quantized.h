/* Kernels on quantized numbers. All are exact, so every instruction set gives the same bits. */
#ifndef KILN_KERNELS_QUANTIZED_H
#define KILN_KERNELS_QUANTIZED_H

#include "kernels/math.h"

/* Products work on bytes widened to int16, because those of bytes saturate on AVX2. */
enum { KILN_INTEGER_STRIP = 4, KILN_MAX_INTEGER_PANEL = 16 };

typedef enum kiln_conversion { KILN_QUANTIZE, KILN_DEQUANTIZE, KILN_REQUANTIZE } kiln_conversion;

typedef struct kiln_quantized_kernels {
  size_t panel_columns;
  /* KILN_INTEGER_STRIP rows of `pairs` pairs, times a panel of [pairs, panel_columns, 2]. Writes
   * [KILN_INTEGER_STRIP, panel_columns] sums, which wrap. */
  void (*multiply)(const int16_t *strip, const int16_t *panel, size_t pairs, int32_t *sums);
  /* y = x - zero, for uint8 or int8. */
  void (*centre)(kiln_type type, size_t count, const void *x, int zero, int16_t *y);
  /* sums += a * b, element by element. */
  void (*accumulate)(size_t count, const int16_t *a, const int16_t *b, int32_t *sums);
  /* The loop over (x, float32 scale, zero point) for zero points of this type, or NULL. Its reals
   * are float32. */
  kiln_typed_loop *(*find_conversion)(kiln_conversion kind, kiln_type type);
} kiln_quantized_kernels;

#endif
