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

/* The lines of the window that fall inside the input, for one line of the output. */
typedef struct line_taps {
  const float *source; /* the first of them */
  size_t planes, lines, first_tap;
} line_taps;

/* A few lines of the output. Kernels take it by value, so that their stores cannot be thought to
 * change it. */
typedef struct band {
  kiln_window_axis width;
  const line_taps *lines;
  size_t line_count;
  size_t pitch, channels;
  size_t plane_stride, line_stride;
  const float *weights;
  size_t taps, plane_taps;
  size_t rounds;
  const int32_t *rotation;
  kiln_output output;
} band;

typedef struct run {
  size_t first, pixels; /* of the output line */
  size_t channel, lanes;
} run;

/* Each pixel of the line is loaded once, for all the sums that it belongs to. */
KILN_INLINE void add_line_fixed(kiln_vf *sums, const band *job, form f, run r, const float *source,
                                const float *weights, size_t weight_pitch) {
  kiln_vf taps[MAX_FIXED_KERNEL];
  KILN_UNROLLED
  for (size_t t = 0; t < f.kernel; t++) taps[t] = kiln_vf_load(weights + t * weight_pitch);
  const size_t x = r.first * f.stride - job->width.pad_begin;
  size_t offset = x * job->pitch;
  KILN_UNROLLED
  for (size_t i = 0; i < (RUN - 1) * f.stride + f.kernel; i++, offset += job->pitch) {
    if (!f.inside && x + i >= job->width.input) continue;
    const kiln_vf pixel = kiln_load_lanes(source + offset, r.lanes);
    KILN_UNROLLED
    for (size_t t = 0; t < f.kernel; t++)
      if (i >= t && (i - t) % f.stride == 0 && (i - t) / f.stride < RUN)
        sums[(i - t) / f.stride] = kiln_vf_fma(pixel, taps[t], sums[(i - t) / f.stride]);
  }
}

KILN_INLINE void add_line_general(kiln_vf *sums, const band *job, run r, const float *source,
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

KILN_INLINE void convolve_line(const band *job, form f, run r, size_t line, const float *weights,
                               size_t weight_pitch) {
  const line_taps window = job->lines[line];
  const size_t kernel = f.kernel ? f.kernel : job->width.kernel;
  kiln_vf sums[RUN];
  KILN_UNROLLED
  for (size_t i = 0; i < RUN; i++) sums[i] = kiln_vf_zero();
  for (size_t round = 0; round < (f.grouped ? job->rounds : 1); round++) {
    KILN_UNROLLED
    for (size_t i = 0; i < RUN; i++)
      if (round) sums[i] = kiln_vf_shuffle(sums[i], job->rotation);
    for (size_t z = 0; z < (f.kernel ? 1 : window.planes); z++)
      for (size_t y = 0; y < window.lines; y++) {
        const float *source =
            window.source + z * job->plane_stride + y * job->line_stride + r.channel;
        const size_t tap = round * job->taps + window.first_tap + z * job->plane_taps + y * kernel;
        if (f.kernel)
          add_line_fixed(sums, job, f, r, source, weights + tap * weight_pitch, weight_pitch);
        else
          add_line_general(sums, job, r, source, weights + tap * weight_pitch, weight_pitch);
      }
  }
  kiln_sums_finish((kiln_sums){sums, RUN, 1, f.inside ? RUN : r.pixels, r.lanes}, &job->output,
                   line * job->width.output + r.first, r.channel);
}

/* Going down the band, each line finds in L1 what it shares with the one above. */
KILN_INLINE void convolve_vector(const band *job, form f, run r) {
  const size_t panel = r.channel / KILN_PANEL_COLUMNS * KILN_PANEL_COLUMNS;
  const size_t weight_pitch =
      kiln_round_up(KILN_MIN(job->channels - panel, KILN_PANEL_COLUMNS), KILN_LANES);
  const float *weights = job->weights + panel * job->taps * job->rounds + (r.channel - panel);
  for (size_t line = 0; line < job->line_count; line++)
    convolve_line(job, f, r, line, weights, weight_pitch);
}

KILN_INLINE void convolve(band job, size_t kernel, size_t stride, bool grouped) {
  const kiln_window_axis *width = &job.width;
  for (size_t first = 0; first < width->output; first += RUN) {
    run r = {first, KILN_MIN(width->output - first, RUN), 0, KILN_LANES};
    const bool inside = kernel && r.pixels == RUN &&
                        kiln_window_source(width, first, 0) < width->input &&
                        kiln_window_source(width, first + RUN - 1, kernel - 1) < width->input;
    for (; inside && r.channel + KILN_LANES <= job.channels; r.channel += KILN_LANES)
      convolve_vector(&job, (form){kernel, stride, grouped, true}, r);
    for (; r.channel + KILN_LANES <= job.channels; r.channel += KILN_LANES)
      convolve_vector(&job, (form){kernel, stride, grouped, false}, r);
    r.lanes = job.channels % KILN_LANES;
    if (r.lanes) convolve_vector(&job, (form){kernel, stride, grouped, false}, r);
  }
}

/* As kernel, stride, and whether it is grouped. The last takes any window. */
#define EACH_FORM(X) \
  X(3, 1, 0) X(3, 2, 0) X(5, 1, 0) X(5, 2, 0) X(7, 1, 0) X(3, 1, 1) X(3, 2, 1) X(0, 0, 1)

#define DEFINE(kernel, stride, grouped)                                   \
  static void convolve_##kernel##_##stride##_##grouped(const band *job) { \
    convolve(*job, kernel, stride, grouped);                              \
  }
EACH_FORM(DEFINE)

typedef void band_kernel(const band *job);

static band_kernel *choose_kernel(const kiln_window *window, size_t group_size) {
  const kiln_window_axis *width = &window->width;
  const bool is_plain = width->dilation == 1 && window->depth.kernel == 1 &&
                        window->depth.pad_begin == 0 && window->depth.pad_end == 0;
#define CHOOSE(kernel_width, step, grouped)                                     \
  if (is_plain && width->kernel == (kernel_width) && width->stride == (step) && \
      (group_size > 1) == (grouped))                                            \
    return convolve_##kernel_width##_##step##_##grouped;
  EACH_FORM(CHOOSE)
  return convolve_0_0_1;
}

static line_taps taps_of(const kiln_patches *input, size_t line) {
  const kiln_window *window = input->window;
  const kiln_line at = kiln_line_at(window, line);
  const kiln_range z = kiln_window_taps(&window->depth, at.z);
  const kiln_range y = kiln_window_taps(&window->height, at.y);
  return (line_taps){kiln_line_source(input, at, z.begin, y.begin), z.end - z.begin,
                     y.end - y.begin,
                     (z.begin * window->height.kernel + y.begin) * window->width.kernel};
}

void KILN_ISA(kiln_depthwise)(const kiln_patches *input, size_t group_size, kiln_range lines,
                              const float *weights, const kiln_output *output) {
  const kiln_window *window = input->window;
  const size_t line_floats = window->width.input * input->pitch;
  int32_t rotation[KILN_LANES];
  for (size_t i = 0; i < KILN_LANES; i++)
    rotation[i] = (int32_t)((i & ~(group_size - 1)) | ((i + 1) & (group_size - 1)));
  line_taps taps[KILN_DEPTHWISE_LINES];
  for (size_t line = lines.begin; line < lines.end; line++)
    taps[line - lines.begin] = taps_of(input, line);
  const band job = {
      .width = window->width,
      .lines = taps,
      .line_count = lines.end - lines.begin,
      .pitch = input->pitch,
      .channels = input->channels,
      .plane_stride = window->depth.dilation * window->height.input * line_floats,
      .line_stride = window->height.dilation * line_floats,
      .weights = weights,
      .taps = kiln_window_tap_count(window),
      .plane_taps = window->height.kernel * window->width.kernel,
      .rounds = group_size,
      .rotation = rotation,
      .output = *output,
  };
  choose_kernel(window, group_size)(&job);
}
