// SPDX-License-Identifier: MIT
// The queues for callers that bring none. They are never destroyed: at exit, the runtime may be gone before them.
#pragma once
#include <dlfcn.h>

#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

namespace qx_dispatch {

inline void qx_rethrow(sycl::exception_list errors) { std::rethrow_exception(*errors.begin()); }

inline sycl::queue& qx_cpu_queue() {
  static auto* queue = new sycl::queue(sycl::cpu_selector_v, qx_rethrow, sycl::property::queue::in_order());
  return *queue;
}

// Null where the device lacks cl_intel_exec_by_local_thread.
inline sycl::queue* qx_make_serial_queue(const sycl::queue& shared) {
  constexpr auto kOpenCl = sycl::backend::opencl;
  constexpr cl_bitfield kOnTheCallingThread = cl_bitfield(1) << 31;
  // The runtime has loaded it. Linking it would make an export for a GPU need it too.
  void* loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!loader || shared.get_backend() != kOpenCl) return nullptr;
  using Create = cl_command_queue (*)(cl_context, cl_device_id, const cl_bitfield*, cl_int*);
  const auto create = reinterpret_cast<Create>(dlsym(loader, "clCreateCommandQueueWithProperties"));
  const cl_bitfield properties[] = {CL_QUEUE_PROPERTIES, kOnTheCallingThread, 0};
  const sycl::context context = shared.get_context();
  const cl_command_queue native =
      create(sycl::get_native<kOpenCl>(context), sycl::get_native<kOpenCl>(shared.get_device()), properties, nullptr);
  if (!native) return nullptr;
  // sycl::make_queue takes no properties for OpenCL, and a variant is promised an in-order queue.
  return new sycl::queue(sycl::detail::make_queue(reinterpret_cast<ur_native_handle_t>(native), 0, context, nullptr,
                                                  true, {sycl::property::queue::in_order()}, qx_rethrow, kOpenCl));
}

// It runs a kernel on the thread that submits it, and wakes no other.
inline sycl::queue& qx_serial_queue() {
  static sycl::queue* const queue = qx_make_serial_queue(qx_cpu_queue());
  return queue ? *queue : qx_cpu_queue();
}

}  // namespace qx_dispatch
