/* Inputs given on the command line. These need a guard on the set's arena. */
#ifndef KILN_TOOLS_INPUTS_H
#define KILN_TOOLS_INPUTS_H

#include "serve/sample_inputs.h"

/* These take "NAME=FILE.npy" and "NAME=1,128". With a single input, "NAME=" may be left out. */
kiln_status *kiln_inputs_add_file(kiln_inputs *inputs, const char *argument);
kiln_status *kiln_inputs_add_shape(kiln_inputs *inputs, const char *argument);

#endif
