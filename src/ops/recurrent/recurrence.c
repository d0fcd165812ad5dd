/* The shape rule and the reference of Recurrence. */
#include <string.h>

#include "ops/batch.h"
#include "ops/math/types.h"
#include "ops/recurrent/cell.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

static kiln_status *recurrence_infer(const kiln_infer *infer) {
  kiln_recurrence r;
  KILN_TRY(kiln_recurrence_read(infer->node, &r));
  KILN_TRY(kiln_expect_types(infer, 0, KILN_FLOATS));
  const kiln_type type = infer->in[0]->type;
  const kiln_shape *g = &infer->in[0]->shape, *weights = &infer->in[1]->shape;
  if (g->rank != 3 || weights->rank != 3) return kiln_invalid("'X' and 'R' must have three axes");
  if (r.kind != KILN_LSTM && (infer->node->output_count > 2 || infer->node->input_count > 5))
    return kiln_invalid("only an LSTM has a cell state");

  kiln_symbols *symbols = infer->symbols;
  const kiln_dim hidden = kiln_attr_find(infer->node, "hidden_size")
                              ? kiln_dim_of(kiln_attr_int(infer->node, "hidden_size", 0))
                              : weights->dims[2];
  const kiln_dim directions = kiln_dim_of((int64_t)r.directions), batch = g->dims[!r.batch_first];
  const kiln_dim width = kiln_dim_mul(symbols, hidden, kiln_dim_of((int64_t)r.gates));
  const kiln_shape state = r.batch_first ? (kiln_shape){3, {batch, directions, hidden}}
                                         : (kiln_shape){3, {directions, batch, hidden}};
  const struct {
    const char *name;
    kiln_shape shape;
  } expected[] = {
      {"X times W", {3, {g->dims[0], g->dims[1], kiln_dim_mul(symbols, directions, width)}}},
      {"R", {3, {directions, width, hidden}}},
      {"each half of B", {2, {directions, width}}},
      {"sequence_lens", {1, {batch}}},
      {"initial_h", state},
      {"initial_c", state},
      {"P", {2, {directions, kiln_dim_mul(symbols, hidden, kiln_dim_of(3))}}},
  };
  for (int i = infer->node->input_count - 1; i >= 0; i--) {
    const kiln_fact *in = infer->in[i];
    if (!in) continue;
    KILN_TRY(i == KILN_CELL_LENGTHS ? kiln_check_index_type(in, expected[i].name)
                                    : kiln_check_same_type(in, expected[i].name, type));
    KILN_TRY(kiln_check_shape(in, expected[i].name, &expected[i].shape));
  }
  infer->out[0] = (kiln_fact){type, {4, {g->dims[0], g->dims[1], directions, hidden}}};
  for (int i = 1; i < infer->node->output_count; i++) infer->out[i] = (kiln_fact){type, state};
  return NULL;
}

/* One item of the batch, in one direction. */
typedef struct lane {
  const kiln_call *call;
  const kiln_recurrence *r;
  size_t direction, row;
  double *h, *c, *next, *reset; /* each of `hidden` numbers */
} lane;

static double element(const lane *l, int input, size_t index) {
  const kiln_view *view = kiln_call_input(l->call, input);
  return view ? kiln_load_real(view->type, view->data, index) : 0;
}

static size_t unit_of(const lane *l, size_t gate, size_t j) {
  return (l->direction * l->r->gates + gate) * l->r->hidden + j;
}

static double from_input(const lane *l, size_t gate, size_t j) {
  return element(l, 0, l->row * kiln_view_columns(l->call->in) + unit_of(l, gate, j));
}

static double from_state(const lane *l, size_t gate, size_t j, const double *h) {
  const size_t unit = unit_of(l, gate, j), hidden = l->r->hidden;
  double sum = element(l, KILN_CELL_BIAS, unit);
  for (size_t k = 0; k < hidden; k++) sum += h[k] * element(l, 1, unit * hidden + k);
  return sum;
}

static double activate(const lane *l, size_t function, double x) {
  const double clip = l->r->clip;
  return kiln_gate_apply(&l->r->functions[l->direction][function], x > clip    ? clip
                                                                   : x < -clip ? -clip
                                                                               : x);
}

static double gate_input(const lane *l, size_t gate, size_t j) {
  return from_input(l, gate, j) + from_state(l, gate, j, l->h);
}

static double gru_unit(const lane *l, size_t j) {
  const double update = activate(l, 0, gate_input(l, KILN_GRU_UPDATE, j));
  const double recalled = l->r->linear_before_reset
                              ? l->reset[j] * from_state(l, KILN_GRU_NEW, j, l->h)
                              : from_state(l, KILN_GRU_NEW, j, l->reset);
  const double fresh = activate(l, 1, from_input(l, KILN_GRU_NEW, j) + recalled);
  return (1 - update) * fresh + update * l->h[j];
}

static double lstm_gate(const lane *l, size_t gate, size_t j) {
  const size_t peephole = (l->direction * 3 + gate) * l->r->hidden + j;
  const bool peeps = kiln_call_input(l->call, KILN_CELL_PEEPHOLES);
  const double peeped = peeps ? element(l, KILN_CELL_PEEPHOLES, peephole) * l->c[j] : 0;
  return activate(l, 0, gate_input(l, gate, j) + peeped);
}

static double lstm_unit(const lane *l, size_t j) {
  const double input = lstm_gate(l, KILN_LSTM_INPUT, j);
  const double forget = l->r->input_forget ? 1 - input : lstm_gate(l, KILN_LSTM_FORGET, j);
  l->c[j] = forget * l->c[j] + input * activate(l, 1, gate_input(l, KILN_LSTM_NEW, j));
  return lstm_gate(l, KILN_LSTM_OUTPUT, j) *
         kiln_gate_apply(&l->r->functions[l->direction][2], l->c[j]);
}

static void advance(const lane *l) {
  const kiln_recurrence *r = l->r;
  for (size_t j = 0; r->kind == KILN_GRU && j < r->hidden; j++)
    l->reset[j] =
        activate(l, 0, gate_input(l, KILN_GRU_RESET, j)) * (r->linear_before_reset ? 1 : l->h[j]);
  for (size_t j = 0; j < r->hidden; j++)
    l->next[j] = r->kind == KILN_LSTM  ? lstm_unit(l, j)
                 : r->kind == KILN_GRU ? gru_unit(l, j)
                                       : activate(l, 0, gate_input(l, 0, j));
  memcpy(l->h, l->next, r->hidden * sizeof *l->h);
}

static void run_lane(lane *l, size_t item) {
  const kiln_recurrence *r = l->r;
  const kiln_view *out = l->call->out;
  const size_t state = kiln_recurrence_state(r, l->direction, item);
  const size_t length = kiln_recurrence_length(l->call, r, item);
  for (size_t j = 0; j < r->hidden; j++) {
    l->h[j] = length ? element(l, KILN_CELL_H, state + j) : 0;
    l->c[j] = length ? element(l, KILN_CELL_C, state + j) : 0;
  }
  for (size_t step = 0; step < r->steps; step++) {
    const size_t time = kiln_recurrence_time(r, l->direction, step);
    l->row = kiln_recurrence_row(r, time, item);
    if (time < length) advance(l);
    for (size_t j = 0; j < r->hidden; j++)
      kiln_store_real(out->type, out->data, (l->row * r->directions + l->direction) * r->hidden + j,
                      time < length ? l->h[j] : 0);
  }
  for (int i = 1; i < l->call->node->output_count; i++)
    for (size_t j = 0; j < r->hidden; j++)
      kiln_store_real(out->type, out[i].data, state + j, (i == 1 ? l->h : l->c)[j]);
}

static kiln_status *recurrence_reference(const kiln_call *call) {
  const kiln_recurrence r = kiln_recurrence_of(call);
  KILN_TRY(kiln_recurrence_check_lengths(call, &r));
  const size_t n = r.hidden, bytes = 4 * n * sizeof(double);
  double *memory = kiln_alloc(call->allocator, bytes);
  if (!memory) return kiln_out_of_memory();
  lane l = {
      call, &r, .h = memory, .c = memory + n, .next = memory + 2 * n, .reset = memory + 3 * n};
  for (; l.direction < r.directions; l.direction++)
    for (size_t item = 0; item < r.batch; item++) run_lane(&l, item);
  kiln_free(call->allocator, memory, bytes);
  return NULL;
}

static bool recurrence_batch(const kiln_batching *b) {
  const int axis = kiln_attr_int(b->node, "layout", 0) ? 0 : 1;
  return b->axis == axis && kiln_batch_along(b, 0, axis) &&
         kiln_batch_along(b, KILN_CELL_LENGTHS, 0) && kiln_batch_along(b, KILN_CELL_H, axis) &&
         kiln_batch_along(b, KILN_CELL_C, axis);
}

const kiln_op kiln_op_recurrence = {
    .name = "Recurrence",
    .min_inputs = 2,
    .max_inputs = 7,
    .max_outputs = 3,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS(KILN_RECURRENT_ATTRS, {"cell", KILN_ATTR_STRING},
                        {"linear_before_reset", KILN_ATTR_INT}, {"input_forget", KILN_ATTR_INT}),
    .infer = recurrence_infer,
    .reference = recurrence_reference,
    .plan = kiln_recurrence_plan,
    .batch = recurrence_batch,
};
