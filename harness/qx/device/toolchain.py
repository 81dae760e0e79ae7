# SPDX-License-Identifier: MIT
"""Finding Intel's DPC++ compiler."""

import importlib.metadata
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import NeedsPerson

PINNED_VERSION = "2025.3.2"
INSTALLED_MARKER = ".qx-installed"
PORTABLE_COMPILER = "bin/icpx-portable"
_MEND_PINNED = "Run `qx toolchain install --reinstall`."


@dataclass(frozen=True)
class Toolchain:
    compiler: Path
    prefix: Path
    version: str
    identity: str
    """Changes whenever the compiler, a script that wraps it, its default options, or its GCC or glibc do."""
    libraries: Path
    """Where the SYCL runtime is."""
    system: str = ""
    """The GCC and the C library that it builds against."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qx"


def pinned_prefix() -> Path:
    return cache_folder() / f"dpcpp-{PINNED_VERSION}"


def pinned_is_installed() -> bool:
    return (pinned_prefix() / INSTALLED_MARKER).exists()


def installed_by_pip(distribution: str, pattern: str) -> Path | None:
    """A file of a wheel, such as a native library. `pattern` matches the end of its path."""
    try:
        files = importlib.metadata.files(distribution) or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((Path(str(file.locate())).resolve() for file in files if file.match(pattern)), None)


def find_toolchain(configured: str | None = None) -> Toolchain:
    """The compiler that qx.yaml names; else `icpx` on PATH; else the pinned one."""
    found = shutil.which(str(Path(configured).expanduser()) if configured else "icpx")
    if configured and not found:
        raise NeedsPerson(
            f"qx.yaml: the compiler {configured!r} is no program here. "
            "Correct `compiler`, or remove it and run `qx toolchain install`."
        )
    if not found and not pinned_is_installed():
        raise NeedsPerson("no SYCL compiler: `icpx` is not on PATH. Run `qx toolchain install`.")
    if configured:
        return _describe(Path(found or "").resolve(), "Mend it, or remove `compiler` from qx.yaml.")
    if found:
        return _describe(Path(found).resolve(), "Mend it, or take it off PATH and run `qx toolchain install`.")
    return _describe(pinned_prefix() / "bin" / "icpx", _MEND_PINNED)


def for_other_machines(toolchain: Toolchain) -> Toolchain:
    """icpx builds against this system's GCC and glibc. The pinned one has older ones of its own too."""
    portable = toolchain.prefix / PORTABLE_COMPILER
    return _describe(portable, _MEND_PINNED) if portable.exists() else toolchain


def _describe(compiler: Path, remedy: str) -> Toolchain:
    try:
        banner = subprocess.run([compiler, "--version"], capture_output=True, text=True, timeout=60, check=True).stdout
        details = subprocess.run([compiler, "-v"], capture_output=True, text=True, timeout=60).stderr
    except (OSError, subprocess.SubprocessError) as error:
        raise NeedsPerson(f"{compiler} does not run ({error}). {remedy}") from error
    # The driver names its own folder, which is not the program's where a script wraps it.
    folders = [Path(line.split(": ", 1)[1]) for line in banner.splitlines() if line.startswith("InstalledDir: ")]
    binaries = next((path for start in folders for path in (start, *start.parents) if path.name == "bin"), None)
    prefix, version = (binaries or compiler.parent).parent, banner.partition("\n")[0]
    files = [path for path in (compiler, compiler.with_suffix(".cfg")) if path.exists()]
    gcc = re.findall("^Selected GCC installation: (.*)", details, re.MULTILINE)
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    system = f"{gcc} {os.confstr('CS_GNU_LIBC_VERSION')}"
    return Toolchain(compiler, prefix, version, f"{version} {stamps} {system}", prefix / "lib", system)
