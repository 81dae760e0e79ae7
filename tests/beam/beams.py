# SPDX-License-Identifier: MIT
"""Backlogs for the planted workspace, and a beam that is played with made-up verdicts."""

import shutil
from dataclasses import replace

from qx.beam.goals.endings import conclude
from qx.beam.history import History
from qx.beam.moves import AskAdvisor, AskAuthor, Stop
from qx.beam.planner import plan
from qx.beam.state import BeamInputs, BeamState, Obstacle
from qx.beam.status import survey
from qx.contract.records.experiment import Experiment, ProfileReport, new_id
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.experiment.jobs import NoteJob, ProfileJob, TryJob
from qx.record.documents import pages
from qx.record.store import was_applied
from sample_records import environment, record, win
from support import PLANTED_SOURCE

NO_MODEL = Obstacle("needs_model", "This step needs a model.")
VERDICTS = {
    "faster": "KEPT",
    "waits": "CANDIDATE",
    "slower": "REJECTED",
    "regresses": "MIXED",
    "overlap": "INCONCLUSIVE",
    "neutral": "INCONCLUSIVE",
    "refused": "DEFERRED",
    "bad_reply": "DEFERRED",
    "needs_device": "DEFERRED",
}


def family(title, steps=None, kernel="scale", kill="a person decides.", target=None):
    fields = {"Hypothesis": "It repeats its work.", "Next action": "Do it once.", "Kill criteria": kill}
    fields |= {"Kernel": kernel, "Target": target, "Steps": steps}
    return "\n".join([title, *(f"- {label}: {value}" for label, value in fields.items() if value)])


def write_backlog(root, *families, parked=()):
    beam = "".join(f"### {number}. {text}\n\n" for number, text in enumerate(families, 1))
    ideas = "".join(f"- {idea}\n" for idea in parked)
    (root / "perf").mkdir(exist_ok=True)
    (root / "perf/backlog.md").write_text(f"# Backlog\n\n## Beam\n\n{beam}## Parked (not on the beam)\n\n{ideas}")


def patch_step(root, name, old="kRepeats = 16", new="kRepeats = 1", path=PLANTED_SOURCE):
    before = (root / path).read_text()
    (root / "perf").mkdir(exist_ok=True)
    (root / f"perf/{name}.diff").write_text(FileChange(path=path, before=before, after=before.replace(old, new)).diff())
    return f"patch perf/{name}.diff"


def patch_steps(root, prefix, count):
    return "; ".join(patch_step(root, f"{prefix}{n}", "over,", f"over ({prefix}{n}),") for n in range(count))


def add_kernel(root, name):
    shutil.copytree(root / "kernels/scale", root / "kernels" / name)


class Played:
    """The real rules and documents, with each verdict given by the test. No patch is ever written."""

    def __init__(self, root, **beam):
        self.root, self.records, self.state_fields = root, [], {"no_author": NO_MODEL} | beam
        self.use_device("Test CPU", "cpu")

    def use_device(self, name, device_class, **fields):
        made = environment(name)
        device = made.device.model_copy(update={"device_class": device_class, **fields})
        self.environment = made.model_copy(update={"device": device})

    @property
    def state(self):
        device = self.environment.device
        inputs = BeamInputs.read(Workspace.find(self.root))
        history = History(device, self.records)
        history.unwritten = Patch(
            files=[change for win in filter(was_applied, self.records) for change in win.patch.files]
        )
        return BeamState(inputs, history, device, **self.state_fields)

    @property
    def next(self):
        beam = self.state
        return plan(survey(beam), beam)

    @property
    def states(self):
        return {standing.family.title: standing.state for standing in survey(self.state)}

    def play(self, *reasons, **fields):
        """Gives each of the next moves one of `reasons`. None takes a note, a profile or advice as it comes."""
        played = []
        for reason in reasons:
            move = self.next
            assert not isinstance(move, Stop), move
            assert (reason is None) == (isinstance(move.work, NoteJob | ProfileJob | AskAdvisor)), move
            played.append(self.enter(Experiment.of(move.proposal, **self._outcome(move, reason) | fields)))
        return played

    def enter(self, experiment):
        beam = self.state
        beam = replace(beam, history=beam.history.including(experiment))
        changes = conclude(survey(beam), beam).changes
        experiment = experiment.model_copy(update={"beam_changes": [*experiment.beam_changes, *changes]})
        self.records.append(experiment)
        for name in ("perf/backlog.md", "perf/findings.md"):
            path = self.root / name
            text = path.read_text() if path.exists() else None
            path.write_text(pages.updated(name, text, experiment, self.records))
        return experiment

    def note(self, **fields):
        where = {"device": self.environment.device.name, "environment": self.environment, "kernel": "scale"}
        return self.enter(record(new_id(), **where | fields))

    def _outcome(self, move, reason):
        outcome = {"device": self.environment.device.name, "environment": self.environment, "explanation": "Made up."}
        if move.note:
            return outcome | move.note._asdict()
        if isinstance(move.work, ProfileJob):
            report = ProfileReport(case=win().timings[0].case, bottleneck="launch", conclusion="", figures={})
            return outcome | {"verdict": "RECORDED", "reason": "profile", "profile": report}
        verdict = VERDICTS.get(reason, "RECORDED")
        if verdict not in ("RECORDED", "DEFERRED"):
            ratio = {"faster": 2, "waits": 2, "slower": 0.8}.get(reason, 1.01)
            outcome |= {"comparison": win().comparison.model_copy(update={"ratio": ratio}), "seconds": 40}
            outcome |= {"speedup": 2} if ratio == 2 else {}
        return outcome | {"verdict": verdict, "reason": reason or "advice"}


def kind(move):
    if isinstance(move.work, TryJob):
        return "tune" if move.work.variants else "judge"
    return {AskAuthor: "write", AskAdvisor: "advise", NoteJob: "note", ProfileJob: "profile"}[type(move.work)]


def actions(experiment):
    return [(change.action, change.title) for change in experiment.beam_changes]


def decided(proposal, rule):
    return next(decision for decision in proposal.decisions if decision.rule == rule)
