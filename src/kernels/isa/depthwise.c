/* Depthwise convolution: a vector of channels by a run of pixels, in registers. */
#include "kernels/isa/conv.h"

enum {
  RUN = 7, /* divides the widths of most networks' feature maps */
  MAX_FIXED_KERNEL = 7,
};

/* Which loop serves the window's width. With a `kernel` of 0 nothing is fixed. */
typedef struct form {
  size_t kernel, stride;
  bool inside; /* the whole run and its taps lie within the line */
} form;

typedef struct run {
  size_t first, pixels; /* of the output line */
  size_t channel, lanes;
} run;

/* Each pixel of the line is loaded once, for all the sums that it belongs to. */
KILN_INLINE void add_line_fixed(kiln_vf *sums, form f, const float *source, size_t pitch, size_t x,
                                size_t line_width, size_t lanes, const float *weights,
                                size_t weight_pitch) {
  kiln_vf taps[MAX_FIXED_KERNEL];
  KILN_UNROLLED
  for (size_t t = 0; t < f.kernel; t++) taps[t] = kiln_vf_load(weights + t * weight_pitch);
  size_t offset = x * pitch;
  KILN_UNROLLED
  for (size_t i = 0; i < (RUN - 1) * f.stride + f.kernel; i++, offset += pitch) {
    if (!f.inside && x + i >= line_width) continue;
    const kiln_vf pixel = kiln_load_lanes(source + offset, lanes);
    KILN_UNROLLED
    for (size_t t = 0; t < f.kernel; t++)
      if (i >= t && (i - t) % f.stride == 0 && (i - t) / f.stride < RUN)
        sums[(i - t) / f.stride] = kiln_vf_fma(pixel, taps[t], sums[(i - t) / f.stride]);
  }
}

KILN_INLINE void add_line_general(kiln_vf *sums, const kiln_window_axis *width, const float *source,
                                  size_t pitch, run r, const float *weights, size_t weight_pitch) {
  for (size_t t = 0; t < width->kernel; t++) {
    const kiln_vf tap = kiln_vf_load(weights + t * weight_pitch);
    KILN_UNROLLED
    for (size_t i = 0; i < RUN; i++) {
      const size_t x = kiln_window_source(width, r.first + i, t);
      if (x < width->input)
        sums[i] = kiln_vf_fma(kiln_load_lanes(source + x * pitch, r.lanes), tap, sums[i]);
    }
  }
}

/* What all runs of an output line share. */
typedef struct line_job {
  const kiln_patches *input;
  kiln_line line;
  kiln_range taps_z, taps_y;
  const float *weights;
  const kiln_output *output;
} line_job;

KILN_INLINE void convolve_vector(const line_job *job, form f, run r) {
  const kiln_patches *input = job->input;
  const kiln_window *window = input->window;
  const kiln_window_axis *width = &window->width;
  const size_t panel = r.channel / KILN_PANEL_COLUMNS * KILN_PANEL_COLUMNS;
  const size_t weight_pitch =
      kiln_round_up(KILN_MIN(input->channels - panel, KILN_PANEL_COLUMNS), KILN_LANES);
  const float *column = job->weights + panel * kiln_window_tap_count(window) + (r.channel - panel);
  const size_t line_stride = window->height.dilation * width->input * input->pitch;

  kiln_vf sums[RUN];
  KILN_UNROLLED
  for (size_t i = 0; i < RUN; i++) sums[i] = kiln_vf_zero();
  for (size_t z = job->taps_z.begin; z < job->taps_z.end; z++) {
    const float *top = kiln_line_source(input, job->line, z, job->taps_y.begin) + r.channel;
    for (size_t y = job->taps_y.begin; y < job->taps_y.end; y++) {
      const float *source = top + (y - job->taps_y.begin) * line_stride;
      const float *weights =
          column + (z * window->height.kernel + y) * width->kernel * weight_pitch;
      if (f.kernel)
        add_line_fixed(sums, f, source, input->pitch, kiln_window_source(width, r.first, 0),
                       width->input, r.lanes, weights, weight_pitch);
      else
        add_line_general(sums, width, source, input->pitch, r, weights, weight_pitch);
    }
  }
  kiln_sums_finish((kiln_sums){sums, RUN, 1, f.inside ? RUN : r.pixels, r.lanes}, job->output,
                   r.first, r.channel);
}

static void convolve_general(const line_job *job, run r) { convolve_vector(job, (form){0}, r); }

KILN_INLINE void convolve_line(const line_job *job, size_t kernel, size_t stride) {
  const kiln_window_axis *width = &job->input->window->width;
  const size_t channels = job->input->channels, whole = channels / KILN_LANES * KILN_LANES;
  for (size_t first = 0; first < width->output; first += RUN) {
    run r = {first, KILN_MIN(width->output - first, RUN), 0, KILN_LANES};
    const bool inside =
        r.pixels == RUN && kiln_window_source(width, first, 0) < width->input &&
        kiln_window_source(width, first + RUN - 1, width->kernel - 1) < width->input;
    if (inside)
      for (; r.channel < whole; r.channel += KILN_LANES)
        convolve_vector(job, (form){kernel, stride, true}, r);
    else
      for (; r.channel < whole; r.channel += KILN_LANES)
        convolve_vector(job, (form){kernel, stride, false}, r);
    r.lanes = channels - whole;
    if (r.lanes) convolve_general(job, r);
  }
}

void KILN_ISA(kiln_depthwise)(const kiln_patches *input, size_t line, const float *weights,
                              const kiln_output *output) {
  const kiln_window *window = input->window;
  line_job job = {input, kiln_line_at(window, line), .weights = weights, .output = output};
  job.taps_z = kiln_window_taps(&window->depth, job.line.z);
  job.taps_y = kiln_window_taps(&window->height, job.line.y);
  if (job.taps_y.begin == job.taps_y.end) job.taps_z.end = job.taps_z.begin;

  const size_t kernel = window->width.dilation == 1 ? window->width.kernel : 0;
  const size_t stride = window->width.stride;
  if (kernel == 3 && stride == 1)
    convolve_line(&job, 3, 1);
  else if (kernel == 3 && stride == 2)
    convolve_line(&job, 3, 2);
  else if (kernel == 5 && stride == 1)
    convolve_line(&job, 5, 1);
  else if (kernel == 5 && stride == 2)
    convolve_line(&job, 5, 2);
  else if (kernel == 7 && stride == 1)
    convolve_line(&job, 7, 1);
  else
    convolve_line(&job, 0, 0);
}
