/* Recurrent sequences, and their cells, which are sequences of one step. */
#include <ctype.h>

#include "import/openvino/layer.h"

typedef struct operands {
  kiln_value *x, *h, *c, *lengths, *w, *r, *b;
} operands;

static const char *cell_of(const kiln_lowering *op) {
  const char initial = kiln_ov_layer_of(op)->implementation->type[0];
  return initial == 'L' ? "LSTM" : initial == 'G' ? "GRU" : "RNN";
}

/* From "sigmoid, tanh" to "Sigmoid,Tanh", once for each direction. NULL for the usual ones. */
static const char *activations_of(kiln_lowering *op, bool both_ways) {
  char *names = kiln_arena_printf(op->import->scratch, "%s", kiln_ov_text(op, "activations", ""));
  char *end = names;
  for (const char *at = names; *at; at++) {
    const bool starts = end == names || end[-1] == ',';
    if (*at != ' ') *end++ = (char)(starts ? toupper((unsigned char)*at) : *at);
  }
  *end = '\0';
  if (!*names) return NULL;
  return both_ways ? kiln_arena_printf(op->import->scratch, "%s,%s", names, names) : names;
}

/* From the gates f, i, c, o to i, o, f, c. */
static kiln_value *reorder_gates(kiln_lowering *op, kiln_value *weights) {
  kiln_value *gates[4];
  kiln_build_many(op, "Split", ATTRS(AS_INT("axis", 1), AS_INT("num_outputs", 4)), VALUES(weights),
                  gates, 4);
  return CONCAT(op, 1, gates[1], gates[3], gates[0], gates[2]);
}

/* The file has the sum of the two biases, but for the one that a reset gate applies to. */
static kiln_value *both_biases(kiln_lowering *op, kiln_value *sum, bool last_is_recurrent) {
  if (!last_is_recurrent)
    return CONCAT(op, 1, sum, BUILD(op, "Expand", LIKE(sum, 0), BUILD(op, "Shape", sum)));
  kiln_value *parts[4];
  kiln_build_many(op, "Split", ATTRS(AS_INT("axis", 1), AS_INT("num_outputs", 4)), VALUES(sum),
                  parts, 4);
  kiln_value *zeros = BUILD(op, "Expand", LIKE(sum, 0), BUILD(op, "Shape", parts[0]));
  return CONCAT(op, 1, parts[0], parts[1], parts[2], zeros, zeros, parts[3]);
}

/* Sets Y as [batch, time, directions, hidden], and the last states. */
static void recur(kiln_lowering *op, operands in, kiln_value **outputs) {
  static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
  const char *cell = cell_of(op),
             *direction = directions[kiln_ov_choice(op, "direction", directions)];
  const bool resets_later = kiln_is(cell, "GRU") && kiln_ov_flag(op, "linear_before_reset", false);
  const char *activations = activations_of(op, direction == directions[2]);
  const float clip = (float)kiln_ov_real(op, "clip", 0);
  if (in.c) {
    CHOICE("weights_format", "fico");
    kiln_ov_refuse(op, kiln_ov_flag(op, "input_forget", false), "input_forget");
    in.w = reorder_gates(op, in.w);
    in.r = reorder_gates(op, in.r);
    if (in.b) in.b = reorder_gates(op, in.b);
  }
  kiln_attr attrs[6] = {AS_INT("layout", 1), AS_STRING("direction", direction)}, *next = attrs + 2;
  if (activations) *next++ = (kiln_attr)AS_STRING("activations", activations);
  if (clip != 0) *next++ = (kiln_attr)AS_FLOAT("clip", clip);
  if (resets_later) *next = (kiln_attr)AS_INT("linear_before_reset", 1);
  kiln_build_many(op, cell, attrs,
                  VALUES(in.x, in.w, in.r, in.b ? both_biases(op, in.b, resets_later) : NULL,
                         in.lengths, in.h, in.c),
                  outputs, in.c ? 3 : 2);
}

static void lower_sequence(kiln_lowering *op) {
  const int has_c = kiln_is(cell_of(op), "LSTM");
  kiln_value **rest = &IN(2 + has_c);
  recur(op,
        (operands){IN(0), IN(1), has_c ? IN(2) : NULL, kiln_ov_indices(op, rest[0]), rest[1],
                   rest[2], rest[3]},
        op->node.outputs);
  OUT(0) = kiln_ov_move_axis(op, OUT(0), 1, 2);
}

static void lower_cell(kiln_lowering *op) {
  const int has_c = kiln_is(cell_of(op), "LSTM");
  for (int i = 0; i < op->node.input_count; i++)
    IN(i) = BUILD(op, "Unsqueeze", IN(i), INTS(op, i < 2 + has_c));
  kiln_value **rest = &IN(2 + has_c), *outputs[3];
  recur(op, (operands){IN(0), IN(1), has_c ? IN(2) : NULL, NULL, rest[0], rest[1], rest[2]},
        outputs);
  for (int i = 0; i <= has_c; i++) OUT(i) = BUILD(op, "Squeeze", outputs[1 + i], INTS(op, 1));
}

const kiln_ov_operator kiln_ov_recurrent_operators[] = {
    {"GRUCell", 4, 5, lower_cell, "MatMul Recurrence"},
    {"GRUSequence", 6, 6, lower_sequence, "MatMul Recurrence"},
    {"LSTMCell", 5, 6, lower_cell, "MatMul Recurrence"},
    {"LSTMSequence", 7, 7, lower_sequence, "MatMul Recurrence"},
    {"RNNCell", 4, 5, lower_cell, "MatMul Recurrence"},
    {"RNNSequence", 6, 6, lower_sequence, "MatMul Recurrence"},
    {0},
};
