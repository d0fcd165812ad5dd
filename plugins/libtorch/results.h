/* From what `forward` returns, which may nest, to a model's outputs. A part of bridge.cc. */
#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include "libtorch/ports.h"
#include "libtorch/tensors.h"

namespace libtorch {

class results {
 public:
  /* `example` is what one run returned, or None. */
  results(const torch::jit::Value *returned, const IValue &example,
          const kiln_plugin_source &source) {
    if (source.signature) {
      for (const auto &info : std::span(source.signature->outputs, source.signature->output_count))
        ports_.copy(info);
      return;
    }
    const names given(source.options->outputs,
                      source.options->outputs + source.options->output_count);
    foreseen all;
    if (example.isNone() ? foresee(returned, *returned->type(), "", all) : learn(example, all)) {
      const std::vector<size_t> matches = match(all.keys, given);
      for (size_t i = 0; i < matches.size(); i++)
        ports_.add(all.infos[i], {matches[i] == nowhere ? "" : given[matches[i]], all.keys[i],
                                  "output__" + std::to_string(i)});
      return;
    }
    if (given.empty())
      throw std::invalid_argument(
          "only running the model tells what is in the list or dict that it returns: name the "
          "outputs that you want, by their keys or as output__N, with --output or in config.pbtxt");
    sought_ = given;
    for (const std::string &name : given) ports_.add({nullptr, KILN_UNDEFINED, -1}, {name});
  }

  const std::vector<kiln_tensor_info> &outputs() const { return ports_.all(); }

  /* A value for each output; None where `returned` lacks it. */
  std::vector<IValue> pick(const IValue &returned) const {
    flat all;
    flatten(returned, "", all);
    if (sought_.empty()) {
      all.values.resize(outputs().size());
      return std::move(all.values);
    }
    std::vector<IValue> picked(sought_.size());
    const std::vector<size_t> matches = match(all.keys, sought_);
    for (size_t i = 0; i < matches.size(); i++)
      if (matches[i] != nowhere) picked[matches[i]] = all.values[i];
    return picked;
  }

 private:
  struct foreseen {
    names keys;
    std::vector<kiln_tensor_info> infos;

    /* A key that is used twice, or that looks like another position, names nothing. */
    void add(const std::string &key, const kiln_tensor_info &info) {
      keys.push_back(index_of(keys, key) == nowhere && position_in(key) == nowhere ? key : "");
      infos.push_back(info);
    }
  };

  struct flat {
    names keys;
    std::vector<IValue> values;
  };

  static std::string key_of(const std::string &outer, const IValue &key, size_t index) {
    if (outer.empty()) return key.isString() ? key.toStringRef() : "";
    return outer + "." + (key.isString() ? key.toStringRef() : std::to_string(index));
  }

  static IValue field_of(const c10::TupleType &tuple, size_t index) {
    return tuple.schema() ? IValue(tuple.schema()->arguments()[index].name()) : IValue();
  }

  static bool learn(const IValue &example, foreseen &out) {
    flat all;
    flatten(example, "", all);
    for (size_t i = 0; i < all.keys.size(); i++) {
      const IValue &value = all.values[i];
      out.add(all.keys[i], value.isTensor()
                               ? free_like(value.toTensor())
                               : kiln_tensor_info{nullptr, plain_type(*value.type()), -1});
    }
    return true;
  }

  /* False if the items depend on the run. `value` may be null. */
  static bool foresee(const torch::jit::Value *value, const c10::Type &type, const std::string &key,
                      foreseen &out) {
    if (type.kind() == c10::TypeKind::NoneType) return true;
    if (type.kind() == c10::TypeKind::TensorType || plain_type(type)) {
      out.add(key, {nullptr, plain_type(type), -1});
      return true;
    }
    const torch::jit::Node *maker = value && value->uses().size() == 1 ? value->node() : nullptr;
    const c10::Symbol kind = maker ? maker->kind() : c10::Symbol();
    if (const auto *tuple = type.castRaw<c10::TupleType>()) {
      for (size_t i = 0; i < tuple->elements().size(); i++) {
        const auto *item = kind == c10::prim::TupleConstruct ? maker->input(i) : nullptr;
        if (!foresee(item, *(item ? item->type() : tuple->elements()[i]),
                     key_of(key, field_of(*tuple, i), i), out))
          return false;
      }
      return true;
    }
    const bool has_keys = kind == c10::prim::DictConstruct;
    if (!has_keys && kind != c10::prim::ListConstruct) return false;
    for (size_t i = 0, at = has_keys; at < maker->inputs().size(); i++, at += 1 + has_keys) {
      const auto own =
          has_keys ? torch::jit::toIValue(maker->input(at - 1)) : std::optional(IValue());
      const torch::jit::Value *item = maker->input(at);
      if (!own || !foresee(item, *item->type(), key_of(key, *own, i), out)) return false;
    }
    return true;
  }

  static void flatten(const IValue &value, const std::string &key, flat &out) {
    size_t i = 0;
    if (value.isTuple()) {
      const c10::ivalue::Tuple &tuple = value.toTupleRef();
      for (; i < tuple.size(); i++)
        flatten(tuple.elements()[i], key_of(key, field_of(*tuple.type(), i), i), out);
    } else if (value.isGenericDict()) {
      for (const auto &entry : value.toGenericDict())
        flatten(entry.value(), key_of(key, entry.key(), i++), out);
    } else if (value.isList() && !plain_type(*value.type())) {
      for (const IValue &item : value.toListRef()) flatten(item, key_of(key, {}, i++), out);
    } else if (!value.isNone()) {
      out.keys.push_back(key);
      out.values.push_back(value);
    }
  }

  ports ports_;
  names sought_; /* in each run's results, if those could not be foreseen */
};

}  // namespace libtorch
