#ifndef KILN_IMPORT_PYTORCH_EXPORT_GRAPH_H
#define KILN_IMPORT_PYTORCH_EXPORT_GRAPH_H

#include "import/pytorch/export/schema.h"

/* The name of the value that an argument refers to; NULL if it is a constant. */
const char *kiln_pt_referent(const kiln_json *choice);
/* Runs one of an exported program's graphs. Takes and returns tuples. */
pt_value *kiln_pt_run_graph(pt_program *p, const kiln_json *graph, const pt_value *inputs);

#endif
