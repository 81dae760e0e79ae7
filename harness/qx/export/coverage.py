# SPDX-License-Identifier: MIT
"""Whether the records show that all which a route can reach passed both gates on its device, as the files are now."""

from collections.abc import Iterable

from qx.base.errors import BadInput
from qx.contract.records.evidence import changed_sources, has_digest
from qx.contract.records.experiment import Environment, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Routing
from qx.judge.scope import variant_files
from qx.judge.sides import Change, Implementation, Side

_GATE_EVERYTHING = (Reason.GATED, Reason.BASELINE, Reason.PROFILE, Reason.OVERALL, Reason.FIXES, Reason.NEW)


def route_file(routing: Routing) -> list[str]:
    """The one in force, borrowed or not; none where the contract's default runs."""
    files = routing.kernel.workspace.list_folder(f"{routing.kernel.folder}/routes", ".yaml")
    return [path for path in files if routing.origin.startswith(path)]


def is_gated(routing: Routing, records: Iterable[Experiment], today: Environment | None) -> bool:
    """`records` are oldest first. For a device that is present, `today` asks for its driver, compiler and flags too."""
    side = Side(routing)
    missing = set(side.routed())
    for record in records:
        if record.kernel != routing.kernel.name or not _ran_there(record, routing, today):
            continue
        gates = record.gates
        if record.reason == Reason.INCUMBENT_FAILS and not changed_sources(record, routing.kernel.workspace.read):
            missing = set(side.routed())  # other cases, or stronger gates, have found a bug in these very files
        elif missing and gates.get("oracle") == gates.get("parity") == "pass" and "fail" not in gates.values():
            missing -= _covered(record, side)
    return not missing


def _ran_there(record: Experiment, routing: Routing, today: Environment | None) -> bool:
    then = record.environment
    if not then or not then.device.is_same_model(routing.device) or then.device.tier != routing.device.tier:
        return False
    return not today or (then.device.driver, then.compiler, then.flags) == (
        today.device.driver,
        today.compiler,
        today.flags,
    )


def _covered(record: Experiment, side: Side) -> set[Implementation]:
    """A record of other files, or of another route, may still have run some of today's settings."""
    routing, kernel, routed = side.routing, side.kernel, side.routed()
    hashes = {**record.inputs, **record.patch.after_digests}

    def are_unchanged(paths: Iterable[str]) -> bool:
        return all(has_digest(kernel.workspace.read(path), hashes.get(path) or "") for path in paths)

    if not are_unchanged([kernel.contract_path, kernel.reference_path]):
        return set()
    timed = {((each.candidate or each.baseline).setting, each.case.dtype) for each in record.timings}
    gated = {(setting, dtype) for setting, dtype in routed if (setting.label, dtype) in timed}
    routes = {path for path, sha in hashes.items() if sha and path.startswith(f"{kernel.folder}/routes/")}
    if routes == set(route_file(routing)) and are_unchanged(routes) and (routes or record.route == routing.origin):
        if record.reason in _GATE_EVERYTHING and record.outcome_of("bench") != "partial":
            gated.update(routed)
        elif record.patch.files:
            gated.update(_brought_in(record, side))
    return {(setting, dtype) for setting, dtype in gated if are_unchanged(variant_files(kernel, setting.variant))}


def _brought_in(record: Experiment, side: Side) -> list[Implementation]:
    """What the judge had to gate for this patch."""
    workspace = side.kernel.workspace
    if not (undo := record.patch.reversed().onto(workspace.read)):
        return []
    try:
        routing = workspace.patched(undo).kernel(side.kernel.name).routing(side.routing.device)
    except BadInput:  # later changes have left the earlier files at odds with each other
        return []
    return Change(Side(routing), side).to_gate() if routing.origin == record.route else []
