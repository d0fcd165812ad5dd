/* Python's lists, tuples, dicts and strings. */
#include "import/pytorch/aten/aten.h"

static kiln_value *truth(aten_call *c, bool holds) {
  return aten_return(c, kiln_pt_bool(c->p, holds));
}

static pt_value *apply(aten_call *c, const char *name, pt_value *a, pt_value *b) {
  pt_value *result = kiln_aten_call(c->p, name, c->op->node.name,
                                    (const aten_argument[]){{NULL, a}, {NULL, b}}, b ? 2 : 1);
  c->op->type = c->name;
  return result;
}

static kiln_value *length(aten_call *c) {
  const pt_value *value = c->args[0];
  size_t count = value->count;
  for (const char *at = value->text; value->kind == PT_STRING && *at; at++)
    count += (*at & 0xc0) != 0x80;
  kiln_pt_spend(c->p, value->kind == PT_STRING ? count / 64 : 0);
  return aten_return(c, kiln_pt_int(c->p, (int64_t)count));
}

/* ---- Comparing ---- */

/* Joins two bools, either of which may be computed. `absorbing` is true for "or". */
static pt_value *combine(aten_call *c, pt_value *a, pt_value *b, bool absorbing) {
  if (!a->computed) return a->integer == absorbing ? a : b;
  if (!b->computed) return b->integer == absorbing ? b : a;
  return apply(c, absorbing ? "__or__" : "__and__", a, b);
}

static pt_value *equal(aten_call *c, pt_value *a, pt_value *b, int depth) {
  if (pt_is_number(a) && pt_is_number(b)) return apply(c, "eq", a, b);
  if (a->kind == PT_STRING && b->kind == PT_STRING)
    return kiln_pt_bool(c->p,
                        kiln_pt_spend(c->p, kiln_name_cost(a->text)) && kiln_is(a->text, b->text));
  if (a->kind != b->kind || a->kind == PT_NONE) return kiln_pt_bool(c->p, a->kind == b->kind);
  if (!pt_is_sequence(a) || depth == KILN_MAX_NESTING)
    return kiln_pt_fail(c->p, kiln_unsupported("%s cannot be compared", kiln_pt_kind_name(a)));
  pt_value *result = kiln_pt_bool(c->p, a->count == b->count);
  for (size_t i = 0; a->count == b->count && i < a->count && kiln_pt_spend(c->p, 1); i++)
    result = combine(c, result, equal(c, a->items[i], b->items[i], depth + 1), false);
  return result;
}

/* `variant` negates, here and below. */
static kiln_value *equals(aten_call *c) {
  pt_value *result = equal(c, c->args[0], c->args[1], 0);
  return aten_return(c, c->entry->variant ? apply(c, "__not__", result, NULL) : result);
}

static kiln_value *is_same(aten_call *c) {
  const pt_value *a = c->args[0], *b = c->args[1];
  if (a->kind == PT_BOOL && b->kind == PT_BOOL) return equals(c);
  return truth(c, (a == b || (a->kind == PT_NONE && b->kind == PT_NONE)) != c->entry->variant);
}

static kiln_value *list_contains(aten_call *c) {
  pt_value *result = kiln_pt_bool(c->p, false);
  for (size_t i = 0; i < c->args[0]->count && kiln_pt_spend(c->p, 1); i++)
    result = combine(c, result, equal(c, c->args[0]->items[i], c->args[1], 0), true);
  return aten_return(c, result);
}

enum { SUM, MIN, MAX, ANY, ALL };

static kiln_value *fold(aten_call *c) {
  static const char *const names[] = {"add", "min", "max"};
  const int variant = c->entry->variant;
  const pt_value *list = c->args[0];
  const bool extreme = variant == MIN || variant == MAX;
  if (extreme && !list->count) return kiln_aten_fail(c, kiln_invalid("the list is empty"));
  pt_value *result = extreme          ? list->items[0]
                     : variant == SUM ? kiln_pt_int(c->p, 0)
                                      : kiln_pt_bool(c->p, variant == ALL);
  for (size_t i = 0; i < list->count && !pt_failed(c->p); i++)
    result = variant < ANY
                 ? apply(c, names[variant], result, list->items[i])
                 : combine(c, result, apply(c, "bool", list->items[i], NULL), variant == ANY);
  return aten_return(c, result);
}

/* ---- Lists ---- */

static bool may_change(aten_call *c) {
  if (c->args[0]->kind == PT_TUPLE) kiln_aten_fail(c, kiln_invalid("a tuple cannot be changed"));
  if (c->args[0]->born < c->p->started)
    kiln_aten_fail(c,
                   kiln_unsupported("it changes a list or dict of the model's own, but Kiln keeps "
                                    "no state between runs"));
  return kiln_pt_may_change(c->p, c->args[0]->born);
}

static pt_value **item_at(aten_call *c, int64_t index) {
  const pt_value *list = c->args[0];
  const int64_t count = (int64_t)list->count;
  if (index < -count || index >= count)
    kiln_aten_fail(c,
                   kiln_invalid("index %" PRId64 " is outside a list of %" PRId64, index, count));
  return pt_failed(c->p) ? NULL : &list->items[index < 0 ? index + count : index];
}

static kiln_value *get_item(aten_call *c) {
  pt_value **item = item_at(c, kiln_aten_int(c, 1, 0));
  return aten_return(c, item ? *item : NULL);
}

static kiln_value *set_item(aten_call *c) {
  pt_value **item = item_at(c, kiln_aten_int(c, 1, 0));
  if (item && may_change(c)) *item = c->args[2];
  return kiln_aten_same(c);
}

static kiln_value *pop(aten_call *c) {
  pt_value *list = c->args[0], **item = item_at(c, kiln_aten_int(c, 1, -1));
  if (!item || !may_change(c)) return NULL;
  const size_t after = --list->count - (size_t)(item - list->items);
  c->result = *item;
  kiln_pt_spend(c->p, after / 16);
  memmove(item, item + 1, after * sizeof *item);
  return NULL;
}

static kiln_value *append(aten_call *c) {
  if (may_change(c)) kiln_pt_append(c->p, c->args[0], c->args[1]);
  return kiln_aten_same(c);
}

static pt_value *extended(aten_call *c, pt_value *list, const pt_value *more) {
  const size_t count = kiln_pt_spend(c->p, more->count) ? more->count : 0;
  for (size_t i = 0; i < count; i++) kiln_pt_append(c->p, list, more->items[i]);
  return list;
}

static kiln_value *extend(aten_call *c) {
  return may_change(c) ? aten_return(c, extended(c, c->args[0], c->args[1])) : NULL;
}

/* Also a copy, as of a dict's values. */
static kiln_value *concatenate(aten_call *c) {
  pt_value *list =
      kiln_pt_new(c->p, c->args[0]->kind == PT_TUPLE && aten_given(c, 1) ? PT_TUPLE : PT_LIST);
  return aten_return(c, extended(c, extended(c, list, c->args[0]), c->args[1]));
}

static kiln_value *repeat(aten_call *c) {
  const int counter = pt_is_sequence(c->args[0]);
  pt_value *list = kiln_pt_new(c->p, PT_LIST);
  for (int64_t i = kiln_aten_int(c, counter, 0); i > 0 && kiln_pt_spend(c->p, 1); i--)
    extended(c, list, c->args[!counter]);
  return aten_return(c, list);
}

static int64_t clamped(int64_t index, int64_t count, int64_t low) {
  return index < 0 ? KILN_MAX(index + count, low) : KILN_MIN(index, count + low);
}

static kiln_value *insert(aten_call *c) {
  pt_value *list = c->args[0];
  const size_t count = list->count, at = (size_t)clamped(kiln_aten_int(c, 1, 0), (int64_t)count, 0);
  if (!may_change(c) || !kiln_pt_spend(c->p, count / 16)) return NULL;
  kiln_pt_append(c->p, list, c->args[2]);
  memmove(list->items + at + 1, list->items + at, (count - at) * sizeof *list->items);
  list->items[at] = c->args[2];
  return NULL;
}

static kiln_value *reverse(aten_call *c) {
  pt_value **items = c->args[0]->items;
  for (size_t i = 0, k = c->args[0]->count; i + 1 < k && may_change(c) && kiln_pt_spend(c->p, 1);
       i++) {
    pt_value *last = items[--k];
    items[k] = items[i];
    items[i] = last;
  }
  return NULL;
}

static kiln_value *slice(aten_call *c) {
  const pt_value *list = c->args[0];
  const int64_t count = (int64_t)list->count, step = kiln_aten_int(c, 3, 1),
                low = step < 0 ? -1 : 0;
  const int64_t stride = KILN_MAX(KILN_MIN(step, count + 1), -count - 1);
  if (!step) return kiln_aten_fail(c, kiln_invalid("the step must not be 0"));
  const int64_t end = clamped(kiln_aten_int(c, 2, step < 0 ? INT64_MIN : INT64_MAX), count, low);
  pt_value *result = kiln_pt_new(c->p, list->kind);
  for (int64_t i = clamped(kiln_aten_int(c, 1, step < 0 ? INT64_MAX : 0), count, low);
       (step < 0 ? i > end : i < end) && kiln_pt_spend(c->p, 1); i += stride)
    kiln_pt_append(c->p, result, list->items[i]);
  return aten_return(c, result);
}

/* Sizes that are None take those of the last of `defaults`. */
static kiln_value *with_defaults(aten_call *c) {
  const pt_value *sizes = c->args[0], *defaults = c->args[1];
  pt_value *list = extended(c, kiln_pt_new(c->p, PT_LIST), sizes);
  for (size_t i = 0; i < list->count && list->count <= defaults->count; i++)
    if (list->items[i]->kind == PT_NONE)
      list->items[i] = defaults->items[defaults->count - list->count + i];
  return aten_return(c, list);
}

/* ---- Dicts ---- */

static kiln_value *dict_contains(aten_call *c) {
  return truth(c, kiln_pt_get(c->p, c->args[0], c->args[1]) != NULL);
}

/* `variant` is 1 if the key must be there. */
static kiln_value *look_up(aten_call *c) {
  const pt_value *key = c->args[1];
  pt_value *item = kiln_pt_get(c->p, c->args[0], key);
  if (item || !c->entry->variant) return aten_return(c, item ? item : c->args[2]);
  return kiln_aten_fail(c,
                        kiln_invalid("the dict has no key '%.80s'",
                                     key->kind == PT_STRING ? key->text : kiln_pt_kind_name(key)));
}

static kiln_value *put(aten_call *c) {
  if (may_change(c)) kiln_pt_put(c->p, c->args[0], c->args[1], c->args[2]);
  return NULL;
}

static pt_value *updated(aten_call *c, pt_value *dict, const pt_value *from, pt_value *without) {
  const pt_value *left_out = NULL;
  if (without) { /* a dict of the one key tells which keys equal it */
    pt_value *only = kiln_pt_new(c->p, PT_DICT);
    kiln_pt_put(c->p, only, without, only);
    left_out = only;
  }
  for (size_t i = 0; i < from->count && kiln_pt_spend(c->p, 1); i++) {
    const pt_value *pair = from->items[i];
    if (from->kind != PT_DICT && pair->count == 2)
      kiln_pt_put(c->p, dict, pair->items[0], pair->items[1]);
    else if (from->kind == PT_DICT && !(left_out && kiln_pt_get(c->p, left_out, from->keys[i])))
      kiln_pt_put(c->p, dict, from->keys[i], from->items[i]);
  }
  return dict;
}

static kiln_value *new_dict(aten_call *c) {
  return aten_return(c, updated(c, kiln_pt_new(c->p, PT_DICT), c->args[0], NULL));
}

static kiln_value *update(aten_call *c) {
  if (may_change(c)) updated(c, c->args[0], c->args[1], NULL);
  return NULL;
}

static kiln_value *remove_key(aten_call *c) {
  pt_value *dict = c->args[0], old = *dict;
  look_up(c);
  if (!may_change(c)) return NULL;
  *dict = (pt_value){PT_DICT, .born = old.born};
  updated(c, dict, &old, c->args[1]);
  return NULL;
}

/* `variant` is 1 for pairs. */
static kiln_value *keys(aten_call *c) {
  const pt_value *dict = c->args[0];
  pt_value *list = kiln_pt_new(c->p, PT_LIST);
  for (size_t i = 0; i < dict->count && kiln_pt_spend(c->p, 1); i++) {
    pt_value *const pair[] = {dict->keys[i], dict->items[i]};
    kiln_pt_append(c->p, list,
                   c->entry->variant ? kiln_pt_sequence(c->p, PT_TUPLE, pair, 2) : pair[0]);
  }
  return aten_return(c, list);
}

/* ---- Strings ---- */

/* Exact for the strings and ints that keys are made of; other values only go into messages. */
static const char *spelled(aten_call *c, const pt_value *value) {
  if (value->kind == PT_STRING) return value->text;
  if (pt_is_known_int(value)) return kiln_arena_printf(c->p->arena, "%" PRId64, value->integer);
  if (value->kind == PT_FLOAT && !value->computed)
    return kiln_arena_printf(c->p->arena, "%g", value->real);
  return kiln_arena_printf(c->p->arena, "<%.80s>", kiln_pt_kind_name(value));
}

static kiln_value *text(aten_call *c, const char *a, size_t a_size, const char *b) {
  if (!kiln_pt_spend(c->p, (a_size + strlen(b)) / 64)) return NULL;
  return aten_return(c, kiln_pt_text(c->p, PT_STRING,
                                     kiln_arena_printf(c->p->arena, "%.*s%s", (int)a_size, a, b)));
}

static kiln_value *to_string(aten_call *c) { return text(c, "", 0, spelled(c, c->args[0])); }

static kiln_value *join(aten_call *c) {
  return text(c, c->args[0]->text, strlen(c->args[0]->text), c->args[1]->text);
}

static kiln_value *format(aten_call *c) {
  const char *rest = c->args[0]->text, *hole;
  text(c, "", 0, "");
  for (int k = 1; k < ATEN_MAX_ARGUMENTS && !pt_failed(c->p) && (hole = strstr(rest, "{}")); k++) {
    const char *done = c->result->text;
    text(c, rest, (size_t)(hole - rest), spelled(c, c->args[k]));
    text(c, done, strlen(done), c->result->text);
    rest = hole + 2;
  }
  return pt_failed(c->p) ? NULL : text(c, c->result->text, strlen(c->result->text), rest);
}

const aten_operator kiln_aten_containers[] = {
    {"len", "a:*", length},
    {"eq", "a:* b:*", equals},
    {"ne", "a:* b:*", equals, .variant = 1},
    {"__is__", "a:* b:*", is_same},
    {"__isnot__", "a:* b:*", is_same, .variant = 1},
    {"_unwrap_optional unchecked_unwrap_optional", "a:*", kiln_aten_same},

    {"__contains__", "list:l item:*", list_contains},
    {"sum", "list:N", fold, .variant = SUM},
    {"min", "list:N", fold, .variant = MIN},
    {"max", "list:N", fold, .variant = MAX},
    {"any", "list:N", fold, .variant = ANY},
    {"all", "list:N", fold, .variant = ALL},
    {"__getitem__ getitem select", "list:l index:i", get_item},
    {"_set_item", "list:l index:i item:*", set_item},
    {"pop Delete", "list:l index:i?", pop},
    {"append", "list:l item:*", append},
    {"extend add_", "list:l more:l", extend},
    {"add list copy Size", "list:l more:l?", concatenate},
    {"mul", "list:l count:i", repeat},
    {"mul", "count:i list:l", repeat},
    {"insert", "list:l index:i item:*", insert},
    {"reverse", "list:l", reverse},
    {"slice", "list:l start:i? end:i? step:i?", slice},
    {"list_with_default", "list:l defaults:l", with_defaults},

    {"__contains__", "dict:d key:*", dict_contains},
    {"__getitem__", "dict:d key:*", look_up, .variant = 1},
    {"get", "dict:d key:* default:*", look_up},
    {"_set_item", "dict:d key:* item:*", put},
    {"pop Delete", "dict:d key:* default:*", remove_key},
    {"dict copy", "items:d", new_dict},
    {"dict", "items:l?", new_dict},
    {"update", "dict:d more:d", update},
    {"keys", "dict:d", keys},
    {"items", "dict:d", keys, .variant = 1},
    {"values", "dict:d", concatenate},

    {"str", "value:*", to_string},
    {"add", "a:s b:s", join},
    {"format", "text:s rest:.", format},
    {0},
};
