# SPDX-License-Identifier: MIT
"""All that the rules may look at."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from qx.base.errors import BadInput, unknown
from qx.beam.families import PROSE_STEP, BeamFamily, read_families
from qx.beam.history import History
from qx.beam.moves import Move
from qx.contract.devices.device import Device
from qx.contract.records.experiment import WINS, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel, Workspace
from qx.record.backlog.reader import read_backlog
from qx.record.documents.findings import PATH as FINDINGS
from qx.record.documents.findings import Finding, Findings, family_key, read_findings
from qx.record.standing import Today

# Each is checked against today's files before every experiment. An older patch that comes again is judged again.
REMEMBERED_VERDICTS = 200


@dataclass(frozen=True)
class BeamInputs:
    """What people may edit while a run goes on."""

    workspace: Workspace
    kernels: Mapping[str, Kernel]
    families: list[BeamFamily]
    parked: list[str]
    findings: Findings
    stamps: Mapping[str, object]
    """Of each kernel's files, taken before they were read."""

    @classmethod
    def read(cls, workspace: Workspace, earlier: "BeamInputs | None" = None) -> "BeamInputs":
        """Kernels whose files have not changed are taken from `earlier`."""
        stamps = {name: _kernel_stamp(kernel) for name, kernel in earlier.kernels.items()} if earlier else {}
        same = {name: earlier.kernels[name] for name in stamps if earlier and stamps[name] == earlier.stamps.get(name)}
        kernels = {name: same.get(name) or workspace.kernel(name) for name in workspace.kernel_names()}
        for kernel in kernels.values():
            if kernel.name not in same and kernel.contract.routed:
                kernel.routes()  # refuses one that cannot be read
        backlog = read_backlog(workspace.root)
        families = read_families(workspace, backlog, kernels)
        return cls(
            workspace,
            kernels,
            families,
            list(backlog.parked),
            _findings(workspace.root, _stamp(workspace.root / FINDINGS)),
            stamps,
        )


@lru_cache(maxsize=1)
def _findings(root: Path, stamp: object) -> Findings:
    """They grow all night, so they are parsed again only when their `stamp` has changed."""
    return read_findings(root)


def _kernel_stamp(kernel: Kernel) -> object:
    paths = {kernel.contract_path, kernel.reference_path, *map(kernel.source_path, kernel.contract.variants)}
    return {path: _stamp(kernel.workspace.root / path) for path in paths}


def _stamp(path: Path) -> object:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_ctime_ns, stat.st_size


@dataclass(frozen=True)
class Focus:
    """The part of the beam that the user steers towards."""

    family: str | None = None
    """A title."""
    kernel: str | None = None

    @classmethod
    def of(cls, inputs: BeamInputs, family: str | None, kernel: str | None) -> "Focus":
        """`family` may be a number or part of a title."""
        if kernel is not None and kernel not in inputs.kernels:
            raise unknown("kernel", kernel, inputs.kernels)
        if family is None:
            return cls(None, kernel)
        wanted = family.strip().casefold()
        exact = [each for each in inputs.families if wanted in (str(each.entry.number), each.title.casefold())]
        partial = [each for each in inputs.families if wanted in each.title.casefold() and not wanted.isdigit()]
        titles = [each.title for each in exact or partial]
        if len(titles) != 1:
            near = titles or difflib.get_close_matches(family, [each.title for each in inputs.families], 5, 0)
            problem = "fits several families" if titles else "is not on the beam"
            hint = f"Give the number or title of one of: {'; '.join(near)}" if near else "The beam is empty"
            raise BadInput(f"--family {family!r} {problem}. {hint}.")
        return cls(titles[0], kernel)

    def covers(self, family: BeamFamily) -> bool:
        return self.family in (None, family.title) and self.kernel in (None, family.kernel_name)


@dataclass(frozen=True)
class Obstacle:
    """Why the author cannot work here."""

    reason: Reason
    explanation: str


@dataclass(frozen=True)
class BeamState:
    inputs: BeamInputs
    history: History
    device: Device | None
    """None where `qx beam` finds no record to learn it from."""
    focus: Focus = field(default_factory=Focus)
    model: str = ""
    no_author: Obstacle | None = None
    may_run_model_code: bool = True
    run_id: str = ""
    applies: bool = False
    """Whether a win changes the incumbent."""
    seconds_left: float = float("inf")
    tune_seconds: float = 0
    under_way: tuple[Move, ...] = ()
    """What like devices are working on."""
    devices: int = 1
    """How many like devices work on this beam."""

    @cached_property
    def today(self) -> Today:
        """Says whether a record still describes the workspace."""
        inputs, unwritten = self.inputs, self.history.unwritten
        kernels = {} if unwritten.files else inputs.kernels
        return Today(inputs.workspace.patched(unwritten), self.history.aftermath, kernels)

    def is_free(self, move: Move) -> bool:
        return self._claimed.isdisjoint(move.claims)

    def is_at_work(self, family: BeamFamily) -> bool:
        return ("family", family.title) in self._claimed

    @cached_property
    def _claimed(self) -> set[tuple[object, ...]]:
        return {claim for move in self.under_way for claim in move.claims}

    @property
    def on_target(self) -> bool:
        return self.device is not None and self.inputs.workspace.settings.is_target(self.device)

    def attempts(self, family: BeamFamily) -> list[Experiment]:
        """Those on the family's present hypothesis: drafts for an earlier wording do not count against it."""
        key = family.prose.key
        attempts = self.history.of_family[family.title]
        return [each for each in attempts if each.step == key or not str(each.step).startswith(PROSE_STEP)]

    def incumbent_failure(self, kernel: str | None) -> Experiment | None:
        """While its files stay the same. Each run looks once more, since the cause may have lain outside them."""
        record = self.history.failing.get(kernel)
        if record is None or self.run_id not in ("", record.run):
            return None
        return None if self.today.doubt(record) else record

    def wins(self, family: BeamFamily) -> list[Experiment]:
        """Those that still hold."""
        won = (each for each in self.attempts(family) if each.verdict in WINS)
        return [win for win in won if not self.today.doubt(win, as_step=True)]

    def why_ended(self, title: str, reason: str) -> str:
        """The reason on record, unless it rests on wins that have lapsed since."""
        lapses = self.today.lapses(self.history.final_wins.get(title, []))
        return f"It has ended, but {lapses}." if lapses else reason

    def judged_patches(self, kernel: str | None) -> dict[str, str]:
        """Fingerprints of the patches that need no second verdict, each with the id of its first."""
        recent = self.history.since_change[kernel][-REMEMBERED_VERDICTS:]
        judged = (each for each in recent if each.comparison or each.verdict == "REJECTED")
        current = {each.patch.fingerprint: each.id for each in judged if not self.today.doubt(each)}
        return current | self.history.unwanted

    def rejection_of(self, title: str) -> Finding | None:
        return self._rejections_by_title.get(family_key(title))

    @cached_property
    def _rejections_by_title(self) -> dict[str, Finding]:
        return {key: finding for finding in self.rejections for key in finding.keys}

    @cached_property
    def rejections(self) -> list[Finding]:
        """Those that hold on this device."""
        name = self.history.device_name.casefold()
        found = [each for each in self.inputs.findings.rejections if each.experiment not in self.history.of_namesakes]
        return [finding for finding in found if not finding.device or finding.device.casefold() in name]
