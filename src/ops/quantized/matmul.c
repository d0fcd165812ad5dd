#include "ops/batch.h"
#include "ops/math/broadcast.h"
#include "ops/quantized/product.h"
#include "ops/registry.h"

/* Zero points may differ along any axis of their matrix but the one that is summed over. A list of
 * them for A is a column. */
static kiln_shape aligned_zero(kiln_shape zero, int input, int operand_rank) {
  if (input == KILN_A_ZERO && zero.rank == 1 && operand_rank > 1)
    zero.dims[zero.rank++] = kiln_dim_of(1);
  return zero;
}

static kiln_status *check_zero(const kiln_infer *infer, int input) {
  const kiln_fact *given = kiln_infer_input(infer, input);
  if (!given) return NULL;
  const kiln_shape *x = &infer->in[input - KILN_A_ZERO]->shape;
  const kiln_shape zero = aligned_zero(given->shape, input, x->rank);
  const int summed = input == KILN_B_ZERO && x->rank > 1 ? 2 : 1;
  bool fits = zero.rank <= x->rank;
  for (int back = 1; fits && back <= zero.rank; back++) {
    const kiln_dim size = zero.dims[zero.rank - back];
    fits = !kiln_dim_conflict(size, kiln_dim_of(1)) ||
           (back != summed && !kiln_dim_conflict(size, x->dims[x->rank - back]));
  }
  if (fits) return NULL;
  return kiln_invalid("input %d has shape %s; expected one zero point, or one for each %s of %s",
                      input, kiln_shape_label(&given->shape).text,
                      input == KILN_A_ZERO ? "row" : "column", kiln_shape_label(x).text);
}

static kiln_status *matmul_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_integer_product_infer(infer, &kiln_op_matmul));
  KILN_TRY(check_zero(infer, KILN_A_ZERO));
  return check_zero(infer, KILN_B_ZERO);
}

static kiln_view zero_of(const kiln_call *call, int input) {
  const kiln_view *zero = kiln_call_input(call, input);
  if (!zero) return (kiln_view){0};
  const kiln_shape shape = kiln_shape_of(zero->shape, zero->rank);
  return kiln_view_of(
      &(kiln_fact){zero->type, aligned_zero(shape, input, call->in[input - KILN_A_ZERO].rank)});
}

static kiln_status *matmul_reference(const kiln_call *call) {
  return kiln_integer_product_reference(call, &kiln_op_matmul, zero_of);
}

typedef struct matmul_params {
  kiln_integer_product product;
  kiln_view stacks[2], out_stack; /* the axes ahead of the matrices */
  kiln_view zeros[2];
} matmul_params;

static kiln_integer_matrix locate(const kiln_tile *tile, size_t matrix) {
  const matmul_params *p = tile->params;
  const kiln_grid *grid = &p->product.grid;
  const size_t b = kiln_broadcast_index(&p->stacks[1], &p->out_stack, matrix);
  return (kiln_integer_matrix){
      .b = b,
      .b_zero =
          kiln_broadcast_index(&p->zeros[1], &tile->call->in[1], b * grid->depth * grid->columns),
      .out = (int32_t *)tile->call->out[0].data + matrix * grid->rows * grid->columns,
      .pitch = grid->columns,
  };
}

static void gather(const kiln_tile *tile, size_t matrix, size_t row, int16_t *out) {
  const matmul_params *p = tile->params;
  const kiln_grid *grid = &p->product.grid;
  const kiln_view *a = &tile->call->in[0];
  const size_t at =
      (kiln_broadcast_index(&p->stacks[0], &p->out_stack, matrix) * grid->rows + row) * grid->depth;
  const int zero =
      kiln_zero_point(tile->call, KILN_A_ZERO, kiln_broadcast_index(&p->zeros[0], a, at));
  tile->kernels->quantized->centre(a->type, grid->depth, (const char *)a->data + at, zero, out);
}

static kiln_status *matmul_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *a = &call->in[0], *b = &call->in[1];
  const size_t depth = kiln_view_columns(a), columns = b->rank > 1 ? kiln_view_columns(b) : 1;
  step->multiply_adds = (uint64_t)kiln_view_count(call->out) * depth;
  if (depth == 0) {
    step->reason = "an input is empty";
    return NULL;
  }
  matmul_params *p = KILN_NEW(planning->arena, matmul_params, 1);
  for (int i = 0; i < 2; i++) {
    p->stacks[i] = call->in[i];
    p->stacks[i].rank = KILN_MAX(call->in[i].rank - 2, 0);
    p->zeros[i] = zero_of(call, KILN_A_ZERO + i);
  }
  p->out_stack = call->out[0];
  p->out_stack.rank = KILN_MAX(p->stacks[0].rank, p->stacks[1].rank);
  /* One B for all is one tall product. */
  const size_t b_matrices = kiln_view_count(&p->stacks[1]);
  const size_t matrices = b_matrices == 1 ? 1 : kiln_view_count(&p->out_stack);
  p->product = (kiln_integer_product){
      .grid = {matrices, kiln_view_count(call->out) / matrices / columns, columns, depth},
      .b_matrices = b_matrices,
      .taps = 1,
      .row_stride = columns,
      .column_stride = 1,
      .b_zero_stride = kiln_view_columns(&p->zeros[1]) > 1,
      .locate = locate,
      .gather = gather,
  };
  step->kernel = "gemm_integer";
  return kiln_integer_product_plan(planning, &p->product, step);
}

/* Zero points that differ along the batch's axis would tie a row to its place. */
static bool matmul_batch(const kiln_batching *b) {
  for (int i = KILN_A_ZERO; i < b->node->input_count; i++) {
    if (!b->in[i] || b->from[i - KILN_A_ZERO].role == KILN_BATCH_SHARED) continue;
    const kiln_shape *shape = &b->in[i]->shape;
    if (!kiln_dim_is(kiln_shape_product(b->symbols, shape, 0, shape->rank), 1)) return false;
  }
  kiln_node node = *b->node;
  node.input_count = 2;
  kiln_batching as_plain = *b;
  as_plain.node = &node;
  return kiln_op_matmul.batch(&as_plain);
}

const kiln_op kiln_op_matmul_integer = {
    .name = "MatMulInteger",
    .min_inputs = 2,
    .max_inputs = 4,
    .infer = matmul_infer,
    .reference = matmul_reference,
    .plan = matmul_plan,
    .batch = matmul_batch,
};
