# SPDX-License-Identifier: MIT
"""One side of a comparison: what a state of the workspace runs for a kernel, and the libraries built from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from qx.base.files import digest
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.hunks import with_lf
from qx.contract.workspace import Kernel, Routing
from qx.device.builds.builder import Built, Entry
from qx.device.builds.units import Unit, make_unit
from qx.judge.scope import variant_files

Implementation = tuple[Setting, Dtype]
TORCH_ENTRY = Entry("torch")
"""What a side runs while its kernel has no variant. No worker has it."""


@dataclass
class Side:
    routing: Routing
    built: dict[Unit, Built] = field(default_factory=dict)
    other_cases: list[Case] = field(default_factory=list)
    """Where there are any, they are timed in place of the contract's."""
    _units: dict[Implementation, Unit] = field(default_factory=dict)

    @property
    def kernel(self) -> Kernel:
        return self.routing.kernel

    @property
    def dtypes(self) -> list[Dtype]:
        """Many GPUs have no fp64."""
        contract, has_f64 = self.kernel.contract, not self.routing.device.lacks(["fp64"])
        arguments = contract.arguments.values()
        return [
            dtype for dtype in contract.dtypes if has_f64 or all(each.element(dtype) != "f64" for each in arguments)
        ]

    @property
    def timed_cases(self) -> list[Case]:
        contract, device_class = self.kernel.contract, self.routing.device.device_class
        cases = self.other_cases or [*contract.priority_cases(device_class), *contract.guard_cases(device_class)]
        return list({case.label: case for case in reversed(cases) if case.dtype in self.dtypes}.values())[::-1]

    def unit(self, implementation: Implementation) -> Unit:
        if implementation not in self._units:
            self._units[implementation] = make_unit(self.kernel, *implementation)
        return self._units[implementation]

    def serving(self, case: Case) -> Implementation:
        return self.routing.setting_for(case), case.dtype

    def entry(self, implementation: Implementation) -> Entry:
        if not self.kernel.contract.variants:
            return TORCH_ENTRY
        entry = self.built[self.unit(implementation)]
        assert isinstance(entry, Entry)
        return entry

    def routed(self) -> list[Implementation]:
        """Everything that some shape may reach, timed or not. The default is shadowed only by a rule for all shapes."""
        kernel, device = self.kernel, self.routing.device
        if not kernel.contract.variants:
            return []
        found = [self.serving(case) for case in self.timed_cases]
        for dtype in self.dtypes:
            for rule in self.routing.rules:
                variant, setting = kernel.contract.variants[rule.variant], kernel.complete(rule.setting)
                usable = not device.lacks(variant.requires) and variant.permits(
                    {**device.formula_values(), **setting.knobs}
                )
                if usable and dtype in (rule.dtypes or [dtype]):
                    found.append((setting, dtype))
                    if not rule.shape and not variant.limits_shapes(kernel.contract.dims):
                        break
            else:
                found.append((kernel.complete(Setting(variant=kernel.contract.default)), dtype))
        return list(dict.fromkeys(found))

    def input_hashes(self, implementations: Iterable[Implementation]) -> dict[str, str]:
        kernel = self.kernel
        paths = {kernel.contract_path, kernel.reference_path, kernel.route_path(self.routing.device)}
        paths.update(*(variant_files(kernel, setting.variant) for setting, _ in implementations))
        texts = {path: kernel.workspace.read(path) for path in sorted(paths)}
        return {path: digest(with_lf(text)) for path, text in texts.items() if text is not None}

    def binary_hashes(self) -> list[str]:
        return sorted(
            {entry.library.sha256 for entry in self.built.values() if isinstance(entry, Entry) and entry.library}
        )


@dataclass
class Change:
    """One kernel before and after a patch."""

    before: Side
    after: Side

    def changed_cases(self) -> list[Case]:
        if not self.before.kernel.contract.variants:
            return self.after.timed_cases if self.after.kernel.contract.variants else []
        return [
            case
            for case in self.after.timed_cases
            if self.before.serving(case) != self.after.serving(case)
            or self.before.unit(self.before.serving(case)) != self.after.unit(self.after.serving(case))
        ]

    def edited_variants(self) -> list[str]:
        old, new = self.before.kernel, self.after.kernel
        return [
            name
            for name in new.contract.variants
            if name not in old.contract.variants
            or any(old.workspace.read(path) != new.workspace.read(path) for path in variant_files(new, name))
        ]

    def to_gate(self) -> list[Implementation]:
        """What is routed and was not just so before; and edited variants that only other devices may route."""
        old = {(each, self.before.unit(each)) for each in self.before.routed()}
        routed, kernel = self.after.routed(), self.after.kernel
        same_rules = self.before.kernel.contract == kernel.contract
        wanted = [each for each in routed if not same_rules or (each, self.after.unit(each)) not in old]
        wanted += [self.after.serving(case) for case in self.changed_cases()]
        for name in set(self.edited_variants()) - {setting.variant for setting, _ in routed}:
            if not self.after.routing.device.lacks(kernel.contract.variants[name].requires):
                wanted += [(kernel.complete(Setting(variant=name)), dtype) for dtype in self.after.dtypes]
        return list(dict.fromkeys(wanted))

    def lacking(self) -> dict[str, list[str]]:
        """The variants that the patch brings into play and this device cannot run, with what they need."""
        contract, device = self.after.kernel.contract, self.after.routing.device
        new_rules = [rule for rule in self.after.routing.route.rules if rule not in self.before.routing.route.rules]
        names = {*self.edited_variants(), *(rule.variant for rule in new_rules), contract.default} - {""}
        return {name: lacks for name in sorted(names) if (lacks := device.lacks(contract.variants[name].requires))}
