# SPDX-License-Identifier: MIT
"""Finding Intel's DPC++ compiler, and installing the pinned one into the user's cache."""

import asyncio
import importlib.metadata
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from qx.base.errors import NeedsPerson
from qx.base.files import write_atomic

PINNED_VERSION = "2025.3.2"
PACKAGES = [f"dpcpp_linux-64={PINNED_VERSION}", "bubblewrap"]
INSTALL_NOTICE = (
    f"Intel oneAPI DPC++ {PINNED_VERSION} and bubblewrap, from conda-forge: about 750 MB to download and 3.4 GB on "
    "disk. The compiler is under Intel's own licence, the End User License Agreement for Developer Tools."
)


@dataclass(frozen=True)
class Toolchain:
    compiler: Path
    prefix: Path
    version: str
    identity: str
    """Changes whenever the compiler, a script that wraps it or its default options do."""
    libraries: Path
    """Where the SYCL runtime is."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qx"


def pinned_prefix() -> Path:
    return cache_folder() / f"dpcpp-{PINNED_VERSION}"


def pinned_is_installed() -> bool:
    return (pinned_prefix() / ".qx-installed").exists()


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
    return _describe(Path(found).resolve() if found else pinned_prefix() / "bin" / "icpx")


def _describe(compiler: Path) -> Toolchain:
    try:
        banner = subprocess.run([compiler, "--version"], capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise NeedsPerson(f"{compiler} does not run ({error}). Mend it, or run `qx toolchain install`.") from error
    # The driver names its own folder, which is not the program's where a script wraps it.
    folders = [Path(line.split(": ", 1)[1]) for line in banner.splitlines() if line.startswith("InstalledDir: ")]
    binaries = next((path for start in folders for path in (start, *start.parents) if path.name == "bin"), None)
    prefix, version = (binaries or compiler.parent).parent, banner.partition("\n")[0]
    files = [path for path in (compiler, compiler.with_suffix(".cfg")) if path.exists()]
    identity = f"{version} {[(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]}"
    return Toolchain(compiler, prefix, version, identity, prefix / "lib")


def install_pinned() -> None:
    prefix = pinned_prefix()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.parent / "install.lock"):
        if pinned_is_installed():
            return
        try:
            asyncio.run(_install(prefix))
        except Exception as error:  # py-rattler's errors share no base class
            raise NeedsPerson(
                f"could not install DPC++ into {prefix}: {error}. "
                "Check the network and the free disk space, then run `qx toolchain install` again."
            ) from error
        write_atomic(prefix / ".qx-installed", "\n".join(PACKAGES))


async def _install(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    # A link script registers the OpenCL CPU device.
    await rattler.install(records, target_prefix=prefix, execute_link_scripts=True, show_progress=False)
