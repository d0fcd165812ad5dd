/* Kiln's tensors as TorchScript's values, and back. A part of bridge.cc. */
#pragma once

#include <ATen/core/ivalue.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>

#include <span>
#include <stdexcept>

#include "kiln/plugin.h"

namespace libtorch {

using c10::IValue;

inline constexpr std::pair<kiln_type, at::ScalarType> types[] = {
    {KILN_FLOAT32, at::kFloat},
    {KILN_INT64, at::kLong},
    {KILN_INT32, at::kInt},
    {KILN_BOOL, at::kBool},
    {KILN_FLOAT64, at::kDouble},
    {KILN_FLOAT16, at::kHalf},
    {KILN_BFLOAT16, at::kBFloat16},
    {KILN_UINT8, at::kByte},
    {KILN_INT8, at::kChar},
    {KILN_INT16, at::kShort},
    {KILN_UINT16, at::kUInt16},
    {KILN_UINT32, at::kUInt32},
    {KILN_UINT64, at::kUInt64},
    {KILN_COMPLEX64, at::kComplexFloat},
    {KILN_COMPLEX128, at::kComplexDouble},
};

inline kiln_type kiln_type_of(at::ScalarType type) {
  for (const auto &[ours, theirs] : types)
    if (theirs == type) return ours;
  throw std::invalid_argument(std::string("Kiln has no type like ") + c10::toString(type));
}

/* KILN_UNDEFINED for a type that is neither a number nor text. */
inline kiln_type plain_type(const c10::Type &type) {
  const auto *list = type.castRaw<c10::ListType>();
  if (list && list->getElementType()->kind() == c10::TypeKind::StringType) return KILN_STRING;
  switch (type.kind()) {
    case c10::TypeKind::IntType:
      return KILN_INT64;
    case c10::TypeKind::FloatType:
      return KILN_FLOAT64;
    case c10::TypeKind::BoolType:
      return KILN_BOOL;
    case c10::TypeKind::StringType:
      return KILN_STRING;
    default:
      return KILN_UNDEFINED;
  }
}

/* Its type and rank, with every size free. */
inline kiln_tensor_info free_like(const at::Tensor &tensor) {
  kiln_tensor_info info = {nullptr, kiln_type_of(tensor.scalar_type()),
                           tensor.dim() <= KILN_MAX_RANK ? static_cast<int>(tensor.dim()) : -1};
  std::fill_n(info.shape, KILN_MAX_RANK, -1);
  return info;
}

inline at::Tensor borrow(const kiln_tensor &input) {
  for (const auto &[ours, theirs] : types)
    if (ours == input.type)
      return at::from_blob(input.data, at::IntArrayRef(input.shape, input.rank), theirs);
  throw std::invalid_argument(std::string("PyTorch lacks the type of the input ") + input.name);
}

inline IValue to_text(const kiln_tensor &input, c10::TypeKind kind) {
  c10::List<std::string> items;
  for (const kiln_string &item :
       std::span(static_cast<const kiln_string *>(input.data), input.bytes / sizeof(kiln_string)))
    items.emplace_back(item.data, item.size);
  if (kind == c10::TypeKind::ListType) return items;
  if (items.size() == 1) return items.get(0);
  throw std::invalid_argument(std::string("expected one string in the input ") + input.name);
}

inline IValue to_value(const kiln_tensor &input, c10::TypeKind kind, bool copies) {
  if (input.type == KILN_STRING) return to_text(input, kind);
  const at::Tensor tensor = borrow(input);
  switch (kind) {
    case c10::TypeKind::IntType:
      return tensor.item().toLong();
    case c10::TypeKind::FloatType:
      return tensor.item().toDouble();
    case c10::TypeKind::BoolType:
      return tensor.item().toBool();
    default:
      return copies ? tensor.clone() : tensor;
  }
}

/* Keeps the outputs of one run alive. */
class holder {
 public:
  /* Copies the value if `may_change`, or if it lies in one of `inputs`. */
  kiln_tensor hold(const IValue &value, bool may_change, std::span<const kiln_tensor> inputs) {
    if (value.isString() || value.isList()) return hold_text(value);
    at::Tensor tensor = value.isTensor()
                            ? value.toTensor().to_dense().resolve_conj().resolve_neg().contiguous()
                            : at::scalar_tensor(value.toScalar(), value.toScalar().type());
    if (may_change || lies_in(tensor, inputs)) tensor = tensor.clone();
    if (tensor.dim() > KILN_MAX_RANK)
      throw std::invalid_argument("an output has more than " + std::to_string(KILN_MAX_RANK) +
                                  " axes");
    kiln_tensor out = {nullptr, kiln_type_of(tensor.scalar_type()), static_cast<int>(tensor.dim())};
    std::copy_n(tensor.sizes().begin(), out.rank, out.shape);
    out.data = tensor.data_ptr();
    out.bytes = tensor.nbytes();
    values_.emplace_back(std::move(tensor));
    return out;
  }

 private:
  static bool lies_in(const at::Tensor &tensor, std::span<const kiln_tensor> inputs) {
    const auto start = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
    for (const kiln_tensor &input : inputs)
      if (start - reinterpret_cast<uintptr_t>(input.data) < input.bytes) return true;
    return false;
  }

  kiln_tensor hold_text(const IValue &value) {
    std::vector<kiln_string> &views = texts_.emplace_back();
    for (const IValue &item : value.isList() ? value.toListRef() : c10::ArrayRef(&value, 1)) {
      const std::string &text = values_.emplace_back(item).toStringRef();
      views.push_back({text.data(), text.size()});
    }
    return {nullptr,        KILN_STRING,
            value.isList(), {static_cast<int64_t>(views.size())},
            views.data(),   views.size() * sizeof(kiln_string)};
  }

  std::vector<IValue> values_;
  std::vector<std::vector<kiln_string>> texts_;
};

}  // namespace libtorch
