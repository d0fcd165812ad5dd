/* Branches and loops that only running the model decides. */
#ifndef KILN_IMPORT_PYTORCH_BRANCH_H
#define KILN_IMPORT_PYTORCH_BRANCH_H

#include "import/pytorch/program.h"

/* Runs one side of a branch, and returns all that it gives, as a tuple. It may be called several
 * times, so it must leave its caller's variables alone. */
typedef pt_value *pt_side(pt_program *p, void *user, bool holds);

/* `condition` is a number or a tensor of one element. If one side only raises an exception, it is
 * taken for a check of the inputs, and the other side runs in any case. */
pt_value *kiln_pt_branch(pt_program *p, const pt_value *condition, pt_side *side, void *user);

/* Runs one iteration. Returns a tuple of whether to go on, and the next `carried`. */
typedef pt_value *pt_body(pt_program *p, void *user, pt_value *iteration, pt_value *carried);

/* Returns the last `carried`. One of `trip_count` and `condition` is NULL. */
pt_value *kiln_pt_loop(pt_program *p, const pt_value *trip_count, const pt_value *condition,
                       pt_value *carried, pt_body *body, void *user);

#endif
