/* Random operands for the operators that share the GEMM driver. */
#ifndef KILN_TESTS_ENGINE_LINEAR_CASES_H
#define KILN_TESTS_ENGINE_LINEAR_CASES_H

#include <math.h>

#include "ops/activation.h"
#include "support/node.h"

/* Sums are of order 1, and an activation may hide the largest of them. */
#define PRODUCT_TOLERANCE ((test_tolerance){.absolute = 3e-6, .of_largest = 2e-6})

static inline test_role random_role(test_rng *rng) {
  return test_random_int(rng, 0, 3) ? TEST_CONSTANT : TEST_VARIABLE;
}

/* Scaled so that a sum of `terms` products is of order 1. */
static inline float *add_weights(test_node *t, test_role role, test_shape shape, int64_t terms) {
  const double bound = 2 / sqrt((double)terms + 1);
  return test_add_random(t, role, KILN_FLOAT32, shape, -bound, bound);
}

static inline void add_sometimes(test_node *t, test_role role, test_shape shape) {
  if (test_random_bool(t->rng))
    test_add_random(t, role, KILN_FLOAT32, shape, -1, 1);
  else
    test_leave_out(t);
}

static inline void add_random_epilogue(test_node *t, int64_t channels, test_shape output) {
  static const kiln_activation activations[] = {
      {KILN_ACTIVATION_NONE},
      {KILN_ACTIVATION_CLAMP, 0, INFINITY},
      {KILN_ACTIVATION_CLAMP, -0.5f, 0.75f},
      {KILN_ACTIVATION_GELU},
      {KILN_ACTIVATION_SWISH, 1},
  };
  add_sometimes(t, TEST_CONSTANT, TEST_SHAPE(channels));
  add_sometimes(t, TEST_VARIABLE, output);
  const int64_t pick = test_random_int(t->rng, 0, (int64_t)KILN_COUNT(activations) - 1);
  if (pick) kiln_set_fused_activation(t->node, activations[pick]);
}

#endif
