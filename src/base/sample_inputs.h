/* The inputs of a warm-up or a trial run: those that were given, and made-up ones for the rest.
 * Everything here needs a guard on the set's arena. */
#ifndef KILN_BASE_SAMPLE_INPUTS_H
#define KILN_BASE_SAMPLE_INPUTS_H

#include "base/arena.h"

/* Start from `{arena, signature}`. */
typedef struct kiln_inputs {
  kiln_arena *arena;
  const kiln_signature *signature;
  kiln_tensor *tensors;
  size_t count;
  size_t file_count; /* the first so many were read from files; add those first */
  size_t batch;      /* the size of a free first axis that nothing else settles; 0 means 1 */
} kiln_inputs;

/* NULL if the set has none of that name. */
const kiln_tensor *kiln_inputs_find(const kiln_inputs *inputs, const char *name);

/* Adds a shape for each required input that has none. A free size follows another of the same
 * name, or else is `batch` on the first axis, 3x224x224 for an image, and 128 elsewhere. */
kiln_status *kiln_inputs_add_default_shapes(kiln_inputs *inputs);

/* Gives seeded data to each tensor that has only a shape. */
kiln_status *kiln_inputs_generate(kiln_inputs *inputs);

/* Whether its name says that it is a mask or holds token types, which keep their typical value. */
bool kiln_input_is_fixed(const kiln_tensor *input);

/* An element, as JSON, that a model is likely to accept all through this input. */
const char *kiln_typical_element(const kiln_tensor *input);

/* The relative L2 error of `got`. Infinite where types, shapes, integers, strings or values that
 * are not finite differ. */
double kiln_tensor_difference(const kiln_tensor *got, const kiln_tensor *want);
/* The largest of those between two lists of outputs, matched by name. `worst`, which may be NULL,
 * is given the name of the output that has it. */
double kiln_answer_difference(const kiln_tensor *got, size_t count, const kiln_tensor *want,
                              size_t expected, const char **worst);

/* The most by which two engines' answers may differ. */
#define KILN_AGREEMENT 1e-4

#endif
