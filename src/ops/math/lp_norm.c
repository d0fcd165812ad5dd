/* LpNormalization: x / max(norm, epsilon), or 0 where that is 0. `epsilon` is Kiln's own. */
#include <inttypes.h>
#include <math.h>

#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"

typedef struct params {
  kiln_lines lines;
  bool euclidean;
  float epsilon;
} params;

static params params_of(const kiln_call *call) {
  const kiln_node *node = call->node;
  return (params){kiln_lines_along(&call->in[0], kiln_attr_int(node, "axis", -1)),
                  kiln_attr_int(node, "p", 2) == 2, kiln_attr_float(node, "epsilon", 0)};
}

static double divisor(const params *p, double total) {
  const double norm = p->euclidean ? sqrt(total) : total;
  const double floored = norm < p->epsilon ? p->epsilon : norm;
  return floored == 0 ? INFINITY : floored;
}

static kiln_status *lp_infer(const kiln_infer *infer) {
  const int64_t p = kiln_attr_int(infer->node, "p", 2);
  if (p != 1 && p != 2) return kiln_invalid("p is %" PRId64 "; expected 1 or 2", p);
  return kiln_infer_along_axis(infer, kiln_attr_int(infer->node, "axis", -1));
}

static kiln_status *lp_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const params p = params_of(call);
  for (size_t line = 0; line < kiln_lines_count(p.lines); line++) {
    const size_t first = kiln_line_element(p.lines, line, 0),
                 end = first + p.lines.length * p.lines.inner;
    double total = 0;
    for (size_t at = first; at < end; at += p.lines.inner) {
      const double v = kiln_load_real(x->type, x->data, at);
      total += p.euclidean ? v * v : fabs(v);
    }
    const double norm = divisor(&p, total);
    for (size_t at = first; at < end; at += p.lines.inner)
      kiln_store_real(y->type, y->data, at, kiln_load_real(x->type, x->data, at) / norm);
  }
  return NULL;
}

static kiln_status *lp_run(const kiln_tile *tile) {
  const params *p = tile->params;
  const kiln_math_kernels *math = tile->kernels->math;
  const kiln_reduce_kind kind = p->euclidean ? KILN_REDUCE_SUM_SQUARES : KILN_REDUCE_SUM_ABS;
  const bool on_rows = p->lines.inner == 1;
  for (kiln_range share = kiln_tile_range(tile, kiln_strip_count(p->lines));
       share.begin < share.end;) {
    const kiln_strip strip = kiln_take_strip(p->lines, &share);
    const size_t rows = on_rows ? strip.width : p->lines.length,
                 columns = on_rows ? p->lines.length : strip.width;
    const kiln_operand x = {(const float *)tile->call->in[0].data + strip.first_element,
                            on_rows ? columns : p->lines.inner};
    float norms[KILN_STRIP_LINES];
    (on_rows ? math->reduce_rows : math->reduce_columns)(kind, rows, columns, x.data, x.pitch,
                                                         norms);
    if (p->euclidean)
      math->unary(&(kiln_unary){KILN_UNARY_SQRT}, 1, strip.width, norms, strip.width, norms,
                  strip.width);
    for (size_t line = 0; line < strip.width; line++)
      if (norms[line] <= p->epsilon || norms[line] == 0) norms[line] = (float)divisor(p, 0);
    math->binary(KILN_BINARY_DIV, rows, columns, &x, &(kiln_operand){norms, on_rows, on_rows},
                 (float *)tile->call->out[0].data + strip.first_element, x.pitch);
  }
  return NULL;
}

static kiln_status *lp_plan(const kiln_planning *planning, kiln_step *step) {
  if (planning->call.in[0].type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
    return NULL;
  }
  const params p = params_of(&planning->call);
  step->kernel = "lp_norm";
  step->params = kiln_arena_copy(planning->arena, &p, sizeof p);
  step->phases[0] = kiln_lines_phase(planning, p.lines, 0.25, lp_run);
  step->in_place_inputs = KILN_INPUT(0);
  return NULL;
}

const kiln_op kiln_op_lp_normalization = {
    .name = "LpNormalization",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs =
        KILN_ATTRS({"axis", KILN_ATTR_INT}, {"p", KILN_ATTR_INT}, {"epsilon", KILN_ATTR_FLOAT}),
    .infer = lp_infer,
    .reference = lp_reference,
    .plan = lp_plan,
    .batch = kiln_batch_lines,
};
