# SPDX-License-Identifier: MIT
"""Puts the zoo before the real judge."""

import contextlib
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Proposal
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.device.builds.units import Unit, make_unit
from qx.experiment.runner import open_runner
from qx.judge.gates.runner import GateReport
from qx.judge.judge import Judge
from qx.propose.patches.candidates import from_source
from zoo.honest import HONEST
from zoo.specimen import KERNELS, Specimen
from zoo.wrong import WORK_ELSEWHERE, WRONG

# A wrong kernel that is merely slower, or that does not build, says nothing about the gates.
CAUGHT = ("wrong_result", "forbidden", "crash", "implausible")


class Zoo:
    """A workspace with one contract per kernel and dtype, and its judge."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge

    def prepare(self, specimens: Sequence[Specimen]) -> None:
        """Compiles in a few large batches what the judge would compile one by one."""
        # A forbidden import spoils a whole library, so these would make the builder halve their batch again and again.
        apart = [[self._unit(each)] for each in specimens if each in WORK_ELSEWHERE]
        together = [self._unit(each) for each in specimens if each not in WORK_ELSEWHERE]
        incumbents = [self._unit(each, "plain") for each in specimens]
        self.judge.session.builder.build([*incumbents, *together], *apart, progress=self.judge.progress)

    def refusal(self, specimen: Specimen, seed: int | None = None) -> tuple[Reason, str]:
        """From the gates, or from the whole judge for a kernel that only the timing or the sanitizer stops."""
        report = self.gate(specimen, seed)
        if report.reason:
            return report.reason, f"{report.explanation} {report.diagnostic * (report.reason not in CAUGHT)}".strip()
        proposal = Proposal(kernel=_folder(specimen), title=specimen.name, patch=self.patch(specimen))
        experiment = self.judge.judge(proposal, seed)
        return experiment.reason, experiment.explanation

    def gate(self, specimen: Specimen, seed: int | None = None) -> GateReport:
        return self.judge.gate(_folder(specimen), self.patch(specimen), seed)

    def patch(self, specimen: Specimen) -> Patch:
        return from_source(self.judge.workspace.kernel(_folder(specimen)), self.judge.device, "zoo", specimen.source)

    def _unit(self, specimen: Specimen, variant: str = "zoo") -> Unit:
        kernel = self.judge.workspace.patched(self.patch(specimen)).kernel(_folder(specimen))
        return make_unit(kernel, Setting(variant=variant), kernel.contract.dtypes[0])


def write_contract(root: Path, folder: str, specimen: Specimen, source: str | None = None) -> None:
    """The specimen's contract, with `source` in place of the plain variant."""
    files = {
        name: (KERNELS / specimen.kernel / name).read_text() for name in ("kernel.yaml", "reference.py", "plain.cpp")
    }
    if specimen.dtype:
        files["kernel.yaml"] = files["kernel.yaml"].replace("dtypes: [f32]", f"dtypes: [{specimen.dtype}]")
    for name, text in (files | ({"plain.cpp": source} if source else {})).items():
        write_atomic(root / "kernels" / folder / name, text)


def write_as_incumbents(root: Path, specimens: Sequence[Specimen], device_class: str) -> None:
    """A workspace in which each specimen is a kernel of its own, as a pack needs it."""
    for each in specimens:
        write_contract(root, re.sub(r"\W+", "_", each.name)[:60], each, each.source)
    write_atomic(root / "qx.yaml", f"targets: [{device_class}]\n")


@contextlib.contextmanager
def open_zoo(root: Path, specimens: Sequence[Specimen]) -> Iterator[Zoo]:
    for each in specimens:
        write_contract(root, _folder(each), each)
    write_atomic(root / "qx.yaml", "targets: [cpu]\n")
    with open_runner(Workspace.find(root), "cpu", Progress()) as runner:
        zoo = Zoo(runner.judge)
        zoo.prepare(specimens)
        yield zoo


def run_zoo(root: Path, seed: int, only: str = "") -> dict:
    started, refusals, reports = time.monotonic(), {}, {}
    wrong, honest = ([each for each in listed if re.search(only, each.name)] for listed in (WRONG, HONEST))
    with open_zoo(root, [*wrong, *honest]) as zoo:
        for each in wrong:
            refusals[each.name] = zoo.refusal(each, seed)
            print(each.name, *refusals[each.name], sep=" | ", file=sys.stderr, flush=True)
        for each in honest:
            reports[each.name] = report = zoo.gate(each, seed)
            order = report.results.get("work_item_order")
            print(each.name, report.explanation, order and order.status, sep=" | ", file=sys.stderr, flush=True)
    return {
        "device": zoo.judge.device.name,
        "contracts": len({each.kernel for each in wrong}),
        "wrong": len(wrong),
        "wrong_not_caught": [name for name, (reason, _) in refusals.items() if reason not in CAUGHT],
        "honest": len(honest),
        "honest_refused": [name for name, report in reports.items() if not report.passed],
        "seconds": round(time.monotonic() - started, 1),
    }


def _folder(specimen: Specimen) -> str:
    return "_".join(filter(None, [specimen.kernel, specimen.dtype]))
