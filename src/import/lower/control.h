/* Branches and loops, with ONNX's semantics.
 *
 * A callback builds a branch or a body with the ordinary builders, in `op->graph` as ever, and may
 * read any value made before. Its nodes are then moved into a graph of their own, so the values
 * that it made, but for constants, must not be used once it has returned. It fails as any lowering
 * does, through `op`. Sequences and optionals may be read, carried and returned. */
#ifndef KILN_IMPORT_LOWER_CONTROL_H
#define KILN_IMPORT_LOWER_CONTROL_H

#include "import/lower/lowering.h"

/* Sets each of `results`, for the case that the condition is `holds`. */
typedef void kiln_branch_builder(kiln_lowering *op, void *user, bool holds, kiln_value **results);

/* `condition` is a bool of one element. If it is known, only that branch is built, in place. If
 * just one branch fails with KILN_INVALID_ARGUMENT, so does each run that takes it. */
void kiln_build_if(kiln_lowering *op, kiln_value *condition, kiln_branch_builder *build, void *user,
                   kiln_value **outputs, int output_count);

/* `iteration` is an int64 scalar that counts from 0. Sets `results`: whether to go on (NULL for
 * yes), then the next carried values, then this iteration's part of each stacked output. It may be
 * called several times, with less known of `carried` each time, until that holds for every
 * iteration. */
typedef void kiln_body_builder(kiln_lowering *op, void *user, kiln_value *iteration,
                               kiln_value *const *carried, kiln_value **results);

typedef struct kiln_loop {
  kiln_value *trip_count; /* the most iterations, as an int64 of one element; or NULL */
  kiln_value *condition;  /* whether to begin, as a bool of one element; or NULL */
  kiln_value *const *initial;
  int carried_count, stacked_count;
  kiln_body_builder *build;
  void *user;
} kiln_loop;

/* Sets `outputs`: the last carried values, then those stacked along a new first axis. */
void kiln_build_loop(kiln_lowering *op, const kiln_loop *loop, kiln_value **outputs);

#endif
