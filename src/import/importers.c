#include "import/onnx/onnx.h"
#include "import/openvino/openvino.h"
#include "import/pytorch/pytorch.h"
#include "import/tensorflow/tensorflow.h"

/* ONNX has the least of a magic number, so it is asked last. */
const kiln_importer *const kiln_importers[] = {
    &kiln_pt2_importer,
    &kiln_torchscript_importer,
    &kiln_saved_model_importer,
    &kiln_graph_def_importer,
    &kiln_openvino_importer,
    &kiln_onnx_importer,
    NULL,
};
