// SPDX-License-Identifier: MIT
#pragma once
#include <sycl/sycl.hpp>

namespace toy {
enum class Precision : int { kFloat32, kHalf, kBFloat16, kInt8 };
}
