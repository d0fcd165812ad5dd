#include "ops/linear/grid.h"

#include "kernels/paired.h"

static size_t cell_count(const kiln_grid *grid) {
  return grid->row_parts * grid->matrices * grid->column_parts;
}

/* The time until the last thread is done, taking every cell to be as large as the largest. */
static double estimate_ns(const kiln_planning *planning, const kiln_grid *grid) {
  const size_t panels = kiln_div_up(grid->columns, grid->panel_columns);
  const size_t rows = kiln_div_up(grid->rows, grid->row_parts);
  const size_t columns = KILN_MIN(kiln_div_up(panels, grid->column_parts) * grid->panel_columns,
                                  kiln_round_up(grid->columns, planning->kernels->lanes));
  const double depth = (double)grid->depth + 16; /* the epilogue costs about that much more */
  /* Reading in place mostly overlaps with the arithmetic. A gather does not. */
  const double moved = (double)rows * (grid->gathered ? 1 : 0.2) + (double)columns * 0.2;
  const size_t full_rate_rows = KILN_MAX(rows, KILN_GEMM_STRIP - 2);
  const double share = grid->paired ? kiln_paired_time(grid->depth, columns) : 1;
  const double cell_ns =
      kiln_multiply_ns(planning->kernels, (double)(full_rate_rows * columns) * depth) * share +
      kiln_move_ns(moved * depth) + 100;
  return (double)kiln_div_up(cell_count(grid), (size_t)planning->threads) * cell_ns;
}

size_t kiln_grid_plan(const kiln_planning *planning, kiln_grid *grid, kiln_step *step) {
  if (grid->paired) step->saved_multiply_adds = step->multiply_adds / 3;
  grid->panel_columns = grid->paired ? KILN_PAIRED_PANEL : planning->kernels->gemm->panel_columns;
  const size_t panels = kiln_div_up(grid->columns, grid->panel_columns);
  const size_t threads = (size_t)planning->threads;
  const size_t fewest =
      kiln_div_up(grid->rows, kiln_gemm_block_rows(grid->depth, grid->columns, grid->paired));
  grid->row_parts = fewest;
  grid->column_parts = 1;
  const double work_ns = estimate_ns(planning, grid) * (double)KILN_MIN(cell_count(grid), threads);
  const size_t wanted = kiln_tile_count(planning, SIZE_MAX, work_ns);

  /* Tiles of the usual length are best, unless longer ones save enough repeated reading. */
  double best_ns = 0;
  for (size_t doublings = 0; doublings < (grid->paired ? 5 : 4); doublings++) {
    const size_t cells = kiln_div_up(wanted, (size_t)1 << doublings);
    const double handicap = 1 + 0.015 * (double)doublings;
    kiln_grid trial = *grid;
    const size_t per_matrix = kiln_div_up(cells, grid->matrices);
    const size_t most = KILN_MIN(KILN_MAX(per_matrix, fewest) + threads - 1, grid->rows);
    for (trial.row_parts = fewest; trial.row_parts <= most;
         trial.row_parts += 1 + (trial.row_parts - fewest) / (4 * threads)) {
      trial.column_parts = KILN_MIN(kiln_div_up(per_matrix, trial.row_parts), panels);
      const double ns = estimate_ns(planning, &trial) * handicap;
      if (best_ns == 0 || ns < best_ns) {
        best_ns = ns;
        *grid = trial;
      }
    }
  }

  if (grid->gathered || grid->paired) {
    const size_t rows = kiln_div_up(grid->rows, grid->row_parts);
    step->scratch_bytes =
        KILN_MAX(step->scratch_bytes, kiln_gemm_scratch_bytes(rows, grid->depth, grid->paired));
  }
  return kiln_even_tiles(cell_count(grid), wanted);
}

kiln_range kiln_grid_cells(const kiln_grid *grid, const kiln_tile *tile) {
  return kiln_tile_range(tile, cell_count(grid));
}

/* Rows are outermost, so that a worker keeps to the same pixels from layer to layer. */
kiln_cell kiln_grid_cell(const kiln_grid *grid, size_t index) {
  const size_t width = grid->panel_columns, outer = index / grid->column_parts;
  const kiln_range panels =
      kiln_split(kiln_div_up(grid->columns, width), grid->column_parts, index % grid->column_parts);
  return (kiln_cell){
      .matrix = outer % grid->matrices,
      .rows = kiln_split(grid->rows, grid->row_parts, outer / grid->matrices),
      .columns = {panels.begin * width, KILN_MIN(panels.end * width, grid->columns)},
  };
}
