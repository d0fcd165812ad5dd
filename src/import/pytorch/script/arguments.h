/* The arguments of a TorchScript model's `forward`, whose types and shapes the file leaves open.
 * They come from the caller's hints, else from a trace's examples, else from their first use. */
#ifndef KILN_IMPORT_PYTORCH_SCRIPT_ARGUMENTS_H
#define KILN_IMPORT_PYTORCH_SCRIPT_ARGUMENTS_H

#include "import/pytorch/guess.h"
#include "import/pytorch/script/interpret.h"

/* What lasts from one run of the program to the next. Start from `{0}`. */
typedef struct pt_arguments {
  struct pt_leaf *leaves; /* the tensors and numbers, in order */
  pt_guess *guesses;      /* of each */
  size_t count;
  size_t ranks_tried;
  int fixed; /* of the examples' sizes: none, all but the first, or all */
} pt_arguments;

/* Adds the graph's inputs, and returns a tuple of `module` and the arguments. `examples` is a list
 * of those, or NULL. */
pt_value *kiln_pt_make_arguments(pt_interpreter *in, pt_arguments *a, pt_value *module,
                                 const pt_syntax *forward, const pt_value *examples);

/* Whether the last run taught something, so that another must follow. */
bool kiln_pt_arguments_revised(const pt_arguments *a);
/* After a run that failed: moves on to other guesses, or returns false if there are none. */
bool kiln_pt_guess_again(pt_arguments *a);
/* Fails, and says how to describe it, if nothing has told an input's rank. */
kiln_status *kiln_pt_check_arguments(const pt_arguments *a);

#endif
