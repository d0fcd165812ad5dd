/* TopK. The result is always sorted. Equal values keep their order, and NaN is the largest. */
#include <stdlib.h>
#include <string.h>

#include "kernels/math.h"
#include "kernels/move.h"
#include "kernels/sort.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/order.h"
#include "ops/tensor/rule.h"

static kiln_status *infer_top_k(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  int axis;
  kiln_int_list list;
  KILN_TRY(kiln_check_comparable(in, "X"));
  KILN_TRY(kiln_read_axis(infer->node, -1, in->shape.rank, &axis));
  KILN_TRY(kiln_check_count(infer, infer->in[1], "K", 1));
  KILN_TRY(kiln_read_list(infer, 1, "K", 1, &list));

  const kiln_dim k = list.known ? list.items[0] : kiln_dim_unknown(infer->symbols);
  if (kiln_dim_known(k) && (k.value < 0 || k.value > kiln_dim_upper_bound(in->shape.dims[axis])))
    return kiln_invalid("'K' is %" PRId64 "; expected 0 to the size of axis %d of %s", k.value,
                        axis, kiln_shape_label(&in->shape).text);
  for (int i = 0; i < infer->node->output_count; i++) {
    infer->out[i] = (kiln_fact){i == 0 ? in->type : KILN_INT64, in->shape};
    infer->out[i].shape.dims[axis] = k;
  }
  return NULL;
}

/* The input as `lines` lists of `length` elements, `stride` apart. */
typedef struct layout {
  size_t lines, length, stride, k;
  uint64_t flip; /* turns a value's place in ascending order into its key */
} layout;

/* Better candidates have lower keys, or else lower indices. */
typedef kiln_keyed candidate;

static layout layout_of(const kiln_call *call) {
  const kiln_view *in = &call->in[0];
  const int axis = kiln_accepted_axis(call->node, -1, in->rank);
  const size_t length = (size_t)in->shape[axis];
  return (layout){kiln_view_count(in) / length, length, kiln_view_span(in, axis + 1, in->rank),
                  (size_t)call->out[0].shape[axis],
                  kiln_attr_int(call->node, "largest", 1) ? UINT64_MAX : 0};
}

static size_t line_start(const layout *all, size_t line, size_t length) {
  return line / all->stride * length * all->stride + line % all->stride;
}

static void write_line(const kiln_call *call, const layout *all, size_t line,
                       const candidate *best) {
  const size_t size = kiln_type_size(call->in[0].type);
  const char *from = (const char *)call->in[0].data + line_start(all, line, all->length) * size;
  for (size_t i = 0, to = line_start(all, line, all->k); i < all->k; i++, to += all->stride) {
    const char *value = from + best[i].index * all->stride * size;
    if (size == sizeof(float))
      memcpy((float *)call->out[0].data + to, value, sizeof(float));
    else
      memcpy((char *)call->out[0].data + to * size, value, size);
    if (call->node->output_count > 1) ((int64_t *)call->out[1].data)[to] = (int64_t)best[i].index;
  }
}

/* ---- The reference sorts each line ---- */

static int compare_candidates(const void *a, const void *b) {
  const candidate *first = a, *second = b;
  if (first->key != second->key) return first->key < second->key ? -1 : 1;
  return (first->index > second->index) - (first->index < second->index);
}

static kiln_status *top_k_reference(const kiln_call *call) {
  const kiln_view *in = &call->in[0];
  const layout all = layout_of(call);
  const size_t bytes = all.length * sizeof(candidate);
  candidate *sorted = kiln_alloc(call->allocator, bytes);
  if (!sorted) return kiln_out_of_memory();
  for (size_t line = 0; line < all.lines; line++) {
    const size_t start = line_start(&all, line, all.length);
    for (size_t i = 0; i < all.length; i++)
      sorted[i] =
          (candidate){kiln_order_of(in->type, in->data, start + i * all.stride) ^ all.flip, i};
    qsort(sorted, all.length, sizeof *sorted, compare_candidates);
    write_line(call, &all, line, sorted);
  }
  kiln_free(call->allocator, sorted, bytes);
  return NULL;
}

/* ---- The step finds a bar that little more than k elements reach, and sorts only those ---- */

enum { PIECE = 1024, GROUP_MULTIPLE = 16 };

typedef struct params {
  layout all;
  size_t groups;              /* whose best elements set the bar; 0 to take every element */
  size_t room;                /* for candidates: a piece of the line, and more than k */
  kiln_typed_loop *to_floats; /* rounding keeps the order, so floats can sift any type */
} params;

typedef struct scratch {
  candidate *found, *spare;
  char *dense; /* the line, if its elements lie apart */
  float *extremes;
  float *floats; /* the line, if it is of another type */
} scratch;

static size_t dense_bytes(const layout *all, kiln_type type) {
  return all->stride > 1 ? kiln_round_up(all->length * kiln_type_size(type), sizeof(float)) : 0;
}

static scratch scratch_of(const kiln_tile *tile) {
  const params *p = tile->params;
  scratch s = {tile->scratch};
  s.spare = s.found + p->room;
  s.dense = (char *)(s.spare + p->room);
  s.extremes = (float *)(s.dense + dense_bytes(&p->all, tile->call->in[0].type));
  s.floats = s.extremes + p->groups;
  return s;
}

/* The k-th best of the groups' best elements, times `sign`: at least k elements reach it. */
static float find_bar(const kiln_tile *tile, const scratch *s, const float *x, float sign) {
  const params *p = tile->params;
  tile->kernels->math->reduce_columns(sign > 0 ? KILN_REDUCE_MAX : KILN_REDUCE_MIN,
                                      p->all.length / p->groups, p->groups, x, p->groups,
                                      s->extremes);
  for (size_t i = 0; i < p->groups; i++)
    s->found[i] = (candidate){kiln_order_of(KILN_FLOAT32, s->extremes, i) ^ p->all.flip, i};
  kiln_sort(s->found, s->spare, p->groups);
  const float bar = s->extremes[s->found[p->all.k - 1].index];
  return sign * (isnan(bar) ? INFINITY : bar);
}

/* Leaves the best of a dense line in `found`. Whenever that fills up, all but the best k go. */
static void select_best(const kiln_tile *tile, const scratch *s, const void *line) {
  const params *p = tile->params;
  const layout all = p->all;
  const kiln_type type = tile->call->in[0].type;
  const float sign = all.flip ? 1 : -1, *floats = type == KILN_FLOAT32 ? line : s->floats;
  if (p->groups && type != KILN_FLOAT32) p->to_floats(all.length, line, NULL, NULL, s->floats);
  const float bar = p->groups ? find_bar(tile, s, floats, sign) : 0;

  size_t count = 0;
  uint64_t worst = UINT64_MAX;
  for (size_t first = 0; first < all.length; first += PIECE) {
    int64_t places[PIECE];
    size_t taken = KILN_MIN(all.length - first, PIECE);
    if (p->groups)
      taken = tile->kernels->math->list_reaching(taken, floats + first, sign, bar, places);
    if (count + taken > p->room) {
      kiln_sort(s->found, s->spare, count);
      count = all.k;
      worst = s->found[count - 1].key;
      worst -= worst > 0; /* a tie goes to the earlier element */
    }
    for (size_t i = 0; i < taken; i++) {
      const size_t index = first + (p->groups ? (size_t)places[i] : i);
      const uint64_t key = kiln_order_of(type, line, index) ^ all.flip;
      s->found[count] = (candidate){key, index};
      count += key <= worst;
    }
  }
  /* Shared memory can change between the two readings. */
  for (; count < all.k; count++) s->found[count] = (candidate){UINT64_MAX, 0};
  kiln_sort(s->found, s->spare, count);
}

static kiln_status *top_k_tile(const kiln_tile *tile) {
  const layout *all = &((const params *)tile->params)->all;
  const kiln_view *in = &tile->call->in[0];
  const size_t size = kiln_type_size(in->type);
  const scratch s = scratch_of(tile);
  const kiln_range lines = kiln_tile_range(tile, all->lines);
  for (size_t line = lines.begin; line < lines.end; line++) {
    const char *x = (const char *)in->data + line_start(all, line, all->length) * size;
    if (all->stride > 1)
      tile->kernels->move->copy_blocks(s.dense, (ptrdiff_t)size, x, (ptrdiff_t)(all->stride * size),
                                       all->length, size);
    select_best(tile, &s, all->stride > 1 ? s.dense : x);
    write_line(tile->call, all, line, s.found);
  }
  return NULL;
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const layout all = layout_of(&planning->call);
  const kiln_type type = planning->call.in[0].type;
  if (all.length > SIZE_MAX / 64) return kiln_out_of_memory();
  params p = {all, kiln_round_up(2 * all.k, GROUP_MULTIPLE),
              KILN_MIN(4 * all.k + PIECE, all.length),
              planning->kernels->math->find_typed(KILN_TYPED_TO_FLOAT32, type)};
  if (!p.to_floats || 2 * p.groups > all.length) p.groups = 0;
  const size_t floats = p.groups + (p.groups && type != KILN_FLOAT32 ? all.length : 0);
  const double line_ns =
      0.3 * (double)all.length + 8 * (double)(p.groups ? 2 * p.groups : all.length);
  step->kernel = "top_k";
  step->params = kiln_arena_copy(planning->arena, &p, sizeof p);
  step->phases[0] =
      (kiln_phase){top_k_tile, kiln_tile_count(planning, all.lines, (double)all.lines * line_ns)};
  step->scratch_bytes =
      2 * p.room * sizeof(candidate) + dense_bytes(&all, type) + floats * sizeof(float);
  return NULL;
}

const kiln_op kiln_op_top_k = {
    .name = "TopK",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .attrs =
        KILN_ATTRS({"axis", KILN_ATTR_INT}, {"largest", KILN_ATTR_INT}, {"sorted", KILN_ATTR_INT}),
    .infer = infer_top_k,
    .reference = top_k_reference,
    .plan = plan,
    .batch = kiln_batch_lines,
};
