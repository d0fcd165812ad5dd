#include "ops/linear/conv.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"

typedef struct direct_params {
  kiln_weights weights;
  kiln_conv conv;
  kiln_grid grid;
} direct_params;

static void convolve_cell(const kiln_tile *tile, kiln_cell cell) {
  const direct_params *params = tile->params;
  const kiln_conv *conv = &params->conv;
  const kiln_output output = kiln_epilogue_output(tile->call, conv->activation);
  const kiln_patches patches = kiln_conv_patches(conv, tile->call, cell.matrix);
  const kiln_gemm gemm = {
      .depth = params->grid.depth,
      .a = patches.image,
      .a_pitch = patches.pitch,
      .patches = params->grid.gathered ? &patches : NULL,
      .b = kiln_weights_matrix(&params->weights, tile, cell.matrix),
      .output = kiln_output_at(&output, 0, cell.matrix * conv->columns),
      .balance = params->weights.balance,
  };
  kiln_gemm_block(tile->kernels, &gemm, cell.rows, cell.columns, tile->scratch);
}

static kiln_status *direct_tile(const kiln_tile *tile) {
  const kiln_grid *grid = &((const direct_params *)tile->params)->grid;
  const kiln_range cells = kiln_grid_cells(grid, tile);
  for (size_t i = cells.begin; i < cells.end; i++) convolve_cell(tile, kiln_grid_cell(grid, i));
  return NULL;
}

static void direct_pixels(const kiln_tile *tile, kiln_range pixels) {
  const kiln_grid *grid = &((const direct_params *)tile->params)->grid;
  const size_t count = pixels.end - pixels.begin;
  const size_t parts = kiln_div_up(count, kiln_div_up(grid->rows, grid->row_parts));
  for (size_t part = 0; part < parts; part++) {
    const kiln_range share = kiln_split(count, parts, part);
    const kiln_range rows = {pixels.begin + share.begin, pixels.begin + share.end};
    for (size_t group = 0; group < grid->matrices; group++)
      convolve_cell(tile, (kiln_cell){group, rows, {0, grid->columns}});
  }
}

static bool is_pointwise(const kiln_window_axis *axis) {
  return axis->kernel == 1 && axis->stride == 1 && axis->pad_begin == 0 && axis->pad_end == 0;
}

kiln_status *kiln_conv_plan_direct(const kiln_planning *planning, const kiln_conv *conv,
                                   kiln_step *step) {
  const kiln_window *window = &conv->window;
  const size_t taps = kiln_window_tap_count(window), depth = taps * conv->channels;
  const size_t pixels = window->batch * kiln_window_outputs(window);
  const bool pointwise =
      is_pointwise(&window->depth) && is_pointwise(&window->height) && is_pointwise(&window->width);

  direct_params *params = KILN_NEW(planning->arena, direct_params, 1);
  params->conv = *conv;
  if (pointwise) {
    /* All pixels make one line, which is the quickest shape to gather. */
    kiln_window *line = &params->conv.window;
    line->batch = line->depth.input = line->depth.output = 1;
    line->height.input = line->height.output = 1;
    line->width.input = line->width.output = pixels;
  }
  params->grid =
      (kiln_grid){conv->groups, pixels, conv->columns, depth, !pointwise || conv->prologue};
  params->weights = (kiln_weights){
      .groups = conv->groups,
      .members = 1,
      .taps = taps,
      .depth = conv->channels,
      .columns = conv->columns,
      .group_stride = conv->columns * depth,
      .row_stride = taps,
      .column_stride = depth,
      /* Paired products cannot skip the taps of a dilated window that are all padding. */
      .pairing_rows =
          conv->groups == 1 && window->height.dilation * window->width.dilation <= 4 ? pixels : 0,
  };
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, &params->weights, step, &phase));
  params->grid.paired = params->weights.balance;
  *phase = (kiln_phase){direct_tile, kiln_grid_plan(planning, &params->grid, step)};
  step->kernel = conv->groups > 1 ? "conv_grouped" : pointwise ? "conv_pointwise" : "conv_direct";
  if (params->grid.paired)
    step->kernel = pointwise ? "conv_pointwise_paired" : "conv_direct_paired";
  step->params = params;
  step->run_pixels = direct_pixels;
  step->height = pointwise ? NULL : &params->conv.window.height;
  return NULL;
}
