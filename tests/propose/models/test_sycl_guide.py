# SPDX-License-Identifier: MIT
"""What the author is told about SYCL holds for the installed headers."""

import re
import subprocess
from pathlib import Path

from qx.device.toolchain import find_toolchain
from qx.propose.models import prompts

STATED_IN_PROSE = """
template <class Group> concept HasShuffle = requires(Group group) { group.shuffle(1.0f, 0); };
static_assert(!HasShuffle<sycl::sub_group>);
template <class T, int... Lanes> constexpr bool kAligned = ((alignof(sycl::vec<T, Lanes>) == sizeof(T) * Lanes) && ...);
template <class T> void for_each_dtype(sycl::queue& q) {
  static_assert(kAligned<T, 2, 4, 8, 16>);
  example<T>(q, nullptr, nullptr, 1);
}
template void for_each_dtype<float>(sycl::queue&);
template void for_each_dtype<sycl::half>(sycl::queue&);
template void for_each_dtype<sycl::ext::oneapi::bfloat16>(sycl::queue&);
template <class Wide> concept MinTakesMixedTypes = requires(Wide wide) { sycl::min(1, wide); };
static_assert(!MinTakesMixedTypes<std::int64_t>);
void over_a_sub_group(sycl::sub_group lanes, float x) {
  sycl::permute_group_by_xor(lanes, x, 1), sycl::select_from_group(lanes, x, 0), sycl::shift_group_left(lanes, x, 1);
}
"""


def test_the_guides_code_compiles_and_its_names_exist(tmp_path):
    guide = "".join(path.read_text() for path in sorted(Path(prompts.__file__).parent.glob("sycl*.md")))
    blocks = re.findall(r"```cpp\n(.*?)```", guide, re.DOTALL)
    names = sorted(set(re.findall(r"`(sycl::[\w:]+)", guide)))
    assert len(blocks) >= 2 and len(names) >= 15
    lookups = "".join(f"using {name};\n" for name in names)
    source = tmp_path / "guide.cpp"
    source.write_text(f"#include <sycl/sycl.hpp>\nnamespace names {{\n{lookups}}}\n{''.join(blocks)}{STATED_IN_PROSE}")
    flags = ["-fsycl", "-fsycl-device-only", "-fsyntax-only", "-std=c++20", "-Werror=deprecated-declarations"]
    compiled = subprocess.run([find_toolchain(None).compiler, *flags, source], capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
