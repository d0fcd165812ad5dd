/* The tuned reduction: one phase for each run of neighbouring reduced axes, innermost first. */
#include <string.h>

#include "ops/math/lines.h"
#include "ops/math/reduce.h"

typedef struct stage {
  kiln_lines lines;
  kiln_reduce_kind kind;
  size_t results; /* where they start in the workspace, unless it is the last stage */
} stage;

typedef struct params {
  stage stages[KILN_MAX_PHASES];
  size_t count;
  kiln_finish finish;
  kiln_typed_loop *loop;
  float length; /* of all the reduced axes */
} params;

static void finish_totals(const kiln_tile *tile, float *y, size_t count) {
  const params *p = tile->params;
  const kiln_math_kernels *math = tile->kernels->math;
  if (p->finish == KILN_FINISH_MEAN) {
    math->binary(KILN_BINARY_DIV, 1, count, &(kiln_operand){y},
                 &(kiln_operand){&p->length, 0, true}, y, count);
  } else if (p->finish != KILN_FINISH_NONE) {
    const kiln_unary function = {p->finish == KILN_FINISH_SQRT ? KILN_UNARY_SQRT : KILN_UNARY_LOG};
    math->unary(&function, 1, count, y, count, y, count);
  }
}

/* Of `count` adjacent elements of `size` bytes. */
static void fold_line(kiln_typed_loop *loop, size_t size, const void *x, size_t count,
                      void *total) {
  _Alignas(KILN_CACHE_LINE) char part[1024];
  size_t width = KILN_MIN(count, sizeof part / size);
  memcpy(part, x, width * size);
  for (size_t at = width; at < count; at += width)
    loop(KILN_MIN(width, count - at), part, (const char *)x + at * size, NULL, part);
  for (; width > 1; width -= width / 2)
    loop(width / 2, part, part + (width - width / 2) * size, NULL, part);
  memcpy(total, part, size);
}

/* Gives `count` results: of consecutive lines if `inner` is 1, and otherwise of a strip. */
static void reduce_lines(const kiln_tile *tile, const stage *s, const void *x, size_t count,
                         void *y) {
  const params *p = tile->params;
  const size_t length = s->lines.length, inner = s->lines.inner;
  const size_t size = kiln_type_size(tile->call->in[0].type);
  if (!p->loop) {
    if (inner == 1)
      tile->kernels->math->reduce_rows(s->kind, count, length, x, length, y);
    else
      tile->kernels->math->reduce_columns(s->kind, length, count, x, inner, y);
    if (s == &p->stages[p->count - 1]) finish_totals(tile, y, count);
  } else if (inner == 1) {
    for (size_t i = 0; i < count; i++)
      fold_line(p->loop, size, (const char *)x + i * length * size, length, (char *)y + i * size);
  } else {
    memcpy(y, x, count * size);
    for (size_t i = 1; i < length; i++)
      p->loop(count, y, (const char *)x + i * inner * size, NULL, y);
  }
}

static kiln_status *run_stage(const kiln_tile *tile, size_t index) {
  const params *p = tile->params;
  const stage *s = &p->stages[index];
  const size_t size = kiln_type_size(tile->call->in[0].type);
  char *workspace = tile->workspace;
  const char *x = index ? workspace + p->stages[index - 1].results : tile->call->in[0].data;
  char *y = index + 1 == p->count ? tile->call->out[0].data : workspace + s->results;

  const kiln_range share = kiln_tile_range(tile, kiln_strip_count(s->lines));
  for (size_t i = share.begin; i < share.end;) {
    const kiln_strip strip = kiln_strip_at(s->lines, i);
    const size_t count = s->lines.inner == 1 ? share.end - i : strip.width;
    reduce_lines(tile, s, x + strip.first_element * size, count, y + strip.first_line * size);
    i += s->lines.inner == 1 ? count : 1;
  }
  return NULL;
}

static kiln_status *run_first(const kiln_tile *tile) { return run_stage(tile, 0); }
static kiln_status *run_second(const kiln_tile *tile) { return run_stage(tile, 1); }
static kiln_status *run_third(const kiln_tile *tile) { return run_stage(tile, 2); }

/* Returns how many runs of reduced axes there are: at least one, if need be of length 1. */
static size_t find_runs(const kiln_view *x, unsigned axes, kiln_lines runs[KILN_MAX_RANK]) {
  size_t count = 0, inner = 1;
  for (int axis = x->rank - 1; axis >= 0; axis--) {
    const size_t size = (size_t)x->shape[axis];
    if (!(axes >> axis & 1)) {
      inner *= size;
    } else if (size > 1) {
      if (!count || runs[count - 1].inner != inner) runs[count++] = (kiln_lines){0, 1, inner};
      runs[count - 1].outer = kiln_view_span(x, 0, axis);
      runs[count - 1].length *= size;
    }
  }
  if (!count) runs[count++] = (kiln_lines){1, 1, inner};
  return count;
}

/* A few long lines are too few to share among threads, so they are reduced in equal pieces first.
 */
static size_t cut_first_run(kiln_lines *runs, size_t count) {
  const kiln_lines whole = runs[0];
  if (count >= KILN_MAX_PHASES || kiln_strip_count(whole) >= 8 || whole.length < 1024 ||
      whole.length * whole.inner < 65536)
    return count;
  size_t pieces = 16;
  while (whole.length % pieces) pieces--;
  if (pieces == 1) return count;
  for (size_t i = count; i > 1; i--) runs[i] = runs[i - 1];
  runs[0] = (kiln_lines){whole.outer * pieces, whole.length / pieces, whole.inner};
  runs[1] = (kiln_lines){whole.outer, pieces, whole.inner};
  return count + 1;
}

void kiln_plan_reduce(const kiln_planning *planning, unsigned axes, kiln_reducer reducer,
                      kiln_step *step) {
  static kiln_status *(*const phases[KILN_MAX_PHASES])(const kiln_tile *) = {run_first, run_second,
                                                                             run_third};
  const kiln_view *x = &planning->call.in[0];
  kiln_lines runs[KILN_MAX_RANK];
  const size_t count = cut_first_run(runs, find_runs(x, axes, runs));
  if (count > KILN_MAX_PHASES) {
    step->reason = "the reduced axes lie in more than three groups";
    return;
  }

  params *p = KILN_NEW(planning->arena, params, 1);
  const size_t length = kiln_view_count(x) / kiln_view_count(&planning->call.out[0]);
  *p = (params){
      .count = count, .finish = reducer.finish, .loop = reducer.loop, .length = (float)length};
  kiln_reduce_kind kind = reducer.kind;
  for (size_t i = 0; i < count; i++) {
    p->stages[i] = (stage){runs[i], kind, step->workspace_bytes};
    step->phases[i] = kiln_lines_phase(
        planning, runs[i], kind == KILN_REDUCE_LOG_SUM_EXP || p->loop ? 0.3 : 0.08, phases[i]);
    if (i + 1 < count) step->workspace_bytes += kiln_lines_count(runs[i]) * kiln_type_size(x->type);
    if (kind == KILN_REDUCE_SUM_ABS || kind == KILN_REDUCE_SUM_SQUARES) kind = KILN_REDUCE_SUM;
  }
  step->kernel = "reduce";
  step->params = p;
}
