/* An exported graph is a list of calls, whose arguments are constants or earlier results. */
#include "import/pytorch/export/graph.h"

#include <math.h>

#include "import/pytorch/aten/aten.h"
#include "import/pytorch/branch.h"

enum { POSITIONAL = 1, STRIDED_LAYOUT = 7 };

typedef struct scope {
  pt_program *p;
  kiln_map values;
} scope;

const char *kiln_pt_referent(const kiln_json *choice) {
  const kiln_json *name = kiln_json_member(choice, "name");
  if (!name) name = kiln_json_member(choice, "as_name");
  if (!name && (pt_chose(choice, "as_name") || pt_chose(choice, "as_tensor"))) name = choice;
  return name && name->kind == KILN_JSON_STRING ? name->text.data : NULL;
}

/* ---- Arguments ---- */

/* Floats that JSON has no number for are strings. */
static pt_value *special_float(pt_program *p, const char *text) {
  if (kiln_is(text, "NaN")) return kiln_pt_float(p, NAN);
  if (kiln_is(text + (*text == '-'), "Infinity"))
    return kiln_pt_float(p, *text == '-' ? -INFINITY : INFINITY);
  return kiln_pt_fail(p, kiln_invalid("expected a float, not '%.40s'", text));
}

static pt_value *numbers(pt_program *p, const kiln_json *json, kiln_type type) {
  if (type == KILN_FLOAT64 && json->kind == KILN_JSON_STRING)
    return special_float(p, json->text.data);
  const size_t count = kiln_json_element_count(json);
  if (!kiln_pt_spend(p, count)) return kiln_pt_new(p, PT_UNKNOWN);
  void *data = KILN_NEW(p->arena, int64_t, count + 1);
  kiln_status *status = kiln_json_read(json, type, data);
  if (status) return kiln_pt_fail(p, status);
  pt_value *list = kiln_pt_new(p, PT_LIST);
  for (size_t i = 0; i < count; i++)
    kiln_pt_append(p, list,
                   type == KILN_FLOAT64 ? kiln_pt_float(p, kiln_load_real(type, data, i))
                   : type == KILN_BOOL  ? kiln_pt_bool(p, kiln_load_integer(type, data, i))
                                        : kiln_pt_int(p, kiln_load_integer(type, data, i)));
  return json->kind == KILN_JSON_ARRAY ? list : list->items[0];
}

static pt_value *look_up(scope *s, const char *name) {
  pt_value *value = kiln_name_get(&s->values, name);
  return value ? value : kiln_pt_fail(s->p, kiln_invalid("'%s' is read before it is made", name));
}

/* NULL if `choice` is none of the plain ones. */
static pt_value *constant(pt_program *p, const kiln_json *choice) {
  static const struct {
    const char *one, *many;
    kiln_type type;
  } kinds[] = {{"as_int", "as_ints", KILN_INT64},
               {"as_float", "as_floats", KILN_FLOAT64},
               {"as_bool", "as_bools", KILN_BOOL}};
  static const int64_t memory_formats[] = {-1, 0, 2, 3, 1};
  for (size_t i = 0; i < KILN_COUNT(kinds); i++)
    if (pt_chose(choice, kinds[i].one) || pt_chose(choice, kinds[i].many))
      return numbers(p, choice, kinds[i].type);
  if (pt_chose(choice, "as_none")) return kiln_pt_new(p, PT_NONE);
  if (pt_chose(choice, "as_string"))
    return kiln_pt_text(p, PT_STRING, kiln_pt_json_text(p, choice));
  if (pt_chose(choice, "as_device")) return kiln_pt_text(p, PT_STRING, "cpu");
  if (pt_chose(choice, "as_scalar_type")) return kiln_pt_int(p, kiln_pt_json_dtype(p, choice));
  if (pt_chose(choice, "as_layout"))
    return kiln_pt_int(p, kiln_pt_json_int(p, choice) != STRIDED_LAYOUT);
  if (!pt_chose(choice, "as_memory_format")) return NULL;
  return kiln_pt_int(
      p, memory_formats[(uint64_t)kiln_pt_json_int(p, choice) % KILN_COUNT(memory_formats)]);
}

/* Lists hold references and unions, and some unions hold another. */
static pt_value *argument(scope *s, const kiln_json *json) {
  pt_program *p = s->p;
  const kiln_json *choice = kiln_pt_choice(p, json);
  if (!kiln_pt_spend(p, 1)) return kiln_pt_new(p, PT_UNKNOWN);
  if (pt_chose(choice, "name")) return look_up(s, kiln_pt_json_text(p, choice));
  if (pt_chose(choice, "as_graph")) return kiln_pt_text(p, PT_OBJECT, "a graph");
  pt_value *value = constant(p, choice);
  if (value) return value;
  if (kiln_pt_referent(choice)) return look_up(s, kiln_pt_referent(choice));
  if (choice->kind == KILN_JSON_OBJECT && !pt_chose(choice, "as_complex"))
    return argument(s, choice);
  if (choice->kind != KILN_JSON_ARRAY ||
      (choice->count && (!choice->first || choice->first->kind != KILN_JSON_OBJECT)))
    return kiln_pt_text(p, PT_OBJECT, choice->key.data);
  value = kiln_pt_new(p, PT_LIST);
  for (const kiln_json *item = choice->first; item; item = item->next)
    kiln_pt_append(p, value, argument(s, item));
  return value;
}

/* Names `value`, or each of its items. */
static void define(scope *s, const kiln_json *json, pt_value *value) {
  const kiln_json *choice = kiln_pt_choice(s->p, json);
  const char *name =
      pt_chose(choice, "name") ? kiln_pt_json_text(s->p, choice) : kiln_pt_referent(choice);
  if (name)
    kiln_name_put(&s->values, name,
                  pt_is_sequence(value) && value->count ? value->items[0] : value);
  size_t i = 0;
  for (const kiln_json *item = choice->first; item && choice->kind == KILN_JSON_ARRAY;
       item = item->next, i++)
    define(s, item,
           i < value->count ? value->items[i]
                            : kiln_pt_new(s->p, value->kind == PT_UNKNOWN ? PT_UNKNOWN : PT_UNSET));
}

static void define_all(scope *s, const kiln_json *list, const pt_value *values) {
  size_t i = 0;
  for (const kiln_json *item = list->first; item && kiln_pt_spend(s->p, 1); item = item->next, i++)
    define(s, item,
           i < values->count
               ? values->items[i]
               : kiln_pt_new(s->p, values->kind == PT_UNKNOWN ? PT_UNKNOWN : PT_UNSET));
}

/* ---- Operators that take graphs ---- */

typedef struct higher_order {
  const kiln_json *graphs[2];
  pt_value *leading;  /* the arguments before the graphs */
  pt_value *operands; /* those after, out of their lists */
} higher_order;

static pt_value *run_side(pt_program *p, void *user, bool holds) {
  const higher_order *call = user;
  return kiln_pt_run_graph(p, call->graphs[!holds], call->operands);
}

static pt_value *call_higher_order(scope *s, const char *name, const kiln_json *inputs) {
  enum { AUTOCAST_ENABLED = 2 };
  pt_program *p = s->p;
  higher_order call = {.leading = kiln_pt_new(p, PT_TUPLE), .operands = kiln_pt_new(p, PT_TUPLE)};
  size_t graphs = 0;
  for (const kiln_json *input = inputs->first; input; input = input->next) {
    const kiln_json *arg = kiln_pt_field(p, input, "arg"),
                    *graph = kiln_json_member(arg, "as_graph");
    pt_value *value = argument(s, arg);
    if (graph && graphs < 2) call.graphs[graphs++] = kiln_pt_field(p, graph, "graph");
    for (size_t i = 0; !graph && i < (value->kind == PT_LIST ? value->count : 1); i++)
      kiln_pt_append(p, graphs ? call.operands : call.leading,
                     value->kind == PT_LIST ? value->items[i] : value);
  }
  if (kiln_is(name, "cond") && call.leading->count == 1)
    return kiln_pt_branch(p, call.leading->items[0], run_side, &call);
  if (kiln_is(name, "wrap_with_autocast") && call.leading->count > AUTOCAST_ENABLED &&
      call.leading->items[AUTOCAST_ENABLED]->integer)
    return kiln_pt_fail(p, kiln_unsupported("a part of the model turns autocast on; export it "
                                            "without, or call run_decompositions() before saving"));
  if (kiln_is(name, "wrap_with_set_grad_enabled") || kiln_is(name, "wrap_with_autocast"))
    return kiln_pt_run_graph(p, call.graphs[0], call.operands);
  kiln_missing_add(&p->missing, "PyTorch", name);
  return kiln_pt_new(p, PT_UNKNOWN);
}

/* ---- Nodes ---- */

/* "torch.ops.aten.add.Tensor" is "add", as is "_operator.add". */
static const char *operator_name(pt_program *p, const char *target) {
  static const char prefix[] = "torch.ops.";
  const char *last = strrchr(target, '.');
  if (strncmp(target, prefix, strlen(prefix)) != 0) return last ? last + 1 : target;
  const char *space = target + strlen(prefix);
  const int space_size = (int)strcspn(space, ".");
  const char *name = space + space_size + (space[space_size] == '.');
  const int size = (int)strcspn(name, ".");
  if (strncmp(space, "aten.", strlen("aten.")) == 0)
    return kiln_arena_printf(p->arena, "%.*s", size, name);
  return kiln_arena_printf(p->arena, "%.*s::%.*s", space_size, space, size, name);
}

static pt_value *call_operator(scope *s, const char *name, const kiln_json *node) {
  pt_program *p = s->p;
  const kiln_json *inputs = kiln_pt_field(p, node, "inputs"),
                  *first = kiln_pt_field(p, node, "outputs")->first;
  aten_argument *arguments = KILN_NEW(p->arena, aten_argument, inputs->count + 1);
  size_t count = 0;
  for (const kiln_json *input = inputs->first; input; input = input->next) {
    const kiln_json *kind = kiln_json_member(input, "kind");
    const char *keyword = kiln_pt_json_text(p, kiln_pt_field(p, input, "name"));
    const bool in_order = kind && kiln_pt_json_int(p, kind) == POSITIONAL;
    arguments[count++] =
        (aten_argument){in_order ? NULL : keyword, argument(s, kiln_pt_field(p, input, "arg"))};
  }
  return kiln_aten_call(p, name, first ? kiln_pt_referent(kiln_pt_choice(p, first)) : NULL,
                        arguments, count);
}

static void run_node(scope *s, const kiln_json *node) {
  static const char prefix[] = "higher_order::";
  pt_program *p = s->p;
  const char *name = operator_name(p, kiln_pt_json_text(p, kiln_pt_field(p, node, "target")));
  const kiln_json *outputs = kiln_pt_field(p, node, "outputs");
  pt_value *result =
      strncmp(name, prefix, strlen(prefix)) == 0
          ? call_higher_order(s, name + strlen(prefix), kiln_pt_field(p, node, "inputs"))
          : call_operator(s, name, node);
  if (outputs->count == 1)
    define(s, outputs->first, result);
  else
    define_all(s, outputs, result);
}

pt_value *kiln_pt_run_graph(pt_program *p, const kiln_json *graph, const pt_value *inputs) {
  scope s = {p, {p->arena}};
  define_all(&s, kiln_pt_field(p, graph, "inputs"), inputs);
  for (const kiln_json *node = kiln_pt_field(p, graph, "nodes")->first; node && kiln_pt_spend(p, 1);
       node = node->next)
    run_node(&s, node);
  pt_value *results = kiln_pt_new(p, PT_TUPLE);
  for (const kiln_json *output = kiln_pt_field(p, graph, "outputs")->first; output;
       output = output->next)
    kiln_pt_append(p, results, argument(&s, output));
  return results;
}
