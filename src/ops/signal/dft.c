/* DFT. The inverse is the forward transform between two conjugations. */
#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/signal/fft.h"
#include "ops/tensor/rule.h"

enum { LENGTH = 1, AXIS };
/* Of the tuned kernel, whose time grows with each prime factor and whose scratch is per lane. */
enum { LARGEST_FACTOR = 61, LONGEST = 1 << 14, FEWEST_LINES = 16 };

static kiln_status *dft_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  const int rank = x->shape.rank;
  const bool inverse = kiln_attr_int(infer->node, "inverse", 0);
  const bool onesided = kiln_attr_int(infer->node, "onesided", 0);
  KILN_TRY(kiln_expect_types(infer, 0, KILN_FLOATS));
  const kiln_dim parts = rank < 2 ? kiln_dim_of(0) : x->shape.dims[rank - 1];
  if (kiln_dim_known(parts) &&
      (onesided ? parts.value != 1 + inverse : parts.value != 1 && parts.value != 2))
    return kiln_invalid("the input is %s; expected an axis to transform, and then one of size %s",
                        kiln_shape_label(&x->shape).text,
                        !onesided ? "1 or 2"
                        : inverse ? "2"
                                  : "1");
  kiln_int_list lists[AXIS + 1];
  for (int i = LENGTH; i <= AXIS; i++) {
    const char *name = i == AXIS ? "axis" : "dft_length";
    if (kiln_infer_input(infer, i)) KILN_TRY(kiln_check_count(infer, infer->in[i], name, 1));
    KILN_TRY(kiln_read_list(infer, i, name, 1, &lists[i]));
  }
  kiln_fact *y = &infer->out[0];
  *y = (kiln_fact){x->type,
                   kiln_list_is_numeric(&lists[AXIS]) ? x->shape : kiln_unknown_shape(infer, rank)};
  y->shape.dims[rank - 1] = kiln_dim_of(inverse && onesided ? 1 : 2);
  if (!kiln_list_is_numeric(&lists[AXIS])) return NULL;

  int axis;
  KILN_TRY(kiln_resolve_axis(lists[AXIS].count ? lists[AXIS].items[0].value : -2, rank, &axis));
  if (axis == rank - 1) return kiln_invalid("'axis' is the last, which holds the complex parts");
  kiln_symbols *s = infer->symbols;
  const kiln_dim one = kiln_dim_of(1), two = kiln_dim_of(2);
  kiln_dim length = x->shape.dims[axis];
  if (inverse && onesided) length = kiln_dim_mul(s, kiln_dim_sub(s, length, one), two);
  if (lists[LENGTH].count)
    length = lists[LENGTH].known ? lists[LENGTH].items[0] : kiln_dim_unknown(s);
  if (kiln_dim_upper_bound(length) < 1)
    return kiln_invalid("the length is %s; expected at least 1", kiln_dim_label(length).text);
  y->shape.dims[axis] =
      onesided && !inverse ? kiln_dim_add(s, kiln_dim_div(s, length, two), one) : length;
  return NULL;
}

typedef struct transform {
  kiln_lines in, out; /* of complex numbers */
  size_t length, in_parts, out_parts;
  bool inverse;
  const float *roots;
} transform;

static kiln_lines complex_lines(const kiln_view *view, int64_t axis) {
  kiln_lines lines = kiln_lines_along(view, axis);
  lines.inner /= kiln_view_columns(view);
  return lines;
}

static transform transform_of(const kiln_call *call) {
  const kiln_view *length = kiln_call_input(call, LENGTH), *given = kiln_call_input(call, AXIS);
  const int64_t axis = given ? kiln_load_integer(given->type, given->data, 0) : -2;
  transform t = {complex_lines(call->in, axis), complex_lines(call->out, axis),
                 .in_parts = kiln_view_columns(call->in), .out_parts = kiln_view_columns(call->out),
                 .inverse = kiln_attr_int(call->node, "inverse", 0)};
  t.length = length      ? (size_t)kiln_load_integer(length->type, length->data, 0)
             : t.inverse ? t.out.length
                         : t.in.length;
  return t;
}

KILN_INLINE double load(kiln_type type, const void *data, size_t index) {
  return type == KILN_FLOAT32 ? ((const float *)data)[index] : kiln_load_real(type, data, index);
}

/* Point `i` of the line that starts at `first`. A real result has a spectrum that mirrors. */
KILN_INLINE kiln_complex read_point(const transform *t, kiln_type type, const void *x, size_t first,
                                    size_t i) {
  const bool mirrored = t->out_parts == 1 && i > t->length / 2;
  if (mirrored) i = t->length - i;
  if (i >= t->in.length) return (kiln_complex){0};
  const size_t at = (first + i * t->in.inner) * t->in_parts;
  const double im = t->in_parts == 2 ? load(type, x, at + 1) : 0;
  return (kiln_complex){load(type, x, at), t->inverse != mirrored ? -im : im};
}

static double output_scale(const transform *t, size_t part) {
  return t->inverse ? (part ? -1 : 1) / (double)t->length : 1;
}

static kiln_status *dft_reference(const kiln_call *call) {
  const transform t = transform_of(call);
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  kiln_fft fft;
  KILN_TRY(kiln_fft_create(call->allocator, t.length, &fft));
  for (size_t line = 0; line < kiln_lines_count(t.out); line++) {
    const size_t from = kiln_line_element(t.in, line, 0), to = kiln_line_element(t.out, line, 0);
    for (size_t i = 0; i < t.length; i++) fft.line[i] = read_point(&t, x->type, x->data, from, i);
    kiln_fft_run(&fft);
    for (size_t i = 0; i < t.out.length; i++)
      for (size_t part = 0; part < t.out_parts; part++)
        kiln_store_real(y->type, y->data, (to + i * t.out.inner) * t.out_parts + part,
                        (part ? fft.line[i].im : fft.line[i].re) * output_scale(&t, part));
  }
  kiln_fft_destroy(&fft);
  return NULL;
}

static kiln_status *dft_tile(const kiln_tile *tile) {
  const transform t = *(const transform *)tile->params;
  const size_t lanes = tile->kernels->lanes, total = kiln_lines_count(t.out);
  const kiln_range groups = kiln_tile_range(tile, kiln_div_up(total, lanes));
  float *points = tile->scratch;
  for (size_t first = groups.begin * lanes; first < groups.end * lanes; first += lanes) {
    for (size_t lane = 0; lane < lanes; lane++) {
      const size_t from = kiln_line_element(t.in, KILN_MIN(first + lane, total - 1), 0);
      for (size_t i = 0; i < t.length; i++) {
        const kiln_complex z = read_point(&t, KILN_FLOAT32, tile->call->in[0].data, from, i);
        points[2 * i * lanes + lane] = (float)z.re;
        points[(2 * i + 1) * lanes + lane] = (float)z.im;
      }
    }
    const float *result =
        tile->kernels->math->fourier(t.length, t.roots, points, points + 2 * t.length * lanes);
    for (size_t lane = 0; lane < KILN_MIN(lanes, total - first); lane++)
      for (size_t part = 0; part < t.out_parts; part++) {
        const float scale = (float)output_scale(&t, part);
        float *y = (float *)tile->call->out[0].data +
                   kiln_line_element(t.out, first + lane, 0) * t.out_parts + part;
        for (size_t i = 0; i < t.out.length; i++)
          y[i * t.out.inner * t.out_parts] = result[(2 * i + part) * lanes + lane] * scale;
      }
  }
  return NULL;
}

static bool has_small_factors(size_t n) {
  for (size_t factor = 2; factor <= LARGEST_FACTOR; factor++)
    while (n % factor == 0) n /= factor;
  return n == 1;
}

static kiln_status *dft_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  if (call->in[0].type != KILN_FLOAT32) step->reason = KILN_ONLY_FLOAT32;
  for (int i = LENGTH; i <= AXIS; i++)
    if (kiln_call_input(call, i) && !call->in[i].data) step->reason = "its length is not fixed";
  if (step->reason) return NULL;
  transform t = transform_of(call);
  const size_t lanes = planning->kernels->lanes, lines = kiln_lines_count(t.out);
  if (lines < FEWEST_LINES) step->reason = "there are too few signals to fill vectors";
  if (t.length > LONGEST || !has_small_factors(t.length))
    step->reason = "its length is above 16384 or has a prime factor above 61";
  if (step->reason) return NULL;

  float *roots = KILN_NEW(planning->arena, float, 2 * t.length);
  for (size_t i = 0; i < t.length; i++) {
    const kiln_complex root = kiln_root_of_unity(i, t.length);
    roots[2 * i] = (float)root.re;
    roots[2 * i + 1] = (float)root.im;
  }
  t.roots = roots;
  step->kernel = "fft";
  step->params = kiln_arena_copy(planning->arena, &t, sizeof t);
  step->scratch_bytes = 4 * t.length * lanes * sizeof(float);
  step->phases[0] = (kiln_phase){dft_tile, kiln_tile_count(planning, kiln_div_up(lines, lanes),
                                                           5.0 * (double)(lines * t.length))};
  return NULL;
}

static bool dft_batch(const kiln_batching *b) {
  int64_t axis = -2;
  return (!kiln_node_input(b->node, AXIS) || kiln_fact_ints(b->in[AXIS], &axis, 1) == 1) &&
         kiln_batch_beside(b, axis);
}

const kiln_op kiln_op_dft = {
    .name = "DFT",
    .min_inputs = 1,
    .max_inputs = 3,
    .attrs = KILN_ATTRS({"inverse", KILN_ATTR_INT}, {"onesided", KILN_ATTR_INT}),
    .infer = dft_infer,
    .reference = dft_reference,
    .plan = dft_plan,
    .batch = dft_batch,
};
