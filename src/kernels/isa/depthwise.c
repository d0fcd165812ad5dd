/* Depthwise convolution, a vector of channels at a time. Kernels go down a band of lines, so that
 * each line finds in L1 what it shares with the one above. */
#include <math.h>

#include "kernels/isa/conv.h"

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

/* The weights of one vector of channels: a row per round and tap, `*pitch` floats apart. */
KILN_INLINE const float *weights_of(const band *job, size_t channel, size_t *pitch) {
  const size_t panel = channel / KILN_PANEL_COLUMNS * KILN_PANEL_COLUMNS;
  *pitch = kiln_round_up(KILN_MIN(job->channels - panel, KILN_PANEL_COLUMNS), KILN_LANES);
  return job->weights + panel * job->taps * job->rounds + (channel - panel);
}

/* ---- Common windows slide along a line, with their weights in registers ---- */

enum { MAX_SLIDING_KERNEL = 7 };

typedef struct slider {
  size_t kernel, stride;
  size_t channel, lanes;
  const kiln_vf *taps;
} slider;

/* Adds column `x` of the input to each sum whose window covers it. It is column `tap` of the window
 * of the newest sum, which comes first. */
KILN_INLINE void add_column(kiln_vf *sums, const band *job, slider s, line_taps window,
                            bool all_lines, size_t x, size_t tap) {
  const size_t top = all_lines ? 0 : window.first_tap / s.kernel;
  KILN_UNROLLED
  for (size_t y = 0; y < s.kernel; y++) {
    if (!all_lines && y - top >= window.lines) continue;
    const kiln_vf pixel = kiln_load_lanes(
        window.source + (y - top) * job->line_stride + x * job->pitch + s.channel, s.lanes);
    KILN_UNROLLED
    for (size_t i = 0; i < kiln_div_up(s.kernel - tap, s.stride); i++)
      sums[i] = kiln_vf_fma(pixel, s.taps[y * s.kernel + i * s.stride + tap], sums[i]);
  }
}

KILN_INLINE void slide_line(const band *job, slider s, size_t line, bool all_lines) {
  const line_taps window = job->lines[line];
  const kiln_output out = kiln_output_at(&job->output, line * job->width.output, s.channel);
  const bool clamps = out.activation.kind == KILN_ACTIVATION_CLAMP;
  const kiln_vf low = kiln_vf_splat(clamps ? out.activation.alpha : -INFINITY);
  const kiln_vf high = kiln_vf_splat(clamps ? out.activation.beta : INFINITY);
  const kiln_vf bias = out.bias ? kiln_load_lanes(out.bias, s.lanes) : kiln_vf_zero();
  const size_t oldest = (s.kernel - 1) / s.stride;
  kiln_vf sums[MAX_SLIDING_KERNEL];
  KILN_UNROLLED
  for (size_t i = 0; i <= oldest; i++) sums[i] = bias;

  /* Both places start left of their lines, and so wrap. */
  for (size_t at = -oldest, x = -job->width.pad_begin; at != job->width.output; at++) {
    KILN_UNROLLED
    for (size_t tap = 0; tap < s.stride; tap++, x++)
      if (x < job->width.input) add_column(sums, job, s, window, all_lines, x, tap);
    if (at < job->width.output) {
      kiln_vf sum = sums[oldest];
      if (out.residual)
        sum = kiln_vf_add(sum, kiln_load_lanes(out.residual + at * out.residual_pitch, s.lanes));
      kiln_store_lanes(out.data + at * out.pitch, kiln_vf_clamp(sum, low, high), s.lanes);
    }
    KILN_UNROLLED
    for (size_t i = oldest; i > 0; i--) sums[i] = sums[i - 1];
    sums[0] = bias;
  }
}

KILN_INLINE void slide_vector(const band *job, slider s) {
  size_t pitch;
  const float *weights = weights_of(job, s.channel, &pitch);
  kiln_vf taps[MAX_SLIDING_KERNEL * MAX_SLIDING_KERNEL];
  KILN_UNROLLED
  for (size_t y = 0; y < s.kernel; y++) {
    KILN_UNROLLED
    for (size_t t = y * s.kernel; t < (y + 1) * s.kernel; t++)
      taps[t] = y * s.kernel < job->taps ? kiln_vf_load(weights + t * pitch) : kiln_vf_zero();
  }
  s.taps = taps;
  for (size_t line = 0; line < job->line_count; line++) {
    if (job->lines[line].lines == s.kernel)
      slide_line(job, s, line, true);
    else
      slide_line(job, s, line, false);
  }
}

KILN_INLINE void slide(band job, size_t kernel, size_t stride) {
  size_t c = 0;
  for (; c + KILN_LANES <= job.channels; c += KILN_LANES)
    slide_vector(&job, (slider){kernel, stride, c, KILN_LANES});
  if (c < job.channels) slide_vector(&job, (slider){kernel, stride, c, job.channels % KILN_LANES});
}

/* ---- The others keep a run of sums in registers ----
 *
 * Groups of a few channels take as many rounds. After each round, every sum moves down a lane
 * within its group, so that it meets each of the group's inputs in turn. */

enum { MAX_RUN = 8, GROUP_KERNEL = 3 };

/* Which loop serves the window's width. With a `kernel` of 0 nothing is fixed. */
typedef struct form {
  size_t kernel, stride, run;
  bool inside; /* the whole run and its taps lie within the line */
} form;

typedef struct run {
  size_t first, pixels; /* of the output line */
  size_t channel, lanes;
} run;

/* Each pixel of the line is loaded once, for all the sums that it belongs to. */
KILN_INLINE void add_line_fixed(kiln_vf *sums, const band *job, form f, run r, const float *source,
                                const float *weights, size_t weight_pitch) {
  kiln_vf taps[GROUP_KERNEL];
  KILN_UNROLLED
  for (size_t t = 0; t < f.kernel; t++) taps[t] = kiln_vf_load(weights + t * weight_pitch);
  const size_t x = r.first * f.stride - job->width.pad_begin;
  size_t offset = x * job->pitch;
  KILN_UNROLLED
  for (size_t i = 0; i < (f.run - 1) * f.stride + f.kernel; i++, offset += job->pitch) {
    if (!f.inside && x + i >= job->width.input) continue;
    const kiln_vf pixel = kiln_load_lanes(source + offset, r.lanes);
    KILN_UNROLLED
    for (size_t t = 0; t < f.kernel; t++)
      if (i >= t && (i - t) % f.stride == 0 && (i - t) / f.stride < f.run)
        sums[(i - t) / f.stride] = kiln_vf_fma(pixel, taps[t], sums[(i - t) / f.stride]);
  }
}

KILN_INLINE void add_line_general(kiln_vf *sums, const band *job, form f, run r,
                                  const float *source, const float *weights, size_t weight_pitch) {
  for (size_t t = 0; t < job->width.kernel; t++) {
    const kiln_vf tap = kiln_vf_load(weights + t * weight_pitch);
    KILN_UNROLLED
    for (size_t i = 0; i < f.run; i++) {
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
  kiln_vf sums[MAX_RUN];
  KILN_UNROLLED
  for (size_t i = 0; i < f.run; i++) sums[i] = kiln_vf_zero();
  for (size_t round = 0; round < job->rounds; round++) {
    KILN_UNROLLED
    for (size_t i = 0; i < f.run; i++)
      if (round) sums[i] = kiln_vf_shuffle(sums[i], job->rotation);
    for (size_t z = 0; z < (f.kernel ? 1 : window.planes); z++)
      for (size_t y = 0; y < window.lines; y++) {
        const float *source =
            window.source + z * job->plane_stride + y * job->line_stride + r.channel;
        const size_t tap = round * job->taps + window.first_tap + z * job->plane_taps + y * kernel;
        if (f.kernel)
          add_line_fixed(sums, job, f, r, source, weights + tap * weight_pitch, weight_pitch);
        else
          add_line_general(sums, job, f, r, source, weights + tap * weight_pitch, weight_pitch);
      }
  }
  kiln_sums_finish((kiln_sums){sums, f.run, 1, f.inside ? f.run : r.pixels, r.lanes}, &job->output,
                   line * job->width.output + r.first, r.channel);
}

KILN_INLINE void convolve_vector(const band *job, form f, run r) {
  size_t pitch;
  const float *weights = weights_of(job, r.channel, &pitch);
  for (size_t line = 0; line < job->line_count; line++)
    convolve_line(job, f, r, line, weights, pitch);
}

KILN_INLINE void convolve(band job, size_t kernel, size_t stride, size_t pixels) {
  const kiln_window_axis *width = &job.width;
  for (size_t first = 0; first < width->output; first += pixels) {
    run r = {first, KILN_MIN(width->output - first, pixels), 0, KILN_LANES};
    const bool inside = kernel && r.pixels == pixels &&
                        kiln_window_source(width, first, 0) < width->input &&
                        kiln_window_source(width, first + pixels - 1, kernel - 1) < width->input;
    for (; inside && r.channel + KILN_LANES <= job.channels; r.channel += KILN_LANES)
      convolve_vector(&job, (form){kernel, stride, pixels, true}, r);
    for (; r.channel + KILN_LANES <= job.channels; r.channel += KILN_LANES)
      convolve_vector(&job, (form){kernel, stride, pixels, false}, r);
    r.lanes = job.channels % KILN_LANES;
    if (r.lanes) convolve_vector(&job, (form){kernel, stride, pixels, false}, r);
  }
}

/* ---- The choice ---- */

typedef void band_kernel(const band *job);

#define SLIDE(kernel, stride) \
  static void slide_##kernel##_##stride(const band *job) { slide(*job, kernel, stride); }
SLIDE(3, 1)
SLIDE(3, 2)
SLIDE(5, 1)
SLIDE(5, 2)
SLIDE(7, 1)

#define RUNS(stride, pixels)                              \
  static void runs_##stride##_##pixels(const band *job) { \
    convolve(*job, GROUP_KERNEL, stride, pixels);         \
  }
RUNS(1, 4)
RUNS(1, 7)
RUNS(1, 8)
RUNS(2, 7)
RUNS(2, 8)

static void any_window(const band *job) { convolve(*job, 0, 0, 7); }

static band_kernel *choose_kernel(const kiln_window *window, size_t group_size) {
  const size_t kernel = window->width.kernel, stride = window->width.stride;
  const bool is_flat =
      window->depth.kernel == 1 && window->depth.pad_begin == 0 && window->depth.pad_end == 0;
  if (!is_flat || window->width.dilation != 1 || stride > 2) return any_window;
  if (group_size == 1 && window->height.kernel <= kernel) {
    if (kernel == 3) return stride == 1 ? slide_3_1 : slide_3_2;
    if (kernel == 5) return stride == 1 ? slide_5_1 : slide_5_2;
    if (kernel == 7 && stride == 1) return slide_7_1;
  }
  if (kernel != GROUP_KERNEL) return any_window;
  /* Most networks' images are a multiple of 7 or 8 wide. */
  const size_t width = window->width.output;
  const bool sevens = kiln_round_up(width, 7) < kiln_round_up(width, 8);
  if (stride == 2) return sevens ? runs_2_7 : runs_2_8;
  return width <= 4 ? runs_1_4 : sevens ? runs_1_7 : runs_1_8;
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
