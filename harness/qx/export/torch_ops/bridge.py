# SPDX-License-Identifier: MIT
"""Building and calling native/bridge.cpp, which stands between torch's dispatcher and an exported library."""

import ctypes
import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from qx.base.errors import NeedsPerson
from qx.base.files import digest
from qx.base.progress import Progress
from qx.device.builds.cache import Binary, BuildCache
from qx.device.builds.compiler import Compiler, first_diagnostic
from qx.device.sandbox import make_sandbox
from qx.device.toolchain import Toolchain, cache_folder
from qx.export.sources import native_files

Describe = Callable[[torch.device], int]
"""Gives the address of a kernel's description, in the library for a device."""

_TORCH = Path(torch.__file__).parent.resolve()
_Resolver = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.POINTER(ctypes.c_char_p))


class Bridge:
    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))
        self._library.qx_bind.restype = ctypes.c_void_p
        # torch may call back, and read an error's text, for as long as the process lives.
        self._kept: list[object] = []

    def bind(self, space: str, name: str, recorded: str, describe: Describe, *, writes: bool) -> Callable[[], None]:
        """Gives a defined operator its native kernels. Returns what takes them away again."""

        def resolve(device: bytes, error: Any) -> int | None:
            try:
                return describe(torch.device(device.decode()))
            except BaseException as problem:  # ctypes would print it, and go on
                self._kept.append(text := (str(problem) or repr(problem)).encode(errors="replace"))
                error[0] = text
                return None

        self._kept.append(resolver := _Resolver(resolve))
        names = (each.encode() for each in (space, name, recorded))
        handle = self._library.qx_bind(*names, ctypes.c_bool(writes), resolver, _queue_getter())
        return functools.partial(self._library.qx_unbind, ctypes.c_void_p(handle))


@functools.cache
def open_bridge(toolchain: Toolchain) -> Bridge:
    return Bridge(_build(toolchain).path)


def _queue_getter() -> Any:
    if not torch.version.xpu:
        return None
    return ctypes.CDLL(str(_TORCH / "lib" / "libtorch_xpu.so")).aoti_torch_get_current_sycl_queue


def _build(toolchain: Toolchain) -> Binary:
    """Once for each torch and toolchain, in the user's cache."""
    files = native_files("bridge.cpp", "call.hpp", "description.hpp", "threads.hpp")
    arguments = [
        *("-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-static-intel"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-isystem{_TORCH / 'include'}", "bridge.cpp", f"-L{_TORCH / 'lib'}", "-lc10", "-ltorch_cpu"),
    ]
    key = digest(json.dumps([toolchain.identity, torch.__version__, torch.version.git_version, arguments, files]))
    cache = BuildCache(cache_folder() / "bridges")
    with FileLock(cache.folder / "build.lock"), tempfile.TemporaryDirectory() as scratch:
        if found := cache.find(key):
            return found
        compiled = Compiler(toolchain, make_sandbox(toolchain), Path(scratch)).compile(files, arguments, Progress())
        if not compiled.binary:
            raise NeedsPerson(
                f"{toolchain.compiler} cannot build qx's operators for torch {torch.__version__}:\n"
                f"{first_diagnostic(compiled.output)}\nInstall a torch wheel that has its headers, or upgrade qx."
            )
        return cache.store([key], compiled.binary)
