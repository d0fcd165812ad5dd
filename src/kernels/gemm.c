#include "kernels/gemm.h"

#include "base/cpu.h"
#include "kernels/conv.h"
#include "kernels/paired.h"

enum { LINE_FLOATS = KILN_CACHE_LINE / sizeof(float) };

size_t kiln_gemm_block_depth(size_t depth, bool paired) {
  /* Each further block of the depth costs a pass over the output. */
  const size_t most = paired ? KILN_PAIRED_DEPTH : 512;
  if (depth <= most) return depth;
  return kiln_round_up(kiln_div_up(depth, kiln_div_up(depth, most)), LINE_FLOATS);
}

/* Has a vector's slack for the gather, and is an odd number of lines so that rows spread over the
 * cache's sets. */
static size_t gathered_pitch(size_t depth, bool paired) {
  if (paired) return sizeof(kiln_paired_row) / sizeof(float);
  return ((kiln_div_up(kiln_gemm_block_depth(depth, paired), LINE_FLOATS) + 1) | 1) * LINE_FLOATS;
}

size_t kiln_gemm_scratch_bytes(size_t rows, size_t depth, bool paired) {
  return rows * gathered_pitch(depth, paired) * sizeof(float);
}

size_t kiln_gemm_block_rows(size_t depth, size_t columns, bool paired) {
  const kiln_cpu *cpu = kiln_cpu_info();
  const size_t row_bytes =
      KILN_MAX(kiln_gemm_block_depth(depth, paired), LINE_FLOATS) * sizeof(float);
  /* If all of B stays in L2, short blocks keep A in L1 and write the output nearly in order. */
  const bool b_stays = depth * columns * sizeof(float) <= cpu->l2_bytes / 4;
  const size_t rows = (b_stays ? cpu->l1_bytes : cpu->l2_bytes) / 2 / row_bytes;
  return KILN_MAX(KILN_MIN(rows, b_stays ? 48 : 256) / KILN_GEMM_STRIP, 4) * KILN_GEMM_STRIP;
}

/* The first block of the depth brings in the bias and residual, and the last one activates. */
static kiln_output output_for(const kiln_gemm *gemm, size_t row, bool first, bool last) {
  kiln_output output = kiln_output_at(&gemm->output, row, 0);
  if (!last) output.activation.kind = KILN_ACTIVATION_NONE;
  if (!first) {
    output.bias = NULL;
    output.residual = output.data;
    output.residual_pitch = output.pitch;
  }
  return output;
}

/* Multiplies `height` rows of A, which hold `part` of the depth, by the panels of `columns`. */
static void multiply_panels(const kiln_kernels *kernels, const kiln_gemm *gemm, kiln_matrix a,
                            size_t height, kiln_range part, kiln_range columns,
                            const kiln_output *output) {
  const kiln_gemm_kernels *micro = kernels->gemm;
  const size_t depth = gemm->depth, panel = micro->panel_columns;
  /* Strips of nearly equal height: a last one of a row or two would run at a fraction of peak. */
  const size_t strips = kiln_div_up(height, KILN_GEMM_STRIP);
  const size_t strip_rows = height / strips, taller = height % strips;
  kiln_gemm_strips job = {.a_pitch = a.row_stride,
                          .depth = part.end - part.begin,
                          .prefetch_step = kiln_div_up(micro->bytes_per_prefetch, strips)};

  size_t n = columns.begin;
  for (; height == 1 && n + micro->row_columns <= columns.end; n += micro->row_columns) {
    job.a = a.data;
    job.b = gemm->b + n * depth + part.begin * panel;
    job.output = kiln_output_at(output, 0, n);
    micro->multiply_row(&job, depth * panel);
    kiln_output_activate(kernels, &job.output, 1, micro->row_columns);
  }
  for (; n < columns.end; n += panel) {
    job.columns = KILN_MIN(panel, columns.end - n);
    const size_t width = (job.columns + kernels->lanes - 1) & ~(kernels->lanes - 1);
    job.a = a.data;
    job.b = gemm->b + n * depth + part.begin * width;
    /* After the last panel comes whatever lies behind it, which the next tile tends to need. */
    const size_t next = n + panel < columns.end ? (n + panel) * depth + part.begin * panel
                        : part.end < depth      ? columns.begin * depth + part.end * panel
                                                : (n + width) * depth;
    job.prefetch = (uintptr_t)gemm->b + next * sizeof(float);

    const kiln_output column = job.output = kiln_output_at(output, 0, n);
    if (taller) micro->multiply(&job, strip_rows + 1, taller);
    micro->multiply(&job, strip_rows, strips - taller);
    kiln_output_activate(kernels, &column, height, job.columns);
  }
}

void kiln_gemm_block(const kiln_kernels *kernels, const kiln_gemm *gemm, kiln_range rows,
                     kiln_range columns, float *scratch) {
  if (rows.begin == rows.end) return;
  const size_t step = kiln_gemm_block_depth(gemm->depth, gemm->balance);
  for (size_t k = 0; k < gemm->depth; k += step) {
    kiln_range part = {k, KILN_MIN(k + step, gemm->depth)};
    const bool first = k == 0, last = part.end == gemm->depth;
    kiln_matrix a;
    if (gemm->patches) {
      if (!gemm->balance) part = kiln_patches_trim(gemm->patches, rows, part);
      if (part.begin == part.end && !first && !last) continue;
      a = (kiln_matrix){scratch, gathered_pitch(gemm->depth, gemm->balance), 1};
      kernels->conv->gather(gemm->patches, rows, part, scratch, a.row_stride);
    } else {
      a = (kiln_matrix){gemm->a + rows.begin * gemm->a_pitch + k, gemm->a_pitch, 1};
    }
    const kiln_output output = output_for(gemm, rows.begin, first, last);
    const size_t height = rows.end - rows.begin;
    if (gemm->balance)
      kiln_paired_multiply(kernels, gemm, a, height, part, columns, &output,
                           (kiln_paired_row *)scratch);
    else
      multiply_panels(kernels, gemm, a, height, part, columns, &output);
  }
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
