#include "ops/math/elementwise.h"

#include <math.h>
#include <string.h>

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
} params;

/* Rough nanoseconds per element. */
#define MOVE_NS 0.1
#define FUNCTION_NS 0.35
#define SCALAR_NS 4.0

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
  uint8_t bytes[SPAN];
  uint16_t halves[SPAN];
  uint32_t words[SPAN];
  uint64_t longs[SPAN];
} span;

static void fill(span *copies, const void *element, size_t size, size_t count) {
  uint32_t word;
  uint64_t wide;
  if (size == 1) {
    memset(copies->bytes, *(const uint8_t *)element, count);
  } else if (size == sizeof(uint16_t)) {
    for (size_t i = 0; i < count; i++) copies->halves[i] = *(const uint16_t *)element;
  } else if (size == sizeof word) {
    memcpy(&word, element, sizeof word);
    for (size_t i = 0; i < count; i++) copies->words[i] = word;
  } else {
    memcpy(&wide, element, sizeof wide);
    for (size_t i = 0; i < count; i++) copies->longs[i] = wide;
  }
}

static void visit_typed(const kiln_tile *tile, const kiln_block *block) {
  const params *p = tile->params;
  const size_t out_size = kiln_type_size(tile->call->out[0].type);
  size_t sizes[KILN_WALK_INPUTS] = {0}, most = block->columns;
  for (int i = 0; i < p->inputs; i++) {
    sizes[i] = kiln_type_size(tile->call->in[i].type);
    if (block->in[i].repeats) most = SPAN;
  }

  span copies[KILN_WALK_INPUTS];
  for (size_t at = 0; at < block->columns; at += most) {
    const size_t count = KILN_MIN(block->columns - at, most);
    const char *in[KILN_WALK_INPUTS] = {0};
    size_t steps[KILN_WALK_INPUTS] = {0};
    unsigned refilled = 0;
    for (int i = 0; i < p->inputs; i++) {
      const kiln_block_part *x = &block->in[i];
      in[i] = x->repeats ? (const char *)&copies[i] : (const char *)x->data + at * sizes[i];
      steps[i] = x->repeats ? 0 : x->pitch * sizes[i];
      if (x->repeats && x->pitch && block->rows > 1)
        refilled |= 1u << i;
      else if (x->repeats && at == 0)
        fill(&copies[i], x->data, sizes[i], count);
    }
    for (size_t row = 0; row < block->rows; row++) {
      for (int i = 0; refilled >> i; i++)
        if (refilled >> i & 1)
          fill(&copies[i], (const char *)block->in[i].data + row * block->in[i].pitch * sizes[i],
               sizes[i], count);
      p->loop(count, in[0], in[1], in[2],
              (char *)block->out.data + (row * block->out.pitch + at) * out_size);
      for (int i = 0; i < KILN_WALK_INPUTS; i++)
        if (steps[i]) in[i] += steps[i];
    }
  }
}

static void plan_loop(const kiln_planning *planning, const char *kernel, kiln_typed_loop *loop,
                      double element_ns, kiln_step *step) {
  const int inputs = planning->call.node->input_count;
  if (loop)
    plan(planning, kernel, (params){visit_typed, inputs, .loop = loop}, element_ns, step);
  else
    step->reason = "no tuned kernel has this operator for this type";
}

void kiln_plan_loop(const kiln_planning *planning, const char *kernel, kiln_typed_loop *loop,
                    kiln_step *step) {
  plan_loop(planning, kernel, loop, FUNCTION_NS, step);
}

void kiln_plan_typed(const kiln_planning *planning, kiln_typed_kind kind, kiln_step *step) {
  const kiln_type type = planning->call.in[planning->call.node->input_count - 1].type;
  plan_loop(planning, "typed_loop", planning->kernels->math->find_typed(kind, type),
            kind == KILN_TYPED_DIV || kind == KILN_TYPED_POW ? SCALAR_NS : 2 * MOVE_NS, step);
}
