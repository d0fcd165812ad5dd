/* Names, attributes and calls. */
#include <stdlib.h>

#include "import/pytorch/aten/aten.h"
#include "import/pytorch/script/frame.h"

enum { MAX_DEPTH = 500 };

bool kiln_pt_descend(pt_interpreter *in) {
  if (++in->depth > MAX_DEPTH)
    kiln_pt_fail(in->p, kiln_unsupported("calls and blocks nest more than %d deep", MAX_DEPTH));
  return kiln_pt_spend(in->p, 1);
}

/* NULL unless `text` begins with `prefix`. */
static const char *after(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* ---- Definitions ---- */

static kiln_status *parse_file(pt_interpreter *in, const char *path, pt_syntax **out) {
  pt_bytes source;
  KILN_TRY(kiln_pt_read_entry(in->archive, path, &source));
  KILN_TRY_IN(kiln_pt_parse(in->p->op.import, source, out), "%s", path);
  return NULL;
}

const pt_syntax *kiln_pt_definition(pt_interpreter *in, const char *name) {
  const char *dot = strrchr(name, '.');
  if (!dot || !kiln_pt_spend(in->p, kiln_name_cost(name))) return NULL;
  pt_syntax *file = kiln_map_get(in->files, name, (size_t)(dot - name));
  if (!file) {
    char *path = kiln_arena_printf(in->p->arena, "code/%.*s.py", (int)(dot - name), name);
    for (char *at = path; at[strlen(".py")]; at++)
      if (*at == '.') *at = '/';
    if (!kiln_pt_has_entry(in->archive, path)) return NULL;
    kiln_status *status = parse_file(in, path, &file);
    if (status) return kiln_pt_fail(in->p, status), NULL;
    kiln_map_put(in->files, name, (size_t)(dot - name), file);
  }
  return kiln_name_get(file->members, dot + 1);
}

const pt_syntax *kiln_pt_class_member(pt_interpreter *in, const pt_value *object,
                                      const char *name) {
  const pt_syntax *class = object->kind == PT_OBJECT ? kiln_pt_definition(in, object->text) : NULL;
  return class && class->form == PT_CLASS ? kiln_name_get(class->members, name) : NULL;
}

pt_value *kiln_pt_constant(pt_interpreter *in, const pt_syntax *expression) {
  return kiln_pt_evaluate(&(pt_frame){in, in->p}, expression);
}

/* ---- Attributes ---- */

static pt_value *attribute_of_name(pt_frame *f, const char *owner, const char *name) {
  if (kiln_is(owner, "CONSTANTS")) {
    const size_t index = *name ? strtoul(name + 1, NULL, 10) : 0;
    if (index >= f->in->constants->count)
      return kiln_pt_fail(f->p, kiln_invalid("constants.pkl has no constant %s", name));
    f->in->constants->items[index]->is_literal = true;
    return f->in->constants->items[index];
  }
  if (!kiln_pt_spend(f->p, kiln_name_cost(owner) + kiln_name_cost(name))) owner = "";
  return kiln_pt_text(f->p, PT_NAME, kiln_arena_printf(f->p->arena, "%s.%s", owner, name));
}

static pt_value *attribute(pt_frame *f, pt_value *object, const char *name) {
  if (object->kind == PT_UNKNOWN) return object;
  if (object->kind == PT_NAME) return attribute_of_name(f, object->text, name);
  pt_value *member = kiln_pt_member(object, name);
  if (member && member->kind == PT_OBJECT && !member->path && object->path &&
      kiln_pt_spend(f->p, kiln_name_cost(object->path) + kiln_name_cost(name)))
    member->path =
        kiln_arena_printf(f->p->arena, "%s%s%s", object->path, *object->path ? "." : "", name);
  if (member) {
    member->was_read |= f->p->started != 0;
    return member;
  }
  const pt_syntax *constant = kiln_pt_class_member(f->in, object, name);
  if (constant && constant->form == PT_DECLARE)
    return kiln_pt_constant(f->in, constant->children[2]);
  return kiln_pt_fail(f->p, kiln_unsupported("%s has no attribute '%s' that Kiln can read",
                                             kiln_pt_kind_name(object), name));
}

/* ---- Forms that take a type ---- */

static bool is_instance(pt_frame *f, const pt_value *value, const pt_syntax *type) {
  static const char *const names[] = {
      [PT_NONE] = "NoneType", [PT_BOOL] = "bool",     [PT_INT] = "int",   [PT_FLOAT] = "float",
      [PT_STRING] = "str",    [PT_TENSOR] = "Tensor", [PT_LIST] = "List", [PT_TUPLE] = "Tuple",
      [PT_DICT] = "Dict",     [PT_UNKNOWN] = NULL};
  const bool generic = type->form == PT_SUBSCRIPT;
  const char *name = generic ? type->children[0]->name : type->name;
  if (!kiln_pt_spend(f->p, 1)) return false;
  if (type->form == PT_NEW_TUPLE || kiln_is(name, "Optional") || kiln_is(name, "Union")) {
    for (size_t i = generic; i < type->count; i++)
      if (is_instance(f, value, type->children[i])) return true;
    return value->kind == PT_NONE && kiln_is(name, "Optional");
  }
  if (type->form == PT_ATTRIBUTE) {
    const pt_value *class = kiln_pt_constant(f->in, type);
    return value->text && class->text && kiln_is(value->text, class->text);
  }
  const char *own = names[value->kind];
  if (kiln_is(name, "number")) return pt_is_number(value);
  if (!own || (*own | 0x20) != (*name | 0x20) || !kiln_is(own + 1, name + 1))
    return kiln_is(name, "Any");
  for (size_t i = 0; generic && i < value->count; i++) {
    const size_t k = value->kind == PT_TUPLE ? i + 1 : type->count - 1;
    if (k >= type->count || !is_instance(f, value->items[i], type->children[k])) return false;
  }
  return true;
}

/* `annotate` also stands for the conversions that the compiler adds. */
static pt_value *annotated(pt_frame *f, const pt_syntax *type, pt_value *value) {
  const char *conversion = kiln_is(type->name, "number") ? "item" : type->name;
  const bool to_number =
      conversion != type->name || kiln_is(conversion, "int") || kiln_is(conversion, "float");
  if (value->kind != PT_TENSOR || !to_number) return value;
  return kiln_aten_call(f->p, conversion, NULL, &(aten_argument){NULL, value}, 1);
}

/* NULL unless the call is one of them. */
static pt_value *special_form(pt_frame *f, const char *name, const pt_syntax *call) {
  pt_syntax *const *arguments = call->children + 1;
  if (kiln_is(name, "uninitialized")) return kiln_pt_new(f->p, PT_UNSET);
  if (call->count != 3) return NULL;
  if (kiln_is(name, "unchecked_cast")) return kiln_pt_evaluate(f, arguments[1]);
  if (kiln_is(name, "annotate"))
    return annotated(f, arguments[0], kiln_pt_evaluate(f, arguments[1]));
  if (kiln_is(name, "getattr") && arguments[1]->literal && arguments[1]->literal->text)
    return attribute(f, kiln_pt_evaluate(f, arguments[0]), arguments[1]->literal->text);
  if (!kiln_is(name, "isinstance")) return NULL;
  pt_value *value = kiln_pt_evaluate(f, arguments[0]);
  return value->kind == PT_UNKNOWN ? value
                                   : kiln_pt_bool(f->p, is_instance(f, value, arguments[1]));
}

/* ---- Calls ---- */

static pt_value *evaluate_all(pt_frame *f, pt_value *list, const pt_syntax *parent, size_t first) {
  for (size_t i = first; i < parent->count && !pt_failed(f->p); i++)
    kiln_pt_append(f->p, list, kiln_pt_evaluate(f, parent->children[i]));
  return list;
}

/* "torch.add" is "add", as is "ops.prim.add"; "ops.torchvision.nms" is "torchvision::nms". */
static const char *operator_name(pt_program *p, const char *name) {
  static const char *const own[] = {"torch.", "ops.prim.", "ops.aten."};
  for (size_t i = 0; i < KILN_COUNT(own); i++)
    if (after(name, own[i])) return after(name, own[i]);
  const char *space = after(name, "ops."), *dot = space ? strchr(space, '.') : NULL;
  return dot ? kiln_arena_printf(p->arena, "%.*s::%s", (int)(dot - space), space, dot + 1) : name;
}

static pt_value *call_operator(pt_frame *f, const char *name, const pt_syntax *call,
                               const pt_value *values) {
  aten_argument *arguments = KILN_NEW(f->p->arena, aten_argument, values->count + 1);
  for (size_t i = 0; i < values->count; i++) {
    const pt_syntax *argument = call->children[1 + i];
    arguments[i] =
        (aten_argument){argument->form == PT_KEYWORD ? argument->name : NULL, values->items[i]};
  }
  if (kiln_is(name, "torch.device") && values->count) return values->items[0];
  return kiln_aten_call(f->p, operator_name(f->p, name), NULL, arguments, values->count);
}

static pt_value *named_tuple(pt_frame *f, const char *name, const pt_syntax *class,
                             const pt_value *values) {
  const pt_syntax *fields = class->children[0];
  pt_value *tuple = kiln_pt_text(f->p, PT_TUPLE, name);
  for (size_t i = 0; i < KILN_MIN(fields->count, values->count); i++)
    if (fields->children[i]->form == PT_DECLARE)
      kiln_pt_put(f->p, tuple,
                  kiln_pt_text(f->p, PT_STRING, fields->children[i]->children[0]->name),
                  values->items[i]);
  return tuple;
}

static pt_value *call_name(pt_frame *f, const char *name, const pt_syntax *call) {
  pt_value *values = special_form(f, name, call);
  if (values) return values;
  values = evaluate_all(f, kiln_pt_new(f->p, PT_TUPLE), call, 1);
  if (!after(name, "__torch__.")) return call_operator(f, name, call, values);
  if (kiln_is(strrchr(name, '.'), ".__new__") && values->count && values->items[0]->kind == PT_NAME)
    return kiln_pt_text(f->p, PT_OBJECT, values->items[0]->text);
  const pt_syntax *definition = kiln_pt_definition(f->in, name);
  if (definition && definition->form == PT_FUNCTION)
    return kiln_pt_invoke(f->in, definition, values);
  if (definition && definition->form == PT_CLASS) return named_tuple(f, name, definition, values);
  return kiln_pt_fail(f->p, kiln_invalid("the file has no code for %s", name));
}

pt_value *kiln_pt_call_method(pt_interpreter *in, const char *name, const pt_value *arguments) {
  pt_program *p = in->p;
  pt_value *object = arguments->items[0];
  if (object->kind == PT_UNKNOWN) return object;
  const pt_syntax *method = kiln_pt_class_member(in, object, name);
  if (!method || method->form != PT_FUNCTION)
    return kiln_pt_fail(p, kiln_unsupported("the file has no code for the method '%s' of %s", name,
                                            kiln_pt_kind_name(object)));
  const char *scope = p->scope;
  if (object->path) p->scope = object->path;
  pt_value *result = kiln_pt_invoke(in, method, arguments);
  p->scope = scope;
  return result;
}

static pt_value *call(pt_frame *f, const pt_syntax *syntax) {
  const pt_syntax *callee = syntax->children[0];
  const bool dotted = callee->form == PT_ATTRIBUTE;
  pt_value *function = kiln_pt_evaluate(f, dotted ? callee->children[0] : callee);
  if (function->kind != PT_NAME)
    return kiln_pt_call_method(
        f->in, dotted ? callee->name : "forward",
        evaluate_all(f, kiln_pt_sequence(f->p, PT_TUPLE, &function, 1), syntax, 1));
  if (dotted) function = attribute(f, function, callee->name);
  return call_name(f, function->kind == PT_NAME ? function->text : "", syntax);
}

static pt_value *evaluate(pt_frame *f, const pt_syntax *e) {
  pt_program *p = f->p;
  pt_value *parts = NULL;
  switch (e->form) {
    case PT_LITERAL:
      return e->literal;
    case PT_VARIABLE:
      if (e->slot < f->variable_count && f->variables[e->slot]) return f->variables[e->slot];
      return kiln_pt_text(p, PT_NAME, e->name);
    case PT_ATTRIBUTE:
      return attribute(f, kiln_pt_evaluate(f, e->children[0]), e->name);
    case PT_SUBSCRIPT:
      parts = evaluate_all(f, kiln_pt_new(p, PT_TUPLE), e, 0);
      if (parts->count != 2) break;
      return kiln_aten_call(
          p, "__getitem__", NULL,
          (const aten_argument[]){{NULL, parts->items[0]}, {NULL, parts->items[1]}}, 2);
    case PT_CALL:
      return call(f, e);
    case PT_KEYWORD:
      return kiln_pt_evaluate(f, e->children[0]);
    case PT_NEW_TUPLE:
    case PT_NEW_LIST:
      return evaluate_all(f, kiln_pt_new(p, e->form == PT_NEW_LIST ? PT_LIST : PT_TUPLE), e, 0);
    case PT_NEW_DICT: {
      pt_value *dict = kiln_pt_new(p, PT_DICT);
      parts = evaluate_all(f, kiln_pt_new(p, PT_TUPLE), e, 0);
      for (size_t i = 0; i + 1 < parts->count; i += 2)
        kiln_pt_put(p, dict, parts->items[i], parts->items[i + 1]);
      return dict;
    }
    default:
      break;
  }
  return kiln_pt_fail(
      p, kiln_unsupported("the code has a closure, or a form that PyTorch never writes"));
}

pt_value *kiln_pt_evaluate(pt_frame *frame, const pt_syntax *expression) {
  pt_value *value =
      kiln_pt_descend(frame->in) ? evaluate(frame, expression) : kiln_pt_new(frame->p, PT_UNKNOWN);
  frame->in->depth--;
  return value;
}
