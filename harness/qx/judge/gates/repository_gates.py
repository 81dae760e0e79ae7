# SPDX-License-Identifier: MIT
"""An adopted repository's own checks, run on a patched scratch copy. One passes only by showing that it ran."""

import contextlib
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.records.experiment import GateResult
from qx.contract.records.patch import Patch
from qx.contract.repository import RepositoryGate
from qx.contract.workspace import Workspace
from qx.device.sandbox import Finished, holds_home, make_sandbox
from qx.device.session import scratch_folder
from qx.device.toolchain import find_toolchain
from qx.git.files import repository_files
from qx.judge.gates.built_files import BuildTraces
from qx.judge.scope import source_files, variant_files

_PREFIX_VARIABLES = ("CMAKE_PREFIX_PATH", "DNNLROOT", "MKLROOT", "ONEAPI_ROOT")
_BUILD_TOOLS = ("cmake", "ctest", "ninja", "make")
_SKIPPED = re.compile(r"\b(skip|skipped|skipping|unsupported)\b", re.IGNORECASE)
_TROUBLE = re.compile(r"error\b|\bFAIL", re.IGNORECASE)
_LINE_CHARACTERS = 300


def run_repository_gates(workspace: Workspace, patch: Patch, progress: Progress) -> dict[str, GateResult]:
    """`fail` is the patch's fault. A gate that fails without the patch too is `not_run`."""
    gates = workspace.settings.gates
    results = {gate.name: GateResult(detail="not reached, as an earlier gate failed") for gate in gates}
    kernels = _kernels_reached(workspace.patched(patch), patch)
    results |= _run_in_copy(workspace.patched(patch), gates, kernels, progress, "")
    for index, gate in enumerate(gates):
        if results[gate.name].status == "fail":
            control = _run_in_copy(workspace, gates[: index + 1], [], progress, ", without the patch")
            if control.get(gate.name, GateResult(status="fail")).status == "fail":
                results[gate.name] = GateResult(detail=f"fails without the patch too: {results[gate.name].detail}")
    return results


def read_outcome(gate: RepositoryGate, command: str, finished: Finished, kernels: Sequence[str]) -> GateResult:
    """What the last command that ran shows."""
    lines = [line.rstrip()[:_LINE_CHARACTERS] for line in finished.output.splitlines() if line.strip()] or ["no output"]
    if finished.status is None:
        return GateResult(detail=f"`{command}` was {lines[0]}")
    if finished.status:
        trouble = next(filter(_TROUBLE.search, lines), lines[-1]).strip()
        return GateResult(status="fail", detail=f"`{command}` exited with {finished.status}: {trouble}")
    for line in lines:
        skips_kernel = _SKIPPED.search(line) and any(_names(line, kernel) for kernel in kernels)
        if skips_kernel or any(re.search(pattern, line) for pattern in gate.skipped):
            return GateResult(detail=f"`{command}` exited with 0, but said: {line.strip()}")
    proofs = []
    for pattern in gate.proof:
        if not (shown := [line.strip() for line in lines if re.search(pattern, line)]):
            return GateResult(detail=f"`{command}` exited with 0, but printed no line that matches {pattern}")
        proofs.append(shown[-1])
    unnamed = [kernel for kernel in kernels if not any(kernel.lower() in line.lower() for line in lines)]
    caveat = f". Its output never names {', '.join(unnamed)}" if unnamed else ""
    return GateResult(status="pass", detail=f"`{command}` printed: {'; '.join(proofs)}{caveat}", unnamed=unnamed)


def _names(line: str, kernel: str) -> bool:
    return bool(re.search(rf"\b{re.escape(kernel)}\b", line))


def _kernels_reached(workspace: Workspace, patch: Patch) -> list[str]:
    reached = []
    for name in workspace.kernel_names():
        with contextlib.suppress(BadInput):
            kernel = workspace.kernel(name)
            reached += [name] * bool(source_files(kernel) & set(patch.paths))
    return reached


def _run_in_copy(
    workspace: Workspace, gates: Sequence[RepositoryGate], kernels: list[str], progress: Progress, occasion: str
) -> dict[str, GateResult]:
    results: dict[str, GateResult] = {}
    if not gates:
        return results
    with _scratch_copy(workspace) as copy:
        commands, originals, outputs = GateCommands(workspace, progress), {*repository_files(workspace.root)}, []
        for gate in gates:
            progress.stage(f"the repository's gate {gate.name}{occasion}")
            command, finished = commands.run(gate, copy)
            results[gate.name] = read_outcome(gate, command, finished, kernels)
            outputs.append(finished.output)
            if results[gate.name].status == "fail":
                break
        else:
            unbuilt = _unbuilt(workspace, kernels, BuildTraces(copy, originals, "\n".join(outputs))) if kernels else []
            if unbuilt and results[gates[0].name].status == "pass":
                results[gates[0].name] = GateResult(detail=f"it passes, but no gate compiles {unbuilt[0]}")
    return results


def _unbuilt(workspace: Workspace, kernels: list[str], traces: BuildTraces) -> list[str]:
    """The patched sources that a build passed over. Where no build left a trace, only the gates' words can tell."""
    return [
        path
        for kernel in map(workspace.kernel, kernels if traces.has_compiled else [])
        for variant in kernel.contract.variants
        for path in sorted(variant_files(kernel, variant) & workspace.overlay.keys())
        if not (traces.name(path) or traces.name(kernel.source_path(variant)))
    ]


@contextlib.contextmanager
def _scratch_copy(workspace: Workspace) -> Iterator[Path]:
    """Their build globs sources and writes beside them, so it never sees the real tree."""
    with scratch_folder(workspace) as copy:
        for path in repository_files(workspace.root):
            if path not in workspace.overlay:
                original = workspace.root / path
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                if original.is_dir() and not original.is_symlink():
                    shutil.copytree(original, copy / path, symlinks=True, ignore=shutil.ignore_patterns(".git"))
                else:
                    shutil.copy(original, copy / path, follow_symlinks=False)
        for path, text in workspace.overlay.items():
            if text is not None and (copy / path).resolve().is_relative_to(copy):
                write_atomic(copy / path, text)
        yield copy


class GateCommands:
    """Runs the repository's own commands in the sandbox, with the compiler and the build tools in reach."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self._progress = progress
        toolchain = find_toolchain(workspace.settings.compiler)
        self._sandbox = make_sandbox(toolchain)
        self._python = workspace.root / (workspace.settings.repository.python or sys.executable)
        tools = [Path(found) for name in _BUILD_TOOLS if (found := shutil.which(name))]
        programs = [toolchain.compiler, self._python, *tools]
        # A program needs the installation around it, unless that is a home folder or holds the real tree.
        prefixes = {path.parent.parent for program in programs for path in (program, program.resolve())}
        self._readable = sorted(at for at in prefixes if not (holds_home(at) or workspace.root.is_relative_to(at)))
        self.environment = {
            "PATH": os.pathsep.join(dict.fromkeys([*(str(path.parent) for path in programs), "/usr/bin", "/bin"])),
            "PYTHON": str(self._python),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
            **{name: os.environ[name] for name in _PREFIX_VARIABLES if name in os.environ},
        }
        installed = [Path(at) for name in _PREFIX_VARIABLES for at in os.environ.get(name, "").split(os.pathsep)]
        self._readable += [at for at in installed if at.is_absolute() and not holds_home(at)]

    def run(self, gate: RepositoryGate, copy: Path) -> tuple[str, Finished]:
        """The gate's last command, or the first that does not succeed, and how it ended."""
        deadline = time.monotonic() + gate.timeout_s
        for command in gate.run:
            finished = self.run_one(shlex.split(command), copy, round(deadline - time.monotonic(), 1))
            if finished.status != 0:
                break
        # Records get committed, so they name no folder of this machine.
        return command, Finished(finished.status, finished.output.replace(f"{copy}/", ""))

    def run_one(self, words: list[str], folder: Path, timeout_s: float, also_readable: Sequence[Path] = ()) -> Finished:
        command = [self._python if words[0] == "python" else words[0], *words[1:]]
        readable = [*self._readable, *also_readable]
        return self._sandbox.run(
            command, folder, timeout_s, self._progress, readable=readable, devices=True, env=self.environment
        )
