# SPDX-License-Identifier: MIT
"""A run while it works: lines that scroll by and, in a terminal, a live panel below them."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qx.base.progress import Progress
from qx.beam.moves import Move
from qx.beam.status import FamilyStatus
from qx.cli.views.beam import STATE_STYLES
from qx.cli.views.experiment import badge, text, verdict_line
from qx.contract.records.experiment import WINS, Decision, Experiment, Verdict
from qx.contract.records.reasons import Reason
from qx.loop.phases import Watcher
from qx.loop.run import RunOptions
from qx.review.wording import one_line

# Drawing takes a core from what is being timed on a CPU device, so it is rare.
REFRESHES_PER_SECOND = 1
MOST_FAMILIES = 8
MOST_DECISIONS = 4
# These change the course of a run, so they stay in the scrollback. The record keeps all.
_TURNING_POINTS = ("next_family", "escalation", "cleanup", "combine", "separate", "family", "refill", "credit")


@contextmanager
def watching(out: Console, options: RunOptions) -> Iterator[Watcher]:
    view = _View(out, options)
    live = Live(view, console=out, refresh_per_second=REFRESHES_PER_SECOND, transient=True, redirect_stdout=False)
    with live if out.is_interactive else nullcontext():
        yield Watcher(Progress(view.on_stage, view.on_note), view.on_beam, view.on_move, view.on_record)


class _View:
    def __init__(self, out: Console, options: RunOptions) -> None:
        self._out, self._options = out, options
        self._statuses: Sequence[FamilyStatus] = ()
        self._moves: dict[str | None, Move] = {}
        self._stage = ("starting", 0, 0)
        self._decisions: list[Decision] = []
        self._verdicts: Counter[Verdict] = Counter()

    def on_stage(self, name: str, done: int, total: int) -> None:
        if name != self._stage[0] and not self._out.is_interactive:
            self._line(text(f"  {name}"))
        self._stage = (name, done, total)

    def on_note(self, note: str) -> None:
        self._line(text(note))

    def on_beam(self, statuses: Sequence[FamilyStatus]) -> None:
        if not self._statuses and not self._out.is_interactive:
            for status in statuses:
                self._line(text(one_line(f"Beam: {status.family.title} ({status.state}). {status.reason}")))
        self._statuses = statuses

    def on_move(self, move: Move) -> None:
        if not move.note:
            self._line(text(f"▶ {one_line(move.proposal.title)}", "bold"))
        # A move that a model has worked on comes a second time, with its first decisions still in it.
        earlier = self._moves.get(move.proposal.family)
        self._decided(move.proposal.decisions[len(earlier.proposal.decisions) if earlier else 0 :], not move.note)
        self._moves[move.proposal.family] = move

    def on_record(self, experiment: Experiment) -> None:
        self._line(verdict_line(experiment))
        if experiment.verdict not in WINS and experiment.reason not in (Reason.CONCLUDED, Reason.REFILL):
            self._line(text(f"  {one_line(experiment.explanation)}", "dim"))
        for change in experiment.beam_changes:
            if change.action in ("add", "park"):
                self._line(text(f"  {'New family' if change.action == 'add' else 'Parked'}: {one_line(change.title)}"))
        self._decided([each for each in experiment.decisions if each.rule in ("credit", "family", "refill")], True)
        self._verdicts.update([experiment.verdict])
        self._moves.pop(experiment.family, None)
        self._stage = ("planning", 0, 0)

    def _decided(self, decisions: Sequence[Decision], aloud: bool) -> None:
        self._decisions = [*self._decisions, *decisions][-MOST_DECISIONS:]
        for decision in decisions:
            if aloud and (decision.rule in _TURNING_POINTS or not self._out.is_interactive):
                self._line(text(f"  {_said(decision)}", "dim"))

    def _line(self, line: Text) -> None:
        elapsed = text(f"{_clock(time.monotonic() - self._options.started)} ", "dim")
        self._out.print(Text.assemble(elapsed, line), soft_wrap=not self._out.is_interactive)

    def __rich__(self) -> RenderableType:
        elapsed, budget_s = time.monotonic() - self._options.started, self._options.budget_s
        title = f"qx  {_clock(elapsed)}" + (f" of {_clock(budget_s)}" if math.isfinite(budget_s) else "")
        verdicts = Text("   ").join(
            Text.assemble(badge(name), f" {count}") for name, count in dict(self._verdicts).items()
        )
        rows = Table.grid(padding=(0, 2), expand=True)
        rows.add_column(style="dim", no_wrap=True, width=8)
        rows.add_column(ratio=1, no_wrap=True)
        rows.add_row("Beam", self._beam())
        rows.add_row("Now", self._now())
        rows.add_row("Decided", Group(*(text(_said(decision)) for decision in self._decisions)))
        rows.add_row("Verdicts", verdicts or text("none yet", "dim"))
        return Panel(rows, title=title, title_align="left", subtitle="Ctrl-C stops cleanly", border_style="dim")

    def _beam(self) -> RenderableType:
        table = Table.grid(padding=(0, 2), expand=True)
        table.add_column(no_wrap=True, ratio=1)
        table.add_column(no_wrap=True, width=9)
        table.add_column(no_wrap=True, ratio=1, style="dim")
        for status in sorted(self._statuses, key=lambda each: not each.is_open)[:MOST_FAMILIES]:
            number, working = status.family.entry.number, status.family.title in self._moves
            state = text("working", "bold cyan") if working else text(status.state, STATE_STYLES[status.state])
            name = one_line(f"{number}. {status.family.title}" if number else status.family.title)
            table.add_row(text(name, "bold" if working else ""), state, text(one_line(status.reason)))
        return table

    def _now(self) -> RenderableType:
        name, done, total = self._stage
        table = Table.grid(padding=(0, 2))
        bar: list[RenderableType] = (
            [ProgressBar(total, done, width=20), text(f"{done}/{total}", "dim")] if total else []
        )
        table.add_row(text(one_line(name), "cyan"), *bar)
        return table


def _said(decision: Decision) -> str:
    subject = f"{decision.outcome}: " if decision.rule in ("next_family", "standing question") else ""
    return one_line(f"{decision.rule.replace('_', ' ')}: {subject}{decision.reason}")


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes:2}:{second:02}"
