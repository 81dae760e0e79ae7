// SPDX-License-Identifier: MIT
// The operations of a contract's formulas that C++ lacks, with Python's rounding.
#pragma once
#include <algorithm>
#include <cmath>

namespace formula {

inline double floor_div(double a, double b) { return std::floor(a / b); }
inline double ceil_div(double a, double b) { return std::ceil(a / b); }
inline double modulo(double a, double b) { return a - b * floor_div(a, b); }
inline double power(double a, double b) { return std::pow(a, b); }

}  // namespace formula
