# SPDX-License-Identifier: MIT
"""Candidates that come from verdicts: a MIXED one narrowed by a route, and two neutral ones together."""

from qx.contract.devices.device import Device
from qx.contract.records.experiment import Decision, Experiment, Proposal
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel
from qx.propose.patches.candidates import merge
from qx.propose.routes.narrowing import separate


def narrowed(record: Experiment, kernel: Kernel, device: Device) -> Proposal | None:
    patch = separate(kernel, device, record) if record.verdict == "MIXED" else None
    if patch is None:
        return None
    why = f"{record.id} wins on some shapes only. A route now limits it to those, and it is judged afresh."
    return _derived("separate", f"{record.title}, only where it wins", why, patch, [record])


def combined(first: Experiment, second: Experiment) -> Proposal | None:
    patch = merge(first.patch, second.patch)
    if patch is None or patch.after in (first.patch.after, second.patch.after):
        return None
    why = f"{first.id} and {second.id} are neutral alone and change different lines, so they run together."
    return _derived("combine", f"{first.title}, with {second.title}", why, patch, [first, second])


def _derived(rule: str, title: str, why: str, patch: Patch, sources: list[Experiment]) -> Proposal:
    ids, last = [source.id for source in sources], sources[-1]
    return Proposal(
        kernel=last.kernel,
        title=title,
        hypothesis=" ".join(dict.fromkeys(source.hypothesis for source in sources)),
        family=last.family,
        step=" ".join([rule, *ids]) if last.step else None,
        # Code stays the model's, and so needs the sandbox, however it is put together.
        proposer="author" if any(source.proposer == "author" for source in sources) else last.proposer,
        patch=patch,
        decisions=[Decision(rule=rule, outcome="try", reason=why)],
        refers_to=ids,
    )
