/* Where a product goes, and the epilogue that is fused into it:
 * data = activation(product + bias + residual). */
#ifndef KILN_KERNELS_OUTPUT_H
#define KILN_KERNELS_OUTPUT_H

#include "kernels/activation.h"
#include "kernels/kernels.h"
#include "kernels/math.h"

typedef struct kiln_output {
  float *data;
  size_t pitch;
  const float *bias;     /* per column, or NULL */
  const float *residual; /* NULL for none; it may be `data` */
  size_t residual_pitch;
  kiln_activation activation;
} kiln_output;

/* The part of `output` that starts at this row and column. */
static inline kiln_output kiln_output_at(const kiln_output *output, size_t row, size_t column) {
  kiln_output part = *output;
  part.data += row * part.pitch + column;
  if (part.bias) part.bias += column;
  if (part.residual) part.residual += row * part.residual_pitch + column;
  return part;
}

/* Kernels clamp in registers. This applies any other activation, while the results are in cache. */
static inline void kiln_output_activate(const kiln_kernels *kernels, const kiln_output *output,
                                        size_t rows, size_t columns) {
  const kiln_activation *activation = &output->activation;
  if (activation->kind == KILN_ACTIVATION_NONE || activation->kind == KILN_ACTIVATION_CLAMP) return;
  kernels->math->activate(activation, rows, columns, output->data, output->pitch, output->data,
                          output->pitch);
}

#endif
