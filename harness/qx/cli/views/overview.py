# SPDX-License-Identifier: MIT
"""The one screen of `qx review`: what waits, what got faster, what failed, and what it cost."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from qx.cli.views.experiment import badge, section, text
from qx.contract.records.experiment import Experiment
from qx.review import wording
from qx.review.gains import HOW_TO_MEASURE
from qx.review.history import ReviewHistory
from qx.review.overview import Overview
from qx.review.scoreboard import KernelRow, Scoreboard

_LATEST = 3
_LATEST_WAITING = 8
_WIN_COLUMNS = 18


def show_overview(console: Console, overview: Overview, everything: bool = False) -> None:
    history, boards = overview.history, overview.scoreboards
    console.print(text(overview.headline, "bold"))
    if overview.experiments and overview.selection.words:
        console.print(text(f"Only experiments {overview.selection.words}.", "dim"))

    def listed(heading: str, experiments: Sequence[Experiment], *more: Text, most: int = _LATEST) -> None:
        shown = experiments if everything else experiments[-most:]
        cut = f" (the latest {most} of {len(experiments):,})" * (len(shown) < len(experiments))
        if shown:
            section(console, heading + cut, _listing(history, shown, len(boards) != 1), *more)

    how = text("qx review accept ID  |  qx review reject ID --why TEXT", "dim")
    listed("Waiting for your decision", overview.waiting, how, most=_LATEST_WAITING)
    listed("Today's code fails its gates: mend it, or revert what broke it", overview.broken, most=_LATEST_WAITING)
    for board in boards if everything else boards[:1]:
        section(console, f"On {board.device}", *_scoreboard(history, board, console.width))
    for board in [] if everything else boards[1:]:
        console.print(text(f"  Another device: `qx review --device {shlex.quote(board.device)}`", "dim"))
    listed("Wins, each against the version before it", overview.wins if everything else [])
    listed("Wins that no longer hold", overview.lapsed)
    listed(f"Failed: {overview.failure_tally}", overview.failures)
    above = {each.id for each in (*overview.lapsed, *overview.failures)}
    rest = [each for each in overview.rest if each.id not in above]
    listed("The rest", rest, _tally(rest))
    if overview.experiments:
        spent = (Text.assemble(text(f"{label}: ", "dim"), text(figure)) for label, figure in overview.spent.items())
        console.print(Text("\n").append(Text(". ").join(spent)).append("."))
        console.print(text("All of them: `qx review --all`. One: `qx review show ID`. Plots: `qx report`.", "dim"))


def _scoreboard(history: ReviewHistory, board: Scoreboard, width: int) -> Iterator[RenderableType]:
    if board.rows:
        rows = Table(box=None, pad_edge=False, padding=(0, 1), header_style="dim")
        for head in ("Kernel", "vs first version", *(f"vs {wording.baseline_name(name)}" for name in board.baselines)):
            rows.add_column(head.removesuffix(" torch").replace("torch.", ""), no_wrap=True)
        rows.add_column("Latest wins")
        taken = max(len(row.gain.kernel) for row in board.rows) + 28 + 11 * len(board.baselines)
        most = max((width - taken) // _WIN_COLUMNS, 1)
        for row in board.rows:
            margins = (f"{row.margins[name].mean:.2f}×" if name in row.margins else "–" for name in board.baselines)
            rows.add_row(text(row.gain.kernel), _gain(row), *margins, _wins(history, row, most))
        yield rows
    for model in board.models:
        yield Text.assemble(text(f"Whole model, {wording.one_line(model.record.title)}: ", "bold"), text(model.words))
        yield from (text(f"  {line}", "dim") for line in [*model.times, f"qx review show {model.record.id}"])
    hints = [
        "Above 1×, qx is faster. In brackets: the lowest and highest round." * any(row.wins for row in board.rows),
        "* Only on the priority cases that changed." * any(row.gain.is_partial for row in board.rows),
        f"Gains are never multiplied up: `{HOW_TO_MEASURE}` times them." * bool(board.unmeasured),
        "`qx bench` times today's code against torch." * any(not row.margins for row in board.rows),
    ]
    yield text(" ".join(filter(None, hints)), "dim")


def _gain(row: KernelRow) -> Text:
    gain = row.gain
    if gain.ratio is None:
        return text(gain.headline, "yellow" if gain.unmeasured else "dim")
    style = "bold green" if gain.is_faster else "yellow"
    return Text.assemble((gain.headline, style), (f" ({gain.spread.removesuffix('×')}){'*' * gain.is_partial}", "dim"))


def _wins(history: ReviewHistory, row: KernelRow, most: int) -> Text:
    wins = row.wins
    if [win.id for win in wins] == [row.gain.evidence and row.gain.evidence.id]:
        return text(wins[0].id, "dim")

    def words(win: Experiment) -> Text:
        speedup = history.speedup_of(win)
        return Text.assemble(text(win.id, "dim"), text(f" {speedup:.2f}×" if speedup else f" {win.reason}"))

    return Text("…" * (len(wins) > most)).append(Text(", ").join(map(words, wins[-most:])))


def _listing(history: ReviewHistory, experiments: Sequence[Experiment], name_devices: bool) -> Table:
    listing = Table.grid(padding=(0, 2))
    for _ in ("verdict", "id", "result"):
        listing.add_column(no_wrap=True)
    listing.add_column(overflow="fold")
    for each in experiments:
        words = text(wording.subject(each))
        words.append(text(f" on {history.device_of(each)}" * name_devices, "dim"))
        for note in history.reasons_to_wait(each) if history.waits(each) else filter(None, [history.standing(each)]):
            words.append(text(f"\n{note}", "dim"))
        listing.add_row(badge(each.verdict), text(each.id, "dim"), _result(history, each), words)
    return listing


def _result(history: ReviewHistory, experiment: Experiment) -> Text:
    speedup, comparison = history.speedup_of(experiment), history.claim_of(experiment).comparison
    if speedup is None or comparison is None:
        return text(history.result(experiment))
    return Text.assemble((f"{speedup:.2f}×", "bold"), (f" ({wording.round_range(comparison)})", "dim"))


def _tally(experiments: Sequence[Experiment]) -> Text:
    counts = Counter(each.verdict for each in experiments)
    return Text("   ").join(Text.assemble(badge(verdict), f" {count:,}") for verdict, count in counts.most_common())
