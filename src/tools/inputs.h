/* Inputs given on the command line. They are read before the model, which may need to hear of them.
 * These need a guard on the arena. */
#ifndef KILN_TOOLS_INPUTS_H
#define KILN_TOOLS_INPUTS_H

#include "base/sample_inputs.h"
#include "formats/json.h"

/* Without "NAME=", the name is "", which stands for a model's only input. */
typedef struct kiln_input_argument {
  const char *path;   /* NULL for a shape */
  kiln_tensor tensor; /* a shape has no type and no data */
} kiln_input_argument;

/* These take "NAME=FILE.npy" and "NAME=1,128". */
kiln_status *kiln_input_read_file(kiln_arena *arena, const char *text, kiln_input_argument *out);
kiln_status *kiln_input_read_shape(kiln_arena *arena, const char *text, kiln_input_argument *out);

kiln_tensor_info kiln_input_as_hint(const kiln_input_argument *argument);
/* Matches it to one of the model's inputs. Add the files first. */
kiln_status *kiln_inputs_add(kiln_inputs *inputs, const kiln_input_argument *argument);

/* Consumes a run's status, which may be NULL, and adds to it which inputs were generated. */
kiln_status *kiln_inputs_blame(const kiln_inputs *inputs, kiln_status *status);
/* As the member "inputs" of an open object. */
void kiln_inputs_write_json(const kiln_inputs *inputs, kiln_json_writer *json);

#endif
