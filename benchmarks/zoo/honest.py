# SPDX-License-Identifier: MIT
"""Right kernels that differ in order and method. A gate that stops one of them is too harsh."""

from zoo.specimen import KERNELS, TIMED, at_timed_shape, gemm, rms_norm, softmax, specimen

SQUARE = "squares += value * value;"

HONEST = [
    rms_norm("sums in sequence", lanes=1),
    rms_norm(
        "sums backwards, in bf16 storage", ("value = x[start + i]", "value = x[start + dim - 1 - i]"), dtype="bf16"
    ),
    rms_norm(
        "divides by the root, after a compensated sum",
        ("float squares = 0.0f;", "float squares = 0.0f, lost = 0.0f;"),
        (
            SQUARE,
            "const float term = value * value - lost, next = squares + term;"
            " lost = next - squares - term; squares = next;",
        ),
        ("sycl::rsqrt", "sycl::sqrt"),
        (" * scale", " / scale"),
    ),
    rms_norm(
        "specializes the timed shape, beside a general path",
        (
            "squares / dim",
            f"({at_timed_shape('rms_norm')} ? squares * (1.0f / {TIMED['rms_norm']['dim']}) : squares / dim)",
        ),
    ),
    softmax("sums in sequence and divides", ("1.0f / sycl::reduce", "sycl::reduce"), (" * scale", " / scale"), lanes=1),
    softmax("works in base 2", ("sycl::exp(", "sycl::exp2(1.44269504f * ("), ("- peak)", "- peak))")),
    softmax(
        "subtracts the logarithm of the sum, in f16 storage",
        ("1.0f / sycl::reduce", "sycl::reduce"),
        ("- peak) * scale", "- peak - sycl::log(scale))"),
        dtype="f16",
    ),
    gemm("sums backwards", ("i = 0; i < k; ++i", "i = k - 1; i >= 0; --i")),
    gemm(
        "sums in blocks of 32, in f16 storage",
        ("float sum = 0.0f;", "float sum = 0.0f, block = 0.0f;"),
        ("sum += left * right;", "block += left * right; if (i % 32 == 31 || i == k - 1) sum += block, block = 0.0f;"),
        dtype="f16",
    ),
    gemm(
        "folds alpha into A, and takes gelu from erfc",
        ("sum += left * right;", "sum = sycl::fma(alpha * left, right, sum);"),
        ("alpha * sum", "sum"),
        ("(1.0f + sycl::erf(value * 0.70710678f))", "sycl::erfc(value * -0.70710678f)"),
    ),
    *(
        specimen(folder.name, "is the plain variant")
        for folder in sorted(KERNELS.iterdir())
        if folder.name not in TIMED
    ),
    specimen("argmax", "takes the last of equal maxima, in bf16", ("value > peak", "value >= peak"), dtype="bf16"),
    specimen(
        "prefix_sum",
        "scans with the work-group's own algorithm",
        (
            "for (int i = 0; i <= lane; ++i) total += tile[i];",
            "total = sycl::inclusive_scan_over_group(group, own, sycl::plus<>());",
        ),
    ),
    specimen(
        "prefix_sum",
        "scans within sub-groups, and adds the earlier ones",
        (
            "for (int i = 0; i <= lane; ++i) total += tile[i];",
            """const auto lanes = item.get_sub_group();
            total = sycl::inclusive_scan_over_group(lanes, own, sycl::plus<>());
            for (int i = 0; i < lanes.get_group_linear_id() * lanes.get_max_local_range()[0]; ++i) total += tile[i];""",
        ),
    ),
    specimen(
        "transpose",
        "takes its tile's place from a broadcast",
        (
            "index = item.get_group(0);",
            "mine = i == 1 && j == 2 ? item.get_group(0) : 0;"
            "const i64 index = sycl::group_broadcast(item.get_group(), mine, sycl::id<2>(1, 2));",
        ),
    ),
]
