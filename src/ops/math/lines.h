/* A dense tensor as lines along one axis, or along several neighbouring ones. Thread-safe. */
#ifndef KILN_OPS_MATH_LINES_H
#define KILN_OPS_MATH_LINES_H

#include "ops/step.h"

/* The shape [outer, length, inner], whose lines run along the middle. */
typedef struct kiln_lines {
  size_t outer, length, inner;
} kiln_lines;

/* `axis` is in [-rank, rank). */
static inline kiln_lines kiln_lines_along(const kiln_view *view, int64_t axis) {
  const int at = (int)(axis < 0 ? axis + view->rank : axis);
  return (kiln_lines){kiln_view_span(view, 0, at), (size_t)view->shape[at],
                      kiln_view_span(view, at + 1, view->rank)};
}

static inline size_t kiln_lines_count(kiln_lines lines) { return lines.outer * lines.inner; }

/* The index in the tensor of a line's element `i`. */
static inline size_t kiln_line_element(kiln_lines lines, size_t line, size_t i) {
  return (line / lines.inner * lines.length + i) * lines.inner + line % lines.inner;
}

/* Where `inner` is above 1, tiles take strips: neighbouring lines, as the columns of a matrix
 * whose pitch is `inner`. */
enum { KILN_STRIP_LINES = 256 };

typedef struct kiln_strip {
  size_t first_line, first_element, width;
} kiln_strip;

static inline size_t kiln_strip_count(kiln_lines lines) {
  return lines.outer * kiln_div_up(lines.inner, KILN_STRIP_LINES);
}

static inline kiln_strip kiln_strip_at(kiln_lines lines, size_t index) {
  const size_t across = kiln_div_up(lines.inner, KILN_STRIP_LINES);
  const size_t outer = index / across, column = index % across * KILN_STRIP_LINES;
  return (kiln_strip){outer * lines.inner + column, outer * lines.length * lines.inner + column,
                      KILN_MIN(lines.inner - column, KILN_STRIP_LINES)};
}

/* The next strip of a tile's `share`, which it shortens. If `inner` is 1 that is a run of rows,
 * few enough to stay in the cache. */
static inline kiln_strip kiln_take_strip(kiln_lines lines, kiln_range *share) {
  kiln_strip strip = kiln_strip_at(lines, share->begin);
  if (lines.inner == 1) {
    const size_t most = KILN_MIN(kiln_div_up(8192, KILN_MAX(lines.length, 1)), KILN_STRIP_LINES);
    strip.width = KILN_MIN(share->end - share->begin, most);
  }
  share->begin += lines.inner == 1 ? strip.width : 1;
  return strip;
}

/* A phase whose tiles share out the lines if `inner` is 1, and otherwise the strips. */
static inline kiln_phase kiln_lines_phase(const kiln_planning *planning, kiln_lines lines,
                                          double element_ns,
                                          kiln_status *(*run)(const kiln_tile *)) {
  const double elements = (double)kiln_lines_count(lines) * (double)lines.length;
  return (kiln_phase){run,
                      kiln_tile_count(planning, kiln_strip_count(lines), elements * element_ns)};
}

/* A tile's share of the float32 input 0 and output 0, where `inner` is 1. */
typedef struct kiln_rows {
  size_t first, count;
  const float *x;
  size_t x_pitch;
  float *y;
  size_t y_pitch;
} kiln_rows;

static inline kiln_rows kiln_tile_rows(const kiln_tile *tile, kiln_lines lines) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const bool last_axis = kiln_view_columns(x) == lines.length;
  const size_t x_pitch = last_axis ? x->pitch : lines.length,
               y_pitch = last_axis ? y->pitch : lines.length;
  const kiln_range share = kiln_tile_range(tile, lines.outer);
  return (kiln_rows){share.begin,
                     share.end - share.begin,
                     (const float *)x->data + share.begin * x_pitch,
                     x_pitch,
                     (float *)y->data + share.begin * y_pitch,
                     y_pitch};
}

/* For a step on kiln_tile_rows: it may run in place, and with pitches if rows are the last axis. */
static inline void kiln_allow_row_layouts(const kiln_planning *planning, kiln_lines lines,
                                          kiln_step *step) {
  step->in_place_inputs = KILN_INPUT(0);
  if (kiln_view_columns(&planning->call.in[0]) != lines.length) return;
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = planning->call.node->output_count == 1;
}

#endif
