/* Finds out which element types a graph operator takes, by trying each on a sample node. */
#ifndef KILN_TESTS_OPERATORS_PROBE_H
#define KILN_TESTS_OPERATORS_PROBE_H

#include "ops/op.h"

typedef uint32_t type_set;
#define TYPE_BIT(type) ((type_set)1 << (type))
_Static_assert(KILN_TYPE_COUNT < 32, "a type_set has a bit for each type");

typedef struct support {
  type_set accepted; /* by the shape rule */
  type_set tuned;    /* after the passes, no node is left to its reference */
} support;

/* Fails if the sample is accepted in no type. */
kiln_status *probe_operator(const kiln_op *op, support *out);

/* One node, as words with spaces between:
 *   T[2,3]        an input of that shape, in the type that is tried
 *   int64[4]=1,2  a constant, whose values repeat; each string is "a"
 *   -             an input that is left out
 *   pads=1,1      an attribute; an integer may be written as T or as a type's name
 *   >2            the number of outputs, if it is not 1
 * Without a T, it is the result that must have the type. `arena` is guarded, and holds the result.
 */
char *sample_of(const kiln_op *op, kiln_arena *arena);

#endif
