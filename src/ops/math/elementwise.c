#include "ops/math/elementwise.h"

#include <math.h>

#include "kernels/move.h"
#include "ops/activation.h"
#include "ops/math/walk.h"

typedef struct params {
  kiln_block_visitor *visit;
  int inputs;
  size_t limit; /* of a block's elements; 0 for none */
  kiln_activation activation;
  kiln_unary unary;
  kiln_binary_kind binary;
  kiln_typed_loop *loop;
  /* If the loop is for a wider type: to that, per input, and back. */
  kiln_typed_loop *widen[KILN_WALK_INPUTS], *narrow;
  size_t wide_size;
} params;

/* Rough nanoseconds per element. */
#define MOVE_NS 0.1
#define FUNCTION_NS 0.35
#define QUOTIENT_NS 1.0

static kiln_status *run(const kiln_tile *tile) {
  const params *p = tile->params;
  kiln_walk(tile, p->inputs, p->limit ? p->limit : SIZE_MAX, p->visit);
  return NULL;
}

static void plan(const kiln_planning *planning, const char *kernel, params p, double element_ns,
                 kiln_step *step) {
  const size_t count = kiln_view_count(&planning->call.out[0]);
  step->kernel = kernel;
  step->params = kiln_arena_copy(planning->arena, &p, sizeof p);
  step->phases[0] = (kiln_phase){run, kiln_tile_count(planning, count, element_ns * (double)count)};
  step->pitched_inputs = step->in_place_inputs = KILN_INPUT(p.inputs) - 1;
  step->pitched_outputs = true;
}

/* ---- float32 ---- */

static void activate(const kiln_tile *tile, const kiln_activation *activation, const kiln_block *b,
                     const kiln_block_part *x) {
  tile->kernels->math->activate(activation, b->rows, b->columns, x->data, x->pitch, b->out.data,
                                b->out.pitch);
}

static double activation_ns(kiln_activation activation) {
  return activation.kind <= KILN_ACTIVATION_LEAKY_RELU ? MOVE_NS : FUNCTION_NS;
}

static void visit_activation(const kiln_tile *tile, const kiln_block *block) {
  activate(tile, &((const params *)tile->params)->activation, block, &block->in[0]);
}

void kiln_plan_activation(const kiln_planning *planning, kiln_activation activation,
                          kiln_step *step) {
  plan(planning, "activation", (params){visit_activation, 1, .activation = activation},
       activation_ns(activation), step);
}

static float bound(const kiln_call *call, int index, float none) {
  const kiln_view *given = kiln_call_input(call, index);
  return given && !isnan(*(const float *)given->data) ? *(const float *)given->data : none;
}

static void visit_clip(const kiln_tile *tile, const kiln_block *block) {
  const kiln_activation clamp = {KILN_ACTIVATION_CLAMP, bound(tile->call, 1, -INFINITY),
                                 bound(tile->call, 2, INFINITY)};
  activate(tile, &clamp, block, &block->in[0]);
}

void kiln_plan_clip(const kiln_planning *planning, kiln_step *step) {
  plan(planning, "activation", (params){visit_clip, 1}, MOVE_NS, step);
}

static void visit_unary(const kiln_tile *tile, const kiln_block *b) {
  const params *p = tile->params;
  tile->kernels->math->unary(&p->unary, b->rows, b->columns, b->in[0].data, b->in[0].pitch,
                             b->out.data, b->out.pitch);
}

void kiln_plan_unary(const kiln_planning *planning, kiln_unary unary, kiln_step *step) {
  plan(planning, "unary", (params){visit_unary, 1, .unary = unary},
       unary.kind < KILN_UNARY_SQRT ? MOVE_NS : FUNCTION_NS, step);
}

static void visit_binary(const kiln_tile *tile, const kiln_block *block) {
  const params *p = tile->params;
  const kiln_operand a = {block->in[0].data, block->in[0].pitch, block->in[0].repeats};
  const kiln_operand b = {block->in[1].data, block->in[1].pitch, block->in[1].repeats};
  tile->kernels->math->binary(p->binary, block->rows, block->columns, &a, &b, block->out.data,
                              block->out.pitch);
  activate(tile, &p->activation, block, &block->out);
}

void kiln_plan_binary(const kiln_planning *planning, kiln_binary_kind kind, kiln_step *step) {
  params p = {visit_binary, 2, .activation = kiln_fused_activation(planning->call.node),
              .binary = kind};
  /* The activation finds each block still in the first-level cache. */
  if (p.activation.kind != KILN_ACTIVATION_NONE) p.limit = 2048;
  plan(planning, "binary", p, MOVE_NS / 2 + activation_ns(p.activation), step);
}

/* ---- Typed loops, which are given an input that repeats as a run of copies ---- */

enum { SPAN = 256 };

typedef union span {
  _Alignas(KILN_CACHE_LINE) uint8_t bytes[SPAN];
  uint16_t halves[SPAN];
  uint32_t words[SPAN];
  uint64_t longs[SPAN];
} span;

/* Puts `count` elements of an input, from `x` on, as the loop takes them. */
static void prepare(const kiln_tile *tile, int input, bool repeats, const void *x, size_t count,
                    span *out) {
  const params *p = tile->params;
  kiln_typed_loop *widen = p->widen[input];
  if (widen) widen(repeats ? 1 : count, x, NULL, NULL, out);
  if (!repeats) return;
  const size_t size = widen ? p->wide_size : kiln_type_size(tile->call->in[input].type);
  const uint64_t wide = widen ? out->longs[0] : 0;
  tile->kernels->move->copy_blocks(out, (ptrdiff_t)size, widen ? &wide : x, 0, count, size);
}

static void visit_typed(const kiln_tile *tile, const kiln_block *block) {
  const params *p = tile->params;
  const size_t out_size = kiln_type_size(tile->call->out[0].type);
  size_t sizes[KILN_WALK_INPUTS] = {0};
  unsigned prepared = 0;
  for (int i = 0; i < p->inputs; i++) {
    sizes[i] = kiln_type_size(tile->call->in[i].type);
    if (block->in[i].repeats || p->widen[i]) prepared |= 1u << i;
  }

  span copies[KILN_WALK_INPUTS], results;
  const size_t most = prepared ? SPAN : block->columns;
  for (size_t row = 0; row < block->rows; row++)
    for (size_t at = 0; at < block->columns; at += most) {
      const size_t count = KILN_MIN(block->columns - at, most);
      const void *in[KILN_WALK_INPUTS] = {0};
      for (int i = 0; i < p->inputs; i++) {
        const kiln_block_part *x = &block->in[i];
        in[i] = (const char *)x->data + (row * x->pitch + (x->repeats ? 0 : at)) * sizes[i];
        if (!(prepared >> i & 1)) continue;
        if (!x->repeats || (at == 0 && (row == 0 || x->pitch)))
          prepare(tile, i, x->repeats, in[i], count, &copies[i]);
        in[i] = &copies[i];
      }
      void *y = (char *)block->out.data + (row * block->out.pitch + at) * out_size;
      p->loop(count, in[0], in[1], in[2], p->narrow ? &results : y);
      if (p->narrow) p->narrow(count, &results, NULL, NULL, y);
    }
}

static void plan_loop(const kiln_planning *planning, const char *kernel, params p,
                      double element_ns, kiln_step *step) {
  p.visit = visit_typed;
  p.inputs = planning->call.node->input_count;
  if (p.loop)
    plan(planning, kernel, p, element_ns, step);
  else
    step->reason = "no tuned kernel has this operator for this type";
}

void kiln_plan_loop(const kiln_planning *planning, const char *kernel, kiln_typed_loop *loop,
                    kiln_step *step) {
  plan_loop(planning, kernel, (params){.loop = loop}, FUNCTION_NS, step);
}

kiln_typed_kind kiln_wrapping_cast(kiln_type to) {
  static const kiln_typed_kind by_size[] = {[1] = KILN_TYPED_TO_UINT8,
                                            [2] = KILN_TYPED_TO_UINT16,
                                            [4] = KILN_TYPED_TO_INT32,
                                            [8] = KILN_TYPED_TO_INT64};
  return by_size[kiln_type_size(to)];
}

/* Integers wrap, so a wider type gives the same low bits. */
static params widened(const kiln_planning *planning, kiln_typed_kind kind, kiln_type type) {
  const kiln_call *call = &planning->call;
  const kiln_math_kernels *math = planning->kernels->math;
  const kiln_type wide = type == KILN_UINT32 ? KILN_INT64 : KILN_INT32;
  kiln_typed_loop *widen = math->find_typed(kiln_wrapping_cast(wide), type);
  if (!widen) return (params){0};
  params p = {.loop = math->find_typed(kind, wide), .wide_size = kiln_type_size(wide)};
  for (int i = 0; i < call->node->input_count; i++)
    if (call->in[i].type == type) p.widen[i] = widen;
  if (kind < KILN_TYPED_TO_FLOAT32 && call->out[0].type == type)
    p.narrow = math->find_typed(kiln_wrapping_cast(type), wide);
  return p;
}

void kiln_plan_typed(const kiln_planning *planning, kiln_typed_kind kind, kiln_step *step) {
  const kiln_type type = planning->call.in[planning->call.node->input_count - 1].type;
  params p = {.loop = planning->kernels->math->find_typed(kind, type)};
  if (!p.loop && kiln_type_is_integer(type) && kiln_type_bits(type) <= 32)
    p = widened(planning, kind, type);
  const bool divides = kind >= KILN_TYPED_DIV && kind <= KILN_TYPED_POW;
  plan_loop(planning, "typed_loop", p, divides ? QUOTIENT_NS : 2 * MOVE_NS, step);
}
