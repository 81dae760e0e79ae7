# SPDX-License-Identifier: MIT
"""Builds units: from the cache where it can, the rest in batches on all cores, without one bad unit costing more."""

import functools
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
from qx.contract.records.reasons import Reason
from qx.cpp.includes import included_files
from qx.device.builds.cache import Binary, BuildCache
from qx.device.builds.commands import (
    LIBRARY_FLAGS,
    installations,
    library_arguments,
    linked_folders,
    object_arguments,
    supporting_files,
)
from qx.device.builds.compiler import Compiled, Compiler, first_diagnostic
from qx.device.builds.fingerprints import fingerprints
from qx.device.builds.imports import forbidden_addition, forbidden_import, forbidden_source
from qx.device.builds.units import GLOBAL_NAMES_MARK, CompileOptions, Unit, staged_alone, staged_files
from qx.device.sandbox import POLL_S

# Reading the SYCL headers costs as much as about a hundred small kernels, so smaller batches waste the cores.
BATCH_UNITS = range(24, 161)
COMPILE_BYTES = 1500 * MIB
# What settings that each build alone say of each other.
_CLASH = re.compile(r"redefinition|conflicting types|multiple definition|duplicate symbol|same mangled name")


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
        self._identity = json.dumps([compiler.toolchain.identity, compiler.flags(extra_flags), LIBRARY_FLAGS])
        self._failures: dict[Unit, BuildFailure] = {}
        self._one_at_a_time = threading.Lock()

    def sanitizing(self) -> "Builder":
        return Builder(self.compiler, self.cache, self.compiler.sanitizer_flags)

    def key(self, unit: Unit) -> str:
        return digest(self._identity + unit.symbol + "".join(each.identity for each in installations(unit.options)))

    def find(self, unit: Unit) -> Built | None:
        if library := self.cache.find(self.key(unit)):
            return Entry(unit.symbol, library, linked_folders(unit.options), _has_global_names(library))
        return self._failures.get(unit)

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
        alike: dict[tuple[int, CompileOptions, str], list[Unit]] = defaultdict(list)
        first_group = {unit: index for index, group in reversed(list(enumerate(groups))) for unit in group}
        for unit, index in first_group.items():
            if self.find(unit):
                continue
            if violation := forbidden_source(unit):
                self._failures[unit] = BuildFailure(Reason.FORBIDDEN, violation)
            else:
                alike[index, unit.options, unit.namespace * self._stands_alone(unit)].append(unit)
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

    def _stands_alone(self, unit: Unit) -> bool:
        existing = unit.existing and self.find(unit.existing)
        return unit.stands_alone or (isinstance(existing, Entry) and existing.global_names)

    def _build_batch(self, units: Sequence[Unit], progress: Progress, *, alone: bool = False) -> None:
        if not units:
            return
        alone = alone or (len(_by_setting(units)) == 1 and self._stands_alone(units[0]))
        compiled = self._compile(units, progress, alone)
        violation = compiled.binary and self._violation(units, compiled.binary, progress)
        if compiled.binary and not violation:
            self.cache.store([self.key(unit) for unit in units], compiled.binary)
            return
        if len(_by_setting(units)) > 1 and _CLASH.search(first_diagnostic(compiled.output).partition("\n")[0]):
            for setting in _by_setting(units):
                self._build_batch(setting, progress)
            return
        broken = _broken_units(units, compiled, whole_source=bool(violation))
        for setting in _by_setting(broken):
            if violation:
                self._failures |= dict.fromkeys(setting, BuildFailure(Reason.FORBIDDEN, violation))
            elif not alone and self._may_build_alone(setting[0], compiled):
                self._build_batch(setting, progress, alone=True)
            else:
                self._failures |= dict.fromkeys(setting, _failure(setting[0], compiled))
        rest = [unit for unit in units if unit not in broken]
        for batch in [rest] if broken else _halves(rest):
            self._build_batch(batch, progress)

    def _may_build_alone(self, unit: Unit, compiled: Compiled) -> bool:
        """A repository's file is broken only if it is so as it stands, and not just inside qx's namespace."""
        is_own_fault = compiled.failure != Reason.BUILD_FAILED or "static assertion" in compiled.output
        return unit.options.shipped_flags is not None and not is_own_fault

    def _compile(self, units: Sequence[Unit], progress: Progress, alone: bool) -> Compiled:
        options, objects = units[0].options, {}
        for index, (path, flags) in enumerate(options.sources or ()):
            compiled = self._object(options, path, flags, progress)
            if not compiled.binary:
                return compiled
            objects[f"qx-object-{index}.o"] = compiled.binary
        staged = (staged_alone if alone else staged_files)(units) | supporting_files(options)
        arguments = library_arguments(self.compiler, options, self._extra_flags, list(objects))
        return self.compiler.compile({**staged, **objects}, arguments, progress)

    def _object(self, options: CompileOptions, path: str, flags: Sequence[str], progress: Progress) -> Compiled:
        """A further source is compiled once for all the edits of the variant's own."""
        texts = dict(options.headers)
        own = {name: texts[name] for name in (path, *options.flags, *flags) if name in texts}
        files = own | included_files(own, options.include, texts.get) | supporting_files(options)
        arguments = object_arguments(self.compiler, options, path, flags, self._extra_flags)
        key = digest(json.dumps([self.compiler.toolchain.identity, arguments, files]))
        if found := self.cache.find(key):
            return Compiled(found.path.read_bytes(), "")
        compiled = self.compiler.compile(files, arguments, progress)
        if compiled.binary:
            self.cache.store([key], compiled.binary)
        return compiled

    def _violation(self, units: Sequence[Unit], library: bytes, progress: Progress) -> str | None:
        unit = next((unit for unit in units if unit.is_edited), None)
        violation = forbidden_import(library, unit.options.link) if unit else None
        if not (unit and violation and unit.existing):
            return violation
        if not self.find(unit.existing):
            self._build_batch([unit.existing], progress)
        existing = self.cache.find(self.key(unit.existing))
        return forbidden_addition(unit, library, existing.path.read_bytes()) if existing else violation


@functools.lru_cache(maxsize=1024)
def _has_global_names(library: Binary) -> bool:
    return GLOBAL_NAMES_MARK.encode() in library.path.read_bytes()


def _by_setting(units: Sequence[Unit]) -> list[list[Unit]]:
    settings = defaultdict(list)
    for unit in units:
        settings[unit.namespace].append(unit)
    return list(settings.values())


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
    if named[0].options.shipped_flags is not None:
        return [unit for unit in named if unit.path == named[0].path]
    suspects = units if f"{named[0].copy_path}.h" in compiled.output else named
    return [unit for unit in suspects if unit.source == named[0].source]


def _failure(unit: Unit, compiled: Compiled) -> BuildFailure:
    lines = compiled.output.splitlines()
    errors = [index for index, line in enumerate(lines) if "error" in line and unit.namespace in line]
    has_own_start = errors and len(set(re.findall(r"qx_[0-9a-f]{12}", compiled.output))) > 1
    output = "\n".join(lines[errors[0] :]) if has_own_start else compiled.output
    readable = re.sub(r"\.qx_[0-9a-f]{12}(\.h)?|qx_[0-9a-f]{12}::", "", output).replace("./kernels/", "kernels/")
    return BuildFailure(compiled.failure, first_diagnostic(readable))
