/* LayerNormalization, and RMSNormalization, which takes no mean away. */
#include <inttypes.h>
#include <math.h>

#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/math/broadcast.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"
#include "ops/registry.h"

enum { SCALE = 1, BIAS = 2, MEAN = 1, INVERSE_DEVIATION = 2 };

typedef struct params {
  kiln_lines lines; /* over the axis and all that follow it */
  bool centered;
  float epsilon;
} params;

static int64_t axis_of(const kiln_node *node) { return kiln_attr_int(node, "axis", -1); }

static params params_of(const kiln_call *call) {
  const kiln_lines first = kiln_lines_along(&call->in[0], axis_of(call->node));
  return (params){{first.outer, first.length * first.inner, 1},
                  call->node->op == &kiln_op_layer_normalization,
                  kiln_attr_float(call->node, "epsilon", 1e-5f)};
}

static kiln_status *norm_infer(const kiln_infer *infer) {
  const kiln_node *node = infer->node;
  KILN_TRY(kiln_infer_along_axis(infer, axis_of(node)));
  KILN_TRY(kiln_expect_common_type(infer, node->op == &kiln_op_layer_normalization ? 0 : SCALE,
                                   KILN_FLOATS));
  KILN_TRY(kiln_expect_broadcast_to_first(infer, SCALE));
  if (kiln_infer_input(infer, BIAS)) KILN_TRY(kiln_expect_broadcast_to_first(infer, BIAS));
  infer->out[0].type = infer->in[SCALE]->type;

  const int64_t stash = kiln_attr_int(node, "stash_type", KILN_FLOAT32);
  if (stash < 0 || stash > KILN_BFLOAT16 || !kiln_type_is_float((kiln_type)stash))
    return kiln_invalid("stash_type is %" PRId64 "; expected a float type", stash);
  kiln_fact statistic = {(kiln_type)stash, infer->in[0]->shape};
  int axis;
  KILN_TRY(kiln_resolve_axis(axis_of(node), statistic.shape.rank, &axis));
  while (axis < statistic.shape.rank) statistic.shape.dims[axis++] = kiln_dim_of(1);
  for (int i = MEAN; i < node->output_count; i++) infer->out[i] = statistic;
  return NULL;
}

static void store_statistic(const kiln_call *call, int output, size_t row, double value) {
  if (output < call->node->output_count)
    kiln_store_real(call->out[output].type, call->out[output].data, row, value);
}

static kiln_status *norm_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0], *bias = kiln_call_input(call, BIAS);
  const params p = params_of(call);
  for (size_t row = 0; row < p.lines.outer; row++) {
    const size_t first = row * p.lines.length, end = first + p.lines.length;
    double sum = 0, squares = 0;
    for (size_t at = first; p.centered && at < end; at++)
      sum += kiln_load_real(x->type, x->data, at);
    const double mean = sum / (double)p.lines.length;
    for (size_t at = first; at < end; at++) {
      const double deviation = kiln_load_real(x->type, x->data, at) - mean;
      squares += deviation * deviation;
    }
    const double inverse = 1 / sqrt(squares / (double)p.lines.length + p.epsilon);
    for (size_t at = first; at < end; at++) {
      const double unit = (kiln_load_real(x->type, x->data, at) - mean) * inverse;
      kiln_store_real(y->type, y->data, at,
                      unit * kiln_broadcast_real(&call->in[SCALE], x, at) +
                          (bias ? kiln_broadcast_real(bias, x, at) : 0));
    }
    store_statistic(call, MEAN, row, mean);
    store_statistic(call, INVERSE_DEVIATION, row, inverse);
  }
  return NULL;
}

static float *statistics_from(const kiln_call *call, int output, size_t row) {
  return output < call->node->output_count ? (float *)call->out[output].data + row : NULL;
}

static kiln_status *norm_run(const kiln_tile *tile) {
  const params *p = tile->params;
  const kiln_call *call = tile->call;
  const kiln_view *bias = kiln_call_input(call, BIAS);
  const kiln_rows rows = kiln_tile_rows(tile, p->lines);
  const kiln_normalization how = {
      .centered = p->centered,
      .epsilon = p->epsilon,
      .scale = call->in[SCALE].data,
      .bias = bias ? bias->data : NULL,
      .means = statistics_from(call, MEAN, rows.first),
      .inverse_deviations = statistics_from(call, INVERSE_DEVIATION, rows.first),
  };
  tile->kernels->math->normalize(&how, rows.count, p->lines.length, rows.x, rows.x_pitch, rows.y,
                                 rows.y_pitch);
  return NULL;
}

/* Whether a scale or bias has one number for each element of a row, the same for all rows. */
static bool is_one_row(const kiln_view *weights, const kiln_view *x, size_t length) {
  int first = weights->rank;
  while (first > 0 && kiln_view_span(weights, first, weights->rank) < length) first--;
  return kiln_view_count(weights) == length &&
         kiln_view_span(x, x->rank - (weights->rank - first), x->rank) == length;
}

static kiln_status *norm_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *x = &call->in[0], *bias = kiln_call_input(call, BIAS);
  const params p = params_of(call);
  if (x->type != KILN_FLOAT32 || call->out[0].type != KILN_FLOAT32 ||
      call->out[call->node->output_count - 1].type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
  } else if (!p.lines.length) {
    step->reason = "the input is empty";
  } else if (!is_one_row(&call->in[SCALE], x, p.lines.length) ||
             (bias && !is_one_row(bias, x, p.lines.length))) {
    step->reason = "the scale or bias does not have the shape of the normalized axes";
  } else {
    step->kernel = p.centered ? "layer_norm" : "rms_norm";
    step->params = kiln_arena_copy(planning->arena, &p, sizeof p);
    step->phases[0] = kiln_lines_phase(planning, p.lines, 0.2, norm_run);
    kiln_allow_row_layouts(planning, p.lines, step);
  }
  return NULL;
}

static bool norm_batch(const kiln_batching *b) {
  const int64_t axis = axis_of(b->node);
  return b->axis < (axis < 0 ? axis + kiln_batch_rank(b, 0) : axis) && kiln_batch_elementwise(b);
}

#define NORM(onnx_name, inputs, outputs)                                                     \
  {                                                                                          \
    .name = (onnx_name), .min_inputs = 2, .max_inputs = (inputs), .max_outputs = (outputs),  \
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"epsilon", KILN_ATTR_FLOAT},               \
                        {"stash_type", KILN_ATTR_INT}),                                      \
    .infer = norm_infer, .reference = norm_reference, .plan = norm_plan, .batch = norm_batch \
  }

const kiln_op kiln_op_layer_normalization = NORM("LayerNormalization", 3, 3);
const kiln_op kiln_op_rms_normalization = NORM("RMSNormalization", 2, 1);
