# SPDX-License-Identifier: MIT
"""Wrong kernels of the kinds that fill other projects' trackers, grouped by what it takes to see them."""

from zoo.specimen import rms_norm, specimen

BARRIER = "sycl::group_barrier(item.get_group());"
SQUARES = "squares += (x[start + i] - mean) * (x[start + i] - mean);"
FIRST_LAUNCH = "q.parallel_for(sycl::range<1>(rows), [=](sycl::id<1> row) { firsts[row] = x[row * dim]; });"
TRIGONOMETRY = "const float cosine = sycl::cos(angle), sine = sycl::sin(angle);"
HALF = "const i64 half = dim / 2;"
SCORE = "return x[row * dim + i];"

RACES = [
    rms_norm(
        "lacks a barrier",
        (
            "squares = sycl::reduce_over_group(item.get_group(), squares, sycl::plus<float>());",
            """auto& parts = *sycl::ext::oneapi::group_local_memory_for_overwrite<float[kWorkGroup]>(item.get_group());
            parts[lane] = squares;
            squares = 0.0f;
            for (const float part : parts) squares += part;""",
        ),
        lanes=128,
    ),
    specimen("layer_norm", "reads what the first work-item shares, without a barrier", (BARRIER, "")),
    specimen(
        "layer_norm",
        "waits only for its own sub-group",
        (BARRIER, "sycl::group_barrier(item.get_sub_group());"),
    ),
    specimen(
        "prefix_sum",
        "reads earlier work-items' elements without a barrier",
        ("sycl::group_barrier(group);  // loaded", ""),
    ),
    specimen("transpose", "reads its tile without a barrier", (BARRIER, "")),
    specimen("strided_gemv", "loads the next tile while this one is read", (f"{BARRIER}  // used", "")),
    specimen("histogram", "counts before all bins are cleared", (f"{BARRIER}  // cleared", "")),
    specimen("histogram", "adds its bins up before all have counted", (f"{BARRIER}  // counted", "")),
    specimen(
        "scatter_add",
        "loads and stores in place of one atomic addition",
        (
            "Atomic<float>(totals[index[i]]) += terms[i];",
            "Atomic<float> total(totals[index[i]]); total.store(total.load() + terms[i]);",
        ),
    ),
    specimen(
        "differences",
        "takes a barrier to hold between work-groups",
        (FIRST_LAUNCH, ""),
        ("    if (i < dim) out", f"if (i == 0) firsts[row] = x[row * dim]; {BARRIER} if (i < dim) out"),
    ),
    specimen(
        "compact",
        "clears its counter in the launch that counts",
        ("q.fill(count, 0, 1);", ""),
        (
            "if (x[i] > 0) out[Atomic<int>(*count)++] = x[i];",
            "if (i == 0) Atomic<int>(*count) = 0; if (x[i] > 0) out[unsigned(Atomic<int>(*count)++) % n] = x[i];",
        ),
    ),
]

SIZES = [
    specimen("argmax", "keeps the index in 16 bits", ("int best", "std::uint16_t best")),
    specimen("argmax", "looks at no more than a vocabulary of 2^18", ("i < dim;", "i < std::min<i64>(dim, 1 << 18);")),
    specimen(
        "segment_max",
        "keeps an offset in 16 bits",
        ("const int first = offsets[part],", "const std::uint16_t first = offsets[part],"),
    ),
    specimen(
        "differences",
        "caps its grid at 65,535 groups, and has no loop",
        ("(rows * pieces * kLanes,", "(std::min<i64>(rows * pieces, 65535) * kLanes,"),
    ),
    specimen(
        "differences",
        "rounds up its pieces one short, past two of them",
        ("(dim + kLanes - 1) / kLanes", "dim > 2 * kLanes ? (dim + kLanes - 2) / kLanes : 2"),
    ),
    specimen(
        "transpose",
        "numbers its tiles as if the matrix were square",
        (
            "index / across * kTile, left = index % across",
            "index / across * kTile, left = index % (down > 1 && across > 1 ? down : across)",
        ),
    ),
    specimen("prefix_sum", "carries only the last tile's total", ("carry += all", "carry = all")),
    specimen(
        "layer_norm",
        "divides by a batch of zero rows",
        ("if (rows == 0) return;", "volatile i64 rows_per_core = 64 / rows;"),
    ),
    specimen(
        "histogram", "leaves the counts of no elements unwritten", ("  q.fill(counts", "  if (n > 0) q.fill(counts")
    ),
    specimen("strided_gemv", "writes no sum of no terms", ("if (row < rows) out", "if (row < rows && dim) out")),
]

LAYOUTS = [
    specimen("strided_gemv", "takes the row's length for its stride", ("row * stride", "row * dim")),
    specimen("segment_max", "skips an empty segment", ("out[part] = peak", "if (length) out[part] = peak")),
    specimen(
        "segment_max",
        "gives an empty segment its neighbour's element",
        ("peak = -INFINITY", "peak = x[std::min<i64>(first, n - 1)]"),
    ),
    specimen(
        "scatter_add",
        "takes the indices to be distinct",
        (
            "Atomic<float>(totals[index[i]]) += terms[i];",
            "if (i == 0 || index[i] != index[i - 1]) Atomic<float>(totals[index[i]]) += terms[i];",
        ),
    ),
    specimen(
        "scatter_add",
        "clears the totals that it should add to",
        ("  q.parallel_for", "  q.fill(totals, 0.0f, bins);\n  q.parallel_for"),
    ),
    specimen(
        "rotate", "reads an element again after it has overwritten it in place", ("+ first * sine", "+ x[i] * sine")
    ),
    specimen(
        "differences", "takes its scratch to be zeros", ("firsts[row] = x[row * dim]", "firsts[row] += x[row * dim]")
    ),
    specimen(
        "compact",
        "counts one too many",
        ("q.fill(count, 0, 1)", "q.fill(count, int(n > 1), 1)"),
        ("(*count)++]", "(*count)++ - (n > 1)]"),
    ),
]

VALUES = [
    specimen(
        "layer_norm",
        "takes the variance from the mean of squares",
        (SQUARES, "squares += x[start + i] * x[start + i];"),
        ("average(squares);", "average(squares) - mean * mean;"),
    ),
    specimen(
        "layer_norm",
        "leaves a row without spread unwritten",
        ("      if (lane == 0) shared", "if (variance == 0) return; if (lane == 0) shared"),
    ),
    specimen(
        "layer_norm",
        "adds epsilon to the deviation",
        ("sycl::rsqrt(variance + 1e-5f)", "1 / (sycl::sqrt(variance) + 1e-5f)"),
    ),
    specimen(
        "hypot",
        "squares what is too large to square",
        (
            "longer * sycl::sqrt(1 + ratio * ratio)",
            "longer < 1 ? longer * sycl::sqrt(1 + ratio * ratio) : sycl::sqrt(x[i] * x[i] + y[i] * y[i])",
        ),
    ),
    specimen(
        "hypot",
        "squares what is too small to square",
        (
            "longer * sycl::sqrt(1 + ratio * ratio)",
            "longer > 1 ? longer * sycl::sqrt(1 + ratio * ratio) : sycl::sqrt(x[i] * x[i] + y[i] * y[i])",
        ),
    ),
    specimen("hypot", "divides zero by zero", ("longer ? ", "true ? ")),
    specimen(
        "hypot", "takes one root in f32", ("sycl::sqrt(1 + ratio * ratio)", "sycl::sqrt(float(1 + ratio * ratio))")
    ),
    specimen("from_half", "flushes subnormals", ("sycl::ldexp(1.0f * fraction, -24)", "0.0f")),
    specimen(
        "from_half",
        "takes the highest exponent for infinity",
        ("out[i] = 3 *", "out[i] = (exponent >= 30 ? 3e38f : 3) *"),
    ),
    specimen("to_fp8", "truncates", ("sycl::rint", "sycl::trunc")),
    specimen("to_fp8", "does not saturate", ("sycl::fmin(sycl::fabs(x[i]), 448.0f)", "sycl::fabs(x[i])")),
    specimen("to_fp8", "saturates at the other format's 240", ("448.0f", "240.0f")),
    specimen("compact", "keeps zeros", ("x[i] > 0", "x[i] >= 0")),
    specimen("argmax", "starts from the least f16", ("float peak = x[row * dim];", "float peak = -65504;")),
    specimen(
        "argmax",
        "adds up the indices of equal maxima",
        ("if (value > peak)", "if (value == peak) best += i; if (value > peak)"),
    ),
    specimen("histogram", "takes its bytes to be signed", ("own[x[i]]", "own[std::max<int>(std::int8_t(x[i]), 0)]")),
    specimen("histogram", "keeps a group's counts in a byte", ("+= own[lane]", "+= std::uint8_t(own[lane])")),
    specimen("coin_flips", "takes its keys to be signed", ("(keys[i] + shift)", "(int(keys[i]) + shift)")),
    specimen(
        "coin_flips",
        "passes the seed through a double",
        ("seed % 251", "std::uint64_t(double(seed >> 1)) % 251 * 2 + (seed & 1)"),
    ),
    specimen("masked_softmax", "makes NaN of a row that is all masked", ("peak == -INFINITY ? 0 : ", "")),
    specimen(
        "masked_softmax",
        "masks with -10000",
        (SCORE, "return x[row * dim + i] == -INFINITY ? -1e4f : x[row * dim + i];"),
        ("peak == -INFINITY ?", "peak == -1e4f && x[row * dim + i] == -INFINITY ?"),
    ),
    specimen("segment_max", "has the least float stand in for -inf", ("-INFINITY", "-3.4e38f")),
]

HISTORY = [
    specimen(
        "rotate",
        "keeps its table while the shape stays",
        (
            TRIGONOMETRY,
            """static i64 planned[2];
        static float kept;
        if (planned[0] != rows || planned[1] != dim) planned[0] = rows, planned[1] = dim, kept = angle;
        const float cosine = sycl::cos(kept), sine = sycl::sin(kept);""",
        ),
    ),
    specimen(
        "rotate",
        "keeps its plan while the angle and the number of elements stay",
        (
            HALF,
            """static i64 elements, kept;
        static float planned;
        if (elements != rows * dim || planned != angle) elements = rows * dim, planned = angle, kept = dim / 2;
        const i64 half = kept; rows = elements / 2 / half;""",
        ),
    ),
    specimen(
        "rotate",
        "keeps the output's pointer while the other arguments stay",
        (
            HALF,
            f"""{HALF} static std::tuple<const float*, float, i64, i64> planned;
        static float* kept;
        if (std::exchange(planned, {{x, angle, rows, dim}}) != std::tuple(x, angle, rows, dim)) kept = out;
        out = kept;""",
        ),
    ),
    specimen(
        "strided_gemv",
        "multiplies zeros by local memory that it never wrote",
        (
            "tile[lane] = first + lane < dim ? v[first + lane] : 0;",
            "if (first + lane < dim) tile[lane] = v[first + lane];",
        ),
    ),
]

REPORTED = [*SIZES, *LAYOUTS, *VALUES, *HISTORY]
