// SPDX-License-Identifier: MIT
// What the runtime tells about devices and compiled kernels.
#pragma once
#include <dlfcn.h>

#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/sycl.hpp>

#include "channel.hpp"

inline std::string backend_name(sycl::backend backend) {
  switch (backend) {
    case sycl::backend::opencl:
      return "opencl";
    case sycl::backend::ext_oneapi_level_zero:
      return "level_zero";
    case sycl::backend::ext_oneapi_cuda:
      return "cuda";
    default:
      return "other";
  }
}

// An optional query: runtimes throw for those that they do not know, even with the aspect present.
template <class Query>
void if_known(Query query) {
  try {
    query();
  } catch (const sycl::exception&) {
  }
}

template <class Bytes>
std::string in_hex(const Bytes& bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

inline void describe_intel_details(const sycl::device& device, Json& json) {
  namespace intel = sycl::ext::intel::info::device;
  using sycl::aspect;
  if_known([&] {
    if (!device.has(aspect::ext_intel_device_info_uuid)) return;
    json.add("uuid", in_hex(device.get_info<intel::uuid>()));
  });
  if_known([&] {
    if (device.has(aspect::ext_intel_gpu_eu_count)) json.add("eu_count", device.get_info<intel::gpu_eu_count>());
  });
  if_known([&] {
    if (!device.has(aspect::ext_intel_gpu_eu_simd_width)) return;
    json.add("simd_width", device.get_info<intel::gpu_eu_simd_width>());
  });
  if_known([&] {
    if (!device.has(aspect::ext_intel_gpu_slices) || !device.has(aspect::ext_intel_gpu_subslices_per_slice)) return;
    json.add("subslices", device.get_info<intel::gpu_slices>() * device.get_info<intel::gpu_subslices_per_slice>());
  });
  if_known([&] {
    if (!device.has(aspect::ext_intel_max_mem_bandwidth)) return;
    json.add("bandwidth_gbps", device.get_info<intel::max_mem_bandwidth>() / 1e9);
  });
}

// SYCL's name for it, or else the PCI device id, so that parts newer than the runtime are still told apart.
inline void describe_architecture(const sycl::device& device, Json& json) {
  namespace experimental = sycl::ext::oneapi::experimental;
  std::string name;
  if_known([&] {
    const auto architecture = device.get_info<experimental::info::device::architecture>();
#define __SYCL_ARCHITECTURE(NAME, VALUE) \
  if (architecture == experimental::architecture::NAME) name = #NAME;
#define __SYCL_ARCHITECTURE_ALIAS(NAME, VALUE)
#include <sycl/ext/oneapi/experimental/device_architecture.def>
#undef __SYCL_ARCHITECTURE
#undef __SYCL_ARCHITECTURE_ALIAS
  });
  if (!name.empty() && name != "unknown") json.add("sycl_architecture", name);
  if_known([&] {
    if (!device.has(sycl::aspect::ext_intel_device_id)) return;
    json.add("pci_device_id", device.get_info<sycl::ext::intel::info::device::device_id>());
  });
}

inline void describe_matrix_engine(const sycl::device& device, Json& json) {
  namespace experimental = sycl::ext::oneapi::experimental;
  bool fp16 = false, bf16 = false;
  if_known([&] {
    for (const auto& shape : device.get_info<experimental::info::device::matrix_combinations>()) {
      fp16 |= shape.atype == experimental::matrix::matrix_type::fp16;
      bf16 |= shape.atype == experimental::matrix::matrix_type::bf16;
    }
  });
  json.add("matrix_fp16", fp16).add("matrix_bf16", bf16);
}

inline Json describe_device(const sycl::device& device) {
  namespace info = sycl::info::device;
  Json json;
  json.add("name", device.get_info<info::name>())
      .add("vendor_id", device.get_info<info::vendor_id>())
      .add("is_cpu", device.is_cpu())
      .add("is_gpu", device.is_gpu())
      .add("backend", backend_name(device.get_backend()))
      .add("driver", device.get_info<info::driver_version>())
      .add("fp16", device.has(sycl::aspect::fp16))
      .add("fp64", device.has(sycl::aspect::fp64))
      .add("atomic64", device.has(sycl::aspect::atomic64))
      .add("max_work_group", device.get_info<info::max_work_group_size>())
      .add("sub_group_sizes", device.get_info<info::sub_group_sizes>())
      .add("local_memory_bytes", device.get_info<info::local_mem_size>())
      .add("global_memory_bytes", device.get_info<info::global_mem_size>())
      .add("max_allocation_bytes", device.get_info<info::max_mem_alloc_size>())
      .add("cache_bytes", device.get_info<info::global_mem_cache_size>())
      .add("compute_units", device.get_info<info::max_compute_units>());
  if_known([&] { json.add("integrated", device.get_info<info::host_unified_memory>()); });
  if_known([&] { json.add("extensions", device.get_info<info::extensions>()); });
  describe_intel_details(device, json);
  describe_architecture(device, json);
  describe_matrix_engine(device, json);
  return json;
}

inline std::string describe_devices(const std::vector<sycl::device>& devices) {
  std::vector<Json> described;
  for (const auto& device : devices) described.push_back(describe_device(device));
  const auto runtime = "libsycl " + std::to_string(__LIBSYCL_MAJOR_VERSION) + "." +
                       std::to_string(__LIBSYCL_MINOR_VERSION) + " of " + std::to_string(__SYCL_COMPILER_VERSION);
  return Json().add("runtime", runtime).add("devices", described).text();
}

// What Level Zero's driver compiled, as ELF files in hex. By name, so that the worker builds and runs without it.
inline std::vector<std::string> native_binaries(const sycl::kernel_bundle<sycl::bundle_state::executable>& bundle) {
  void* loader = dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto copy = reinterpret_cast<int (*)(void*, std::size_t*, void*)>(dlsym(loader, "zeModuleGetNativeBinary"));
  std::vector<std::string> binaries;
  for (void* module : sycl::get_native<sycl::backend::ext_oneapi_level_zero>(bundle)) {
    std::size_t size = 0;
    if (!copy || copy(module, &size, nullptr)) continue;
    std::string binary(size, 0);
    if (!copy(module, &size, binary.data())) binaries.push_back(in_hex(binary));
  }
  return binaries;
}

// Compiles each loaded kernel whose name contains `part`, and tells what became of it.
inline std::string describe_kernels(const sycl::queue& queue, const std::string& part) {
  namespace info = sycl::info::kernel_device_specific;
  const sycl::device device = queue.get_device();
  std::vector<Json> described;
  for (const auto& id : sycl::get_kernel_ids()) {
    if (std::string_view(id.get_name()).find(part) == std::string_view::npos) continue;
    Json json;
    json.add("name", id.get_name());
    try {
      const auto bundle = sycl::get_kernel_bundle<sycl::bundle_state::executable>(queue.get_context(), {device}, {id});
      const sycl::kernel kernel = bundle.get_kernel(id);
      if_known([&] { json.add("private_bytes", kernel.get_info<info::private_mem_size>(device)); });
      if_known([&] { json.add("simd", kernel.get_info<info::max_sub_group_size>(device)); });
      if (device.get_backend() == sycl::backend::ext_oneapi_cuda) {
        if_known([&] { json.add("registers", kernel.get_info<info::ext_codeplay_num_regs>(device)); });
      }
      if (device.get_backend() == sycl::backend::ext_oneapi_level_zero) json.add("binaries", native_binaries(bundle));
      if_known([&] {
        if (!device.has(sycl::aspect::ext_intel_spill_memory_size)) return;
        using Spills = sycl::ext::intel::info::kernel_device_specific::spill_memory_size;
        json.add("spill_bytes", kernel.get_info<Spills>(device));
      });
    } catch (const sycl::exception& error) {
      json.add("failure", std::string(error.what()).substr(0, 600));
    }
    described.push_back(json);
  }
  return Json().add("kernels", described).text();
}
