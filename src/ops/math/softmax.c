/* Softmax and LogSoftmax. */
#include <math.h>

#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"
#include "ops/registry.h"

static int64_t axis_of(const kiln_node *node) { return kiln_attr_int(node, "axis", -1); }
static bool is_logarithm(const kiln_call *call) { return call->node->op == &kiln_op_log_softmax; }

static kiln_status *softmax_infer(const kiln_infer *infer) {
  return kiln_infer_along_axis(infer, axis_of(infer->node));
}

static kiln_status *softmax_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const kiln_lines lines = kiln_lines_along(x, axis_of(call->node));
  for (size_t line = 0; line < kiln_lines_count(lines); line++) {
    const size_t first = kiln_line_element(lines, line, 0),
                 end = first + lines.length * lines.inner;
    double peak = -INFINITY, sum = 0;
    for (size_t at = first; at < end; at += lines.inner)
      peak = fmax(peak, kiln_load_real(x->type, x->data, at));
    for (size_t at = first; at < end; at += lines.inner)
      sum += exp(kiln_load_real(x->type, x->data, at) - peak);
    for (size_t at = first; at < end; at += lines.inner) {
      const double below = kiln_load_real(x->type, x->data, at) - peak;
      kiln_store_real(y->type, y->data, at,
                      is_logarithm(call) ? below - log(sum) : exp(below) / sum);
    }
  }
  return NULL;
}

static kiln_status *run_rows(const kiln_tile *tile) {
  const kiln_lines *lines = tile->params;
  const kiln_rows rows = kiln_tile_rows(tile, *lines);
  tile->kernels->math->softmax(is_logarithm(tile->call), rows.count, lines->length, rows.x,
                               rows.x_pitch, rows.y, rows.y_pitch);
  return NULL;
}

static void softmax_columns(const kiln_math_kernels *math, bool logarithm, size_t rows,
                            size_t columns, const float *x, float *y, size_t pitch) {
  float peaks[KILN_STRIP_LINES], sums[KILN_STRIP_LINES];
  const kiln_operand in = {x, pitch}, out = {y, pitch}, peak = {peaks}, sum = {sums};
  math->reduce_columns(KILN_REDUCE_MAX, rows, columns, x, pitch, peaks);
  math->binary(KILN_BINARY_SUB, rows, columns, &in, &peak, y, pitch);
  math->unary(&(kiln_unary){KILN_UNARY_EXP}, rows, columns, y, pitch, y, pitch);
  math->reduce_columns(KILN_REDUCE_SUM, rows, columns, y, pitch, sums);
  math->unary(&(kiln_unary){logarithm ? KILN_UNARY_LOG : KILN_UNARY_RECIPROCAL}, 1, columns, sums,
              columns, sums, columns);
  if (logarithm) math->binary(KILN_BINARY_SUB, rows, columns, &in, &peak, y, pitch);
  math->binary(logarithm ? KILN_BINARY_SUB : KILN_BINARY_MUL, rows, columns, &out, &sum, y, pitch);
}

static kiln_status *run_strips(const kiln_tile *tile) {
  const kiln_lines *lines = tile->params;
  const kiln_range share = kiln_tile_range(tile, kiln_strip_count(*lines));
  for (size_t i = share.begin; i < share.end; i++) {
    const kiln_strip strip = kiln_strip_at(*lines, i);
    softmax_columns(tile->kernels->math, is_logarithm(tile->call), lines->length, strip.width,
                    (const float *)tile->call->in[0].data + strip.first_element,
                    (float *)tile->call->out[0].data + strip.first_element, lines->inner);
  }
  return NULL;
}

static kiln_status *softmax_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  if (call->in[0].type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
    return NULL;
  }
  const kiln_lines lines = kiln_lines_along(&call->in[0], axis_of(call->node));
  const bool on_rows = lines.inner == 1;
  step->kernel = on_rows ? "softmax_rows" : "softmax_columns";
  step->params = kiln_arena_copy(planning->arena, &lines, sizeof lines);
  step->phases[0] = kiln_lines_phase(planning, lines, 0.5, on_rows ? run_rows : run_strips);
  if (on_rows) kiln_allow_row_layouts(planning, lines, step);
  if (!is_logarithm(call)) step->in_place_inputs = KILN_INPUT(0);
  return NULL;
}

#define SOFTMAX(onnx_name)                                                          \
  {                                                                                 \
    .name = (onnx_name), .min_inputs = 1, .max_inputs = 1,                          \
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}), .infer = softmax_infer,           \
    .reference = softmax_reference, .plan = softmax_plan, .batch = kiln_batch_lines \
  }

const kiln_op kiln_op_softmax = SOFTMAX("Softmax");
const kiln_op kiln_op_log_softmax = SOFTMAX("LogSoftmax");
