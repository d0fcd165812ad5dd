#ifndef KILN_IMPORT_OPENVINO_OPENVINO_H
#define KILN_IMPORT_OPENVINO_OPENVINO_H

#include "runtime/importer.h"

extern const kiln_importer kiln_openvino_importer;

#endif
