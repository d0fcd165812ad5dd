#ifndef KILN_IMPORT_PYTORCH_PYTORCH_H
#define KILN_IMPORT_PYTORCH_PYTORCH_H

#include "runtime/importer.h"

/* What torch.export.save writes. */
extern const kiln_importer kiln_pt2_importer;
/* What torch.jit.save writes. It also claims PyTorch's checkpoints, to say how to export them. */
extern const kiln_importer kiln_torchscript_importer;

#endif
