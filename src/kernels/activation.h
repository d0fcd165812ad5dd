/* The activations that kernels can fuse. All of them pass NaN through. */
#ifndef KILN_KERNELS_ACTIVATION_H
#define KILN_KERNELS_ACTIVATION_H

typedef enum kiln_activation_kind {
  KILN_ACTIVATION_NONE,
  KILN_ACTIVATION_CLAMP,      /* to [alpha, beta]: Relu and Clip */
  KILN_ACTIVATION_LEAKY_RELU, /* alpha * x below 0 */
  KILN_ACTIVATION_SIGMOID,
  KILN_ACTIVATION_TANH,
  KILN_ACTIVATION_SWISH,        /* x * sigmoid(alpha * x) */
  KILN_ACTIVATION_HARD_SIGMOID, /* alpha * x + beta, clamped to [0, 1] */
  KILN_ACTIVATION_HARD_SWISH,
  KILN_ACTIVATION_GELU,
  KILN_ACTIVATION_GELU_TANH,
} kiln_activation_kind;

typedef struct kiln_activation {
  kiln_activation_kind kind;
  float alpha, beta;
} kiln_activation;

#endif
