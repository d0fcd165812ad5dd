/* The CPU device frees a string twice if it reaches an output with no operator on the way. This
 * operator, which no pass knows and so none removes, stands before each output of strings. */
#ifndef KILN_PLUGINS_OPENVINO_COPY_STRINGS_H
#define KILN_PLUGINS_OPENVINO_COPY_STRINGS_H

#include <algorithm>
#include <openvino/op/op.hpp>

namespace kiln_openvino {

class CopyStrings : public ov::op::Op {
 public:
  OPENVINO_OP("CopyStrings");

  explicit CopyStrings(const ov::Output<ov::Node> &strings) : Op({strings}) {
    constructor_validate_and_infer_types();
  }

  void validate_and_infer_types() override {
    set_output_type(0, ov::element::string, get_input_partial_shape(0));
  }

  std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector &inputs) const override {
    return std::make_shared<CopyStrings>(inputs.at(0));
  }

  bool can_constant_fold(const ov::OutputVector &) const override { return false; }
  bool has_evaluate() const override { return true; }

  bool evaluate(ov::TensorVector &outputs, const ov::TensorVector &inputs) const override {
    outputs[0].set_shape(inputs[0].get_shape());
    if (const size_t count = inputs[0].get_size())
      std::copy_n(inputs[0].data<const std::string>(), count, outputs[0].data<std::string>());
    return true;
  }
};

}  // namespace kiln_openvino

#endif
