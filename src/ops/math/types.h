/* Checks of inputs for shape rules, and exact work on elements for references. Thread-safe. */
#ifndef KILN_OPS_MATH_TYPES_H
#define KILN_OPS_MATH_TYPES_H

#include "ops/op.h"

typedef enum kiln_types {
  KILN_FLOATS = 1 << 0,
  KILN_INTEGERS = 1 << 1,
  KILN_BOOLS = 1 << 2,
  KILN_STRINGS = 1 << 3,
  KILN_COMPLEXES = 1 << 4, /* only moved about, so not in KILN_ANY_TYPE */
  KILN_NUMBERS = KILN_FLOATS | KILN_INTEGERS,
  KILN_ORDERED = KILN_NUMBERS | KILN_BOOLS,
  KILN_ANY_TYPE = KILN_ORDERED | KILN_STRINGS,
} kiln_types;

kiln_status *kiln_expect_types(const kiln_infer *infer, int input, kiln_types types);
/* The same, and that every later input that is given has the type of this one. */
kiln_status *kiln_expect_common_type(const kiln_infer *infer, int input, kiln_types types);

kiln_status *kiln_expect_one_element(const kiln_infer *infer, int input);

/* The rule of an operator that rewrites the floats of input 0 along an axis. */
kiln_status *kiln_infer_along_axis(const kiln_infer *infer, int64_t axis);

/* Compares two elements of any numeric type; false if either is NaN. */
bool kiln_element_less(kiln_type type, const void *a, const void *b);

/* Clamps to the finite range of a real type. NaN stays. */
double kiln_saturate(kiln_type type, double value);

/* Compares integers as kiln_load_integer gives them. */
static inline bool kiln_integer_less(kiln_type type, int64_t a, int64_t b) {
  return type == KILN_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

/* Arithmetic that wraps. */
static inline int64_t kiln_integer_add(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}
static inline int64_t kiln_integer_sub(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a - (uint64_t)b);
}
static inline int64_t kiln_integer_mul(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}
static inline int64_t kiln_integer_abs(kiln_type type, int64_t x) {
  return kiln_integer_less(type, x, 0) ? kiln_integer_sub(0, x) : x;
}

/* Truncates, and never traps: as in NumPy, dividing by zero gives 0. */
static inline int64_t kiln_integer_div(kiln_type type, int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (type == KILN_UINT64) return (int64_t)((uint64_t)a / (uint64_t)b);
  return b == -1 ? kiln_integer_sub(0, a) : a / b;
}

/* A step's `reason`. */
#define KILN_ONLY_FLOAT32 "only float32 has a tuned kernel"

#endif
