/* From a file, or its bytes, to an OpenVINO model that keeps no hold on either. */
#ifndef KILN_PLUGINS_OPENVINO_READ_H
#define KILN_PLUGINS_OPENVINO_READ_H

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <openvino/frontend/manager.hpp>
#include <openvino/runtime/core.hpp>

#include "common/onnx_files.h"
#include "ports.h"

namespace kiln_openvino {

/* The caller may have a graph fed and read at any node. */
inline void cut(ov::frontend::InputModel &graph, const kiln_plugin_source &source) {
  const auto place_of = [&](const std::string &name) {
    const auto place = graph.get_place_by_tensor_name(name);
    if (!place) throw Refusal(KILN_INVALID_ARGUMENT, "the graph has no tensor '" + name + "'");
    return place;
  };
  const kiln_model_options &options = *source.options;
  std::vector<ov::frontend::Place::Ptr> places;
  for (size_t i = 0; i < options.output_count; i++) places.push_back(place_of(options.outputs[i]));
  if (!places.empty()) graph.override_all_outputs(places);
  if (!options.input_count || !source.signature) return;
  places.clear();
  for (size_t i = 0; i < source.signature->input_count; i++) {
    const kiln_tensor_info &info = source.signature->inputs[i];
    places.push_back(place_of(info.name));
    graph.set_element_type(places.back(), their_type(info.type));
    graph.set_partial_shape(places.back(), their_shape(info));
  }
  graph.override_all_inputs(places);
}

inline std::shared_ptr<ov::Model> read_graph_def(const std::string &path,
                                                 const kiln_plugin_source &source) {
  const ov::frontend::FrontEnd::Ptr reader =
      ov::frontend::FrontEndManager().load_by_framework("tf");
  const ov::frontend::InputModel::Ptr graph = reader->load(path);
  cut(*graph, source);
  return reader->convert(graph);
}

/* It reads TensorFlow's graphs only by path. */
inline std::shared_ptr<ov::Model> read_graph_def_in_memory(const kiln_plugin_source &source) {
  const std::unique_ptr<FILE, int (*)(FILE *)> file(
      fdopen(memfd_create("model", MFD_CLOEXEC), "wb"), fclose);
  if (!file || fwrite(source.data, source.bytes, 1, file.get()) != 1 || fflush(file.get()) != 0)
    throw Refusal(KILN_RESOURCE_EXHAUSTED, "cannot copy the model into a file in memory");
  return read_graph_def("/proc/self/fd/" + std::to_string(fileno(file.get())), source);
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
  if (format == "graphdef")
    return source.path ? read_graph_def(source.path, source) : read_graph_def_in_memory(source);
  if (source.path) return core.read_model(std::string(source.path));
  kiln_plugin_error error;
  if (!plugin_refuse_weight_files(&source, &error)) throw Refusal(error.code, error.message);
  return core.read_model(std::string(static_cast<const char *>(source.data), source.bytes),
                         ov::Tensor());
}

}  // namespace kiln_openvino

#endif
