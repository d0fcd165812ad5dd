/* From a model's inputs to the arguments of its `forward`, which may nest. The rules are those of
 * src/import/pytorch/script/arguments.c, so both engines take the same requests. A part of
 * bridge.cc. */
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/ops/zeros.h>

#include "libtorch/ports.h"
#include "libtorch/tensors.h"

namespace libtorch {

class arguments {
 public:
  /* `examples` is the list that a trace recorded, or None. */
  arguments(const c10::FunctionSchema &schema, const IValue &examples,
            const kiln_plugin_source &source) {
    const kiln_model_options &options = *source.options;
    for (const auto &parameter : schema.arguments()) parameters_.push_back(parameter.name());
    for (size_t i = 0; i < options.input_count; i++) hinted_.emplace_back(options.inputs[i].name);
    for (size_t i = 1; i < parameters_.size(); i++) {
      const c10::Argument &parameter = schema.arguments()[i];
      parts_.push_back(describe(parameter.type(), item_of(examples, i - 1), parameter.name(),
                                parameter.default_value()));
    }
    add_ports(source);
  }

  const std::vector<kiln_tensor_info> &inputs() const { return ports_.all(); }

  /* With `copies`, the model gets tensors that it may change or keep. */
  std::vector<IValue> make(const kiln_tensor *inputs, bool copies) const {
    return make_each(parts_, inputs, copies);
  }

  /* Zeros like the inputs of a trace, which records only their types and shapes. */
  std::optional<std::vector<IValue>> make_example() const {
    std::vector<kiln_tensor> tensors;
    holder zeros;
    for (const leaf &each : leaves_) {
      if (each.port == nowhere) continue;
      if (!each.example.isTensor()) return {};
      const at::Tensor &like = each.example.toTensor();
      tensors.push_back(zeros.hold(at::zeros(like.sizes(), like.scalar_type()), false, {}));
    }
    return make(tensors.data(), true);
  }

 private:
  /* A tensor, number or text. */
  struct leaf {
    std::string name;
    kiln_tensor_info info;
    bool is_required;
    IValue example;
    size_t port = nowhere;
  };

  /* A leaf, a container, or else a default that stays. */
  struct part {
    c10::TypePtr type;
    std::optional<IValue> fallback;
    size_t leaf = nowhere;
    std::vector<part> items;
    std::vector<IValue> keys;
  };

  static IValue item_of(const IValue &example, size_t index) {
    const c10::ArrayRef<IValue> items = example.isList() ? example.toListRef()
                                        : example.isTuple()
                                            ? example.toTupleRef().elements().asArrayRef()
                                            : c10::ArrayRef<IValue>();
    return index < items.size() ? items[index] : IValue();
  }

  part describe(const c10::TypePtr &type, const IValue &example, const std::string &name,
                const std::optional<IValue> &fallback = {}) {
    if (const auto optional = type->cast<c10::OptionalType>())
      return describe(optional->getElementType(), example, name, fallback.value_or(IValue()));
    part made = {type, fallback};
    const kiln_type plain = plain_type(*type);
    if (type->kind() == c10::TypeKind::TensorType ||
        (plain && !(plain == KILN_STRING && fallback))) {
      kiln_tensor_info info = {nullptr, plain, plain && plain != KILN_STRING ? 0 : -1};
      if (example.isTensor()) info = free_like(example.toTensor());
      made.leaf = leaves_.size();
      leaves_.push_back({name, info, !example.isNone() || !fallback, example});
      return made;
    }
    if (fallback && example.isNone()) return made;
    if (type->kind() == c10::TypeKind::DictType)
      describe_dict(made, example, name);
    else if (type->kind() == c10::TypeKind::ListType || type->kind() == c10::TypeKind::TupleType)
      describe_sequence(made, example, name);
    else
      throw std::invalid_argument(
          "the argument '" + name + "' is a " + type->repr_str() +
          "; expected tensors, numbers and text, in tuples, lists or dicts");
    if (made.items.empty())
      throw std::invalid_argument("the file does not say what the argument '" + name +
                                  "' holds: name each item with --input or --shape, or in "
                                  "config.pbtxt");
    return made;
  }

  void describe_dict(part &dict, const IValue &example, const std::string &name) {
    const c10::TypePtr type = dict.type->containedType(1);
    if (!example.isGenericDict()) {
      for (const std::string &key : hinted_) {
        if (key.empty() || (key != name && index_of(parameters_, key) != nowhere)) continue;
        dict.keys.emplace_back(key);
        dict.items.push_back(describe(type, {}, key));
      }
      return;
    }
    const std::string prefix = name + ".";
    for (const auto &entry : example.toGenericDict()) {
      const std::string item = !entry.key().isString()   ? prefix + std::to_string(dict.keys.size())
                               : parameters_.size() == 2 ? entry.key().toStringRef()
                                                         : prefix + entry.key().toStringRef();
      dict.keys.push_back(entry.key());
      dict.items.push_back(describe(type, entry.value(), item));
    }
  }

  void describe_sequence(part &sequence, const IValue &example, const std::string &name) {
    const auto tuple = sequence.type->cast<c10::TupleType>();
    const size_t count = tuple ? tuple->elements().size()
                         : example.isList()
                             ? example.toListRef().size()
                             : hinted_.size() - std::min(hinted_.size(), leaves_.size());
    for (size_t i = 0; i < count; i++)
      sequence.items.push_back(
          describe(sequence.type->containedType(tuple ? i : 0), item_of(example, i),
                   tuple && tuple->schema() ? tuple->schema()->arguments()[i].name()
                                            : name + "." + std::to_string(i)));
  }

  /* Kiln's importer, where it could read the model, knows more of the types and shapes. */
  void add_ports(const kiln_plugin_source &source) {
    names own;
    for (const leaf &each : leaves_) own.push_back(each.name);
    const std::vector<size_t> hints = match(own, hinted_);
    for (size_t i = 0; i < leaves_.size(); i++) {
      leaf &each = leaves_[i];
      if (hints[i] == nowhere && !each.is_required) continue;
      each.port = inputs().size();
      if (source.signature && each.port < source.signature->input_count) {
        ports_.copy(source.signature->inputs[each.port]);
        continue;
      }
      const kiln_tensor_info hint =
          hints[i] == nowhere ? kiln_tensor_info{"", {}, -1} : source.options->inputs[hints[i]];
      kiln_tensor_info info = hint.rank >= 0 ? hint : each.info;
      info.type = hint.type ? hint.type : each.info.type ? each.info.type : KILN_FLOAT32;
      info.optional = hint.optional && !each.is_required;
      ports_.add(info, {hint.name, each.name, "input__" + std::to_string(i)});
    }
  }

  std::vector<IValue> make_each(const std::vector<part> &parts, const kiln_tensor *inputs,
                                bool copies) const {
    std::vector<IValue> values;
    values.reserve(parts.size() + 1); /* and the module */
    for (const part &each : parts) values.push_back(make_one(each, inputs, copies));
    return values;
  }

  IValue make_one(const part &from, const kiln_tensor *inputs, bool copies) const {
    const size_t port = from.leaf == nowhere ? nowhere : leaves_[from.leaf].port;
    if (port != nowhere && inputs[port].type)
      return to_value(inputs[port], from.type->kind(), copies);
    if (from.items.empty()) return from.fallback.value_or(IValue());
    std::vector<IValue> items = make_each(from.items, inputs, copies);
    if (const auto tuple = from.type->cast<c10::TupleType>())
      return c10::ivalue::Tuple::createNamed(std::move(items), tuple);
    if (from.keys.empty()) {
      c10::impl::GenericList list(from.type->containedType(0));
      for (IValue &item : items) list.push_back(std::move(item));
      return list;
    }
    c10::impl::GenericDict dict(from.type->containedType(0), from.type->containedType(1));
    for (size_t i = 0; i < items.size(); i++) dict.insert(from.keys[i], std::move(items[i]));
    return dict;
  }

  names parameters_, hinted_;
  std::vector<leaf> leaves_;
  std::vector<part> parts_;
  ports ports_;
};

}  // namespace libtorch
