/* Counting the n-grams in a stream of tokens, which are numbers from 0 to INT32_MAX.
 *
 * The n-grams are a trie in two lists. Edge i is kiln_ngram_edge(parent, token) in the int64
 * `edges`, where `parent` is the edge before it, or -1. The int32 `columns` has the place in a row
 * that counts the n-gram which ends with that edge; one outside the row counts nothing. */
#ifndef KILN_OPS_TEXT_NGRAMS_H
#define KILN_OPS_TEXT_NGRAMS_H

#include "ops/text/key_index.h"

enum { KILN_LONGEST_NGRAM = 64 };

static inline int64_t kiln_ngram_edge(int32_t parent, int32_t token) {
  return (int64_t)((uint64_t)(parent + 1) << 32 | (uint32_t)token);
}

/* For one thread. Start with the first four set, and the rest zero. */
typedef struct kiln_ngram_counter {
  const kiln_key_index *edges;
  const int32_t *columns;
  float *row;
  size_t width;
  bool skips_single_tokens;
  size_t open;                            /* how many n-grams end at the last token */
  int32_t open_edges[KILN_LONGEST_NGRAM]; /* their last edges, the shortest first */
} kiln_ngram_counter;

/* A negative token is in no n-gram. */
void kiln_ngram_feed(kiln_ngram_counter *counter, int32_t token);

/* Checks the trie in inputs `edges` and `edges + 1`, and gives the attribute `width`. */
kiln_status *kiln_ngram_check(const kiln_infer *infer, int edges, kiln_dim *width);

#endif
