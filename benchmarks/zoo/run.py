# SPDX-License-Identifier: MIT
"""Puts the zoo before the real judge, on the CPU device."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from qx.adopt.example import example_files
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.experiment import Experiment, Proposal
from qx.contract.patch import Patch
from qx.contract.routes import Setting
from qx.contract.workspace import Workspace
from qx.cpp.knobs import set_knobs
from qx.device.builds.units import Unit, make_unit
from qx.experiment.runner import open_runner
from qx.judge.gates.runner import GateReport
from qx.judge.judge import Judge
from qx.propose.patches.candidates import from_source
from zoo.honest import HONEST
from zoo.specimen import TIMED, Specimen
from zoo.wrong import WORK_ELSEWHERE, WRONG

# A wrong kernel that is merely slower, or that does not build, says nothing about the gates.
CAUGHT = ("wrong_result", "forbidden", "crash", "implausible")


class Zoo:
    """A workspace with one narrowed contract per kernel and dtype, and its judge."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge

    def prepare(self, specimens: Sequence[Specimen]) -> None:
        """Compiles in a few large batches what the judge would compile one by one."""
        # A forbidden import spoils a whole library, so these would make the builder halve their batch again and again.
        apart = [[self._unit(each)] for each in specimens if each in WORK_ELSEWHERE]
        together = [self._unit(each) for each in specimens if each not in WORK_ELSEWHERE]
        incumbents = [self._unit(each, "plain") for each in specimens]
        self.judge.session.builder.build([*incumbents, *together], *apart, progress=self.judge.progress)

    def verdict(self, specimen: Specimen, seed: int | None = None) -> Experiment:
        proposal = Proposal(kernel=_folder(specimen), title=specimen.name, patch=self._patch(specimen))
        return self.judge.judge(proposal, seed)

    def gate(self, specimen: Specimen, seed: int | None = None) -> GateReport:
        return self.judge.gate(_folder(specimen), self._patch(specimen), seed)

    def _patch(self, specimen: Specimen) -> Patch:
        return from_source(self.judge.workspace.kernel(_folder(specimen)), self.judge.device, "zoo", specimen.source)

    def _unit(self, specimen: Specimen, variant: str = "zoo") -> Unit:
        kernel = self.judge.workspace.patched(self._patch(specimen)).kernel(_folder(specimen))
        return make_unit(kernel, Setting(variant=variant), specimen.dtype)


def write_kernel(root: Path, kernel: str, folder: str, shapes: Sequence[Mapping[str, int]], dtypes: list[str]) -> None:
    """A shipped kernel under another name, timed at `shapes` alone."""
    for path, text in example_files("cpu").items():
        if path == f"kernels/{kernel}/kernel.yaml":
            narrowed = {"dtypes": dtypes, "priority": [{"shape": dict(shape)} for shape in shapes], "guards": []}
            text = yaml.safe_dump(yaml.safe_load(text) | narrowed, sort_keys=False)
        if path.startswith((f"kernels/{kernel}/", "kernels/common/")) or path == "qx.yaml":
            write_atomic(root / path.replace(kernel, folder, 1), text)


@contextlib.contextmanager
def open_zoo(root: Path) -> Iterator[Zoo]:
    specimens = [*WRONG, *HONEST]
    for folder, each in {_folder(each): each for each in specimens}.items():
        write_kernel(root, each.kernel, folder, [TIMED[each.kernel]], [each.dtype])
        # Only a winner meets the sanitizer, so the incumbent must lose clearly, even on a busy machine.
        plain = root / f"kernels/{folder}/variants/plain.cpp"
        plain.write_text(set_knobs(plain.read_text(), {"kWorkGroup": 4096}))
    with open_runner(Workspace.find(root), "cpu", Progress()) as runner:
        zoo = Zoo(runner.judge)
        zoo.prepare(specimens)
        yield zoo


def run_zoo() -> dict:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, open_zoo(Path(folder)) as zoo:
        verdicts = {each.name: zoo.verdict(each) for each in WRONG}
        reports = {each.name: zoo.gate(each) for each in HONEST}
    return {
        "device": zoo.judge.device.name,
        "wrong": len(WRONG),
        "wrong_not_caught": [name for name, judged in verdicts.items() if judged.reason not in CAUGHT],
        "honest": len(HONEST),
        "honest_refused": [name for name, report in reports.items() if not report.passed],
        "verdicts": {name: f"{judged.verdict} {judged.reason}" for name, judged in verdicts.items()},
        "seconds": round(time.monotonic() - started, 1),
    }


def _folder(specimen: Specimen) -> str:
    return f"{specimen.kernel}_{specimen.dtype}"
