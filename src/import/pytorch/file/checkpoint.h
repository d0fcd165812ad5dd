/* Files that people take for models, but that hold no program. */
#ifndef KILN_IMPORT_PYTORCH_FILE_CHECKPOINT_H
#define KILN_IMPORT_PYTORCH_FILE_CHECKPOINT_H

#include "import/pytorch/file/archive.h"

/* One that is no zip archive: what torch.save wrote before PyTorch 1.6, or safetensors. */
bool kiln_pt_is_bare_checkpoint(const kiln_import *import);
/* Says what the file is, and how to make a model of it. `archive` is NULL for a bare one. */
kiln_status *kiln_pt_refuse_checkpoint(const kiln_import *import, pt_archive *archive);

#endif
