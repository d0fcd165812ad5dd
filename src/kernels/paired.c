#include "kernels/paired.h"

#include "base/cpu.h"

bool kiln_paired_pays(const kiln_kernels *kernels, size_t depth, size_t columns) {
  return kiln_cpu_info()->spare_adders && kernels->paired->multiply &&
         kiln_paired_time(depth, columns) < 0.96;
}

double kiln_paired_time(size_t depth, size_t columns) {
  /* Each element of A is scaled, each row of it has sums to reduce, and so has each result. */
  const double block = (double)kiln_gemm_block_depth(depth, true);
  return 0.74 + (9 + 400 / block) / (double)columns + 4 / block;
}

size_t kiln_paired_packed_count(size_t depth, size_t columns) {
  const size_t blocks = kiln_div_up(depth, kiln_gemm_block_depth(depth, true));
  const size_t heads = blocks * sizeof(kiln_paired_head) / sizeof(float);
  return kiln_div_up(columns, KILN_PAIRED_PANEL) * (heads + depth * KILN_PAIRED_PANEL);
}

/* One tall strip alone could not fetch all of the next panel, so it becomes two. */
static size_t strip_count(size_t height) {
  return height <= KILN_PAIRED_STRIP / 2 ? 1 : KILN_MAX(kiln_div_up(height, KILN_PAIRED_STRIP), 2);
}

static void multiply_rows(const kiln_paired_kernels *micro, kiln_paired_strips *job,
                          size_t height) {
  const size_t strips = strip_count(height);
  const size_t strip_rows = height / strips, taller = height % strips;
  if (taller) micro->multiply(job, strip_rows + 1, taller);
  micro->multiply(job, strip_rows, strips - taller);
}

/* A row's result must not depend on its neighbours, so strips end where the kind of row changes. */
static void multiply_mixed_rows(const kiln_paired_kernels *micro, kiln_paired_strips *job,
                                size_t height) {
  for (size_t alike; height > 0; height -= alike) {
    job->ordinary = job->rows->ordinary;
    for (alike = 1; alike < height && job->rows[alike].ordinary == job->ordinary;) alike++;
    multiply_rows(micro, job, alike);
  }
}

void kiln_paired_multiply(const kiln_kernels *kernels, const kiln_gemm *gemm, kiln_matrix a,
                          size_t height, kiln_range part, kiln_range columns,
                          const kiln_output *output, kiln_paired_row *scratch) {
  const kiln_paired_kernels *micro = kernels->paired;
  const size_t panel = KILN_PAIRED_PANEL, step = kiln_gemm_block_depth(gemm->depth, true);
  const size_t blocks = kiln_div_up(gemm->depth, step), block = part.begin / step;
  const size_t panel_floats = kiln_paired_packed_count(gemm->depth, panel);
  const size_t depth = part.end - part.begin;
  const bool mixed =
      micro->scale_rows(a.data, a.row_stride, height, depth, gemm->balance + part.begin, scratch);

  const size_t strips = strip_count(height);
  kiln_paired_strips job = {
      .strips = {.depth = depth, .prefetch_step = kiln_div_up(panel * sizeof(float), strips)}};
  const float *first = gemm->b + columns.begin / panel * panel_floats, *start = first;
  for (size_t n = columns.begin; n < columns.end; n += panel, start += panel_floats) {
    const kiln_paired_head *heads = (const kiln_paired_head *)start;
    job.strips.columns = KILN_MIN(panel, columns.end - n);
    const size_t width = job.strips.columns > kernels->lanes ? panel : kernels->lanes;
    job.strips.b = (const float *)(heads + blocks) + part.begin * width;
    job.head = heads + block;
    job.rows = scratch;
    job.ordinary = job.head->ordinary;

    /* After the last panel comes whatever lies behind it, which the next tile tends to need. */
    const bool more = n + panel < columns.end, again = !more && block + 1 < blocks;
    const size_t next_block = more ? block : again ? block + 1 : 0;
    const uintptr_t next = (uintptr_t)(again ? first : start + panel_floats);
    job.next_head = next + next_block * sizeof *heads;
    job.strips.prefetch = next + blocks * sizeof *heads + next_block * step * panel * sizeof(float);

    const kiln_output column = job.strips.output = kiln_output_at(output, 0, n);
    if (mixed && !job.ordinary)
      multiply_mixed_rows(micro, &job, height);
    else
      multiply_rows(micro, &job, height);
    kiln_output_activate(kernels, &column, height, job.strips.columns);
  }
}
