/* PairProducts and PairDots: how the features of one row interact. */
#include "kernels/sparse.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"
#include "ops/step.h"

static size_t width_of(const kiln_node *node) { return (size_t)kiln_attr_int(node, "width", 0); }

static kiln_status *infer_rows(const kiln_infer *infer, int64_t columns) {
  const kiln_shape *x = &infer->in[0]->shape;
  const int64_t width = kiln_attr_int(infer->node, "width", 0);
  KILN_TRY(kiln_check_same_type(infer->in[0], "x", KILN_FLOAT32));
  if (x->rank != 2 || width < 1 || !kiln_dim_known(x->dims[1]) || x->dims[1].value % width)
    return kiln_invalid("'x' has shape %s; expected rows of whole vectors of %" PRId64,
                        kiln_shape_label(x).text, width);
  infer->out[0] = (kiln_fact){KILN_FLOAT32, {2, {x->dims[0], kiln_dim_of(columns)}}};
  return NULL;
}

static void plan_rows(const kiln_planning *planning, kiln_step *step,
                      kiln_status *(*run)(const kiln_tile *), size_t multiply_adds_per_row) {
  const size_t rows = kiln_view_rows(&planning->call.out[0]);
  step->multiply_adds = (uint64_t)rows * multiply_adds_per_row;
  /* Rows are best read by the cores that wrote them, so reading counts as if it were slow. */
  const double ns =
      0.06 * (double)step->multiply_adds + 0.3 * (double)kiln_view_count(planning->call.in);
  step->phases[0] = (kiln_phase){run, kiln_tile_count(planning, rows, ns)};
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
}

/* ---- PairProducts ---- */

static kiln_status *infer_products(const kiln_infer *infer) {
  return infer_rows(infer, kiln_attr_int(infer->node, "width", 0));
}

static kiln_status *products_reference(const kiln_call *call) {
  const size_t width = kiln_view_columns(&call->out[0]), columns = kiln_view_columns(&call->in[0]);
  float *y = call->out[0].data;
  for (size_t i = 0; i < kiln_view_count(&call->out[0]); i++) {
    const float *x = (const float *)call->in[0].data + i / width * columns;
    double sum = 0, squares = 0;
    for (size_t at = i % width; at < columns; at += width) {
      sum += x[at];
      squares += (double)x[at] * x[at];
    }
    y[i] = (float)(sum * sum - squares);
  }
  return NULL;
}

static kiln_status *products_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const kiln_range rows = kiln_tile_range(tile, kiln_view_rows(y));
  const size_t width = kiln_view_columns(y);
  tile->kernels->sparse->pair_products((const float *)x->data + rows.begin * x->pitch, x->pitch,
                                       rows.end - rows.begin, kiln_view_columns(x) / width, width,
                                       (float *)y->data + rows.begin * y->pitch, y->pitch);
  return NULL;
}

static kiln_status *plan_products(const kiln_planning *planning, kiln_step *step) {
  step->kernel = "pair_products";
  plan_rows(planning, step, products_tile, kiln_view_columns(&planning->call.in[0]));
  return NULL;
}

const kiln_op kiln_op_pair_products = {
    .name = "PairProducts",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"width", KILN_ATTR_INT}),
    .infer = infer_products,
    .reference = products_reference,
    .plan = plan_products,
    .batch = kiln_batch_images,
};

/* ---- PairDots ---- */

static kiln_status *infer_dots(const kiln_infer *infer) {
  size_t count;
  const int64_t *pairs = kiln_attr_ints(infer->node, "pairs", &count);
  KILN_TRY(infer_rows(infer, (int64_t)count / 2));
  const int64_t vectors = infer->in[0]->shape.dims[1].value / (int64_t)width_of(infer->node);
  for (size_t i = 0; i < count; i++)
    if (pairs[i] < 0 || pairs[i] >= vectors)
      return kiln_invalid("'pairs' names vector %" PRId64 ", but there are %" PRId64, pairs[i],
                          vectors);
  return NULL;
}

static kiln_status *dots_reference(const kiln_call *call) {
  size_t count;
  const int64_t *pairs = kiln_attr_ints(call->node, "pairs", &count);
  const size_t width = width_of(call->node), columns = count / 2;
  float *y = call->out[0].data;
  for (size_t i = 0; i < kiln_view_count(&call->out[0]); i++) {
    const float *x = (const float *)call->in[0].data + i / columns * call->in[0].pitch;
    const float *a = x + (size_t)pairs[i % columns * 2] * width;
    const float *b = x + (size_t)pairs[i % columns * 2 + 1] * width;
    double sum = 0;
    for (size_t k = 0; k < width; k++) sum += (double)a[k] * b[k];
    y[i] = (float)sum;
  }
  return NULL;
}

static kiln_status *dots_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const kiln_range rows = kiln_tile_range(tile, kiln_view_rows(y));
  const size_t width = width_of(tile->call->node);
  for (size_t row = rows.begin; row < rows.end; row++)
    tile->kernels->sparse->pair_dots((const float *)x->data + row * x->pitch, width, tile->params,
                                     kiln_view_columns(y), (float *)y->data + row * y->pitch);
  return NULL;
}

static kiln_status *plan_dots(const kiln_planning *planning, kiln_step *step) {
  size_t count;
  const int64_t *pairs = kiln_attr_ints(planning->call.node, "pairs", &count);
  const size_t width = width_of(planning->call.node);
  size_t *offsets = KILN_NEW(planning->arena, size_t, count);
  for (size_t i = 0; i < count; i++) offsets[i] = (size_t)pairs[i] * width;
  step->kernel = "pair_dots";
  step->params = offsets;
  plan_rows(planning, step, dots_tile, count / 2 * width);
  return NULL;
}

const kiln_op kiln_op_pair_dots = {
    .name = "PairDots",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"width", KILN_ATTR_INT}, {"pairs", KILN_ATTR_INTS}),
    .infer = infer_dots,
    .reference = dots_reference,
    .plan = plan_dots,
    .batch = kiln_batch_images,
};
