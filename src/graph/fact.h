/* What is known of a tensor before it is computed. Facts borrow all that they point to. */
#ifndef KILN_GRAPH_FACT_H
#define KILN_GRAPH_FACT_H

#include "graph/dim.h"

enum {
  KILN_UNKNOWN_RANK = -1,
  KILN_MAX_SYMBOLIC = 64, /* the most elements whose contents are followed as expressions */
};

typedef struct kiln_shape {
  int rank;
  kiln_dim dims[KILN_MAX_RANK];
} kiln_shape;

typedef struct kiln_fact { /* NOLINT(clang-analyzer-optin.performance.Padding): set by position */
  kiln_type type;          /* may be KILN_UNDEFINED while the rank is unknown */
  kiln_shape shape;
  const void *data;         /* the dense contents, if known; not NULL for an empty constant */
  const kiln_dim *symbolic; /* or those of a small int32, int64 or bool tensor, as expressions */
  /* A sequence of tensors of `type`, a value that may be absent, or both. Its own rank is unknown.
   */
  bool is_sequence, is_optional;
  const kiln_shape *item; /* that all tensors in it have, or NULL if it never has one */
} kiln_fact;

static inline bool kiln_fact_is_tensor(const kiln_fact *fact) {
  return !fact->is_sequence && !fact->is_optional;
}

kiln_shape kiln_shape_of(const int64_t *dims, int rank);
/* Whether the rank and every size are numbers. */
bool kiln_shape_known(const kiln_shape *shape);
/* True if they are certainly equal. */
bool kiln_shape_equal(const kiln_shape *a, const kiln_shape *b);
/* The product of dims [begin, end). */
kiln_dim kiln_shape_product(kiln_symbols *symbols, const kiln_shape *shape, int begin, int end);
/* NumPy's broadcasting; the error shows both shapes. `out` may be `a` or `b`. */
kiln_status *kiln_shape_broadcast(kiln_symbols *symbols, const kiln_shape *a, const kiln_shape *b,
                                  kiln_shape *out);
/* Such as "[batch,3,224,224]". */
kiln_label kiln_shape_label(const kiln_shape *shape);

/* Reads the contents of an integer or bool tensor from `data` or `symbolic`, and returns how many
 * elements it has; or -1 if they are unknown, of another type, or more than `capacity`. */
int kiln_fact_dims(const kiln_fact *fact, kiln_dim *out, int capacity);
/* The same, and -1 too if any element is symbolic. */
int kiln_fact_ints(const kiln_fact *fact, int64_t *out, int capacity);
/* Reads a constant of one element, of any rank and any numeric type. */
bool kiln_fact_scalar(const kiln_fact *fact, double *out);

#endif
