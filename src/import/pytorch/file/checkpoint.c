#include "import/pytorch/file/checkpoint.h"

#include <string.h>

#define EXPORT "torch.export.save(torch.export.export(model.eval(), example_inputs), \"model.pt2\")"

static bool is_legacy(const kiln_import *import) {
  static const char magic[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  return *(const uint8_t *)import->data == 0x80 &&
         memmem(import->data, KILN_MIN(import->bytes, 32), magic, strlen(magic));
}

/* The size of a header below 4 GB, and that header's JSON. */
static bool is_safetensors(const kiln_import *import) {
  return import->bytes > 10 && memcmp((const char *)import->data + 4, "\0\0\0\0{\"", 6) == 0;
}

bool kiln_pt_is_bare_checkpoint(const kiln_import *import) {
  return is_legacy(import) || is_safetensors(import);
}

kiln_status *kiln_pt_refuse_checkpoint(const kiln_import *import, pt_archive *archive) {
  static const char of_modules[] = "_forward_hooks"; /* an attribute that every nn.Module has */
  pt_bytes pickle = {import->data, import->bytes};
  if (archive && kiln_pt_has_entry(archive, "model.weights.h5"))
    return kiln_invalid(
        "it is a Keras file, which holds no graph: save a SavedModel with "
        "model.export(\"folder\")");
  if (archive && !kiln_pt_has_entry(archive, "data.pkl"))
    return kiln_invalid(
        "it is a zip archive, but neither TorchScript nor a program from "
        "torch.export; if it holds a model's folder, unpack it");
  if (archive) KILN_TRY(kiln_pt_read_entry(archive, "data.pkl", &pickle));
  if (!is_safetensors(import) && memmem(pickle.data, pickle.size, of_modules, strlen(of_modules)))
    return kiln_invalid(
        "it is a module that torch.save has pickled, which holds no network without "
        "its Python code. In Python, load it with model = torch.load(path, "
        "weights_only=False), then export it: " EXPORT);
  return kiln_invalid(
      "it is a checkpoint that holds only weights, and no network. In Python, build "
      "the model, call model.load_state_dict(%s(path)), then export it: " EXPORT,
      is_safetensors(import) ? "safetensors.torch.load_file" : "torch.load");
}
