#include "graph/fact.h"

#include "base/type.h"
#include "graph/label.h"

kiln_shape kiln_shape_of(const int64_t *dims, int rank) {
  kiln_shape shape = {.rank = rank};
  for (int i = 0; i < rank; i++) shape.dims[i] = kiln_dim_of(dims[i]);
  return shape;
}

bool kiln_shape_known(const kiln_shape *shape) {
  for (int i = 0; i < shape->rank; i++)
    if (!kiln_dim_known(shape->dims[i])) return false;
  return shape->rank != KILN_UNKNOWN_RANK;
}

bool kiln_shape_equal(const kiln_shape *a, const kiln_shape *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (!kiln_dim_equal(a->dims[i], b->dims[i])) return false;
  return a->rank != KILN_UNKNOWN_RANK;
}

kiln_dim kiln_shape_product(kiln_symbols *symbols, const kiln_shape *shape, int begin, int end) {
  kiln_dim product = kiln_dim_of(1);
  for (int i = begin; i < end; i++) product = kiln_dim_mul(symbols, product, shape->dims[i]);
  return product;
}

kiln_status *kiln_shape_broadcast(kiln_symbols *symbols, const kiln_shape *a, const kiln_shape *b,
                                  kiln_shape *out) {
  const bool ranked = a->rank != KILN_UNKNOWN_RANK && b->rank != KILN_UNKNOWN_RANK;
  kiln_shape result = {.rank = ranked ? KILN_MAX(a->rank, b->rank) : KILN_UNKNOWN_RANK};
  for (int back = 1; back <= result.rank; back++) {
    const kiln_dim x = back <= a->rank ? a->dims[a->rank - back] : kiln_dim_of(1);
    const kiln_dim y = back <= b->rank ? b->dims[b->rank - back] : kiln_dim_of(1);
    if (kiln_dim_conflict(x, y) && x.value != 1 && y.value != 1)
      return kiln_invalid("shapes %s and %s do not broadcast", kiln_shape_label(a).text,
                          kiln_shape_label(b).text);
    result.dims[result.rank - back] = kiln_dim_broadcast(symbols, x, y);
  }
  *out = result;
  return NULL;
}

kiln_label kiln_shape_label(const kiln_shape *shape) {
  if (shape->rank == KILN_UNKNOWN_RANK) return (kiln_label){"[...]"};
  kiln_label label = {"["};
  for (int i = 0; i < shape->rank; i++)
    kiln_label_printf(&label, "%s%s", i ? "," : "", kiln_dim_label(shape->dims[i]).text);
  kiln_label_printf(&label, "]");
  return label;
}

/* -1 if the count is unknown or above `limit`. */
static int count_elements(const kiln_shape *shape, int limit) {
  if (!kiln_shape_known(shape)) return -1;
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++)
    if (__builtin_mul_overflow(count, shape->dims[i].value, &count)) return -1;
  return count >= 0 && count <= limit ? (int)count : -1;
}

static int count_readable(const kiln_fact *fact, int capacity) {
  if (!kiln_type_is_integer(fact->type) && fact->type != KILN_BOOL) return -1;
  const int count = count_elements(&fact->shape, capacity);
  return count == 0 || fact->data || fact->symbolic ? count : -1;
}

static kiln_dim element(const kiln_fact *fact, int index) {
  return fact->data ? kiln_dim_of(kiln_load_integer(fact->type, fact->data, (size_t)index))
                    : fact->symbolic[index];
}

int kiln_fact_dims(const kiln_fact *fact, kiln_dim *out, int capacity) {
  const int count = count_readable(fact, capacity);
  for (int i = 0; i < count; i++) out[i] = element(fact, i);
  return count;
}

int kiln_fact_ints(const kiln_fact *fact, int64_t *out, int capacity) {
  const int count = count_readable(fact, capacity);
  for (int i = 0; i < count; i++) {
    const kiln_dim dim = element(fact, i);
    if (!kiln_dim_known(dim)) return -1;
    out[i] = dim.value;
  }
  return count;
}

bool kiln_fact_scalar(const kiln_fact *fact, double *out) {
  if (!kiln_type_is_real(fact->type) || count_elements(&fact->shape, 1) != 1) return false;
  if (fact->data)
    *out = kiln_load_real(fact->type, fact->data, 0);
  else if (fact->symbolic && kiln_dim_known(fact->symbolic[0]))
    *out = (double)fact->symbolic[0].value;
  else
    return false;
  return true;
}
