#include "graph/join.h"

/* The shape of the tensor, or of those that it holds; NULL if it holds none. */
static const kiln_shape *inner_shape(const kiln_fact *fact) {
  return kiln_fact_is_tensor(fact) ? &fact->shape : fact->item;
}

static kiln_shape join_shapes(kiln_symbols *symbols, const kiln_shape *a, const kiln_shape *b) {
  kiln_shape shape = {.rank = a->rank == b->rank ? a->rank : KILN_UNKNOWN_RANK};
  for (int axis = 0; axis < shape.rank; axis++) {
    const kiln_dim size = a->dims[axis];
    const bool stays = kiln_dim_equal(size, b->dims[axis]) && kiln_dim_evaluable(size);
    shape.dims[axis] = stays ? size : kiln_dim_unknown(symbols);
  }
  return shape;
}

kiln_status *kiln_fact_join(kiln_arena *arena, kiln_symbols *symbols, const kiln_fact *a,
                            const kiln_fact *b, kiln_fact *out) {
  if (a->is_sequence != b->is_sequence)
    return kiln_invalid("it is a sequence in one case, but a tensor in another");
  if (a->type != b->type && a->type != KILN_UNDEFINED && b->type != KILN_UNDEFINED)
    return kiln_invalid("it is %s in one case, but %s in another", kiln_type_name(a->type),
                        kiln_type_name(b->type));
  const kiln_shape *x = inner_shape(a), *y = inner_shape(b);
  kiln_fact joined = {.type = a->type == KILN_UNDEFINED ? b->type : a->type,
                      .shape.rank = KILN_UNKNOWN_RANK,
                      .is_sequence = a->is_sequence,
                      .is_optional = a->is_optional || b->is_optional};
  if (x || y) {
    const kiln_shape shape = join_shapes(symbols, x ? x : y, y ? y : x);
    if (kiln_fact_is_tensor(&joined))
      joined.shape = shape;
    else
      joined.item = kiln_arena_copy(arena, &shape, sizeof shape);
  }
  *out = joined;
  return NULL;
}

bool kiln_fact_covers(const kiln_fact *joined, const kiln_fact *fact) {
  const kiln_shape *wide = inner_shape(joined), *shape = inner_shape(fact);
  if (joined->is_sequence != fact->is_sequence || (fact->is_optional && !joined->is_optional) ||
      (fact->type != KILN_UNDEFINED && fact->type != joined->type))
    return false;
  if (!shape || !wide) return !shape;
  if (wide->rank == KILN_UNKNOWN_RANK) return true;
  if (wide->rank != shape->rank) return false;
  for (int axis = 0; axis < wide->rank; axis++)
    if (kiln_dim_evaluable(wide->dims[axis]) &&
        !kiln_dim_equal(wide->dims[axis], shape->dims[axis]))
      return false;
  return true;
}

kiln_fact kiln_sequence_fact(const kiln_fact *item) {
  return (kiln_fact){.type = item->type,
                     .shape.rank = KILN_UNKNOWN_RANK,
                     .item = &item->shape,
                     .is_sequence = true};
}

kiln_fact kiln_item_fact(kiln_symbols *symbols, const kiln_fact *holder) {
  kiln_fact fact = {.type = holder->type, .shape.rank = KILN_UNKNOWN_RANK};
  if (holder->item) fact.shape = join_shapes(symbols, holder->item, holder->item);
  return fact;
}
