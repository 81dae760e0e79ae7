// SPDX-License-Identifier: MIT
// The ways to time a call. Each is the one that torch has on some kind of device, so that the two can be compared.
#pragma once
#include <dlfcn.h>

#include <chrono>
#include <cmath>
#include <memory>
#include <string>
#include <sycl/sycl.hpp>

class Clock {
 public:
  virtual ~Clock() = default;
  virtual void start() = 0;
  virtual void stop() = 0;
  // Only once the queue is idle.
  virtual std::int64_t elapsed_ns() = 0;
  // Whether the device had yet to reach the start when the stop was submitted. If not, submitting was timed too.
  bool host_was_ahead() const { return ahead_; }

 protected:
  bool ahead_ = true;
};

// What torch.xpu's events are made of.
class TagClock : public Clock {
 public:
  explicit TagClock(const sycl::queue& queue) : queue_(queue) {}

  void start() override { start_ = sycl::ext::oneapi::experimental::submit_profiling_tag(queue_); }
  void stop() override {
    using namespace sycl::info;
    end_ = sycl::ext::oneapi::experimental::submit_profiling_tag(queue_);
    ahead_ = start_.get_info<event::command_execution_status>() != event_command_status::complete;
  }
  std::int64_t elapsed_ns() override {
    using End = sycl::info::event_profiling::command_end;
    try {
      return static_cast<std::int64_t>(end_.get_profiling_info<End>() - start_.get_profiling_info<End>());
    } catch (const sycl::exception&) {
      return 0;  // A driver without timestamps is no crash of the kernel's. qx takes 0 for an unsound sample.
    }
  }

 private:
  sycl::queue queue_;
  sycl::event start_, end_;
};

// On CUDA a tag is two events, the first of which would be timed. These are the driver's own, on the queue's stream.
class CudaClock : public Clock {
 public:
  explicit CudaClock(const sycl::queue& queue)
      : driver_(dlopen("libcuda.so.1", RTLD_NOW)), stream_(sycl::get_native<sycl::backend::ext_oneapi_cuda>(queue)) {
    void* context;
    call("cuStreamGetCtx", stream_, &context);
    call("cuCtxSetCurrent", context);
    call("cuEventCreate", &start_, 0u);
    call("cuEventCreate", &end_, 0u);
  }

  void start() override { call("cuEventRecord", start_, stream_); }
  void stop() override {
    call("cuEventRecord", end_, stream_);
    ahead_ = status_of("cuEventQuery", start_) != 0;
  }
  std::int64_t elapsed_ns() override {
    float milliseconds;
    call("cuEventSynchronize", end_);
    call("cuEventElapsedTime", &milliseconds, start_, end_);
    return std::llround(milliseconds * 1e6);
  }

 private:
  // By name, so that the worker builds and runs without CUDA.
  template <class... Arguments>
  int status_of(const std::string& name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver_, name.c_str()));
    if (!function) throw std::runtime_error("CUDA's driver has no " + name);
    return function(arguments...);
  }

  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    const int error = status_of(name, arguments...);
    if (error) throw std::runtime_error(name + ": error " + std::to_string(error));
  }

  void *driver_, *stream_, *start_, *end_;
};

// From before the submission until the work is done, which is all that torch has on a CPU. A GPU falls back on it.
class HostClock : public Clock {
 public:
  explicit HostClock(const sycl::queue& queue) : queue_(queue) {}

  void start() override {
    queue_.wait_and_throw();  // for the read that empties the cache
    start_ = std::chrono::steady_clock::now();
  }
  void stop() override {
    queue_.wait_and_throw();
    elapsed_ = std::chrono::steady_clock::now() - start_;
  }
  std::int64_t elapsed_ns() override { return elapsed_.count(); }

 private:
  sycl::queue queue_;
  std::chrono::steady_clock::time_point start_;
  std::chrono::nanoseconds elapsed_;
};

inline std::unique_ptr<Clock> make_clock(const std::string& name, const sycl::queue& queue) {
  if (name == "cuda") return std::make_unique<CudaClock>(queue);
  if (name == "host") return std::make_unique<HostClock>(queue);
  return std::make_unique<TagClock>(queue);
}

// A profiling queue stamps every launch, at a cost that would be timed. Only a device without tags needs one.
inline sycl::property_list queue_properties(const sycl::device& device) {
  using namespace sycl::property::queue;
  if (device.has(sycl::aspect::ext_oneapi_queue_profiling_tag)) return {in_order()};
  return {in_order(), enable_profiling()};
}
