/* What torch.export assumed of the inputs' sizes. For other sizes Python may have taken another
 * path than the graph holds, so they are refused, as PyTorch refuses them. */
#ifndef KILN_IMPORT_PYTORCH_EXPORT_GUARDS_H
#define KILN_IMPORT_PYTORCH_EXPORT_GUARDS_H

#include "import/pytorch/export/schema.h"

/* `exported` is the whole program. The graph has its inputs. */
void kiln_pt_check_guards(pt_program *p, const kiln_json *exported);

#endif
