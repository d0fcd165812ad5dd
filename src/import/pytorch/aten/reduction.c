/* Operators along axes: reductions, scans, softmax and sorting. */
#include <math.h>

#include "import/pytorch/aten/aten.h"

/* NULL, which means all, if none are given. */
static kiln_value *axes_of(aten_call *c, int k) {
  int64_t axes[2 * KILN_MAX_RANK];
  const int count = kiln_aten_ints(c, k, axes);
  return count && c->rank ? kiln_graph_add_ints(c->op->graph, axes, (size_t)count) : NULL;
}

static kiln_value *reduce(aten_call *c, const char *type, kiln_value *x, kiln_value *axes,
                          bool keep) {
  return BUILD_WITH(c->op, type, INT_ATTR("keepdims", keep), x, axes);
}

static kiln_value *accumulated(aten_call *c, int dtype) {
  const kiln_type own = c->x->fact.type;
  return aten_as(c, 0, kiln_aten_type(c, dtype, kiln_type_is_float(own) ? own : KILN_INT64));
}

static kiln_value *total(aten_call *c) {
  return reduce(c, c->entry->runs_as, accumulated(c, 3), axes_of(c, 1), aten_flag(c, 2));
}

static kiln_value *plain(aten_call *c) {
  return reduce(c, c->entry->runs_as, c->x, axes_of(c, 1), aten_flag(c, 2));
}

static kiln_value *any_or_all(aten_call *c) {
  kiln_value *y =
      reduce(c, c->entry->runs_as, aten_as(c, 0, KILN_BOOL), axes_of(c, 1), aten_flag(c, 2));
  return c->x->fact.type == KILN_UINT8 ? kiln_build_cast(c->op, y, KILN_UINT8) : y;
}

static kiln_value *count_nonzero(aten_call *c) {
  return reduce(c, "ReduceSum", kiln_build_cast(c->op, aten_as(c, 0, KILN_BOOL), KILN_INT64),
                axes_of(c, 1), false);
}

static kiln_value *position(aten_call *c, const char *type) {
  kiln_lowering *op = c->op;
  kiln_value *x = c->x->fact.type == KILN_BOOL ? aten_as(c, 0, KILN_UINT8) : c->x;
  const bool keep = aten_flag(c, 2);
  if (aten_given(c, 1) && c->rank)
    return BUILD_WITH(op, type, ATTRS(AS_INT("axis", aten_axis(c, 1, 0)), AS_INT("keepdims", keep)),
                      x);
  kiln_value *y = BUILD_WITH(op, type, INT_ATTR("keepdims", 0), RESHAPE(op, x, INTS(op, -1)));
  for (int axis = 0; keep && axis < c->rank; axis++) y = aten_unsqueeze(op, y, 0);
  return y;
}

static kiln_value *arg_extreme(aten_call *c) { return position(c, c->entry->runs_as); }

static kiln_value *extreme_with_position(aten_call *c) {
  return TUPLE(c, plain(c), position(c, c->entry->variant ? "ArgMax" : "ArgMin"));
}

/* ---- Moments and norms ---- */

enum { ROOT = 1, WITH_MEAN = 2, NO_AXES = 4 };

/* `unbiased` and `correction` take the same place, and mean the same. */
static kiln_value *variance(aten_call *c) {
  kiln_lowering *op = c->op;
  const int variant = c->entry->variant;
  const bool all = variant & NO_AXES, keep = !all && aten_flag(c, 3);
  const double correction = kiln_aten_real(c, all ? 1 : 2, 1);
  kiln_value *axes = all ? NULL : axes_of(c, 1), *mean = reduce(c, "ReduceMean", c->x, axes, true);
  kiln_value *centred = BUILD(op, "Sub", c->x, mean);
  kiln_value *y = reduce(c, "ReduceMean", BUILD(op, "Mul", centred, centred), axes, keep);
  if (correction != 0) {
    kiln_value *sizes = BUILD(op, "Shape", c->x);
    kiln_value *count = kiln_build_cast(
        op, reduce(c, "ReduceProd", axes ? BUILD(op, "Gather", sizes, axes) : sizes, NULL, false),
        KILN_FLOAT64);
    kiln_value *freedom = aten_with(op, "Max", aten_with(op, "Sub", count, correction), 0);
    y = BUILD(op, "Mul", y, kiln_build_cast(op, BUILD(op, "Div", count, freedom), c->x->fact.type));
  }
  if (variant & ROOT) y = BUILD(op, "Sqrt", y);
  return variant & WITH_MEAN ? TUPLE(c, y, reduce(c, "ReduceMean", c->x, axes, keep)) : y;
}

static kiln_value *norm_of(aten_call *c, kiln_value *x, double order, kiln_value *axes, bool keep) {
  kiln_lowering *op = c->op;
  if (order == 1 || order == 2)
    return reduce(c, order == 1 ? "ReduceL1" : "ReduceL2", x, axes, keep);
  x = BUILD(op, "Abs", x);
  if (isinf(order)) return reduce(c, order > 0 ? "ReduceMax" : "ReduceMin", x, axes, keep);
  if (order == 0) return reduce(c, "ReduceSum", BUILD(op, "Sign", x), axes, keep);
  return aten_with(op, "Pow", reduce(c, "ReduceSum", aten_with(op, "Pow", x, order), axes, keep),
                   1 / order);
}

static kiln_value *vector_norm(aten_call *c) {
  return norm_of(c, accumulated(c, 4), kiln_aten_real(c, 1, 2), axes_of(c, 2), aten_flag(c, 3));
}

static kiln_value *linalg_norm(aten_call *c) {
  const size_t axes = aten_given(c, 2) ? c->args[2]->count : (size_t)c->rank;
  if (!aten_given(c, 1) || axes <= 1) return vector_norm(c);
  return kiln_aten_fail(
      c, kiln_unsupported("the only norm of matrices that is supported is the default"));
}

static kiln_value *frobenius_norm(aten_call *c) {
  return norm_of(c, c->x, 2, axes_of(c, 1), aten_flag(c, 2));
}

static kiln_value *cosine_similarity(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *axes = INTS(op, kiln_aten_int(c, 2, 1)), *units[2];
  kiln_value *shape = BUILD(op, "Shape", BUILD(op, "Mul", c->x, c->in[1]));
  for (int i = 0; i < 2; i++) {
    kiln_value *x = BUILD(op, "Expand", c->in[i], shape);
    units[i] =
        BUILD(op, "Div", x,
              aten_with(op, "Max", norm_of(c, x, 2, axes, true), kiln_aten_real(c, 3, 1e-8)));
  }
  return reduce(c, "ReduceSum", BUILD(op, "Mul", units[0], units[1]), axes, false);
}

static kiln_value *weight_norm(aten_call *c) {
  const int64_t kept = kiln_aten_int(c, 2, 0);
  int64_t axes[KILN_MAX_RANK];
  size_t count = 0;
  for (int axis = 0; axis < c->rank; axis++)
    if (axis != kept) axes[count++] = axis;
  kiln_value *norm = count
                         ? norm_of(c, c->x, 2, kiln_graph_add_ints(c->op->graph, axes, count), true)
                         : BUILD(c->op, "Abs", c->x);
  return BUILD(c->op, "Mul", c->x, BUILD(c->op, "Div", c->in[1], norm));
}

/* ---- Along one axis ---- */

static kiln_value *scan(aten_call *c) {
  kiln_value *x = accumulated(c, 2);
  return c->rank ? BUILD(c->op, c->entry->runs_as, x, aten_long(c->op, aten_axis(c, 1, 0))) : x;
}

enum { TAKES_DTYPE, TAKES_FLAG, SAFE };

static kiln_value *softmax(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *x = c->entry->variant != TAKES_FLAG ? accumulated(c, 2)
                  : aten_flag(c, 2)               ? aten_as(c, 0, KILN_FLOAT32)
                                                  : c->x;
  const int axis = aten_axis(c, 1, 0);
  kiln_value *y = BUILD_WITH(op, c->entry->runs_as, INT_ATTR("axis", axis), x);
  if (c->entry->variant != SAFE) return y;
  return BUILD(op, "Where", BUILD(op, "IsNaN", y), kiln_build_scalar_like(op, y, 0), y);
}

static kiln_value *top(aten_call *c, kiln_value *count, int axis, bool largest,
                       bool positions_only) {
  kiln_value *out[2];
  kiln_build_many(c->op, "TopK", ATTRS(AS_INT("axis", axis), AS_INT("largest", largest)),
                  VALUES(c->x, count), out, 2);
  return positions_only ? out[1] : TUPLE(c, out[0], out[1]);
}

static kiln_value *topk(aten_call *c) {
  return top(c, kiln_aten_list(c, c->args[1]), aten_axis(c, 2, -1), kiln_aten_int(c, 3, 1), false);
}

static kiln_value *sort(aten_call *c) {
  const int axis = aten_axis(c, 1, -1);
  return top(c, kiln_build_size(c->op, c->x, axis), axis, aten_flag(c, 2), c->entry->variant);
}

static kiln_value *diff(aten_call *c) {
  enum { MAX_ORDER = 1024 };
  kiln_lowering *op = c->op;
  const int axis = aten_axis(c, 2, -1);
  kiln_value *x = c->in[3] ? CONCAT(op, axis, c->in[3], c->x) : c->x;
  if (c->in[4]) x = CONCAT(op, axis, x, c->in[4]);
  const int64_t order = kiln_aten_int(c, 1, 1);
  if (order > MAX_ORDER)
    return kiln_aten_fail(c, kiln_unsupported("n is above the limit of %d", MAX_ORDER));
  for (int64_t n = 0; n < order && !op->status; n++)
    x = BUILD(op, x->fact.type == KILN_BOOL ? "Xor" : "Sub",
              kiln_build_part(op, x, axis, 1, INT64_MAX), kiln_build_part(op, x, axis, 0, -1));
  return x;
}

#define AXES "self:T dim:I? keepdim:i?"
#define MOMENT(name, variant)                                                            \
  {name, "self:T dim:I? correction:n? keepdim:i?", variance, "ReduceMean", variant},     \
      {name, "self:T dim:I? unbiased:i? keepdim:i?", variance, "ReduceMean", variant}, { \
    name, "self:T unbiased:i", variance, "ReduceMean", (variant) | NO_AXES               \
  }

const aten_operator kiln_aten_reduction[] = {
    {"sum", AXES " dtype:i?", total, "ReduceSum"},
    {"mean", AXES " dtype:i?", total, "ReduceMean"},
    {"prod", AXES " dtype:i?", total, "ReduceProd"},
    {"amax", AXES, plain, "ReduceMax"},
    {"amin", AXES, plain, "ReduceMin"},
    {"max", "self:T", plain, "ReduceMax"},
    {"min", "self:T", plain, "ReduceMin"},
    {"max", "self:T dim:i keepdim:i?", extreme_with_position, "ReduceMax", 1},
    {"min", "self:T dim:i keepdim:i?", extreme_with_position, "ReduceMin"},
    {"argmax", "self:T dim:i? keepdim:i?", arg_extreme, "ArgMax"},
    {"argmin", "self:T dim:i? keepdim:i?", arg_extreme, "ArgMin"},
    {"logsumexp", AXES, plain, "ReduceLogSumExp"},
    {"any", AXES, any_or_all, "ReduceMax"},
    {"all", AXES, any_or_all, "ReduceMin"},
    {"count_nonzero", "self:T dim:I?", count_nonzero, "ReduceSum"},
    MOMENT("var", 0),
    MOMENT("std", ROOT),
    MOMENT("var_mean", WITH_MEAN),
    MOMENT("std_mean", ROOT | WITH_MEAN),
    {"norm", "self:T p:n? dim:I? keepdim:i? dtype:i?", vector_norm, "ReduceL2"},
    {"linalg_vector_norm", "self:T ord:n? dim:I? keepdim:i? dtype:i?", vector_norm, "ReduceL2"},
    {"linalg_norm", "self:T ord:n? dim:I? keepdim:i? dtype:i?", linalg_norm, "ReduceL2"},
    {"frobenius_norm", AXES, frobenius_norm, "ReduceL2"},
    {"cosine_similarity", "x1:T x2:T dim:i? eps:n?", cosine_similarity, "ReduceL2 ReduceSum"},
    {"_weight_norm", "v:T g:T dim:i?", weight_norm, "ReduceL2 Mul"},
    {"cumsum", "self:T dim:i dtype:i?", scan, "CumSum"},
    {"cumprod", "self:T dim:i dtype:i?", scan, "CumProd"},
    {"softmax", "self:T dim:i dtype:i?", softmax, "Softmax"},
    {"_safe_softmax", "self:T dim:i dtype:i?", softmax, "Softmax", SAFE},
    {"_softmax", "self:T dim:i half_to_float:i", softmax, "Softmax", TAKES_FLAG},
    {"log_softmax", "self:T dim:i dtype:i?", softmax, "LogSoftmax"},
    {"_log_softmax", "self:T dim:i half_to_float:i", softmax, "LogSoftmax", TAKES_FLAG},
    {"topk", "self:T k:i dim:i? largest:i? sorted:i?", topk, "TopK"},
    {"sort", "self:T dim:i? descending:i? stable:i?", sort, "TopK"},
    {"argsort", "self:T dim:i? descending:i? stable:i?", sort, "TopK", 1},
    {"diff", "self:T n:i? dim:i? prepend:T? append:T?", diff, "Slice Sub"},
    {0},
};
