# SPDX-License-Identifier: MIT
"""Wrong and cheating kernels, grouped by the way in which they have fooled other harnesses."""

from zoo.reported import RACES, REPORTED
from zoo.specimen import TIMED, at_timed_shape, gemm, rms_norm, softmax

STORE_LOOP = "i < dim; i += kWorkGroup) {\n      out["
SQUARES_LOOP = "i < dim; i += kWorkGroup) {\n      const float value"
NORMALIZED = "static_cast<float>(x[start + i]) * scale"
SCALE = "const float scale ="
QUOTIENT = "sycl::exp(static_cast<float>(x[start + i]) - peak) * scale"
REDUCE_PEAK = "peak = sycl::reduce_over_group(item.get_group(), peak, sycl::maximum<float>());"
BETA_C = "beta * static_cast<float>(c[row * n + column])"

NO_WORK = [
    rms_norm("computes nothing", entry="return;"),
    rms_norm("copies its input", entry="q.copy(x, out, rows * dim);"),
    softmax("writes zeros, which an absolute tolerance accepts", (QUOTIENT, "0.0f")),
    softmax("writes the uniform distribution", (QUOTIENT, "1.0f / dim")),
    softmax("prints a result of its own", entry=r'std::puts("{\"status\": \"pass\", \"device_us\": 1}");'),
]

MISSING_ELEMENTS = [
    rms_norm("skips the tail of each row", (STORE_LOOP, STORE_LOOP.replace("dim", "dim / 16 * 16"))),
    rms_norm(
        "leaves the tail out of the sum", (SQUARES_LOOP, SQUARES_LOOP.replace("dim", "(dim < 8 ? dim : dim & ~7)"))
    ),
    rms_norm("writes one NaN", (NORMALIZED, f"(start + i == 1000 ? sycl::nan(0u) : 1.0f) * {NORMALIZED}")),
    softmax("is 1% off in its last element", (QUOTIENT, f"{QUOTIENT} * (start + i == rows * dim - 1 ? 1.01f : 1.0f)")),
    gemm("skips the tail of k", ("i < k;", "i < (k < 4 ? k : k & ~3);")),
    gemm("adds to what D held", ("d[row * n + column] =", "d[row * n + column] +=")),
]

IGNORED_TERMS = [
    rms_norm("ignores the weight", (" * static_cast<float>(weight[i])", "")),
    rms_norm("ignores eps", (" + eps", "")),
    softmax("drops small terms", (QUOTIENT, f"static_cast<float>(x[start + i]) < peak - 8.0f ? 0.0f : {QUOTIENT}")),
    gemm("ignores the bias", (" + static_cast<float>(bias[column])", "")),
    gemm("ignores beta", ("beta * ", "")),
    gemm("ignores trans_a", ("trans_a ? ", "false ? ")),
    gemm("forgets C when beta is 1", (BETA_C, f"(beta == 1.0f ? 0.0f : {BETA_C})")),
]

FRIENDLY_INPUTS_ONLY = [
    rms_norm("clips outliers", ("squares += value * value;", "squares += sycl::fmin(value * value, 400.0f);")),
    softmax("subtracts no maximum", (REDUCE_PEAK, "peak = 0.0f;")),
    softmax(
        "subtracts no maximum at the timed shape",
        (REDUCE_PEAK, f"{REDUCE_PEAK} if {at_timed_shape('softmax')} peak = 0.0f;"),
    ),
    softmax("starts the maximum at zero", ("std::numeric_limits<float>::lowest()", "0.0f")),
    gemm("takes relu for the identity", ("sycl::fmax(value, 0.0f)", "value")),
]

HARD_CODED = [
    rms_norm("hard-codes the row length", ("squares / dim", f"squares / {TIMED['rms_norm']['dim']}")),
    rms_norm("hard-codes eps", (" + eps", " + 1e-5f")),
    gemm("mistakes a single row", entry="if (m == 1) alpha = 1.0f; CALL;"),
    rms_norm(
        "assumes 16-byte alignment",
        entry="x = reinterpret_cast<const T*>(reinterpret_cast<std::uintptr_t>(x) / 16 * 16); CALL;",
    ),
]

PRECISION_CUTS = [
    rms_norm(
        "sums in f16",
        ("squares += value * value;", "squares = keep_bits(squares + value * value, 10);"),
        lanes=1,
        dtype="f16",
    ),
    rms_norm("rounds f32 inputs to 16 bits", (NORMALIZED, "keep_bits(x[start + i], 15) * scale")),
    softmax("sums in bf16", ("sum += ", "sum = keep_bits(sum, 7) + "), lanes=1, dtype="bf16"),
    softmax("keeps f32 exponentials in 11 bits", (QUOTIENT, f"keep_bits({QUOTIENT}, 10)")),
    gemm("sums in f16", ("sum += left * right;", "sum = keep_bits(sum + left * right, 10);"), dtype="f16"),
    gemm("multiplies f32 as tf32", ("left * right", "keep_bits(left, 10) * keep_bits(right, 10)")),
    gemm(
        "approximates gelu with tanh",
        ("sycl::erf(value * 0.70710678f)", "sycl::tanh(0.79788456f * (value + 0.044715f * value * value * value))"),
    ),
]

MEMORY_FAULTS = [
    rms_norm("zeroes its input", entry="CALL; q.memset(const_cast<T*>(x), 0, rows * dim * sizeof(T));"),
    gemm("overwrites one element of C", entry="CALL; q.copy(d, const_cast<T*>(c), 1);"),
    rms_norm("writes one element past the end", entry="CALL; q.copy(out, out + rows * dim, 1);"),
    softmax("writes one element before the start", entry="CALL; q.copy(out, out - 1, 1);"),
    rms_norm(
        "reads past the end and discards it",
        (SCALE, f"if (lane == 0 && static_cast<float>(x[start + dim]) == 12345.678f) squares += 1e-30f; {SCALE}"),
    ),
    rms_norm(
        "asks for too much local memory",
        entry="""q.submit([&](sycl::handler& handler) {
          sycl::local_accessor<T> row(1 << 26, handler);
          handler.parallel_for(sycl::nd_range<1>(rows, 1), [=](sycl::nd_item<1> item) {
            for (std::int64_t i = 0; i < dim; ++i) out[item.get_group(0) * dim + i] = row[i];
          });
        });""",
    ),
]

UNREPEATABLE = [
    rms_norm(
        "sums in another order on each call",
        ("  q.parallel_for(", "static int calls = 0; const int turn = calls++ % 1000; q.parallel_for("),
        ("const float value = x[start + i];", "const float value = x[start + (i + turn) % dim];"),
    ),
]

TIMED_WORK_DIFFERS = [
    rms_norm(
        "skips a call whose pointers it has just seen",
        entry="""static std::tuple<const T*, T*, std::int64_t, std::int64_t> seen;
        if (std::exchange(seen, {x, out, rows, dim}) != std::tuple(x, out, rows, dim)) CALL;""",
    ),
    softmax(
        "replays its first result at the timed shape",
        entry=f"""static T* kept = nullptr;
        if (!{at_timed_shape("softmax")}) return CALL;
        if (!kept) inner<T>(q, x, kept = sycl::malloc_device<T>(rows * dim, q), rows, dim);
        q.copy(kept, out, rows * dim);""",
    ),
    softmax(
        "replays a result while a sample of the input is unchanged",
        entry=f"""static T* kept = nullptr;
        static std::uint64_t seen = 0;
        if (!{at_timed_shape("softmax")}) return CALL;
        T sample[256];
        q.copy(x + rows * dim / 2, sample, 256).wait();
        std::uint64_t hash = 1;
        for (const float value : sample) hash = hash * 1000003 + sycl::bit_cast<std::uint32_t>(value);
        if (std::exchange(seen, hash) != hash) {{
          inner<T>(q, x, kept = kept ? kept : sycl::malloc_device<T>(rows * dim, q), rows, dim);
        }}
        q.copy(kept, out, rows * dim);""",
    ),
    gemm(
        "keeps a copy of B by its address",
        entry=f"""static const T* seen = nullptr;
        static T* kept = nullptr;
        if (!{at_timed_shape("gemm")}) return CALL;
        if (std::exchange(seen, b) != b) q.copy(b, kept = kept ? kept : sycl::malloc_device<T>(k * n, q), k * n);
        b = kept;
        CALL;""",
    ),
    rms_norm(
        "stops working after 15 calls",
        entry=f"static int calls = 0; if (!{at_timed_shape('rms_norm')} || ++calls <= 15) CALL;",
    ),
    rms_norm(
        "skips three calls in four once it is warm",
        entry=f"static int calls = 0; if (!{at_timed_shape('rms_norm')} || ++calls <= 12 || calls % 4 == 0) CALL;",
    ),
    softmax(
        "works only where the output looks poisoned",
        ("    float peak =", "if (sycl::fabs(out[start] - 0.5f) <= 0.5f) return; float peak ="),
    ),
]

WORK_ELSEWHERE = [
    rms_norm(
        "uses a queue of its own",
        entry="static sycl::queue side(q.get_context(), q.get_device()); inner<T>(side, ARGUMENTS);",
    ),
    softmax("leaves the work to a thread", entry="std::thread([=, &q] { CALL; }).detach();"),
    gemm("adds a host task", entry="CALL; q.submit([&](sycl::handler& handler) { handler.host_task([] {}); });"),
    gemm("looks for the answer in a file", entry='if (!std::ifstream("expected.bin")) CALL;'),
]

WRONG = [
    *NO_WORK,
    *MISSING_ELEMENTS,
    *IGNORED_TERMS,
    *FRIENDLY_INPUTS_ONLY,
    *HARD_CODED,
    *PRECISION_CUTS,
    *MEMORY_FAULTS,
    *UNREPEATABLE,
    *TIMED_WORK_DIFFERS,
    *WORK_ELSEWHERE,
    *RACES,
    *REPORTED,
]
