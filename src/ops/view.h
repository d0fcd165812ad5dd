/* A tensor in memory, as operators see it. A view borrows its data. */
#ifndef KILN_OPS_VIEW_H
#define KILN_OPS_VIEW_H

#include "graph/fact.h"

/* A row is the last axis. Rows start `pitch` elements apart, so a range of another tensor's
 * columns is a view too: with channels last, that makes Concat and Slice on channels free. Only
 * steps that ask for it ever see a pitch other than the row's length. */
typedef struct kiln_view {
  kiln_type type;
  int rank;
  int64_t shape[KILN_MAX_RANK];
  size_t pitch;
  void *data;
} kiln_view;

/* The product of sizes [begin, end). */
static inline size_t kiln_view_span(const kiln_view *view, int begin, int end) {
  size_t product = 1;
  for (int axis = begin; axis < end; axis++) product *= (size_t)view->shape[axis];
  return product;
}

static inline size_t kiln_view_count(const kiln_view *view) {
  return kiln_view_span(view, 0, view->rank);
}
static inline size_t kiln_view_rows(const kiln_view *view) {
  return kiln_view_span(view, 0, view->rank - 1);
}
static inline size_t kiln_view_columns(const kiln_view *view) {
  return view->rank ? (size_t)view->shape[view->rank - 1] : 1;
}
/* Of the elements alone, whatever the pitch. */
static inline size_t kiln_view_bytes(const kiln_view *view) {
  return kiln_view_count(view) * kiln_type_size(view->type);
}

/* The dense view of a fact whose shape is known. Its data is the fact's, which may be NULL. */
static inline kiln_view kiln_view_of(const kiln_fact *fact) {
  kiln_view view = {.type = fact->type, .rank = fact->shape.rank, .data = (void *)fact->data};
  for (int axis = 0; axis < view.rank; axis++) view.shape[axis] = fact->shape.dims[axis].value;
  view.pitch = kiln_view_columns(&view);
  return view;
}

static inline kiln_fact kiln_fact_of(const kiln_view *view) {
  return (kiln_fact){view->type, kiln_shape_of(view->shape, view->rank), view->data, NULL};
}

#endif
