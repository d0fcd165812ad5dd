#include "ops/linear/weights.h"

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
  const kiln_pack_request request = {
      .input = 1,
      .format = weights->members > 1 ? "gemm_f32_per_tap" : "gemm_f32",
      .variant = {weights->groups, weights->depth, weights->row_stride, weights->column_stride},
      .bytes = floats * sizeof(float),
      .parts = panel_count(&job),
      .fill = pack_constant,
      .argument = &job,
  };
  const void *packed;
  KILN_TRY(planning->pack(planning, &request, &packed));
  weights->packed = packed;
  return NULL;
}

const float *kiln_weights_matrix(const kiln_weights *weights, const kiln_tile *tile,
                                 size_t matrix) {
  const float *packed = weights->packed ? weights->packed : tile->workspace;
  return packed + matrix * matrix_floats(tile->kernels, weights);
}
