# SPDX-License-Identifier: MIT
"""Telling, before any timing, that a patch makes a kernel spill registers on a targeted Intel GPU."""

import itertools
import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from qx.base.errors import NeedsPerson
from qx.contract.devices.device_classes import DEFAULT_CLASS
from qx.contract.devices.intel_parts import INTEL_PARTS, IntelPart, part_named
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Decision
from qx.contract.records.patch import Patch
from qx.device.builds.builder import Entry
from qx.device.builds.pack import PackedCompiler
from qx.device.builds.units import Unit
from qx.device.inspection.facts import TOLERATED_SPILL_BYTES, most_spilled
from qx.device.inspection.loaded import worst_spill
from qx.device.inspection.offline import compiled_kernels, offline_builder
from qx.device.inspection.settings import rules_for, runs_on
from qx.device.session import DeviceSession
from qx.judge.evaluation import Evaluation
from qx.judge.sides import Change, Implementation, Side

Spills = Callable[[Mapping[Unit, Dtype]], dict[Unit, int]]
Pairs = dict[Implementation, Implementation | None]
"""What a patch brings, with what it takes the place of."""


def new_spills(session: DeviceSession, evaluation: Evaluation, patch: Patch) -> list[Decision]:
    """They decide nothing, since a kernel that spills may still be the faster one."""
    sentences: list[str] = []
    changes = [affected.change for affected in evaluation.affected]
    if not changes:  # this device cannot run the edited variant, but a target may
        patched = session.workspace.patched(patch).kernel(evaluation.kernel.name)
        changes = [Change(evaluation.incumbent, Side(patched.routing(session.device)))]
    for change in changes:
        if session.device.traits.reports_spills:
            served: Pairs = {change.after.serving(case): change.before.serving(case) for case in change.changed_cases()}
            served = served if change.before.kernel.contract.variants else dict.fromkeys(served)
            sentences += _compare(change, served, session.device.name, partial(_on_device, session))
        for part in _absent_targets(session):
            try:
                sentences += _compare(change, _edited(change, part), part.target, partial(_offline, session, part))
            except NeedsPerson as error:  # a compiler that is too old for the part stops no verdict
                session.progress.note(f"Spills on {part.target} are unknown: {error}")
    for sentence in sentences:
        session.progress.note(sentence)
    return [Decision(rule="spills", outcome="spills", reason=sentence) for sentence in sentences]


def _absent_targets(session: DeviceSession) -> list[IntelPart]:
    if isinstance(session.builder.compiler, PackedCompiler) or not shutil.which("ocloc"):
        return []
    targets = session.workspace.settings.targets
    parts = [part for part in map(part_named, targets) if part]
    if not parts and DEFAULT_CLASS in map(str.lower, targets) and not session.device.traits.reports_spills:
        parts = [INTEL_PARTS[0]]
    return [part for part in dict.fromkeys(parts) if part.architecture != session.device.architecture]


def _edited(change: Change, part: IntelPart) -> Pairs:
    """A route is one device's, so only an edit or a new variant reaches another."""
    old, new = change.before.kernel, change.after.kernel
    pairs: Pairs = {}
    for name in change.edited_variants():
        routed = [rule.setting for rule in rules_for(new, part) if rule.variant == name]
        for partly, dtype in itertools.product(routed or [Setting(variant=name)], new.contract.dtypes):
            known = name in old.contract.variants and partly.knobs.keys() <= old.contract.variants[name].knobs.keys()
            if runs_on(new, setting := new.complete(partly), dtype, part.limits):
                pairs[setting, dtype] = (old.complete(partly), dtype) if known else None
    return pairs


def _compare(change: Change, pairs: Pairs, where: str, spills: Spills) -> Iterator[str]:
    after = spills({change.after.unit(each): each[1] for each in pairs})
    spilling = {new: old for new, old in pairs.items() if after[change.after.unit(new)] > TOLERATED_SPILL_BYTES}
    before = spills({change.before.unit(old): old[1] for old in spilling.values() if old})
    for (setting, dtype), old in spilling.items():
        now, then = after[change.after.unit((setting, dtype))], before[change.before.unit(old)] if old else 0
        if now > then:
            yield (
                f"On {where}, {change.after.kernel.name} {setting.label} in {dtype} spills {now} bytes of registers"
                f"{f', up from {then}' if old else ''}. Hold less per work-item, or ask for large registers."
            )


def _on_device(session: DeviceSession, units: Mapping[Unit, Dtype]) -> dict[Unit, int]:
    found = {unit: session.builder.find(unit) for unit in units}
    return {
        unit: worst_spill(session, entry, units[unit]) if isinstance(entry, Entry) else 0
        for unit, entry in found.items()
    }


def _offline(session: DeviceSession, part: IntelPart, units: Mapping[Unit, Dtype]) -> dict[Unit, int]:
    builder = offline_builder(session.workspace, session.builder.compiler, part.target)
    compiled = compiled_kernels(builder, units, session.progress)
    return {unit: 0 if isinstance(kernels, str) else most_spilled(kernels) for unit, kernels in compiled.items()}
