#include "import/onnx/onnx.h"

/* ONNX has the least of a magic number, so it is asked last. */
const kiln_importer *const kiln_importers[] = {
    &kiln_onnx_importer,
    NULL,
};
