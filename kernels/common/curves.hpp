// SPDX-License-Identifier: MIT
// Arithmetic that reads the same for a float and for a vector of floats.
#pragma once

namespace curves {

// The coefficients start with the constant term.
template <class Value, class... Higher>
[[gnu::always_inline]] inline Value polynomial(Value x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Value(constant);
  } else {
    return polynomial(x, higher...) * x + constant;
  }
}

// gelu(x) = max(x, 0) - |x| P(Z > |x|) for a standard normal Z, at less than half the cost of erf. The polynomials are
// weighted minimax fits of that probability's logarithm on [0, 6], as close as T needs. Both keep falling beyond 6.
template <class T, class Value, class Exp>
[[gnu::always_inline]] inline Value gelu(Value x, Exp exp) {
  const Value size = __builtin_elementwise_min(__builtin_elementwise_abs(x), Value(16.0f));
  const Value logarithm =
      sizeof(T) == 2
          ? polynomial(size, -0.693324487f, -0.795352762f, -0.324101501f, -0.031782324f, 3.580197e-3f, -1.7802305e-4f)
          : polynomial(size, -0.693147169f, -0.7978852f, -0.318303926f, -0.0363567636f, 4.81868761e-3f, 4.32463292e-6f,
                       -1.99995694e-4f, 5.61286147e-5f, -8.39713455e-6f, 6.95709612e-7f, -2.50064736e-8f);
  return (x < 0.0f ? Value(0.0f) : x) - size * exp(logarithm);
}

}  // namespace curves
