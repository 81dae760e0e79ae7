# SPDX-License-Identifier: MIT
"""Loading an exported library into a Python process, beside whatever torch has loaded."""

import ctypes
import re
from collections.abc import Iterable
from pathlib import Path

import psutil

from qx.base.errors import NeedsPerson
from qx.contract.devices.device import Device
from qx.device.toolchain import Toolchain, installed_by_pip
from qx.export.names import DEFAULT_NAME

_RUNTIME = re.compile(r"libsycl\.so\.\d+")


def loaded_files() -> list[Path]:
    return [Path(mapping.path) for mapping in psutil.Process().memory_maps()]


def require_same_runtime(toolchain: Toolchain, loaded: Iterable[Path], torch_xpu: str | None) -> None:
    """torch's queue means nothing to another runtime, and an older one lacks what a newer compiler calls.

    `torch_xpu` is torch.version.xpu: the compiler that built torch, as in 20250302 for 2025.3.2.
    """
    ours = _RUNTIME.match((toolchain.libraries / "libsycl.so").resolve().name)
    theirs = {found[0] for path in loaded if (found := _RUNTIME.match(path.name))}
    release = re.search(r"(20\d\d)\.(\d+)", toolchain.version)
    is_older = torch_xpu and release and torch_xpu[:6] < f"{release[1]}{release[2]:0>2}"
    if ours and (theirs - {ours[0]} or is_older):
        raise NeedsPerson(
            f"this torch was built for another SYCL runtime ({', '.join(sorted(theirs)) or 'not loaded'}; "
            f"torch.version.xpu is {torch_xpu}) than {toolchain.version} ({ours[0]}). Install the torch of that oneAPI "
            "release (2.11 for 2025.3), or set `compiler` in qx.yaml to the icpx of torch's release."
        )


def open_library(library: Path, device: Device, runtime: Path) -> ctypes.CDLL:
    opened = _open_for_cpu(library, runtime) if device.traits.is_host else ctypes.CDLL(str(library))
    # Now, since build/ may be gone by the first call.
    if error := _error_of(opened, "qx_open_parts"):
        raise NeedsPerson(f"{library} does not load: {error}.")
    return opened


def _open_for_cpu(library: Path, runtime: Path) -> ctypes.CDLL:
    # The CPU device needs TBB. conda-forge's wants a newer libstdc++ than Python may have loaded by now; Intel's
    # own build does not, and once it is loaded the runtime takes it for its name.
    has_tbb = any(path.name.startswith("libtbb.so.12") for path in loaded_files())
    if not has_tbb and (tbb := installed_by_pip("tbb", "libtbb.so.12")):
        ctypes.CDLL(str(tbb))
    opened = ctypes.CDLL(str(library))
    if error := _error_of(opened, f"{DEFAULT_NAME}_find_cpu"):
        raise NeedsPerson(
            f"inside this Python the SYCL runtime finds no CPU device ({error[:200]}). "
            f"Run `pip install tbb`, or start Python with LD_PRELOAD={runtime / 'libstdc++.so.6'}."
        )
    return opened


def _error_of(library: ctypes.CDLL, name: str) -> str:
    function = library[name]
    function.restype = ctypes.c_char_p
    return (function() or b"").decode(errors="replace")
