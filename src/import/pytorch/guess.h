/* TorchScript declares no types or shapes, so the importer guesses them, runs the program, learns
 * from how it uses each input, and runs it again until there is nothing more to learn. */
#ifndef KILN_IMPORT_PYTORCH_GUESS_H
#define KILN_IMPORT_PYTORCH_GUESS_H

#include "import/pytorch/program.h"

/* Of one input. It lasts from one run to the next. */
typedef struct pt_guess {
  kiln_type type;
  int rank;
  int64_t sizes[KILN_MAX_RANK]; /* -1 where free */
  bool knows_type, knows_rank;
  bool revised;      /* in this run, which is therefore void */
  kiln_value *input; /* in this run */
} pt_guess;

/* The operator that reads `tensor` expects this type and rank. */
void kiln_pt_expect_tensor(const pt_value *tensor, kiln_type type, int rank);
/* The program fails unless the two are equal. */
void kiln_pt_expect_size(pt_program *p, kiln_dim a, kiln_dim b);
/* The program fails unless the bool `condition` is `truth`. */
void kiln_pt_expect(pt_program *p, const kiln_value *condition, bool truth);

#endif
