#include "kernels/gemm.h"

#include "base/cpu.h"
#include "kernels/conv.h"

enum {
  /* Each further block of the depth costs a pass over the output. */
  MAX_BLOCK_DEPTH = 512,
  LINE_FLOATS = KILN_CACHE_LINE / sizeof(float),
};

static size_t block_depth(size_t depth) {
  if (depth <= MAX_BLOCK_DEPTH) return depth;
  return kiln_round_up(kiln_div_up(depth, kiln_div_up(depth, MAX_BLOCK_DEPTH)), LINE_FLOATS);
}

/* Has a vector's slack for the gather, and is an odd number of lines so that rows spread over the
 * cache's sets. */
static size_t gathered_pitch(size_t depth) {
  return ((kiln_div_up(block_depth(depth), LINE_FLOATS) + 1) | 1) * LINE_FLOATS;
}

size_t kiln_gemm_scratch_bytes(size_t rows, size_t depth) {
  return rows * gathered_pitch(depth) * sizeof(float);
}

size_t kiln_gemm_block_rows(size_t depth, size_t columns) {
  const kiln_cpu *cpu = kiln_cpu_info();
  const size_t row_bytes = KILN_MAX(block_depth(depth), LINE_FLOATS) * sizeof(float);
  /* If all of B stays in L2, short blocks keep A in L1 and write the output nearly in order. */
  const bool b_stays = depth * columns * sizeof(float) <= cpu->l2_bytes / 4;
  const size_t rows = (b_stays ? cpu->l1_bytes : cpu->l2_bytes) / 2 / row_bytes;
  return KILN_MAX(KILN_MIN(rows, b_stays ? 48 : 256) / KILN_GEMM_STRIP, 4) * KILN_GEMM_STRIP;
}

void kiln_gemm_block(const kiln_kernels *kernels, const kiln_gemm *gemm, kiln_range rows,
                     kiln_range columns, float *scratch) {
  const kiln_gemm_kernels *micro = kernels->gemm;
  const size_t height = rows.end - rows.begin, depth = gemm->depth;
  if (height == 0) return;
  /* Strips of nearly equal height: a last one of a row or two would run at a fraction of peak. */
  const size_t strips = kiln_div_up(height, KILN_GEMM_STRIP);
  const size_t strip_rows = height / strips, taller = height % strips;
  const size_t step = block_depth(depth);

  kiln_gemm_strips job = {.prefetch_step = kiln_div_up(micro->bytes_per_prefetch, strips)};
  size_t k = 0;
  do {
    job.depth = KILN_MIN(step, depth - k);
    const bool last = k + job.depth == depth;
    const float *a = gemm->patches ? scratch : gemm->a + rows.begin * gemm->a_pitch + k;
    job.a_pitch = gemm->patches ? gathered_pitch(depth) : gemm->a_pitch;
    if (gemm->patches)
      kernels->conv->gather(gemm->patches, rows, (kiln_range){k, k + job.depth}, scratch,
                            job.a_pitch);

    for (size_t n = columns.begin; n < columns.end; n += job.columns) {
      job.columns = KILN_MIN(micro->panel_columns, columns.end - n);
      const size_t width = (job.columns + kernels->lanes - 1) & ~(kernels->lanes - 1);
      job.a = a;
      job.b = gemm->b + n * depth + k * width;

      /* After the last panel comes whatever lies behind it, which the next tile tends to need. */
      const size_t next = n + job.columns < columns.end ? (n + width) * depth + k * width
                          : last                        ? (n + width) * depth
                                 : columns.begin * depth + (k + step) * micro->panel_columns;
      job.prefetch = (uintptr_t)gemm->b + next * sizeof(float);

      kiln_output output = kiln_output_at(&gemm->output, rows.begin, n);
      if (!last) output.activation.kind = KILN_ACTIVATION_NONE;
      if (k > 0) {
        output.bias = NULL;
        output.residual = output.data;
        output.residual_pitch = output.pitch;
      }
      job.output = output;
      if (taller) micro->multiply(&job, strip_rows + 1, taller);
      micro->multiply(&job, strip_rows, strips - taller);
      kiln_output_activate(kernels, &output, height, job.columns);
    }
    k += job.depth;
  } while (k < depth);
}

void kiln_gemm_pack(const kiln_kernels *kernels, kiln_matrix source, size_t depth, size_t columns,
                    float *packed) {
  const size_t panel = kernels->gemm->panel_columns;
  for (size_t n = 0; n < columns; n += panel) {
    kiln_matrix part = source;
    part.data += n * source.column_stride;
    kernels->gemm->pack(part, depth, KILN_MIN(panel, columns - n), packed + n * depth);
  }
}
