/* Cuts a batch of matrix products into the tiles of a step. */
#ifndef KILN_OPS_LINEAR_GRID_H
#define KILN_OPS_LINEAR_GRID_H

#include "kernels/gemm.h"
#include "ops/step.h"

typedef struct kiln_grid {
  size_t matrices, rows, columns, depth;
  bool gathered; /* A is copied by every cell that reads it */
  bool paired;   /* and scaled, for paired products */
  /* Set by kiln_grid_plan. */
  size_t row_parts, column_parts, panel_columns;
} kiln_grid;

/* One block of one product. */
typedef struct kiln_cell {
  size_t matrix;
  kiln_range rows, columns;
} kiln_cell;

/* Chooses the cells, makes room for their scratch in `step`, and returns how many tiles to run. */
size_t kiln_grid_plan(const kiln_planning *planning, kiln_grid *grid, kiln_step *step);

/* The cells that a tile computes. */
kiln_range kiln_grid_cells(const kiln_grid *grid, const kiln_tile *tile);
kiln_cell kiln_grid_cell(const kiln_grid *grid, size_t index);

/* `wanted` tiles, unless they would hold so few cells each that their lengths differ much. */
static inline size_t kiln_even_tiles(size_t cells, size_t wanted) {
  return wanted > 1 && cells < 4 * wanted ? cells : wanted;
}

/* Rough times on one core: of multiply-adds at peak, and of moving floats from beyond L1. */
static inline double kiln_multiply_ns(const kiln_kernels *kernels, double count) {
  return count / (6.0 * (double)kernels->lanes);
}
static inline double kiln_move_ns(double floats) { return floats * 0.12; }

#endif
