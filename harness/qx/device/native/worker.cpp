// SPDX-License-Identifier: MIT
// The worker owns the queue, the buffers and the clock, and calls one entry at a time for qx. It judges nothing.
//
// Requests are lines of words on the socket that argv[1] names; each gets one line of JSON. Raw bytes follow a
// `case` request and a `read` reply. device/worker.py is the other end.
#include <dlfcn.h>
#include <sys/prctl.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>
#include <sycl/sycl.hpp>
#include <vector>

#include "channel.hpp"
#include "clocks.hpp"
#include "describe.hpp"
#include "probes.hpp"

namespace {

using Entry = void (*)(sycl::queue&, void* const*, const std::int64_t*, const double*);
using Bytes = std::shared_ptr<unsigned char>;

constexpr std::size_t kWindowBytes = 1024;

template <class Value>
Value next(std::istream& words) {
  Value value;
  if (!(words >> value)) throw std::runtime_error("malformed request");
  return value;
}

template <class Value>
std::vector<Value> next_list(std::istream& words) {
  std::vector<Value> values(next<std::size_t>(words));
  for (auto& value : values) value = next<Value>(words);
  return values;
}

struct Buffer {
  std::size_t bytes, before, after;  // the data, and the guard bands around it
  bool is_output;
  Bytes block, pristine, window;
  std::size_t window_start = 0;

  unsigned char* data() const { return block.get() + before; }
  std::size_t total() const { return before + bytes + after; }
  std::size_t window_bytes() const { return std::min(bytes, kWindowBytes); }
};

struct Case {
  std::vector<std::int64_t> dims;
  std::vector<double> scalars;
  std::vector<Buffer> buffers;
};

class Worker {
 public:
  Worker(Channel& channel, const sycl::device& device)
      : channel_(channel),
        queue_(
            device, [](sycl::exception_list errors) { std::rethrow_exception(*errors.begin()); },
            queue_properties(device)) {}

  void serve() {
    for (std::string line; channel_.read_line(line);) {
      std::istringstream words(line);
      const auto request = next<std::string>(words);
      if (request == "call") {
        call(words);
      } else if (request == "read") {
        read(words);
      } else {
        if (request == "load") load(line.substr(request.size() + 1));
        if (request == "case") define(words);
        if (request == "drop") cases_.erase(next<int>(words));
        if (request == "clock") clock_ = make_clock(next<std::string>(words), queue_);
        if (request == "cold") prepare_eviction(next<std::size_t>(words));
        if (request == "kernels")
          channel_.write_line(describe_kernels(queue_, next<std::string>(words)));
        else
          channel_.write_line("{}");
      }
    }
  }

  static void load(const std::string& path) {
    if (!dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) throw std::runtime_error(dlerror());
  }

 private:
  Bytes allocate(std::size_t bytes) {
    auto* memory = sycl::aligned_alloc_device<unsigned char>(256, bytes, queue_);
    if (!memory) throw std::runtime_error("the device has no room for " + std::to_string(bytes) + " bytes");
    return Bytes(memory, [queue = queue_](unsigned char* block) { sycl::free(block, queue); });
  }

  Bytes receive(std::size_t bytes) {
    staging_.resize(std::max(staging_.size(), bytes));
    channel_.read_bytes(staging_.data(), bytes);
    Bytes copy = allocate(bytes);
    queue_.memcpy(copy.get(), staging_.data(), bytes).wait_and_throw();
    return copy;
  }

  void define(std::istream& words) {
    Case& defined = cases_[next<int>(words)];
    defined = {next_list<std::int64_t>(words), next_list<double>(words), {}};
    for (auto count = next<int>(words); count > 0; --count) {
      Buffer buffer{next<std::size_t>(words), next<std::size_t>(words), next<std::size_t>(words), next<bool>(words)};
      buffer.block = allocate(buffer.total());
      queue_.memset(buffer.block.get(), next<int>(words), buffer.total());
      if (next<bool>(words)) buffer.pristine = receive(buffer.bytes);
      if (buffer.is_output) buffer.window = allocate(buffer.window_bytes());
      defined.buffers.push_back(buffer);
    }
    queue_.wait_and_throw();
  }

  void prepare_eviction(std::size_t bytes) {
    eviction_ = allocate(bytes);
    eviction_bytes_ = bytes;
    probes::fill_random(queue_, eviction_.get(), bytes);
    queue_.wait_and_throw();
  }

  // Inputs are their pristine copy rotated by an amount that qx draws, so that no two calls see the same contents.
  void refill(const Buffer& buffer, std::size_t rotation, int poison) {
    if (!buffer.pristine) {
      queue_.memset(buffer.data(), poison, buffer.bytes);
      return;
    }
    queue_.memcpy(buffer.data(), buffer.pristine.get() + rotation, buffer.bytes - rotation);
    if (rotation) queue_.memcpy(buffer.data() + buffer.bytes - rotation, buffer.pristine.get(), rotation);
  }

  void call(std::istream& words) {
    Case& called = cases_.at(next<int>(words));
    const Entry entry = find(next<std::string>(words));
    const int poison = next<int>(words);
    const auto window_draw = next<std::size_t>(words);
    std::vector<void*> pointers;
    for (const Buffer& buffer : called.buffers) {
      refill(buffer, next<std::size_t>(words), poison);
      pointers.push_back(buffer.data());
    }
    queue_.wait_and_throw();

    const auto submitted = std::chrono::steady_clock::now();
    // Emptying the cache also keeps a GPU busy while the host submits, so that submission is not timed.
    if (eviction_) probes::read_all(queue_, eviction_.get(), eviction_bytes_, eviction_.get());
    clock_->start();
    entry(queue_, pointers.data(), called.dims.data(), called.scalars.data());
    clock_->stop();
    // Work that ends after the end marker will make the output differ from this glimpse of it.
    for (Buffer& buffer : called.buffers) {
      if (!buffer.is_output) continue;
      buffer.window_start = window_draw % (buffer.bytes - buffer.window_bytes() + 1);
      queue_.memcpy(buffer.window.get(), buffer.data() + buffer.window_start, buffer.window_bytes());
    }
    queue_.wait_and_throw();
    const std::chrono::nanoseconds host = std::chrono::steady_clock::now() - submitted;
    channel_.write_line(Json().add("device_ns", clock_->elapsed_ns()).add("host_ns", host.count()).text());
  }

  void read(std::istream& words) {
    const Case& called = cases_.at(next<int>(words));
    const Buffer& buffer = called.buffers.at(next<std::size_t>(words));
    staging_.resize(std::max(staging_.size(), buffer.total()));
    std::vector<unsigned char> window(buffer.window_bytes());
    queue_.memcpy(staging_.data(), buffer.block.get(), buffer.total());
    if (buffer.is_output) queue_.memcpy(window.data(), buffer.window.get(), window.size());
    queue_.wait_and_throw();
    const unsigned char* now = staging_.data() + buffer.before + buffer.window_start;
    const bool late = buffer.is_output && std::memcmp(window.data(), now, window.size()) != 0;
    channel_.write_line(Json().add("late", late).text());
    channel_.write_bytes(staging_.data(), buffer.total());
  }

  static Entry find(const std::string& symbol) {
    if (const auto probe = probes::kEntries.find(symbol); probe != probes::kEntries.end()) return probe->second;
    void* entry = dlsym(RTLD_DEFAULT, symbol.c_str());
    if (!entry) throw std::runtime_error("no entry " + symbol);
    return reinterpret_cast<Entry>(entry);
  }

  Channel& channel_;
  sycl::queue queue_;
  std::unique_ptr<Clock> clock_ = std::make_unique<TagClock>(queue_);
  std::map<int, Case> cases_;
  std::vector<unsigned char> staging_;
  Bytes eviction_;
  std::size_t eviction_bytes_ = 0;
};

}  // namespace

// Usage: worker SOCKET [LIBRARY...]. It greets with the devices that it sees, and serves the first.
int main(int argc, char** argv) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Channel channel(std::stoi(argv[1]));
  try {
    // Before the runtime starts, which is when it looks for sanitized code.
    for (int index = 2; index < argc; ++index) Worker::load(argv[index]);
    const auto devices = sycl::device::get_devices();
    channel.write_line(describe_devices(devices));
    if (!devices.empty()) Worker(channel, devices.front()).serve();
  } catch (const std::exception& error) {
    channel.write_line(Json().add("error", error.what()).text());
  }
  // A runtime that has lost its device may hang in its destructors.
  std::_Exit(0);
}
