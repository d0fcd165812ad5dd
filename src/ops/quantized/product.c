#include "ops/quantized/product.h"

#include <string.h>

#include "base/memory.h"
#include "ops/math/broadcast.h"
#include "ops/tensor/rule.h"

kiln_status *kiln_integer_product_infer(const kiln_infer *infer, const kiln_op *plain) {
  kiln_fact facts[2];
  for (int i = 0; i < 2; i++) {
    const kiln_fact *x = infer->in[i], *zero = kiln_infer_input(infer, KILN_A_ZERO + i);
    if (x->type != KILN_UINT8 && x->type != KILN_INT8)
      return kiln_invalid("input %d is %s; expected uint8 or int8", i, kiln_type_name(x->type));
    if (zero) KILN_TRY(kiln_check_same_type(zero, "zero point", x->type));
    facts[i] = (kiln_fact){KILN_FLOAT64, x->shape};
  }
  kiln_node node = *infer->node;
  node.input_count = 2;
  kiln_infer as_plain = *infer;
  as_plain.node = &node;
  as_plain.in = (const kiln_fact *const[]){&facts[0], &facts[1]};
  KILN_TRY(plain->infer(&as_plain));
  infer->out[0].type = KILN_INT32;
  return NULL;
}

int kiln_zero_point(const kiln_call *call, int input, size_t index) {
  const kiln_view *zero = kiln_call_input(call, input);
  return zero
             ? (int)kiln_load_integer(zero->type, zero->data, kiln_view_count(zero) > 1 ? index : 0)
             : 0;
}

/* float64 holds every sum of products of bytes exactly. */
kiln_status *kiln_integer_product_reference(const kiln_call *call, const kiln_op *plain,
                                            kiln_view (*zero_of)(const kiln_call *call,
                                                                 int input)) {
  kiln_view wide[] = {call->in[0], call->in[1], call->out[0]};
  size_t total = 1;
  for (size_t i = 0; i < KILN_COUNT(wide); i++) total += kiln_view_count(&wide[i]);
  if (!kiln_size_mul(total, sizeof(double), &total)) return kiln_out_of_memory();
  double *const memory = kiln_alloc(call->allocator, total), *next = memory;
  if (!memory) return kiln_out_of_memory();
  for (int i = 0; i < 2; i++) {
    const kiln_view *x = &call->in[i], zero = zero_of(call, KILN_A_ZERO + i);
    wide[i].type = KILN_FLOAT64;
    wide[i].data = next;
    for (size_t at = 0, count = kiln_view_count(x); at < count; at++)
      *next++ = kiln_load_real(x->type, x->data, at) -
                kiln_zero_point(call, KILN_A_ZERO + i, kiln_broadcast_index(&zero, x, at));
  }
  wide[2].type = KILN_FLOAT64;
  wide[2].data = next;
  kiln_node node = *call->node;
  node.input_count = 2;
  kiln_status *status = plain->reference(&(kiln_call){&node, wide, &wide[2], call->allocator});
  for (size_t at = 0, count = status ? 0 : kiln_view_count(call->out); at < count; at++)
    kiln_store_integer(KILN_INT32, call->out[0].data, at, (int64_t)next[at]);
  kiln_free(call->allocator, memory, total);
  return status;
}

/* ---- Packing B. Its zero points stay in, since they may change from run to run. ---- */

typedef struct packing {
  const kiln_integer_product *product;
  size_t width; /* of a panel */
  const kiln_view *b;
} packing;

static size_t padded_depth(const kiln_integer_product *p) {
  return kiln_round_up(p->grid.depth, 2);
}

static size_t panel_count(const packing *job) {
  return job->product->b_matrices * kiln_div_up(job->product->grid.columns, job->width);
}

static void pack_panel(const void *argument, size_t panel, void *packed) {
  const packing *job = argument;
  const kiln_integer_product *p = job->product;
  const size_t width = job->width, per_matrix = kiln_div_up(p->grid.columns, width);
  const size_t first = panel % per_matrix * width,
               columns = KILN_MIN(width, p->grid.columns - first);
  const uint8_t *from = (const uint8_t *)job->b->data +
                        panel / per_matrix * p->grid.depth * p->grid.columns +
                        first * p->column_stride;
  const int flip = job->b->type == KILN_INT8 ? 0x80 : 0;
  int16_t *to = (int16_t *)packed + panel * width * padded_depth(p);
  memset(to, 0, width * padded_depth(p) * sizeof *to);
  for (size_t tap = 0, k = 0, channels = p->grid.depth / p->taps; tap < p->taps; tap++)
    for (size_t c = 0; c < channels; c++, k++)
      for (size_t n = 0; n < columns; n++)
        to[(k / 2 * width + n) * 2 + k % 2] =
            (int16_t)((from[tap + c * p->row_stride + n * p->column_stride] ^ flip) - flip);
}

static kiln_status *pack_tile(const kiln_tile *tile) {
  const packing job = {tile->params, tile->kernels->quantized->panel_columns, &tile->call->in[1]};
  const kiln_range panels = kiln_tile_range(tile, panel_count(&job));
  for (size_t panel = panels.begin; panel < panels.end; panel++)
    pack_panel(&job, panel, tile->workspace);
  return NULL;
}

/* ---- Multiplying ---- */

enum { BLOCK_ROWS = 16 * KILN_INTEGER_STRIP };

static uint32_t sum_of(const int16_t *row, size_t count) {
  enum { CHUNK = 16 };
  uint32_t sum = 0;
  size_t k = 0;
  for (; k + CHUNK <= count; k += CHUNK)
    for (size_t i = 0; i < CHUNK; i++) sum += (uint32_t)row[k + i];
  for (; k < count; k++) sum += (uint32_t)row[k];
  return sum;
}

/* Up to BLOCK_ROWS rows of one matrix. B's zero point comes out as a multiple of each row's sum. */
static void multiply_block(const kiln_tile *tile, const kiln_cell *block) {
  const kiln_integer_product *p = tile->params;
  const kiln_quantized_kernels *kernels = tile->kernels->quantized;
  const kiln_integer_matrix at = p->locate(tile, block->matrix);
  const size_t depth = padded_depth(p), width = kernels->panel_columns;
  const size_t rows = block->rows.end - block->rows.begin;

  int16_t *a = tile->scratch;
  uint32_t row_sums[BLOCK_ROWS];
  for (size_t r = 0; r < rows; r++) {
    a[r * depth + depth - 1] = 0;
    p->gather(tile, block->matrix, block->rows.begin + r, a + r * depth);
    row_sums[r] = sum_of(a + r * depth, depth);
  }
  memset(a + rows * depth, 0, (kiln_round_up(rows, KILN_INTEGER_STRIP) - rows) * depth * sizeof *a);

  const int16_t *b = p->packed ? p->packed : tile->workspace;
  b += at.b * kiln_round_up(p->grid.columns, width) * depth;
  for (size_t n = block->columns.begin; n < block->columns.end; n += width) {
    const size_t columns = KILN_MIN(width, block->columns.end - n);
    uint32_t zeros[KILN_MAX_INTEGER_PANEL], any_zero = 0;
    for (size_t i = 0; i < columns; i++)
      any_zero |= zeros[i] = (uint32_t)kiln_zero_point(tile->call, KILN_B_ZERO,
                                                       at.b_zero + (n + i) * p->b_zero_stride);
    int32_t sums[KILN_INTEGER_STRIP * KILN_MAX_INTEGER_PANEL];
    for (size_t r = 0; r < rows; r++) {
      if (r % KILN_INTEGER_STRIP == 0)
        kernels->multiply(a + r * depth, b + n * depth, depth / 2, sums);
      const int32_t *sum = sums + r % KILN_INTEGER_STRIP * width;
      int32_t *out = at.out + (block->rows.begin + r) * at.pitch + n;
      if (!any_zero && columns == KILN_MAX_INTEGER_PANEL)
        memcpy(out, sum, KILN_MAX_INTEGER_PANEL * sizeof *sum);
      else
        for (size_t i = 0; i < columns; i++)
          out[i] = (int32_t)((uint32_t)sum[i] - zeros[i] * row_sums[r]);
    }
  }
}

static kiln_status *multiply_tile(const kiln_tile *tile) {
  const kiln_grid *grid = &((const kiln_integer_product *)tile->params)->grid;
  const kiln_range cells = kiln_grid_cells(grid, tile);
  for (size_t i = cells.begin; i < cells.end; i++) {
    kiln_cell block = kiln_grid_cell(grid, i);
    for (const size_t end = block.rows.end; block.rows.begin < end;
         block.rows.begin += BLOCK_ROWS) {
      block.rows.end = KILN_MIN(block.rows.begin + BLOCK_ROWS, end);
      multiply_block(tile, &block);
    }
  }
  return NULL;
}

kiln_status *kiln_integer_product_plan(const kiln_planning *planning, kiln_integer_product *product,
                                       kiln_step *step) {
  const packing job = {product, planning->kernels->quantized->panel_columns, &planning->call.in[1]};
  const size_t bytes = panel_count(&job) * job.width * padded_depth(product) * sizeof(int16_t);
  kiln_phase *phase = step->phases;
  if (kiln_value_is_constant(planning->call.node->inputs[1])) {
    const kiln_pack_request request = {
        .input = 1,
        .format = "gemm_int16",
        .variant = {product->b_matrices, product->grid.depth, product->row_stride,
                    product->column_stride},
        .bytes = bytes,
        .parts = panel_count(&job),
        .fill = pack_panel,
        .argument = &job,
        .cacheable = true,
    };
    const void *packed;
    KILN_TRY(planning->pack(planning, &request, &packed));
    product->packed = packed;
  } else {
    step->workspace_bytes = kiln_round_up(bytes, KILN_CACHE_LINE);
    *phase++ =
        (kiln_phase){pack_tile, kiln_tile_count(planning, panel_count(&job), (double)bytes / 2)};
  }
  /* The grid cuts at float32's panels, which are multiples of these. */
  product->grid.gathered = true;
  *phase = (kiln_phase){multiply_tile, kiln_grid_plan(planning, &product->grid, step)};
  const size_t rows = KILN_MIN(BLOCK_ROWS, kiln_round_up(product->grid.rows, KILN_INTEGER_STRIP));
  step->scratch_bytes = rows * padded_depth(product) * sizeof(int16_t);
  step->params = product;
  return NULL;
}
