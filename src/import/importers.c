#include "import/onnx/onnx.h"

const kiln_importer *const kiln_importers[] = {&kiln_onnx_importer, NULL};
