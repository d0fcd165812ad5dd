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
    size_t top = first;
    for (size_t at = first; at < end; at += lines.inner)
      if (kiln_load_real(x->type, x->data, at) > kiln_load_real(x->type, x->data, top)) top = at;
    const double peak = kiln_load_real(x->type, x->data, top);
    double rest = 0; /* of the sum, beyond the peak's own 1, beside which it could be lost */
    for (size_t at = first; at < end; at += lines.inner)
      rest += (at == top ? expm1 : exp)(kiln_load_real(x->type, x->data, at) - peak);
    for (size_t at = first; at < end; at += lines.inner) {
      const double below = kiln_load_real(x->type, x->data, at) - peak;
      kiln_store_real(y->type, y->data, at,
                      is_logarithm(call) ? below - log1p(rest) : exp(below) / (1 + rest));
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

/* The logarithms of the sums of `terms`. A peak's own term is 1, beside which the others could be
 * lost, so such terms are taken out and counted. */
static void log_sums(const kiln_math_kernels *math, size_t rows, size_t columns, float *terms,
                     size_t pitch, float *logs) {
  float peaks[KILN_STRIP_LINES] = {0}, rest[KILN_STRIP_LINES], sums[KILN_STRIP_LINES];
  const kiln_operand count = {peaks}, whole = {sums};
  for (float *row = terms; row < terms + rows * pitch; row += pitch) {
    math->unary(&(kiln_unary){KILN_UNARY_FLOOR}, 1, columns, row, columns, sums, columns);
    math->binary(KILN_BINARY_ADD, 1, columns, &count, &whole, peaks, columns);
    math->binary(KILN_BINARY_SUB, 1, columns, &(kiln_operand){row}, &whole, row, columns);
  }
  math->reduce_columns(KILN_REDUCE_SUM, rows, columns, terms, pitch, rest);
  for (size_t i = 0; i < columns; i++) sums[i] = peaks[i] + rest[i];
  math->unary(&(kiln_unary){KILN_UNARY_LOG}, 1, columns, sums, columns, logs, columns);
  /* What that addition rounded away. */
  for (size_t i = 0; i < columns; i++) logs[i] += (rest[i] - (sums[i] - peaks[i])) / sums[i];
}

static void softmax_columns(const kiln_math_kernels *math, bool logarithm, size_t rows,
                            size_t columns, const float *x, float *y, size_t pitch) {
  float peaks[KILN_STRIP_LINES], sums[KILN_STRIP_LINES];
  const kiln_operand in = {x, pitch}, out = {y, pitch}, peak = {peaks}, sum = {sums};
  math->reduce_columns(KILN_REDUCE_MAX, rows, columns, x, pitch, peaks);
  math->binary(KILN_BINARY_SUB, rows, columns, &in, &peak, y, pitch);
  math->unary(&(kiln_unary){KILN_UNARY_EXP}, rows, columns, y, pitch, y, pitch);
  if (logarithm) {
    log_sums(math, rows, columns, y, pitch, sums);
    math->binary(KILN_BINARY_SUB, rows, columns, &in, &peak, y, pitch);
  } else {
    math->reduce_columns(KILN_REDUCE_SUM, rows, columns, y, pitch, sums);
    math->unary(&(kiln_unary){KILN_UNARY_RECIPROCAL}, 1, columns, sums, columns, sums, columns);
  }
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
