#ifndef KILN_IMPORT_ONNX_ONNX_H
#define KILN_IMPORT_ONNX_ONNX_H

#include "runtime/importer.h"

extern const kiln_importer kiln_onnx_importer;

#endif
