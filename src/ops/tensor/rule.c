#include "ops/tensor/rule.h"

#include <string.h>

kiln_status *kiln_read_list(const kiln_infer *infer, int index, const char *name, int limit,
                            kiln_int_list *out) {
  const kiln_fact *fact = kiln_infer_input(infer, index);
  *out = (kiln_int_list){.known = !fact};
  if (!fact) return NULL;

  KILN_TRY(kiln_check_index_type(fact, name));
  if (fact->shape.rank > 1)
    return kiln_invalid("'%s' has shape %s; expected a list", name,
                        kiln_shape_label(&fact->shape).text);
  const kiln_dim count = fact->shape.rank ? fact->shape.dims[0] : kiln_dim_of(1);
  if (kiln_dim_known(count) && count.value > limit)
    return kiln_invalid("'%s' has %" PRId64 " items; expected at most %d", name, count.value,
                        limit);
  out->count = kiln_dim_known(count) ? (int)count.value : -1;
  out->known = out->count == 0 || kiln_fact_dims(fact, out->items, limit) >= 0;
  return NULL;
}

bool kiln_list_is_numeric(const kiln_int_list *list) {
  for (int i = 0; i < list->count; i++)
    if (!kiln_dim_known(list->items[i])) return false;
  return list->known;
}

kiln_status *kiln_list_check_sizes(const kiln_int_list *list, const char *name) {
  for (int i = 0; list->known && i < list->count; i++)
    if (kiln_dim_known(list->items[i]) && list->items[i].value < 0)
      return kiln_invalid("'%s' has %" PRId64 " at %d; expected at least 0", name,
                          list->items[i].value, i);
  return NULL;
}

kiln_status *kiln_list_axes(const kiln_int_list *list, int rank, int *axes, unsigned *mask) {
  *mask = 0;
  for (int i = 0; i < list->count; i++) {
    KILN_TRY(kiln_resolve_axis(list->items[i].value, rank, &axes[i]));
    if (*mask >> axes[i] & 1) return kiln_invalid("axis %d is listed twice", axes[i]);
    *mask |= 1u << axes[i];
  }
  return NULL;
}

kiln_status *kiln_read_axis(const kiln_node *node, int64_t fallback, int rank, int *out) {
  return kiln_resolve_axis(kiln_attr_int(node, "axis", fallback), rank, out);
}

int kiln_accepted_choice(const kiln_node *node, const char *name, const char *const *choices) {
  const char *value = kiln_attr_string(node, name, choices[0]);
  int choice = 0;
  while (choices[choice] && strcmp(choices[choice], value) != 0) choice++;
  return choice;
}

kiln_status *kiln_read_choice(const kiln_node *node, const char *name, const char *const *choices,
                              int *out) {
  *out = kiln_accepted_choice(node, name, choices);
  if (choices[*out]) return NULL;

  kiln_text list = {0};
  for (int i = 0; choices[i]; i++) kiln_text_printf(&list, "%s%s", i ? ", " : "", choices[i]);
  kiln_status *status = kiln_invalid("'%s' is '%s'; expected one of %s", name,
                                     kiln_attr_string(node, name, ""), kiln_text_string(&list));
  kiln_text_free(&list);
  return status;
}

kiln_status *kiln_check_index_type(const kiln_fact *fact, const char *name) {
  if (fact->type == KILN_INT64 || fact->type == KILN_INT32) return NULL;
  return kiln_invalid("'%s' is %s; expected int64 or int32", name, kiln_type_name(fact->type));
}

kiln_status *kiln_check_comparable(const kiln_fact *fact, const char *name) {
  if (kiln_type_is_real(fact->type)) return NULL;
  return kiln_invalid("'%s' holds %s; expected numbers", name,
                      fact->type == KILN_STRING ? "strings" : "complex pairs");
}

kiln_status *kiln_check_same_type(const kiln_fact *fact, const char *name, kiln_type type) {
  if (fact->type == type) return NULL;
  return kiln_invalid("'%s' is %s; expected %s", name, kiln_type_name(fact->type),
                      kiln_type_name(type));
}

static kiln_dim element_count(const kiln_infer *infer, const kiln_fact *fact) {
  return kiln_shape_product(infer->symbols, &fact->shape, 0, fact->shape.rank);
}

kiln_status *kiln_check_count(const kiln_infer *infer, const kiln_fact *fact, const char *name,
                              int count) {
  if (!kiln_dim_conflict(element_count(infer, fact), kiln_dim_of(count))) return NULL;
  return kiln_invalid("'%s' has shape %s; expected %d element%s", name,
                      kiln_shape_label(&fact->shape).text, count, count == 1 ? "" : "s");
}

kiln_status *kiln_check_shape(const kiln_fact *fact, const char *name, const kiln_shape *shape) {
  bool fits = fact->shape.rank == shape->rank;
  for (int axis = 0; fits && axis < shape->rank; axis++)
    fits = !kiln_dim_conflict(fact->shape.dims[axis], shape->dims[axis]);
  if (fits) return NULL;
  return kiln_invalid("'%s' has shape %s; expected %s", name, kiln_shape_label(&fact->shape).text,
                      kiln_shape_label(shape).text);
}

kiln_status *kiln_check_output_rank(int64_t rank) {
  if (rank <= KILN_MAX_RANK) return NULL;
  return kiln_unsupported("the output would have rank %" PRId64 "; the most is %d", rank,
                          KILN_MAX_RANK);
}

kiln_shape kiln_unknown_shape(const kiln_infer *infer, int rank) {
  kiln_shape shape = {.rank = rank};
  for (int axis = 0; axis < rank; axis++) shape.dims[axis] = kiln_dim_unknown(infer->symbols);
  return shape;
}

/* ---- Following contents ----
 * The operator's own reference runs on tensors of positions in a pool of expressions. */

int kiln_followed_count(const kiln_fact *fact) {
  if (fact->type != KILN_INT64 && fact->type != KILN_INT32 && fact->type != KILN_BOOL) return -1;
  if (!kiln_shape_known(&fact->shape)) return -1;
  int64_t count = 1;
  for (int axis = 0; axis < fact->shape.rank; axis++) {
    const int64_t size = fact->shape.dims[axis].value;
    if (size < 0 || size > KILN_MAX_SYMBOLIC) return -1;
    count *= size;
  }
  return count <= KILN_MAX_SYMBOLIC ? (int)count : -1;
}

static bool can_follow(const kiln_infer *infer) {
  for (int i = 0; i < infer->node->output_count; i++)
    if (kiln_followed_count(&infer->out[i]) < 0) return false;
  for (int i = 0; i < infer->node->input_count; i++) {
    const kiln_fact *in = infer->in[i];
    if (in && (kiln_followed_count(in) < 0 || (!in->data && !in->symbolic))) return false;
  }
  return true;
}

static kiln_view new_integers(const kiln_infer *infer, const kiln_fact *like) {
  kiln_view view = kiln_view_of(like);
  view.type = KILN_INT64;
  view.data = KILN_NEW(infer->arena, int64_t, kiln_view_count(&view));
  return view;
}

kiln_status *kiln_follow_contents(const kiln_infer *infer, int sources) {
  if (!can_follow(infer)) return NULL;
  const kiln_node *node = infer->node;
  kiln_view *in = KILN_NEW(infer->arena, kiln_view, (size_t)node->input_count);
  kiln_view *out = KILN_NEW(infer->arena, kiln_view, (size_t)node->output_count);

  size_t pool_size = 0, produced = 0;
  for (int i = 0; i < node->input_count; i++) {
    if (!infer->in[i]) continue;
    in[i] = new_integers(infer, infer->in[i]);
    int64_t *values = in[i].data;
    const size_t count = kiln_view_count(&in[i]);
    if (i < sources) {
      for (size_t k = 0; k < count; k++) values[k] = (int64_t)pool_size++;
    } else if (kiln_fact_ints(infer->in[i], values, (int)count) < 0) {
      return NULL;
    }
  }
  kiln_dim *pool = KILN_NEW(infer->arena, kiln_dim, pool_size), *pool_end = pool;
  for (int i = 0; i < sources; i++)
    pool_end += kiln_fact_dims(infer->in[i], pool_end, (int)kiln_view_count(&in[i]));

  for (int i = 0; i < node->output_count; i++) {
    out[i] = new_integers(infer, &infer->out[i]);
    produced += kiln_view_count(&out[i]);
  }
  if (produced)
    KILN_TRY(node->op->reference(&(kiln_call){node, in, out, kiln_arena_allocator(infer->arena)}));

  for (int i = 0; i < node->output_count; i++) {
    const int64_t *positions = out[i].data;
    const size_t count = kiln_view_count(&out[i]);
    kiln_dim *contents = KILN_NEW(infer->arena, kiln_dim, count);
    for (size_t k = 0; k < count; k++) contents[k] = pool[positions[k]];
    infer->out[i].symbolic = contents;
  }
  return NULL;
}
