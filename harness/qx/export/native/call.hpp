// SPDX-License-Identifier: MIT
// From an operator's arguments to the pointers and sizes that a kernel takes.
#pragma once
#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "description.hpp"
#include "threads.hpp"

namespace qx_bridge {

using qx_description::Role;
using torch::jit::Stack;
template <class Element>
using List = c10::SmallVector<Element, 16>;

inline c10::ScalarType type_named(const std::string& name) {
  for (int index = 0; index < static_cast<int>(c10::ScalarType::Undefined); ++index) {
    const auto type = static_cast<c10::ScalarType>(index);
    if (c10::getDtypeNames(type).first == name) return type;
  }
  TORCH_CHECK(false, "this torch has no dtype ", name);
}

// A kernel on one device, with each name looked up in the schema. A position of -1 is no argument.
struct Binding {
  Binding(const qx_description::Kernel& kernel, const c10::FunctionSchema& schema) : kernel(kernel) {
    const auto position = [&](const char* name) { return schema.argumentIndexWithName(name).value_or(-1); };
    for (const auto& tensor : kernel.tensors) {
      tensors.push_back(position(tensor.name));
      is_optional.push_back(tensors.back() >= 0 &&
                            schema.arguments()[tensors.back()].type()->cast<c10::OptionalType>());
      axes += tensor.rank;
    }
    for (const char* name : kernel.dims) dims.push_back(position(name));
    for (const char* name : kernel.scalars) scalars.push_back(position(name));
    for (const auto& function : kernel.functions) {
      types.emplace_back();
      for (const char* name : function.types) types.back().push_back(type_named(name));
    }
  }

  const qx_description::Kernel& kernel;
  std::vector<int> tensors, dims, scalars;
  std::vector<bool> is_optional;
  std::vector<std::vector<c10::ScalarType>> types;
  std::size_t axes = 0;
};

// One call: its tensors in the contract's order, undefined where there is none yet.
class Call {
 public:
  Call(const Binding& binding, c10::ArrayRef<c10::IValue> arguments, c10::Device device)
      : binding_(binding),
        kernel_(binding.kernel),
        arguments_(arguments),
        device_(device),
        tensors_(binding.tensors.size()) {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (binding.tensors[i] >= 0) take(i, arguments[binding.tensors[i]]);
    }
    for (const int at : binding.dims) dims_.push_back(at < 0 ? 0 : arguments[at].toInt());
    for (const int at : binding.scalars) {
      using qx_description::Scalar;
      const c10::IValue& value = arguments[at];
      if (value.isDouble())
        scalars_.push_back(Scalar{.real = value.toDouble()});
      else
        scalars_.push_back(Scalar{.integer = value.isBool() ? value.toBool() : value.toInt()});
    }
    choose_dtype();
  }

  // False where the results are empty, and so complete.
  bool prepare() {
    List<const std::int64_t*> sizes;
    for (const at::Tensor& tensor : tensors_) sizes.push_back(tensor.defined() ? tensor.sizes().data() : nullptr);
    List<std::int64_t> shapes(binding_.axes);
    const bool has_result = kernel_.functions[dtype_].plan(sizes.data(), dims_.data(), shapes.data());
    const std::int64_t* next = shapes.data();
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const c10::IntArrayRef shape(next, kernel_.tensors[i].rank);
      next += shape.size();
      if (tensors_[i].defined()) {
        TORCH_CHECK_VALUE(tensors_[i].sizes() == shape, kernel_.name, " needs ", kernel_.tensors[i].name,
                          " to have the shape ", shape, ", not ", tensors_[i].sizes());
        if (has_result) make_dense(i);
      } else if (has_result || kernel_.tensors[i].role == Role::kOut) {
        allocate(i, shape);
      }
    }
    return has_result;
  }

  void run(void* queue) {
    List<void*> pointers;
    double bytes = 0;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const bool is_read_only = kernel_.tensors[i].role == Role::kIn;
      pointers.push_back(is_read_only ? const_cast<void*>(tensors_[i].const_data_ptr()) : tensors_[i].data_ptr());
      bytes += tensors_[i].nbytes();
    }
    const qx_description::Function& function = kernel_.functions[dtype_];
    const bool serial = !queue && runs_serially(std::max(bytes, function.flops(dims_.data())));
    const auto launch = [&] { function.run(queue, serial, pointers.data(), dims_.data(), scalars_.data()); };
    queue || serial ? launch() : with_torchs_cores(launch);
    for (const std::size_t i : to_copy_back_) given(i).copy_(tensors_[i]);
  }

  void push_results(Stack& stack) {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (kernel_.tensors[i].role == Role::kOut && binding_.tensors[i] < 0) stack.emplace_back(std::move(tensors_[i]));
    }
  }

 private:
  void take(std::size_t i, const c10::IValue& argument) {
    const auto& described = kernel_.tensors[i];
    if (argument.isNone() || !argument.toTensor().defined()) {
      TORCH_CHECK_TYPE(binding_.is_optional[i], kernel_.name, " needs a tensor for ", described.name, ", not None");
      return;
    }
    const at::Tensor& tensor = tensors_[i] = argument.toTensor();
    TORCH_CHECK_VALUE(tensor.device() == device_, kernel_.name, " needs all its tensors on one device");
    TORCH_CHECK_VALUE(tensor.dim() == described.rank, described.name, " has the shape ", tensor.sizes(),
                      ", but must be [", described.shape, "]");
  }

  void choose_dtype() {
    for (dtype_ = 0; dtype_ < binding_.types.size(); ++dtype_) {
      const auto fits = [](const at::Tensor& tensor, auto type) { return !tensor.defined() || tensor.dtype() == type; };
      if (std::equal(tensors_.begin(), tensors_.end(), binding_.types[dtype_].begin(), fits)) return;
    }
    std::string given;
    for (const at::Tensor& tensor : tensors_) {
      if (!tensor.defined()) continue;
      given += given.empty() ? "torch." : ", torch.";
      given += c10::getDtypeNames(tensor.scalar_type()).first;
    }
    TORCH_CHECK_TYPE(false, kernel_.name, kernel_.takes, ", not (", given, ")");
  }

  bool is_aligned(const at::Tensor& tensor) const {
    const auto bytes = std::max<std::size_t>(kernel_.alignment, tensor.element_size());
    return reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()) % bytes == 0;
  }

  const at::Tensor& given(std::size_t i) const { return arguments_[binding_.tensors[i]].toTensor(); }

  // A tensor is copied only where the kernel could not use it as it lies.
  void make_dense(std::size_t i) {
    if (given(i).is_contiguous() && is_aligned(given(i))) return;
    if (kernel_.tensors[i].role != Role::kIn) {
      TORCH_CHECK_VALUE(given(i).is_contiguous(), kernel_.name, " changes ", kernel_.tensors[i].name,
                        " in place, so it must be contiguous");
      refuse_overlap(i);
      to_copy_back_.push_back(i);
    }
    tensors_[i] = empty(given(i).sizes(), given(i).scalar_type()).copy_(given(i));
  }

  // The library looks for overlaps too, but sees only the copy.
  void refuse_overlap(std::size_t written) const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (i == written || binding_.tensors[i] < 0 || !arguments_[binding_.tensors[i]].isTensor() || !given(i).defined())
        continue;
      if (kernel_.tensors[i].role == Role::kIn)
        at::assert_no_partial_overlap(given(written), given(i));
      else
        at::assert_no_overlap(given(written), given(i));
    }
  }

  void allocate(std::size_t i, c10::IntArrayRef shape) {
    tensors_[i] = empty(shape, binding_.types[dtype_][i]);
    if (kernel_.tensors[i].role == Role::kIn) tensors_[i].fill_(kernel_.tensors[i].fill);
  }

  // torch aligns to 64 bytes, and a contract may ask for more.
  at::Tensor empty(c10::IntArrayRef shape, c10::ScalarType type) const {
    const auto options = at::TensorOptions(type).device(device_);
    at::Tensor tensor = at::empty(shape, options);
    if (is_aligned(tensor)) return tensor;
    const std::int64_t bytes = tensor.nbytes(), alignment = kernel_.alignment;
    const at::Tensor block = at::empty({bytes + alignment}, options.dtype(at::kByte));
    const std::int64_t skip = -reinterpret_cast<std::intptr_t>(block.data_ptr()) & (alignment - 1);
    return at::from_blob(static_cast<char*>(block.data_ptr()) + skip, shape, [block](void*) {}, options);
  }

  const Binding& binding_;
  const qx_description::Kernel& kernel_;
  const c10::ArrayRef<c10::IValue> arguments_;
  const c10::Device device_;
  List<at::Tensor> tensors_;
  List<std::size_t> to_copy_back_;
  List<std::int64_t> dims_;
  List<qx_description::Scalar> scalars_;
  std::size_t dtype_ = 0;
};

}  // namespace qx_bridge
