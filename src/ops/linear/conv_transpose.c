/* ConvTranspose: a product gives what input pixels send through a line of taps, and that is added
 * to a block of the output while both are in cache. */
#include <string.h>

#include "base/cpu.h"
#include "kernels/conv.h"
#include "ops/batch.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/registry.h"
#include "ops/window.h"

static kiln_status *conv_transpose_infer(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[0]->shape, *w = &infer->in[1]->shape;
  kiln_shape *out = &infer->out[0].shape;
  KILN_TRY(kiln_linear_infer_type(infer, false));
  KILN_TRY(kiln_transposed_window_infer(infer, x, w, out));

  const int axis = kiln_channel_axis(infer->node, x->rank);
  const int64_t groups = kiln_attr_int(infer->node, "group", 1);
  if (groups < 1 || (kiln_dim_known(w->dims[0]) && w->dims[0].value % groups))
    return kiln_invalid("'group' is %lld, which does not divide the %s input channels",
                        (long long)groups, kiln_dim_label(w->dims[0]).text);
  if (kiln_dim_conflict(x->dims[axis], w->dims[0]))
    return kiln_invalid("the input has %s channels, expected %s",
                        kiln_dim_label(x->dims[axis]).text, kiln_dim_label(w->dims[0]).text);
  out->dims[axis] = kiln_dim_mul(infer->symbols, w->dims[1], kiln_dim_of(groups));
  return kiln_epilogue_infer(infer, out->dims[axis]);
}

/* The window's `output` sizes are the node's input, and its `input` sizes the node's output. */
typedef struct transposed {
  kiln_window window;
  size_t groups, channels, columns; /* input and output channels, per group */
} transposed;

static transposed transposed_of(const kiln_call *call) {
  const kiln_view *weights = &call->in[1];
  const size_t groups = (size_t)kiln_attr_int(call->node, "group", 1);
  return (transposed){kiln_transposed_window_of(call, weights), groups,
                      (size_t)weights->shape[0] / groups, (size_t)weights->shape[1]};
}

/* Adds into `sums` all that one image sends to one output channel. */
static void scatter_channel(const kiln_call *call, const transposed *t, size_t image,
                            size_t channel, double *sums) {
  const kiln_view *x = &call->in[0], *weights = &call->in[1];
  const kiln_image_strides in = kiln_image_strides_of(call->node, x);
  const size_t taps = kiln_window_tap_count(&t->window), first = channel / t->columns * t->channels;
  for (size_t pixel = 0; pixel < kiln_window_outputs(&t->window); pixel++)
    for (size_t tap = 0; tap < taps; tap++) {
      size_t target;
      if (!kiln_window_locate(&t->window, pixel, tap, &target)) continue;
      for (size_t c = first; c < first + t->channels; c++)
        sums[target] += kiln_load_real(x->type, x->data, kiln_image_index(in, image, c, pixel)) *
                        kiln_load_real(x->type, weights->data,
                                       (c * t->columns + channel % t->columns) * taps + tap);
    }
}

static kiln_status *conv_transpose_reference(const kiln_call *call) {
  const transposed t = transposed_of(call);
  const kiln_image_strides out = kiln_image_strides_of(call->node, &call->out[0]);
  const size_t pixels = kiln_window_inputs(&t.window), bytes = pixels * sizeof(double);
  double *sums = kiln_alloc(call->allocator, bytes);
  if (!sums) return kiln_out_of_memory();
  for (size_t image = 0; image < t.window.batch; image++)
    for (size_t channel = 0; channel < t.groups * t.columns; channel++) {
      memset(sums, 0, bytes);
      if (t.channels) scatter_channel(call, &t, image, channel, sums);
      for (size_t pixel = 0; pixel < pixels; pixel++)
        kiln_epilogue_store(call, kiln_fused_activation(call->node),
                            kiln_image_index(out, image, channel, pixel), channel, sums[pixel]);
    }
  kiln_free(call->allocator, sums, bytes);
  return NULL;
}

enum {
  SLICE_COLUMNS = 512, /* of a matrix, unless the filter's width alone makes more */
  BLOCK_ROWS = 8 * KILN_GEMM_STRIP,
};

/* A slice is some of a group's output channels. It has a packed matrix for each line of the filter,
 * whose columns are [tap][channel]. A cell is a slice of a band of output lines, or of a part of
 * one line. */
typedef struct transposed_params {
  transposed shape;
  kiln_activation activation;
  size_t slice_channels, slices; /* the second per group */
  size_t filter_lines, matrix_floats;
  size_t band_lines, bands, line_parts;
  bool slices_outermost; /* as the weights are too large to stay in cache together */
  const float *packed;   /* or NULL, if that is done into the workspace */
} transposed_params;

static kiln_range channels_of(const transposed_params *p, size_t slice) {
  const size_t first = slice % p->slices * p->slice_channels;
  return (kiln_range){first, KILN_MIN(first + p->slice_channels, p->shape.columns)};
}

static size_t matrix_count(const transposed_params *p) {
  return p->shape.groups * p->slices * p->filter_lines;
}

static size_t cell_count(const transposed_params *p) {
  return p->shape.groups * p->slices * p->bands * p->line_parts;
}

static size_t line_count(const kiln_window *window) {
  return window->batch * window->depth.input * window->height.input;
}

/* ---- Packing ---- */

typedef struct packing {
  const kiln_kernels *kernels;
  const transposed_params *p;
  const float *weights;
} packing;

static void pack_matrix(const void *argument, size_t matrix, void *packed) {
  const packing *job = argument;
  const transposed *t = &job->p->shape;
  const size_t slice = matrix / job->p->filter_lines, length = t->window.width.kernel;
  const size_t taps = kiln_window_tap_count(&t->window), panel = job->kernels->gemm->panel_columns;
  const kiln_range channels = channels_of(job->p, slice);
  const size_t count = channels.end - channels.begin, columns = length * count;
  const float *from = job->weights + matrix % job->p->filter_lines * length +
                      (slice / job->p->slices * t->channels * t->columns + channels.begin) * taps;
  float *to = (float *)packed + matrix * job->p->matrix_floats;
  for (size_t first = 0; first < columns; first += panel) {
    const size_t width = kiln_round_up(KILN_MIN(panel, columns - first), job->kernels->lanes);
    for (size_t k = 0; k < t->channels; k++) {
      const float *row = from + k * t->columns * taps;
      for (size_t i = 0, tap = first / count, n = first % count; i < width; i++) {
        *to++ = tap < length ? row[n * taps + tap] : 0;
        if (++n == count) n = 0, tap++;
      }
    }
  }
}

static kiln_status *pack_tile(const kiln_tile *tile) {
  const packing job = {tile->kernels, tile->params, tile->call->in[1].data};
  const kiln_range matrices = kiln_tile_range(tile, matrix_count(job.p));
  for (size_t i = matrices.begin; i < matrices.end; i++) pack_matrix(&job, i, tile->workspace);
  return NULL;
}

/* ---- Running ---- */

typedef struct cell {
  size_t slice;
  kiln_range lines, targets; /* the second along each line */
  size_t channels;
  kiln_output output; /* at the slice's channels */
} cell;

/* The senders on one axis that may reach `targets` through `taps`. */
static kiln_range senders_of(const kiln_window_axis *axis, kiln_range targets, kiln_range taps) {
  const size_t low = targets.begin + axis->pad_begin, high = targets.end + axis->pad_begin;
  const size_t near = taps.begin * axis->dilation, far = (taps.end - 1) * axis->dilation;
  const size_t end = KILN_MIN(kiln_div_up(high - KILN_MIN(near, high), axis->stride), axis->output);
  return (kiln_range){KILN_MIN(kiln_div_up(low - KILN_MIN(far, low), axis->stride), end), end};
}

/* The range of input lines that holds all which reach `lines` through a line of the filter. */
static kiln_range sending_lines(const kiln_window *w, kiln_range lines, size_t tap_z,
                                size_t tap_y) {
  kiln_range found = {0};
  for (size_t line = lines.begin, count; line < lines.end; line += count) {
    const size_t plane = line / w->height.input, y = line % w->height.input;
    const size_t z = plane % w->depth.input;
    count = KILN_MIN(w->height.input - y, lines.end - line);
    const kiln_range zs =
        senders_of(&w->depth, (kiln_range){z, z + 1}, (kiln_range){tap_z, tap_z + 1});
    const kiln_range ys =
        senders_of(&w->height, (kiln_range){y, y + count}, (kiln_range){tap_y, tap_y + 1});
    if (zs.begin == zs.end || ys.begin == ys.end) continue;
    const size_t first = (plane / w->depth.input * w->depth.output + zs.begin) * w->height.output;
    found = (kiln_range){found.end ? found.begin : first + ys.begin, first + ys.end};
  }
  return found;
}

/* Adds what `pixels` of the input have sent through a line of the filter, which is in scratch. */
static void deliver(const kiln_tile *tile, const cell *c, kiln_range pixels, size_t tap_z,
                    size_t tap_y) {
  const kiln_window *w = &((const transposed_params *)tile->params)->shape.window;
  const float *sent = tile->scratch;
  for (size_t pixel = pixels.begin, count; pixel < pixels.end;
       pixel += count, sent += count * w->width.kernel * c->channels) {
    const size_t line = pixel / w->width.output, x = pixel % w->width.output;
    const size_t plane = line / w->height.output;
    const size_t z = kiln_window_source(&w->depth, plane % w->depth.output, tap_z);
    const size_t y = kiln_window_source(&w->height, line % w->height.output, tap_y);
    count = KILN_MIN(w->width.output - x, pixels.end - pixel);
    if (z >= w->depth.input || y >= w->height.input) continue;
    const size_t target = (plane / w->depth.output * w->depth.input + z) * w->height.input + y;
    const kiln_output output = kiln_output_at(&c->output, target * w->width.input, 0);
    tile->kernels->conv->collect(&w->width, sent, c->channels, (kiln_range){x, x + count},
                                 c->targets, &output);
  }
}

static void send(const kiln_tile *tile, const cell *c, size_t filter_line) {
  const transposed_params *p = tile->params;
  const kiln_window *w = &p->shape.window;
  const kiln_view *x = &tile->call->in[0];
  const size_t tap_z = filter_line / w->height.kernel, tap_y = filter_line % w->height.kernel;
  const kiln_range lines = sending_lines(w, c->lines, tap_z, tap_y);
  if (lines.begin == lines.end) return;
  const kiln_range along = senders_of(&w->width, c->targets, (kiln_range){0, w->width.kernel});
  const size_t first = lines.begin * w->width.output + along.begin;
  const size_t count = (lines.end - 1) * w->width.output + along.end - first;
  const size_t blocks = kiln_div_up(count, BLOCK_ROWS), columns = w->width.kernel * c->channels;
  const float *packed = p->packed ? p->packed : tile->workspace;
  for (size_t block = 0; block < blocks; block++) {
    const kiln_range part = kiln_split(count, blocks, block);
    const kiln_gemm gemm = {
        .depth = p->shape.channels,
        .a = (const float *)x->data + (first + part.begin) * x->pitch +
             c->slice / p->slices * p->shape.channels,
        .a_pitch = x->pitch,
        .b = packed + (c->slice * p->filter_lines + filter_line) * p->matrix_floats,
        .output = {tile->scratch, columns},
    };
    kiln_gemm_block(tile->kernels, &gemm, (kiln_range){0, part.end - part.begin},
                    (kiln_range){0, columns}, NULL);
    deliver(tile, c, (kiln_range){first + part.begin, first + part.end}, tap_z, tap_y);
  }
}

static cell cell_at(const transposed_params *p, const kiln_output *output, size_t index) {
  const kiln_window *w = &p->shape.window;
  const size_t places = p->bands * p->line_parts, slices = p->shape.groups * p->slices;
  const size_t place = p->slices_outermost ? index % places : index / slices;
  const size_t slice = p->slices_outermost ? index / places : index % slices;
  const size_t first = place / p->line_parts * p->band_lines;
  const kiln_range channels = channels_of(p, slice);
  return (cell){slice,
                {first, KILN_MIN(first + p->band_lines, line_count(w))},
                kiln_split(w->width.input, p->line_parts, place % p->line_parts),
                channels.end - channels.begin,
                kiln_output_at(output, 0, slice / p->slices * p->shape.columns + channels.begin)};
}

static kiln_status *transposed_tile(const kiln_tile *tile) {
  const transposed_params *p = tile->params;
  const size_t width = p->shape.window.width.input;
  const kiln_output output = kiln_epilogue_output(tile->call, p->activation);
  const kiln_range cells = kiln_tile_range(tile, cell_count(p));
  for (size_t i = cells.begin; i < cells.end; i++) {
    const cell c = cell_at(p, &output, i);
    const size_t first = c.lines.begin * width + c.targets.begin;
    const size_t pixels = (c.lines.end - 1) * width + c.targets.end - first;
    const kiln_output block = kiln_output_at(&c.output, first, 0);
    tile->kernels->conv->start_pixels(pixels, c.channels, &block);
    for (size_t line = 0; line < p->filter_lines; line++) send(tile, &c, line);
    if (p->activation.kind != KILN_ACTIVATION_NONE)
      tile->kernels->math->activate(&p->activation, pixels, c.channels, block.data, block.pitch,
                                    block.data, block.pitch);
  }
  return NULL;
}

/* ---- Planning ---- */

/* A cell has a block or two of senders for each line of the filter. */
static void cut_into_cells(const kiln_kernels *kernels, transposed_params *p) {
  const transposed *t = &p->shape;
  const kiln_window *w = &t->window;
  const size_t line_floats = KILN_CACHE_LINE / sizeof(float);
  const size_t most = kiln_round_up(kiln_div_up(SLICE_COLUMNS, w->width.kernel), line_floats);
  p->slice_channels = KILN_MIN(most, t->columns);
  p->slices = kiln_div_up(t->columns, p->slice_channels);
  p->filter_lines = w->depth.kernel * w->height.kernel;
  p->matrix_floats =
      kiln_gemm_packed_count(kernels, t->channels, w->width.kernel * p->slice_channels);
  p->slices_outermost =
      matrix_count(p) * p->matrix_floats * sizeof(float) > kiln_cpu_info()->l2_bytes / 2;

  /* Parts of a line repeat the senders at their ends. */
  const size_t reach = (w->width.kernel - 1) * w->width.dilation / w->width.stride;
  p->line_parts = KILN_MAX(w->width.output / (2 * (size_t)BLOCK_ROWS + 16 * reach), 1);
  p->line_parts = KILN_MIN(p->line_parts, w->width.input);
  p->band_lines =
      p->line_parts > 1 ? 1 : kiln_div_up(BLOCK_ROWS, w->width.output) * w->height.stride;
  p->bands = kiln_div_up(line_count(w), p->band_lines);
}

static kiln_status *conv_transpose_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const transposed t = transposed_of(call);
  step->multiply_adds =
      (uint64_t)kiln_view_count(&call->in[0]) * kiln_window_tap_count(&t.window) * t.columns;
  if (!kiln_linear_is_tuned(planning, step)) return NULL;

  transposed_params *p = KILN_NEW(planning->arena, transposed_params, 1);
  *p = (transposed_params){t, kiln_fused_activation(call->node)};
  cut_into_cells(planning->kernels, p);
  const size_t floats = matrix_count(p) * p->matrix_floats;
  kiln_phase *phase = step->phases;
  if (kiln_value_is_constant(call->node->inputs[1])) {
    const kiln_pack_request request = {
        .input = 1,
        .format = "conv_transpose",
        .variant = {t.groups, t.channels, t.columns, t.window.width.kernel},
        .bytes = floats * sizeof(float),
        .parts = matrix_count(p),
        .fill = pack_matrix,
        .argument = &(packing){planning->kernels, p, call->in[1].data},
        .cacheable = true};
    const void *packed;
    KILN_TRY(planning->pack(planning, &request, &packed));
    p->packed = packed;
  } else {
    step->workspace_bytes = floats * sizeof(float);
    *phase++ = (kiln_phase){pack_tile, kiln_tile_count(planning, matrix_count(p), (double)floats)};
  }
  const double ns = kiln_multiply_ns(planning->kernels, (double)step->multiply_adds) +
                    kiln_move_ns(2 * (double)kiln_view_count(&call->out[0]));
  const size_t cells = cell_count(p);
  *phase =
      (kiln_phase){transposed_tile, kiln_even_tiles(cells, kiln_tile_count(planning, cells, ns))};
  step->scratch_bytes = BLOCK_ROWS * t.window.width.kernel * p->slice_channels * sizeof(float);
  step->kernel = "conv_transpose";
  step->params = p;
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

const kiln_op kiln_op_conv_transpose = {
    .name = "ConvTranspose",
    .min_inputs = 2,
    .max_inputs = 3,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, KILN_ACTIVATION_ATTRS, {"group", KILN_ATTR_INT},
                        {"output_padding", KILN_ATTR_INTS}, {"output_shape", KILN_ATTR_INTS}),
    .infer = conv_transpose_infer,
    .reference = conv_transpose_reference,
    .plan = conv_transpose_plan,
    .batch = kiln_batch_images,
};
