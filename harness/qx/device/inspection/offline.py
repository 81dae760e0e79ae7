# SPDX-License-Identifier: MIT
"""Compiling for an Intel GPU that need not be present, to learn what its compiler makes of a kernel."""

from collections.abc import Mapping
from dataclasses import replace

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.devices.device_classes import JIT_TARGET, classes_running
from qx.contract.kernels.dtypes import Dtype
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Builder, BuildFailure
from qx.device.builds.compiler import Compiler
from qx.device.builds.units import Unit
from qx.device.inspection.facts import CompiledKernel, kernels_in
from qx.device.session import make_builder

# A Max's compiler may take large registers unasked. Just in time it does so for some kernels only.
_NO_UNASKED_REGISTERS = "-ftarget-register-alloc-mode=pvc:default"


def offline_builder(workspace: Workspace, compiler: Compiler, target: str) -> Builder:
    """It compiles as the workspace's own builds would be compiled on that device."""
    if target == JIT_TARGET or not any(traits.reports_spills for traits in classes_running(target)):
        raise BadInput(
            f"--target {target}: only Intel's GPU compiler works without its device. Name a part such as b60 or max, "
            "or a target such as intel_gpu_bmg_g21, or leave --target out to ask a device here."
        )
    cache = make_builder(workspace, compiler).cache
    is_ahead = workspace.settings.profile.target == target
    return Builder(compiler.for_target(target), cache, () if is_ahead else (_NO_UNASKED_REGISTERS,))


def compiled_kernels(
    builder: Builder, units: Mapping[Unit, Dtype], progress: Progress
) -> dict[Unit, list[CompiledKernel] | str]:
    """For each unit its kernels, or why it does not build."""
    # A source that differs gets a namespace of its own, by which each dtype's kernels are known.
    apart = {unit: replace(unit, source=f"{unit.source}\n// {dtype}\n") for unit, dtype in units.items()}
    built = builder.build(apart.values(), progress=progress)

    def facts(unit: Unit) -> list[CompiledKernel] | str:
        entry = built[unit]
        if isinstance(entry, BuildFailure):
            return entry.diagnostic
        assert entry.library
        return kernels_in(entry.library.path.read_bytes(), unit.namespace)

    return {unit: facts(own) for unit, own in apart.items()}
