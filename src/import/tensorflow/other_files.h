/* TensorFlow's and Keras's files that are not models to run. Thread-safe. */
#ifndef KILN_IMPORT_TENSORFLOW_OTHER_FILES_H
#define KILN_IMPORT_TENSORFLOW_OTHER_FILES_H

#include "runtime/importer.h"

bool kiln_tf_is_other_file(const kiln_import *import);
/* For such a file, says what it is and how to export the model. Otherwise NULL. */
kiln_status *kiln_tf_refuse_other_files(const kiln_import *import);

#endif
