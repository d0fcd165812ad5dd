/* The tuned Recurrence. A tile takes some items of the batch through all of time in one direction,
 * with a packed matrix per gate. */
#include <math.h>
#include <string.h>

#include "ops/linear/grid.h"
#include "ops/linear/weights.h"
#include "ops/math/types.h"
#include "ops/recurrent/cell.h"

enum {
  MAX_ITEMS = 4 * KILN_GEMM_STRIP, /* per tile, so that its gates stay in cache */
  BLOCKS = 8,
};

typedef struct recurrence_params {
  kiln_weights weights;
  kiln_recurrence r;
  size_t groups; /* of items */
} recurrence_params;

/* The state of a tile. Each block is dense, with a row of `hidden` floats per item. */
typedef struct walk {
  const kiln_tile *tile;
  const kiln_recurrence *r;
  size_t direction, rows, count; /* `count` floats make a block */
  const float *inputs;           /* this step's part of G */
  size_t input_pitch;
  bool backwards; /* alternates, so that the weights that were read last are read first */
  float *gates, *h, *c, *next_h, *next_c;
} walk;

static float *gate(const walk *w, size_t index) { return w->gates + index * w->count; }

/* The gate's block = `state` R + bias, and G if `with_input`. */
static void multiply(const walk *w, size_t index, const float *state, bool with_input) {
  const recurrence_params *params = w->tile->params;
  const kiln_view *bias = kiln_call_input(w->tile->call, KILN_CELL_BIAS);
  const size_t hidden = w->r->hidden, matrix = w->direction * w->r->gates + index;
  const kiln_gemm gemm = {
      .depth = hidden,
      .a = state,
      .a_pitch = hidden,
      .b = kiln_weights_matrix(&params->weights, w->tile, matrix),
      .output = {gate(w, index), hidden, bias ? (const float *)bias->data + matrix * hidden : NULL,
                 with_input ? w->inputs + index * hidden : NULL, w->input_pitch},
  };
  kiln_gemm_block(w->tile->kernels, &gemm, (kiln_range){0, w->rows}, (kiln_range){0, hidden}, NULL);
}

/* Multiplies h for the first `count` gates, of which the first `with_input` add G. */
static void multiply_gates(const walk *w, size_t count, size_t with_input) {
  for (size_t i = 0; i < count; i++) {
    const size_t index = w->backwards ? count - 1 - i : i;
    multiply(w, index, w->h, index < with_input);
  }
}

static void combine(const walk *w, float *y, const float *a, kiln_binary_kind kind,
                    const float *b) {
  w->tile->kernels->math->binary(kind, 1, w->count, &(kiln_operand){a}, &(kiln_operand){b}, y, 0);
}

/* The same, where the rows of `b` are `pitch` apart. */
static void combine_rows(const walk *w, float *y, const float *a, kiln_binary_kind kind,
                         const float *b, size_t pitch) {
  const size_t hidden = w->r->hidden;
  w->tile->kernels->math->binary(kind, w->rows, hidden, &(kiln_operand){a, hidden},
                                 &(kiln_operand){b, pitch}, y, hidden);
}

static void apply(const walk *w, size_t function, const float *x, float *y, size_t count) {
  const kiln_gate_function *f = &w->r->functions[w->direction][function];
  if (!f->other) w->tile->kernels->math->activate(&f->fused, 1, count, x, count, y, count);
  for (size_t i = 0; f->other && i < count; i++) y[i] = (float)kiln_gate_apply(f, x[i]);
}

/* Clips and activates `gates` neighbouring gates in place. */
static void activate(const walk *w, size_t function, size_t first, size_t gates) {
  const kiln_activation clamp = {KILN_ACTIVATION_CLAMP, -w->r->clip, w->r->clip};
  const size_t count = gates * w->count;
  float *x = gate(w, first);
  if (!isinf(w->r->clip)) w->tile->kernels->math->activate(&clamp, 1, count, x, count, x, count);
  apply(w, function, x, x, count);
}

/* y = a + share * (b - a) */
static void blend(const walk *w, float *y, const float *a, const float *b, const float *share) {
  combine(w, y, b, KILN_BINARY_SUB, a);
  combine(w, y, y, KILN_BINARY_MUL, share);
  combine(w, y, y, KILN_BINARY_ADD, a);
}

static void rnn_step(const walk *w) {
  multiply_gates(w, 1, 1);
  activate(w, 0, 0, 1);
  memcpy(w->next_h, w->gates, w->count * sizeof(float));
}

static void gru_step(const walk *w) {
  float *reset = gate(w, KILN_GRU_RESET), *fresh = gate(w, KILN_GRU_NEW);
  multiply_gates(w, w->r->linear_before_reset ? 3 : 2, 2);
  activate(w, 0, KILN_GRU_UPDATE, 2);
  if (w->r->linear_before_reset) {
    combine(w, fresh, fresh, KILN_BINARY_MUL, reset);
    combine_rows(w, fresh, fresh, KILN_BINARY_ADD, w->inputs + KILN_GRU_NEW * w->r->hidden,
                 w->input_pitch);
  } else {
    combine(w, reset, reset, KILN_BINARY_MUL, w->h);
    multiply(w, KILN_GRU_NEW, reset, true);
  }
  activate(w, 1, KILN_GRU_NEW, 1);
  blend(w, w->next_h, fresh, w->h, gate(w, KILN_GRU_UPDATE));
}

static void activate_with_peephole(const walk *w, size_t index, const float *c) {
  const float *peepholes = w->tile->call->in[KILN_CELL_PEEPHOLES].data;
  combine_rows(w, w->next_h, c, KILN_BINARY_MUL,
               peepholes + (w->direction * 3 + index) * w->r->hidden, 0);
  combine(w, gate(w, index), gate(w, index), KILN_BINARY_ADD, w->next_h);
  activate(w, 0, index, 1);
}

static void lstm_step(const walk *w) {
  const bool peeps = kiln_call_input(w->tile->call, KILN_CELL_PEEPHOLES);
  float *input = gate(w, KILN_LSTM_INPUT), *fresh = gate(w, KILN_LSTM_NEW);
  multiply_gates(w, 4, 4);
  if (peeps) {
    activate_with_peephole(w, KILN_LSTM_INPUT, w->c);
    activate_with_peephole(w, KILN_LSTM_FORGET, w->c);
  } else {
    activate(w, 0, KILN_LSTM_INPUT, 3);
  }
  activate(w, 1, KILN_LSTM_NEW, 1);
  if (w->r->input_forget) {
    blend(w, w->next_c, w->c, fresh, input);
  } else {
    combine(w, fresh, fresh, KILN_BINARY_MUL, input);
    combine(w, w->next_c, w->c, KILN_BINARY_MUL, gate(w, KILN_LSTM_FORGET));
    combine(w, w->next_c, w->next_c, KILN_BINARY_ADD, fresh);
  }
  if (peeps) activate_with_peephole(w, KILN_LSTM_OUTPUT, w->next_c);
  apply(w, 2, w->next_c, w->next_h, w->count);
  combine(w, w->next_h, w->next_h, KILN_BINARY_MUL, gate(w, KILN_LSTM_OUTPUT));
}

static void load_state(const walk *w, int input, size_t first_item, float *block) {
  const kiln_call *call = w->tile->call;
  const kiln_view *given = kiln_call_input(call, input);
  const size_t hidden = w->r->hidden;
  memset(block, 0, w->count * sizeof(float));
  for (size_t i = 0; given && i < w->rows; i++)
    if (kiln_recurrence_length(call, w->r, first_item + i))
      memcpy(block + i * hidden,
             (const float *)given->data + kiln_recurrence_state(w->r, w->direction, first_item + i),
             hidden * sizeof(float));
}

/* Writes Y, and makes the next state the current one, but for items that have no step at `time`. */
static void commit(walk *w, size_t first_item, size_t time) {
  const kiln_call *call = w->tile->call;
  const kiln_recurrence *r = w->r;
  const size_t bytes = r->hidden * sizeof(float);
  for (size_t i = 0, at = 0; i < w->rows; i++, at += r->hidden) {
    const size_t row = kiln_recurrence_row(r, time, first_item + i);
    float *y = (float *)call->out[0].data + (row * r->directions + w->direction) * r->hidden;
    if (time < kiln_recurrence_length(call, r, first_item + i)) {
      memcpy(y, w->next_h + at, bytes);
    } else {
      memset(y, 0, bytes);
      memcpy(w->next_h + at, w->h + at, bytes);
      memcpy(w->next_c + at, w->c + at, bytes);
    }
  }
  float *const h = w->h, *const c = w->c;
  w->h = w->next_h, w->c = w->next_c;
  w->next_h = h, w->next_c = c;
}

static kiln_status *recurrence_tile(const kiln_tile *tile) {
  static void (*const steps[])(const walk *) = {rnn_step, gru_step, lstm_step};
  const recurrence_params *params = tile->params;
  const kiln_recurrence *r = &params->r;
  const kiln_call *call = tile->call;
  KILN_TRY(kiln_recurrence_check_lengths(call, r));
  const kiln_range items = kiln_split(r->batch, params->groups, tile->index % params->groups);
  const size_t rows = items.end - items.begin, count = rows * r->hidden, pitch = call->in[0].pitch;
  float *scratch = tile->scratch;
  walk w = {tile,
            r,
            tile->index / params->groups,
            rows,
            count,
            .input_pitch = r->batch_first ? r->steps * pitch : pitch,
            .h = scratch,
            .c = scratch + count,
            .next_h = scratch + 2 * count,
            .next_c = scratch + 3 * count,
            .gates = scratch + 4 * count};
  load_state(&w, KILN_CELL_H, items.begin, w.h);
  load_state(&w, KILN_CELL_C, items.begin, w.c);
  size_t longest = 0;
  for (size_t item = items.begin; item < items.end; item++)
    longest = KILN_MAX(longest, kiln_recurrence_length(call, r, item));

  for (size_t step = 0; step < r->steps; step++) {
    const size_t time = kiln_recurrence_time(r, w.direction, step);
    w.inputs = (const float *)call->in[0].data + kiln_recurrence_row(r, time, items.begin) * pitch +
               w.direction * r->gates * r->hidden;
    w.backwards = step % 2;
    if (time < longest) steps[r->kind](&w);
    commit(&w, items.begin, time);
  }
  for (int output = 1; output < call->node->output_count; output++)
    for (size_t i = 0; i < rows; i++)
      memcpy(
          (float *)call->out[output].data + kiln_recurrence_state(r, w.direction, items.begin + i),
          (output == 1 ? w.h : w.c) + i * r->hidden, r->hidden * sizeof(float));
  return NULL;
}

/* As many groups as fill the threads evenly. One that is too small would wait for the weights. */
static size_t group_count(const kiln_planning *planning, const kiln_recurrence *r, double ns) {
  const size_t threads =
      KILN_MIN((size_t)planning->threads, kiln_tile_count(planning, SIZE_MAX, ns));
  const size_t per_round = kiln_div_up(threads, r->directions);
  const size_t groups = kiln_round_up(kiln_div_up(r->batch, MAX_ITEMS), per_round);
  return KILN_MIN(groups, kiln_div_up(r->batch, KILN_GEMM_STRIP / 2));
}

kiln_status *kiln_recurrence_plan(const kiln_planning *planning, kiln_step *step) {
  static const char *const names[] = {"rnn", "gru", "lstm"};
  const kiln_recurrence r = kiln_recurrence_of(&planning->call);
  step->multiply_adds = (uint64_t)kiln_view_count(&planning->call.in[0]) * r.hidden;
  if (planning->call.in[0].type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
    return NULL;
  }
  recurrence_params *params = KILN_NEW(planning->arena, recurrence_params, 1);
  params->r = r;
  params->groups =
      group_count(planning, &r, kiln_multiply_ns(planning->kernels, (double)step->multiply_adds));
  params->weights = (kiln_weights){.groups = r.directions * r.gates,
                                   .members = 1,
                                   .taps = 1,
                                   .depth = r.hidden,
                                   .columns = r.hidden,
                                   .group_stride = r.hidden * r.hidden,
                                   .row_stride = 1,
                                   .column_stride = r.hidden};
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, &params->weights, step, &phase));
  *phase = (kiln_phase){recurrence_tile, r.directions * params->groups};
  step->scratch_bytes = BLOCKS * kiln_div_up(r.batch, params->groups) * r.hidden * sizeof(float);
  step->kernel = names[r.kind];
  step->params = params;
  return NULL;
}
