#include "ops/recurrent/cell.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "ops/activation.h"
#include "ops/tensor/rule.h"

#define FUNCTION(name, expression)                          \
  static double name(double x, double alpha, double beta) { \
    (void)alpha, (void)beta;                                \
    return expression;                                      \
  }
FUNCTION(affine, beta + x * alpha)
FUNCTION(thresholded, x > alpha ? x : 0)
FUNCTION(scaled_tanh, tanh(x *beta) * alpha)
FUNCTION(elu, x < 0 ? alpha * expm1(x) : x)
FUNCTION(softsign, x / (1 + fabs(x)))
FUNCTION(softplus, fmax(x, 0) + log1p(exp(-fabs(x))))

static const struct {
  const char *name;
  int parameters; /* how many of alpha and beta it takes from the node's lists */
  kiln_gate_function function;
} FUNCTIONS[] = {
    {"sigmoid", 0, {{KILN_ACTIVATION_SIGMOID}}},
    {"tanh", 0, {{KILN_ACTIVATION_TANH}}},
    {"relu", 0, {{KILN_ACTIVATION_CLAMP, 0, INFINITY}}},
    {"leakyrelu", 1, {{KILN_ACTIVATION_LEAKY_RELU, 0.01f}}},
    {"hardsigmoid", 2, {{KILN_ACTIVATION_HARD_SIGMOID, 0.2f, 0.5f}}},
    {"affine", 2, {{.alpha = 1}, affine}},
    {"thresholdedrelu", 1, {{.alpha = 1}, thresholded}},
    {"scaledtanh", 2, {{.alpha = 1, .beta = 1}, scaled_tanh}},
    {"elu", 1, {{.alpha = 1}, elu}},
    {"softsign", 0, {.other = softsign}},
    {"softplus", 0, {.other = softplus}},
};

double kiln_gate_apply(const kiln_gate_function *function, double x) {
  return function->other ? function->other(x, function->fused.alpha, function->fused.beta)
                         : kiln_activation_reference(function->fused, x);
}

static bool spells(const char *text, size_t length, const char *name) {
  for (size_t i = 0; i < length; i++)
    if (tolower((unsigned char)text[i]) != name[i]) return false;
  return !name[length];
}

static void take_parameter(const kiln_node *node, const char *list, size_t *taken, float *out) {
  const kiln_attr *attr = kiln_attr_find(node, list);
  if (attr && *taken < attr->count) *out = attr->floats[(*taken)++];
}

static kiln_status *read_functions(const kiln_node *node, kiln_recurrence *r) {
  static const char *const defaults[] = {"Tanh,Tanh", "Sigmoid,Tanh,Sigmoid,Tanh",
                                         "Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh"};
  const char *text = kiln_attr_string(node, "activations", defaults[r->kind]);
  const size_t each = (size_t)r->kind + 1;
  size_t alphas = 0, betas = 0;
  for (size_t i = 0; i < each * r->directions; i++) {
    if (!*text)
      return kiln_invalid("'activations' has %zu names; expected %zu", i, each * r->directions);
    const size_t length = strcspn(text, ",");
    size_t found = 0;
    while (found < KILN_COUNT(FUNCTIONS) && !spells(text, length, FUNCTIONS[found].name)) found++;
    if (found == KILN_COUNT(FUNCTIONS))
      return kiln_unsupported("activation '%.*s' is not supported", (int)KILN_MIN(length, 64),
                              text);
    kiln_gate_function *f = &r->functions[i / each][i % each];
    *f = FUNCTIONS[found].function;
    const int parameters = FUNCTIONS[found].parameters;
    if (parameters > 0) take_parameter(node, "activation_alpha", &alphas, &f->fused.alpha);
    if (parameters > 1) take_parameter(node, "activation_beta", &betas, &f->fused.beta);
    text += length + (text[length] == ',');
  }
  return NULL;
}

kiln_status *kiln_recurrence_read(const kiln_node *node, kiln_recurrence *out) {
  static const char *const cells[] = {"RNN", "GRU", "LSTM", NULL};
  static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
  static const size_t gates[] = {[KILN_RNN] = 1, [KILN_GRU] = 3, [KILN_LSTM] = 4};
  int kind, direction;
  *out = (kiln_recurrence){0};
  KILN_TRY(kiln_read_choice(node, "cell", cells, &kind));
  KILN_TRY(kiln_read_choice(node, "direction", directions, &direction));
  *out = (kiln_recurrence){
      .kind = (kiln_cell_kind)kind,
      .gates = gates[kind],
      .directions = direction == 2 ? 2 : 1,
      .reversed = direction > 0,
      .batch_first = kiln_attr_int(node, "layout", 0) != 0,
      .linear_before_reset = kiln_attr_int(node, "linear_before_reset", 0) != 0,
      .input_forget = kiln_attr_int(node, "input_forget", 0) != 0,
      .clip = kiln_attr_float(node, "clip", INFINITY),
  };
  if (!(out->clip > 0)) return kiln_invalid("'clip' is %g; expected more than 0", out->clip);
  return read_functions(node, out);
}

kiln_recurrence kiln_recurrence_of(const kiln_call *call) {
  kiln_recurrence r;
  kiln_status_free(kiln_recurrence_read(call->node, &r));
  r.steps = (size_t)call->in[0].shape[r.batch_first];
  r.batch = (size_t)call->in[0].shape[!r.batch_first];
  r.hidden = kiln_view_columns(&call->in[1]);
  return r;
}

size_t kiln_recurrence_length(const kiln_call *call, const kiln_recurrence *r, size_t item) {
  const kiln_view *lengths = kiln_call_input(call, KILN_CELL_LENGTHS);
  return lengths ? (size_t)kiln_load_integer(lengths->type, lengths->data, item) : r->steps;
}

kiln_status *kiln_recurrence_check_lengths(const kiln_call *call, const kiln_recurrence *r) {
  for (size_t item = 0; item < r->batch; item++) {
    const size_t length = kiln_recurrence_length(call, r, item);
    if (length > r->steps)
      return kiln_invalid("'sequence_lens' has %" PRId64 " at %zu; expected 0 to %zu",
                          (int64_t)length, item, r->steps);
  }
  return NULL;
}
