/* From an operator's name and arguments to the overload that they fit, and from what that gives to
 * tensors that share memory as PyTorch's do. */
#include "import/pytorch/aten/aten.h"

/* The builtins come last: they are few of the calls. */
static const aten_operator *const tables[] = {
    kiln_aten_attention, kiln_aten_creation, kiln_aten_elementwise, kiln_aten_indexing,
    kiln_aten_layers,    kiln_aten_queries,  kiln_aten_recurrent,   kiln_aten_reduction,
    kiln_aten_shaping,   kiln_aten_spatial,  kiln_aten_numbers,     kiln_aten_containers,
};

typedef struct overload {
  const aten_operator *entry;
  struct overload *next;
} overload;

static const char *next_word(const char *text) {
  text += strcspn(text, " ");
  return text + (*text == ' ');
}

static const overload *find(pt_program *p, const char *name, size_t length) {
  if (p->operators.count) return kiln_map_get(&p->operators, name, length);
  for (size_t t = 0; t < KILN_COUNT(tables); t++) {
    for (const aten_operator *entry = tables[t]; entry->lower; entry++) {
      for (const char *word = entry->names; *word; word = next_word(word)) {
        overload *added = KILN_NEW(p->arena, overload, 1);
        overload *last = kiln_map_get(&p->operators, word, strcspn(word, " "));
        added->entry = entry;
        while (last && last->next) last = last->next;
        if (last)
          last->next = added;
        else
          kiln_map_put(&p->operators, word, strcspn(word, " "), added);
      }
    }
  }
  return kiln_map_get(&p->operators, name, length);
}

void kiln_aten_list_operators(kiln_operator_visitor *visit, void *context) {
  for (size_t t = 0; t < KILN_COUNT(tables); t++) {
    for (const aten_operator *entry = tables[t]; entry->lower; entry++) {
      for (const char *word = entry->names; entry->runs_as && *word; word = next_word(word)) {
        kiln_label name = {""};
        memcpy(name.text, word, strcspn(word, " "));
        visit(context, name.text, entry->runs_as);
      }
    }
  }
}

/* ---- Binding ---- */

static bool fits(const pt_value *value, char kind);

static bool all_fit(const pt_value *list, char kind) {
  for (size_t i = 0; pt_is_sequence(list) && i < list->count; i++)
    if (!fits(list->items[i], kind) && !(kind == 'T' && list->items[i]->kind == PT_NONE))
      return false;
  return pt_is_sequence(list);
}

static bool fits(const pt_value *value, char kind) {
  /* clang-format off */
  switch (kind) {
    case 'T': return value->kind == PT_TENSOR;
    case 'n': return pt_is_number(value);
    case 'X': return value->kind == PT_TENSOR || pt_is_number(value);
    case 'i': return value->kind == PT_INT || value->kind == PT_BOOL;
    case 's': return value->kind == PT_STRING;
    case 'I': return value->kind == PT_INT || all_fit(value, 'i');
    case 'N': return all_fit(value, 'n');
    case 'L': return all_fit(value, 'T');
    case 'l': return pt_is_sequence(value);
    case 'd': return value->kind == PT_DICT;
    default: return true;
  }
  /* clang-format on */
}

static int position_of(const char *parameters, const char *keyword) {
  const size_t length = strlen(keyword);
  int position = 0;
  for (const char *word = parameters; *word; word = next_word(word), position++)
    if (strncmp(word, keyword, length) == 0 && word[length] == ':') return position;
  return kiln_is(keyword, "self") || kiln_is(keyword, "input") ? 0 : -1;
}

static bool bind(aten_call *c, const aten_argument *arguments, size_t count, pt_value *none) {
  for (int k = 0; k < ATEN_MAX_ARGUMENTS; k++) c->args[k] = none;
  int next = 0, used = 0, k = 0;
  for (size_t i = 0; i < count; i++) {
    const char *keyword = arguments[i].keyword;
    const int position = keyword ? position_of(c->entry->parameters, keyword) : next++;
    if (position < 0 && strstr(c->entry->parameters, ":.")) continue;
    if (position < 0 || position >= ATEN_MAX_ARGUMENTS) return false;
    c->args[position] = arguments[i].value;
    used = KILN_MAX(used, position + 1);
  }
  for (const char *word = c->entry->parameters; *word; word = next_word(word), k++) {
    const char *kind = strchr(word, ':') + 1;
    if (kind[0] == '.') return true;
    if (!fits(c->args[k], kind[0]) && !(kind[1] == '?' && !aten_given(c, k))) return false;
  }
  return used <= k;
}

static pt_value *refuse_arguments(pt_program *p, const aten_argument *arguments, size_t count) {
  kiln_text list = {0};
  for (size_t i = 0; i < KILN_MIN(count, ATEN_MAX_ARGUMENTS); i++) {
    const char *keyword = arguments[i].keyword;
    kiln_text_printf(&list, "%s%.40s%s%.80s", i ? ", " : "", keyword ? keyword : "",
                     keyword ? "=" : "", kiln_pt_kind_name(arguments[i].value));
  }
  kiln_status *status =
      kiln_unsupported("the form that takes (%s) is not supported", kiln_text_string(&list));
  kiln_text_free(&list);
  return kiln_pt_fail(p, status);
}

/* Whether an argument, or an item of one, follows from an operator that is missing. */
static bool follows_missing(pt_program *p, const aten_argument *arguments, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const pt_value *value = arguments[i].value;
    if (value->kind == PT_UNKNOWN) return true;
    for (size_t k = 0; p->missing.count && k < value->count && kiln_pt_spend(p, 1); k++)
      if (value->items[k]->kind == PT_UNKNOWN) return true;
  }
  return false;
}

/* ---- Results ---- */

static bool is_contiguous(const pt_value *value, bool deep) {
  for (size_t i = 0; deep && pt_is_sequence(value) && i < value->count; i++)
    if (!is_contiguous(value->items[i], false)) return false;
  return value->kind != PT_TENSOR || value->tensor->contiguous;
}

static pt_value *lower(aten_call *c) {
  c->rank = c->x ? aten_rank(c->x) : 0;
  c->result = NULL;
  kiln_value *value = c->entry->lower(c);
  if (pt_failed(c->p)) return kiln_pt_new(c->p, PT_UNKNOWN);
  if (value) return kiln_pt_tensor(c->p, value, false);
  return c->result ? c->result : kiln_pt_new(c->p, PT_NONE);
}

static void follow_origin(const pt_value *argument, pt_tensor *result) {
  const pt_tensor *from =
      (pt_is_sequence(argument) && argument->count ? argument->items[0] : argument)->tensor;
  if (!from || !from->origin || from->value->fact.type != result->value->fact.type) return;
  result->origin = from->origin;
  result->changed_rank = from->changed_rank || aten_rank(from->value) != aten_rank(result->value);
}

static void relate(const aten_call *c, pt_tensor *result, size_t part, unsigned flags) {
  pt_tensor *first = c->args[0]->tensor, *root = first;
  follow_origin(c->args[0], result);
  if (first && ((flags & ATEN_VIEW) || ((flags & ATEN_MAY_VIEW) && first->contiguous))) {
    while (root->parent) root = root->parent;
    result->parent = first;
    result->call = c;
    result->part = part;
    result->version = root->version;
    result->contiguous = first->contiguous && (flags & ATEN_IN_ORDER);
  } else if (first && (flags & ATEN_MAY_VIEW)) {
    kiln_pt_may_share(c->p, result, first);
  } else {
    const int format = position_of(c->entry->parameters, "memory_format");
    result->contiguous = !(flags & ATEN_STRIDED) && !(format >= 0 && aten_given(c, format));
    for (int k = 0; k < ATEN_MAX_ARGUMENTS; k++)
      result->contiguous = result->contiguous && is_contiguous(c->args[k], part == 0);
  }
}

static pt_value *run(aten_call *c, bool copies) {
  pt_program *p = c->p;
  /* Builtins may pass tensors around without reading them. */
  for (int k = 0; c->entry->runs_as && k < ATEN_MAX_ARGUMENTS; k++) {
    if (!kiln_pt_spend(p, c->args[k]->count) || c->args[k]->kind != PT_TENSOR) continue;
    c->in[k] = kiln_pt_read(p, c->args[k]);
    kiln_has_rank(c->op, c->in[k], "each tensor", 0, KILN_MAX_RANK);
  }
  if (pt_failed(p)) return kiln_pt_new(p, PT_UNKNOWN);
  c->x = c->in[0];
  const size_t start = p->clock;
  pt_value *result = lower(c);
  if (!c->entry->runs_as || pt_failed(p)) return result;
  if (copies && result == c->args[0]) result = kiln_pt_tensor(p, c->x, false);
  const unsigned flags = copies ? ATEN_STRIDED : c->entry->flags;
  if (flags & (ATEN_VIEW | ATEN_MAY_VIEW)) c = kiln_arena_copy(p->arena, c, sizeof *c);
  for (size_t i = 0; i < (pt_is_sequence(result) ? result->count : 1); i++) {
    const pt_value *item = pt_is_sequence(result) ? result->items[i] : result;
    if (item->kind == PT_TENSOR && item->born >= start) relate(c, item->tensor, i, flags);
  }
  return result;
}

kiln_value *kiln_aten_replay(const aten_call *call, kiln_value *x, size_t part) {
  aten_call c = *call;
  c.args[0] = kiln_pt_tensor(c.p, x, false);
  c.x = c.in[0] = x;
  if (!kiln_pt_spend(c.p, 1)) return &c.op->placeholder;
  const pt_value *result = lower(&c);
  return kiln_pt_read(c.p, part < result->count ? result->items[part] : result);
}

/* The tensor takes the result's contents or, from a view, its shape. */
static pt_value *run_in_place(aten_call *c) {
  pt_program *p = c->p;
  pt_value *self = c->args[0], *result = run(c, false);
  if (result->kind != PT_TENSOR || result == self || self->kind != PT_TENSOR) return result;
  if (c->entry->flags & ATEN_VIEW) {
    if (kiln_pt_may_change(p, self->born)) self->tensor = result->tensor;
    return self;
  }
  kiln_value *value = kiln_pt_read_as(p, result, c->x->fact.type);
  bool same_shape = aten_rank(value) == c->rank;
  for (int axis = 0; same_shape && axis < c->rank; axis++)
    same_shape = !kiln_dim_conflict(aten_dim(value, axis), aten_dim(c->x, axis));
  if (!same_shape)
    return kiln_pt_fail(p, kiln_invalid("a result of shape %s does not fit in place of %s",
                                        kiln_shape_label(&value->fact.shape).text,
                                        kiln_shape_label(&c->x->fact.shape).text));
  kiln_pt_write(p, self->tensor, value);
  return self;
}

static bool ends_with(const char *name, size_t length, const char *suffix) {
  return length > strlen(suffix) && kiln_is(name + length - strlen(suffix), suffix);
}

static pt_value *dispatch(pt_program *p, const char *name, const aten_argument *arguments,
                          size_t count) {
  const size_t length = strlen(name);
  const overload *exact = find(p, name, length), *base = NULL;
  const bool copies = ends_with(name, length, "_copy");
  if (copies || ends_with(name, length, "_")) base = find(p, name, length - (copies ? 5 : 1));
  if (!exact && !base) kiln_missing_add(&p->missing, "PyTorch", name);
  if ((!exact && !base) || follows_missing(p, arguments, count)) return kiln_pt_new(p, PT_UNKNOWN);

  aten_call c = {p, &p->op, .name = name};
  pt_value *none = kiln_pt_new(p, PT_NONE);
  for (; exact; exact = exact->next)
    if (c.entry = exact->entry, bind(&c, arguments, count, none)) return run(&c, false);
  for (; base; base = base->next)
    if (c.entry = base->entry, bind(&c, arguments, count, none))
      return copies ? run(&c, true) : run_in_place(&c);
  return refuse_arguments(p, arguments, count);
}

pt_value *kiln_aten_call(pt_program *p, const char *name, const char *label,
                         const aten_argument *arguments, size_t count) {
  if (!kiln_pt_spend(p, 1 + count + kiln_name_cost(name) + kiln_name_cost(p->scope)))
    return kiln_pt_new(p, PT_UNKNOWN);
  p->op.type = name;
  p->op.node.name =
      label ? label : kiln_arena_printf(p->arena, "%s%s%s", p->scope, *p->scope ? "/" : "", name);
  pt_value *result = dispatch(p, name, arguments, count);
  p->op.type = "";
  return result;
}
