/* Strided copies, and the operators that consist of them. Thread-safe.
 *
 * Such an operator describes its copies once, in a kiln_mover. Its reference then makes them one
 * element at a time, and each tile of its step makes its share of them with the tuned kernels. */
#ifndef KILN_OPS_TENSOR_COPY_H
#define KILN_OPS_TENSOR_COPY_H

#include "ops/step.h"

/* Strides count bytes. The source's may be negative, or 0 to repeat it. */
typedef struct kiln_copy_axis {
  size_t size;
  ptrdiff_t to, from;
} kiln_copy_axis;

typedef struct kiln_copy {
  char *to;
  const char *from;
  size_t bytes; /* of an element */
  int rank;
  kiln_copy_axis axes[2 * KILN_MAX_RANK]; /* outermost in the destination first */
} kiln_copy;

/* Over the shape of `to`, with each view's own strides. `from` may have a lower rank: its axes are
 * then the last ones, and it repeats along the others. */
kiln_copy kiln_copy_between(const kiln_view *to, const kiln_view *from);

/* Makes this tile's share of the copy; or all of it, plainly, if `tile` is NULL. */
void kiln_copy_run(const kiln_copy *copy, const kiln_tile *tile);
/* For a phase that writes all of the node's outputs with copies. */
size_t kiln_copy_tile_count(const kiln_planning *planning);

/* The `variant` of an operator whose hooks are the two below. */
typedef struct kiln_mover {
  /* Calls kiln_copy_run for copies that write each output element once. */
  void (*move)(const kiln_call *call, const kiln_tile *tile);
} kiln_mover;

kiln_status *kiln_move_reference(const kiln_call *call);
/* Accepts pitches on input 0 and on the outputs. */
kiln_status *kiln_move_plan(const kiln_planning *planning, kiln_step *step);

#endif
