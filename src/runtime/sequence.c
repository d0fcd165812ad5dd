#include "runtime/sequence.h"

#include <inttypes.h>
#include <string.h>

#include "base/type.h"
#include "ops/registry.h"

typedef struct call {
  kiln_stock *stock;
  const kiln_node *node;
  kiln_datum **in, **out;
} call;

static kiln_datum *input(const call *c, int index) {
  return index < c->node->input_count ? c->in[index] : NULL;
}

/* A position up to `last`, which is also the default. */
static kiln_status *read_position(const call *c, int index, int64_t last, size_t *out) {
  const int64_t count = (int64_t)c->in[0]->count;
  int64_t position = last;
  if (input(c, index)) KILN_TRY(kiln_datum_read(c->in[index], "the position", &position));
  *out = (size_t)(position < 0 ? position + count : position);
  if (position >= -count && position <= last) return NULL;
  return kiln_invalid("position %" PRId64 " is outside a sequence of %" PRId64, position, count);
}

/* NULL if none is. */
static const kiln_datum *first_set_item(const kiln_datum *sequence) {
  for (size_t i = 0; i < sequence->count; i++)
    if (kiln_datum_items(sequence)[i]) return kiln_datum_items(sequence)[i];
  return NULL;
}

static kiln_status *refuse_unset(void) {
  return kiln_invalid("no item of the sequence is set, so their shape is not known");
}

/* ---- Making and changing ---- */

static kiln_status *construct(const call *c) {
  KILN_TRY(kiln_datum_sequence(c->stock, (size_t)c->node->input_count, c->out));
  for (int i = 0; i < c->node->input_count; i++)
    kiln_datum_items(*c->out)[i] = kiln_datum_retain(c->in[i]);
  return NULL;
}

static kiln_status *reserve(const call *c) {
  int64_t count;
  KILN_TRY(kiln_datum_read(c->in[0], "the count", &count));
  if (count < 0) return kiln_invalid("the count is %" PRId64 "; expected at least 0", count);
  return kiln_datum_sequence(c->stock, (size_t)count, c->out);
}

/* Makes input 0 the output, with at least `count` items that may be changed. */
static kiln_status *edit(const call *c, size_t count) {
  KILN_TRY(kiln_datum_edit(c->stock, c->in, count));
  *c->out = c->in[0];
  c->in[0] = NULL;
  return NULL;
}

static kiln_status *insert(const call *c) {
  const size_t count = c->in[0]->count;
  size_t at;
  KILN_TRY(read_position(c, 2, (int64_t)count, &at));
  KILN_TRY(edit(c, count + 1));
  kiln_datum **items = kiln_datum_items(*c->out);
  memmove(items + at + 1, items + at, (count - at) * sizeof *items);
  items[at] = kiln_datum_retain(c->in[1]);
  return NULL;
}

static kiln_status *erase(const call *c) {
  size_t at;
  KILN_TRY(read_position(c, 1, (int64_t)c->in[0]->count - 1, &at));
  KILN_TRY(edit(c, 0));
  kiln_datum **items = kiln_datum_items(*c->out);
  kiln_datum_release(c->stock, items[at]);
  memmove(items + at, items + at + 1, (--(*c->out)->count - at) * sizeof *items);
  return NULL;
}

static kiln_status *replace(const call *c) {
  const bool grows = kiln_attr_int(c->node, "grow", 0);
  size_t at;
  KILN_TRY(read_position(c, 1, grows ? INT64_MAX : (int64_t)c->in[0]->count - 1, &at));
  KILN_TRY(edit(c, at + 1));
  kiln_datum **item = &kiln_datum_items(*c->out)[at];
  kiln_datum_release(c->stock, *item);
  *item = kiln_datum_retain(c->in[2]);
  return NULL;
}

/* ---- Reading ---- */

static kiln_status *at(const call *c) {
  size_t position;
  KILN_TRY(read_position(c, 1, (int64_t)c->in[0]->count - 1, &position));
  *c->out = kiln_datum_retain(kiln_datum_items(c->in[0])[position]);
  if (*c->out) return NULL;
  const kiln_datum *like = first_set_item(c->in[0]);
  if (!like) return refuse_unset();
  KILN_TRY(kiln_datum_tensor(c->stock, &like->view, c->out));
  memset((*c->out)->view.data, 0, kiln_view_bytes(&like->view));
  return NULL;
}

static kiln_status *length(const call *c) {
  return kiln_datum_integer(c->stock, KILN_INT64, (int64_t)c->in[0]->count, c->out);
}

/* ---- Between a tensor and its parts ---- */

/* Of all that lies at one place on the axes before `axis`. */
static size_t bytes_from(const kiln_view *view, int axis) {
  return kiln_view_span(view, axis, view->rank) * kiln_type_size(view->type);
}

static kiln_status *check_part(const kiln_view *part, const kiln_view *first, int free_axis) {
  bool fits = part->type == first->type && part->rank == first->rank;
  for (int axis = 0; fits && axis < part->rank; axis++)
    fits = axis == free_axis || part->shape[axis] == first->shape[axis];
  if (fits) return NULL;
  return kiln_invalid("items that are %s %s and %s %s cannot be joined",
                      kiln_type_name(first->type), kiln_dims_label(first->shape, first->rank).text,
                      kiln_type_name(part->type), kiln_dims_label(part->shape, part->rank).text);
}

static kiln_status *shape_joined(const call *c, const kiln_view *first, int *axis,
                                 kiln_view *whole) {
  const bool stacks = kiln_attr_int(c->node, "new_axis", 0);
  *whole = *first;
  whole->rank += stacks;
  if (whole->rank > KILN_MAX_RANK)
    return kiln_unsupported("the result's rank is above the limit of %d", KILN_MAX_RANK);
  KILN_TRY(kiln_resolve_axis(kiln_attr_int(c->node, "axis", 0), whole->rank, axis));
  for (int i = *axis; stacks && i < first->rank; i++) whole->shape[i + 1] = first->shape[i];
  int64_t *size = &whole->shape[*axis];
  *size = 0;
  for (size_t i = 0; i < c->in[0]->count; i++) {
    const kiln_datum *item = kiln_datum_items(c->in[0])[i];
    const kiln_view *part = item ? &item->view : first;
    KILN_TRY(check_part(part, first, stacks ? -1 : *axis));
    if (__builtin_add_overflow(*size, stacks ? 1 : part->shape[*axis], size))
      return kiln_invalid("a size overflows");
  }
  size_t bytes;
  return kiln_tensor_bytes(whole->type, whole->shape, whole->rank, &bytes);
}

static kiln_status *concat(const call *c) {
  const kiln_datum *sequence = c->in[0], *first = first_set_item(sequence);
  if (!sequence->count) {
    *c->out = kiln_datum_retain(input(c, 1));
    return *c->out ? NULL : kiln_invalid("the sequence is empty; expected at least one item");
  }
  if (!first) return refuse_unset();
  kiln_view whole;
  int axis;
  KILN_TRY(shape_joined(c, &first->view, &axis, &whole));
  KILN_TRY(kiln_datum_tensor(c->stock, &whole, c->out));
  char *to = (*c->out)->view.data;
  const size_t rows = kiln_view_count(&whole) ? kiln_view_span(&whole, 0, axis) : 0;
  const size_t stride = bytes_from(&whole, axis);
  for (size_t i = 0; i < sequence->count; i++) {
    const kiln_datum *item = kiln_datum_items(sequence)[i];
    const size_t bytes = bytes_from(&(item ? item : first)->view, axis);
    for (size_t row = 0; bytes && row < rows; row++) {
      if (item)
        memcpy(to + row * stride, (const char *)item->view.data + row * bytes, bytes);
      else
        memset(to + row * stride, 0, bytes);
    }
    to += rows ? bytes : 0;
  }
  return NULL;
}

/* A view where the part is all in one piece, and otherwise a copy. */
static kiln_status *cut(const call *c, int axis, int64_t start, int64_t size, kiln_datum **out) {
  const kiln_view *whole = &c->in[0]->view;
  kiln_view part = *whole;
  part.shape[axis] = size;
  const size_t rows = kiln_view_span(whole, 0, axis), bytes = bytes_from(&part, axis);
  const size_t stride = bytes_from(whole, axis);
  if (!input(c, 1) && !kiln_attr_int(c->node, "keepdims", 1))
    for (int i = axis, rank = --part.rank; i < rank; i++) part.shape[i] = part.shape[i + 1];
  if (rows && bytes) part.data = (char *)whole->data + (size_t)start * (bytes / (size_t)size);
  if (rows <= 1 || !bytes) return kiln_datum_view(c->stock, &part, c->in[0], out);
  KILN_TRY(kiln_datum_tensor(c->stock, &part, out));
  for (size_t row = 0; row < rows; row++)
    memcpy((char *)(*out)->view.data + row * bytes, (const char *)part.data + row * stride, bytes);
  return NULL;
}

static kiln_status *split(const call *c) {
  const kiln_view *whole = &c->in[0]->view, *sizes = input(c, 1) ? &c->in[1]->view : NULL;
  int axis;
  KILN_TRY(kiln_resolve_axis(kiln_attr_int(c->node, "axis", 0), whole->rank, &axis));
  if (sizes && (sizes->rank > 1 || !kiln_type_is_integer(sizes->type)))
    return kiln_invalid("expected split to be one integer, or a list of them");
  const bool listed = sizes && sizes->rank;
  const int64_t total = whole->shape[axis];
  const int64_t chunk = sizes && !listed ? kiln_load_integer(sizes->type, sizes->data, 0) : 1;
  if (chunk < 1) return kiln_invalid("split is %" PRId64 "; expected at least 1", chunk);
  const size_t count = listed ? (size_t)sizes->shape[0] : kiln_div_up((size_t)total, (size_t)chunk);
  KILN_TRY(kiln_datum_sequence(c->stock, count, c->out));
  int64_t start = 0;
  size_t i = 0;
  for (; i < count; i++) {
    const int64_t size =
        listed ? kiln_load_integer(sizes->type, sizes->data, i) : KILN_MIN(chunk, total - start);
    if (size < 0 || size > total - start) break;
    KILN_TRY(cut(c, axis, start, size, &kiln_datum_items(*c->out)[i]));
    start += size;
  }
  if (i == count && start == total) return NULL;
  return kiln_invalid("expected the sizes in split to be at least 0, and to add up to %" PRId64,
                      total);
}

/* ---- Optionals ---- */

static kiln_status *get_element(const call *c) {
  *c->out = kiln_datum_retain(c->in[0]);
  return NULL;
}

kiln_status *kiln_run_sequence_node(kiln_stock *stock, const kiln_node *node, kiln_datum **in,
                                    kiln_datum **out) {
  static const struct {
    const kiln_op *op;
    kiln_status *(*run)(const call *c);
  } table[] = {
      {&kiln_op_sequence_insert, insert},   {&kiln_op_sequence_replace, replace},
      {&kiln_op_sequence_at, at},           {&kiln_op_sequence_length, length},
      {&kiln_op_sequence_erase, erase},     {&kiln_op_sequence_construct, construct},
      {&kiln_op_sequence_reserve, reserve}, {&kiln_op_concat_from_sequence, concat},
      {&kiln_op_split_to_sequence, split},  {&kiln_op_optional_get_element, get_element},
  };
  *out = NULL;
  if (node->op == &kiln_op_optional_empty) return NULL;
  if (node->op == &kiln_op_optional_has_element)
    return kiln_datum_integer(stock, KILN_BOOL, in[0] != NULL, out);
  if (node->input_count && !in[0]) return kiln_invalid("the optional value is absent");
  for (size_t i = 0; i < KILN_COUNT(table); i++)
    if (table[i].op == node->op) return table[i].run(&(call){stock, node, in, out});
  return kiln_errorf(KILN_INTERNAL, "the runtime does not know the operator");
}
