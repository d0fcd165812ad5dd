#include "ops/linear/weights.h"

#include <string.h>

#include "kernels/paired.h"
#include "ops/linear/grid.h"

typedef struct packing {
  const kiln_kernels *kernels;
  const kiln_weights *weights;
  const float *source;
} packing;

static size_t matrix_floats(const kiln_kernels *kernels, const kiln_weights *weights) {
  return kiln_gemm_packed_count(kernels, weights->taps * weights->depth, weights->columns);
}

static size_t panels_per_matrix(const packing *job) {
  return kiln_div_up(job->weights->columns, job->kernels->gemm->panel_columns);
}

static size_t panel_count(const packing *job) {
  return job->weights->groups * job->weights->members * panels_per_matrix(job);
}

static void pack_panels(const packing *job, kiln_range panels, float *packed) {
  const kiln_weights *w = job->weights;
  const kiln_gemm_kernels *gemm = job->kernels->gemm;
  for (size_t panel = panels.begin; panel < panels.end; panel++) {
    const size_t matrix = panel / panels_per_matrix(job);
    const size_t n = panel % panels_per_matrix(job) * gemm->panel_columns;
    const size_t columns = KILN_MIN(gemm->panel_columns, w->columns - n);
    const float *from = job->source + matrix / w->members * w->group_stride + matrix % w->members +
                        n * w->column_stride;
    float *to = packed + matrix * matrix_floats(job->kernels, w) + n * w->taps * w->depth;
    for (size_t tap = 0; tap < w->taps; tap++)
      gemm->pack((kiln_matrix){from + tap, w->row_stride, w->column_stride}, w->depth, columns,
                 to + tap * kiln_gemm_packed_count(job->kernels, w->depth, columns));
  }
}

static void pack_constant(const void *argument, size_t panel, void *packed) {
  pack_panels(argument, (kiln_range){panel, panel + 1}, packed);
}

static kiln_status *pack_tile(const kiln_tile *tile) {
  const packing job = {tile->kernels, tile->params, tile->call->in[1].data};
  pack_panels(&job, kiln_tile_range(tile, panel_count(&job)), tile->workspace);
  return NULL;
}

static kiln_status *request_form(const kiln_planning *planning, const packing *job,
                                 kiln_pack_request request, const float **out) {
  const kiln_weights *w = job->weights;
  request.input = 1;
  request.cacheable = true;
  request.argument = job;
  memcpy(request.variant, (uint64_t[]){w->groups, w->depth, w->row_stride, w->column_stride},
         sizeof request.variant);
  const void *packed = NULL;
  KILN_TRY(planning->pack(planning, &request, &packed));
  *out = packed;
  return NULL;
}

static bool wants_pairing(const packing *job) {
  /* A few rows are a little quicker the ordinary way, but a large matrix is not worth two forms. */
  enum { FEWEST_ROWS = 4, LARGE_FLOATS = 1 << 20 };
  const kiln_weights *w = job->weights;
  const size_t depth = w->taps * w->depth;
  return w->pairing_rows >= (depth * w->columns >= LARGE_FLOATS ? 1 : FEWEST_ROWS) &&
         w->members == 1 && kiln_paired_pays(job->kernels, depth, w->columns);
}

static kiln_paired_source paired_source(const packing *job, size_t group) {
  const kiln_weights *w = job->weights;
  const kiln_matrix first = {job->source + group * w->group_stride, w->row_stride,
                             w->column_stride};
  return (kiln_paired_source){first, w->taps, w->depth, w->columns};
}

static size_t paired_floats(const kiln_weights *w) {
  return kiln_paired_packed_count(w->taps * w->depth, w->columns);
}

/* A float after the balances says whether all matrices are fit for pairing. */
static void fill_balance(const void *argument, size_t part, void *packed) {
  (void)part;
  const kiln_weights *w = ((const packing *)argument)->weights;
  float *balance = packed;
  bool fit = true;
  for (size_t group = 0; group < w->groups; group++, balance += w->taps * w->depth) {
    const kiln_paired_source source = paired_source(argument, group);
    fit &= kiln_paired_balance(&source, balance);
  }
  *balance = fit;
}

static void fill_paired(const void *argument, size_t part, void *packed) {
  const packing *job = argument;
  const kiln_weights *w = job->weights;
  const size_t panels = kiln_div_up(w->columns, KILN_PAIRED_PANEL), group = part / panels;
  const kiln_paired_source source = paired_source(job, group);
  kiln_paired_pack(job->kernels, &source, kiln_weights_balance(w, group),
                   part % panels * KILN_PAIRED_PANEL, (float *)packed + group * paired_floats(w));
}

/* Leaves `weights` as it is if the matrix is not fit. */
static kiln_status *plan_pairing(const kiln_planning *planning, const packing *job,
                                 kiln_weights *weights) {
  const size_t rows = weights->groups * weights->taps * weights->depth;
  const kiln_pack_request first = {.format = "paired_balance",
                                   .bytes = (rows + 1) * sizeof(float),
                                   .parts = 1,
                                   .fill = fill_balance};
  const float *balance;
  KILN_TRY(request_form(planning, job, first, &balance));
  if (balance[rows] == 0) return NULL;
  weights->balance = balance;
  const kiln_pack_request second = {
      .format = "paired_f32",
      .bytes = weights->groups * paired_floats(weights) * sizeof(float),
      .parts = weights->groups * kiln_div_up(weights->columns, KILN_PAIRED_PANEL),
      .fill = fill_paired};
  return request_form(planning, job, second, &weights->packed);
}

kiln_status *kiln_weights_plan(const kiln_planning *planning, kiln_weights *weights,
                               kiln_step *step, kiln_phase **next) {
  const packing job = {planning->kernels, weights, planning->call.in[1].data};
  const size_t floats = weights->groups * weights->members * matrix_floats(job.kernels, weights);
  *next = step->phases;
  if (!kiln_value_is_constant(planning->call.node->inputs[1])) {
    step->workspace_bytes = kiln_round_up(floats * sizeof(float), KILN_CACHE_LINE);
    const size_t tiles = kiln_tile_count(planning, panel_count(&job), kiln_move_ns((double)floats));
    *(*next)++ = (kiln_phase){pack_tile, tiles};
    return NULL;
  }
  if (wants_pairing(&job)) {
    KILN_TRY(plan_pairing(planning, &job, weights));
    if (weights->balance) return NULL;
    step->reason = "paired products need dense weights that are not all whole numbers";
  }
  const kiln_pack_request request = {
      .format = weights->members > 1 ? "gemm_f32_per_tap" : "gemm_f32",
      .bytes = floats * sizeof(float),
      .parts = panel_count(&job),
      .fill = pack_constant,
  };
  return request_form(planning, &job, request, &weights->packed);
}

const float *kiln_weights_matrix(const kiln_weights *weights, const kiln_tile *tile,
                                 size_t matrix) {
  const float *packed = weights->packed ? weights->packed : tile->workspace;
  return packed + matrix * (weights->balance ? paired_floats(weights)
                                             : matrix_floats(tile->kernels, weights));
}

const float *kiln_weights_balance(const kiln_weights *weights, size_t matrix) {
  return weights->balance ? weights->balance + matrix * weights->taps * weights->depth : NULL;
}
