/* GroupedMatMul: each row meets the matrices that it chooses, as in a mixture of experts. */
#include <string.h>

#include "ops/batch.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"
#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { CHOICES = 2, BIAS };
enum { BLOCK_ROWS = 8 * KILN_GEMM_STRIP };

static kiln_status *grouped_infer(const kiln_infer *infer) {
  const kiln_fact *const *in = infer->in;
  const kiln_shape *w = &in[1]->shape, *choices = &in[CHOICES]->shape;
  const bool transposed = kiln_attr_int(infer->node, "transB", 0);
  KILN_TRY(kiln_expect_types(infer, 0, KILN_FLOATS));
  KILN_TRY(kiln_check_same_type(in[1], "weights", in[0]->type));
  KILN_TRY(kiln_check_index_type(in[CHOICES], "group_indices"));
  if (w->rank != 3 || choices->rank != 2)
    return kiln_invalid("'weights' is %s and 'group_indices' %s; expected three axes and two",
                        kiln_shape_label(w).text, kiln_shape_label(choices).text);
  const kiln_dim depth = w->dims[1 + transposed], columns = w->dims[2 - transposed];
  KILN_TRY(kiln_check_shape(in[0], "input", &(kiln_shape){2, {choices->dims[0], depth}}));
  if (kiln_infer_input(infer, BIAS)) {
    KILN_TRY(kiln_check_same_type(in[BIAS], "bias", in[0]->type));
    KILN_TRY(kiln_check_shape(in[BIAS], "bias", &(kiln_shape){2, {w->dims[0], columns}}));
  }
  infer->out[0] = (kiln_fact){in[0]->type, {3, {choices->dims[0], choices->dims[1], columns}}};
  return NULL;
}

static kiln_weights weights_of(const kiln_call *call) {
  const size_t depth = kiln_view_columns(call->in), columns = kiln_view_columns(call->out);
  const bool transposed = kiln_attr_int(call->node, "transB", 0);
  return (kiln_weights){
      (size_t)call->in[1].shape[0], 1, 1, depth, columns, depth * columns, transposed ? 1 : columns,
      transposed ? depth : 1};
}

/* The group of row `row` of the output. */
static kiln_status *read_choice(const kiln_call *call, size_t row, size_t *out) {
  const int64_t group = kiln_load_integer(call->in[CHOICES].type, call->in[CHOICES].data, row);
  *out = (size_t)group;
  if (group >= 0 && group < call->in[1].shape[0]) return NULL;
  return kiln_invalid("group %" PRId64 " is out of range; expected 0 to %" PRId64, group,
                      call->in[1].shape[0] - 1);
}

static kiln_status *grouped_reference(const kiln_call *call) {
  const kiln_weights w = weights_of(call);
  const kiln_view *bias = kiln_call_input(call, BIAS);
  const kiln_type type = call->out->type;
  for (size_t row = 0; row < kiln_view_rows(call->out); row++) {
    size_t group;
    KILN_TRY(read_choice(call, row, &group));
    const size_t a = row / kiln_view_columns(&call->in[CHOICES]) * w.depth;
    for (size_t n = 0; n < w.columns; n++) {
      const size_t b = group * w.group_stride + n * w.column_stride;
      double sum = bias ? kiln_load_real(type, bias->data, group * w.columns + n) : 0;
      for (size_t k = 0; k < w.depth; k++)
        sum += kiln_load_real(type, call->in[0].data, a + k) *
               kiln_load_real(type, call->in[1].data, b + k * w.row_stride);
      kiln_store_real(type, call->out->data, row * w.columns + n, sum);
    }
  }
  return NULL;
}

/* Gathers the inputs of these rows of the output, multiplies them, and scatters the results. */
static void multiply_rows(const kiln_tile *tile, size_t group, kiln_range columns,
                          const size_t *rows, size_t count) {
  const kiln_weights *w = tile->params;
  const kiln_call *call = tile->call;
  const kiln_view *bias = kiln_call_input(call, BIAS);
  const size_t choices = kiln_view_columns(&call->in[CHOICES]);
  float *a = tile->scratch, *y = a + count * w->depth;
  for (size_t i = 0; i < count; i++)
    memcpy(a + i * w->depth, (const float *)call->in->data + rows[i] / choices * w->depth,
           w->depth * sizeof(float));
  const kiln_gemm gemm = {
      w->depth, a, w->depth, .b = kiln_weights_matrix(w, tile, group),
      .output = {y, w->columns, bias ? (const float *)bias->data + group * w->columns : NULL}};
  kiln_gemm_block(tile->kernels, &gemm, (kiln_range){0, count}, columns, NULL);
  for (size_t i = 0; i < count; i++)
    memcpy((float *)call->out->data + rows[i] * w->columns + columns.begin,
           y + i * w->columns + columns.begin, (columns.end - columns.begin) * sizeof(float));
}

/* A tile takes some panels of one group. */
static kiln_status *grouped_tile(const kiln_tile *tile) {
  const kiln_weights *w = tile->params;
  const size_t width = tile->kernels->gemm->panel_columns, parts = tile->count / w->groups;
  const kiln_range panels = kiln_split(kiln_div_up(w->columns, width), parts, tile->index % parts);
  const kiln_range columns = {panels.begin * width, KILN_MIN(panels.end * width, w->columns)};
  size_t rows[BLOCK_ROWS], count = 0;
  for (size_t row = 0, total = kiln_view_rows(tile->call->out); row < total; row++) {
    size_t group;
    KILN_TRY(read_choice(tile->call, row, &group));
    if (group == tile->index / parts) rows[count++] = row;
    if (count < BLOCK_ROWS && (row + 1 < total || !count)) continue;
    multiply_rows(tile, tile->index / parts, columns, rows, count);
    count = 0;
  }
  return NULL;
}

static kiln_status *grouped_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_weights weights = weights_of(call);
  step->multiply_adds = (uint64_t)kiln_view_count(call->out) * weights.depth;
  if (call->in->type != KILN_FLOAT32) step->reason = KILN_ONLY_FLOAT32;
  if (!kiln_view_count(&call->in[1])) step->reason = "the weights are empty";
  if (step->reason) return NULL;

  kiln_weights *w = kiln_arena_copy(planning->arena, &weights, sizeof weights);
  const size_t rows = kiln_view_rows(call->out), busy = KILN_MIN(rows, w->groups);
  const size_t panels = kiln_div_up(w->columns, planning->kernels->gemm->panel_columns);
  const double ns = kiln_multiply_ns(planning->kernels, (double)step->multiply_adds);
  const size_t parts = kiln_div_up(kiln_tile_count(planning, busy * panels, ns), busy);
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, w, step, &phase));
  *phase = (kiln_phase){grouped_tile, w->groups * KILN_MIN(parts, (size_t)planning->threads)};
  step->scratch_bytes = KILN_MIN(rows, BLOCK_ROWS) * (w->depth + w->columns) * sizeof(float);
  step->kernel = "grouped_gemm";
  step->params = w;
  return NULL;
}

static bool grouped_batch(const kiln_batching *b) {
  return kiln_batch_images(b) && kiln_batch_along(b, CHOICES, 0);
}

const kiln_op kiln_op_grouped_matmul = {
    .name = "GroupedMatMul",
    .min_inputs = 3,
    .max_inputs = 4,
    .attrs = KILN_ATTRS({"transB", KILN_ATTR_INT}),
    .infer = grouped_infer,
    .reference = grouped_reference,
    .plan = grouped_plan,
    .batch = grouped_batch,
};
