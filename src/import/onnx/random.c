/* The operators that draw random numbers. A node with a seed draws what follows from that, its
 * input and its iteration, so a request repeats bit for bit. One without draws anew each time. */
#include "import/onnx/node.h"

/* float32 noise of this shape. */
static kiln_value *draw(kiln_lowering *op, kiln_value *shape, bool normal) {
  const kiln_node *node = &op->node;
  const kiln_attr *given = kiln_attr_find(node, "seed");
  /* Names need not be unique, but those of outputs are. */
  const char *name = kiln_arena_printf(op->import->scratch, "%s/%s", node->name,
                                       kiln_onnx_message_of(op)->output[0]);
  const uint64_t seed = !given                           ? kiln_hash(name, strlen(name), 0)
                        : given->kind == KILN_ATTR_FLOAT ? kiln_hash(&given->real, sizeof(float), 0)
                                                         : (uint64_t)given->integer;
  kiln_value *salt = given ? kiln_node_input(node, 0) : kiln_build(op, "Nonce", NULL, NULL, 0);
  kiln_value *inputs[2 + KILN_MAX_NESTING] = {shape, salt};
  int count = 1 + (inputs[1] != NULL);
  for (const kiln_onnx_turn *turn = kiln_onnx_scope_of(op)->turn;
       turn && count < (int)KILN_COUNT(inputs); turn = turn->outer)
    inputs[count++] = turn->iteration;
  return kiln_build(op, "Random", ATTRS(AS_INT("seed", (int64_t)seed), AS_INT("normal", normal)),
                    inputs, count);
}

static kiln_value *draw_like_input(kiln_lowering *op, bool normal) {
  return draw(op, BUILD(op, "Shape", op->node.inputs[0]), normal);
}

/* As `dtype`, or else as `usual`. */
static kiln_value *as_asked(kiln_lowering *op, kiln_value *y, kiln_type usual) {
  return BUILD_WITH(op, "Cast", INT_ATTR("to", kiln_attr_int(&op->node, "dtype", usual)), y);
}

static kiln_value *number(kiln_lowering *op, float value) {
  return kiln_graph_add_scalar(op->graph, KILN_FLOAT32, value);
}

static void lower_noise(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  const bool normal = strstr(node->op->name, "Normal"), like = node->input_count;
  const kiln_attr *sizes = kiln_attr_find(node, "shape");
  if (!like && !sizes) {
    kiln_failed(op, kiln_invalid("'shape' is missing"));
    return;
  }
  kiln_value *y = like
                      ? draw_like_input(op, normal)
                      : draw(op, kiln_graph_add_ints(op->graph, sizes->ints, sizes->count), normal);
  const float offset = kiln_attr_float(node, normal ? "mean" : "low", 0);
  const float scale =
      normal ? kiln_attr_float(node, "scale", 1) : kiln_attr_float(node, "high", 1) - offset;
  y = BUILD(op, "Add", BUILD(op, "Mul", y, number(op, scale)), number(op, offset));
  node->outputs[0] = as_asked(op, y, like ? node->inputs[0]->fact.type : KILN_FLOAT32);
}

static void lower_bernoulli(kiln_lowering *op) {
  kiln_value *chance = op->node.inputs[0];
  kiln_value *hit =
      BUILD(op, "Less", draw_like_input(op, false), kiln_build_cast(op, chance, KILN_FLOAT32));
  op->node.outputs[0] = as_asked(op, hit, chance->fact.type);
}

/* A sample is the number of classes whose running chance its draw has passed. */
static void lower_multinomial(kiln_lowering *op) {
  kiln_value *logs = op->node.inputs[0], *last = INTS(op, -1);
  if (!kiln_has_rank(op, logs, "input", 2, 2)) return;
  kiln_value *shape = CONCAT(op, 0, kiln_build_size(op, logs, 0),
                             INTS(op, kiln_attr_int(&op->node, "sample_size", 1), 1));
  kiln_value *chances = BUILD(op, "Softmax", kiln_build_cast(op, logs, KILN_FLOAT32));
  kiln_value *running = BUILD(op, "Unsqueeze", BUILD(op, "CumSum", chances, last), INTS(op, 1));
  kiln_value *bar = BUILD(op, "Mul", draw(op, shape, false), BUILD(op, "ReduceMax", running, last));
  kiln_value *passed = kiln_build_cast(op, BUILD(op, "LessOrEqual", running, bar), KILN_INT32);
  op->node.outputs[0] =
      as_asked(op, BUILD_WITH(op, "ReduceSum", INT_ATTR("keepdims", 0), passed, last), KILN_INT32);
}

static bool is_zero(const kiln_value *value) {
  double scalar;
  return value && kiln_fact_scalar(&value->fact, &scalar) && scalar == 0;
}

static void lower_dropout(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *ratio = kiln_node_input(node, 1), *kept = NULL;
  kiln_value *training = kiln_node_input(node, 2);
  node->outputs[0] = x;
  if (training && !is_zero(training) && !is_zero(ratio)) {
    ratio = ratio ? kiln_build_cast(op, ratio, KILN_FLOAT32) : number(op, 0.5f);
    ratio = BUILD(op, "Where", training, ratio, number(op, 0));
    kept = BUILD(op, "GreaterOrEqual", draw_like_input(op, false), ratio);
    kiln_value *gain = BUILD(op, "Div", kiln_build_cast(op, kept, KILN_FLOAT32),
                             BUILD(op, "Sub", number(op, 1), ratio));
    node->outputs[0] = BUILD(op, "Mul", x, BUILD(op, "CastLike", gain, x));
  }
  if (!kiln_onnx_wants(op, 1)) return;
  kiln_value *all = kiln_onnx_scope_of(op)->opset < 10
                        ? kiln_build_scalar_like(op, x, 1)
                        : kiln_graph_add_scalar(op->graph, KILN_BOOL, 1);
  node->outputs[1] = kept ? kept : BUILD(op, "Expand", all, BUILD(op, "Shape", x));
}

/* clang-format off */
#define DRAW_ATTRS {"seed", KILN_ATTR_FLOAT}, {"dtype", KILN_ATTR_INT}
#define NORMAL_ATTRS DRAW_ATTRS, {"mean", KILN_ATTR_FLOAT}, {"scale", KILN_ATTR_FLOAT}
#define UNIFORM_ATTRS DRAW_ATTRS, {"low", KILN_ATTR_FLOAT}, {"high", KILN_ATTR_FLOAT}
/* clang-format on */

const kiln_composite kiln_onnx_random_lowerings[] = {
    {{"Bernoulli", 1, 1, .attrs = KILN_ATTRS(DRAW_ATTRS)}, lower_bernoulli, "Random"},
    {{"Dropout", 1, 3, 2,
      .attrs = KILN_ATTRS({"ratio", KILN_ATTR_FLOAT}, {"seed", KILN_ATTR_INT},
                          {"is_test", KILN_ATTR_INT}, {"consumed_inputs", KILN_ATTR_INTS})},
     lower_dropout,
     ""},
    {{"Multinomial", 1, 1, .attrs = KILN_ATTRS(DRAW_ATTRS, {"sample_size", KILN_ATTR_INT})},
     lower_multinomial,
     "Random"},
    {{"RandomNormal", .attrs = KILN_ATTRS(NORMAL_ATTRS, {"shape", KILN_ATTR_INTS})},
     lower_noise,
     "Random"},
    {{"RandomNormalLike", 1, 1, .attrs = KILN_ATTRS(NORMAL_ATTRS)}, lower_noise, "Random"},
    {{"RandomUniform", .attrs = KILN_ATTRS(UNIFORM_ATTRS, {"shape", KILN_ATTR_INTS})},
     lower_noise,
     "Random"},
    {{"RandomUniformLike", 1, 1, .attrs = KILN_ATTRS(UNIFORM_ATTRS)}, lower_noise, "Random"},
    {{0}},
};
