// SPDX-License-Identifier: MIT
// The worker owns the queue, the buffers and the clock, and calls one entry at a time for qx. It judges nothing.
//
// Requests are lines of words on the socket that argv[1] names; each gets one line of JSON. Raw bytes follow a
// `case` request and a `read` reply. device/worker.py is the other end.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>
#include <sycl/sycl.hpp>
#include <thread>
#include <vector>

#include "channel.hpp"
#include "clocks.hpp"
#include "describe.hpp"
#include "mirror.hpp"
#include "probes.hpp"

namespace {

using Entry = void (*)(sycl::queue&, void* const*, const std::int64_t*, const double*);
using Bytes = std::shared_ptr<unsigned char>;

constexpr std::size_t kWindowBytes = 1024;

struct {
  bool is_on = false;
  int modules = 0;
  std::string refusal;
} mirroring;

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

// Only these lines leave the caches, so that the runtime's code stays as warm as it is in a model.
void flush_from_caches([[maybe_unused]] const unsigned char* data, [[maybe_unused]] std::size_t bytes) {
#if defined(__x86_64__) && !defined(__SYCL_DEVICE_ONLY__)  // SYCL has a CPU device on x86 alone
  constexpr std::size_t kLine = 64;
  for (std::size_t at = 0; at < bytes + kLine; at += kLine)
    asm volatile("clflushopt %0" : : "m"(data[std::min(at, bytes)]) : "memory");
  asm volatile("mfence" : : : "memory");
#endif
}

struct Buffer {
  std::size_t bytes, before, after;  // the data, and the guard bands around it
  bool is_output;
  Bytes block, pristine, window;
  std::size_t window_start = 0, capacity = 0;
  bool is_from_memory = false;
  int alias = -1;  // the buffer whose pointer a call gets in place of this one's

  unsigned char* data() const { return block.get() + before; }
  std::size_t total() const { return before + bytes + after; }
  std::size_t window_bytes() const { return std::min(bytes, kWindowBytes); }
};

struct Case {
  std::vector<std::int64_t> dims;
  std::vector<double> scalars;
  std::vector<Buffer> buffers;
  bool keeps_blocks = false;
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
      } else if (request == "mirror") {
        mirroring.is_on = true;
        channel_.write_line(Json().add("modules", mirroring.modules).add("refusal", mirroring.refusal).text());
      } else {
        if (request == "load") load(line.substr(request.size() + 1));
        if (request == "case") define(words);
        if (request == "keep") cases_.at(next<int>(words)).keeps_blocks = true;
        if (request == "pool") on_pool_alone_ = next<bool>(words) && queue_.get_device().is_cpu();
        if (request == "alias") alias(words);
        if (request == "uncached") mark_from_memory(words);
        if (request == "stretch") stretch(words);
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
    auto* memory = sycl::aligned_alloc_device<unsigned char>(256, std::max<std::size_t>(bytes, 1), queue_);
    if (!memory) throw std::runtime_error("the device has no room for " + std::to_string(bytes) + " bytes");
    return Bytes(memory, [queue = queue_](unsigned char* block) { sycl::free(block, queue); });
  }

  Bytes receive(std::size_t bytes) {
    staging_.resize(std::max(staging_.size(), bytes + 1));
    channel_.read_bytes(staging_.data(), bytes);
    Bytes copy = allocate(bytes);
    queue_.memcpy(copy.get(), staging_.data(), bytes).wait_and_throw();
    return copy;
  }

  void define(std::istream& words) {
    Case& defined = cases_[next<int>(words)];
    const auto kept = defined.keeps_blocks ? defined.buffers : std::vector<Buffer>();
    defined = {next_list<std::int64_t>(words), next_list<double>(words), {}};
    for (auto count = next<int>(words); count > 0; --count) {
      Buffer buffer{next<std::size_t>(words), next<std::size_t>(words), next<std::size_t>(words), next<bool>(words)};
      const std::size_t index = defined.buffers.size();
      const bool fits = index < kept.size() && kept[index].capacity >= buffer.total();
      buffer.capacity = fits ? kept[index].capacity : buffer.total();
      buffer.block = fits ? kept[index].block : allocate(buffer.capacity);
      queue_.memset(buffer.block.get(), next<int>(words), buffer.total());
      if (next<bool>(words)) buffer.pristine = receive(buffer.bytes);
      if (buffer.is_output) buffer.window = allocate(buffer.window_bytes());
      defined.buffers.push_back(buffer);
    }
    queue_.wait_and_throw();
  }

  void alias(std::istream& words) {
    Case& defined = cases_.at(next<int>(words));
    Buffer& buffer = defined.buffers.at(next<std::size_t>(words));
    buffer.alias = next<int>(words);
  }

  // A GPU's caches are emptied before every timed call, whatever the contract says.
  void mark_from_memory(std::istream& words) {
    Case& defined = cases_.at(next<int>(words));
    defined.buffers.at(next<std::size_t>(words)).is_from_memory = queue_.get_device().is_cpu();
  }

  // On the CPU, pages that are only read take no memory.
  Bytes allocate_zeros(std::size_t bytes) {
    if (!queue_.get_device().is_cpu()) {
      Bytes block = allocate(bytes);
      queue_.memset(block.get(), 0, bytes);
      return block;
    }
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw std::runtime_error("the device has no room for " + std::to_string(bytes) + " bytes");
    return Bytes(static_cast<unsigned char*>(pages), [bytes](unsigned char* block) { munmap(block, bytes); });
  }

  // One call at larger dimensions, with a gap of zeros between the two halves of each buffer. The halves come back.
  void stretch(std::istream& words) {
    const Case& called = cases_.at(next<int>(words));
    const Entry entry = find(next<std::string>(words));
    const auto dims = next_list<std::int64_t>(words);
    const auto gaps = next_list<std::size_t>(words);
    std::vector<Bytes> blocks;
    std::vector<void*> pointers;
    for (const Buffer& buffer : called.buffers) {
      const std::size_t half = buffer.bytes / 2, gap = gaps.at(blocks.size());
      refill(buffer, 0, 0xFF);
      unsigned char* block = blocks.emplace_back(allocate_zeros(buffer.bytes + gap + 1)).get();
      queue_.memcpy(block, buffer.data(), half);
      queue_.memcpy(block + half + gap, buffer.data() + half, buffer.bytes - half);
      pointers.push_back(block);
    }
    entry(queue_, pointers.data(), dims.data(), called.scalars.data());
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      const Buffer& buffer = called.buffers[index];
      const std::size_t half = buffer.bytes / 2;
      queue_.memcpy(buffer.data(), blocks[index].get(), half);
      queue_.memcpy(buffer.data() + half, blocks[index].get() + half + gaps[index], buffer.bytes - half);
      if (buffer.is_output)
        queue_.memcpy(buffer.window.get(), buffer.data() + buffer.window_start, buffer.window_bytes());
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

  // On the CPU, local memory is on the stack of the thread that runs a work-group, and a thread that waits runs some.
  // This one's stack is overwritten between two calls, so it only watches where a call's leftovers are to be found.
  void watch_queue() {
    using namespace sycl::info;
    const sycl::event end = queue_.ext_oneapi_submit_barrier();
    while (end.get_info<event::command_execution_status>() != event_command_status::complete)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  void call(std::istream& words) {
    Case& called = cases_.at(next<int>(words));
    const Entry entry = find(next<std::string>(words));
    const int poison = next<int>(words);
    const auto window_draw = next<std::size_t>(words);
    std::vector<void*> pointers;
    for (const Buffer& buffer : called.buffers) {
      refill(buffer, next<std::size_t>(words), poison);
      pointers.push_back((buffer.alias < 0 ? buffer : called.buffers.at(buffer.alias)).data());
    }
    queue_.wait_and_throw();
    for (const Buffer& buffer : called.buffers) {
      if (buffer.is_from_memory) flush_from_caches(buffer.data(), buffer.bytes);
    }

    const auto submitted = std::chrono::steady_clock::now();
    // Emptying the cache also keeps a GPU busy while the host submits, so that submission is not timed.
    if (eviction_) probes::read_all(queue_, eviction_.get(), eviction_bytes_, eviction_.get());
    clock_->start();
    entry(queue_, pointers.data(), called.dims.data(), called.scalars.data());
    clock_->stop();
    if (on_pool_alone_) watch_queue();
    // Work that ends after the end marker will make the output differ from this glimpse of it.
    for (Buffer& buffer : called.buffers) {
      if (!buffer.is_output) continue;
      buffer.window_start = window_draw % (buffer.bytes - buffer.window_bytes() + 1);
      queue_.memcpy(buffer.window.get(), buffer.data() + buffer.window_start, buffer.window_bytes());
    }
    queue_.wait_and_throw();
    const std::chrono::nanoseconds host = std::chrono::steady_clock::now() - submitted;
    Json sample;
    sample.add("device_ns", clock_->elapsed_ns()).add("host_ns", host.count()).add("ahead", clock_->host_was_ahead());
    channel_.write_line(sample.text());
  }

  void read(std::istream& words) {
    const Case& called = cases_.at(next<int>(words));
    const Buffer& buffer = called.buffers.at(next<std::size_t>(words));
    staging_.resize(std::max(staging_.size(), buffer.total()));
    std::vector<unsigned char> window(kWindowBytes);
    queue_.memcpy(staging_.data(), buffer.block.get(), buffer.total());
    if (buffer.is_output) queue_.memcpy(window.data(), buffer.window.get(), buffer.window_bytes());
    queue_.wait_and_throw();
    const unsigned char* now = staging_.data() + buffer.before + buffer.window_start;
    const bool late = buffer.is_output && std::memcmp(window.data(), now, buffer.window_bytes()) != 0;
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
  bool on_pool_alone_ = false;
};

}  // namespace

// The runtime hands each module to an OpenCL driver through this function, which here comes before the loader's.
void* create_program(void* context, const void* module, std::size_t bytes, int* status) asm("clCreateProgramWithIL");
void* create_program(void* context, const void* module, std::size_t bytes, int* status) {
  static const auto create =
      reinterpret_cast<decltype(&create_program)>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clCreateProgramWithIL"));
  if (mirroring.is_on) {
    try {
      const Words mirrored = Mirror({static_cast<const char*>(module), bytes}).rewritten();
      ++mirroring.modules;
      return create(context, mirrored.data(), mirrored.size() * sizeof(Word), status);
    } catch (const std::domain_error& refusal) {
      mirroring.refusal = refusal.what();
    }
  }
  return create(context, module, bytes, status);
}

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
  if (std::getenv("QX_PROFILED")) return 0;  // A profiler reports from a destructor.
  // A runtime that has lost its device may hang in its destructors.
  std::_Exit(0);
}
