/* The lowerings of classical models and of text. Each table ends with `{0}`. */
#ifndef KILN_IMPORT_ONNX_ML_TABLES_H
#define KILN_IMPORT_ONNX_ML_TABLES_H

#include "import/lower/composite.h"

extern const kiln_composite kiln_onnx_feature_lowerings[], kiln_onnx_linear_lowerings[],
    kiln_onnx_tree_lowerings[], kiln_onnx_text_lowerings[];
extern const kiln_composite kiln_onnx_microsoft_feature_lowerings[],
    kiln_onnx_microsoft_text_lowerings[];

#endif
