# SPDX-License-Identifier: MIT
"""oneDNN as a baseline. It is built like a variant and runs in a worker, so it has the kernel's queue and clock."""

import importlib.metadata
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qx.contract.kernels.dtypes import Dtype
from qx.device.builds.builder import Builder, Entry
from qx.device.builds.glue import glue_for
from qx.device.builds.pack import PackedCompiler
from qx.device.builds.units import CompileOptions, Unit
from qx.device.session import DeviceSession
from qx.device.toolchain import installed_by_pip
from qx.device.worker import Worker
from qx.judge.gates.expected.reference import Reference

ONEDNN = "onednn"
_SOURCE = Path(__file__).with_name("onednn.cpp")


class OneDnn:
    def __init__(self, session: DeviceSession, references: Sequence[Reference]) -> None:
        """Builds for all kernels at once, since reading the headers is most of a compile."""
        self._session = session
        library, header = installed_by_pip("onednn", "libdnnl.so.3"), installed_by_pip("onednn-devel", "include/dnnl.h")
        self._libraries, self._headers = (file.parent if file else None for file in (library, header))
        units = [
            self._unit(reference, dtype)
            for reference in references
            if not self._obstacle(reference)
            for dtype in reference.contract.dtypes
        ]
        compiler = session.builder.compiler
        sandbox = replace(compiler.sandbox, installed=(*compiler.sandbox.installed, *self._folders()))
        builder = Builder(replace(compiler, sandbox=sandbox), session.builder.cache)
        self._built = builder.build(units, progress=session.progress)

    def entry(self, reference: Reference, dtype: Dtype) -> Entry | str:
        """Or why there is none."""
        if obstacle := self._obstacle(reference):
            return obstacle
        built = self._built[self._unit(reference, dtype)]
        return built if isinstance(built, Entry) else f"its ONEDNN does not build: {built.diagnostic[:400]}"

    def start(self) -> Worker:
        # The toolchain's runtime comes first: pip may have put another beside oneDNN.
        search = [
            self._session.builder.compiler.toolchain.libraries,
            self._libraries,
            os.environ.get("LD_LIBRARY_PATH"),
        ]
        launcher = self._session.launcher
        env = (*launcher.env, ("LD_LIBRARY_PATH", os.pathsep.join(map(str, filter(None, search)))))
        return Worker(
            replace(launcher, env=env, libraries=(*launcher.libraries, *self._folders())), self._session.progress
        )

    def _folders(self) -> list[Path]:
        return [folder for folder in (self._libraries, self._headers) if folder]

    def _obstacle(self, reference: Reference) -> str | None:
        if not self._session.device.traits.runs_onednn:
            return f"its SYCL build does not run on {self._session.device.name}."
        if not isinstance(getattr(reference.module, "ONEDNN", None), str):
            return f"{reference.kernel.reference_path} names no such operation in ONEDNN."
        if not self._libraries or not self._headers:
            return "it is not installed. Run: pip install 'qx-harness[onednn]'"
        if isinstance(self._session.builder.compiler, PackedCompiler):
            return "calling it needs a compiler, and this workspace runs from a pack."
        return None

    def _unit(self, reference: Reference, dtype: Dtype) -> Unit:
        runtime = self._session.builder.compiler.toolchain.libraries
        flags = (f"-idirafter{self._headers}", f"-L{runtime}", f"-L{self._libraries}")
        # A copy per kernel, so that one's mistake does not fail the others' builds.
        source = f"{_SOURCE.read_text()}// {reference.kernel.name}, {importlib.metadata.version('onednn')}\n"
        glue = glue_for(reference.contract, reference.module.ONEDNN, dtype)
        return Unit(_SOURCE.name, source, (), glue, CompileOptions((), (), flags, ("dnnl",)))
