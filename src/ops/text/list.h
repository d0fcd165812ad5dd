/* Operators on strings that need no library, and lookup tables.
 *
 * Lookup(x, keys, values?, default?)
 *   For each element of `x`, the item of the list `values` at its place in the list `keys`, or else
 *   `default`, which has one element. Without `values` it gives the place itself, as int64, and the
 *   default is -1 unless given. Of equal keys the last counts, and NaN equals NaN. */
#ifndef KILN_OPS_TEXT_LIST_H
#define KILN_OPS_TEXT_LIST_H

#define KILN_TEXT_OPS(X) X(lookup)

#endif
