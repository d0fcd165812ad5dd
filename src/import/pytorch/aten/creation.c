/* New tensors, copies and conversions. Devices are passed over: everything runs on Kiln's. */
#include "import/pytorch/aten/aten.h"

enum { STRIDED_LAYOUT = 0, CONTIGUOUS_FORMAT = 0, PRESERVE_FORMAT = 1 };

/* The type at `k`, which the layout follows. */
static kiln_type type_at(aten_call *c, int k, kiln_type fallback) {
  if (kiln_aten_int(c, k + 1, STRIDED_LAYOUT) != STRIDED_LAYOUT)
    kiln_aten_fail(c, kiln_unsupported("sparse and MKL-DNN tensors are not supported"));
  return kiln_aten_type(c, k, fallback);
}

/* What is filled in, and where the sizes and the default type come from. */
enum { ONES = 1, FULL = 2, LIKE = 4, NEW = 8 };

static kiln_value *filled(aten_call *c) {
  const int variant = c->entry->variant, sizes = variant & NEW ? 1 : 0;
  const bool full = variant & FULL;
  const kiln_type natural = c->x                          ? c->x->fact.type
                            : full && !c->p->old_division ? kiln_aten_promote(c, c->args + 1, 1)
                                                          : KILN_FLOAT32;
  const kiln_type type = type_at(c, sizes + 1 + full, natural);
  kiln_value *value = full ? aten_as(c, sizes + 1, type)
                           : kiln_graph_add_scalar(c->op->graph, type, variant & ONES);
  return BUILD(c->op, "Expand", value,
               variant & LIKE ? BUILD(c->op, "Shape", c->x) : kiln_aten_list(c, c->args[sizes]));
}

static kiln_value *fill(aten_call *c) {
  kiln_value *value =
      aten_given(c, 1) ? aten_as(c, 1, c->x->fact.type) : kiln_build_scalar_like(c->op, c->x, 0);
  while (aten_rank(value) > c->rank) value = aten_squeeze(c->op, value, 0);
  if (kiln_shape_equal(&value->fact.shape, &c->x->fact.shape)) return value;
  return BUILD(c->op, "Expand", value, BUILD(c->op, "Shape", c->x));
}

static kiln_value *scalar_tensor(aten_call *c) {
  return aten_as(c, 0, type_at(c, 1, KILN_FLOAT32));
}
static kiln_value *num_to_tensor(aten_call *c) { return kiln_pt_read(c->p, c->args[0]); }

/* `variant` is how many numbers it takes. */
static kiln_value *arange(aten_call *c) {
  kiln_lowering *op = c->op;
  const int count = c->entry->variant;
  const kiln_type natural = kiln_aten_promote(c, c->args, (size_t)count);
  const kiln_type type = type_at(c, count, natural);
  const kiln_type exact = kiln_type_is_float(natural) ? KILN_FLOAT64 : KILN_INT64;
  kiln_value *start = count > 1 ? aten_as(c, 0, exact) : kiln_graph_add_scalar(op->graph, exact, 0);
  kiln_value *step = count > 2 && aten_given(c, 2) ? aten_as(c, 2, exact)
                                                   : kiln_graph_add_scalar(op->graph, exact, 1);
  return kiln_build_cast(op, BUILD(op, "Range", start, aten_as(c, count > 1, exact), step), type);
}

static kiln_value *linspace(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *start = aten_as(c, 0, KILN_FLOAT64);
  kiln_value *gaps = aten_with(op, "Max", aten_with(op, "Sub", aten_as(c, 2, KILN_FLOAT64), 1), 1);
  kiln_value *step = BUILD(op, "Div", BUILD(op, "Sub", aten_as(c, 1, KILN_FLOAT64), start), gaps);
  kiln_value *counts =
      kiln_build_cast(op, kiln_build_count_up(op, aten_as(c, 2, KILN_INT64)), KILN_FLOAT64);
  return kiln_build_cast(op, BUILD(op, "Add", start, BUILD(op, "Mul", counts, step)),
                         type_at(c, 3, KILN_FLOAT32));
}

static kiln_value *eye(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *rows = kiln_build_count_up(op, aten_as(c, 0, KILN_INT64));
  kiln_value *columns =
      aten_given(c, 1) ? kiln_build_count_up(op, aten_as(c, 1, KILN_INT64)) : rows;
  return kiln_build_cast(op, BUILD(op, "Equal", aten_unsqueeze(op, rows, 1), columns),
                         type_at(c, 2, KILN_FLOAT32));
}

static kiln_value *from_lists(aten_call *c, pt_value *data, kiln_type type, int depth) {
  if (!pt_is_sequence(data) || depth > KILN_MAX_RANK || !kiln_pt_spend(c->p, data->count))
    return kiln_pt_read_as(c->p, data, type);
  if (!data->count) return kiln_build_cast(c->op, kiln_graph_add_ints(c->op->graph, NULL, 0), type);
  kiln_value **items = KILN_NEW(c->p->arena, kiln_value *, data->count);
  for (size_t i = 0; i < data->count; i++)
    items[i] = aten_unsqueeze(c->op, from_lists(c, data->items[i], type, depth + 1), 0);
  return kiln_build(c->op, "Concat", INT_ATTR("axis", 0), items, (int)data->count);
}

static kiln_value *tensor(aten_call *c) {
  pt_value *const *innermost = c->args;
  size_t count = 1;
  for (int depth = 0; count && pt_is_sequence(innermost[0]) && depth < KILN_MAX_RANK; depth++) {
    count = innermost[0]->count;
    innermost = innermost[0]->items;
  }
  return from_lists(c, c->args[0], kiln_aten_type(c, 1, kiln_aten_promote(c, innermost, count)), 0);
}

/* ---- Copies and conversions ---- */

static kiln_value *copy(aten_call *c) { return c->x; }

/* A copy or the tensor itself, as its strides have it. */
static kiln_value *reformatted(aten_call *c, int64_t format) {
  pt_tensor *self = c->args[0]->tensor;
  if (format == PRESERVE_FORMAT || (format == CONTIGUOUS_FORMAT && self->contiguous))
    return kiln_aten_same(c);
  pt_value *result = kiln_pt_tensor(c->p, c->x, false);
  kiln_pt_may_share(c->p, result->tensor, self);
  return aten_return(c, result);
}

static kiln_value *contiguous(aten_call *c) {
  return reformatted(c, kiln_aten_int(c, 1, CONTIGUOUS_FORMAT));
}

/* `non_blocking`, `copy` and `memory_format` begin at `variant`. */
static kiln_value *converted(aten_call *c, kiln_type type) {
  const int flags = c->entry->variant;
  if (type != c->x->fact.type || aten_flag(c, flags + 1)) return aten_as(c, 0, type);
  return reformatted(c, kiln_aten_int(c, flags + 2, PRESERVE_FORMAT));
}

static kiln_value *to_dtype(aten_call *c) {
  return converted(c, kiln_aten_type(c, c->entry->variant - 1, c->x->fact.type));
}
static kiln_value *to_layout(aten_call *c) { return converted(c, type_at(c, 1, c->x->fact.type)); }
static kiln_value *to_other(aten_call *c) { return converted(c, c->in[1]->fact.type); }
static kiln_value *to_copy(aten_call *c) { return aten_as(c, 0, type_at(c, 1, c->x->fact.type)); }

static kiln_value *mkldnn(aten_call *c) {
  return kiln_aten_fail(
      c, kiln_unsupported("torch.jit.optimize_for_inference leaves MKL-DNN's weights out of the "
                          "file; save the model before that step"));
}

#define OPTIONS "dtype:i? layout:i? device:* pin_memory:* memory_format:*"
#define TO_FLAGS " non_blocking:i? copy:i? memory_format:i?"

const aten_operator kiln_aten_creation[] = {
    {"zeros empty", "size:I " OPTIONS, filled, "Expand"},
    {"ones", "size:I " OPTIONS, filled, "Expand", ONES},
    {"full", "size:I fill_value:n " OPTIONS, filled, "Expand", FULL},
    {"zeros_like empty_like", "self:T " OPTIONS, filled, "Expand", LIKE},
    {"ones_like", "self:T " OPTIONS, filled, "Expand", LIKE | ONES},
    {"full_like", "self:T fill_value:n " OPTIONS, filled, "Expand", LIKE | FULL},
    {"new_zeros new_empty", "self:T size:I " OPTIONS, filled, "Expand", NEW},
    {"new_ones", "self:T size:I " OPTIONS, filled, "Expand", NEW | ONES},
    {"new_full", "self:T size:I fill_value:n " OPTIONS, filled, "Expand", NEW | FULL},
    {"fill", "self:T value:X", fill, "Expand"},
    {"zero", "self:T", fill, "Expand"},
    {"copy", "self:T src:X non_blocking:i?", fill, "Expand"},
    {"scalar_tensor", "s:n " OPTIONS, scalar_tensor, "Cast"},
    {"NumToTensor", "a:n", num_to_tensor, ""},
    {"arange", "start:n end:n step:n? " OPTIONS, arange, "Range", 3},
    {"arange", "end:n " OPTIONS, arange, "Range", 1},
    {"linspace", "start:n end:n steps:i " OPTIONS, linspace, "Range Mul Add"},
    {"eye", "n:i m:i? " OPTIONS, eye, "Range Equal"},
    {"as_tensor", "data:T dtype:i? device:*", to_dtype, "Cast", 2},
    {"tensor as_tensor", "data:* dtype:i? device:* requires_grad:*", tensor, "Concat"},
    {"clone lift_fresh_copy", "self:T memory_format:i?", copy, ""},
    {"contiguous", "self:T memory_format:i?", contiguous, ""},
    {"to", "self:T dtype:i" TO_FLAGS, to_dtype, "Cast", 2},
    {"to", "self:T device:s? dtype:i?" TO_FLAGS, to_dtype, "Cast", 3},
    {"to", "self:T dtype:i? layout:i? device:* pin_memory:*" TO_FLAGS, to_layout, "Cast", 5},
    {"to type_as", "self:T other:T" TO_FLAGS, to_other, "Cast", 2},
    {"_to_copy", "self:T dtype:i? layout:i? device:* pin_memory:* non_blocking:* memory_format:*",
     to_copy, "Cast"},
    {"alias detach data", "self:T", copy, "", .flags = ATEN_VIEW | ATEN_IN_ORDER},
    {"cpu cuda detach_ lift_fresh resolve_conj resolve_neg positive requires_grad_ pin_memory",
     "self:T requires_grad:*", kiln_aten_same, ""},
    {"to_mkldnn ConstantMKLDNNTensor", "rest:.", mkldnn},
    {0},
};
