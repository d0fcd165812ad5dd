/* Sizes that may be symbolic: integer expressions in a model's free input dimensions.
 *
 * Expressions are kept in a normal form and interned, so equal ones are the same pointer. Their
 * table follows its arena's rules for threads and guards. Arithmetic on known numbers does not
 * allocate, which lets one shape rule serve both loading and planning. */
#ifndef KILN_GRAPH_DIM_H
#define KILN_GRAPH_DIM_H

#include "base/arena.h"
#include "base/text.h"

typedef struct kiln_expr kiln_expr;
typedef struct kiln_symbols kiln_symbols;

typedef struct kiln_dim {
  int64_t value; /* the number, if `expr` is NULL */
  const kiln_expr *expr;
} kiln_dim;

kiln_symbols *kiln_symbols_create(kiln_arena *arena);
/* Whether arithmetic overflowed or divided by zero since the last call. Such results are 0. */
bool kiln_symbols_take_fault(kiln_symbols *symbols);
/* Symbols are numbered from 0 in the order that they were made. */
size_t kiln_symbols_count(const kiln_symbols *symbols);

static inline kiln_dim kiln_dim_of(int64_t value) { return (kiln_dim){.value = value}; }
static inline bool kiln_dim_known(kiln_dim dim) { return !dim.expr; }
static inline bool kiln_dim_is(kiln_dim dim, int64_t n) { return !dim.expr && dim.value == n; }
/* True if they are certainly equal. */
static inline bool kiln_dim_equal(kiln_dim a, kiln_dim b) {
  return a.expr == b.expr && (a.expr || a.value == b.value);
}
/* True if they are certainly different: the test for a shape error. */
static inline bool kiln_dim_conflict(kiln_dim a, kiln_dim b) {
  return !a.expr && !b.expr && a.value != b.value;
}

/* A free input dimension, at least 0. One name gives one symbol; NULL gives a new one. */
kiln_dim kiln_dim_symbol(kiln_symbols *symbols, const char *name);
/* The number of the symbol that `dim` is, or -1 if it is anything else. */
int kiln_dim_symbol_index(kiln_dim dim);
/* The name of the symbol that `dim` is, or NULL. */
const char *kiln_dim_symbol_name(kiln_dim dim);
/* A size, at least 0, that only running the model tells. It equals nothing but itself. */
kiln_dim kiln_dim_unknown(kiln_symbols *symbols);

kiln_dim kiln_dim_add(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_sub(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_mul(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
/* Rounds down. Common factors cancel: (12*batch*n) / (batch*n) is 12. */
kiln_dim kiln_dim_div(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_div_up(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_min(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_max(kiln_symbols *symbols, kiln_dim a, kiln_dim b);
/* What `a` and `b` broadcast to, given that they do. */
kiln_dim kiln_dim_broadcast(kiln_symbols *symbols, kiln_dim a, kiln_dim b);

/* `dim` with each symbol replaced by its entry in `values`. */
kiln_dim kiln_dim_substitute(kiln_symbols *symbols, kiln_dim dim, const kiln_dim *values);

/* Whether `symbol` occurs in `dim`. */
bool kiln_dim_involves(kiln_dim dim, kiln_dim symbol);

/* Bounds that hold for every binding; INT64_MIN and INT64_MAX stand for none. */
int64_t kiln_dim_lower_bound(kiln_dim dim);
int64_t kiln_dim_upper_bound(kiln_dim dim);

/* False if `dim` involves a kiln_dim_unknown. */
bool kiln_dim_evaluable(kiln_dim dim);
/* `bindings` has a value per symbol. False if `dim` is not evaluable or its arithmetic faults.
 * Thread-safe. */
bool kiln_dim_evaluate(kiln_dim dim, const int64_t *bindings, int64_t *out);

/* Such as "4*batch". */
kiln_label kiln_dim_label(kiln_dim dim);

#endif
