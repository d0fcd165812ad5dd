/* The normal form behind kiln_dim: a polynomial with integer coefficients over atoms.
 * Private to this folder. Expressions and atoms are constant once made. */
#ifndef KILN_GRAPH_POLYNOMIAL_H
#define KILN_GRAPH_POLYNOMIAL_H

#include "base/map.h"
#include "graph/dim.h"

/* Past any of these, an expression gives way to an unknown with the same bounds. */
enum {
  KILN_MAX_DEGREE = 8,
  KILN_MAX_TERMS = 16,
  KILN_MAX_WEIGHT = 192, /* atoms, counted as a tree: the cost and depth of an evaluation */
};

/* INT64_MIN and INT64_MAX stand for no bound. */
typedef struct kiln_bounds {
  int64_t lower, upper;
} kiln_bounds;

typedef enum kiln_atom_kind {
  KILN_ATOM_SYMBOL,
  KILN_ATOM_UNKNOWN,
  KILN_ATOM_DIV,
  KILN_ATOM_MIN,
  KILN_ATOM_MAX,
  KILN_ATOM_BROADCAST,
} kiln_atom_kind;

typedef struct kiln_atom {
  kiln_atom_kind kind;
  size_t id; /* in the order made */
  kiln_dim a, b;
  const char *name; /* of a symbol, or NULL */
  int index;        /* of a symbol */
  kiln_bounds bounds;
  int weight;
  bool evaluable;
} kiln_atom;

/* Has no padding, and unused factors are NULL, so terms are hashed as bytes. */
typedef struct kiln_term {
  int64_t coefficient, degree;
  const kiln_atom *factors[KILN_MAX_DEGREE]; /* by rising id */
} kiln_term;

struct kiln_expr {
  size_t id;
  kiln_bounds bounds;
  int weight, count;
  bool evaluable;
  const kiln_term *terms; /* by falling degree, so a constant is last */
};

struct kiln_symbols {
  kiln_arena *arena;
  kiln_map exprs, atoms, names;
  size_t next_id, count;
  bool fault;
};

/* An expression being worked on. Start from `{0}`. */
typedef struct kiln_polynomial {
  int count;
  bool overflow; /* of a coefficient or a limit; the terms then mean nothing */
  kiln_term terms[KILN_MAX_TERMS];
} kiln_polynomial;

kiln_polynomial kiln_polynomial_of(kiln_dim dim);
void kiln_polynomial_add_term(kiln_polynomial *sum, const kiln_term *term);
/* sum += factor * p */
void kiln_polynomial_add(kiln_polynomial *sum, const kiln_polynomial *p, const kiln_term *factor);
/* False unless `divisor`, whose coefficient is not 0, divides `term` exactly. */
bool kiln_term_divide(const kiln_term *term, const kiln_term *divisor, kiln_term *out);
kiln_bounds kiln_polynomial_bounds(const kiln_polynomial *p);
/* `bounds` are what the caller knows of the value, in case it cannot be expressed. */
kiln_dim kiln_polynomial_intern(kiln_symbols *symbols, const kiln_polynomial *p,
                                kiln_bounds bounds);

/* An atom of two operands, taken as they are. */
kiln_dim kiln_dim_compound(kiln_symbols *symbols, kiln_atom_kind kind, kiln_dim a, kiln_dim b,
                           kiln_bounds bounds);
/* The atom that `dim` is, if it is one of this kind; or NULL. */
const kiln_atom *kiln_dim_atom(kiln_dim dim, kiln_atom_kind kind);

kiln_bounds kiln_dim_bounds(kiln_dim dim);
kiln_bounds kiln_bounds_add(kiln_bounds a, kiln_bounds b);
kiln_bounds kiln_bounds_mul(kiln_bounds a, kiln_bounds b);

/* Rounds down. False for a zero divisor or an overflow. */
static inline bool kiln_floor_div(int64_t a, int64_t b, int64_t *out) {
  if (b == 0 || (a == INT64_MIN && b == -1)) return false;
  *out = a / b - (a % b != 0 && (a < 0) != (b < 0));
  return true;
}

#endif
