#include "kernels/conv.h"

/* Whether `tap` may fall inside the input for any output from `first` to `last`. */
static bool reaches_input(const kiln_window_axis *axis, size_t first, size_t last, size_t tap) {
  const size_t reach = tap * axis->dilation;
  return last * axis->stride + reach >= axis->pad_begin &&
         first * axis->stride + reach < axis->pad_begin + axis->input;
}

static bool is_live(const kiln_window *window, kiln_range rows, size_t tap) {
  const kiln_window_axis *height = &window->height, *width = &window->width;
  const size_t first = rows.begin / width->output, last = (rows.end - 1) / width->output;
  const bool one_plane = first / height->output == last / height->output;
  return reaches_input(width, 0, width->output - 1, tap % width->kernel) &&
         reaches_input(height, one_plane ? first % height->output : 0,
                       one_plane ? last % height->output : height->output - 1,
                       tap / width->kernel % height->kernel);
}

kiln_range kiln_patches_trim(const kiln_patches *patches, kiln_range rows, kiln_range columns) {
  const kiln_window *window = patches->window;
  if (window->height.dilation == 1 && window->width.dilation == 1) return columns;
  const size_t channels = patches->channels;
  while (columns.begin < columns.end && !is_live(window, rows, columns.begin / channels))
    columns.begin = KILN_MIN((columns.begin / channels + 1) * channels, columns.end);
  while (columns.begin < columns.end && !is_live(window, rows, (columns.end - 1) / channels))
    columns.end = (columns.end - 1) / channels * channels;
  return columns;
}
