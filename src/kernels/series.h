/* Kernels along time: recurrent cells. See kernels/kernels.h. */
#ifndef KILN_KERNELS_SERIES_H
#define KILN_KERNELS_SERIES_H

#include "kernels/activation.h"
#include "kernels/kernels.h"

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

typedef struct kiln_series_kernels {
  kiln_gate_kernel *advance; /* writes the new h to both `next_h` and `y` */
  /* For a GRU that resets before its product: writes h times the reset gate, to `next_h` alone. */
  kiln_gate_kernel *reset;
} kiln_series_kernels;

#endif
