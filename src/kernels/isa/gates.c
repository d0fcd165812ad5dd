/* The gates of RNN, GRU and LSTM. Each cell is written once and compiled twice: for the usual
 * sigmoid and tanh without options, where it stays in registers, and for all that ONNX allows. */
#include "kernels/isa/math.h"
#include "kernels/isa/series.h"
#include "kernels/simd/functions.h"

/* One vector of units. */
typedef struct units {
  const kiln_gating *gating;
  const kiln_gate_rows *rows;
  size_t first, lanes;
  bool usual;
} units;

enum { F, G, H };

static kiln_activation_kind usual_function(kiln_cell_kind kind, size_t function) {
  return function == F && kind != KILN_RNN ? KILN_ACTIVATION_SIGMOID : KILN_ACTIVATION_TANH;
}

static bool is_usual(const kiln_gating *gating) {
  bool usual = isinf(gating->clip) && !gating->peepholes && !gating->input_forget;
  for (size_t i = 0; i <= gating->kind; i++)
    usual &= gating->functions[i].fused.kind == usual_function(gating->kind, i);
  return usual;
}

static kiln_vf apply_any(const kiln_gate_function *f, kiln_vf x) {
  float lanes[KILN_LANES];
  kiln_vf_store(lanes, x);
  if (!f->other) KILN_ISA(kiln_math_activate)(&f->fused, 1, KILN_LANES, lanes, 0, lanes, 0);
  for (size_t i = 0; f->other && i < KILN_LANES; i++)
    lanes[i] = (float)f->other(lanes[i], f->fused.alpha, f->fused.beta);
  return kiln_vf_load(lanes);
}

KILN_INLINE kiln_vf apply(units u, kiln_cell_kind kind, size_t function, kiln_vf x) {
  if (!u.usual) return apply_any(&u.gating->functions[function], x);
  return usual_function(kind, function) == KILN_ACTIVATION_TANH ? kiln_vf_tanh(x)
                                                                : kiln_vf_sigmoid(x);
}

KILN_INLINE kiln_vf activate(units u, kiln_cell_kind kind, size_t function, kiln_vf x) {
  const float clip = u.gating->clip;
  if (!u.usual) x = kiln_vf_clamp(x, kiln_vf_splat(-clip), kiln_vf_splat(clip));
  return apply(u, kind, function, x);
}

KILN_INLINE kiln_vf load(units u, const float *row, size_t gate) {
  return kiln_load_lanes(row + gate * u.gating->hidden + u.first, u.lanes);
}

KILN_INLINE kiln_vf gate_input(units u, size_t gate) {
  return kiln_vf_add(load(u, u.rows->inputs, gate), load(u, u.rows->recalled, gate));
}

KILN_INLINE kiln_vf gru_gate(units u, size_t gate) {
  return activate(u, KILN_GRU, F, gate_input(u, gate));
}

KILN_INLINE kiln_vf gru(units u) {
  kiln_vf recalled = load(u, u.rows->recalled, KILN_GRU_NEW);
  if (u.gating->linear_before_reset) recalled = kiln_vf_mul(recalled, gru_gate(u, KILN_GRU_RESET));
  const kiln_vf fresh =
      activate(u, KILN_GRU, G, kiln_vf_add(recalled, load(u, u.rows->inputs, KILN_GRU_NEW)));
  return kiln_vf_fma(gru_gate(u, KILN_GRU_UPDATE), kiln_vf_sub(load(u, u.rows->h, 0), fresh),
                     fresh);
}

KILN_INLINE kiln_vf lstm_gate(units u, size_t gate, kiln_vf c) {
  kiln_vf x = gate_input(u, gate);
  if (!u.usual && u.gating->peepholes) x = kiln_vf_fma(load(u, u.gating->peepholes, gate), c, x);
  return activate(u, KILN_LSTM, F, x);
}

KILN_INLINE kiln_vf lstm(units u) {
  kiln_vf c = load(u, u.rows->c, 0);
  const kiln_vf input = lstm_gate(u, KILN_LSTM_INPUT, c);
  const kiln_vf forget = !u.usual && u.gating->input_forget ? kiln_vf_sub(kiln_vf_splat(1), input)
                                                            : lstm_gate(u, KILN_LSTM_FORGET, c);
  const kiln_vf fresh = activate(u, KILN_LSTM, G, gate_input(u, KILN_LSTM_NEW));
  c = kiln_vf_fma(forget, c, kiln_vf_mul(input, fresh));
  kiln_store_lanes(u.rows->c + u.first, c, u.lanes);
  return kiln_vf_mul(lstm_gate(u, KILN_LSTM_OUTPUT, c), apply(u, KILN_LSTM, H, c));
}

KILN_INLINE void advance(units u, kiln_cell_kind kind) {
  const kiln_vf h = kind == KILN_LSTM  ? lstm(u)
                    : kind == KILN_GRU ? gru(u)
                                       : activate(u, KILN_RNN, F, gate_input(u, 0));
  kiln_store_lanes(u.rows->next_h + u.first, h, u.lanes);
  kiln_store_lanes(u.rows->y + u.first, h, u.lanes);
}

/* The arguments are copies, so that stores cannot alias their fields. */
KILN_INLINE void advance_all(kiln_gating gating, kiln_gate_rows rows, kiln_range range, bool usual,
                             kiln_cell_kind kind) {
  size_t j = range.begin;
  for (; usual && j + KILN_LANES <= range.end; j += KILN_LANES)
    advance((units){&gating, &rows, j, KILN_LANES, true}, kind);
  for (; j < range.end; j += KILN_LANES)
    advance((units){&gating, &rows, j, KILN_MIN(range.end - j, KILN_LANES), usual}, kind);
}

void KILN_ISA(kiln_gates_advance)(const kiln_gating *gating, const kiln_gate_rows *rows,
                                  kiln_range range) {
  if (!is_usual(gating))
    advance_all(*gating, *rows, range, false, gating->kind);
  else if (gating->kind == KILN_LSTM)
    advance_all(*gating, *rows, range, true, KILN_LSTM);
  else if (gating->kind == KILN_GRU)
    advance_all(*gating, *rows, range, true, KILN_GRU);
  else
    advance_all(*gating, *rows, range, true, KILN_RNN);
}

void KILN_ISA(kiln_gates_reset)(const kiln_gating *gating, const kiln_gate_rows *rows,
                                kiln_range range) {
  const bool usual = is_usual(gating);
  for (size_t j = range.begin; j < range.end; j += KILN_LANES) {
    const units u = {gating, rows, j, KILN_MIN(range.end - j, KILN_LANES), usual};
    const kiln_vf kept = kiln_vf_mul(gru_gate(u, KILN_GRU_RESET), load(u, rows->h, 0));
    kiln_store_lanes(rows->next_h + j, kept, u.lanes);
  }
}
