# SPDX-License-Identifier: MIT
"""From a profile to work: contracts for the costliest modules without a kernel, their families, and real shapes."""

import itertools
import re
from collections.abc import Sequence

from qx.adopt.modules.add import write_contract
from qx.adopt.modules.draft import draft_contract
from qx.adopt.modules.example import Example, UnsuitableModule, is_state
from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.base.yaml_edits import NotEditable, append
from qx.contract.records.experiment import BeamChange, Experiment, Outcome, Proposal
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.export.names import cpp_name
from qx.inference.matching import Matcher
from qx.inference.modules import sharing_weights
from qx.inference.profile import Cost, ModelProfile
from qx.judge.gates.expected.reference import Reference
from qx.judge.judge import Judge

# Of the model's time. A kernel for less could not win a comparison.
LEAST_SHARE = 0.03
# Larger cases take the gates minutes.
MOST_ELEMENTS = 1 << 25


def add_contracts(judge: Judge, profile: ModelProfile, most: int) -> dict[str, Cost]:
    """Returns the new kernels, each with the site that it was made from."""
    made: dict[str, Cost] = {}
    matched = [cost for cost in profile.costs if cost.matches]
    for cost in sorted(profile.costs, key=lambda cost: (-cost.saving_us, -cost.time_us)):
        if cost.matches or cost.floor_us is None or profile.share(cost.time_us) < LEAST_SHARE:
            continue
        if any(cost.covers(other) and other.time_us > cost.time_us / 2 for other in matched):
            cost.note = "most of it has a kernel already"
        elif outer := next((other for other in matched if other.covers(cost)), None):
            cost.note = f"it is part of {outer.matches[0].kernel.name}"
        elif len(made) < most and (kernel := _write(judge, cost)):
            made[kernel.name] = cost
            reference = Reference(kernel, judge.torch_device, judge.progress)
            for other in (other for other in profile.costs if not other.matches):
                other.matches += filter(None, [Matcher(other.site).match(reference)])
    return made


def add_shapes(judge: Judge, profile: ModelProfile, name: str) -> int:
    """Makes the shapes at which the model would call a kernel priority cases. Returns how many were new."""
    kernel, device_class = judge.workspace.kernel(name), judge.device.device_class
    served = [(match.case, cost) for cost in profile.costs for match in cost.matches if match.kernel.name == name]
    known = {case.label for case in kernel.contract.priority_cases(device_class)}
    text, count = judge.workspace.read(kernel.contract_path) or "", 0
    for case, cost in served:
        if case.label not in known and kernel.contract.element_count(case) <= MOST_ELEMENTS:
            known.add(case.label)
            weight = max(0.01, round(cost.time_us / max(each.time_us for _, each in served), 2))
            shapes = {"shape": case.shape, "weight": weight, "dtypes": [case.dtype], "classes": [device_class]}
            try:
                text, count = append(text, ["priority"], shapes), count + 1
            except NotEditable as error:
                raise BadInput(f"{kernel.contract_path}: cannot extend `priority`. Add {shapes} by hand.") from error
    if count:
        write_atomic(judge.workspace.root / kernel.contract_path, text)
    return count


def profile_record(judge: Judge, profile: ModelProfile, made: dict[str, Cost]) -> Experiment:
    name = profile.file.path.name
    families = [_family(kernel, profile, cost) for kernel, cost in made.items()]
    proposal = Proposal(kernel=None, title=f"{name}: where its time goes", proposer="qx", beam_changes=families)
    costliest = "; ".join(f"{cost.site.label}, {profile.share(cost.time_us):.0%}" for cost in profile.costs[:5])
    explanation = f"A run takes {profile.time_us / 1e3:.3g} ms. Its costliest modules: {costliest}."
    return judge.experiment(proposal, Outcome("RECORDED", Reason.PROFILE, explanation))


def _write(judge: Judge, cost: Cost) -> Kernel | None:
    site = cost.site
    name = _free_name(site.name, [path.name for path in judge.workspace.root.glob("kernels/*")])
    judge.progress.stage(f"writing the contract of {name}")
    try:
        draft = draft_contract(name, [Example(sharing_weights(site.module), site.args)], cut=True)
    except UnsuitableModule as refusal:
        cost.note = refusal.reason
        return None
    for argument, source in draft.sources.items():
        if is_state(source):
            draft.contract["arguments"][argument]["from_memory"] = True
    return write_contract(judge.workspace, name, draft)


def _free_name(title: str, taken: Sequence[str]) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][A-Za-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|\W+", "_", title, flags=re.ASCII)
    name = cpp_name(words.lower()[:48])
    return next(
        each for each in itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2))) if each not in taken
    )


def _family(kernel: str, profile: ModelProfile, cost: Cost) -> BeamChange:
    name, site = profile.file.path.name, cost.site
    fields = {
        "Parent result": "torch's own module.",
        "Hypothesis": (
            f"{site.label} takes {profile.share(cost.time_us):.0%} of {name}. One kernel at the roofline would save "
            f"{profile.share(cost.saving_us):.0%} of the model's time."
        ),
        "Evidence so far": "none yet.",
        "Next action": "write a first variant that reads each weight once.",
        "Kill criteria": "three experiments without a win.",
        "Kernel": kernel,
    }
    title = f"{kernel}: one kernel for {site.name}"
    return BeamChange(action="add", title=title, reason=f"It is among the costliest modules of {name}.", fields=fields)
