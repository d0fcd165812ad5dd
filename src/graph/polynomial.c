#include "graph/polynomial.h"

#include <string.h>

/* ---- Bounds ---- */

kiln_bounds kiln_dim_bounds(kiln_dim dim) {
  return dim.expr ? dim.expr->bounds : (kiln_bounds){dim.value, dim.value};
}

static int64_t add_bound(int64_t a, int64_t b, int64_t none) {
  int64_t sum;
  return a == none || b == none || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

kiln_bounds kiln_bounds_add(kiln_bounds a, kiln_bounds b) {
  return (kiln_bounds){add_bound(a.lower, b.lower, INT64_MIN),
                       add_bound(a.upper, b.upper, INT64_MAX)};
}

static int64_t mul_bound(int64_t a, int64_t b) {
  int64_t product;
  if (a == 0 || b == 0) return 0;
  const bool endless = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
  if (!endless && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

kiln_bounds kiln_bounds_mul(kiln_bounds a, kiln_bounds b) {
  const int64_t corners[] = {mul_bound(a.lower, b.lower), mul_bound(a.lower, b.upper),
                             mul_bound(a.upper, b.lower), mul_bound(a.upper, b.upper)};
  /* A product that saturated is not exact, so it may not serve as the opposite bound. */
  kiln_bounds out = {INT64_MAX - 1, INT64_MIN + 2};
  for (size_t i = 0; i < KILN_COUNT(corners); i++)
    out = (kiln_bounds){KILN_MIN(out.lower, corners[i]), KILN_MAX(out.upper, corners[i])};
  return out;
}

kiln_bounds kiln_polynomial_bounds(const kiln_polynomial *p) {
  if (p->overflow) return (kiln_bounds){INT64_MIN, INT64_MAX};
  kiln_bounds sum = {0, 0};
  for (const kiln_term *term = p->terms; term < p->terms + p->count; term++) {
    kiln_bounds product = {term->coefficient, term->coefficient};
    for (int i = 0; i < term->degree; i++)
      product = kiln_bounds_mul(product, term->factors[i]->bounds);
    sum = kiln_bounds_add(sum, product);
  }
  return sum;
}

/* ---- Arithmetic ---- */

/* Graded lexicographic order, which multiplication preserves: long division relies on that. */
static int compare_factors(const kiln_term *a, const kiln_term *b) {
  if (a->degree != b->degree) return a->degree > b->degree ? -1 : 1;
  for (int i = 0; i < a->degree; i++)
    if (a->factors[i] != b->factors[i]) return a->factors[i]->id < b->factors[i]->id ? -1 : 1;
  return 0;
}

static bool multiply_terms(const kiln_term *a, const kiln_term *b, kiln_term *out) {
  *out = (kiln_term){.degree = a->degree + b->degree};
  if (out->degree > KILN_MAX_DEGREE) return false;
  for (int i = 0, j = 0; i + j < out->degree;) {
    if (j == b->degree || (i < a->degree && a->factors[i]->id < b->factors[j]->id)) {
      out->factors[i + j] = a->factors[i];
      i++;
    } else {
      out->factors[i + j] = b->factors[j];
      j++;
    }
  }
  return !__builtin_mul_overflow(a->coefficient, b->coefficient, &out->coefficient);
}

bool kiln_term_divide(const kiln_term *term, const kiln_term *divisor, kiln_term *out) {
  *out = (kiln_term){0};
  if (!kiln_floor_div(term->coefficient, divisor->coefficient, &out->coefficient) ||
      term->coefficient % divisor->coefficient != 0)
    return false;
  int matched = 0;
  for (int i = 0; i < term->degree; i++) {
    if (matched < divisor->degree && term->factors[i] == divisor->factors[matched])
      matched++;
    else
      out->factors[out->degree++] = term->factors[i];
  }
  return matched == divisor->degree;
}

kiln_polynomial kiln_polynomial_of(kiln_dim dim) {
  kiln_polynomial p = {.count = dim.expr ? dim.expr->count : dim.value != 0};
  if (dim.expr)
    memcpy(p.terms, dim.expr->terms, (size_t)p.count * sizeof(kiln_term));
  else
    p.terms[0].coefficient = dim.value;
  return p;
}

void kiln_polynomial_add_term(kiln_polynomial *sum, const kiln_term *term) {
  if (term->coefficient == 0) return;
  kiln_term *at = sum->terms, *end = at + sum->count;
  while (at < end && compare_factors(at, term) < 0) at++;
  if (at < end && compare_factors(at, term) == 0) {
    sum->overflow |= __builtin_add_overflow(at->coefficient, term->coefficient, &at->coefficient);
    if (at->coefficient != 0) return;
    memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
    sum->count--;
  } else if (sum->count == KILN_MAX_TERMS) {
    sum->overflow = true;
  } else {
    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    *at = *term;
    sum->count++;
  }
}

void kiln_polynomial_add(kiln_polynomial *sum, const kiln_polynomial *p, const kiln_term *factor) {
  sum->overflow |= p->overflow;
  for (int i = 0; i < p->count && !sum->overflow; i++) {
    kiln_term product;
    if (multiply_terms(&p->terms[i], factor, &product))
      kiln_polynomial_add_term(sum, &product);
    else
      sum->overflow = true;
  }
}

/* ---- Interning ---- */

kiln_symbols *kiln_symbols_create(kiln_arena *arena) {
  kiln_symbols *symbols = KILN_NEW(arena, kiln_symbols, 1);
  symbols->arena = symbols->exprs.arena = symbols->atoms.arena = symbols->names.arena = arena;
  return symbols;
}

bool kiln_symbols_take_fault(kiln_symbols *symbols) {
  const bool fault = symbols->fault;
  symbols->fault = false;
  return fault;
}

size_t kiln_symbols_count(const kiln_symbols *symbols) { return symbols->count; }

static kiln_expr *intern_terms(kiln_symbols *symbols, kiln_expr expr) {
  const size_t bytes = (size_t)expr.count * sizeof(kiln_term);
  kiln_expr *interned = kiln_map_get(&symbols->exprs, expr.terms, bytes);
  if (interned) return interned;
  expr.id = symbols->next_id++;
  expr.terms = kiln_arena_copy(symbols->arena, expr.terms, bytes);
  interned = kiln_arena_copy(symbols->arena, &expr, sizeof expr);
  kiln_map_put(&symbols->exprs, expr.terms, bytes, interned);
  return interned;
}

static kiln_expr *new_atom(kiln_symbols *symbols, kiln_atom atom) {
  atom.id = symbols->next_id++;
  atom.weight++;
  const kiln_term term = {1, 1, {kiln_arena_copy(symbols->arena, &atom, sizeof atom)}};
  return intern_terms(symbols, (kiln_expr){.bounds = atom.bounds,
                                           .weight = atom.weight,
                                           .count = 1,
                                           .evaluable = atom.evaluable,
                                           .terms = &term});
}

static kiln_dim unknown_within(kiln_symbols *symbols, kiln_bounds bounds) {
  const kiln_atom atom = {.kind = KILN_ATOM_UNKNOWN, .bounds = bounds};
  return (kiln_dim){.expr = new_atom(symbols, atom)};
}

kiln_dim kiln_dim_unknown(kiln_symbols *symbols) {
  return unknown_within(symbols, (kiln_bounds){0, INT64_MAX});
}

kiln_dim kiln_dim_symbol(kiln_symbols *symbols, const char *name) {
  kiln_expr *expr = name ? kiln_map_get(&symbols->names, name, strlen(name)) : NULL;
  if (expr) return (kiln_dim){.expr = expr};
  if (name) name = kiln_arena_copy(symbols->arena, name, strlen(name) + 1);
  expr = new_atom(symbols, (kiln_atom){.kind = KILN_ATOM_SYMBOL,
                                       .name = name,
                                       .index = (int)symbols->count++,
                                       .bounds = {0, INT64_MAX},
                                       .evaluable = true});
  if (name) kiln_map_put(&symbols->names, name, strlen(name), expr);
  return (kiln_dim){.expr = expr};
}

kiln_dim kiln_polynomial_intern(kiln_symbols *symbols, const kiln_polynomial *p,
                                kiln_bounds bounds) {
  if (p->overflow) return unknown_within(symbols, bounds);
  if (p->count == 0) return kiln_dim_of(0);
  if (p->terms[0].degree == 0) return kiln_dim_of(p->terms[0].coefficient);
  kiln_expr expr = {
      .bounds = kiln_polynomial_bounds(p), .count = p->count, .evaluable = true, .terms = p->terms};
  for (const kiln_term *term = p->terms; term < p->terms + p->count; term++) {
    for (int i = 0; i < term->degree; i++) {
      expr.weight += term->factors[i]->weight;
      expr.evaluable &= term->factors[i]->evaluable;
    }
  }
  if (expr.weight > KILN_MAX_WEIGHT) return unknown_within(symbols, expr.bounds);
  return (kiln_dim){.expr = intern_terms(symbols, expr)};
}

static int weight_of(kiln_dim dim) { return dim.expr ? dim.expr->weight : 0; }

kiln_dim kiln_dim_compound(kiln_symbols *symbols, kiln_atom_kind kind, kiln_dim a, kiln_dim b,
                           kiln_bounds bounds) {
  const int weight = weight_of(a) + weight_of(b);
  if (weight >= KILN_MAX_WEIGHT) return unknown_within(symbols, bounds);
  const uint64_t key[] = {kind, (uintptr_t)a.expr, a.expr ? 0 : (uint64_t)a.value,
                          (uintptr_t)b.expr, b.expr ? 0 : (uint64_t)b.value};
  kiln_expr *expr = kiln_map_get(&symbols->atoms, key, sizeof key);
  if (expr) return (kiln_dim){.expr = expr};
  expr =
      new_atom(symbols, (kiln_atom){.kind = kind,
                                    .a = a,
                                    .b = b,
                                    .bounds = bounds,
                                    .weight = weight,
                                    .evaluable = kiln_dim_evaluable(a) && kiln_dim_evaluable(b)});
  kiln_map_put(&symbols->atoms, kiln_arena_copy(symbols->arena, key, sizeof key), sizeof key, expr);
  return (kiln_dim){.expr = expr};
}

const kiln_atom *kiln_dim_atom(kiln_dim dim, kiln_atom_kind kind) {
  if (!dim.expr || dim.expr->count != 1) return NULL;
  const kiln_term *term = dim.expr->terms;
  const bool bare = term->coefficient == 1 && term->degree == 1;
  return bare && term->factors[0]->kind == kind ? term->factors[0] : NULL;
}
