/* Recurrent layers and their cells. */
#include "import/pytorch/aten/aten.h"
#include "import/pytorch/guess.h"

typedef struct cell {
  const char *type;
  int gates, states;
  int64_t order[4];           /* of PyTorch's gates, for ONNX */
  const char *activations[2]; /* for one direction and for two, where they are not the default */
} cell;

enum { LSTM, GRU, TANH, RELU };

static const cell cells[] = {
    [LSTM] = {"LSTM", 4, 2, {0, 3, 1, 2}},
    [GRU] = {"GRU", 3, 1, {1, 0, 2}},
    [TANH] = {"RNN", 1, 1},
    [RELU] = {"RNN", 1, 1, .activations = {"Relu", "Relu,Relu"}},
};

/* One direction's parameter, with ONNX's order of gates and an axis for the direction. */
static kiln_value *reorder(aten_call *c, const pt_value *parameter) {
  kiln_lowering *op = c->op;
  const cell *kind = &cells[c->entry->variant];
  kiln_value *x = kiln_pt_read(c->p, parameter);
  kiln_value *gates = RESHAPE(op, x, INTS(op, kind->gates, -1));
  gates =
      BUILD(op, "Gather", gates, kiln_graph_add_ints(op->graph, kind->order, (size_t)kind->gates));
  return RESHAPE(op, gates, INTS(op, 1), BUILD(op, "Shape", x));
}

/* One layer on [time, batch, features]. `parameters` has `each` for each direction: two weights,
 * then maybe two biases. Replaces `states`, and returns [time, directions, batch, hidden]. */
static kiln_value *layer(aten_call *c, kiln_value *x, pt_value *const *parameters, int each,
                         int directions, kiln_value *states[2]) {
  kiln_lowering *op = c->op;
  const cell *kind = &cells[c->entry->variant];
  kiln_value *joined[4] = {0}, *outputs[3];
  for (int i = 0; i < each; i++) {
    joined[i] = reorder(c, parameters[i]);
    if (directions == 2) joined[i] = CONCAT(op, 0, joined[i], reorder(c, parameters[each + i]));
  }
  kiln_attr attrs[5] = {AS_STRING("direction", directions == 2 ? "bidirectional" : "forward"),
                        AS_INT("hidden_size", kiln_aten_fixed_size(c, joined[1], -1))};
  if (kind == &cells[GRU]) attrs[2] = (kiln_attr)AS_INT("linear_before_reset", 1);
  if (kind == &cells[RELU])
    attrs[2] = (kiln_attr)AS_STRING("activations", kind->activations[directions - 1]);
  kiln_value *bias = each == 4 ? CONCAT(op, 1, joined[2], joined[3]) : NULL;
  kiln_build_many(op, kind->type, attrs,
                  VALUES(x, joined[0], joined[1], bias, NULL, states[0], states[1]), outputs,
                  1 + kind->states);
  for (int i = 0; i < kind->states; i++) states[i] = outputs[1 + i];
  return outputs[0];
}

/* Fails unless there are as many as the cell has. */
static bool read_states(aten_call *c, kiln_value *states[2]) {
  const pt_value *given = c->args[1];
  const bool is_pair = c->entry->variant == LSTM;
  if (is_pair && given->count != 2) kiln_aten_fail(c, kiln_invalid("expected two hidden states"));
  if (c->op->status) return false;
  states[0] = kiln_pt_read(c->p, is_pair ? given->items[0] : given);
  states[1] = is_pair ? kiln_pt_read(c->p, given->items[1]) : NULL;
  return true;
}

static kiln_value *stacked_layers(aten_call *c) {
  enum { PARAMETERS = 2, HAS_BIASES, LAYERS, DROPOUT, TRAIN, BIDIRECTIONAL, BATCH_FIRST };
  static const int64_t swap[] = {1, 0, 2};
  kiln_lowering *op = c->op;
  const pt_value *parameters = c->args[PARAMETERS];
  const int each = aten_flag(c, HAS_BIASES) ? 4 : 2, directions = 1 + aten_flag(c, BIDIRECTIONAL);
  const size_t stride = (size_t)each * (size_t)directions, count = parameters->count / stride;
  const bool batch_first = aten_flag(c, BATCH_FIRST);
  kiln_value *initial[2], *final[2] = {0};
  if (!count || parameters->count % stride || (int64_t)count != kiln_aten_int(c, LAYERS, 1))
    return kiln_aten_fail(c, kiln_unsupported("projections (proj_size) are not supported"));
  if (aten_flag(c, TRAIN) && kiln_aten_real(c, DROPOUT, 0) != 0)
    return kiln_aten_fail(c,
                          kiln_unsupported("it has dropout; call eval() before saving the model"));
  if (!read_states(c, initial)) return NULL;
  const kiln_value *weight = kiln_pt_read(c->p, parameters->items[0]);
  kiln_pt_expect_tensor(c->args[0], weight->fact.type, 3);
  kiln_pt_expect_size(c->p, aten_dim(c->x, -1), aten_dim(weight, -1));

  kiln_value *x = batch_first ? kiln_build_transpose(op, c->x, swap, 3) : c->x;
  for (size_t i = 0; i < count && !op->status; i++) {
    kiln_value *states[2] = {0};
    for (int k = 0; k < 2 && initial[k]; k++)
      states[k] = kiln_build_part(op, initial[k], 0, (int64_t)i * directions,
                                  (int64_t)(i + 1) * directions);
    x = layer(c, x, parameters->items + i * stride, each, directions, states);
    x = kiln_build_transpose(op, x, (const int64_t[]){0, 2, 1, 3}, 4);
    x = RESHAPE(op, x, kiln_build_sizes(op, x, 0, 2),
                BUILD(op, "ReduceProd", kiln_build_sizes(op, x, 2, 4)));
    for (int k = 0; k < 2 && initial[k]; k++)
      final[k] = i ? CONCAT(op, 0, final[k], states[k]) : states[k];
  }
  if (batch_first) x = kiln_build_transpose(op, x, swap, 3);
  return initial[1] ? TUPLE(c, x, final[0], final[1]) : TUPLE(c, x, final[0]);
}

static kiln_value *one_step(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *states[2];
  if (!read_states(c, states)) return NULL;
  for (int k = 0; k < 2 && states[k]; k++) states[k] = aten_unsqueeze(op, states[k], 0);
  layer(c, aten_unsqueeze(op, c->x, 0), c->args + 2, c->in[4] || c->in[5] ? 4 : 2, 1, states);
  kiln_value *hidden = aten_squeeze(op, states[0], 0);
  return states[1] ? TUPLE(c, hidden, aten_squeeze(op, states[1], 0)) : hidden;
}

#define LAYERS(state)                                                      \
  "input:T hx:" state                                                      \
  " params:L has_biases:i num_layers:i dropout:n train:i bidirectional:i " \
  "batch_first:i"
#define CELL(state) "input:T hx:" state " w_ih:T w_hh:T b_ih:T? b_hh:T?"

const aten_operator kiln_aten_recurrent[] = {
    {"lstm", LAYERS("L"), stacked_layers, "MatMul Recurrence", LSTM, ATEN_STRIDED},
    {"gru", LAYERS("T"), stacked_layers, "MatMul Recurrence", GRU, ATEN_STRIDED},
    {"rnn_tanh", LAYERS("T"), stacked_layers, "MatMul Recurrence", TANH, ATEN_STRIDED},
    {"rnn_relu", LAYERS("T"), stacked_layers, "MatMul Recurrence", RELU, ATEN_STRIDED},
    {"lstm_cell", CELL("L"), one_step, "MatMul Recurrence", LSTM},
    {"gru_cell", CELL("T"), one_step, "MatMul Recurrence", GRU},
    {"rnn_tanh_cell", CELL("T"), one_step, "MatMul Recurrence", TANH},
    {"rnn_relu_cell", CELL("T"), one_step, "MatMul Recurrence", RELU},
    {0},
};
