/* A model's inputs and outputs, with what the caller's options add to the file's word. */
#ifndef KILN_IMPORT_LOWER_PORTS_H
#define KILN_IMPORT_LOWER_PORTS_H

#include "runtime/importer.h"

/* What the caller says of the input of that name; NULL if nothing. */
const kiln_tensor_info *kiln_input_hint(const kiln_import *import, const char *name);

/* Adds an input. Where `declared` has no type or no rank, `hint` gives it, and may be NULL; an
 * input may stay without a rank, but not without a type. Refuses sizes that overflow. */
kiln_status *kiln_import_input(kiln_graph *graph, const char *name, const kiln_fact *declared,
                               const kiln_tensor_info *hint, kiln_value **out);

/* Whether `value` can stand in for an optional input. */
kiln_status *kiln_check_default(const kiln_fact *value, const kiln_fact *declared);

#endif
