/* From a file, or its bytes, to an OpenVINO model that keeps no hold on either. */
#ifndef KILN_PLUGINS_OPENVINO_READ_H
#define KILN_PLUGINS_OPENVINO_READ_H

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <openvino/runtime/core.hpp>

#include "common/onnx_files.h"
#include "ports.h"

namespace kiln_openvino {

/* It reads TensorFlow's graphs only by path. */
inline std::shared_ptr<ov::Model> read_as_file(ov::Core &core, const kiln_plugin_source &source) {
  const std::unique_ptr<FILE, int (*)(FILE *)> file(
      fdopen(memfd_create("model", MFD_CLOEXEC), "wb"), fclose);
  if (!file || fwrite(source.data, source.bytes, 1, file.get()) != 1 || fflush(file.get()) != 0)
    throw Refusal(KILN_RESOURCE_EXHAUSTED, "cannot copy the model into a file in memory");
  return core.read_model("/proc/self/fd/" + std::to_string(fileno(file.get())));
}

inline std::shared_ptr<ov::Model> read_saved_model(ov::Core &core,
                                                   const kiln_plugin_source &source) {
  const auto differs = [](const char *asked, const std::string &only) {
    return asked && *asked && asked != only;
  };
  if (!source.path || differs(source.options->tags, "serve") ||
      differs(source.options->signature, "serving_default"))
    throw Refusal(
        KILN_UNIMPLEMENTED,
        "it reads only the signature 'serving_default' and the tag 'serve', from a folder");
  return core.read_model(std::filesystem::absolute(source.path).parent_path());
}

inline std::shared_ptr<ov::Model> read_model(ov::Core &core, const kiln_plugin_source &source) {
  const std::string format = source.format;
  if (format == "savedmodel") return read_saved_model(core, source);
  if (source.path) return core.read_model(std::string(source.path));
  if (format == "graphdef") return read_as_file(core, source);
  kiln_plugin_error error;
  if (!plugin_refuse_weight_files(&source, &error)) throw Refusal(error.code, error.message);
  return core.read_model(std::string(static_cast<const char *>(source.data), source.bytes),
                         ov::Tensor());
}

}  // namespace kiln_openvino

#endif
