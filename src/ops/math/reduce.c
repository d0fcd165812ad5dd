/* The Reduce operators. */
#include "ops/math/reduce.h"

#include <math.h>

#include "ops/batch.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/types.h"

/* What each element contributes. Exponentials are taken relative to the line's largest element. */
typedef enum term { ITSELF, MAGNITUDE, SQUARE, EXPONENTIAL } term;

typedef struct reduction {
  kiln_operation operation;
  term term;
  kiln_finish finish;
  kiln_reduce_kind kernel;
} reduction;

/* Sets a bit of `out` for each reduced axis. `given` is NULL if that input is left out. */
static kiln_status *read_axes(const kiln_node *node, const kiln_fact *given, int rank, bool *known,
                              unsigned *out) {
  *known = true;
  *out = 0;
  int64_t axes[KILN_MAX_RANK];
  int count = 0;
  if (given) {
    const kiln_dim length = given->shape.rank ? given->shape.dims[0] : kiln_dim_of(1);
    if (given->shape.rank > 1 || kiln_dim_lower_bound(length) > KILN_MAX_RANK)
      return kiln_invalid("axes has shape %s; expected a list of at most %d",
                          kiln_shape_label(&given->shape).text, KILN_MAX_RANK);
    if (!kiln_dim_is(length, 0)) count = kiln_fact_ints(given, axes, KILN_MAX_RANK);
  }
  *known = count >= 0;
  if (count == 0 && !kiln_attr_int(node, "noop_with_empty_axes", 0)) *out = (1u << rank) - 1;
  for (int i = 0; i < count; i++) {
    int axis;
    KILN_TRY(kiln_resolve_axis(axes[i], rank, &axis));
    *out |= 1u << axis;
  }
  return NULL;
}

static kiln_status *call_axes(const kiln_call *call, bool *known, unsigned *out) {
  const kiln_view *given = kiln_call_input(call, 1);
  const kiln_fact fact = given ? kiln_fact_of(given) : (kiln_fact){0};
  return read_axes(call->node, given ? &fact : NULL, call->in[0].rank, known, out);
}

/* ---- The rule ---- */

/* Of a whole list, such as the product of a shape. */
static void carry_total(const kiln_infer *infer, const reduction *r) {
  if (r->term != ITSELF || r->finish != KILN_FINISH_NONE || infer->in[0]->type != KILN_INT64)
    return;
  kiln_dim contents[KILN_MAX_SYMBOLIC];
  const int count = kiln_fact_dims(infer->in[0], contents, KILN_MAX_SYMBOLIC);
  bool known = count > 0;
  for (int i = 1; known && i < count; i++)
    known =
        kiln_operate_symbolic(r->operation, infer->symbols, contents[0], contents[i], &contents[0]);
  if (kiln_symbols_take_fault(infer->symbols) || !known) return;
  infer->out[0].symbolic = kiln_arena_copy(infer->arena, contents, sizeof contents[0]);
}

static bool is_extreme(const reduction *r) {
  return r->operation == KILN_MINIMUM || r->operation == KILN_MAXIMUM;
}

static kiln_status *reduce_infer(const kiln_infer *infer) {
  const reduction *r = infer->node->op->variant;
  const kiln_fact *x = infer->in[0], *given = kiln_infer_input(infer, 1);
  KILN_TRY(kiln_expect_types(infer, 0, is_extreme(r) ? KILN_ORDERED : KILN_NUMBERS));
  if (given) KILN_TRY(kiln_expect_types(infer, 1, KILN_INTEGERS));
  bool known;
  unsigned axes;
  KILN_TRY(read_axes(infer->node, given, x->shape.rank, &known, &axes));

  kiln_fact *y = &infer->out[0];
  *y = (kiln_fact){x->type};
  const bool keep = kiln_attr_int(infer->node, "keepdims", 1);
  if (!known && !keep) {
    y->shape.rank = KILN_UNKNOWN_RANK;
    return NULL;
  }
  for (int axis = 0; axis < x->shape.rank; axis++) {
    const bool reduced = axes >> axis & 1;
    if (reduced && !keep) continue;
    y->shape.dims[y->shape.rank++] = !known    ? kiln_dim_unknown(infer->symbols)
                                     : reduced ? kiln_dim_of(1)
                                               : x->shape.dims[axis];
  }
  if (known && axes == (1u << x->shape.rank) - 1) carry_total(infer, r);
  return NULL;
}

/* ---- The reference ---- */

/* The elements that make one result. */
typedef struct line {
  const kiln_view *x;
  unsigned axes;
  size_t first, length;
} line;

/* Where step `index` of a walk over `axes` alone is found. */
static size_t offset_along(const kiln_view *x, unsigned axes, size_t index) {
  size_t offset = 0, stride = 1;
  for (int axis = x->rank - 1; axis >= 0 && index; axis--) {
    const size_t size = (size_t)x->shape[axis];
    if (axes >> axis & 1) {
      offset += index % size * stride;
      index /= size;
    }
    stride *= size;
  }
  return offset;
}

static size_t place_in(const line *l, size_t i) {
  return l->first + offset_along(l->x, l->axes, i);
}

static double fold_reals(const line *l, kiln_operation operation, term kind, double peak) {
  double total = operation == KILN_MINIMUM   ? INFINITY
                 : operation == KILN_MAXIMUM ? -INFINITY
                                             : (double)(operation == KILN_MUL);
  for (size_t i = 0; i < l->length; i++) {
    const double x = kiln_load_real(l->x->type, l->x->data, place_in(l, i));
    const double part = kind == MAGNITUDE     ? fabs(x)
                        : kind == SQUARE      ? x * x
                        : kind == EXPONENTIAL ? exp(x - peak)
                                              : x;
    total = kiln_operate_real(operation, total, part);
  }
  return total;
}

static double reduce_reals(const reduction *r, const line *l) {
  double peak = r->term == EXPONENTIAL ? fold_reals(l, KILN_MAXIMUM, ITSELF, 0) : 0;
  if (isinf(peak)) peak = 0;
  const double total = fold_reals(l, r->operation, r->term, peak);
  if (r->finish == KILN_FINISH_MEAN) return total / (double)l->length;
  if (r->finish == KILN_FINISH_SQRT) return sqrt(total);
  if (r->finish == KILN_FINISH_LOG) return log(total) + peak;
  return l->x->type == KILN_BOOL ? total > 0 : total;
}

/* The line is not empty. */
static int64_t reduce_integers(const reduction *r, const line *l) {
  const kiln_type type = l->x->type;
  int64_t total = 0;
  for (size_t i = 0; i < l->length; i++) {
    const int64_t x = kiln_load_integer(type, l->x->data, place_in(l, i));
    const int64_t part = r->term == MAGNITUDE ? kiln_integer_abs(type, x)
                         : r->term == SQUARE  ? kiln_integer_mul(x, x)
                                              : x;
    total = i ? kiln_operate_integer(r->operation, type, total, part) : part;
  }
  return r->finish == KILN_FINISH_MEAN ? kiln_integer_div(type, total, (int64_t)l->length) : total;
}

static kiln_status *reduce_reference(const kiln_call *call) {
  const reduction *r = call->node->op->variant;
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const size_t count = kiln_view_count(y);
  line l = {x, .length = kiln_view_count(x) / count};
  bool known;
  KILN_TRY(call_axes(call, &known, &l.axes));

  const bool exact = kiln_type_is_integer(x->type) && l.length && r->finish <= KILN_FINISH_MEAN;
  for (size_t i = 0; i < count; i++) {
    l.first = offset_along(x, ~l.axes, i);
    if (exact) {
      kiln_store_integer(y->type, y->data, i, reduce_integers(r, &l));
    } else {
      kiln_store_real(y->type, y->data, i, reduce_reals(r, &l));
    }
  }
  return NULL;
}

/* NULL unless the elements are simply combined. */
static kiln_typed_loop *find_loop(const kiln_planning *planning, const reduction *r) {
  const kiln_type type = planning->call.in[0].type;
  const kiln_typed_kind kinds[] = {
      [KILN_ADD] = KILN_TYPED_ADD,
      [KILN_MUL] = KILN_TYPED_MUL,
      [KILN_MINIMUM] = type == KILN_BOOL ? KILN_TYPED_AND : KILN_TYPED_MIN,
      [KILN_MAXIMUM] = type == KILN_BOOL ? KILN_TYPED_OR : KILN_TYPED_MAX,
  };
  if (r->term != ITSELF || r->finish != KILN_FINISH_NONE) return NULL;
  return planning->kernels->math->find_typed(kinds[r->operation], type);
}

static kiln_status *reduce_plan(const kiln_planning *planning, kiln_step *step) {
  const reduction *r = planning->call.node->op->variant;
  bool known;
  unsigned axes;
  KILN_TRY(call_axes(&planning->call, &known, &axes));
  const bool float32 = planning->call.in[0].type == KILN_FLOAT32;
  const kiln_reducer reducer = {r->kernel, r->term == EXPONENTIAL ? KILN_FINISH_NONE : r->finish,
                                float32 ? NULL : find_loop(planning, r)};
  if (!float32 && !reducer.loop) {
    step->reason = "no tuned kernel has this operator for this type";
  } else if (!known) {
    step->reason = "the axes may change from run to run";
  } else if (!kiln_view_count(&planning->call.in[0])) {
    step->reason = "the input is empty";
  } else {
    kiln_plan_reduce(planning, axes, reducer, step);
  }
  return NULL;
}

static const kiln_attr_spec attrs[] = {
    {"keepdims", KILN_ATTR_INT}, {"noop_with_empty_axes", KILN_ATTR_INT}, {0}};

#define REDUCE(onnx_name, ...)                                                   \
  {                                                                              \
    .name = (onnx_name), .min_inputs = 1, .max_inputs = 2, .attrs = attrs,       \
    .variant = &(const reduction){__VA_ARGS__}, .infer = reduce_infer,           \
    .reference = reduce_reference, .plan = reduce_plan, .batch = kiln_batch_kept \
  }

const kiln_op kiln_op_reduce_sum = REDUCE("ReduceSum", KILN_ADD, .kernel = KILN_REDUCE_SUM);
const kiln_op kiln_op_reduce_prod = REDUCE("ReduceProd", KILN_MUL, .kernel = KILN_REDUCE_PRODUCT);
const kiln_op kiln_op_reduce_min = REDUCE("ReduceMin", KILN_MINIMUM, .kernel = KILN_REDUCE_MIN);
const kiln_op kiln_op_reduce_max = REDUCE("ReduceMax", KILN_MAXIMUM, .kernel = KILN_REDUCE_MAX);
const kiln_op kiln_op_reduce_mean =
    REDUCE("ReduceMean", KILN_ADD, ITSELF, KILN_FINISH_MEAN, KILN_REDUCE_SUM);
const kiln_op kiln_op_reduce_l1 =
    REDUCE("ReduceL1", KILN_ADD, MAGNITUDE, .kernel = KILN_REDUCE_SUM_ABS);
const kiln_op kiln_op_reduce_l2 =
    REDUCE("ReduceL2", KILN_ADD, SQUARE, KILN_FINISH_SQRT, KILN_REDUCE_SUM_SQUARES);
const kiln_op kiln_op_reduce_sum_square =
    REDUCE("ReduceSumSquare", KILN_ADD, SQUARE, .kernel = KILN_REDUCE_SUM_SQUARES);
const kiln_op kiln_op_reduce_log_sum =
    REDUCE("ReduceLogSum", KILN_ADD, ITSELF, KILN_FINISH_LOG, KILN_REDUCE_SUM);
const kiln_op kiln_op_reduce_log_sum_exp =
    REDUCE("ReduceLogSumExp", KILN_ADD, EXPONENTIAL, KILN_FINISH_LOG, KILN_REDUCE_LOG_SUM_EXP);
