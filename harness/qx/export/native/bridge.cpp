// SPDX-License-Identifier: MIT
// The kernels that torch's dispatcher calls for every operator of qx. It is built once for each torch, and learns what
// an operator is from its schema and from the library's description. torch_ops/bridge.py is the other end.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include <array>
#include <atomic>

#include "call.hpp"

namespace {

using namespace qx_bridge;

// Python's, called once for each device. It returns null and an error's text where it cannot build the library.
using Resolver = const qx_description::Kernel* (*)(const char* device, const char** error);
using QueueGetter = std::int32_t (*)(void** queue);

c10::ArrayRef<c10::IValue> arguments_of(const c10::OperatorHandle& op, const Stack& stack) {
  return torch::jit::last(stack, op.schema().arguments().size());
}

bool is_written(const c10::Argument& argument) { return argument.alias_info() && argument.alias_info()->isWrite(); }

class Launch : public c10::OperatorKernel {
 public:
  Launch(Resolver resolver, QueueGetter current_queue) : resolver_(resolver), current_queue_(current_queue) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    const auto arguments = arguments_of(op, *stack);
    const auto is_tensor = [](const c10::IValue& each) { return each.isTensor() && each.toTensor().defined(); };
    const c10::Device device = std::find_if(arguments.begin(), arguments.end(), is_tensor)->toTensor().device();
    const c10::DeviceGuard on_device(device);
    Call call(binding(op, device), arguments, device);
    try {
      if (call.prepare()) call.run(queue(device));
    } catch (const std::invalid_argument& refusal) {
      TORCH_CHECK(false, refusal.what());  // a RuntimeError, as torch's own refusals are
    }
    torch::jit::drop(*stack, arguments.size());
    call.push_results(*stack);
  }

 private:
  // Two threads may both make one. A lock would be held while Python waits for its own.
  const Binding& binding(const c10::OperatorHandle& op, c10::Device device) {
    auto& known = bindings_.at(device.is_cpu() ? 0 : device.index() + 1);
    if (!known) {
      const char* error = "interrupted while the library was built";
      const qx_description::Kernel* kernel = resolver_(device.str().c_str(), &error);
      TORCH_CHECK(kernel, error);
      known = new Binding(*kernel, op.schema());
    }
    return *known;
  }

  // On torch's own queue the call is ordered with torch's work, and with the reuse of the scratch memory.
  void* queue(c10::Device device) const {
    void* found = nullptr;
    if (!device.is_cpu())
      TORCH_CHECK(current_queue_ && current_queue_(&found) == 0, "torch gives no SYCL queue for ", device);
    return found;
  }

  const Resolver resolver_;
  const QueueGetter current_queue_;
  std::array<std::atomic<const Binding*>, 129> bindings_{};
};

// Only a call that autograd has to know of goes to Python, through the operator `recorded`.
class Autograd : public c10::OperatorKernel {
 public:
  explicit Autograd(c10::OperatorHandle recorded) : recorded_(recorded) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    for (const c10::IValue& argument : arguments_of(op, *stack)) {
      if (!argument.isTensor() || !argument.toTensor().defined()) continue;
      const at::Tensor& tensor = argument.toTensor();
      if ((c10::GradMode::is_enabled() && tensor.requires_grad()) || tensor._fw_grad(0).defined())
        return recorded_.callBoxed(stack);
    }
    const at::AutoDispatchBelowAutograd below;
    op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
  }

 private:
  const c10::OperatorHandle recorded_;
};

// By a tensor's version, autograd notices that something which it saved has been overwritten.
void count_writes(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const auto arguments = arguments_of(op, *stack);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (is_written(op.schema().arguments()[i]) && arguments[i].toTensor().defined())
      arguments[i].toTensor().unsafeGetTensorImpl()->bump_version();
  }
  const at::AutoDispatchBelowADInplaceOrView below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

template <class Kernel, class... Arguments>
torch::CppFunction boxed(c10::DispatchKey key, Arguments... arguments) {
  return torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(arguments...)));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Gives the defined operator `space::name` its kernels, until the result is passed to qx_unbind.
torch::Library* qx_bind(const char* space, const char* name, const char* recorded, bool writes, Resolver resolver,
                        QueueGetter current_queue) {
  using Key = c10::DispatchKey;
  auto* library = new torch::Library(torch::Library::IMPL, space, std::nullopt, __FILE__, __LINE__);
  for (const Key key : {Key::CPU, Key::XPU}) library->impl(name, boxed<Launch>(key, resolver, current_queue));
  library->impl(name, boxed<Autograd>(Key::Autograd, c10::Dispatcher::singleton().findSchemaOrThrow(recorded, "")));
  if (writes)
    library->impl(name,
                  torch::dispatch(Key::ADInplaceOrView, torch::CppFunction::makeFromBoxedFunction<count_writes>()));
  return library;
}

void qx_unbind(torch::Library* library) { delete library; }
}
#pragma GCC visibility pop
