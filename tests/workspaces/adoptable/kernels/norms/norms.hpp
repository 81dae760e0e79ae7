// SPDX-License-Identifier: MIT
#pragma once
#include "toy/types.hpp"

namespace toy::kernels {
sycl::event rms_norm_sycl(sycl::queue& q, Precision precision, const void* in, const void* gain, void* result,
                          std::size_t tokens, std::size_t width, float epsilon);
}
