/* The tuned Recurrence. A tile takes a group of the batch's items through a stretch of time in one
 * direction. Where that leaves threads idle, or has each wait for all the weights, the units are
 * cut into parts too, and their tiles meet after every step. */
#include <string.h>

#include "kernels/paired.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"
#include "ops/math/types.h"
#include "ops/recurrent/cell.h"

enum {
  MAX_ITEMS = 48,         /* per tile, so that its gates stay in cache */
  MEMORY_BOUND_ITEMS = 4, /* with fewer, a product waits for its weights */
  PAIRING_ITEMS = 8,
  MEETING_NS = 1000,
  LONGEST_TILE_NS = 1000 * 1000,
};

/* The workspace holds each of these for all directions and items, after any packed weights. */
enum { EVEN_H, ODD_H, CELL_STATE, STATES };

typedef struct recurrence_params {
  kiln_weights weights;
  kiln_recurrence r;
  size_t groups, parts;
  size_t steps_per_round;
  size_t state_offset, recalled_offset; /* in floats, into the workspace and the scratch */
} recurrence_params;

/* What a tile works on. */
typedef struct share {
  const kiln_tile *tile;
  const recurrence_params *params;
  size_t direction;
  kiln_range items, units;
  kiln_gating gating;
} share;

/* Whole cache lines, as neighbours may be different threads'. */
static size_t state_pitch(const kiln_recurrence *r) {
  return kiln_round_up(r->hidden, KILN_CACHE_LINE / sizeof(float));
}

static float *state_of(const kiln_tile *tile, size_t which, size_t direction, size_t item) {
  const recurrence_params *params = tile->params;
  const kiln_recurrence *r = &params->r;
  const size_t row = (which * r->directions + direction) * r->batch + item;
  return (float *)tile->workspace + params->state_offset + row * state_pitch(r);
}

static bool resets_first(const kiln_recurrence *r) {
  return r->kind == KILN_GRU && !r->linear_before_reset;
}

/* Products start at multiples of this, whether they are paired or not. */
static size_t panel_of(const kiln_kernels *kernels) {
  return KILN_MAX(kernels->gemm->panel_columns, KILN_PAIRED_PANEL);
}

/* ---- A step ---- */

/* Writes `h` R + bias to `recalled`, for the whole panels that cover `columns`. */
static void recall(const share *s, const float *h, kiln_range columns, float *recalled) {
  const kiln_recurrence *r = &s->params->r;
  const kiln_view *bias = kiln_call_input(s->tile->call, KILN_CELL_BIAS);
  const size_t width = r->gates * r->hidden, panel = panel_of(s->tile->kernels);
  const kiln_gemm gemm = {
      .depth = r->hidden,
      .a = h,
      .a_pitch = state_pitch(r),
      .b = kiln_weights_matrix(&s->params->weights, s->tile, s->direction),
      .output = {recalled, width, bias ? (const float *)bias->data + s->direction * width : NULL},
      .balance = kiln_weights_balance(&s->params->weights, s->direction),
  };
  columns.begin -= columns.begin % panel;
  columns.end = KILN_MIN(kiln_round_up(columns.end, panel), width);
  kiln_gemm_block(s->tile->kernels, &gemm, (kiln_range){0, s->items.end - s->items.begin}, columns,
                  s->tile->scratch);
}

/* The product goes in a piece per gate, back and forth from step to step, so that the weights that
 * were read last are read first. Paired products would scale h again for each piece. */
static void recall_gates(const share *s, size_t step, size_t gates, float *recalled) {
  const size_t hidden = s->params->r.hidden, unit = s->tile->kernels->gemm->row_columns;
  const float *h = state_of(s->tile, step % 2, s->direction, s->items.begin);
  if (s->params->weights.balance && s->params->parts == 1) {
    recall(s, h, (kiln_range){0, gates * hidden}, recalled);
    return;
  }
  for (size_t i = 0; i < gates; i++) {
    const size_t gate = step % 2 ? gates - 1 - i : i;
    kiln_range columns = {gate * hidden + s->units.begin, gate * hidden + s->units.end};
    if (s->params->parts == 1)
      columns = (kiln_range){kiln_round_up(columns.begin, unit),
                             KILN_MIN(kiln_round_up(columns.end, unit), gates * hidden)};
    if (columns.begin < columns.end) recall(s, h, columns, recalled);
  }
}

static kiln_gate_rows rows_of(const share *s, size_t step, size_t item, const float *recalled) {
  const kiln_recurrence *r = &s->params->r;
  const kiln_call *call = s->tile->call;
  const size_t row = kiln_recurrence_row(r, kiln_recurrence_time(r, s->direction, step), item);
  const size_t width = r->gates * r->hidden;
  return (kiln_gate_rows){
      .inputs = (const float *)call->in[0].data + row * call->in[0].pitch + s->direction * width,
      .recalled = recalled + (item - s->items.begin) * width,
      .h = state_of(s->tile, step % 2, s->direction, item),
      .c = state_of(s->tile, CELL_STATE, s->direction, item),
      .next_h = state_of(s->tile, 1 - step % 2, s->direction, item),
      .y = (float *)call->out[0].data + (row * r->directions + s->direction) * r->hidden,
  };
}

/* The new gate's product goes aside first, as its panels may cover some of the other gates. */
static void recall_after_reset(const share *s, size_t step, float *recalled) {
  const size_t hidden = s->params->r.hidden, width = 3 * hidden;
  const size_t count = (s->items.end - s->items.begin) * width;
  recall_gates(s, step, 2, recalled);
  for (size_t item = s->items.begin; item < s->items.end; item++) {
    const kiln_gate_rows rows = rows_of(s, step, item, recalled);
    s->tile->kernels->series->reset(&s->gating, &rows, s->units);
  }
  recall(s, state_of(s->tile, 1 - step % 2, s->direction, s->items.begin),
         (kiln_range){2 * hidden, width}, recalled + count);
  for (size_t at = 2 * hidden; at < count; at += width)
    memcpy(recalled + at, recalled + count + at, hidden * sizeof(float));
}

static void take_step(const share *s, size_t step, size_t longest) {
  const kiln_recurrence *r = &s->params->r;
  const size_t time = kiln_recurrence_time(r, s->direction, step);
  const size_t first = s->units.begin, bytes = (s->units.end - first) * sizeof(float);
  float *recalled = (float *)s->tile->scratch + s->params->recalled_offset;
  if (time < longest && resets_first(r))
    recall_after_reset(s, step, recalled);
  else if (time < longest)
    recall_gates(s, step, r->gates, recalled);
  for (size_t item = s->items.begin; item < s->items.end; item++) {
    const kiln_gate_rows rows = rows_of(s, step, item, recalled);
    if (time < kiln_recurrence_length(s->tile->call, r, item)) {
      s->tile->kernels->series->advance(&s->gating, &rows, s->units);
    } else {
      memset(rows.y + first, 0, bytes);
      memcpy(rows.next_h + first, rows.h + first, bytes);
    }
  }
}

/* ---- Tiles ---- */

static kiln_status *start_tile(const kiln_tile *tile) {
  const kiln_recurrence *r = &((const recurrence_params *)tile->params)->r;
  const size_t bytes = r->hidden * sizeof(float);
  KILN_TRY(kiln_recurrence_check_lengths(tile->call, r));
  for (int input = KILN_CELL_H; input <= KILN_CELL_C; input++) {
    const kiln_view *given = kiln_call_input(tile->call, input);
    for (size_t direction = 0; direction < r->directions; direction++)
      for (size_t item = 0; item < r->batch; item++) {
        float *state = state_of(tile, input == KILN_CELL_H ? EVEN_H : CELL_STATE, direction, item);
        const size_t at = kiln_recurrence_state(r, direction, item);
        if (given && kiln_recurrence_length(tile->call, r, item))
          memcpy(state, (const float *)given->data + at, bytes);
        else
          memset(state, 0, bytes);
      }
  }
  return NULL;
}

static void give_last_states(const share *s) {
  const kiln_recurrence *r = &s->params->r;
  const kiln_call *call = s->tile->call;
  for (int output = 1; output < call->node->output_count; output++)
    for (size_t item = s->items.begin; item < s->items.end; item++) {
      float *to = (float *)call->out[output].data + kiln_recurrence_state(r, s->direction, item);
      const float *from =
          state_of(s->tile, output == 1 ? r->steps % 2 : CELL_STATE, s->direction, item);
      memcpy(to + s->units.begin, from + s->units.begin,
             (s->units.end - s->units.begin) * sizeof(float));
    }
}

static kiln_range units_of(const kiln_kernels *kernels, size_t hidden, size_t parts, size_t part) {
  const size_t panel = panel_of(kernels);
  const kiln_range panels = kiln_split(kiln_div_up(hidden, panel), parts, part);
  return (kiln_range){panels.begin * panel, KILN_MIN(panels.end * panel, hidden)};
}

static kiln_status *steps_tile(const kiln_tile *tile) {
  const recurrence_params *params = tile->params;
  const kiln_recurrence *r = &params->r;
  const kiln_view *peepholes = kiln_call_input(tile->call, KILN_CELL_PEEPHOLES);
  /* A thread's neighbouring tiles read the same weights. */
  const size_t matrix_part = tile->index / params->groups, direction = matrix_part / params->parts;
  const share s = {
      tile,
      params,
      direction,
      kiln_split(r->batch, params->groups, tile->index % params->groups),
      units_of(tile->kernels, r->hidden, params->parts, matrix_part % params->parts),
      {r->kind, r->linear_before_reset, r->input_forget, r->clip, r->functions[direction],
       peepholes ? (const float *)peepholes->data + direction * 3 * r->hidden : NULL, r->hidden},
  };
  size_t longest = 0;
  for (size_t item = s.items.begin; item < s.items.end; item++)
    longest = KILN_MAX(longest, kiln_recurrence_length(tile->call, r, item));
  const size_t first = tile->round * params->steps_per_round;
  const size_t end = KILN_MIN(first + params->steps_per_round, r->steps);
  for (size_t step = first; step < end; step++) take_step(&s, step, longest);
  if (end == r->steps) give_last_states(&s);
  return NULL;
}

/* ---- Planning ---- */

/* Of one tile's step. */
static double step_ns(const kiln_kernels *kernels, const recurrence_params *params) {
  const kiln_recurrence *r = &params->r;
  const size_t panel = panel_of(kernels);
  const size_t units = units_of(kernels, r->hidden, params->parts, 0).end +
                       (params->parts > 1 && r->hidden % panel ? panel : 0);
  const size_t items = kiln_div_up(r->batch, params->groups);
  /* Some of the wait for the weights shows even among many items, and the gates cost as much as 24
   * more of the depth. */
  const size_t rows = KILN_MAX(items, MEMORY_BOUND_ITEMS) + 1;
  return kiln_multiply_ns(kernels, (double)(r->gates * units * (rows * r->hidden + items * 24)));
}

static void share_out(const kiln_planning *planning, recurrence_params *params) {
  const kiln_recurrence *r = &params->r;
  const size_t fewest = kiln_div_up(r->batch, MAX_ITEMS);
  recurrence_params trial = *params;
  trial.groups = trial.parts = 1;
  const double all_ns = step_ns(planning->kernels, &trial) * (double)(r->steps * r->directions);
  const size_t threads =
      KILN_MIN((size_t)planning->threads, kiln_tile_count(planning, SIZE_MAX, all_ns));
  const size_t per_direction = kiln_div_up(threads, r->directions);
  const size_t panels = kiln_div_up(r->hidden, panel_of(planning->kernels));
  const size_t most_parts = resets_first(r) ? 1 : KILN_MIN(per_direction, panels);
  double best_ns = 0;
  for (; trial.parts <= most_parts; trial.parts++) {
    trial.groups = KILN_MIN(kiln_round_up(fewest, per_direction / trial.parts),
                            kiln_div_up(r->batch, MEMORY_BOUND_ITEMS));
    const double tile_ns = step_ns(planning->kernels, &trial);
    const size_t waves = kiln_div_up(r->directions * trial.groups * trial.parts, threads);
    const double ns = (double)waves * tile_ns + (trial.parts > 1 ? MEETING_NS : 0);
    if (trial.parts > 1 && ns >= best_ns) continue;
    trial.steps_per_round = trial.parts > 1 ? 1 : 1 + (size_t)(LONGEST_TILE_NS / tile_ns);
    best_ns = ns;
    *params = trial;
  }
}

kiln_status *kiln_recurrence_plan(const kiln_planning *planning, kiln_step *step) {
  static const char *const names[] = {"rnn", "gru", "lstm"};
  const kiln_recurrence r = kiln_recurrence_of(&planning->call);
  step->multiply_adds = (uint64_t)kiln_view_count(&planning->call.in[0]) * r.hidden;
  if (planning->call.in[0].type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
    return NULL;
  }
  const size_t width = r.gates * r.hidden;
  recurrence_params *params = KILN_NEW(planning->arena, recurrence_params, 1);
  params->r = r;
  share_out(planning, params);
  const size_t items = kiln_div_up(r.batch, params->groups);
  params->weights = (kiln_weights){.groups = r.directions,
                                   .members = 1,
                                   .taps = 1,
                                   .depth = r.hidden,
                                   .columns = width,
                                   .group_stride = width * r.hidden,
                                   .row_stride = 1,
                                   .column_stride = r.hidden,
                                   .pairing_rows = items >= PAIRING_ITEMS ? items : 0};
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, &params->weights, step, &phase));
  phase[0] = (kiln_phase){start_tile, 1};
  phase[1] = (kiln_phase){steps_tile, r.directions * params->parts * params->groups,
                          kiln_div_up(r.steps, params->steps_per_round)};
  params->state_offset = step->workspace_bytes / sizeof(float);
  step->workspace_bytes += STATES * r.directions * r.batch * state_pitch(&r) * sizeof(float);
  if (params->weights.balance) {
    step->saved_multiply_adds = step->multiply_adds / 3;
    step->scratch_bytes = kiln_gemm_scratch_bytes(items, r.hidden, true);
  }
  params->recalled_offset = step->scratch_bytes / sizeof(float);
  step->scratch_bytes += (resets_first(&r) ? 2 : 1) * items * width * sizeof(float);
  step->kernel = names[r.kind];
  step->params = params;
  return NULL;
}
