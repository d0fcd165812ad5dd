/* Reads pickles as data. Nothing that a pickle names is ever called: the few functions that PyTorch
 * rebuilds tensors and containers with are known by name, and any other gives an empty object. */
#ifndef KILN_IMPORT_PYTORCH_FILE_PICKLE_H
#define KILN_IMPORT_PYTORCH_FILE_PICKLE_H

#include "import/pytorch/file/stored.h"

/* Reads NAME.pkl, whose tensors lie in the folder NAME. The result may have cycles. Each object
 * that has a state is appended to the list `built`, if that is given, and then its state. */
pt_value *kiln_pt_unpickle(pt_program *p, pt_archive *archive, const char *name, pt_value *built);

#endif
