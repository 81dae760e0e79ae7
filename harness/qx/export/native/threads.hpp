// SPDX-License-Identifier: MIT
// Sharing the cores between torch's OpenMP threads and the SYCL runtime's TBB threads.
//
// After each of torch's operations its threads spin for milliseconds, and would leave a kernel that follows only the
// calling thread's core. Sending them to sleep would cost torch's next operation their waking.
#pragma once
#include <ATen/Parallel.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

// From the OpenMP runtime that torch has loaded. GNU's, LLVM's and Intel's all have it.
extern "C" [[gnu::weak, gnu::visibility("default")]] void GOMP_parallel(void (*body)(void*), void* data,
                                                                        unsigned threads, unsigned flags);

namespace qx_bridge {

// Up to so many bytes and FLOPs, waking other threads costs about as much as they would save.
constexpr double kSerialWork = 1 << 16;
// Beside a kernel that runs this long, waking a thread costs little.
constexpr std::chrono::milliseconds kSleepAfter{1};

inline bool runs_serially(double work) {
  return work <= kSerialWork || at::get_num_threads() == 1 || at::in_parallel_region();
}

// Runs `action` on this thread, while each of torch's other threads offers its core to whoever wants it.
template <class Action>
void with_torchs_cores(Action action) {
  if (!GOMP_parallel) return action();
  struct Shared {
    Action& action;
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<int> is_done = 0;
    std::exception_ptr error;
  } shared{action};
  const auto on_each_thread = [](void* data) {
    Shared& shared = *static_cast<Shared*>(data);
    if (std::this_thread::get_id() != shared.caller) {
      const auto until = std::chrono::steady_clock::now() + kSleepAfter;
      while (!shared.is_done && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      return shared.is_done.wait(0);
    }
    try {
      shared.action();
    } catch (...) {
      shared.error = std::current_exception();
    }
    shared.is_done = 1;
    shared.is_done.notify_all();
  };
  GOMP_parallel(on_each_thread, &shared, 0, 0);
  if (shared.error) std::rethrow_exception(shared.error);
}

}  // namespace qx_bridge
