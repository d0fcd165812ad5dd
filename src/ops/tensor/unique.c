/* Unique, by hashing. The two zeros are one value, and so are all NaNs. */
#include <stdlib.h>

#include "base/map.h"
#include "ops/registry.h"
#include "ops/tensor/order.h"
#include "ops/tensor/rule.h"

/* The input as [outer, count, inner], whose slices along the middle axis are compared. */
typedef struct slices {
  kiln_view view;
  size_t outer, count, inner;
} slices;

static slices slices_of(const kiln_node *node, const kiln_view *view) {
  if (!kiln_attr_find(node, "axis")) return (slices){*view, 1, kiln_view_count(view), 1};
  const int axis = kiln_accepted_axis(node, 0, view->rank);
  return (slices){*view, kiln_view_span(view, 0, axis), (size_t)view->shape[axis],
                  kiln_view_span(view, axis + 1, view->rank)};
}

static int compare_elements(const kiln_view *view, size_t i, size_t j) {
  if (view->type != KILN_STRING) {
    const uint64_t a = kiln_order_of(view->type, view->data, i);
    const uint64_t b = kiln_order_of(view->type, view->data, j);
    return (a > b) - (a < b);
  }
  const kiln_string *strings = view->data, a = strings[i], b = strings[j];
  const size_t common = KILN_MIN(a.size, b.size);
  const int order = common ? memcmp(a.data, b.data, common) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_slices(const slices *all, size_t a, size_t b) {
  for (size_t group = 0; group < all->outer * all->count; group += all->count)
    for (size_t k = 0; k < all->inner; k++) {
      const int order =
          compare_elements(&all->view, (group + a) * all->inner + k, (group + b) * all->inner + k);
      if (order) return order;
    }
  return 0;
}

static uint64_t hash_slice(const slices *all, size_t slice, uint64_t hash) {
  const kiln_string *strings = all->view.data;
  for (size_t group = 0; group < all->outer * all->count; group += all->count)
    for (size_t at = (group + slice) * all->inner, end = at + all->inner; at < end; at++)
      hash = all->view.type == KILN_STRING
                 ? kiln_hash(strings[at].data, strings[at].size, hash)
                 : kiln_hash(&(uint64_t){kiln_order_of(all->view.type, all->view.data, at)},
                             sizeof(uint64_t), hash);
  return hash;
}

/* Counts the distinct slices. `firsts`, unless it is NULL, gets the first slice that equals each.
 */
static kiln_status *find_distinct(const slices *all, const kiln_allocator *allocator,
                                  size_t *firsts, size_t *distinct) {
  *distinct = 0;
  if (all->count > SIZE_MAX / 64) return kiln_out_of_memory();
  size_t capacity = 4;
  while (capacity < 2 * all->count) capacity *= 2;
  size_t *table = kiln_alloc(allocator, capacity * sizeof *table); /* a slice plus 1, or 0 */
  if (!table) return kiln_out_of_memory();
  memset(table, 0, capacity * sizeof *table);
  for (size_t slice = 0; slice < all->count; slice++) {
    /* A client cannot know this seed, so it cannot choose values that collide. */
    size_t at = (size_t)hash_slice(all, slice, (uintptr_t)table) & (capacity - 1);
    while (table[at] && compare_slices(all, table[at] - 1, slice)) at = (at + 1) & (capacity - 1);
    if (!table[at]) {
      table[at] = slice + 1;
      ++*distinct;
    }
    if (firsts) firsts[slice] = table[at] - 1;
  }
  kiln_free(allocator, table, capacity * sizeof *table);
  return NULL;
}

static kiln_status *infer_unique(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  kiln_shape shape = in->shape;
  if (!kiln_attr_find(infer->node, "axis"))
    shape = (kiln_shape){1, {kiln_shape_product(infer->symbols, &in->shape, 0, in->shape.rank)}};
  int axis;
  KILN_TRY(kiln_read_axis(infer->node, 0, shape.rank, &axis));
  const kiln_dim count = shape.dims[axis];
  if (in->data) {
    const kiln_view view = kiln_view_of(in);
    const slices all = slices_of(infer->node, &view);
    size_t distinct = all.count > 0;
    if (kiln_view_count(&view))
      KILN_TRY(find_distinct(&all, kiln_arena_allocator(infer->arena), NULL, &distinct));
    shape.dims[axis] = kiln_dim_of((int64_t)distinct);
  } else {
    shape.dims[axis] = kiln_dim_unknown(infer->symbols);
  }
  infer->out[0] = (kiln_fact){in->type, shape};
  for (int i = 1; i < infer->node->output_count; i++)
    infer->out[i] = (kiln_fact){KILN_INT64, {1, {i == 2 ? count : shape.dims[axis]}}};
  return NULL;
}

typedef struct member {
  const slices *all; /* since qsort passes no context */
  size_t slice;
} member;

static int compare_members(const void *a, const void *b) {
  const member *first = a, *second = b;
  return compare_slices(first->all, first->slice, second->slice);
}

static int64_t *output_list(const kiln_call *call, int index) {
  return index < call->node->output_count ? call->out[index].data : NULL;
}

/* `places` has room for an entry per slice. */
static void write_outputs(const kiln_call *call, const slices *all, const size_t *firsts,
                          const member *members, size_t distinct, size_t *places) {
  int64_t *indices = output_list(call, 1), *inverse = output_list(call, 2);
  int64_t *counts = output_list(call, 3);
  const size_t bytes = all->inner * kiln_type_size(all->view.type);
  for (size_t i = 0; i < distinct; i++) {
    places[members[i].slice] = i;
    if (indices) indices[i] = (int64_t)members[i].slice;
    if (counts) counts[i] = 0;
    for (size_t group = 0; bytes && group < all->outer; group++)
      memcpy((char *)call->out[0].data + (group * distinct + i) * bytes,
             (const char *)all->view.data + (group * all->count + members[i].slice) * bytes, bytes);
  }
  for (size_t slice = 0; inverse && slice < all->count; slice++) {
    inverse[slice] = (int64_t)places[firsts[slice]];
    if (counts) counts[inverse[slice]]++;
  }
}

static kiln_status *unique_reference(const kiln_call *call) {
  slices all = slices_of(call->node, &call->in[0]);
  if (!all.inner) all.outer = 0;
  size_t bytes, distinct;
  if (!kiln_size_mul(all.count, sizeof(member) + 2 * sizeof(size_t), &bytes))
    return kiln_out_of_memory();
  member *members = kiln_alloc(call->allocator, bytes);
  if (!members) return kiln_out_of_memory();
  size_t *firsts = (size_t *)(members + all.count);
  kiln_status *status = find_distinct(&all, call->allocator, firsts, &distinct);
  /* Shared memory can change between the shape rule and here. */
  if (!status &&
      (int64_t)distinct != call->out[0].shape[kiln_accepted_axis(call->node, 0, call->out[0].rank)])
    status = kiln_invalid("the input changed while it was being read");
  if (!status) {
    for (size_t slice = 0, found = 0; slice < all.count; slice++)
      if (firsts[slice] == slice) members[found++] = (member){&all, slice};
    if (kiln_attr_int(call->node, "sorted", 1))
      qsort(members, distinct, sizeof *members, compare_members);
    write_outputs(call, &all, firsts, members, distinct, firsts + all.count);
  }
  kiln_free(call->allocator, members, bytes);
  return status;
}

const kiln_op kiln_op_unique = {
    .name = "Unique",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 4,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}, {"sorted", KILN_ATTR_INT}),
    .infer = infer_unique,
    .reference = unique_reference,
};
