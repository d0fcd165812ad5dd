/* Operators on strings that need no library, and lookup tables.
 *
 * Lookup(x, keys, values?, default?)
 *   For each element of `x`, the item of the list `values` at its place in the list `keys`, or else
 *   `default`, which has one element. Without `values` it gives the place itself, as int64, and the
 *   default is -1 unless given. Of equal keys the last counts, and NaN equals NaN. If `strict` is
 *   1, an element that is no key is an error.
 * MurmurHash3(x)
 *   The 32-bit hash of each element's bytes, from `seed`: uint32, or int32 if `positive` is 0.
 * NgramCounts(tokens, edges, columns)
 *   How often each n-gram occurs in each row of int64 `tokens`, as float32 rows of `width`. The
 *   n-grams are a trie, as ops/text/ngrams.h describes. They may skip up to `max_skip` tokens. */
#ifndef KILN_OPS_TEXT_LIST_H
#define KILN_OPS_TEXT_LIST_H

#define KILN_TEXT_OPS(X) X(lookup) X(murmur_hash) X(ngram_counts) X(string_concat) X(string_split)

#endif
