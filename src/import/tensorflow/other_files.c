#include "import/tensorflow/other_files.h"

#include <string.h>

#include "import/tensorflow/sorted_table.h"

static bool begins(const kiln_import *import, const char *text) {
  return import->bytes >= strlen(text) && !memcmp(import->data, text, strlen(text));
}

/* A .keras file is a zip archive, which the importer that opens those explains. */
static const char *advice_for(const kiln_import *import) {
  if (begins(import, "\x89HDF\r\n"))
    return "it is a Keras file, which describes Python layers and holds no graph; export a "
           "SavedModel with keras.models.load_model(file).export(folder), and load that folder";
  if (begins(import, "model_checkpoint_path:") ||
      kiln_tf_is_table((kiln_string){import->data, import->bytes}))
    return "it is a TensorFlow checkpoint, which holds only weights; restore it into the model, "
           "save that with model.export(folder) or tf.saved_model.save(model, folder), and load "
           "that folder";
  if (begins(import, "node {") || begins(import, "saved_model_schema_version:"))
    return "it is a TensorFlow graph in text form; write it again with as_text=False";
  if (import->bytes >= 8 && !memcmp((const char *)import->data + 4, "TFL3", 4))
    return "it is a TensorFlow Lite file, which Kiln does not read; load the SavedModel that it "
           "was converted from";
  return NULL;
}

bool kiln_tf_is_other_file(const kiln_import *import) { return advice_for(import) != NULL; }

kiln_status *kiln_tf_refuse_other_files(const kiln_import *import) {
  const char *advice = advice_for(import);
  return advice ? kiln_invalid("%s", advice) : NULL;
}
