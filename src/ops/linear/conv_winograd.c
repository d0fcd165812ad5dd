/* Chooses a form of Winograd's algorithm and one of two schedules for it. Fused: each tile of the
 * step takes a cache-sized block through all three stages. Staged, for small images and large
 * filters of one group: a phase per stage, so that each thread reads only its share of the filters.
 */
#include <math.h>

#include "kernels/winograd.h"
#include "ops/linear/conv.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"

typedef struct winograd_params {
  kiln_conv conv;
  const kiln_winograd_form *form;
  const float *packed, *zeros;
  size_t tiles, points;
  size_t blocks;  /* per group, if fused */
  kiln_grid grid; /* if staged */
} winograd_params;

/* Of one group. */
static size_t packed_floats(const kiln_kernels *kernels, const winograd_params *params) {
  return params->points *
         kiln_gemm_packed_count(kernels, params->conv.channels, params->conv.columns);
}

static const float *filters_of(const kiln_view *filters, const kiln_conv *conv, size_t group) {
  return (const float *)filters->data + group * conv->columns * kiln_view_span(filters, 1, 4);
}

static kiln_winograd job_of(const kiln_tile *tile, size_t group) {
  const winograd_params *params = tile->params;
  const kiln_output output = kiln_epilogue_output(tile->call, params->conv.activation);
  return (kiln_winograd){
      .kernels = tile->kernels,
      .form = params->form,
      .input = kiln_conv_patches(&params->conv, tile->call, group),
      .columns = params->conv.columns,
      .filters = filters_of(&tile->call->in[1], &params->conv, group),
      .packed = params->packed + group * packed_floats(tile->kernels, params),
      .zeros = params->zeros,
      .output = kiln_output_at(&output, 0, group * params->conv.columns),
      .scratch = tile->scratch,
  };
}

static kiln_status *fused_tile(const kiln_tile *tile) {
  const winograd_params *params = tile->params;
  const kiln_range blocks = kiln_tile_range(tile, params->conv.groups * params->blocks);
  for (size_t block = blocks.begin; block < blocks.end; block++) {
    const kiln_winograd job = job_of(tile, block / params->blocks);
    kiln_winograd_block(&job, kiln_split(params->tiles, params->blocks, block % params->blocks));
  }
  return NULL;
}

static kiln_winograd_points staged_inputs(const kiln_tile *tile) {
  const winograd_params *params = tile->params;
  return kiln_winograd_points_in(tile->workspace, params->tiles);
}

static kiln_winograd_points staged_products(const kiln_tile *tile) {
  const winograd_params *params = tile->params;
  kiln_winograd_points points = staged_inputs(tile);
  points.data += kiln_winograd_points_bytes(params->tiles, params->conv.channels) / sizeof(float);
  return points;
}

static kiln_status *transform_tile(const kiln_tile *tile) {
  const winograd_params *params = tile->params;
  const kiln_winograd job = job_of(tile, 0);
  kiln_winograd_transform(&job, kiln_tile_range(tile, params->tiles), staged_inputs(tile));
  return NULL;
}

static kiln_status *multiply_tile(const kiln_tile *tile) {
  const winograd_params *params = tile->params;
  const kiln_winograd job = job_of(tile, 0);
  const kiln_range cells = kiln_grid_cells(&params->grid, tile);
  for (size_t i = cells.begin; i < cells.end; i++) {
    const kiln_cell cell = kiln_grid_cell(&params->grid, i);
    kiln_winograd_multiply(&job, cell.matrix, cell.rows, cell.columns, staged_inputs(tile),
                           staged_products(tile));
  }
  return NULL;
}

static kiln_status *finish_tile(const kiln_tile *tile) {
  const winograd_params *params = tile->params;
  const kiln_winograd job = job_of(tile, 0);
  kiln_winograd_finish(&job, kiln_tile_range(tile, params->tiles), staged_products(tile));
  return NULL;
}

/* ---- Costs of one group, on one core ---- */

/* With fewer rows than this, a product waits for its B to come from memory. */
enum { MEMORY_BOUND_ROWS = 12 };

static double product_ns(const kiln_kernels *kernels, size_t rows, size_t depth, size_t columns) {
  return kiln_multiply_ns(kernels, (double)KILN_MAX(rows, MEMORY_BOUND_ROWS) *
                                       (double)kiln_gemm_packed_count(kernels, depth + 8, columns));
}

static double transform_ns(const winograd_params *params, size_t channels) {
  return kiln_move_ns(1.3 * (double)(params->tiles * params->points) * (double)(channels + 8));
}

static double winograd_ns(const kiln_kernels *kernels, const winograd_params *params) {
  const kiln_conv *conv = &params->conv;
  const double products_ns = product_ns(kernels, params->tiles, conv->channels, conv->columns);
  /* Larger filters cost memory, load time and room in the cache. */
  const double filters_ns = product_ns(kernels, 0, conv->channels, conv->columns) / 4;
  return (double)params->points * (products_ns + filters_ns) +
         transform_ns(params, conv->channels) + transform_ns(params, conv->columns);
}

static double direct_ns(const kiln_kernels *kernels, const kiln_conv *conv) {
  const size_t pixels = conv->window.batch * kiln_window_outputs(&conv->window);
  const size_t depth = 9 * conv->channels;
  return product_ns(kernels, pixels, depth, conv->columns) +
         kiln_move_ns(0.5 * (double)pixels * (double)depth);
}

/* ---- Planning ---- */

/* A block should stay in L2, but have enough rows to be worth reading all the filters for. */
static size_t count_blocks(const winograd_params *params, size_t threads) {
  const size_t usual = 24, spare = KILN_WINOGRAD_MAX_BLOCK - usual;
  const size_t fewest = kiln_div_up(KILN_MAX(params->tiles, usual) - spare, usual);
  return KILN_MIN(kiln_round_up(fewest, kiln_div_up(threads, params->conv.groups)), params->tiles);
}

static bool is_better_fused(const kiln_planning *planning, const winograd_params *params) {
  const double longest_block_ns = 1e6, meeting_ns = 1500;
  const size_t threads = (size_t)planning->threads;
  winograd_params block = *params;
  block.tiles = kiln_div_up(params->tiles, params->blocks);
  const double block_ns = winograd_ns(planning->kernels, &block);
  /* Between stages, the points leave the core that made them. */
  const size_t floats =
      params->tiles * params->points * (params->conv.channels + params->conv.columns);
  const double staged_ns =
      winograd_ns(planning->kernels, params) + 3 * kiln_move_ns((double)floats);
  return block_ns <= longest_block_ns && block_ns * (double)kiln_div_up(params->blocks, threads) <=
                                             staged_ns / (double)threads + 2 * meeting_ns;
}

static void plan_fused(const kiln_planning *planning, const winograd_params *params,
                       kiln_step *step) {
  const kiln_conv *conv = &params->conv;
  const size_t blocks = conv->groups * params->blocks;
  const double ns = winograd_ns(planning->kernels, params) * (double)conv->groups;
  /* The CPU's prefetcher runs on from one group of channels to the next. Without idle ones at the
   * end, it would take lines from the scratch of another core, at a great cost. */
  const size_t idle = planning->threads > 1 ? 12 * KILN_WINOGRAD_GROUP : 0;
  step->scratch_bytes += kiln_winograd_points_bytes(kiln_div_up(params->tiles, params->blocks),
                                                    KILN_MAX(conv->channels, conv->columns) + idle);
  step->phases[0] =
      (kiln_phase){fused_tile, kiln_even_tiles(blocks, kiln_tile_count(planning, blocks, ns))};
}

static void plan_staged(const kiln_planning *planning, winograd_params *params, kiln_step *step) {
  const kiln_conv *conv = &params->conv;
  params->grid = (kiln_grid){params->points, params->tiles, conv->columns, conv->channels};
  step->workspace_bytes = kiln_winograd_points_bytes(params->tiles, conv->channels) +
                          kiln_winograd_points_bytes(params->tiles, conv->columns);
  step->phases[0] =
      (kiln_phase){transform_tile,
                   kiln_tile_count(planning, params->tiles, transform_ns(params, conv->channels))};
  step->phases[1] = (kiln_phase){multiply_tile, kiln_grid_plan(planning, &params->grid, step)};
  step->phases[2] = (kiln_phase){
      finish_tile, kiln_tile_count(planning, params->tiles, transform_ns(params, conv->columns))};
}

typedef struct packing {
  const kiln_view *filters;
  const winograd_params *params;
  size_t panels, floats; /* per group */
} packing;

static void pack_filters(const void *argument, size_t part, void *packed) {
  const packing *job = argument;
  const kiln_conv *conv = &job->params->conv;
  const size_t group = part / job->panels;
  job->params->form->filters(filters_of(job->filters, conv, group), conv->channels, conv->columns,
                             part % job->panels, (float *)packed + group * job->floats);
}

static void check_filter(const void *argument, size_t filter, void *verdict) {
  const size_t count = kiln_view_span(argument, 1, 4);
  const float *values = (const float *)((const kiln_view *)argument)->data + filter * count;
  bool moderate = filter == 0 || *(bool *)verdict;
  for (size_t i = 0; i < count; i++) moderate &= fabsf(values[i]) < KILN_WINOGRAD_LIMIT;
  *(bool *)verdict = moderate;
}

static bool is_plain_3x3(const kiln_window_axis *axis) {
  return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
}

kiln_status *kiln_conv_plan_winograd(const kiln_planning *planning, const kiln_conv *conv,
                                     kiln_step *step) {
  const kiln_kernels *kernels = planning->kernels;
  const kiln_view *filters = &planning->call.in[1];
  if (filters->rank != 4 || !is_plain_3x3(&conv->window.height) ||
      !is_plain_3x3(&conv->window.width) ||
      (conv->groups > 1 && conv->channels < KILN_WINOGRAD_GROUP) || conv->prologue)
    return NULL;
  if (!kiln_value_is_constant(planning->call.node->inputs[1])) {
    step->reason = "Winograd needs constant weights";
    return NULL;
  }

  static const char *const names[KILN_WINOGRAD_FORMS] = {"winograd_f2", "winograd_f4"};
  const char *name = NULL;
  winograd_params best = {0};
  double best_ns = direct_ns(kernels, conv);
  for (size_t i = 0; i < KILN_WINOGRAD_FORMS; i++) {
    const kiln_winograd_form *form = &kernels->conv->winograd->forms[i];
    const winograd_params trial = {.conv = *conv,
                                   .form = form,
                                   .tiles = kiln_winograd_tiles(&conv->window, form),
                                   .points = form->side * form->side};
    const double ns = winograd_ns(kernels, &trial);
    if (ns >= best_ns) continue;
    best_ns = ns;
    best = trial;
    name = names[i];
  }
  if (!name) return NULL;

  const void *moderate, *packed;
  const kiln_pack_request check = {.input = 1,
                                   .format = "winograd_check",
                                   .bytes = sizeof(bool),
                                   .parts = (size_t)filters->shape[0],
                                   .fill = check_filter,
                                   .argument = filters,
                                   .cacheable = true};
  KILN_TRY(planning->pack(planning, &check, &moderate));
  if (!*(const bool *)moderate) {
    step->reason = "Winograd needs finite weights";
    return NULL;
  }
  const packing job = {filters, &best, kiln_div_up(conv->columns, kernels->gemm->panel_columns),
                       packed_floats(kernels, &best)};
  const kiln_pack_request request = {.input = 1,
                                     .format = name,
                                     .variant = {conv->groups},
                                     .bytes = conv->groups * job.floats * sizeof(float),
                                     .parts = conv->groups * job.panels,
                                     .fill = pack_filters,
                                     .argument = &job,
                                     .cacheable = true};
  KILN_TRY(planning->pack(planning, &request, &packed));

  winograd_params *params = kiln_arena_copy(planning->arena, &best, sizeof best);
  params->packed = packed;
  params->zeros = KILN_NEW(planning->arena, float, conv->channels);
  params->blocks = count_blocks(params, (size_t)planning->threads);
  step->scratch_bytes = kiln_winograd_scratch_bytes(kernels, conv->channels, conv->columns);
  if (conv->groups > 1 || is_better_fused(planning, params))
    plan_fused(planning, params, step);
  else
    plan_staged(planning, params, step);
  const uint64_t products =
      (uint64_t)best.tiles * best.points * conv->groups * conv->channels * conv->columns;
  step->saved_multiply_adds = step->multiply_adds - KILN_MIN(products, step->multiply_adds);
  step->added_weight_bytes = request.bytes - kiln_view_bytes(filters);
  step->kernel = name;
  step->params = params;
  return NULL;
}
