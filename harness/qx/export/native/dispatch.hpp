// SPDX-License-Identifier: MIT
// What every generated library needs to check a call and to find the variant's code.
#pragma once
#include <dlfcn.h>

#include <bit>
#include <climits>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

#include "cpu_queue.hpp"
#include "description.hpp"
#include "formula.hpp"

namespace qx_dispatch {

using Entry = void (*)(sycl::queue&, void* const*, const std::int64_t*, const double*);

inline void qx_require(bool holds, const char* kernel, const char* need) {
  if (!holds) throw std::invalid_argument(std::string(kernel) + " needs " + need);
}

// Negative where a formula gives no size.
inline std::int64_t qx_size(double value) { return value >= 0 && value < 0x1p62 ? std::int64_t(value) : -1; }

inline bool qx_aligned(const void* tensor, double bytes, std::uintptr_t alignment) {
  return bytes == 0 || (tensor && reinterpret_cast<std::uintptr_t>(tensor) % alignment == 0);
}

inline bool qx_apart(const void* a, double a_bytes, const void* b, double b_bytes) {
  const double distance = reinterpret_cast<std::intptr_t>(b) - reinterpret_cast<std::intptr_t>(a);
  return a_bytes == 0 || b_bytes == 0 || distance >= a_bytes || -distance >= b_bytes;
}

template <class Integer>
Integer qx_narrow(std::int64_t value, const char* kernel, const char* need) {
  using Limits = std::numeric_limits<Integer>;
  qx_require(value < 0 ? value >= std::int64_t(Limits::min()) : std::uint64_t(value) <= Limits::max(), kernel, need);
  return static_cast<Integer>(value);
}

// From 2^53 on, a double may be the rounded form of another integer.
template <class Integer>
Integer qx_narrow(double value, const char* kernel, const char* need) {
  qx_require(std::abs(value) < 0x1p53, kernel, "an integer that is passed as a double to lie below 2^53");
  return qx_narrow<Integer>(static_cast<std::int64_t>(value), kernel, need);
}

// Found while the library loads, since its path may be relative to a folder that the program then leaves.
inline const std::string qx_library_folder = [] {
  Dl_info library;
  char path[PATH_MAX];
  if (!dladdr(reinterpret_cast<void*>(&qx_require), &library) || !realpath(library.dli_fname, path)) *path = 0;
  return std::string(path, std::string_view(path).rfind('/') + 1);
}();

struct EntryName {
  const char *part, *symbol;
};

// Each part keeps its symbols to itself, so that two kernels may use one name for different code.
inline std::vector<Entry> qx_open(std::initializer_list<EntryName> names) {
  std::vector<Entry> entries;
  for (const auto& [part, symbol] : names) {
    void* opened = dlopen((qx_library_folder + part).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = opened ? dlsym(opened, symbol) : nullptr;
    if (!entry) throw std::runtime_error(std::string(dlerror()) + ". Copy the export's folder whole, or export again");
    entries.push_back(reinterpret_cast<Entry>(entry));
  }
  return entries;
}

template <class Launch>
void qx_submit(void* queue, bool serial, Launch launch) {
  if (queue) return launch(*static_cast<sycl::queue*>(queue));
  sycl::queue& own = serial ? qx_serial_queue() : qx_cpu_queue();
  try {
    launch(own);
  } catch (...) {
    // The caller is about to free what an earlier launch of this call may still use.
    own.wait();
    throw;
  }
  own.wait_and_throw();
}

template <class Action>
const char* qx_error_of(Action action) {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace qx_dispatch
