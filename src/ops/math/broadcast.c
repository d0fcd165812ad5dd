#include "ops/math/broadcast.h"

kiln_status *kiln_infer_broadcast(const kiln_infer *infer, kiln_type type) {
  kiln_fact *y = &infer->out[0];
  *y = (kiln_fact){type, infer->in[0]->shape};
  for (int i = 1; i < infer->node->input_count; i++)
    KILN_TRY(kiln_shape_broadcast(infer->symbols, &y->shape, &infer->in[i]->shape, &y->shape));
  return NULL;
}

kiln_status *kiln_expect_broadcast_to_first(const kiln_infer *infer, int input) {
  const kiln_shape *whole = &infer->in[0]->shape, *part = &infer->in[input]->shape;
  bool fits = part->rank <= whole->rank;
  for (int back = 1; fits && back <= part->rank; back++) {
    const kiln_dim size = part->dims[part->rank - back];
    fits = kiln_dim_is(size, 1) || !kiln_dim_conflict(size, whole->dims[whole->rank - back]);
  }
  if (fits) return NULL;
  return kiln_invalid("input %d has shape %s; expected one that broadcasts to %s", input,
                      kiln_shape_label(part).text, kiln_shape_label(whole).text);
}

size_t kiln_broadcast_index(const kiln_view *in, const kiln_view *out, size_t index) {
  const size_t count = kiln_view_count(in);
  if (count == 1) return 0;
  if (count == kiln_view_count(out)) return index;
  size_t found = 0, stride = 1;
  for (int back = 1; back <= in->rank; back++) {
    const size_t size = (size_t)out->shape[out->rank - back];
    if (in->shape[in->rank - back] != 1) {
      found += index % size * stride;
      stride *= size;
    }
    index /= size;
  }
  return found;
}

void kiln_carry_contents(const kiln_infer *infer, kiln_contents_rule *rule) {
  enum { MOST_INPUTS = 4 };
  const int inputs = infer->node->input_count;
  kiln_fact *y = &infer->out[0];
  if (inputs > MOST_INPUTS || !kiln_type_carries_contents(y->type) || !kiln_shape_known(&y->shape))
    return;

  kiln_dim contents[MOST_INPUTS][KILN_MAX_SYMBOLIC];
  kiln_view views[MOST_INPUTS];
  for (int i = 0; i < inputs; i++) {
    const kiln_fact *x = infer->in[i];
    if (!kiln_type_carries_contents(x->type) ||
        kiln_fact_dims(x, contents[i], KILN_MAX_SYMBOLIC) < 0)
      return;
    views[i] = kiln_view_of(x);
  }
  const kiln_view out = kiln_view_of(y);
  const size_t count = kiln_view_count(&out);
  if (count > KILN_MAX_SYMBOLIC) return;

  kiln_dim results[KILN_MAX_SYMBOLIC];
  bool known = true;
  for (size_t at = 0; known && at < count; at++) {
    kiln_dim in[MOST_INPUTS];
    for (int i = 0; i < inputs; i++) in[i] = contents[i][kiln_broadcast_index(&views[i], &out, at)];
    known = rule(infer, in, &results[at]);
    if (known && y->type == KILN_INT32 && kiln_dim_known(results[at]))
      results[at].value = (int32_t)results[at].value;
  }
  /* Contents need not be sizes, so one that overflows is unknown, not an error. */
  if (kiln_symbols_take_fault(infer->symbols) || !known) return;
  y->symbolic = kiln_arena_copy(infer->arena, results, count * sizeof results[0]);
}
