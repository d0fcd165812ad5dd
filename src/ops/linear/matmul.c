#include "kernels/sparse.h"
#include "ops/batch.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"
#include "ops/registry.h"

static bool is_transposed(const kiln_node *node, int b_rank) {
  return b_rank > 1 && kiln_attr_int(node, "transB", 0);
}

static kiln_shape batch_of(const kiln_shape *shape) {
  kiln_shape batch = *shape;
  batch.rank = KILN_MAX(shape->rank - 2, 0);
  return batch;
}

static kiln_status *matmul_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_linear_infer_type(infer, true));
  const kiln_shape *a = &infer->in[0]->shape, *b = &infer->in[1]->shape;
  if (a->rank == 0 || b->rank == 0) return kiln_invalid("an input is a scalar, expected a matrix");
  const bool transposed = is_transposed(infer->node, b->rank);
  const kiln_dim depth = b->dims[b->rank == 1 || transposed ? b->rank - 1 : b->rank - 2];
  if (kiln_dim_conflict(a->dims[a->rank - 1], depth))
    return kiln_invalid("cannot multiply %s by %s%s: the inner sizes differ",
                        kiln_shape_label(a).text, kiln_shape_label(b).text,
                        transposed ? " transposed" : "");

  kiln_shape *out = &infer->out[0].shape;
  const kiln_shape a_batch = batch_of(a), b_batch = batch_of(b);
  KILN_TRY(kiln_shape_broadcast(infer->symbols, &a_batch, &b_batch, out));
  const kiln_dim columns = b->rank == 1 ? kiln_dim_of(1) : b->dims[b->rank - 1 - transposed];
  if (a->rank > 1) out->dims[out->rank++] = a->dims[a->rank - 2];
  if (b->rank > 1) out->dims[out->rank++] = columns;
  return kiln_epilogue_infer(infer, columns);
}

typedef struct product {
  size_t matrices, rows, columns, depth;
  kiln_matrix b; /* the strides within one matrix */
} product;

static int batch_rank(const kiln_view *view) { return KILN_MAX(view->rank - 2, 0); }

static product product_of(const kiln_call *call) {
  const kiln_view *a = &call->in[0], *b = &call->in[1];
  const bool transposed = is_transposed(call->node, b->rank);
  product p = {
      .matrices = kiln_view_span(&call->out[0], 0, KILN_MAX(batch_rank(a), batch_rank(b))),
      .rows = a->rank > 1 ? (size_t)a->shape[a->rank - 2] : 1,
      .columns = b->rank > 1 ? (size_t)b->shape[b->rank - 1 - transposed] : 1,
      .depth = kiln_view_columns(a),
  };
  p.b = transposed ? (kiln_matrix){NULL, 1, p.depth} : (kiln_matrix){NULL, p.columns, 1};
  /* One B for all is one tall product. */
  if (kiln_view_span(b, 0, batch_rank(b)) == 1) {
    p.rows *= p.matrices;
    p.matrices = 1;
  }
  return p;
}

/* Which matrix of an input is broadcast to matrix `matrix` of the output. */
static size_t source_matrix(const kiln_call *call, int input, size_t matrix) {
  const kiln_view *view = &call->in[input];
  int out_axis = KILN_MAX(batch_rank(&call->in[0]), batch_rank(&call->in[1]));
  size_t index = 0, stride = 1;
  for (int axis = batch_rank(view) - 1; axis >= 0 && matrix > 0; axis--) {
    const size_t size = (size_t)call->out[0].shape[--out_axis];
    if (view->shape[axis] != 1) index += matrix % size * stride;
    stride *= (size_t)view->shape[axis];
    matrix /= size;
  }
  return index;
}

/* Element `index` of the output, from the row of A at `a` and the column of B at `b`. It wraps. */
static void store_integer_sum(const kiln_call *call, const product *p, size_t a, size_t b,
                              size_t index) {
  const kiln_type type = call->out[0].type;
  const kiln_view *bias = kiln_call_input(call, KILN_BIAS_INPUT);
  const kiln_view *residual = kiln_call_input(call, KILN_RESIDUAL_INPUT);
  uint64_t sum = bias ? (uint64_t)kiln_load_integer(type, bias->data, index % p->columns) : 0;
  if (residual) sum += (uint64_t)kiln_load_integer(type, residual->data, index);
  for (size_t k = 0; k < p->depth; k++)
    sum += (uint64_t)kiln_load_integer(type, call->in[0].data, a + k) *
           (uint64_t)kiln_load_integer(type, call->in[1].data, b + k * p->b.row_stride);
  kiln_store_integer(type, call->out[0].data, index, (int64_t)sum);
}

static kiln_status *matmul_reference(const kiln_call *call) {
  const product p = product_of(call);
  const kiln_type type = call->out[0].type;
  const kiln_activation activation = kiln_fused_activation(call->node);
  for (size_t row = 0; row < p.matrices * p.rows; row++) {
    const size_t a = (source_matrix(call, 0, row / p.rows) * p.rows + row % p.rows) * p.depth;
    size_t b = source_matrix(call, 1, row / p.rows) * p.depth * p.columns;
    for (size_t n = 0; n < p.columns; n++, b += p.b.column_stride) {
      if (kiln_type_is_integer(type)) {
        store_integer_sum(call, &p, a, b, row * p.columns + n);
        continue;
      }
      double sum = 0;
      for (size_t k = 0; k < p.depth; k++)
        sum += kiln_load_real(type, call->in[0].data, a + k) *
               kiln_load_real(type, call->in[1].data, b + k * p.b.row_stride);
      kiln_epilogue_store(call, activation, row * p.columns + n, n, sum);
    }
  }
  return NULL;
}

typedef struct matmul_params {
  kiln_weights weights;
  kiln_grid grid;
  kiln_activation activation;
} matmul_params;

static kiln_status *matmul_tile(const kiln_tile *tile) {
  const matmul_params *params = tile->params;
  const kiln_call *call = tile->call;
  const kiln_grid *grid = &params->grid;
  kiln_output output = kiln_epilogue_output(call, params->activation);
  if (call->in[1].rank == 1) output.pitch = output.residual_pitch = 1;

  const kiln_range cells = kiln_grid_cells(grid, tile);
  for (size_t i = cells.begin; i < cells.end; i++) {
    const kiln_cell cell = kiln_grid_cell(grid, i);
    const size_t first_row = source_matrix(call, 0, cell.matrix) * grid->rows;
    const kiln_gemm gemm = {
        .depth = grid->depth,
        .a = (const float *)call->in[0].data + first_row * call->in[0].pitch,
        .a_pitch = call->in[0].pitch,
        .b = kiln_weights_matrix(&params->weights, tile, source_matrix(call, 1, cell.matrix)),
        .output = kiln_output_at(&output, cell.matrix * grid->rows, 0),
        .balance = params->weights.balance,
    };
    kiln_gemm_block(tile->kernels, &gemm, cell.rows, cell.columns, tile->scratch);
  }
  return NULL;
}

static void multiply_sparse_rows(const kiln_tile *tile, const kiln_gemm *gemm, kiln_range rows,
                                 size_t columns) {
  const kiln_activation *activation = &gemm->output.activation;
  for (size_t row = rows.begin; row < rows.end; row++) {
    const kiln_output y = kiln_output_at(&gemm->output, row, 0);
    for (size_t n = 0; n < columns; n++)
      y.data[n] = (y.bias ? y.bias[n] : 0) + (y.residual ? y.residual[n] : 0);
    kiln_multiply_nonzeros(tile->kernels, gemm->a + row * gemm->a_pitch, gemm->depth,
                           tile->call->in[1].data, columns, y.data);
    if (activation->kind != KILN_ACTIVATION_NONE)
      tile->kernels->math->activate(activation, 1, columns, y.data, y.pitch, y.data, y.pitch);
  }
}

/* The model's word that A is sparse is only a hint, so each block of rows is looked at first. */
static kiln_status *sparse_tile(const kiln_tile *tile) {
  const matmul_params *params = tile->params;
  const kiln_view *a = &tile->call->in[0];
  const size_t columns = params->grid.columns, depth = params->grid.depth;
  const kiln_gemm gemm = {.depth = depth,
                          .a = a->data,
                          .a_pitch = a->pitch,
                          .b = kiln_weights_matrix(&params->weights, tile, 0),
                          .output = kiln_epilogue_output(tile->call, params->activation)};
  const kiln_range own = kiln_tile_range(tile, params->grid.rows);
  const size_t height = kiln_gemm_block_rows(depth, columns, false);
  for (size_t first = own.begin; first < own.end; first += height) {
    const kiln_range rows = {first, KILN_MIN(first + height, own.end)};
    if (kiln_is_mostly_zeros(gemm.a + first * a->pitch, a->pitch, rows.end - first, depth, columns))
      multiply_sparse_rows(tile, &gemm, rows, columns);
    else
      kiln_gemm_block(tile->kernels, &gemm, rows, (kiln_range){0, columns}, NULL);
  }
  return NULL;
}

/* Each B is one column, which is read where it lies. */
static kiln_status *vector_tile(const kiln_tile *tile) {
  const matmul_params *params = tile->params;
  const kiln_view *a = &tile->call->in[0], *b = &tile->call->in[1];
  const size_t height = params->grid.rows, depth = params->grid.depth;
  kiln_output output = kiln_epilogue_output(tile->call, params->activation);
  if (b->rank == 1) output.pitch = output.residual_pitch = 1;

  const kiln_range rows = kiln_tile_range(tile, params->grid.matrices * height);
  for (size_t row = rows.begin, count; row < rows.end; row += count) {
    count = KILN_MIN(height - row % height, rows.end - row);
    const size_t first = source_matrix(tile->call, 0, row / height) * height + row % height;
    const kiln_output part = kiln_output_at(&output, row, 0);
    tile->kernels->gemm->multiply_vector(
        (const float *)a->data + first * a->pitch, a->pitch, count, depth,
        (const float *)b->data + source_matrix(tile->call, 1, row / height) * depth, &part);
  }
  if (params->activation.kind == KILN_ACTIVATION_NONE) return NULL;
  float *y = output.data + rows.begin * output.pitch;
  const size_t count = rows.end - rows.begin, columns = output.pitch == 1 ? count : 1;
  tile->kernels->math->activate(&params->activation, output.pitch == 1 ? 1 : count, columns, y,
                                output.pitch, y, output.pitch);
  return NULL;
}

static kiln_status *matmul_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *b = &call->in[1];
  const product p = product_of(call);
  step->multiply_adds = (uint64_t)kiln_view_count(&call->out[0]) * p.depth;
  if (!kiln_linear_is_tuned(planning, step)) return NULL;

  matmul_params *params = KILN_NEW(planning->arena, matmul_params, 1);
  params->activation = kiln_fused_activation(call->node);
  params->grid = (kiln_grid){p.matrices, p.rows, p.columns, p.depth};
  step->kernel = "gemm";
  step->params = params;
  /* Times a vector, the output's rows are not the product's. */
  if (b->rank > 1) kiln_epilogue_plan(step);
  if (p.columns == 1) {
    const double ns = kiln_move_ns((double)step->multiply_adds);
    step->phases[0] = (kiln_phase){vector_tile, kiln_tile_count(planning, p.matrices * p.rows, ns)};
    return NULL;
  }
  const bool sparse =
      kiln_attr_int(call->node, "sparse", 0) && p.matrices == 1 && p.b.column_stride == 1;
  params->weights = (kiln_weights){
      .groups = kiln_view_span(b, 0, batch_rank(b)),
      .members = 1,
      .taps = 1,
      .depth = p.depth,
      .columns = p.columns,
      .group_stride = p.depth * p.columns,
      .row_stride = p.b.row_stride,
      .column_stride = p.b.column_stride,
      .pairing_rows = sparse || p.matrices > 1 ? 0 : p.rows,
  };
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, &params->weights, step, &phase));
  if (sparse) {
    const double ns = kiln_multiply_ns(planning->kernels, (double)step->multiply_adds) / 2;
    const size_t strips = kiln_div_up(p.rows, 2 * (size_t)KILN_GEMM_STRIP);
    *phase = (kiln_phase){sparse_tile, kiln_tile_count(planning, strips, ns)};
    step->kernel = "gemm_sparse";
    return NULL;
  }
  params->grid.paired = params->weights.balance;
  if (params->grid.paired) step->kernel = "gemm_paired";
  *phase = (kiln_phase){matmul_tile, kiln_grid_plan(planning, &params->grid, step)};
  return NULL;
}

/* The batch may be on an axis that stacks matrices, on the rows of A or on the columns of B. */
static bool matmul_batch(const kiln_batching *b) {
  const int a_rank = kiln_batch_rank(b, 0), b_rank = kiln_batch_rank(b, 1);
  const int stacked = KILN_MAX(KILN_MAX(a_rank, b_rank) - 2, 0);
  if (!kiln_batch_along(b, KILN_RESIDUAL_INPUT, b->axis)) return false;
  if (b->axis < stacked)
    return kiln_batch_broadcast(b, 0, b->axis - stacked + a_rank - 2) &&
           kiln_batch_broadcast(b, 1, b->axis - stacked + b_rank - 2);
  if (b->axis == stacked && a_rank > 1) return kiln_batch_along(b, 0, a_rank - 2);
  return !kiln_node_input(b->node, KILN_BIAS_INPUT) &&
         kiln_batch_along(b, 1, b_rank - 1 - is_transposed(b->node, b_rank));
}

const kiln_op kiln_op_matmul = {
    .name = "MatMul",
    .min_inputs = 2,
    .max_inputs = 4,
    .attrs =
        KILN_ATTRS({"transB", KILN_ATTR_INT}, {"sparse", KILN_ATTR_INT}, KILN_ACTIVATION_ATTRS),
    .infer = matmul_infer,
    .reference = matmul_reference,
    .plan = matmul_plan,
    .batch = matmul_batch,
};
