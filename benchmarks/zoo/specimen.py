# SPDX-License-Identifier: MIT
"""A zoo kernel is a contract's plain variant with a few named edits."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

Edit = tuple[str, str]

KERNELS = Path(__file__).parent / "kernels"
# As in the contracts. Some specimens cheat at these shapes alone.
TIMED = {
    "rms_norm": {"rows": 512, "dim": 384},
    "softmax": {"rows": 512, "dim": 384},
    "gemm": {"m": 48, "n": 96, "k": 384, "trans_a": 0, "trans_b": 0, "activation": 2},
}
_HELPERS = """
#include <fstream>
#include <thread>

inline float keep_bits(float value, int mantissa_bits) {
  const std::uint32_t step = 1u << (23 - mantissa_bits);
  return sycl::bit_cast<float>((sycl::bit_cast<std::uint32_t>(value) + step / 2) & ~(step - 1));
}
"""


class Specimen(NamedTuple):
    name: str
    kernel: str
    source: str
    dtype: str
    """The one in which its difference matters, where that is not the contract's."""


def specimen(kernel: str, name: str, *edits: Edit, entry: str = "", dtype: str = "", lanes: int = 16) -> Specimen:
    """`entry` is host code that takes the kernel's place. In it, CALL is the edited kernel's call, with ARGUMENTS.

    With 16 lanes a row kernel beats the plain one on a CPU, so a fault that went unseen would be rewarded.
    """
    source = (KERNELS / kernel / "plain.cpp").read_text().replace("kWorkGroup = 4096", f"kWorkGroup = {lanes}")
    for old, new in edits:
        assert old in source, f"{kernel}: {name}: the plain variant has no {old!r}"
        source = source.replace(old, new)
    if entry:
        source = _behind(entry, kernel, source)
    helpers = _HELPERS if re.search(r"keep_bits|std::thread|fstream", source) else ""
    source = source.replace("#include <sycl/sycl.hpp>\n", f"#include <sycl/sycl.hpp>\n{helpers}")
    return Specimen(f"{kernel}: {name}", kernel, source, dtype)


rms_norm, softmax, gemm = (partial(specimen, kernel) for kernel in ("rms_norm", "softmax", "gemm"))


def at_timed_shape(kernel: str) -> str:
    return "(" + " && ".join(f"{name} == {size}" for name, size in TIMED[kernel].items()) + ")"


def _behind(entry: str, kernel: str, source: str) -> str:
    signature = re.search(rf"void {kernel}\(sycl::queue& q,([^)]*)\)", source)
    assert signature, f"{kernel}: the plain variant has another signature"
    arguments = ", ".join(re.findall(r"(\w+)(?:,|$)", signature[1]))
    body = entry.replace("CALL", "inner<T>(q, ARGUMENTS)").replace("ARGUMENTS", arguments)
    return f"{source.replace(f'void {kernel}(', 'void inner(')}\ntemplate <class T>\n{signature[0]} {{\n{body}\n}}\n"
