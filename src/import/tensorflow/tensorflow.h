#ifndef KILN_IMPORT_TENSORFLOW_TENSORFLOW_H
#define KILN_IMPORT_TENSORFLOW_TENSORFLOW_H

#include "runtime/importer.h"

/* A SavedModel begins as an ONNX file does, so its importer must be asked first. */
extern const kiln_importer kiln_saved_model_importer;
extern const kiln_importer kiln_graph_def_importer;

#endif
