/* Python's arithmetic. It goes through the builders, which compute what is known at once and follow
 * sizes as expressions. Only the commonest, on ints that are known, takes a shorter way. */
#include "import/pytorch/aten/aten.h"

static kiln_value *number(aten_call *c, kiln_value *value) {
  return aten_return(c, kiln_pt_number(c->p, value));
}

static kiln_type common_type(const aten_call *c) {
  return c->args[0]->kind == PT_FLOAT || c->args[1]->kind == PT_FLOAT ? KILN_FLOAT64 : KILN_INT64;
}

enum { ADD, SUB, MUL, MIN, MAX, POW, DIV, FLOOR_DIV, MOD, FMOD, AND, OR, XOR };

static kiln_value *arithmetic(aten_call *c) {
  static const char *const names[] = {"Add",       "Sub",       "Mul", "Min",
                                      "Max",       "Pow",       "Div", [AND] = "BitwiseAnd",
                                      "BitwiseOr", "BitwiseXor"};
  const int variant = c->entry->variant;
  const pt_value *x = c->args[0], *y = c->args[1];
  if (variant <= MUL && pt_is_known_int(x) && pt_is_known_int(y)) {
    const uint64_t a = (uint64_t)x->integer, b = (uint64_t)y->integer;
    return aten_return(c, kiln_pt_int(c->p, (int64_t)(variant == ADD   ? a + b
                                                      : variant == SUB ? a - b
                                                                       : a * b)));
  }
  /* TorchScript's power of two ints is a float, but not Python's, which export records. */
  const bool real = variant == DIV || (variant == POW && !c->p->exported);
  const kiln_type type = real ? KILN_FLOAT64 : common_type(c);
  kiln_value *a = aten_as(c, 0, type), *b = aten_as(c, 1, type);
  if (variant == FLOOR_DIV) return number(c, kiln_aten_floor_divide(c->op, a, b));
  if (variant == MOD) return number(c, kiln_aten_remainder(c->op, a, b));
  if (variant == FMOD) return number(c, BUILD_WITH(c->op, "Mod", INT_ATTR("fmod", 1), a, b));
  kiln_value *result = BUILD(c->op, names[variant], a, b);
  const bool logical = variant >= AND && x->kind == PT_BOOL && y->kind == PT_BOOL;
  return number(c, logical ? kiln_build_cast(c->op, result, KILN_BOOL) : result);
}

/* Each comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4 };

static kiln_value *compare(aten_call *c) {
  static const char *const names[] = {NULL,      "Less",  "Equal",         "LessOrEqual",
                                      "Greater", "Equal", "GreaterOrEqual"};
  const int outcomes = c->entry->variant;
  const pt_value *x = c->args[0], *y = c->args[1];
  if (pt_is_known_int(x) && pt_is_known_int(y)) {
    const int outcome = x->integer < y->integer ? LESS : x->integer > y->integer ? GREATER : EQUAL;
    return aten_return(c, kiln_pt_bool(c->p, outcomes & outcome));
  }
  const kiln_type type = common_type(c);
  kiln_value *holds = BUILD(c->op, names[outcomes], aten_as(c, 0, type), aten_as(c, 1, type));
  return number(c, outcomes == (LESS | GREATER) ? BUILD(c->op, "Not", holds) : holds);
}

static kiln_value *logical_not(aten_call *c) {
  return number(c, BUILD(c->op, "Not", aten_as(c, 0, KILN_BOOL)));
}

enum { NEG, ABS, FLOOR, CEIL, ROUND, SQRT, EXP, LOG, SIN, COS, TANH };

static kiln_value *function(aten_call *c) {
  static const char *const names[] = {"Neg", "Abs", "Floor", "Ceil", "Round", "Sqrt",
                                      "Exp", "Log", "Sin",   "Cos",  "Tanh"};
  const int variant = c->entry->variant;
  const bool to_int = variant == FLOOR || variant == CEIL;
  if (to_int && c->args[0]->kind == PT_INT) return kiln_aten_same(c);
  kiln_value *y =
      BUILD(c->op, names[variant], aten_as(c, 0, variant <= ABS ? common_type(c) : KILN_FLOAT64));
  return number(c, to_int ? kiln_build_cast(c->op, y, KILN_INT64) : y);
}

static kiln_value *convert(aten_call *c) {
  return number(c, aten_as(c, 0, (kiln_type)c->entry->variant));
}

static kiln_value *choose(aten_call *c) {
  const kiln_type type = kiln_pt_read(c->p, c->args[1])->fact.type;
  return number(
      c, BUILD(c->op, "Where", aten_as(c, 0, KILN_BOOL), aten_as(c, 1, type), aten_as(c, 2, type)));
}

/* The length of range(start, stop, step), and its item at an index. */
static kiln_value *range_length(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *back = BUILD(op, "Sub", aten_as(c, 0, KILN_INT64), aten_as(c, 1, KILN_INT64));
  kiln_value *steps = kiln_aten_floor_divide(op, back, aten_as(c, 2, KILN_INT64));
  return number(c, aten_with(op, "Max", aten_with(op, "Mul", steps, -1), 0));
}

static kiln_value *range_item(aten_call *c) {
  kiln_value *offset = BUILD(c->op, "Mul", aten_as(c, 0, KILN_INT64), aten_as(c, 2, KILN_INT64));
  return number(c, BUILD(c->op, "Add", aten_as(c, 1, KILN_INT64), offset));
}

#define TWO(names, lower, which) \
  { names, "a:n b:n", lower, .variant = (which) }
#define ONE(names, lower, which) \
  { names, "a:n", lower, .variant = (which) }

const aten_operator kiln_aten_numbers[] = {
    TWO("add", arithmetic, ADD),
    TWO("sub", arithmetic, SUB),
    TWO("mul", arithmetic, MUL),
    TWO("min sym_min", arithmetic, MIN),
    TWO("max sym_max", arithmetic, MAX),
    TWO("pow", arithmetic, POW),
    TWO("div truediv", arithmetic, DIV),
    TWO("floordiv", arithmetic, FLOOR_DIV),
    TWO("remainder mod", arithmetic, MOD),
    TWO("fmod", arithmetic, FMOD),
    TWO("__and__ and_", arithmetic, AND),
    TWO("__or__ or_", arithmetic, OR),
    TWO("__xor__", arithmetic, XOR),
    TWO("eq", compare, EQUAL),
    TWO("ne", compare, LESS | GREATER),
    TWO("lt", compare, LESS),
    TWO("le", compare, LESS | EQUAL),
    TWO("gt", compare, GREATER),
    TWO("ge", compare, GREATER | EQUAL),
    ONE("__not__ sym_not", logical_not, 0),
    ONE("pos", kiln_aten_same, 0),
    ONE("neg", function, NEG),
    ONE("abs", function, ABS),
    ONE("floor", function, FLOOR),
    ONE("ceil", function, CEIL),
    ONE("round", function, ROUND),
    ONE("sqrt sym_sqrt _sym_sqrt", function, SQRT),
    ONE("exp", function, EXP),
    ONE("log", function, LOG),
    ONE("sin", function, SIN),
    ONE("cos", function, COS),
    ONE("tanh", function, TANH),
    {"int Int IntImplicit sym_int trunc", "a:X", convert, .variant = KILN_INT64},
    {"float Float FloatImplicit sym_float", "a:X", convert, .variant = KILN_FLOAT64},
    {"bool Bool is_nonzero", "a:X", convert, .variant = KILN_BOOL},
    {"sym_ite", "b:n t:n f:n", choose},
    {"__range_length", "lo:i hi:i step:i", range_length},
    {"__derive_index", "index:i start:i step:i", range_item},
    {0},
};
