# SPDX-License-Identifier: MIT
"""Installing the pinned toolchain into the user's cache, and telling whether it is still whole."""

import asyncio
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock

from qx.base.errors import NeedsPerson
from qx.base.files import read_text, write_atomic
from qx.base.limits import YAML_BYTES
from qx.base.yamlfile import load_data
from qx.device.toolchain import INSTALLED_MARKER, PINNED_VERSION, PORTABLE_COMPILER, pinned_is_installed, pinned_prefix

CHANNEL = "conda-forge"
# Packs are built against this GCC and glibc. 2.28 is the oldest on which the SYCL runtime itself loads.
PACKAGES = [f"dpcpp_linux-64={PINNED_VERSION}", "gxx_linux-64=12.4", "sysroot_linux-64=2.28", "bubblewrap"]
NOTICE = (
    f"Intel oneAPI DPC++ {PINNED_VERSION} and bubblewrap, from {CHANNEL}: about 750 MB to download and 3.4 GB on "
    "disk. The compiler is under Intel's own licence, the End User License Agreement for Developer Tools."
)

_CONDA_SETTINGS = ("/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc")
_PORTABLE_SCRIPT = """#!/bin/sh
prefix=${0%/bin/*}
exec "$prefix/bin/icpx" --target=x86_64-conda-linux-gnu --gcc-toolchain="$prefix" \\
  --sysroot="$prefix/x86_64-conda-linux-gnu/sysroot" "$@"
"""


def is_whole() -> bool:
    """Whether every file of every package is there, at its size."""
    prefix = pinned_prefix()
    try:
        packages = [json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json")]
        files = [each for package in packages for each in package["paths_data"]["paths"]]
        return bool(pinned_is_installed() and files) and all(_is_intact(prefix / each["_path"], each) for each in files)
    except (OSError, ValueError, KeyError):
        return False


def _is_intact(path: Path, recorded: dict[str, Any]) -> bool:
    size = path.lstat().st_size
    return not path.is_file() or path.is_symlink() or size == recorded.get("size_in_bytes", size)


def install_pinned(*, again: bool = False) -> None:
    prefix, channel = pinned_prefix(), users_channel()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.parent / "install.lock"):
        if not again and is_whole():
            return
        for left in prefix.parent.glob("download-*"):
            shutil.rmtree(left)
        try:
            # Beside the prefix, so that the files are linked into it and not copied.
            with tempfile.TemporaryDirectory(prefix="download-", dir=prefix.parent) as downloads:
                asyncio.run(_install(channel, prefix, Path(downloads)))
        except Exception as error:  # py-rattler's errors share no base class
            raise NeedsPerson(
                f"could not install DPC++ into {prefix}: {error}. Check the network, conda's mirror if you have set "
                "one, and the free disk space. Then run the command again."
            ) from error
        write_atomic(prefix / PORTABLE_COMPILER, _PORTABLE_SCRIPT)
        (prefix / PORTABLE_COMPILER).chmod(0o755)
        write_atomic(prefix / INSTALLED_MARKER, "\n".join(PACKAGES))


def users_channel() -> str:
    """Where conda or mamba would look for the channel."""
    settings: dict[str, Any] = {}
    for name in (*_CONDA_SETTINGS, os.environ.get("CONDARC", "")):
        if (path := Path(name).expanduser()).is_file():
            settings |= load_data(read_text(path, YAML_BYTES), str(path)) or {}
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    custom = (settings.get("custom_channels") or {}).get(CHANNEL)
    named = [
        *(settings.get("mirrored_channels") or {}).get(CHANNEL, []),
        *(each for each in settings.get("channels") or [] if each.rstrip("/").endswith(f"/{CHANNEL}")),
        *(f"{root.rstrip('/')}/{CHANNEL}" for root in (custom, alias) if root),
    ]
    return os.path.expandvars(next(iter(named), CHANNEL))


async def _install(channel: str, prefix: Path, downloads: Path) -> None:
    import rattler

    # pixi's settings hold mirrors, proxies and certificates.
    client = rattler.Client.from_config(rattler.Config.load_from_default_locations("pixi"))
    gateway = rattler.Gateway(downloads / "repodata", client=client)
    records = await rattler.solve([channel], PACKAGES, gateway, virtual_packages=rattler.VirtualPackage.detect())
    # Only now that the channel has answered, so that a machine without a network keeps what it has.
    (prefix / INSTALLED_MARKER).unlink(missing_ok=True)
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(
        records, prefix, downloads / "packages", execute_link_scripts=False, show_progress=False, client=client
    )
