#include "ops/math/arithmetic.h"

#include <math.h>

#include "ops/math/types.h"

static bool compare(kiln_operation operation, bool less, bool equal, bool greater) {
  switch (operation) {
    case KILN_LESS:
      return less;
    case KILN_LESS_OR_EQUAL:
      return less || equal;
    case KILN_GREATER:
      return greater;
    case KILN_GREATER_OR_EQUAL:
      return greater || equal;
    default:
      return equal;
  }
}

/* ---- Reals ---- */

static double floored_remainder(double a, double b) {
  const double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double kiln_operate_real(kiln_operation operation, double a, double b) {
  switch (operation) {
    case KILN_ADD:
      return a + b;
    case KILN_SUB:
      return a - b;
    case KILN_MUL:
      return a * b;
    case KILN_DIV:
      return a / b;
    case KILN_MOD:
      return floored_remainder(a, b);
    case KILN_FMOD:
      return fmod(a, b);
    case KILN_POW:
      return pow(a, b);
    case KILN_ATAN2:
      return atan2(a, b);
    case KILN_MINIMUM:
      return a < b || isnan(a) ? a : b;
    case KILN_MAXIMUM:
      return a > b || isnan(a) ? a : b;
    case KILN_PRELU:
      return a < 0 ? a * b : a;
    default:
      return compare(operation, a < b, a == b, b < a);
  }
}

/* ---- Integers ---- */

static int64_t integer_remainder(kiln_type type, int64_t a, int64_t b, bool floored) {
  if (b == 0) return 0;
  const int64_t rest = kiln_integer_sub(a, kiln_integer_mul(kiln_integer_div(type, a, b), b));
  const bool opposed = kiln_integer_less(type, rest, 0) != kiln_integer_less(type, b, 0);
  return floored && rest != 0 && opposed ? rest + b : rest;
}

static int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1) {
    if (bits & 1) result = kiln_integer_mul(result, base);
    base = kiln_integer_mul(base, base);
  }
  return result;
}

static int64_t shift_right(kiln_type type, int64_t a, uint64_t places) {
  const int64_t fill = kiln_integer_less(type, a, 0) ? -1 : 0;
  return places < 64 ? (int64_t)((uint64_t)(a ^ fill) >> places) ^ fill : fill;
}

int64_t kiln_operate_integer(kiln_operation operation, kiln_type type, int64_t a, int64_t b) {
  const bool less = kiln_integer_less(type, a, b);
  switch (operation) {
    case KILN_ADD:
      return kiln_integer_add(a, b);
    case KILN_SUB:
      return kiln_integer_sub(a, b);
    case KILN_MUL:
      return kiln_integer_mul(a, b);
    case KILN_DIV:
      return kiln_integer_div(type, a, b);
    case KILN_MOD:
    case KILN_FMOD:
      return integer_remainder(type, a, b, operation == KILN_MOD);
    case KILN_POW:
      return integer_power(a, b);
    case KILN_MINIMUM:
      return less ? a : b;
    case KILN_MAXIMUM:
      return less ? b : a;
    case KILN_PRELU:
      return kiln_integer_less(type, a, 0) ? kiln_integer_mul(a, b) : a;
    case KILN_AND:
      return a & b;
    case KILN_OR:
      return a | b;
    case KILN_XOR:
      return a ^ b;
    case KILN_SHIFT_LEFT:
      return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
    case KILN_SHIFT_RIGHT:
      return shift_right(type, a, (uint64_t)b);
    default:
      return compare(operation, less, a == b, !less && a != b);
  }
}

/* ---- Expressions ---- */

static kiln_dim negated(kiln_symbols *symbols, kiln_dim x) {
  return kiln_dim_sub(symbols, kiln_dim_of(0), x);
}

/* Expressions round down, so the positive and negative parts of `a` are divided apart. */
static bool truncated_quotient(kiln_symbols *symbols, kiln_dim a, kiln_dim b, kiln_dim *out) {
  if (kiln_dim_lower_bound(b) < 0) {
    if (kiln_dim_upper_bound(b) > 0) return false;
    a = negated(symbols, a);
    b = negated(symbols, b);
  }
  if (kiln_dim_lower_bound(a) >= 0) {
    *out = kiln_dim_div(symbols, a, b);
    return true;
  }
  const kiln_dim above = kiln_dim_max(symbols, a, kiln_dim_of(0));
  const kiln_dim below = kiln_dim_max(symbols, negated(symbols, a), kiln_dim_of(0));
  *out = kiln_dim_sub(symbols, kiln_dim_div(symbols, above, b), kiln_dim_div(symbols, below, b));
  return true;
}

/* A comparison is known if it is the same for each sign that a - b may have. */
static bool compare_bounds(kiln_operation operation, kiln_dim difference, kiln_dim *out) {
  const int64_t low = kiln_dim_lower_bound(difference), high = kiln_dim_upper_bound(difference);
  const bool less = low < 0, equal = low <= 0 && high >= 0, greater = high > 0;
  const bool may_hold = compare(operation, less, equal, greater);
  const bool may_fail = (less && !compare(operation, true, false, false)) ||
                        (equal && !compare(operation, false, true, false)) ||
                        (greater && !compare(operation, false, false, true));
  *out = kiln_dim_of(may_hold);
  return may_hold != may_fail;
}

bool kiln_operate_symbolic(kiln_operation operation, kiln_symbols *symbols, kiln_dim a, kiln_dim b,
                           kiln_dim *out) {
  static kiln_dim (*const direct[KILN_EQUAL])(kiln_symbols *, kiln_dim, kiln_dim) = {
      [KILN_ADD] = kiln_dim_add,     [KILN_SUB] = kiln_dim_sub,     [KILN_MUL] = kiln_dim_mul,
      [KILN_MINIMUM] = kiln_dim_min, [KILN_MAXIMUM] = kiln_dim_max,
  };
  if (kiln_dim_known(a) && kiln_dim_known(b)) {
    *out = kiln_dim_of(kiln_operate_integer(operation, KILN_INT64, a.value, b.value));
    return true;
  }
  if (operation >= KILN_EQUAL) return compare_bounds(operation, kiln_dim_sub(symbols, a, b), out);
  if (direct[operation]) {
    *out = direct[operation](symbols, a, b);
    return true;
  }
  if (operation == KILN_DIV) return truncated_quotient(symbols, a, b, out);

  kiln_dim quotient;
  if (operation == KILN_MOD) {
    quotient = kiln_dim_div(symbols, a, b);
  } else if (operation != KILN_FMOD || !truncated_quotient(symbols, a, b, &quotient)) {
    return false;
  }
  *out = kiln_dim_sub(symbols, a, kiln_dim_mul(symbols, quotient, b));
  return true;
}
