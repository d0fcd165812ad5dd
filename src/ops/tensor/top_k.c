/* TopK. The result is always sorted. Equal values keep their order, and NaN is the largest. */
#include <stdlib.h>
#include <string.h>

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
typedef struct candidate {
  uint64_t key;
  size_t index;
} candidate;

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

static bool is_better(candidate a, candidate b) {
  return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index));
}

static void write_line(const kiln_call *call, const layout *all, size_t line,
                       const candidate *best) {
  const size_t size = kiln_type_size(call->in[0].type);
  const char *from = (const char *)call->in[0].data + line_start(all, line, all->length) * size;
  for (size_t i = 0, to = line_start(all, line, all->k); i < all->k; i++, to += all->stride) {
    memcpy((char *)call->out[0].data + to * size, from + best[i].index * all->stride * size, size);
    if (call->node->output_count > 1) ((int64_t *)call->out[1].data)[to] = (int64_t)best[i].index;
  }
}

/* ---- The reference sorts each line ---- */

static int compare_candidates(const void *a, const void *b) {
  const candidate *first = a, *second = b;
  return is_better(*second, *first) - is_better(*first, *second);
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

/* ---- The step keeps the best so far in a heap, whose root is the worst of them ---- */

static void sift_down(candidate *heap, size_t count, size_t at, candidate item) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && is_better(heap[child], heap[child + 1]);
    if (!is_better(item, heap[child])) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

/* The first index from `i` on whose value may beat the one at index `worst`. Most never do. */
static size_t skip_worse(const float *line, const layout *all, size_t i, size_t worst) {
  const float sign = all->flip ? 1.0f : -1.0f, bar = sign * line[worst * all->stride];
  while (i < all->length && sign * line[i * all->stride] <= bar) i++;
  return i;
}

static void select_best(const kiln_view *in, const layout *all, size_t start, candidate *heap) {
  const size_t k = all->k;
  for (size_t i = k; i-- > 0;)
    sift_down(
        heap, k, i,
        (candidate){kiln_order_of(in->type, in->data, start + i * all->stride) ^ all->flip, i});

  for (size_t i = k; i < all->length; i++) {
    if (in->type == KILN_FLOAT32) {
      i = skip_worse((const float *)in->data + start, all, i, heap[0].index);
      if (i == all->length) break;
    }
    const uint64_t key = kiln_order_of(in->type, in->data, start + i * all->stride) ^ all->flip;
    if (key < heap[0].key) sift_down(heap, k, 0, (candidate){key, i});
  }

  for (size_t count = k - 1; count > 0; count--) {
    const candidate worst = heap[0];
    sift_down(heap, count, 0, heap[count]);
    heap[count] = worst;
  }
}

static kiln_status *top_k_tile(const kiln_tile *tile) {
  const layout *all = tile->params;
  const kiln_range lines = kiln_tile_range(tile, all->lines);
  for (size_t line = lines.begin; line < lines.end; line++) {
    select_best(&tile->call->in[0], all, line_start(all, line, all->length), tile->scratch);
    write_line(tile->call, all, line, tile->scratch);
  }
  return NULL;
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const layout all = layout_of(&planning->call);
  const double nanoseconds = (double)all.lines * ((double)all.length + 100 * (double)all.k);
  if (!kiln_size_mul(all.k, sizeof(candidate), &step->scratch_bytes)) return kiln_out_of_memory();
  step->kernel = "top_k_heap";
  step->params = kiln_arena_copy(planning->arena, &all, sizeof all);
  step->phases[0] = (kiln_phase){top_k_tile, kiln_tile_count(planning, all.lines, nanoseconds)};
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
