#include "import/pytorch/export/guards.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

/* ---- Ranges ---- */

static void check_bound(pt_program *p, const kiln_port *port, int axis, const kiln_json *range,
                        bool least) {
  const kiln_json *json = kiln_json_member(range, least ? "min_val" : "max_val");
  if (!json || json->kind != KILN_JSON_NUMBER) return;
  const int64_t bound = kiln_pt_json_int(p, json);
  if (least && bound <= 2) return; /* which is how PyTorch writes that there is none */
  kiln_value *holds = BUILD(&p->op, least ? "GreaterOrEqual" : "LessOrEqual",
                            kiln_build_size(&p->op, port->value, axis), INTS(&p->op, bound));
  kiln_checks_add(&p->op, &p->checks, holds,
                  kiln_arena_printf(p->arena,
                                    "axis %d of input '%s' is too %s; the model was exported for "
                                    "sizes of at %s %" PRId64,
                                    axis, port->name, least ? "short" : "long",
                                    least ? "least" : "most", bound));
}

static void check_ranges(pt_program *p, const kiln_json *ranges) {
  const kiln_graph *graph = p->op.graph;
  for (size_t i = 0; i < graph->input_count; i++) {
    const kiln_port *port = &graph->inputs[i];
    const kiln_shape *shape = &port->value->fact.shape;
    for (int axis = 0; axis < shape->rank && kiln_pt_spend(p, 1 + ranges->count / 64); axis++) {
      const char *symbol = kiln_dim_symbol_name(shape->dims[axis]);
      const kiln_json *range = symbol ? kiln_json_member(ranges, symbol) : NULL;
      check_bound(p, port, axis, range, true);
      check_bound(p, port, axis, range, false);
    }
  }
}

/* ---- Guards are Python, such as (L['x'].size()[0] % 2) == 0. The parsers give NULL for what is
 * not arithmetic on whole numbers and sizes. ---- */

typedef struct parser {
  pt_program *p;
  const char *at;
  int depth;
} parser;

static bool take(parser *in, const char *text) {
  in->at += strspn(in->at, " ");
  if (strncmp(in->at, text, strlen(text)) != 0) return false;
  in->at += strlen(text);
  return true;
}

static bool take_integer(parser *in, int64_t *out) {
  char *end;
  *out = strtoll(in->at, &end, 10);
  const bool found = end != in->at;
  in->at = end;
  return found;
}

static bool has_name(const kiln_port *port, const char *name) {
  for (size_t i = 0; i < port->alias_count; i++)
    if (kiln_is(port->aliases[i], name)) return true;
  return kiln_is(port->name, name);
}

/* The input L['images'][0] is called images_0. */
static kiln_value *parse_input(parser *in) {
  char name[256];
  size_t size = 0;
  while (take(in, "[")) {
    for (; *in->at && *in->at != ']' && size < sizeof name - 1; in->at++)
      if (*in->at != '\'') name[size++] = (char)tolower((unsigned char)*in->at);
    if (size == sizeof name || !take(in, "]")) return NULL;
    name[size++] = '_';
  }
  name[size ? size - 1 : 0] = '\0';
  const kiln_graph *graph = in->p->op.graph;
  for (size_t i = 0; i < graph->input_count && kiln_pt_spend(in->p, 1); i++)
    if (has_name(&graph->inputs[i], name)) return graph->inputs[i].value;
  return NULL;
}

static kiln_value *parse(parser *in, int least_precedence);

static kiln_value *combine(parser *in, const char *type, kiln_value *a, kiln_value *b) {
  kiln_lowering *op = &in->p->op;
  if (!a || !b) return NULL;
  const kiln_type operands = kiln_is(type, "And") || kiln_is(type, "Or") ? KILN_BOOL : KILN_INT64;
  if (a->fact.type != operands || b->fact.type != operands) return NULL; /* as in a == b == c */
  return kiln_is(type, "Unequal") ? BUILD(op, "Not", BUILD(op, "Equal", a, b))
                                  : BUILD(op, type, a, b);
}

static kiln_value *parse_operand(parser *in) {
  int64_t number;
  if (take(in, "L")) {
    kiln_value *input = parse_input(in);
    const bool is_size = input && take(in, ".size()[") && take_integer(in, &number) &&
                         take(in, "]") && number >= 0 && number < input->fact.shape.rank;
    return is_size ? kiln_build_size(&in->p->op, input, (int)number) : NULL;
  }
  const char *extreme = take(in, "max(") ? "Max" : take(in, "min(") ? "Min" : NULL;
  if (!extreme && !take(in, "("))
    return take_integer(in, &number) ? INTS(&in->p->op, number) : NULL;
  kiln_value *value = parse(in, 0);
  while (extreme && value && take(in, ",")) value = combine(in, extreme, value, parse(in, 0));
  return take(in, ")") ? value : NULL;
}

static kiln_value *parse(parser *in, int least_precedence) {
  static const struct {
    const char *text, *type;
    int precedence;
  } infixes[] = {{"or", "Or", 0},      {"and", "And", 1},        {"==", "Equal", 2},
                 {"!=", "Unequal", 2}, {"<=", "LessOrEqual", 2}, {">=", "GreaterOrEqual", 2},
                 {"<", "Less", 2},     {">", "Greater", 2},      {"+", "Add", 3},
                 {"-", "Sub", 3},      {"*", "Mul", 4},          {"//", "FloorDiv", 4},
                 {"%", "Mod", 4}};
  kiln_value *value = ++in->depth > KILN_MAX_NESTING ? NULL : parse_operand(in);
  for (size_t i = 0; value && i < KILN_COUNT(infixes) && !pt_failed(in->p);) {
    if (infixes[i].precedence < least_precedence || !take(in, infixes[i].text)) {
      i++;
      continue;
    }
    value = combine(in, infixes[i].type, value, parse(in, infixes[i].precedence + 1));
    i = 0;
  }
  in->depth--;
  return value;
}

/* Export writes one for each size that could broadcast, as it takes no free size to be 1. */
static bool only_excludes_one(const char *code) {
  static const char end[] = " != 1";
  return strlen(code) >= strlen(end) && kiln_is(code + strlen(code) - strlen(end), end);
}

static void check_guard(pt_program *p, const char *code) {
  if (only_excludes_one(code)) return;
  parser in = {p, code};
  kiln_value *holds = parse(&in, 0);
  if (!holds || *in.at) return;
  kiln_checks_add(
      &p->op, &p->checks, kiln_build_cast(&p->op, holds, KILN_BOOL),
      kiln_arena_printf(p->arena, "the model was exported only for inputs with %.300s", code));
}

void kiln_pt_check_guards(pt_program *p, const kiln_json *exported) {
  const kiln_json *ranges = kiln_json_member(exported, "range_constraints"),
                  *guards = kiln_json_member(exported, "guards_code");
  p->op.node.name = "guards";
  if (ranges) check_ranges(p, ranges);
  for (const kiln_json *guard = guards ? guards->first : NULL; guard && kiln_pt_spend(p, 1);
       guard = guard->next)
    check_guard(p, kiln_pt_json_text(p, guard));
}
