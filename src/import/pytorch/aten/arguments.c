/* Reading a call's arguments, and giving its results. */
#include "import/pytorch/aten/aten.h"

kiln_value *kiln_aten_fail(aten_call *c, kiln_status *status) {
  kiln_pt_fail(c->p, status);
  return &c->op->placeholder;
}

static const pt_value *known(aten_call *c, const pt_value *number) {
  if (number->computed)
    kiln_aten_fail(c, kiln_unsupported("an argument depends on the inputs, but must be known when "
                                       "the model loads; fixing the inputs' sizes may help"));
  return number;
}

int64_t kiln_aten_known(aten_call *c, const pt_value *number) { return known(c, number)->integer; }

int64_t kiln_aten_int(aten_call *c, int k, int64_t fallback) {
  return aten_given(c, k) ? known(c, c->args[k])->integer : fallback;
}

double kiln_aten_real(aten_call *c, int k, double fallback) {
  return aten_given(c, k) ? known(c, c->args[k])->real : fallback;
}

kiln_type kiln_aten_type(aten_call *c, int k, kiln_type fallback) {
  return aten_given(c, k) ? kiln_pt_type(c->p, kiln_aten_int(c, k, 0)) : fallback;
}

int kiln_aten_wrap(aten_call *c, int64_t axis, int rank) {
  int resolved = 0;
  return kiln_failed(c->op, kiln_resolve_axis(axis, KILN_MAX(rank, 1), &resolved)) ? 0 : resolved;
}

int kiln_aten_ints(aten_call *c, int k, int64_t *out) {
  const pt_value *list = c->args[k];
  if (list->kind == PT_INT) {
    *out = kiln_aten_known(c, list);
    return 1;
  }
  if (list->count > 2 * KILN_MAX_RANK) {
    kiln_aten_fail(c, kiln_invalid("a list has %zu items; expected at most %d", list->count,
                                   2 * KILN_MAX_RANK));
    return 0;
  }
  for (size_t i = 0; i < list->count; i++) out[i] = kiln_aten_known(c, list->items[i]);
  return (int)list->count;
}

void kiln_aten_per_axis(aten_call *c, int k, int count, int64_t fallback, int64_t *out) {
  int64_t given[2 * KILN_MAX_RANK] = {fallback};
  const int length = kiln_aten_ints(c, k, given);
  if (length > 1 && length != count)
    kiln_aten_fail(c, kiln_invalid("a list has %d items; expected 1 or %d", length, count));
  for (int i = 0; i < count; i++) out[i] = given[length == count ? i : 0];
}

kiln_value *kiln_aten_list(aten_call *c, const pt_value *ints) {
  const size_t count = pt_is_sequence(ints) ? ints->count : 1;
  int64_t *numbers = KILN_NEW(c->p->arena, int64_t, count + 1);
  bool computed = false;
  for (size_t i = 0; i < count; i++) {
    const pt_value *item = pt_is_sequence(ints) ? ints->items[i] : ints;
    numbers[i] = item->integer;
    computed |= item->computed != NULL;
  }
  if (!computed) return kiln_graph_add_ints(c->op->graph, numbers, count);
  kiln_value **items = KILN_NEW(c->p->arena, kiln_value *, count);
  for (size_t i = 0; i < count; i++) {
    const pt_value *item = pt_is_sequence(ints) ? ints->items[i] : ints;
    items[i] = item->computed ? aten_unsqueeze(c->op, kiln_pt_read_as(c->p, item, KILN_INT64), 0)
                              : INTS(c->op, item->integer);
  }
  return kiln_build(c->op, "Concat", INT_ATTR("axis", 0), items, (int)count);
}

pt_value *kiln_aten_size(aten_call *c, kiln_value *x, int axis) {
  if (kiln_dim_known(aten_dim(x, axis))) return kiln_pt_int(c->p, aten_dim(x, axis).value);
  return kiln_pt_number(c->p,
                        BUILD(c->op, "Gather", BUILD(c->op, "Shape", x), aten_long(c->op, axis)));
}

int64_t kiln_aten_fixed_size(aten_call *c, const kiln_value *x, int axis) {
  if (kiln_dim_known(aten_dim(x, axis))) return aten_dim(x, axis).value;
  kiln_aten_fail(c,
                 kiln_unsupported("the size of axis %d of %s must be known when the model loads; "
                                  "fixing the inputs' sizes may help",
                                  axis, kiln_shape_label(&x->fact.shape).text));
  return 1;
}

kiln_value *kiln_aten_several(aten_call *c, pt_kind kind, kiln_value *const *values, int count) {
  pt_value *list = kiln_pt_new(c->p, kind);
  for (int i = 0; i < count; i++)
    kiln_pt_append(
        c->p, list,
        values[i] ? kiln_pt_tensor(c->p, values[i], false) : kiln_pt_new(c->p, PT_UNSET));
  return aten_return(c, list);
}

kiln_value *kiln_aten_same(aten_call *c) { return aten_return(c, c->args[0]); }

/* ---- Type promotion ---- */

static int category(kiln_type type) {
  return type == KILN_UNDEFINED ? 0 : type == KILN_BOOL ? 1 : kiln_type_is_float(type) ? 3 : 2;
}

static kiln_type wider(kiln_type a, kiln_type b) {
  if (a == b || category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (kiln_type_size(a) != kiln_type_size(b)) return kiln_type_size(a) > kiln_type_size(b) ? a : b;
  return kiln_type_is_float(a) ? KILN_FLOAT32 : kiln_type_size(a) == 1 ? KILN_INT16 : KILN_INT64;
}

/* A scalar tensor counts only if it is of a higher category than all that have axes, and likewise
 * a number against both. */
kiln_type kiln_aten_promote(aten_call *c, pt_value *const *values, size_t count) {
  static const kiln_type of_number[] = {
      [PT_BOOL] = KILN_BOOL, [PT_INT] = KILN_INT64, [PT_FLOAT] = KILN_FLOAT32};
  enum { AXES, SCALARS, NUMBERS, TIERS };
  kiln_type types[TIERS] = {KILN_UNDEFINED};
  for (size_t i = 0; i < count; i++) {
    if (pt_is_number(values[i])) types[NUMBERS] = wider(types[NUMBERS], of_number[values[i]->kind]);
    if (values[i]->kind != PT_TENSOR) continue;
    const kiln_fact *fact = &kiln_pt_read(c->p, values[i])->fact;
    const bool was_number = values[i]->is_literal && !fact->shape.rank &&
                            (fact->type == KILN_FLOAT64 || fact->type == KILN_INT64);
    kiln_type *tier = &types[was_number ? NUMBERS : fact->shape.rank ? AXES : SCALARS];
    *tier = wider(*tier, was_number && fact->type == KILN_FLOAT64 ? KILN_FLOAT32 : fact->type);
  }
  kiln_type type = types[AXES];
  for (int tier = SCALARS; tier < TIERS; tier++)
    if (category(types[tier]) > category(type)) type = types[tier];
  return type == KILN_UNDEFINED ? KILN_FLOAT32 : type;
}
