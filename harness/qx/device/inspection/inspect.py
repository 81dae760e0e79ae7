# SPDX-License-Identifier: MIT
"""`qx inspect`: the compiled kernels of some settings, for a named target or on a device that is here."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from qx.base.errors import unknown
from qx.base.progress import Progress
from qx.contract.devices.device_classes import DEFAULT_CLASS
from qx.contract.devices.intel_parts import part_named
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.formula import Values
from qx.contract.kernels.routes import RouteRule, Setting
from qx.contract.workspace import Kernel
from qx.device.builds.builder import BuildFailure
from qx.device.builds.compiler import check_flags
from qx.device.builds.units import Unit, make_unit
from qx.device.discovery import choose_device
from qx.device.inspection.facts import CompiledKernel
from qx.device.inspection.loaded import loaded_kernels
from qx.device.inspection.offline import compiled_kernels, offline_builder
from qx.device.inspection.settings import default_setting, routed_settings, rules_for, runs_on
from qx.device.session import Machine, make_compiler, scratch_folder


@dataclass(frozen=True)
class InspectedSettings:
    kernel: Kernel
    variants: Sequence[str] = ()
    """Empty for what the device runs."""
    dtypes: Sequence[str] = ()

    def __post_init__(self) -> None:
        contract = self.kernel.contract
        check_flags(contract.build.flags, self.kernel.contract_path)
        for what, names, known in (
            ("variant", self.variants, contract.variants),
            ("dtype", self.dtypes, contract.dtypes),
        ):
            for name in sorted(set(names) - set(known)):
                raise unknown(f"{what} of {self.kernel.name}", name, known)

    def units(self, device_class: str, rules: list[RouteRule], limits: Values) -> dict[Unit, tuple[Setting, Dtype]]:
        kernel = self.kernel
        dtypes = [dtype for dtype in kernel.contract.dtypes if dtype in (self.dtypes or [dtype])]
        if self.variants:
            named = [(default_setting(kernel, name, device_class), dtype) for name in self.variants for dtype in dtypes]
            # What the constraints forbid is left out, unless it is all that was asked for.
            chosen = [each for each in named if runs_on(kernel, *each, limits)] or named
        else:
            chosen = [(setting, dtype) for dtype in dtypes for setting in routed_settings(kernel, rules, dtype, limits)]
        return {make_unit(kernel, *each): each for each in chosen}


@dataclass(frozen=True)
class Inspection:
    compiled_for: str
    kernels: list[dict[str, Any]]
    failures: list[dict[str, Any]]


def inspect_for_target(selection: InspectedSettings, target: str, progress: Progress) -> Inspection:
    workspace, part = selection.kernel.workspace, part_named(target)
    target = part.target if part else target
    units = selection.units(
        DEFAULT_CLASS, rules_for(selection.kernel, part), part.limits if part else {"is_cpu": False}
    )
    with scratch_folder(workspace) as scratch:
        builder = offline_builder(workspace, make_compiler(workspace, scratch), target)
        compiled = compiled_kernels(builder, {unit: dtype for unit, (_, dtype) in units.items()}, progress)
    return _collect(target, units, compiled.__getitem__)


def inspect_on_device(selection: InspectedSettings, asked: str | None, progress: Progress) -> Inspection:
    """Nothing is launched, so it needs no self-test."""
    workspace = selection.kernel.workspace
    with scratch_folder(workspace) as scratch:
        machine = Machine(workspace, scratch, progress)
        device = choose_device(machine.devices, workspace.settings, asked, need_target=False)
        session = machine.session(device)
        units = selection.units(device.device_class, selection.kernel.routing(device).rules, device.formula_values())
        built = session.builder.build(units, progress=progress)

        def facts(unit: Unit) -> list[CompiledKernel] | str:
            entry = built[unit]
            return (
                entry.diagnostic if isinstance(entry, BuildFailure) else loaded_kernels(session, entry, units[unit][1])
            )

        return _collect(device.label, units, facts)


def _collect(
    compiled_for: str, units: dict[Unit, tuple[Setting, Dtype]], facts: Callable[[Unit], list[CompiledKernel] | str]
) -> Inspection:
    inspection = Inspection(compiled_for, [], [])
    for unit, (setting, dtype) in units.items():
        about = {"variant": setting.variant, "knobs": setting.knobs, "dtype": dtype}
        if isinstance(found := facts(unit), str):
            inspection.failures.append(about | {"diagnostic": found})
        else:
            inspection.kernels.extend(about | asdict(kernel) for kernel in found)
    return inspection
