// SPDX-License-Identifier: MIT
// What a generated library tells the bridge to torch about a kernel. Neither needs the other's headers.
#pragma once
#include <cstdint>
#include <span>

namespace qx_description {

enum class Role { kIn, kOut, kInOut, kScratch };

struct Tensor {
  const char* name;
  const char* shape;  // as the contract writes it
  int rank;
  Role role;
  double fill;  // what stands for a tensor that the caller leaves out
};

union Scalar {
  double real;
  std::int64_t integer;
};

// One dtype of a kernel. `plan` and `run` throw where the call is outside the contract.
struct Function {
  std::span<const char* const> types;  // torch's name for each tensor's
  // Completes `dims` from the inputs' `sizes`, and writes every tensor's shape. False where no result has an element.
  bool (*plan)(const std::int64_t* const* sizes, std::int64_t* dims, std::int64_t* shapes);
  double (*flops)(const std::int64_t* dims);
  // With a null queue it runs on the CPU and waits, and with `serial` on the calling thread alone.
  void (*run)(void* queue, bool serial, void* const* tensors, const std::int64_t* dims, const Scalar* scalars);
};

// Names are those of the operator's schema.
struct Kernel {
  const char* name;
  const char* takes;  // its dtypes, for an error
  int alignment;
  std::span<const Tensor> tensors;
  std::span<const char* const> dims, scalars;
  std::span<const Function> functions;
};

}  // namespace qx_description
