#include <string.h>

#include "ops/batch.h"
#include "ops/math/types.h"
#include "ops/quantized/product.h"
#include "ops/registry.h"
#include "ops/window.h"

static kiln_status *conv_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_integer_product_infer(infer, &kiln_op_conv));
  if (kiln_infer_input(infer, KILN_A_ZERO)) KILN_TRY(kiln_expect_one_element(infer, KILN_A_ZERO));
  const kiln_fact *zero = kiln_infer_input(infer, KILN_B_ZERO);
  const bool per_filter = zero && zero->shape.rank == 1 &&
                          !kiln_dim_conflict(zero->shape.dims[0], infer->in[1]->shape.dims[0]);
  return !zero || per_filter ? NULL : kiln_expect_one_element(infer, KILN_B_ZERO);
}

static kiln_view zero_of(const kiln_call *call, int input) {
  const kiln_view *given = kiln_call_input(call, input);
  kiln_view zero = {.rank = call->in[1].rank};
  for (int axis = 0; axis < zero.rank; axis++) zero.shape[axis] = 1;
  if (given) zero.shape[0] = (int64_t)kiln_view_count(given);
  return zero;
}

static kiln_status *conv_reference(const kiln_call *call) {
  return kiln_integer_product_reference(call, &kiln_op_conv, zero_of);
}

typedef struct conv_params {
  kiln_integer_product product; /* a matrix for each group */
  kiln_window window;
  size_t channels; /* that a patch takes from each pixel */
} conv_params;

static kiln_integer_matrix locate(const kiln_tile *tile, size_t group) {
  const size_t first = group * ((const conv_params *)tile->params)->product.grid.columns;
  const kiln_view *y = tile->call->out;
  return (kiln_integer_matrix){group, first, (int32_t *)y->data + first, y->pitch};
}

/* The patch under one output pixel, as [taps, channels]. The padding holds the zero point. */
static void gather(const kiln_tile *tile, size_t group, size_t pixel, int16_t *out) {
  const conv_params *p = tile->params;
  const kiln_window_axis *d = &p->window.depth, *h = &p->window.height, *w = &p->window.width;
  const kiln_view *x = &tile->call->in[0];
  const int zero = kiln_zero_point(tile->call, KILN_A_ZERO, 0);
  const size_t column = pixel % w->output, line = pixel / w->output;
  const size_t row = line % h->output, plane = line / h->output % d->output;
  const size_t image = line / h->output / d->output;
  const kiln_range planes = kiln_window_taps(d, plane), rows = kiln_window_taps(h, row),
                   columns = kiln_window_taps(w, column);
  const size_t inside = columns.end - columns.begin, taps = kiln_window_tap_count(&p->window);
  if ((planes.end - planes.begin) * (rows.end - rows.begin) * inside < taps)
    memset(out, 0, taps * p->channels * sizeof *out);

  const size_t run = w->dilation == 1 && x->pitch == p->channels ? inside : 1;
  for (size_t i = planes.begin; i < planes.end; i++)
    for (size_t j = rows.begin; j < rows.end; j++) {
      const size_t source = (image * d->input + kiln_window_source(d, plane, i)) * h->input +
                            kiln_window_source(h, row, j);
      for (size_t k = columns.begin; k < columns.end; k += run) {
        const size_t from = (source * w->input + kiln_window_source(w, column, k)) * x->pitch;
        tile->kernels->quantized->centre(x->type, run * p->channels,
                                         (const char *)x->data + from + group * p->channels, zero,
                                         out + ((i * h->kernel + j) * w->kernel + k) * p->channels);
      }
    }
}

/* ---- Depthwise: one patch holds all the groups ---- */

static kiln_status *centre_weights(const kiln_tile *tile) {
  const conv_params *p = tile->params;
  const kiln_view *w = &tile->call->in[1];
  int16_t *weights = tile->workspace;
  for (size_t c = 0, taps = p->product.taps; c < p->channels; c++) {
    const int zero = kiln_zero_point(tile->call, KILN_B_ZERO, c);
    for (size_t tap = 0; tap < taps; tap++)
      weights[tap * p->channels + c] =
          (int16_t)(kiln_load_integer(w->type, w->data, c * taps + tap) - zero);
  }
  return NULL;
}

static kiln_status *depthwise_tile(const kiln_tile *tile) {
  const conv_params *p = tile->params;
  const kiln_view *y = tile->call->out;
  int16_t *patch = tile->scratch;
  const int16_t *weights = tile->workspace;
  const kiln_range pixels = kiln_tile_range(tile, p->product.grid.rows);
  for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
    int32_t *sums = (int32_t *)y->data + pixel * y->pitch;
    gather(tile, 0, pixel, patch);
    memset(sums, 0, p->channels * sizeof *sums);
    for (size_t at = 0; at < p->product.taps * p->channels; at += p->channels)
      tile->kernels->quantized->accumulate(p->channels, patch + at, weights + at, sums);
  }
  return NULL;
}

static kiln_status *conv_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *w = &call->in[1];
  const size_t depth = kiln_view_span(w, 1, w->rank), taps = kiln_view_span(w, 2, w->rank);
  step->multiply_adds = (uint64_t)kiln_view_count(call->out) * depth;
  if (!kiln_channels_last(call->node) || depth == 0) {
    step->reason = depth ? "the channels are not last, as the input's rank was unknown at load"
                         : "an input is empty";
    return NULL;
  }
  const size_t groups = (size_t)kiln_attr_int(call->node, "group", 1);
  conv_params *p = KILN_NEW(planning->arena, conv_params, 1);
  p->window = kiln_window_of(call, w);
  p->channels = (size_t)w->shape[1];
  p->product = (kiln_integer_product){
      .grid = {groups, kiln_view_rows(call->out), (size_t)w->shape[0] / groups, depth},
      .b_matrices = groups,
      .taps = taps,
      .row_stride = taps,
      .column_stride = depth,
      .b_zero_stride = 1,
      .locate = locate,
      .gather = gather,
  };
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  if (p->channels > 1 || p->product.grid.columns > 1) {
    step->kernel = "conv_integer";
    return kiln_integer_product_plan(planning, &p->product, step);
  }
  p->channels = groups;
  step->kernel = "conv_integer_depthwise";
  step->params = p;
  step->scratch_bytes = step->workspace_bytes =
      kiln_round_up(taps * groups * sizeof(int16_t), KILN_CACHE_LINE);
  step->phases[0] = (kiln_phase){centre_weights, 1};
  step->phases[1] = (kiln_phase){
      depthwise_tile,
      kiln_tile_count(planning, p->product.grid.rows, 0.3 * (double)step->multiply_adds)};
  return NULL;
}

const kiln_op kiln_op_conv_integer = {
    .name = "ConvInteger",
    .min_inputs = 2,
    .max_inputs = 4,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, {"group", KILN_ATTR_INT}),
    .infer = conv_infer,
    .reference = conv_reference,
    .plan = conv_plan,
    .batch = kiln_batch_images,
};
