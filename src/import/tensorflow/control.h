/* What the two spellings of branches and loops share. Resources cannot enter a graph, so a branch
 * cannot choose between them, and a loop only passes them through. */
#ifndef KILN_IMPORT_TENSORFLOW_CONTROL_H
#define KILN_IMPORT_TENSORFLOW_CONTROL_H

#include "import/lower/control.h"
#include "import/tensorflow/import.h"

/* As kiln_build_if. Results may be variables or gaps. */
void kiln_tf_build_if(kiln_lowering *op, kiln_value *condition, kiln_branch_builder *build,
                      void *user, kiln_value **outputs, int count);

typedef struct kiln_tf_loop {
  int count;
  kiln_value *(*test)(kiln_lowering *op, void *user, kiln_value *const *state);
  void (*step)(kiln_lowering *op, void *user, kiln_value *const *state, kiln_value **next);
  const bool *fixed; /* those of the state that `step` passes through */
  void *user;
} kiln_tf_loop;

/* Turns the first `state` into the last. */
void kiln_tf_build_while(kiln_lowering *op, const kiln_tf_loop *loop, kiln_value **state);

#endif
