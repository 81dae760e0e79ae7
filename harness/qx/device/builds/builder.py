# SPDX-License-Identifier: MIT
"""Builds units: from the cache where it can, the rest in batches on all cores, without one bad unit costing more."""

import json
import math
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from qx.base.errors import NeedsPerson
from qx.base.files import digest
from qx.base.limits import MIB
from qx.base.progress import Progress
from qx.contract.reasons import Reason
from qx.device.builds.cache import Binary, BuildCache
from qx.device.builds.compiler import SANITIZER_FLAGS, Compiled, Compiler, first_diagnostic
from qx.device.builds.fingerprints import fingerprints
from qx.device.builds.imports import forbidden_import, forbidden_source
from qx.device.builds.units import CompileOptions, Unit, staged_files
from qx.device.sandbox import POLL_S

# Reading the SYCL headers costs as much as about a hundred small kernels, so smaller batches waste the cores.
BATCH_UNITS = range(24, 161)
COMPILE_BYTES = 1500 * MIB
_LIBRARY_FLAGS = (
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-Wl,-z,defs,--emit-relocs",
    "-ferror-limit=0",
)


@dataclass(frozen=True)
class Entry:
    """A function that the worker can call."""

    symbol: str
    library: Binary | None = None
    """None for the worker's own probes."""
    folders: tuple[Path, ...] = ()
    """Those outside the toolchain from which its library loads others."""
    global_names: bool = False
    """Its kernels have the names that every other setting's have, so no two such libraries may share a process."""


@dataclass(frozen=True)
class BuildFailure:
    reason: Reason
    diagnostic: str


Built = Entry | BuildFailure


class Builder:
    def __init__(self, compiler: Compiler, cache: BuildCache, extra_flags: tuple[str, ...] = ()) -> None:
        self.compiler, self.cache, self._extra_flags = compiler, cache, extra_flags
        self._identity = json.dumps([compiler.toolchain.identity, compiler.flags(extra_flags), _LIBRARY_FLAGS])
        self._failures: dict[Unit, BuildFailure] = {}
        self._one_at_a_time = threading.Lock()

    def sanitizing(self) -> "Builder":
        return Builder(self.compiler, self.cache, SANITIZER_FLAGS)

    def key(self, unit: Unit) -> str:
        return digest(self._identity + unit.symbol)

    def find(self, unit: Unit) -> Built | None:
        library = self.cache.find(self.key(unit))
        return Entry(unit.symbol, library) if library else self._failures.get(unit)

    def fingerprint(self, unit: Unit, entry: Entry) -> str:
        """Equal for settings that compiled to the same code."""
        assert entry.library
        return f"{fingerprints(entry.library.path).get(unit.namespace, unit.namespace)} {digest(unit.glue)}"

    def build(self, *groups: Iterable[Unit], progress: Progress) -> dict[Unit, Built]:
        """Units of different groups never share a compile, so that a candidate cannot alter the incumbent."""
        wanted = [list(dict.fromkeys(group)) for group in groups]
        units = [unit for group in wanted for unit in group]
        if not all(map(self.find, units)):
            with self._one_at_a_time:
                self._build_missing(wanted, progress)
        built = {unit: found for unit in units if (found := self.find(unit))}
        if built.keys() != set(units):
            raise NeedsPerson(
                f"{self.cache.folder} was deleted while qx ran. Run qx again: finished experiments are kept."
            )
        return built

    def compiles_at_once(self) -> int:
        return max(1, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // COMPILE_BYTES))

    def _build_missing(self, groups: list[list[Unit]], progress: Progress) -> None:
        alike: dict[tuple[int, CompileOptions], list[Unit]] = defaultdict(list)
        first_group = {unit: index for index, group in reversed(list(enumerate(groups))) for unit in group}
        for unit, index in first_group.items():
            if self.find(unit):
                continue
            if violation := forbidden_source(unit):
                self._failures[unit] = BuildFailure(Reason.FORBIDDEN, violation)
            else:
                alike[index, unit.options].append(unit)
        jobs = self.compiles_at_once()
        batches = [batch for units in alike.values() for batch in _split(units, jobs)]
        # The threads get their own Progress, so that Ctrl-C here can end their compilers.
        shared = replace(progress, on_stage=lambda *_: None)
        with ThreadPoolExecutor(jobs) as pool:
            pending = [pool.submit(self._build_batch, batch, shared) for batch in batches]
            try:
                for done, future in enumerate(pending):
                    progress.stage("compiling", done, len(pending))
                    while wait([future], POLL_S).not_done:
                        progress.check()
                    future.result()
            finally:
                shared.cancel()

    def _build_batch(self, units: Sequence[Unit], progress: Progress) -> None:
        if not units:
            return
        options = units[0].options
        arguments = [
            *self.compiler.flags([*options.flags, *self._extra_flags]),
            *_LIBRARY_FLAGS,
            *(f"-I./{folder}" for folder in options.include),
            "batch.cpp",
            *(f"-l{library}" for library in options.link),
        ]
        compiled = self.compiler.compile(staged_files(units), arguments, progress)
        violation = compiled.binary and forbidden_import(compiled.binary, options.link)
        if compiled.binary and not violation:
            self.cache.store([self.key(unit) for unit in units], compiled.binary)
            return
        broken = _broken_units(units, compiled, whole_source=bool(violation))
        for unit in broken:
            self._failures[unit] = BuildFailure(Reason.FORBIDDEN, violation) if violation else _failure(unit, compiled)
        rest = [unit for unit in units if unit not in broken]
        for batch in [rest] if broken else _halves(rest):
            self._build_batch(batch, progress)


def _split(units: list[Unit], jobs: int) -> list[list[Unit]]:
    units = sorted(units, key=lambda unit: (unit.path, unit.source, unit.namespace))
    count = max(min(jobs, len(units) // BATCH_UNITS.start), math.ceil(len(units) / BATCH_UNITS[-1]))
    size = math.ceil(len(units) / count)
    return [units[start : start + size] for start in range(0, len(units), size)]


def _halves(units: list[Unit]) -> list[list[Unit]]:
    namespaces = list(dict.fromkeys(unit.namespace for unit in units))
    first = namespaces[: len(namespaces) // 2]
    return [[unit for unit in units if (unit.namespace in first) == wanted] for wanted in (True, False)]


def _broken_units(units: Sequence[Unit], compiled: Compiled, whole_source: bool) -> list[Unit]:
    """The units that surely broke the batch; none where only halving it can tell."""
    if (
        compiled.failure == Reason.NEEDS_DEVICE
        or len({unit.source if whole_source else unit.namespace for unit in units}) == 1
    ):
        return list(units)
    names = list(dict.fromkeys(re.findall(r"qx_[0-9a-f]{12}", compiled.output)))
    named = [unit for name in names for unit in units if unit.namespace == name]
    if not named or compiled.failure == Reason.TIMEOUT:
        return []
    # An error in the directives is that of every setting. After a stray brace, errors in other sources mean nothing.
    suspects = units if f"{named[0].copy_path}.h" in compiled.output else named
    return [unit for unit in suspects if unit.source == named[0].source]


def _failure(unit: Unit, compiled: Compiled) -> BuildFailure:
    lines = compiled.output.splitlines()
    errors = [index for index, line in enumerate(lines) if "error" in line and unit.namespace in line]
    has_own_start = errors and len(set(re.findall(r"qx_[0-9a-f]{12}", compiled.output))) > 1
    output = "\n".join(lines[errors[0] :]) if has_own_start else compiled.output
    readable = re.sub(r"\.qx_[0-9a-f]{12}(\.h)?|qx_[0-9a-f]{12}::", "", output).replace("./kernels/", "kernels/")
    return BuildFailure(compiled.failure, first_diagnostic(readable))
