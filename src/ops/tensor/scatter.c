/* ScatterElements and ScatterND. Updates apply in order, so results repeat even where picks do. */
#include <math.h>
#include <string.h>

#include "kernels/math.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/picks.h"
#include "ops/tensor/rule.h"

enum { DATA, INDICES, UPDATES };
enum { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN };
static const char *const reductions[] = {
    [REPLACE] = "none", [ADD] = "add", [MULTIPLY] = "mul", [MAXIMUM] = "max", [MINIMUM] = "min",
    [MEAN] = "mean",    NULL};

static bool may_be_equal(const kiln_shape *a, const kiln_shape *b) {
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (kiln_dim_conflict(a->dims[axis], b->dims[axis])) return false;
  return true;
}

static kiln_status *infer_scatter(const kiln_infer *infer) {
  const kiln_fact *data = infer->in[DATA], *updates = infer->in[UPDATES];
  int reduction;
  kiln_shape picked;
  KILN_TRY(kiln_read_choice(infer->node, "reduction", reductions, &reduction));
  KILN_TRY(kiln_picker_of(infer->node)->infer(infer, &picked));
  KILN_TRY(kiln_check_same_type(updates, "updates", data->type));
  if ((reduction != REPLACE && !kiln_type_is_real(data->type)) ||
      (reduction == MEAN && data->type == KILN_BOOL))
    return kiln_invalid("the reduction '%s' needs numbers, but 'data' is %s", reductions[reduction],
                        kiln_type_name(data->type));
  if (picked.rank != KILN_UNKNOWN_RANK && !may_be_equal(&picked, &updates->shape))
    return kiln_invalid("'updates' has shape %s; expected %s",
                        kiln_shape_label(&updates->shape).text, kiln_shape_label(&picked).text);
  infer->out[0] = (kiln_fact){data->type, data->shape};
  return NULL;
}

/* ---- Reductions ---- */

__extension__ typedef __int128 wide_integer;

/* An element's updates so far, in types that their sum cannot overflow. */
typedef struct tally {
  union {
    long double real;
    wide_integer integer;
  };
  size_t count;
} tally;

static wide_integer load_wide(const kiln_view *view, size_t index) {
  const int64_t bits = kiln_load_integer(view->type, view->data, index);
  return view->type == KILN_UINT64 ? (wide_integer)(uint64_t)bits : bits;
}

static double reduce_reals(int reduction, double a, double b) {
  if (reduction == ADD) return a + b;
  if (reduction == MULTIPLY) return a * b;
  return isnan(b) || (reduction == MAXIMUM ? b > a : b < a) ? b : a;
}

static int64_t reduce_integers(int reduction, wide_integer a, wide_integer b) {
  if (reduction == ADD) return (int64_t)(a + b);
  if (reduction == MULTIPLY) return (int64_t)((uint64_t)a * (uint64_t)b);
  return (int64_t)(reduction == MAXIMUM ? KILN_MAX(a, b) : KILN_MIN(a, b));
}

static void reduce(int reduction, const kiln_view *out, size_t to, const kiln_view *updates,
                   size_t from) {
  const kiln_type type = out->type;
  if (kiln_type_is_float(type)) {
    kiln_store_real(type, out->data, to,
                    reduce_reals(reduction, kiln_load_real(type, out->data, to),
                                 kiln_load_real(type, updates->data, from)));
  } else {
    kiln_store_integer(type, out->data, to,
                       reduce_integers(reduction, load_wide(out, to), load_wide(updates, from)));
  }
}

static void add_to_tally(tally *sum, const kiln_view *view, size_t index) {
  if (kiln_type_is_float(view->type)) {
    sum->real += kiln_load_real(view->type, view->data, index);
  } else {
    sum->integer += load_wide(view, index);
  }
  sum->count++;
}

/* The element's own value counts once. Integers round down. */
static void store_mean(const kiln_view *out, size_t index, tally sum) {
  add_to_tally(&sum, out, index);
  if (kiln_type_is_float(out->type)) {
    kiln_store_real(out->type, out->data, index, (double)(sum.real / sum.count));
  } else {
    const wide_integer count = sum.count;
    kiln_store_integer(out->type, out->data, index,
                       (int64_t)(sum.integer / count - (sum.integer % count < 0)));
  }
}

/* ---- Running ---- */

static int reduction_of(const kiln_node *node) {
  return kiln_accepted_choice(node, "reduction", reductions);
}

/* The output holds the data already. A mean only collects its updates, in `tallies`. */
static kiln_status *apply_updates(const kiln_call *call, tally *tallies) {
  const kiln_view *out = &call->out[0], *updates = &call->in[UPDATES];
  const int reduction = reduction_of(call->node);
  const size_t size = kiln_pick_block_size(call), bytes = size * kiln_type_size(out->type);
  const size_t picks = kiln_view_count(updates) / size;

  for (size_t first = 0; first < picks; first += KILN_PICK_BATCH) {
    const kiln_range batch = {first, KILN_MIN(first + KILN_PICK_BATCH, picks)};
    int64_t blocks[KILN_PICK_BATCH];
    KILN_TRY(kiln_picker_of(call->node)->locate(call, batch, blocks));
    for (size_t pick = first; pick < batch.end; pick++) {
      const size_t block = (size_t)blocks[pick - first];
      if (reduction == REPLACE) {
        memcpy((char *)out->data + block * bytes, (char *)updates->data + pick * bytes, bytes);
      } else if (tallies) {
        for (size_t i = 0; i < size; i++)
          add_to_tally(&tallies[block * size + i], updates, pick * size + i);
      } else {
        for (size_t i = 0; i < size; i++)
          reduce(reduction, out, block * size + i, updates, pick * size + i);
      }
    }
  }
  return NULL;
}

static kiln_status *apply_means(const kiln_call *call) {
  const size_t count = kiln_view_count(&call->out[0]);
  size_t bytes;
  tally *tallies =
      kiln_size_mul(count, sizeof *tallies, &bytes) ? kiln_alloc(call->allocator, bytes) : NULL;
  if (!tallies) return kiln_out_of_memory();
  memset(tallies, 0, bytes);
  kiln_status *status = apply_updates(call, tallies);
  for (size_t i = 0; i < count; i++)
    if (tallies[i].count) store_mean(&call->out[0], i, tallies[i]);
  kiln_free(call->allocator, tallies, bytes);
  return status;
}

static kiln_status *reference(const kiln_call *call) {
  memcpy(call->out[0].data, call->in[DATA].data, kiln_view_bytes(&call->out[0]));
  return reduction_of(call->node) == MEAN ? apply_means(call) : apply_updates(call, NULL);
}

static kiln_status *copy_tile(const kiln_tile *tile) {
  const kiln_copy copy = kiln_copy_between(&tile->call->out[0], &tile->call->in[DATA]);
  kiln_copy_run(&copy, tile);
  return NULL;
}

typedef struct params {
  int reduction;
  size_t picks, block_size;
  kiln_typed_loop *loop; /* of the reduction, if the type is not float32 */
} params;

KILN_INLINE void replace_blocks(char *y, const int64_t *blocks, const char *updates, size_t count,
                                size_t bytes) {
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++)
    memcpy(y + (size_t)blocks[i] * bytes, updates + i * bytes, bytes);
}

static void reduce_floats(int reduction, float *y, const int64_t *blocks, const float *updates,
                          size_t count) {
  if (reduction == ADD)
    for (size_t i = 0; i < count; i++) y[blocks[i]] += updates[i];
  else
    for (size_t i = 0; i < count; i++)
      y[blocks[i]] = (float)reduce_reals(reduction, y[blocks[i]], updates[i]);
}

static void update_blocks(const kiln_tile *tile, const int64_t *blocks, const void *updates,
                          size_t count) {
  static const kiln_binary_kind kinds[] = {[ADD] = KILN_BINARY_ADD,
                                           [MULTIPLY] = KILN_BINARY_MUL,
                                           [MAXIMUM] = KILN_BINARY_MAX,
                                           [MINIMUM] = KILN_BINARY_MIN};
  const params *p = tile->params;
  void *y = tile->call->out[0].data;
  const size_t size = p->block_size, bytes = size * kiln_type_size(tile->call->out[0].type);
  if (p->reduction == REPLACE) {
    // clang-format off
    if (bytes == 4) replace_blocks(y, blocks, updates, count, 4);
    else if (bytes == 8) replace_blocks(y, blocks, updates, count, 8);
    else replace_blocks(y, blocks, updates, count, bytes);
    // clang-format on
  } else if (!p->loop && size == 1) {
    reduce_floats(p->reduction, y, blocks, updates, count);
  } else {
    for (size_t i = 0; i < count; i++) {
      void *to = (char *)y + (size_t)blocks[i] * bytes;
      const void *from = (const char *)updates + i * bytes;
      if (p->loop)
        p->loop(size, to, from, NULL, to);
      else
        tile->kernels->math->binary(kinds[p->reduction], 1, size, &(kiln_operand){to},
                                    &(kiln_operand){from}, to, size);
    }
  }
}

static kiln_status *update_tile(const kiln_tile *tile) {
  const params *p = tile->params;
  const kiln_call *call = tile->call;
  if (p->reduction != REPLACE && call->out[0].type != KILN_FLOAT32 && !p->loop)
    return apply_updates(call, NULL);
  const size_t bytes = p->block_size * kiln_type_size(call->out[0].type);
  for (size_t first = 0; first < p->picks; first += KILN_PICK_BATCH) {
    const kiln_range batch = {first, KILN_MIN(first + KILN_PICK_BATCH, p->picks)};
    int64_t blocks[KILN_PICK_BATCH];
    KILN_TRY(kiln_picker_of(call->node)->locate(call, batch, blocks));
    update_blocks(tile, blocks, (const char *)call->in[UPDATES].data + first * bytes,
                  batch.end - first);
  }
  return NULL;
}

/* In place, which is how caches and masks are filled, only the updates cost anything. */
static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  static const kiln_typed_kind kinds[] = {[ADD] = KILN_TYPED_ADD,
                                          [MULTIPLY] = KILN_TYPED_MUL,
                                          [MAXIMUM] = KILN_TYPED_MAX,
                                          [MINIMUM] = KILN_TYPED_MIN};
  const kiln_call *call = &planning->call;
  const int reduction = reduction_of(call->node);
  if (reduction == MEAN) {
    step->reason = "the reduction 'mean' has no tuned kernel";
    return NULL;
  }
  const size_t block_size = kiln_pick_block_size(call);
  const params p = {reduction, kiln_view_count(&call->in[UPDATES]) / block_size, block_size,
                    planning->kernels->math->find_typed(kinds[reduction], call->out[0].type)};
  step->kernel = "scatter";
  step->params = kiln_arena_copy(planning->arena, &p, sizeof p);
  step->phases[0] = (kiln_phase){copy_tile, kiln_copy_tile_count(planning)};
  step->phases[1] = (kiln_phase){update_tile, 1};
  step->in_place_inputs = KILN_INPUT(DATA);
  return NULL;
}

static bool scatter_elements_batch(const kiln_batching *b) {
  return kiln_batch_beside(b, kiln_attr_int(b->node, "axis", 0)) &&
         kiln_batch_along(b, INDICES, b->axis) && kiln_batch_along(b, UPDATES, b->axis);
}

const kiln_op kiln_op_scatter_elements = {
    .name = "ScatterElements",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"reduction", KILN_ATTR_STRING}),
    .variant = &kiln_pick_elements,
    .infer = infer_scatter,
    .reference = reference,
    .plan = plan,
    .batch = scatter_elements_batch,
};

/* The batch must lie within the blocks that are picked. */
static bool scatter_nd_batch(const kiln_batching *b) {
  const int last = kiln_batch_rank(b, INDICES) - 1;
  const kiln_dim length = b->in[INDICES]->shape.dims[last];
  return kiln_dim_known(length) && b->axis >= length.value && kiln_batch_along(b, DATA, b->axis) &&
         kiln_batch_along(b, UPDATES, b->axis - (int)length.value + last);
}

const kiln_op kiln_op_scatter_nd = {
    .name = "ScatterND",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = KILN_ATTRS({"reduction", KILN_ATTR_STRING}, {"wraps", KILN_ATTR_INT}),
    .variant = &kiln_pick_tuples,
    .infer = infer_scatter,
    .reference = reference,
    .plan = plan,
    .batch = scatter_nd_batch,
};
