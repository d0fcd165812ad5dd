/* Conditions without which the model's own framework refuses a run. They are tied to the model's
 * outputs, not to the place where they arise, so they stand in the way of no fusion. */
#ifndef KILN_IMPORT_LOWER_CHECKS_H
#define KILN_IMPORT_LOWER_CHECKS_H

#include "import/lower/lowering.h"

/* Zero it for each graph. */
typedef struct kiln_checks {
  kiln_value *passed; /* exists only in a run that meets all so far; NULL if there are none */
} kiln_checks;

/* A run fails with `message` unless every element of the bool `condition` is true. Does nothing
 * within a branch or a loop. */
void kiln_checks_add(kiln_lowering *op, kiln_checks *checks, kiln_value *condition,
                     const char *message);
/* What the model gives in the place of `output`. */
kiln_value *kiln_checks_guard(kiln_lowering *op, const kiln_checks *checks, kiln_value *output);

#endif
