/* PyTorch's operators, which both formats share: ATen's, and the builtins on numbers and lists. */
#ifndef KILN_IMPORT_PYTORCH_ATEN_ATEN_H
#define KILN_IMPORT_PYTORCH_ATEN_ATEN_H

#include <inttypes.h>

#include "import/pytorch/tensor.h"

enum { ATEN_MAX_ARGUMENTS = 24 };

/* What a result shares with the first argument. */
enum {
  ATEN_VIEW = 1 << 0,
  ATEN_MAY_VIEW = 1 << 1, /* a view or a copy, as the strides have it */
  ATEN_IN_ORDER = 1 << 2, /* with those: the elements keep their order */
  ATEN_STRIDED = 1 << 3,  /* nothing, but it may not be contiguous */
};

typedef struct aten_call aten_call;

/* One overload. The first that the arguments fit is taken.
 *
 * `parameters` are NAME:KIND with spaces between, as in PyTorch's schema. A "?" after the kind
 * allows None, which also stands for an argument that is left out. The kinds are
 *   T tensor    n number    X either      i int or bool       s string    * anything
 *   I ints, or one for all  N numbers     L tensors and None  l list or tuple     d dict
 *   . any further arguments
 * "add_" and "view_copy" need no entry: they follow from "add" and "view". */
typedef struct aten_operator {
  const char *names; /* with spaces between */
  const char *parameters;
  /* Returns the one tensor that results, or sets the call's `result` and returns NULL. */
  kiln_value *(*lower)(aten_call *c);
  /* What a lowering that serves several operators builds. NULL for a builtin, whose arguments are
   * not read into `in`. */
  const char *runs_as;
  int variant;
  unsigned flags;
} aten_operator;

struct aten_call {
  pt_program *p;
  kiln_lowering *op;
  const aten_operator *entry;
  const char *name;
  pt_value *args[ATEN_MAX_ARGUMENTS];
  kiln_value *in[ATEN_MAX_ARGUMENTS]; /* of those that are tensors, whose ranks are known */
  kiln_value *x;                      /* in[0] */
  int rank;                           /* of x */
  pt_value *result;
};

/* Each ends with `{0}`. */
extern const aten_operator kiln_aten_attention[], kiln_aten_containers[], kiln_aten_creation[],
    kiln_aten_elementwise[], kiln_aten_indexing[], kiln_aten_layers[], kiln_aten_numbers[],
    kiln_aten_queries[], kiln_aten_recurrent[], kiln_aten_reduction[], kiln_aten_shaping[],
    kiln_aten_spatial[];

/* ---- Calls: call.c ---- */

typedef struct aten_argument {
  const char *keyword; /* NULL for the next in order */
  pt_value *value;
} aten_argument;

/* `name` is such as "add_", or "torchvision::nms" outside of ATen. `label` names the nodes, or is
 * NULL. An operator that is missing is noted, and gives an unknown value. */
pt_value *kiln_aten_call(pt_program *p, const char *name, const char *label,
                         const aten_argument *arguments, size_t count);
/* What the call would have given for `x` as its first argument. */
kiln_value *kiln_aten_replay(const aten_call *call, kiln_value *x, size_t part);
void kiln_aten_list_operators(kiln_operator_visitor *visit, void *context);

/* ---- Arguments and results: arguments.c. Numbers must be known at load, unless it is said. ----
 */

static inline bool aten_given(const aten_call *c, int k) { return c->args[k]->kind != PT_NONE; }
int64_t kiln_aten_known(aten_call *c, const pt_value *number);
int64_t kiln_aten_int(aten_call *c, int k, int64_t fallback);
double kiln_aten_real(aten_call *c, int k, double fallback);
static inline bool aten_flag(aten_call *c, int k) { return kiln_aten_int(c, k, 0) != 0; }
static inline const char *aten_string(const aten_call *c, int k, const char *fallback) {
  return aten_given(c, k) ? c->args[k]->text : fallback;
}
kiln_type kiln_aten_type(aten_call *c, int k, kiln_type fallback);
/* In [0, rank), from one that may count from the end. A scalar has an axis 0. */
int kiln_aten_wrap(aten_call *c, int64_t axis, int rank);
static inline int aten_axis(aten_call *c, int k, int fallback) {
  return kiln_aten_wrap(c, kiln_aten_int(c, k, fallback), c->rank);
}
/* Up to 2 * KILN_MAX_RANK of them. Returns how many. */
int kiln_aten_ints(aten_call *c, int k, int64_t *out);
/* Exactly `count`: one stands for all, and none for `fallback`. */
void kiln_aten_per_axis(aten_call *c, int k, int count, int64_t fallback, int64_t *out);
/* An int64 list, from an int or ints that need not be known. */
kiln_value *kiln_aten_list(aten_call *c, const pt_value *ints);
/* An int that need not be known. */
pt_value *kiln_aten_size(aten_call *c, kiln_value *x, int axis);
/* Fails unless the size is a number. */
int64_t kiln_aten_fixed_size(aten_call *c, const kiln_value *x, int axis);

/* What PyTorch computes in for these tensors and numbers, among which None is passed over. */
kiln_type kiln_aten_promote(aten_call *c, pt_value *const *values, size_t count);
static inline kiln_type aten_real_type(kiln_type type) {
  return kiln_type_is_float(type) ? type : KILN_FLOAT32;
}
static inline kiln_value *aten_as(aten_call *c, int k, kiln_type type) {
  return aten_given(c, k) ? kiln_pt_read_as(c->p, c->args[k], type) : NULL;
}

/* These return what a lowering does. */
kiln_value *kiln_aten_fail(aten_call *c, kiln_status *status);
static inline kiln_value *aten_return(aten_call *c, pt_value *result) {
  c->result = result;
  return NULL;
}
/* A NULL among them is a result that only training reads. */
kiln_value *kiln_aten_several(aten_call *c, pt_kind kind, kiln_value *const *values, int count);
#define TUPLE(c, ...) kiln_aten_several(c, PT_TUPLE, VALUES(__VA_ARGS__))
/* The first argument itself. */
kiln_value *kiln_aten_same(aten_call *c);

/* ---- Idioms. Each is safe on a placeholder. ---- */

static inline int aten_rank(const kiln_value *x) { return KILN_MAX(x->fact.shape.rank, 0); }
static inline kiln_dim aten_dim(const kiln_value *x, int axis) {
  if (axis < 0) axis += aten_rank(x);
  return axis >= 0 && axis < aten_rank(x) ? x->fact.shape.dims[axis] : kiln_dim_of(1);
}
static inline kiln_value *aten_unsqueeze(kiln_lowering *op, kiln_value *x, int64_t axis) {
  return BUILD(op, "Unsqueeze", x, INTS(op, axis));
}
static inline kiln_value *aten_squeeze(kiln_lowering *op, kiln_value *x, int64_t axis) {
  return BUILD(op, "Squeeze", x, INTS(op, axis));
}
static inline kiln_value *aten_long(kiln_lowering *op, int64_t number) {
  return kiln_graph_add_scalar(op->graph, KILN_INT64, (double)number);
}
/* An operator on `x` and a number. */
static inline kiln_value *aten_with(kiln_lowering *op, const char *type, kiln_value *x, double y) {
  return BUILD(op, type, x, kiln_build_scalar_like(op, x, y));
}
/* x W' + b, where `bias` may be NULL. */
kiln_value *kiln_aten_linear(kiln_lowering *op, kiln_value *x, kiln_value *weight,
                             kiln_value *bias);
/* Of integers or floats, rounding down. */
kiln_value *kiln_aten_floor_divide(kiln_lowering *op, kiln_value *a, kiln_value *b);
/* With the sign of `b`. */
kiln_value *kiln_aten_remainder(kiln_lowering *op, kiln_value *a, kiln_value *b);

#endif
