# SPDX-License-Identifier: MIT
"""One call of the compiler, and the flags that are qx's to decide."""

import re
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.base.source_text import bytes_of
from qx.contract.devices.device_classes import DEVICE_CLASSES, HOST_CLASS, JIT_TARGET, classes_running
from qx.contract.records.reasons import Reason
from qx.device import locks
from qx.device.builds import precompiled
from qx.device.sandbox import Finished, Sandbox, holds_home, require_folder
from qx.device.toolchain import Toolchain

# icpx defaults to fast math, which drops NaN checks and rounds divisions loosely.
FLOATING_POINT_FLAGS = ("-fp-model=precise", "-foffload-fp32-prec-div", "-foffload-fp32-prec-sqrt")
FLOATING_POINT_FLAG = re.compile(r"-Ofast|fast-math|relaxed-math|unsafe-math|finite-math|fp-model|fp32-prec|-fimf|ftz")
DIAGNOSTIC_CHARACTERS = 3000

# The driver joins its temporary files' paths with commas and spaces, so they must hold nothing of the user's.
_OWN_FOLDER = "/proc/self/cwd"
_BF16_LIBRARY = "libsycl-fallback-bfloat16.bc"
_WITH_BF16_LIBRARY = f"-Wp,-mlink-builtin-bitcode,{_BF16_LIBRARY}"
_SHORTAGE = re.compile(
    "No space left on device|Disk quota exceeded|Cannot allocate memory|Too many open files|Input/output error"
    "|Read-only file system|Resource temporarily unavailable|unable to execute command: (Killed|Terminated|Hangup)"
)
_MISSING_LIBRARY = re.compile("cannot find -l|unable to find library -l")
_CONTROL = "#include <sycl/sycl.hpp>\nvoid control(sycl::queue& q, float* x) { q.single_task([=] { *x += 1; }); }\n"


@dataclass(frozen=True)
class Compiled:
    binary: bytes | None
    output: str
    failure: Reason = Reason.BUILD_FAILED
    in_source: bool = False
    """Whether the first error is one that only the text compiled can have caused."""
    precompiled: bool = False


@dataclass(frozen=True)
class Compiler:
    toolchain: Toolchain
    sandbox: Sandbox
    scratch: Path
    target: str = JIT_TARGET
    profile_flags: tuple[str, ...] = ("-O2",)
    timeout_s: float = 600

    def for_target(self, target: str) -> Self:
        classes = classes_running(target)
        if not classes:
            defaults = ", ".join(dict.fromkeys(traits.default_target for traits in DEVICE_CLASSES.values()))
            raise BadInput(f"{target!r} is no target. Use {defaults} or a name like intel_gpu_pvc.")
        sandbox = self.sandbox
        if target != JIT_TARGET and (program := classes[0].offline_compiler):
            found = shutil.which(program)
            if not found:
                raise NeedsPerson(
                    f"building for {target} needs a current `{program}` on PATH. Install it, or let "
                    "tools/intel_offline.sh from qx's repository unpack one into a folder."
                )
            sandbox = sandbox.showing(Path(found))
        return replace(self, target=target, sandbox=sandbox)

    @property
    def toolkit_flags(self) -> list[str]:
        return [flag for flag in self.profile_flags if flag.startswith("--cuda-path=")]

    @property
    def sanitizer_flags(self) -> tuple[str, ...]:
        """A bf16 is read inside a library. Were that left for the driver to link, no such read would be checked."""
        library = ("-Xarch_device", _WITH_BF16_LIBRARY) * (self.toolchain.libraries / _BF16_LIBRARY).exists()
        return ("-gline-tables-only", "-Xarch_device", "-fsanitize=address", *library)

    def flags(self, extra: Sequence[str] = (), shipped: Sequence[str] | None = None) -> list[str]:
        """`shipped` are a repository's own optimization and floating-point flags, which then replace qx's."""
        common = ["-fsycl", f"-fsycl-targets={self.target}", "-fsycl-device-code-split=per_kernel", "-std=c++20"]
        if shipped is not None:
            return [*common, *self.toolkit_flags, *shipped, *extra]
        return [*common, *self.profile_flags, *extra, *FLOATING_POINT_FLAGS]

    def compile(self, files: Mapping[str, str | bytes], arguments: Sequence[str], progress: Progress) -> Compiled:
        """Compiles in a folder that holds `files` and nothing else. A fault of the machine raises NeedsPerson."""
        compiled = self._attempt(files, arguments, progress)
        if compiled.binary or compiled.in_source:
            return compiled
        if _SHORTAGE.search(compiled.output):
            compiled = self._attempt(files, arguments, progress)
            if shortage := _SHORTAGE.search(compiled.output):
                raise NeedsPerson(
                    f"the compiler failed twice for a reason that lies with this machine ({shortage[0]}). No candidate "
                    f"is blamed. Check the free memory, `ulimit -a` and the disk that holds {self.scratch}, "
                    "and run qx again."
                )
        if not compiled.binary:
            self._check_machine(progress)
        return replace(compiled, failure=Reason.NEEDS_DEVICE) if _MISSING_LIBRARY.search(compiled.output) else compiled

    def _check_machine(self, progress: Progress) -> None:
        """A failure counts against a source only where a sound one builds in its place."""
        patient = replace(self, timeout_s=max(self.timeout_s, Compiler.timeout_s))
        control = patient._attempt(
            {"control.cpp": _CONTROL}, [*self.flags(), "-shared", "-fPIC", "control.cpp"], progress
        )
        if not control.binary:
            raise NeedsPerson(
                f"{self.toolchain.compiler} cannot build even a one-line kernel for {self.target}, so no candidate is "
                f"blamed:\n{first_diagnostic(control.output)}\nCheck that this compiler knows the target and the flags "
                "in qx.yaml. `qx toolchain install --reinstall` brings or mends one that builds for spir64."
            )

    def _attempt(self, files: Mapping[str, str | bytes], arguments: Sequence[str], progress: Progress) -> Compiled:
        """Only a plain compile may fail a source, since that is how its users build it."""
        compiled = self.run(files, arguments, progress, precompile=True)
        if compiled.precompiled and not compiled.binary and compiled.failure != Reason.TIMEOUT:
            return self.run(files, arguments, progress, precompile=False)
        return compiled

    def run(
        self, files: Mapping[str, str | bytes], arguments: Sequence[str], progress: Progress, *, precompile: bool
    ) -> Compiled:
        require_folder(self.scratch)
        contents = {path: text if isinstance(text, bytes) else bytes_of(text) for path, text in files.items()}
        with tempfile.TemporaryDirectory(dir=self.scratch) as name, locks.hold(HOST_CLASS, progress, alone=False):
            folder = Path(name)
            for path, content in contents.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            if _WITH_BF16_LIBRARY in arguments:
                (folder / _BF16_LIBRARY).symlink_to(self.toolchain.libraries / _BF16_LIBRARY)
            command = [str(self.toolchain.compiler), *arguments, "-w", "-o", "qx-output"]
            named = (re.fullmatch(r"(?:-isystem|-L|--cuda-path=)(/.+)", each) for each in arguments)
            outside = [Path(found[1]) for found in named if found and not holds_home(Path(found[1]))]

            def call(*more: str) -> Finished:
                return self.sandbox.run(
                    [*command, *more], folder, self.timeout_s, progress, readable=outside, env={"TMPDIR": _OWN_FOLDER}
                )

            headers = None
            if precompile and precompiled.suits(contents, arguments):
                headers = precompiled.find_or_build(self.toolchain, self.sandbox, call("-###").output, progress)
            if headers:
                (folder / precompiled.LINK).symlink_to(headers)
                outside.append(headers)
            finished = call(*precompiled.ARGUMENTS if headers else ())
            if finished.status == 0 and (folder / "qx-output").is_file():
                return Compiled((folder / "qx-output").read_bytes(), "", precompiled=bool(headers))
        output = finished.output or f"the compiler ended with status {finished.status}"
        output = output.replace(f"{folder}/", "").replace(f"{_OWN_FOLDER}/", "")
        if finished.status in (-signal.SIGKILL, 128 + signal.SIGKILL):
            output += "\nunable to execute command: Killed"
        failure = Reason.TIMEOUT if finished.status is None else Reason.BUILD_FAILED
        readable = output.replace(f"{self.toolchain.prefix}/", "")
        return Compiled(None, readable, failure, _is_source_error(output), bool(headers))


def _is_source_error(output: str) -> bool:
    """A missing file may be the machine's fault, and so may an error in an installed header."""
    first = next((line for line in output.splitlines() if re.search("error|undefined", line)), "")
    return bool(re.search(r"^[^/].*:\d+:\d+: error: |undefined reference|multiple definition", first))


def check_flags(flags: Sequence[str], path: str) -> None:
    for flag in filter(FLOATING_POINT_FLAG.search, flags):
        raise BadInput(f"{path}: the flag {flag} changes floating-point results, which qx owns. Remove it.")


def first_diagnostic(output: str) -> str:
    """The compiler's output from its first error on, bounded."""
    lines = output.splitlines()
    first = next((index for index, line in enumerate(lines) if re.search(r"error|undefined|killed", line)), 0)
    return "\n".join(line[:400] for line in lines[first : first + 30])[:DIAGNOSTIC_CHARACTERS]
