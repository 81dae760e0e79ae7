# SPDX-License-Identifier: MIT
"""Libraries outside the workspace whose headers a repository's sources include, and where this machine has them."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from qx.base.errors import NeedsPerson
from qx.base.files import digest


class MissingLibrary(NeedsPerson):
    """Only the kernels that include its headers are affected."""


@dataclass(frozen=True)
class OutsideLibrary:
    headers: str
    """A pattern for how an #include names them."""
    version_header: str
    prefixes: Callable[[], Iterable[Path]]
    advice: str
    include: tuple[str, ...] = ("include",)
    link: tuple[str, ...] = ()
    stand_ins: dict[str, str] = field(default_factory=dict)
    """Headers that its build generates, and that some of its packages lack."""


@dataclass(frozen=True)
class Installation:
    library: OutsideLibrary
    prefix: Path

    @functools.cached_property
    def identity(self) -> str:
        return f"{self.prefix} {digest((self.prefix / 'include' / self.library.version_header).read_bytes())}"

    @property
    def include_flags(self) -> list[str]:
        return [f"-isystem{self.prefix / folder}" for folder in self.library.include]

    @functools.cached_property
    def link_flags(self) -> list[str]:
        """Its headers alone may be installed. That is enough for a call which reaches none of its functions."""
        folder = self.prefix / "lib"
        files = [file.name for name in self.library.link for file in sorted(folder.glob(f"lib{name}.so*"))[:1]]
        needed = ["-Wl,--as-needed", *(f"-l:{file}" for file in files), "-Wl,--no-as-needed"]
        return [f"-L{folder}", f"-Wl,-rpath,{folder}", *needed] if files else []


def _torch_prefixes() -> list[Path]:
    spec = importlib.util.find_spec("torch")
    return [Path(spec.origin).parent] if spec and spec.origin else []


def _mkl_prefixes() -> list[Path]:
    searched = [entry for name in ("CPATH", "CPLUS_INCLUDE_PATH") for entry in os.environ.get(name, "").split(":")]
    named = [os.environ.get("MKLROOT"), *(f"{entry}/.." for entry in searched if entry), os.environ.get("CONDA_PREFIX")]
    return [Path(prefix) for prefix in [*named, sys.prefix, "/opt/intel/oneapi/mkl/latest"] if prefix]


OUTSIDE_LIBRARIES = {
    "torch": OutsideLibrary(
        r"(ATen|c10|torch)/",
        "torch/headeronly/version.h",
        _torch_prefixes,
        "Install torch beside qx",
        include=("include", "include/torch/csrc/api/include"),
        link=("c10", "c10_xpu", "torch_cpu", "torch_xpu"),
        stand_ins={"c10/xpu/impl/xpu_cmake_macros.h": "#pragma once\n"},
    ),
    "mkl": OutsideLibrary(
        r"oneapi/mkl|mkl[\w.]*$",
        "oneapi/mkl.hpp",
        _mkl_prefixes,
        "Source oneAPI's setvars.sh, set MKLROOT, or run `pip install --no-deps onemkl-sycl-include mkl-include`",
        link=("mkl_sycl_blas", "mkl_sycl_lapack", "mkl_sycl_dft", "mkl_sycl_rng", "mkl_rt"),
    ),
}


def library_of(header: str) -> str | None:
    return next((name for name, library in OUTSIDE_LIBRARIES.items() if re.match(library.headers, header)), None)


@functools.cache
def installation_of(name: str) -> Installation:
    library = OUTSIDE_LIBRARIES[name]
    for prefix in library.prefixes():
        if (prefix / "include" / library.version_header).is_file():
            return Installation(library, prefix.resolve())
    raise MissingLibrary(f"the source includes the headers of {name}, which are not on this machine. {library.advice}.")
