/* Gives an OpenVINO model the inputs and outputs that Kiln's own importer gives it. */
#ifndef KILN_PLUGINS_OPENVINO_PORTS_H
#define KILN_PLUGINS_OPENVINO_PORTS_H

#include <algorithm>
#include <deque>
#include <openvino/core/model.hpp>

#include "common/signature.h"
#include "copy_strings.h"

namespace kiln_openvino {

struct Refusal : std::runtime_error {
  Refusal(kiln_code why, const std::string &message) : std::runtime_error(message), code(why) {}
  kiln_code code;
};

/* Not float64, which the CPU device would compute in float32. */
constexpr std::pair<kiln_type, ov::element::Type_t> types[] = {
    {KILN_FLOAT32, ov::element::f32},   {KILN_INT64, ov::element::i64},
    {KILN_INT32, ov::element::i32},     {KILN_INT16, ov::element::i16},
    {KILN_INT8, ov::element::i8},       {KILN_UINT64, ov::element::u64},
    {KILN_UINT32, ov::element::u32},    {KILN_UINT16, ov::element::u16},
    {KILN_UINT8, ov::element::u8},      {KILN_BOOL, ov::element::boolean},
    {KILN_FLOAT16, ov::element::f16},   {KILN_BFLOAT16, ov::element::bf16},
    {KILN_STRING, ov::element::string},
};

inline ov::element::Type their_type(kiln_type type) {
  for (const auto &[ours, theirs] : types)
    if (ours == type) return theirs;
  return ov::element::dynamic;
}

inline kiln_type our_type(ov::element::Type type) {
  for (const auto &[ours, theirs] : types)
    if (theirs == type) return ours;
  return KILN_UNDEFINED;
}

inline ov::PartialShape their_shape(const kiln_tensor_info &info) {
  if (info.rank < 0) return ov::PartialShape::dynamic();
  return std::vector<int64_t>(info.shape, info.shape + info.rank);
}

using Tensor = ov::Output<ov::Node>;
using Names = std::vector<std::string>;

/* The best first. Converters leave numbers among the names, and TensorFlow's end in ":0". */
inline Names names_of(const Tensor &tensor) {
  const bool is_result = ov::is_type<ov::op::v0::Result>(tensor.get_node());
  const Tensor made = is_result ? tensor.get_node()->input_value(0) : tensor;
  std::string layer = made.get_node()->get_friendly_name();
  if (made.get_node()->get_output_size() > 1) layer += "." + std::to_string(made.get_index());
  Names names(tensor.get_names().begin(), tensor.get_names().end());
  const auto rank = [&](const std::string &name) {
    return std::tuple(name.find(':') != name.npos, name != layer,
                      name.find_first_not_of("0123456789") == name.npos, name);
  };
  std::sort(names.begin(), names.end(), [&](auto &a, auto &b) { return rank(a) < rank(b); });
  if (!tensor.get_names().count(layer)) names.push_back(layer);
  return names;
}

inline Tensor find_tensor(const ov::OutputVector &among, const kiln_tensor_info &info) {
  Names wanted = {info.name, std::string(info.name) + ":0"};
  wanted.insert(wanted.end(), info.aliases, info.aliases + info.alias_count);
  for (const auto &name : wanted)
    for (const auto &tensor : among)
      if (tensor.get_names().count(name)) return tensor;
  for (const auto &name : wanted)
    for (const auto &tensor : among)
      if (names_of(tensor).back() == name) return tensor;
  throw Refusal(KILN_UNIMPLEMENTED,
                "it has no input or output '" + std::string(info.name) + "' in this model");
}

class Ports {
 public:
  /* `model` may be replaced. Its inputs and outputs are then in the order of `signature`. */
  static void settle(std::shared_ptr<ov::Model> &model, const kiln_plugin_source &source,
                     plugin_signature &signature) {
    Ports ports(source);
    const kiln_signature *known = source.signature;
    if (known) {
      ports.inputs.assign(known->inputs, known->inputs + known->input_count);
      ports.outputs.assign(known->outputs, known->outputs + known->output_count);
    } else {
      ports.describe(*model);
    }
    model = ports.rebuild(*model);
    const kiln_signature view = {known ? known->name : "serving_default",
                                 ports.inputs.data(),
                                 ports.inputs.size(),
                                 ports.outputs.data(),
                                 ports.outputs.size(),
                                 nullptr,
                                 known ? known->method : nullptr};
    plugin_signature_copy(&signature, &view);
    if (signature.is_incomplete) throw std::bad_alloc();
  }

 private:
  explicit Ports(const kiln_plugin_source &source)
      : is_graph_def(std::string(source.format) == "graphdef") {}

  kiln_tensor_info info_of(const Tensor &tensor) {
    Names &names = texts.emplace_back(names_of(tensor));
    const size_t stem = names[0].rfind(":0");
    if (is_graph_def && stem != std::string::npos && stem + 2 == names[0].size())
      names.insert(names.begin(), names[0].substr(0, stem));
    auto &aliases = lists.emplace_back();
    for (const auto &name : names)
      if (name != names[0] && tensor.get_names().count(name)) aliases.push_back(name.c_str());
    kiln_tensor_info info = {names[0].c_str(), our_type(tensor.get_element_type()), -1};
    info.aliases = aliases.data();
    info.alias_count = aliases.size();
    const ov::PartialShape &shape = tensor.get_partial_shape();
    if (shape.rank().is_static() && shape.size() <= KILN_MAX_RANK) info.rank = int(shape.size());
    for (int axis = 0; axis < info.rank; axis++)
      info.shape[axis] = shape[axis].is_static() ? shape[axis].get_length() : -1;
    return info;
  }

  /* For a model that Kiln could not read. */
  void describe(ov::Model &model) {
    for (const auto &input : model.inputs()) inputs.push_back(info_of(input));
    for (const auto &output : model.outputs()) outputs.push_back(info_of(output));
  }

  static void check_type(kiln_tensor_info &info, const Tensor &tensor) {
    info.type = our_type(tensor.get_element_type());
    if (info.type == KILN_UNDEFINED)
      throw Refusal(KILN_UNIMPLEMENTED, "it cannot compute '" + std::string(info.name) +
                                            "' in its type, " +
                                            tensor.get_element_type().get_type_name());
  }

  /* The file's word on a type or size stands; the caller's hints, through Kiln, fill the gaps. */
  static std::shared_ptr<ov::op::v0::Parameter> feed(const Tensor &tensor, kiln_tensor_info &info) {
    ov::PartialShape shape = tensor.get_partial_shape();
    ov::PartialShape::merge_into(shape, their_shape(info));
    const ov::element::Type type = tensor.get_element_type();
    auto input = ov::as_type_ptr<ov::op::v0::Parameter>(tensor.get_node_shared_ptr());
    input->set_element_type(type.is_static() ? type : their_type(info.type));
    input->set_partial_shape(shape);
    input->validate_and_infer_types();
    check_type(info, input);
    return input;
  }

  std::shared_ptr<ov::Model> rebuild(ov::Model &model) {
    ov::ResultVector results;
    for (const auto &info : outputs) {
      const Tensor made = find_tensor(model.outputs(), info).get_node()->input_value(0);
      results.push_back(std::make_shared<ov::op::v0::Result>(made));
    }
    ov::ParameterVector parameters;
    for (auto &info : inputs) {
      parameters.push_back(feed(find_tensor(model.inputs(), info), info));
      info.optional = false; /* it knows no defaults */
    }
    auto rebuilt = std::make_shared<ov::Model>(results, model.get_sinks(), parameters);
    rebuilt->get_rt_info() = model.get_rt_info();
    rebuilt->validate_nodes_and_infer_types();
    for (const auto &result : results)
      if (result->get_element_type() == ov::element::string)
        result->set_argument(0, std::make_shared<CopyStrings>(result->input_value(0)));
    for (size_t i = 0; i < outputs.size(); i++) check_type(outputs[i], rebuilt->output(i));
    return rebuilt;
  }

  const bool is_graph_def;
  std::vector<kiln_tensor_info> inputs, outputs;
  std::deque<Names> texts; /* these two hold what the above point to */
  std::deque<std::vector<const char *>> lists;
};

}  // namespace kiln_openvino

#endif
