/* Splits a small batch among threads once, rather than at every step.
 *
 * Where the rows of a batch are proven independent, a band of them is a run of its own, and that is
 * one tile: a thread takes it through a plan for so many rows, with the activations in its scratch.
 * Threads then neither wait for each other nor trade cache lines until the end. */
#ifndef KILN_RUNTIME_BANDS_H
#define KILN_RUNTIME_BANDS_H

#include "runtime/plan.h"

/* Lives with the plan for the whole batch, and is only read. */
typedef struct kiln_bands {
  size_t count, rows;
  kiln_plan *plans[2]; /* for the shorter bands, and for those with a row more */
  size_t *row_bytes;   /* by value id: of the inputs and outputs that have the batch's rows */
  size_t block_offset; /* of a band's activations, behind its steps' scratch */
} kiln_bands;

static inline const kiln_plan *kiln_band_plan(const kiln_bands *bands, kiln_range rows) {
  return bands->plans[rows.end - rows.begin - bands->rows / bands->count];
}

#endif
