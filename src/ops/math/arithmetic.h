/* What each binary operator makes of two elements. Comparisons give 0 or 1. Thread-safe. */
#ifndef KILN_OPS_MATH_ARITHMETIC_H
#define KILN_OPS_MATH_ARITHMETIC_H

#include "graph/dim.h"

typedef enum kiln_operation {
  KILN_ADD,
  KILN_SUB,
  KILN_MUL,
  KILN_DIV,
  KILN_MOD,  /* with the sign of the divisor */
  KILN_FMOD, /* with the sign of the dividend */
  KILN_POW,
  KILN_ATAN2,
  KILN_MINIMUM,
  KILN_MAXIMUM,
  KILN_PRELU,
  KILN_AND,
  KILN_OR,
  KILN_XOR,
  KILN_SHIFT_LEFT,
  KILN_SHIFT_RIGHT,
  KILN_EQUAL, /* the comparisons come last */
  KILN_LESS,
  KILN_LESS_OR_EQUAL,
  KILN_GREATER,
  KILN_GREATER_OR_EQUAL,
} kiln_operation;

double kiln_operate_real(kiln_operation operation, double a, double b);

/* On integers of `type` as kiln_load_integer gives them. It wraps, and never traps: a quotient or
 * remainder by zero is 0. */
int64_t kiln_operate_integer(kiln_operation operation, kiln_type type, int64_t a, int64_t b);

/* False if no expression gives the result for every binding. Follows the rules of `symbols`. */
bool kiln_operate_symbolic(kiln_operation operation, kiln_symbols *symbols, kiln_dim a, kiln_dim b,
                           kiln_dim *out);

#endif
