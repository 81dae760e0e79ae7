# SPDX-License-Identifier: MIT
"""The SYCL headers, parsed once for each set of flags and kept in the user's cache.

The driver cannot precompile under -fsycl, so its two front-end commands, for the device and for the host, are run here
with -emit-pch. A library built this way is the same as one built plainly, which a test checks.
"""

import contextlib
import json
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock, Timeout

from qx.base.files import digest
from qx.base.progress import Progress
from qx.device.sandbox import POLL_S, Sandbox
from qx.device.toolchain import Toolchain, cache_folder

KEPT_SETS = 8  # of about 90 MB each
TIMEOUT_S = 300

# The compiler crashes on reading these built-ins back from a precompiled header. So the headers reach them through
# templates that are defined afterwards, and the check that a kernel's captures can be copied to the device still runs.
_BUILT_INS = {
    "__builtin_num_fields(T)": "::qx_parts<T>::fields",
    "__builtin_num_bases(T)": "::qx_parts<T>::bases",
    "__builtin_field_type(T, I)": "::qx_field<T, I>::value",
    "__builtin_base_type(T, I)": "::qx_base<T, I>::value",
}
_HEADERS = "\n".join(
    [
        "template <class T> struct qx_parts;",
        "template <class T, unsigned I> struct qx_field;",
        "template <class T, unsigned I> struct qx_base;",
        *(f"#define {call} {stand_in}" for call, stand_in in _BUILT_INS.items()),
        "#include <cstdint>\n#include <sycl/sycl.hpp>",
        *(f"#undef {call.partition('(')[0]}" for call in _BUILT_INS),
        "",
    ]
)
_AFTERWARDS = """
template <class T> struct qx_parts {
  static constexpr unsigned fields = __builtin_num_fields(T), bases = __builtin_num_bases(T);
};
template <class T, unsigned I> struct qx_field { static decltype(__builtin_field_type(T, I)) value; };
template <class T, unsigned I> struct qx_base { static decltype(__builtin_base_type(T, I)) value; };
"""
# A source that sets one of these before it includes the headers must get to read them itself.
_CONFIGURES_HEADERS = re.compile(rb"#[ \t]*(define|undef)[ \t]+(_|NDEBUG|\w*SYCL|CL_|ONEAPI|INTEL|DPCPP)")
_READS_OTHER_HEADERS = re.compile(r"--?include|-imacros|-isystem|-I/|@")
_OF_ONE_SOURCE = re.compile(r"-fsycl-int-|-fsycl-unique-prefix|-emit-|-f\w+-compilation-dir|-ferror-limit=|-I.")
_OF_ONE_SOURCE_WITH_VALUE = re.compile(
    r"-include-internal-\w+|-dependency-filter|-main-file-name|-dumpdir|-ferror-limit|-o|-I"
)

# A link in the compile's folder, since -Wp would split the cache's own path at a comma.
LINK = "qx-headers"
# A precompiled header displaces the driver's table of kernels, so the host's side includes that by name.
ARGUMENTS = (
    *("-Xarch_device", f"-Wp,-include-pch,{LINK}/device.pch,-fsycl-int-header=qx-kernels.h"),
    *("-Xarch_device", f"--include={LINK}/afterwards.h"),
    *("-Xarch_host", f"-Wp,-include-pch,{LINK}/host.pch"),
    *("-Xarch_host", "--include=qx-kernels.h"),
)


def suits(files: Mapping[str, bytes], arguments: Sequence[str]) -> bool:
    """Programs are built once for each toolchain, so only libraries gain."""
    return (
        "-shared" in arguments
        and not any(map(_READS_OTHER_HEADERS.match, arguments))
        and not any(map(_CONFIGURES_HEADERS.search, files.values()))
    )


def find_or_build(toolchain: Toolchain, sandbox: Sandbox, plan: str, progress: Progress) -> Path | None:
    """`plan` is the driver's answer to -###. None for several sources, or where the compiler or the cache refuses."""
    commands = [shlex.split(line) for line in plan.splitlines() if re.search(r'"-fsycl-is-\w+".* "-x" "c\+\+" ', line)]
    if len(commands) != 2:
        return None
    sides = {"device" if "-fsycl-is-device" in each else "host": list(_without_source(each)) for each in commands}
    # An update of the system's headers changes the times of their folders.
    searched = [Path(each) for each in sides["host"] if each.startswith("/") and Path(each).is_dir()]
    key = digest(json.dumps([toolchain.identity, _HEADERS, sides, [each.stat().st_mtime_ns for each in searched]]))
    folder = cache_folder() / "headers" / key[:16]
    with contextlib.suppress(OSError):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(folder.with_suffix(".lock"), progress):
            if not (folder / "done").exists():
                _build(sandbox, sides, folder, progress)
                _drop_oldest(folder.parent)
            (folder / "done").touch()
        return folder if all((folder / f"{side}.pch").exists() for side in sides) else None
    return None


def _without_source(command: Sequence[str]) -> Iterator[str]:
    words = iter(command[: command.index("-x")])
    for word in words:
        if _OF_ONE_SOURCE_WITH_VALUE.fullmatch(word):
            next(words)
        elif not _OF_ONE_SOURCE.match(word):
            yield word


@contextlib.contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    lock = FileLock(path, timeout=POLL_S)
    while not lock.is_locked:
        progress.check()
        with contextlib.suppress(Timeout):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _build(sandbox: Sandbox, sides: Mapping[str, list[str]], folder: Path, progress: Progress) -> None:
    """A side that fails leaves no file, and is not tried again with these flags."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "headers.h").write_text(_HEADERS)
    (folder / "afterwards.h").write_text(_AFTERWARDS)

    def build(side: str) -> None:
        emit = ["-emit-pch", "-fpch-instantiate-templates", "-o", f"{side}.pch", "-x", "c++-header"]
        sandbox.run([*sides[side], *emit, folder / "headers.h"], folder, TIMEOUT_S, progress)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, sides))


def _drop_oldest(parent: Path) -> None:
    for marker in sorted(parent.glob("*/done"), key=lambda path: -path.stat().st_mtime)[KEPT_SETS - 1 :]:
        shutil.rmtree(marker.parent, ignore_errors=True)
