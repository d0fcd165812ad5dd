/* Operators that turn raw features into ids, with TensorFlow's results. All are Kiln's own.
 * ops/sparse/list.h describes `splits`.
 *
 * HashBucket(x, buckets?)
 *   The 64-bit hash of each string, or of each integer's decimal text, modulo `buckets`. `hash` is
 *   farm, murmur, or sip with the two words of `key`.
 * Cross(splits, values, splits, values, ...)
 *   Per row, every way to take one value from each ragged tensor, the last changing fastest: their
 *   splits and values. Strings are joined by `separator`. Integers are hashed together, starting
 *   from `key` if there is one, and taken modulo `buckets`.
 * FormatNumbers(x)
 *   As printf does, with its one `flag`, `width`, `precision` and, for floats, `conversion`.
 * SplitStrings(x, delimiter)
 *   The splits and values of the parts of each string, after at most `most` cuts. `at` says where:
 *     text   at each `delimiter`, or at runs of blanks if that is empty
 *     bytes  at any byte of `delimiter`, or between all bytes; it may `skip_empty` parts
 * JoinStrings(x, splits?)
 *   Each row of `x`, or each that `splits` cuts, with `separator` between its strings. With
 *   `skips_leading`, empty strings at the start of a row are left out.
 * JoinNgrams(x, splits)
 *   Splits and values: each row's runs of each of the `widths`, joined by `separator`. Rows get up
 *   to `padding` of `left` and `right`, or all that fit if that is negative. With `keeps_short`, a
 *   row that has no run gives itself.
 * StringLength(x), Substring(x, start, length)
 *   In bytes, or in UTF-8 `characters`. A negative start counts from the end, and a negative length
 *   takes the rest.
 * Strip(x)
 *   Without blanks at either end. */
#ifndef KILN_OPS_FEATURES_LIST_H
#define KILN_OPS_FEATURES_LIST_H

// clang-format off
#define KILN_FEATURE_OPS(X)                                                                 \
  X(cross) X(format_numbers) X(hash_bucket) X(join_ngrams) X(join_strings) X(split_strings) \
  X(string_length) X(strip) X(substring)
// clang-format on

#endif
