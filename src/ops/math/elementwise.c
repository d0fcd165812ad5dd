#include "ops/math/elementwise.h"

#include <math.h>
#include <string.h>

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
  if (p->activation.kind != KILN_ACTIVATION_NONE)
    activate(tile, &p->activation, block, &block->out);
}

void kiln_plan_binary(const kiln_planning *planning, kiln_binary_kind kind, kiln_step *step) {
  params p = {visit_binary, 2, .activation = kiln_fused_activation(planning->call.node),
              .binary = kind};
  /* The activation finds each block still in the first-level cache. */
  if (p.activation.kind != KILN_ACTIVATION_NONE) p.limit = 2048;
  plan(planning, "binary", p, MOVE_NS / 2 + activation_ns(p.activation), step);
}

/* ---- Typed loops, which take dense runs: any other input is copied out, a span at a time ---- */

enum { SPAN = 256, SHORT_ROW = 32 };

typedef struct span {
  _Alignas(KILN_CACHE_LINE) char bytes[(SPAN + 2) * sizeof(uint64_t)];
} span;

/* Makes short rows out of an element each. It writes 16 bytes at a time, so past the last row. */
KILN_INLINE void spread(char *to, const char *from, size_t stride, size_t rows, size_t columns,
                        size_t size) {
  for (size_t row = 0; row < rows; row++, to += columns * size) {
    uint64_t word = 0;
    memcpy(&word, from + row * stride, size);
    word *= UINT64_MAX / (UINT64_MAX >> (64 - 8 * size));
    for (size_t at = 0; at < columns * size; at += 16)
      memcpy(to + at, (uint64_t[]){word, word}, 16);
  }
}

static void copy_out(const kiln_tile *tile, const kiln_block_part *x, const char *from, size_t size,
                     size_t rows, size_t columns, char *to) {
  const size_t stride = x->pitch * size;
  // clang-format off
  if (!x->repeats) tile->kernels->move->copy_blocks(to, (ptrdiff_t)(columns * size), from, (ptrdiff_t)stride, rows, columns * size);
  else if (rows == 1 || !stride) tile->kernels->move->copy_blocks(to, (ptrdiff_t)size, from, 0, rows * columns, size);
  else if (size == 1) spread(to, from, stride, rows, columns, 1);
  else if (size == 2) spread(to, from, stride, rows, columns, 2);
  else if (size == 4) spread(to, from, stride, rows, columns, 4);
  else spread(to, from, stride, rows, columns, 8);
  // clang-format on
}

static void visit_typed(const kiln_tile *tile, const kiln_block *block) {
  const params *p = tile->params;
  const size_t out_size = kiln_type_size(tile->call->out[0].type), columns = block->columns;
  /* Short rows of a dense output go several at a time. */
  const size_t most_rows =
      columns <= SHORT_ROW && block->rows > 1 && block->out.pitch == columns ? SPAN / columns : 1;
  size_t sizes[KILN_WALK_INPUTS] = {0}, most_columns = columns;
  bool copied[KILN_WALK_INPUTS] = {0};
  for (int i = 0; i < p->inputs; i++) {
    sizes[i] = kiln_type_size(tile->call->in[i].type);
    copied[i] = block->in[i].repeats || (most_rows > 1 && block->in[i].pitch != columns);
    if (copied[i] || p->widen[i]) most_columns = SPAN;
  }

  span copies[KILN_WALK_INPUTS], widened[KILN_WALK_INPUTS], results;
  for (size_t row = 0; row < block->rows; row += most_rows)
    for (size_t at = 0; at < columns; at += most_columns) {
      const size_t rows = KILN_MIN(block->rows - row, most_rows),
                   width = KILN_MIN(columns - at, most_columns);
      const void *in[KILN_WALK_INPUTS] = {0};
      for (int i = 0; i < p->inputs; i++) {
        const kiln_block_part *x = &block->in[i];
        const bool is_new = !copied[i] || (at == 0 && (row == 0 || x->pitch));
        in[i] = (const char *)x->data + (row * x->pitch + (x->repeats ? 0 : at)) * sizes[i];
        if (copied[i] && is_new) copy_out(tile, x, in[i], sizes[i], rows, width, copies[i].bytes);
        if (copied[i]) in[i] = &copies[i];
        if (p->widen[i] && is_new) p->widen[i](rows * width, in[i], NULL, NULL, &widened[i]);
        if (p->widen[i]) in[i] = &widened[i];
      }
      void *y = (char *)block->out.data + (row * block->out.pitch + at) * out_size;
      p->loop(rows * width, in[0], in[1], in[2], p->narrow ? &results : y);
      if (p->narrow) p->narrow(rows * width, &results, NULL, NULL, y);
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
static params by_wider_type(const kiln_planning *planning, kiln_typed_kind kind, kiln_type type) {
  const kiln_call *call = &planning->call;
  const kiln_math_kernels *math = planning->kernels->math;
  const kiln_type wide = type == KILN_UINT32 ? KILN_INT64 : KILN_INT32;
  kiln_typed_loop *widen = math->find_typed(kiln_wrapping_cast(wide), type);
  if (!widen) return (params){0};
  params p = {.loop = math->find_typed(kind, wide)};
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
    p = by_wider_type(planning, kind, type);
  const bool divides = kind >= KILN_TYPED_DIV && kind <= KILN_TYPED_POW;
  plan_loop(planning, "typed_loop", p, divides ? QUOTIENT_NS : 2 * MOVE_NS, step);
}
