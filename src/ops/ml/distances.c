#include "base/type.h"
#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/math/types.h"
#include "ops/step.h"

enum { X, POINTS };
enum { BLOCK_ROWS = 32, BLOCK_COLUMNS = 256 };

static kiln_status *distances_infer(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[X]->shape, *points = &infer->in[POINTS]->shape;
  KILN_TRY(kiln_expect_common_type(infer, X, KILN_FLOATS));
  if (x->rank != 2 || points->rank != 2 || kiln_dim_conflict(x->dims[1], points->dims[0]))
    return kiln_invalid("the inputs have shapes %s and %s; expected [N,F] and [F,M]",
                        kiln_shape_label(x).text, kiln_shape_label(points).text);
  infer->out[0] = (kiln_fact){infer->in[X]->type, {2, {x->dims[0], points->dims[1]}}};
  return NULL;
}

static kiln_status *distances_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[X], *points = &call->in[POINTS], *y = call->out;
  const size_t depth = kiln_view_columns(x), columns = kiln_view_columns(y);
  for (size_t i = 0, count = kiln_view_count(y); i < count; i++) {
    double sum = 0;
    for (size_t k = 0; k < depth; k++) {
      const double difference = kiln_load_real(x->type, x->data, i / columns * depth + k) -
                                kiln_load_real(x->type, points->data, k * columns + i % columns);
      sum += difference * difference;
    }
    kiln_store_real(y->type, y->data, i, sum);
  }
  return NULL;
}

static size_t block_count(const kiln_view *y) {
  return kiln_div_up(kiln_view_rows(y), BLOCK_ROWS) *
         kiln_div_up(kiln_view_columns(y), BLOCK_COLUMNS);
}

static kiln_status *distances_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[X], *y = tile->call->out;
  const float *points = tile->call->in[POINTS].data;
  const size_t rows = kiln_view_rows(y), columns = kiln_view_columns(y);
  const size_t depth = kiln_view_columns(x), across = kiln_div_up(columns, BLOCK_COLUMNS);
  const kiln_range blocks = kiln_tile_range(tile, block_count(y));
  for (size_t i = blocks.begin; i < blocks.end; i++) {
    const size_t row = i / across * BLOCK_ROWS, column = i % across * BLOCK_COLUMNS;
    tile->kernels->math->distances(KILN_MIN(rows - row, BLOCK_ROWS),
                                   KILN_MIN(columns - column, BLOCK_COLUMNS), depth,
                                   (const float *)x->data + row * depth, points + column, columns,
                                   (float *)y->data + row * columns + column);
  }
  return NULL;
}

static kiln_status *distances_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_view *y = planning->call.out;
  step->multiply_adds = kiln_view_count(y) * kiln_view_columns(planning->call.in);
  if (y->type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
    return NULL;
  }
  step->kernel = "distances";
  step->phases[0] = (kiln_phase){
      distances_tile, kiln_tile_count(planning, block_count(y), (double)step->multiply_adds / 20)};
  return NULL;
}

const kiln_op kiln_op_squared_distances = {
    .name = "SquaredDistances",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .infer = distances_infer,
    .reference = distances_reference,
    .plan = distances_plan,
    .batch = kiln_batch_images,
};
