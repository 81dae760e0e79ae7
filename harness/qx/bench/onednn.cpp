// SPDX-License-Identifier: MIT
// The oneDNN operations that a reference's ONEDNN may call. Each makes its primitive once per set of arguments.
#include <cstdint>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_sycl.hpp>
#include <sycl/sycl.hpp>
#include <tuple>
#include <unordered_map>

using Size = std::int64_t;
using Layout = dnnl::memory::desc;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

template <class T>
constexpr auto kType = std::is_same_v<T, float>        ? dnnl::memory::data_type::f32
                       : std::is_same_v<T, sycl::half> ? dnnl::memory::data_type::f16
                                                       : dnnl::memory::data_type::bf16;

template <class T>
Layout matrix(Size rows, Size columns, bool transposed = false) {
  return {{rows, columns}, kType<T>, transposed ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab};
}

template <class T>
Layout vector(Size size) {
  return {{size}, kType<T>, dnnl::memory::format_tag::a};
}

inline dnnl::stream& stream_of(sycl::queue& q) {
  // A stream does not keep its engine alive.
  static dnnl::engine engine = dnnl::sycl_interop::make_engine(q.get_device(), q.get_context());
  static dnnl::stream stream = dnnl::sycl_interop::make_stream(engine, q);
  return stream;
}

struct Call {
  dnnl::engine engine;
  dnnl::primitive primitive;
  std::unordered_map<int, dnnl::memory> arguments;

  void bind(int role, const Layout& layout, const void* data) {
    const auto kind = dnnl::sycl_interop::memory_kind::usm;
    arguments[role] = dnnl::sycl_interop::make_memory(layout, engine, kind, const_cast<void*>(data));
  }
};

template <class Key, class Make>
void execute(sycl::queue& q, const Key& key, Make make) {
  static std::map<Key, Call> calls;
  Call& call = calls[key];
  if (!call.primitive) {
    call.engine = stream_of(q).get_engine();
    make(call);
  }
  call.primitive.execute(stream_of(q), call.arguments);
}

// Widened once, as a model's weights would be: with any but f32 ones, oneDNN normalizes by its slow reference code.
template <class T>
void bind_widened(sycl::queue& q, Call& call, int role, const T* weights, Size size) {
  call.bind(role, vector<T>(size), weights);
  dnnl::memory wide(vector<float>(size), call.engine);
  dnnl::reorder(call.arguments[role], wide).execute(stream_of(q), call.arguments[role], wide);
  stream_of(q).wait();
  call.arguments[role] = wide;
}

// Without a bias it is RMSNorm.
template <class T>
void layer_norm(sycl::queue& q, const T* x, const T* weight, const T* bias, T* out, Size rows, Size dim, float eps) {
  execute(q, std::tuple(x, weight, bias, out, rows, dim, eps), [&](Call& call) {
    using Flags = dnnl::normalization_flags;
    const Layout data = matrix<T>(rows, dim);
    const Flags flags = Flags::use_scale | (bias ? Flags::use_shift : Flags::rms_norm);
    call.primitive = dnnl::layer_normalization_forward({call.engine, kInference, data, data, eps, flags});
    call.bind(DNNL_ARG_SRC, data, x);
    bind_widened(q, call, DNNL_ARG_SCALE, weight, dim);
    if (bias) bind_widened(q, call, DNNL_ARG_SHIFT, bias, dim);
    call.bind(DNNL_ARG_DST, data, out);
  });
}

template <class T>
void rms_norm(sycl::queue& q, const T* x, const T* weight, T* out, Size rows, Size dim, float eps) {
  layer_norm<T>(q, x, weight, nullptr, out, rows, dim, eps);
}

template <class T>
void softmax(sycl::queue& q, const T* x, T* out, Size rows, Size dim) {
  execute(q, std::tuple(x, out, rows, dim), [&](Call& call) {
    const Layout data = matrix<T>(rows, dim);
    call.primitive = dnnl::softmax_forward({call.engine, kInference, dnnl::algorithm::softmax_accurate, data, data, 1});
    call.bind(DNNL_ARG_SRC, data, x);
    call.bind(DNNL_ARG_DST, data, out);
  });
}

template <class T>
void gelu(sycl::queue& q, const T* x, T* out, Size size) {
  execute(q, std::tuple(x, out, size), [&](Call& call) {
    const Layout data = vector<T>(size);
    call.primitive = dnnl::eltwise_forward({call.engine, kInference, dnnl::algorithm::eltwise_gelu_erf, data, data});
    call.bind(DNNL_ARG_SRC, data, x);
    call.bind(DNNL_ARG_DST, data, out);
  });
}

template <class T>
void binary(sycl::queue& q, dnnl::algorithm operation, const T* a, const T* b, T* out, Size size) {
  execute(q, std::tuple(operation, a, b, out, size), [&](Call& call) {
    const Layout data = vector<T>(size);
    call.primitive = dnnl::binary({call.engine, operation, data, data, data});
    call.bind(DNNL_ARG_SRC_0, data, a);
    call.bind(DNNL_ARG_SRC_1, data, b);
    call.bind(DNNL_ARG_DST, data, out);
  });
}

// oneDNN works in place only on its first source.
template <class T>
void add(sycl::queue& q, const T* a, const T* b, T* out, Size size) {
  binary(q, dnnl::algorithm::binary_add, out == b ? b : a, out == b ? a : b, out, size);
}

// Two primitives: on the CPU, an element-wise one with a binary post-op falls back to oneDNN's slow reference code.
template <class T>
void silu_mul(sycl::queue& q, const T* gate, const T* up, T* out, Size size) {
  execute(q, std::tuple(gate, out, size), [&](Call& call) {
    const Layout data = vector<T>(size);
    call.primitive = dnnl::eltwise_forward({call.engine, kInference, dnnl::algorithm::eltwise_swish, data, data, 1.f});
    call.bind(DNNL_ARG_SRC, data, gate);
    call.bind(DNNL_ARG_DST, data, out);
  });
  binary<T>(q, dnnl::algorithm::binary_mul, out, up, out, size);
}

// One primitive. A post-op cannot scale C, so it computes beta (alpha / beta A B + C).
template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, Size m, Size n, Size k, Size trans_a,
          Size trans_b, Size activation, float alpha, float beta) {
  execute(q, std::tuple(a, b, c, bias, d, m, n, k, trans_a, trans_b, activation, alpha, beta), [&](Call& call) {
    using enum dnnl::algorithm;
    dnnl::post_ops after;
    const auto append_sum = [&](const Layout& layout, const T* data) {
      call.bind(DNNL_ARG_ATTR_MULTIPLE_POST_OP(after.len()) | DNNL_ARG_SRC_1, layout, data);
      after.append_binary(binary_add, layout);
    };
    const Layout left = matrix<T>(m, k, trans_a), right = matrix<T>(k, n, trans_b), result = matrix<T>(m, n);
    after.append_eltwise(eltwise_linear, beta ? alpha / beta : alpha, 0);
    if (beta) {
      append_sum(result, c);
      after.append_eltwise(eltwise_linear, beta, 0);
    }
    append_sum(matrix<T>(1, n), bias);
    if (activation) after.append_eltwise(activation == 1 ? eltwise_relu : eltwise_gelu_erf, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(after);
    call.primitive = dnnl::matmul({call.engine, left, right, result, attributes});
    call.bind(DNNL_ARG_SRC, left, a);
    call.bind(DNNL_ARG_WEIGHTS, right, b);
    call.bind(DNNL_ARG_DST, result, d);
  });
}
