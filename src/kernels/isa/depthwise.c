/* Depthwise convolution: a vector of channels by a run of pixels, in registers.
 *
 * Groups of a few channels are as many rounds of it. After each round, every sum moves down a lane
 * within its group, so that it meets each of the group's inputs in turn. */
#include "kernels/isa/conv.h"

enum {
  RUN = 7, /* divides the widths of most networks' feature maps */
  MAX_FIXED_KERNEL = 7,
};

/* Which loop serves the window's width. With a `kernel` of 0 nothing is fixed. */
typedef struct form {
  size_t kernel, stride;
  bool grouped; /* there may be more than one round */
  bool inside;  /* the whole run and its taps lie within the line */
} form;

/* The lines of the window that fall inside the input, for one line of the output. Kernels take it
 * by value, so that their stores cannot be thought to change it. */
typedef struct line_job {
  kiln_window_axis width;
  const float *source; /* the first of those lines */
  size_t pitch, channels;
  size_t planes, lines, plane_stride, line_stride;
  const float *weights;
  size_t taps, first_tap, plane_taps;
  size_t rounds;
  const int32_t *rotation;
  kiln_output output;
} line_job;

typedef struct run {
  size_t first, pixels; /* of the output line */
  size_t channel, lanes;
} run;

/* Each pixel of the line is loaded once, for all the sums that it belongs to. */
KILN_INLINE void add_line_fixed(kiln_vf *sums, const line_job *job, form f, run r,
                                const float *source, const float *weights, size_t weight_pitch) {
  kiln_vf taps[MAX_FIXED_KERNEL];
  KILN_UNROLLED
  for (size_t t = 0; t < f.kernel; t++) taps[t] = kiln_vf_load(weights + t * weight_pitch);
  const size_t x = r.first * f.stride - job->width.pad_begin;
  size_t offset = x * job->pitch;
  KILN_UNROLLED
  for (size_t i = 0; i < (RUN - 1) * f.stride + f.kernel; i++, offset += job->pitch) {
    if (!f.inside && x + i >= job->width.input) continue;
    const kiln_vf pixel = kiln_vf_load(source + offset);
    KILN_UNROLLED
    for (size_t t = 0; t < f.kernel; t++)
      if (i >= t && (i - t) % f.stride == 0 && (i - t) / f.stride < RUN)
        sums[(i - t) / f.stride] = kiln_vf_fma(pixel, taps[t], sums[(i - t) / f.stride]);
  }
}

KILN_INLINE void add_line_general(kiln_vf *sums, const line_job *job, run r, const float *source,
                                  const float *weights, size_t weight_pitch) {
  for (size_t t = 0; t < job->width.kernel; t++) {
    const kiln_vf tap = kiln_vf_load(weights + t * weight_pitch);
    KILN_UNROLLED
    for (size_t i = 0; i < RUN; i++) {
      const size_t x = kiln_window_source(&job->width, r.first + i, t);
      if (x < job->width.input)
        sums[i] = kiln_vf_fma(kiln_load_lanes(source + x * job->pitch, r.lanes), tap, sums[i]);
    }
  }
}

KILN_INLINE void convolve_vector(const line_job *job, form f, run r) {
  const size_t panel = r.channel / KILN_PANEL_COLUMNS * KILN_PANEL_COLUMNS;
  const size_t weight_pitch =
      f.kernel ? KILN_PANEL_COLUMNS
               : kiln_round_up(KILN_MIN(job->channels - panel, KILN_PANEL_COLUMNS), KILN_LANES);
  const float *column = job->weights + panel * job->taps * job->rounds + (r.channel - panel);
  const size_t kernel = f.kernel ? f.kernel : job->width.kernel;

  kiln_vf sums[RUN];
  KILN_UNROLLED
  for (size_t i = 0; i < RUN; i++) sums[i] = kiln_vf_zero();
  for (size_t round = 0; round < (f.grouped ? job->rounds : 1); round++) {
    KILN_UNROLLED
    for (size_t i = 0; i < RUN; i++)
      if (round) sums[i] = kiln_vf_shuffle(sums[i], job->rotation);
    for (size_t z = 0; z < (f.kernel ? 1 : job->planes); z++)
      for (size_t y = 0; y < job->lines; y++) {
        const float *source =
            job->source + z * job->plane_stride + y * job->line_stride + r.channel;
        const size_t tap = round * job->taps + job->first_tap + z * job->plane_taps + y * kernel;
        if (f.kernel)
          add_line_fixed(sums, job, f, r, source, column + tap * weight_pitch, weight_pitch);
        else
          add_line_general(sums, job, r, source, column + tap * weight_pitch, weight_pitch);
      }
  }
  kiln_sums_finish((kiln_sums){sums, RUN, 1, f.inside ? RUN : r.pixels, r.lanes}, &job->output,
                   r.first, r.channel);
}

static void convolve_general(line_job job, size_t first_channel) {
  for (size_t first = 0; first < job.width.output; first += RUN) {
    run r = {first, KILN_MIN(job.width.output - first, RUN), first_channel, KILN_LANES};
    for (; r.channel + KILN_LANES <= job.channels; r.channel += KILN_LANES)
      convolve_vector(&job, (form){.grouped = true}, r);
    r.lanes = job.channels % KILN_LANES;
    if (r.lanes) convolve_vector(&job, (form){.grouped = true}, r);
  }
}

/* Takes the channels that fill whole panels of the weights, and returns how many those are. */
KILN_INLINE size_t convolve_fixed(line_job job, size_t kernel, size_t stride, bool grouped) {
  const kiln_window_axis *width = &job.width;
  const size_t whole = job.channels / KILN_PANEL_COLUMNS * KILN_PANEL_COLUMNS;
  for (size_t first = 0; first < width->output; first += RUN) {
    run r = {first, KILN_MIN(width->output - first, RUN), 0, KILN_LANES};
    const bool inside = r.pixels == RUN && kiln_window_source(width, first, 0) < width->input &&
                        kiln_window_source(width, first + RUN - 1, kernel - 1) < width->input;
    if (inside)
      for (; r.channel < whole; r.channel += KILN_LANES)
        convolve_vector(&job, (form){kernel, stride, grouped, true}, r);
    else
      for (; r.channel < whole; r.channel += KILN_LANES)
        convolve_vector(&job, (form){kernel, stride, grouped, false}, r);
  }
  return whole;
}

static size_t convolve_common_forms(const line_job *job) {
  const size_t kernel = job->width.kernel, stride = job->width.stride;
  if (job->width.dilation != 1 || job->planes != 1 || stride > 2) return 0;
  if (job->rounds > 1) {
    if (kernel != 3) return 0;
    return stride == 1 ? convolve_fixed(*job, 3, 1, true) : convolve_fixed(*job, 3, 2, true);
  }
  if (kernel == 3)
    return stride == 1 ? convolve_fixed(*job, 3, 1, false) : convolve_fixed(*job, 3, 2, false);
  if (kernel == 5)
    return stride == 1 ? convolve_fixed(*job, 5, 1, false) : convolve_fixed(*job, 5, 2, false);
  return kernel == 7 && stride == 1 ? convolve_fixed(*job, 7, 1, false) : 0;
}

void KILN_ISA(kiln_depthwise)(const kiln_patches *input, size_t group_size, size_t line,
                              const float *weights, const kiln_output *output) {
  const kiln_window *window = input->window;
  const kiln_line at = kiln_line_at(window, line);
  const kiln_range z = kiln_window_taps(&window->depth, at.z);
  const kiln_range y = kiln_window_taps(&window->height, at.y);
  const size_t line_floats = window->width.input * input->pitch;
  const size_t plane_taps = window->height.kernel * window->width.kernel;
  int32_t rotation[KILN_LANES];
  for (size_t i = 0; i < KILN_LANES; i++)
    rotation[i] = (int32_t)((i & ~(group_size - 1)) | ((i + 1) & (group_size - 1)));
  const line_job job = {
      .width = window->width,
      .source = kiln_line_source(input, at, z.begin, y.begin),
      .pitch = input->pitch,
      .channels = input->channels,
      .planes = z.end - z.begin,
      .lines = y.end - y.begin,
      .plane_stride = window->depth.dilation * window->height.input * line_floats,
      .line_stride = window->height.dilation * line_floats,
      .weights = weights,
      .taps = kiln_window_tap_count(window),
      .first_tap = z.begin * plane_taps + y.begin * window->width.kernel,
      .plane_taps = plane_taps,
      .rounds = group_size,
      .rotation = rotation,
      .output = *output,
  };

  const size_t done = convolve_common_forms(&job);
  if (done < job.channels) convolve_general(job, done);
}
