/* Arithmetic on sizes, with the simplifications that exporters' shape computations need. */
#include "graph/polynomial.h"

static const kiln_term ONE = {.coefficient = 1}, MINUS_ONE = {.coefficient = -1};

static kiln_dim fault(kiln_symbols *symbols) {
  symbols->fault = true;
  return kiln_dim_of(0);
}

static kiln_polynomial combine(kiln_dim a, kiln_dim b, const kiln_term *sign) {
  kiln_polynomial sum = kiln_polynomial_of(a);
  const kiln_polynomial other = kiln_polynomial_of(b);
  kiln_polynomial_add(&sum, &other, sign);
  return sum;
}

kiln_dim kiln_dim_add(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (!a.expr && !b.expr)
    return __builtin_add_overflow(a.value, b.value, &a.value) ? fault(symbols) : a;
  const kiln_polynomial sum = combine(a, b, &ONE);
  return kiln_polynomial_intern(symbols, &sum,
                                kiln_bounds_add(kiln_dim_bounds(a), kiln_dim_bounds(b)));
}

kiln_dim kiln_dim_sub(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (!a.expr && !b.expr)
    return __builtin_sub_overflow(a.value, b.value, &a.value) ? fault(symbols) : a;
  const kiln_polynomial difference = combine(a, b, &MINUS_ONE);
  const kiln_bounds negated = kiln_bounds_mul(kiln_dim_bounds(b), (kiln_bounds){-1, -1});
  return kiln_polynomial_intern(symbols, &difference, kiln_bounds_add(kiln_dim_bounds(a), negated));
}

kiln_dim kiln_dim_mul(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (!a.expr && !b.expr)
    return __builtin_mul_overflow(a.value, b.value, &a.value) ? fault(symbols) : a;
  const kiln_polynomial p = kiln_polynomial_of(a), q = kiln_polynomial_of(b);
  kiln_polynomial product = {0};
  for (int i = 0; i < q.count; i++) kiln_polynomial_add(&product, &p, &q.terms[i]);
  return kiln_polynomial_intern(symbols, &product,
                                kiln_bounds_mul(kiln_dim_bounds(a), kiln_dim_bounds(b)));
}

/* ---- Division ---- */

static kiln_dim intern(kiln_symbols *symbols, const kiln_polynomial *p) {
  return kiln_polynomial_intern(symbols, p, kiln_polynomial_bounds(p));
}

static kiln_dim plain_quotient(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  const kiln_bounds top = kiln_dim_bounds(a), bottom = kiln_dim_bounds(b);
  kiln_bounds bounds = {INT64_MIN, INT64_MAX};
  if (!b.expr && b.value > 0) {
    if (top.lower != INT64_MIN) kiln_floor_div(top.lower, b.value, &bounds.lower);
    if (top.upper != INT64_MAX) kiln_floor_div(top.upper, b.value, &bounds.upper);
  } else if (bottom.lower >= 0) {
    bounds = (kiln_bounds){KILN_MIN(top.lower, 0), KILN_MAX(top.upper, 0)};
  }
  if (bounds.lower == bounds.upper) return kiln_dim_of(bounds.lower);
  return kiln_dim_compound(symbols, KILN_ATOM_DIV, a, b, bounds);
}

/* `a` is positive, and so is the result. */
static int64_t common_factor(int64_t a, int64_t b) {
  for (b %= a; b != 0;) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? -a : a;
}

/* (x/e + p) / d is (x + e*p) / (e*d), so a stack of strided layers makes one division. */
static bool merge_inner_quotient(kiln_polynomial *p, int64_t *divisor) {
  for (const kiln_term *term = p->terms; term < p->terms + p->count; term++) {
    if (term->coefficient != 1 || term->degree != 1) continue;
    const kiln_atom *inner = term->factors[0];
    int64_t product;
    if (inner->kind != KILN_ATOM_DIV || inner->b.expr || inner->b.value <= 0 ||
        __builtin_mul_overflow(*divisor, inner->b.value, &product))
      continue;
    kiln_polynomial rest = *p, merged = kiln_polynomial_of(inner->a);
    kiln_polynomial_add_term(&rest, &(kiln_term){-1, 1, {inner}});
    kiln_polynomial_add(&merged, &rest, &(kiln_term){.coefficient = inner->b.value});
    if (merged.overflow) continue;
    *p = merged;
    *divisor = product;
    return true;
  }
  return false;
}

/* Moves whole multiples out of the division, and reduces the fraction that is left. */
static kiln_dim divide_by_positive(kiln_symbols *symbols, const kiln_polynomial *p,
                                   int64_t divisor) {
  kiln_polynomial whole = {0}, rest = {0};
  int64_t common = divisor;
  for (int i = 0; i < p->count; i++) {
    kiln_term multiple = p->terms[i], remainder = multiple;
    const int64_t modulus = multiple.coefficient % divisor;
    if (multiple.degree == 0 || modulus == 0) {
      kiln_floor_div(multiple.coefficient, divisor, &multiple.coefficient);
      kiln_polynomial_add_term(&whole, &multiple);
      remainder.coefficient = modulus < 0 ? modulus + divisor : modulus;
    } else {
      common = common_factor(common, modulus);
    }
    kiln_polynomial_add_term(&rest, &remainder);
  }
  if (common == divisor) return intern(symbols, &whole);

  for (int i = 0; i < rest.count; i++) rest.terms[i].coefficient /= common;
  if (rest.terms[rest.count - 1].coefficient == 0) rest.count--;
  divisor /= common;
  const kiln_dim fraction =
      merge_inner_quotient(&rest, &divisor)
          ? divide_by_positive(symbols, &rest, divisor)
          : plain_quotient(symbols, intern(symbols, &rest), kiln_dim_of(divisor));
  return kiln_dim_add(symbols, intern(symbols, &whole), fraction);
}

static bool divide_exactly(kiln_polynomial rest, const kiln_polynomial *divisor,
                           kiln_polynomial *quotient) {
  *quotient = (kiln_polynomial){0};
  while (rest.count > 0 && !rest.overflow && !quotient->overflow) {
    kiln_term step;
    if (!kiln_term_divide(rest.terms, divisor->terms, &step) || step.coefficient == INT64_MIN)
      return false;
    kiln_polynomial_add_term(quotient, &step);
    step.coefficient = -step.coefficient;
    kiln_polynomial_add(&rest, divisor, &step);
  }
  return !rest.overflow && !quotient->overflow;
}

kiln_dim kiln_dim_div(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (kiln_dim_is(b, 0)) return fault(symbols);
  if (!a.expr && !b.expr) return kiln_floor_div(a.value, b.value, &a.value) ? a : fault(symbols);
  const kiln_polynomial top = kiln_polynomial_of(a), bottom = kiln_polynomial_of(b);
  if (!b.expr && b.value > 0) return divide_by_positive(symbols, &top, b.value);

  kiln_polynomial quotient, reduced;
  if (divide_exactly(top, &bottom, &quotient)) return intern(symbols, &quotient);
  /* An atom of the divisor may still cancel: (batch*n) / (2*batch) is n/2. */
  for (int i = 0; i < bottom.terms[0].degree; i++) {
    const kiln_polynomial factor = {.count = 1, .terms = {{1, 1, {bottom.terms[0].factors[i]}}}};
    if (divide_exactly(top, &factor, &quotient) && divide_exactly(bottom, &factor, &reduced))
      return kiln_dim_div(symbols, intern(symbols, &quotient), intern(symbols, &reduced));
  }
  return plain_quotient(symbols, a, b);
}

kiln_dim kiln_dim_div_up(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  const kiln_dim zero = kiln_dim_of(0), one = kiln_dim_of(1);
  if (!a.expr && !b.expr) {
    int64_t floor;
    if (!kiln_floor_div(a.value, b.value, &floor)) return fault(symbols);
    return kiln_dim_of(floor + (a.value % b.value != 0));
  }
  if (!b.expr && b.value > 0)
    return kiln_dim_add(symbols, kiln_dim_div(symbols, kiln_dim_sub(symbols, a, one), b), one);
  return kiln_dim_sub(symbols, zero, kiln_dim_div(symbols, kiln_dim_sub(symbols, zero, a), b));
}

/* ---- Comparison ---- */

enum { PROOF_DEPTH = 3 };

/* Whether a <= b is certain, looking through `depth` atoms. */
static bool at_most(kiln_dim a, kiln_dim b, int depth) {
  if (kiln_dim_upper_bound(a) <= kiln_dim_lower_bound(b)) return true;
  if (!a.expr && !b.expr) return false;
  const kiln_polynomial difference = combine(a, b, &MINUS_ONE);
  if (kiln_polynomial_bounds(&difference).upper <= 0) return true;
  if (depth-- == 0) return false;

  const kiln_atom *x = kiln_dim_atom(a, KILN_ATOM_MIN);
  if (x && (at_most(x->a, b, depth) || at_most(x->b, b, depth))) return true;
  x = kiln_dim_atom(a, KILN_ATOM_MAX);
  if (x && at_most(x->a, b, depth) && at_most(x->b, b, depth)) return true;
  x = kiln_dim_atom(b, KILN_ATOM_MAX);
  if (x && (at_most(a, x->a, depth) || at_most(a, x->b, depth))) return true;
  x = kiln_dim_atom(b, KILN_ATOM_MIN);
  if (x && at_most(a, x->a, depth) && at_most(a, x->b, depth)) return true;
  x = kiln_dim_atom(a, KILN_ATOM_DIV);
  if (!x || x->b.expr || x->b.value <= 0) return false;

  /* x/d <= b exactly when x - d*b < d. */
  kiln_polynomial excess = kiln_polynomial_of(x->a);
  const kiln_polynomial limit = kiln_polynomial_of(b);
  kiln_polynomial_add(&excess, &limit, &(kiln_term){.coefficient = -x->b.value});
  return kiln_polynomial_bounds(&excess).upper < x->b.value;
}

static kiln_dim commutative(kiln_symbols *symbols, kiln_atom_kind kind, kiln_dim a, kiln_dim b,
                            kiln_bounds bounds) {
  const bool swap = !a.expr || (b.expr && b.expr->id < a.expr->id);
  return kiln_dim_compound(symbols, kind, swap ? b : a, swap ? a : b, bounds);
}

kiln_dim kiln_dim_min(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (at_most(a, b, PROOF_DEPTH)) return a;
  if (at_most(b, a, PROOF_DEPTH)) return b;
  const kiln_bounds x = kiln_dim_bounds(a), y = kiln_dim_bounds(b);
  return commutative(symbols, KILN_ATOM_MIN, a, b,
                     (kiln_bounds){KILN_MIN(x.lower, y.lower), KILN_MIN(x.upper, y.upper)});
}

kiln_dim kiln_dim_max(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (at_most(b, a, PROOF_DEPTH)) return a;
  if (at_most(a, b, PROOF_DEPTH)) return b;
  const kiln_bounds x = kiln_dim_bounds(a), y = kiln_dim_bounds(b);
  return commutative(symbols, KILN_ATOM_MAX, a, b,
                     (kiln_bounds){KILN_MAX(x.lower, y.lower), KILN_MAX(x.upper, y.upper)});
}

/* Whether `b` is certain to be 1 when `a` is, so that their broadcast is `a`. */
static bool absorbs(kiln_dim a, kiln_dim b) {
  if (kiln_dim_equal(a, b) || kiln_dim_is(b, 1)) return true;
  const kiln_atom *x = kiln_dim_atom(a, KILN_ATOM_BROADCAST);
  if (x && (absorbs(x->a, b) || absorbs(x->b, b))) return true;
  x = kiln_dim_atom(b, KILN_ATOM_MIN);
  return x && kiln_dim_equal(x->a, a) && kiln_dim_lower_bound(x->b) >= 1;
}

kiln_dim kiln_dim_broadcast(kiln_symbols *symbols, kiln_dim a, kiln_dim b) {
  if (!a.expr) return a.value == 1 ? b : a;
  if (!b.expr) return b.value == 1 ? a : b;
  const kiln_bounds x = kiln_dim_bounds(a), y = kiln_dim_bounds(b);
  if (absorbs(a, b) || x.lower > 1) return a;
  if (absorbs(b, a) || y.lower > 1) return b;
  return commutative(symbols, KILN_ATOM_BROADCAST, a, b,
                     (kiln_bounds){KILN_MIN(x.lower, y.lower), KILN_MAX(x.upper, y.upper)});
}

/* ---- Substitution ---- */

static kiln_dim substitute_atom(kiln_symbols *symbols, const kiln_atom *atom,
                                const kiln_dim *values) {
  if (atom->kind == KILN_ATOM_SYMBOL) return values[atom->index];
  if (atom->kind == KILN_ATOM_UNKNOWN)
    return intern(symbols, &(kiln_polynomial){.count = 1, .terms = {{1, 1, {atom}}}});
  const kiln_dim a = kiln_dim_substitute(symbols, atom->a, values);
  const kiln_dim b = kiln_dim_substitute(symbols, atom->b, values);
  if (atom->kind == KILN_ATOM_DIV) return kiln_dim_div(symbols, a, b);
  if (atom->kind == KILN_ATOM_BROADCAST) return kiln_dim_broadcast(symbols, a, b);
  return (atom->kind == KILN_ATOM_MIN ? kiln_dim_min : kiln_dim_max)(symbols, a, b);
}

kiln_dim kiln_dim_substitute(kiln_symbols *symbols, kiln_dim dim, const kiln_dim *values) {
  if (!dim.expr) return dim;
  kiln_dim sum = kiln_dim_of(0);
  for (const kiln_term *term = dim.expr->terms; term < dim.expr->terms + dim.expr->count; term++) {
    kiln_dim product = kiln_dim_of(term->coefficient);
    for (int i = 0; i < term->degree; i++)
      product = kiln_dim_mul(symbols, product, substitute_atom(symbols, term->factors[i], values));
    sum = kiln_dim_add(symbols, sum, product);
  }
  return sum;
}
