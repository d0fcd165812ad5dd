/* Kernels along a sequence: recurrent cells, Winograd's convolution on one axis, and attention from
 * a few queries. See kernels/kernels.h. */
#ifndef KILN_KERNELS_SERIES_H
#define KILN_KERNELS_SERIES_H

#include "kernels/output.h"

/* ---- Recurrent cells ---- */

typedef enum kiln_cell_kind { KILN_RNN, KILN_GRU, KILN_LSTM } kiln_cell_kind;

/* The order of the gates in the weights. */
enum { KILN_GRU_UPDATE, KILN_GRU_RESET, KILN_GRU_NEW };
enum { KILN_LSTM_INPUT, KILN_LSTM_OUTPUT, KILN_LSTM_FORGET, KILN_LSTM_NEW };

typedef struct kiln_gate_function {
  kiln_activation fused; /* its parameters; and its kind, unless `other` is set */
  double (*other)(double x, double alpha, double beta);
} kiln_gate_function;

/* What one direction of a recurrent layer does after its products, as ONNX defines it. */
typedef struct kiln_gating {
  kiln_cell_kind kind;
  bool linear_before_reset, input_forget;
  float clip;
  const kiln_gate_function *functions; /* f, g and h */
  const float *peepholes;              /* or NULL */
  size_t hidden;
} kiln_gating;

/* One item at one time. Each pointer is at unit 0, and gates lie `hidden` apart. */
typedef struct kiln_gate_rows {
  const float *inputs, *recalled; /* the products of the input and of h */
  const float *h;
  float *c; /* is updated */
  float *next_h, *y;
} kiln_gate_rows;

typedef void kiln_gate_kernel(const kiln_gating *gating, const kiln_gate_rows *rows,
                              kiln_range range);

/* ---- Winograd's algorithm along a line ----
 *
 * A run of r taps gives 9 - r outputs from 8 pixels, with a product at each of 8 points. The points
 * of a row lie `point_stride` floats apart. */

enum { KILN_LINE_POINTS = 8, KILN_LINE_MAX_TAPS = 5 };

/* A run in each of `columns` filters. Only its first `live` taps exist; the rest are zeros. */
typedef struct kiln_line_run {
  const float *first;
  size_t taps, live, columns;
  size_t tap_stride, column_stride;
} kiln_line_run;

/* These two write whole vectors. */
typedef void kiln_line_filter_kernel(const kiln_line_run *run, float *points, size_t point_stride);
typedef void kiln_line_input_kernel(const float *const *pixels, size_t channels, float *points,
                                    size_t point_stride);
/* Reads whole vectors, and writes the first `live` of the outputs as rows of `output`. Writes
 * nothing and returns false if a point is not finite, or is so large that an output may not be. */
typedef bool kiln_line_output_kernel(const float *points, size_t point_stride, size_t taps,
                                     size_t live, size_t columns, const kiln_output *output);

typedef struct kiln_series_kernels {
  kiln_gate_kernel *advance; /* writes the new h to both `next_h` and `y` */
  /* For a GRU that resets before its product: writes h times the reset gate, to `next_h` alone. */
  kiln_gate_kernel *reset;
  kiln_line_filter_kernel *line_filter;
  kiln_line_input_kernel *line_input;
  kiln_line_output_kernel *line_output;
} kiln_series_kernels;

#endif
