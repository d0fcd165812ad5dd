/* What a Recurrence node computes, read from its attributes and shapes. Thread-safe. */
#ifndef KILN_OPS_RECURRENT_CELL_H
#define KILN_OPS_RECURRENT_CELL_H

#include "kernels/series.h"
#include "ops/step.h"

enum { KILN_CELL_BIAS = 2, KILN_CELL_LENGTHS, KILN_CELL_H, KILN_CELL_C, KILN_CELL_PEEPHOLES };

double kiln_gate_apply(const kiln_gate_function *function, double x);

typedef struct kiln_recurrence {
  kiln_cell_kind kind;
  size_t gates, directions;
  bool reversed; /* the last direction is */
  bool batch_first, linear_before_reset, input_forget;
  float clip;                         /* of what enters a gate's function; may be infinite */
  kiln_gate_function functions[2][3]; /* per direction: ONNX's f, g and h */
  size_t steps, batch, hidden;        /* set only by kiln_recurrence_of */
} kiln_recurrence;

kiln_status *kiln_recurrence_read(const kiln_node *node, kiln_recurrence *out);
/* For a node that the shape rule has accepted. */
kiln_recurrence kiln_recurrence_of(const kiln_call *call);

/* The time that a direction visits at its step `step`. */
static inline size_t kiln_recurrence_time(const kiln_recurrence *r, size_t direction, size_t step) {
  return r->reversed && direction == r->directions - 1 ? r->steps - 1 - step : step;
}
/* The row of G, and of Y with its directions taken together. */
static inline size_t kiln_recurrence_row(const kiln_recurrence *r, size_t time, size_t item) {
  return r->batch_first ? item * r->steps + time : time * r->batch + item;
}
/* Where an item's state starts, in h and c. */
static inline size_t kiln_recurrence_state(const kiln_recurrence *r, size_t direction,
                                           size_t item) {
  return (r->batch_first ? item * r->directions + direction : direction * r->batch + item) *
         r->hidden;
}

kiln_status *kiln_recurrence_check_lengths(const kiln_call *call, const kiln_recurrence *r);
/* How many steps of an item count. Y is zero past them; without any, so is the last state. */
size_t kiln_recurrence_length(const kiln_call *call, const kiln_recurrence *r, size_t item);

/* step.c */
kiln_status *kiln_recurrence_plan(const kiln_planning *planning, kiln_step *step);

#endif
