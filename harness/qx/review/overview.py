# SPDX-License-Identifier: MIT
"""What the morning's reader asks first: what waits, what got faster, what failed, and what it cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from qx.contract.records.experiment import Experiment, ModelUse
from qx.contract.records.reasons import Reason
from qx.contract.records.run import Run
from qx.contract.workspace import Workspace
from qx.git.state import require_checked_out
from qx.record.store import Store
from qx.review import wording
from qx.review.gains import Gain, by_kernel_and_device, gains
from qx.review.history import ReviewHistory
from qx.review.scoreboard import KernelRow, Scoreboard, margins, model_gains
from qx.review.selection import Selection

_ENDINGS: dict[str | None, str] = {
    "budget": "time was up",
    "max_usd": "money cap reached",
    "beam_empty": "no step left in the families that it worked",
    "waiting": "ideas are on hold: see qx beam",
    "needs_person": "it needs you: run it again to see why",
    "bad_input": "bad input: run it again to see where",
}
_FAILURES = (
    Reason.INCUMBENT_FAILS,
    Reason.WRONG_RESULT,
    Reason.FORBIDDEN,
    Reason.CRASH,
    Reason.TIMEOUT,
    Reason.BUILD_FAILED,
    Reason.IMPLAUSIBLE,
    Reason.NOT_APPLIED,
    Reason.SEARCH_FAILED,
    Reason.NODE_LOST,
    Reason.BAD_REPLY,
    Reason.REFUSED,
)


def has_failed(experiment: Experiment) -> bool:
    """Something went wrong in it, which is more than being no faster."""
    return experiment.reason in _FAILURES


@dataclass(frozen=True)
class Overview:
    history: ReviewHistory
    all_runs: list[Run]
    damaged: list[str]
    selection: Selection = field(default_factory=Selection)

    @classmethod
    def read(cls, workspace: Workspace, *, samples: bool = True) -> "Overview":
        store = Store(workspace.root, samples=samples)
        if not (experiments := store.experiments()):
            require_checked_out(workspace.root, "perf")
        return cls(ReviewHistory(experiments, workspace), store.runs(), store.damaged)

    def narrowed(self, since: str | None = None, kernel: str | None = None, device: str | None = None) -> "Overview":
        """Whether a win holds is still decided from all records."""
        return replace(self, selection=Selection.of(self.history, since, kernel, device))

    @property
    def workspace(self) -> Workspace:
        return self.history.workspace

    @cached_property
    def experiments(self) -> list[Experiment]:
        return self._selected(self.history.experiments)

    @cached_property
    def waiting(self) -> list[Experiment]:
        """However old they are: a win that waits is as much due the morning after next."""
        waiting, selection = self.history.waiting, replace(self.selection, since=None)
        return [each for each in waiting if selection.covers(each, self.history.device_of(each))]

    @cached_property
    def wins(self) -> list[Experiment]:
        return self._selected(self.history.wins)

    @cached_property
    def lapsed(self) -> list[Experiment]:
        return self._selected([win for win in self.history.applied if win.id in self.history.lapsed])

    @cached_property
    def failures(self) -> list[Experiment]:
        return list(filter(has_failed, self.experiments))

    @cached_property
    def broken(self) -> list[Experiment]:
        """For each kernel and device, the record that today's code fails its gates."""
        failed = [each for each in self.failures if each.reason == Reason.INCUMBENT_FAILS]
        newest = {(each.kernel, self.history.device_of(each)): each for each in failed}
        return [each for each in newest.values() if not self.history.today.doubt(each)]

    @property
    def rest(self) -> list[Experiment]:
        shown = {each.id for each in (*self.waiting, *self.wins)}
        return [each for each in self.experiments if each.id not in shown]

    @cached_property
    def gains(self) -> list[Gain]:
        selected = {(each.kernel, self.history.device_of(each)) for each in self.experiments}
        return [gain for gain in gains(self.history) if (gain.kernel, gain.device) in selected]

    @cached_property
    def scoreboards(self) -> list[Scoreboard]:
        """The device with the newest record comes first."""
        history, groups = self.history, by_kernel_and_device(self.history)
        tried = Counter((each.kernel, history.device_of(each)) for each in self.experiments if _is_a_try(each))
        failed = Counter((each.kernel, history.device_of(each)) for each in self.failures)
        boards = []
        for device in dict.fromkeys(map(history.device_of, reversed(self.experiments))):
            pairs = [(gain, (gain.kernel, device)) for gain in self.gains if gain.device == device]
            rows = [
                KernelRow(gain, self._selected(gain.wins), margins(history, groups[key]), tried[key], failed[key])
                for gain, key in pairs
            ]
            own = [each for each in self.experiments if history.device_of(each) == device]
            boards.append(Scoreboard(device, rows, model_gains(history, own)))
        return boards

    @property
    def headline(self) -> str:
        if not self.history.experiments:
            return "No experiment is recorded yet. Start with `qx run --beam`."
        if not self.experiments:
            return f"No experiment is recorded {self.selection.words}. {self._waits}"
        return f"{self._gained} {self._waits}"

    @property
    def _gained(self) -> str:
        """Counted on each device, as the rows are."""
        devices: dict[str, list[str]] = {}
        for board in self.scoreboards:
            gains = [row.gain for row in board.rows]
            if faster := sum(gain.is_faster and (gain.kernel, gain.device) in self._won for gain in gains):
                which = f"{faster} of {len(gains)} kernels" if len(gains) > 1 else gains[0].kernel
                devices.setdefault(which, []).append(board.device)
        if devices:
            places = (f" on {' and '.join(names)}" * (len(self.scoreboards) > 1) for names in devices.values())
            return " ".join(f"{which} got faster{where}." for which, where in zip(devices, places, strict=True))
        if any((model.ratio or 0) > 1 for board in self.scoreboards for model in board.models):
            return "The whole model got faster."
        return "No new speedup is applied." if self.selection.since else "No speedup is applied."

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self._whole_runs) + sum(each.seconds for each in self._outside_runs)

    @property
    def model_use(self) -> list[ModelUse]:
        """Runs know of calls that led to no experiment; an experiment speaks only where its run does not count."""
        spenders: list[Run | Experiment] = [*self._whole_runs, *self._outside_runs]
        return [use for spender in spenders for use in spender.model_use]

    @property
    def spent(self) -> dict[str, str]:
        figures = {
            "Experiments": f"{len(self.experiments):,}",
            "Wins applied": f"{len(self.wins):,}",
            "Time spent": wording.duration(self.seconds),
            "Money spent": wording.dollars(self.model_use),
        }
        if last := next((run for run in reversed(self._runs) if run.stop_reason), None):
            cost = f"{wording.duration(last.seconds)}, {wording.dollars(last.model_use)}"
            figures["Last run"] = f"{last.started:%b %d %H:%M}, {cost}"
            figures["Why it ended"] = _ENDINGS.get(last.stop_reason, str(last.stop_reason))
        return figures

    @property
    def failure_tally(self) -> str:
        counts = Counter(map(wording.outcome, self.failures))
        return ", ".join(f"{count:,}{' ×' * (count > 1)} {what}" for what, count in counts.most_common())

    def as_json(self) -> dict[str, object]:
        rows = {(row.gain.kernel, board.device): row for board in self.scoreboards for row in board.rows}
        return {
            "waiting": list(map(self._brief, self.waiting)),
            "wins": list(map(self._brief, self.wins)),
            "rest": list(map(self._brief, self.rest)),
            "lapsed": [win.id for win in self.lapsed],
            "failed": [each.id for each in self.failures],
            "gains": [rows[gain.kernel, gain.device].as_json() for gain in self.gains],
            "models": [model.as_json() for board in self.scoreboards for model in board.models],
            "verdicts": Counter(each.verdict for each in self.experiments),
            "seconds": self.seconds,
            "usd": sum(use.usd or 0 for use in self.model_use),
            "unpriced_calls": sum(use.usd is None for use in self.model_use),
            "damaged": self.damaged,
        }

    @property
    def _waits(self) -> str:
        count, others = len(self.waiting), len(self.history.waiting) - len(self.waiting)
        waits = f"{wording.counted(count, 'win')} wait{'s' * (count == 1)}" if count else "No win waits"
        return f"{waits} for you{f' here, and {others:,} outside this selection' if others else ''}."

    @cached_property
    def _won(self) -> set[tuple[str | None, str]]:
        return {(win.kernel, self.history.device_of(win)) for win in (*self.wins, *self.lapsed)}

    @cached_property
    def _whole_runs(self) -> list[Run]:
        """Those that lie wholly in the selection. Of the others only the selected experiments count."""
        selection, selected = self.selection, {each.id for each in self.experiments}
        cut = {each.run for each in self.history.experiments if each.id not in selected}
        if selection.kernel or selection.devices:
            cut |= {run.id for run in self.all_runs} - {each.run for each in self.experiments}
        return [run for run in self.all_runs if run.id not in cut and run.finished >= (selection.since or run.finished)]

    @property
    def _runs(self) -> list[Run]:
        """Those that have a part in the selection."""
        ids = {run.id for run in self._whole_runs} | {each.run for each in self.experiments}
        return [run for run in self.all_runs if run.id in ids]

    @cached_property
    def _outside_runs(self) -> list[Experiment]:
        counted = {run.id for run in self._whole_runs}
        return [each for each in self.experiments if each.run not in counted]

    def _selected(self, experiments: Sequence[Experiment]) -> list[Experiment]:
        return [each for each in experiments if self.selection.covers(each, self.history.device_of(each))]

    def _brief(self, experiment: Experiment) -> dict[str, object]:
        fields = {"id", "kernel", "family", "title", "verdict", "reason", "device", "gates", "speedup", "waits"}
        doubt = self.history.doubt(experiment)
        facts = {"standing": self.history.standing(experiment), "doubt": doubt}
        return experiment.model_dump(include=fields) | facts | {"speedup": self.history.speedup_of(experiment)}


def _is_a_try(experiment: Experiment) -> bool:
    return experiment.verdict not in ("RECORDED", "DEFERRED") or experiment.reason == Reason.NO_GAIN
