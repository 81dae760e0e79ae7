# SPDX-License-Identifier: MIT
"""What the morning's reader asks first: what got faster, what waits, and what it cost."""

from collections import Counter
from dataclasses import dataclass

from qx.contract.experiment import Experiment, ModelUse
from qx.contract.run import Run
from qx.contract.workspace import Workspace
from qx.record.store import Store
from qx.review import wording
from qx.review.gains import Gain, gains
from qx.review.history import ReviewHistory

_ENDINGS: dict[str | None, str] = {
    "budget": "time was up",
    "max_usd": "money cap reached",
    "beam_empty": "no idea left",
    "waiting": "ideas are on hold: see qx beam",
    "needs_person": "it needs you: run it again to see why",
    "bad_input": "bad input: run it again to see where",
}


@dataclass(frozen=True)
class Overview:
    workspace: Workspace
    history: ReviewHistory
    gains: list[Gain]
    runs: list[Run]
    damaged: list[str]

    @classmethod
    def read(cls, workspace: Workspace) -> "Overview":
        store = Store(workspace.root)
        history = ReviewHistory(store.experiments())
        return cls(workspace, history, gains(workspace, history), store.runs(), store.damaged)

    @property
    def rest(self) -> list[Experiment]:
        shown = {each.id for each in (*self.history.waiting, *self.history.wins)}
        return [each for each in self.history.experiments if each.id not in shown]

    @property
    def headline(self) -> str:
        if not self.history.experiments:
            return "No experiment is recorded yet. Start with `qx run --beam`."
        faster = {win.kernel for win in self.history.wins if win.speedup}
        kernels = {gain.kernel for gain in self.gains}
        which = f"{len(faster)} of {len(kernels)} kernels" if len(kernels) > 1 else "".join(kernels)
        wins = f"{which} got faster." if faster else "No speedup is applied."
        waiting = len(self.history.waiting)
        waits = f"{wording.counted(waiting, 'win')} wait{'s' * (waiting == 1)}" if waiting else "No win waits"
        return f"{wins} {waits} for you."

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs) + sum(each.seconds for each in self._without_run)

    @property
    def model_use(self) -> list[ModelUse]:
        """Runs know of calls that led to no experiment; an experiment speaks only where its run's record is lost."""
        spenders: list[Run | Experiment] = [*self.runs, *self._without_run]
        return [use for spender in spenders for use in spender.model_use]

    @property
    def spent(self) -> dict[str, str]:
        figures = {
            "Experiments": f"{len(self.history.experiments):,}",
            "Wins applied": f"{len(self.history.wins):,}",
            "Time spent": wording.duration(self.seconds),
            "Money spent": wording.dollars(self.model_use),
        }
        if last := next((run for run in reversed(self.runs) if run.stop_reason), None):
            cost = f"{wording.duration(last.seconds)}, {wording.dollars(last.model_use)}"
            figures["Last run"] = f"{last.started:%b %d %H:%M}, {cost}"
            figures["Why it ended"] = _ENDINGS.get(last.stop_reason, str(last.stop_reason))
        return figures

    def as_json(self) -> dict[str, object]:
        return {
            "waiting": list(map(self._brief, self.history.waiting)),
            "wins": list(map(self._brief, self.history.wins)),
            "rest": list(map(self._brief, self.rest)),
            "gains": [gain.as_json() for gain in self.gains],
            "verdicts": Counter(each.verdict for each in self.history.experiments),
            "seconds": self.seconds,
            "usd": sum(use.usd or 0 for use in self.model_use),
            "unpriced_calls": sum(use.usd is None for use in self.model_use),
            "damaged": self.damaged,
        }

    @property
    def _without_run(self) -> list[Experiment]:
        known = {run.id for run in self.runs}
        return [each for each in self.history.experiments if each.run not in known]

    def _brief(self, experiment: Experiment) -> dict[str, object]:
        fields = {"id", "kernel", "family", "title", "verdict", "reason", "device", "gates", "speedup", "waits"}
        return experiment.model_dump(include=fields) | {"standing": self.history.standing(experiment)}
