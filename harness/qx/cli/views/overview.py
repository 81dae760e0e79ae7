# SPDX-License-Identifier: MIT
"""The terminal views of `qx review`: the overview, and what each action came to."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from qx.cli.views.experiment import badge, facts, section, show_experiment, table, text, verdict_line
from qx.contract.experiment import Experiment
from qx.record.store import was_applied
from qx.review import wording
from qx.review.gains import HOW_TO_MEASURE, Gain
from qx.review.history import ReviewHistory, action_of, verdict_of
from qx.review.overview import Overview

_LATEST = 6


def show_overview(console: Console, overview: Overview, everything: bool = False) -> None:
    history = overview.history
    console.print(text(overview.headline, "bold"))
    if not history.experiments:
        return
    devices = sorted({each.device for each in history.experiments})
    named = len(devices) > 1
    where = "" if named else f"Every figure is from {devices[0]}.\n"
    console.print(text(f"{where}A speedup comes with its lowest and highest round.", "dim"))
    if history.waiting:
        how = text("qx review accept ID  |  qx review reject ID --why TEXT", "dim")
        section(console, "Waiting for your decision", _listing(history, history.waiting, named), how)
    if history.wins:
        section(console, "First version against today's, timed directly", *_gains(overview.gains, named))
        section(console, "Wins, each against the version before it", _listing(history, history.wins, named))
    if rest := overview.rest:
        shown = rest if everything else rest[-_LATEST:]
        more = [text(f"The latest {_LATEST}. `qx review --all` lists all.", "dim")] * (len(shown) < len(rest))
        section(console, "The rest", _tally(rest), *more, _listing(history, shown, named))
    section(console, "In all", facts(overview.spent))
    console.print(text("\nEvidence: `qx review show ID`. Plots: `qx report`.", "dim"))


def _listing(history: ReviewHistory, experiments: Sequence[Experiment], name_devices: bool) -> Table:
    listing = Table.grid(padding=(0, 2))
    for _ in ("verdict", "id", "result"):
        listing.add_column(no_wrap=True)
    listing.add_column(overflow="fold")
    for each in experiments:
        words = text(wording.subject(each))
        words.append(text(f" on {each.device}" * name_devices, "dim"))
        for note in each.waits if history.waits(each) else filter(None, [history.standing(each)]):
            words.append(text(f"\n{note}", "dim"))
        listing.add_row(badge(each.verdict), text(each.id, "dim"), _result(each), words)
    return listing


def _result(experiment: Experiment) -> Text:
    if experiment.speedup is None or experiment.comparison is None:
        return text(wording.outcome(experiment))
    spread = wording.round_range(experiment.comparison)
    return Text.assemble((f"{experiment.speedup:.2f}×", "bold"), (f" ({spread})", "dim"))


def _gains(gains: list[Gain], name_devices: bool) -> Iterator[Table | Text]:
    listing = Table.grid(padding=(0, 2))
    for gain in (gain for gain in gains if gain.wins):
        source = f" See {gain.evidence.id}." if gain.evidence else ""
        listing.add_row(
            text(gain.kernel + f" on {gain.device}" * name_devices),
            text(gain.headline, "bold green" if (gain.ratio or 0) > 1 else "yellow"),
            text(gain.note + source, "dim"),
        )
    yield listing
    if any(gain.unmeasured for gain in gains):
        yield text(f"Gains are never multiplied up. To measure them: {HOW_TO_MEASURE}", "dim")


def _tally(experiments: Sequence[Experiment]) -> Text:
    counts = Counter(each.verdict for each in experiments)
    return Text("   ").join(Text.assemble(badge(verdict), f" {count}") for verdict, count in counts.most_common())


def show_in_context(console: Console, history: ReviewHistory, experiment: Experiment) -> None:
    show_experiment(console, experiment)
    if later := history.followers(experiment):
        section(console, f"Since then: {history.standing(experiment) or 'measured again'}", *map(verdict_line, later))
    if history.waits(experiment):
        commands = (f"qx review accept {experiment.id}", f"qx review reject {experiment.id} --why TEXT")
        section(console, "It waits for you", *map(text, commands))


def show_action(console: Console, experiment: Experiment) -> None:
    lines = [experiment.explanation, *(f"It still waits: {wait}" for wait in experiment.waits)]
    if was_applied(experiment):
        lines += [f"Changed {path}" for path in experiment.patch.paths]
    elif action_of(experiment) == "accept":
        lines.append("Nothing was applied.")
    console.print(verdict_line(experiment))
    console.print(Padding(text("\n".join(lines)), (0, 0, 0, 2), expand=False))


def show_rerun(console: Console, recorded: Experiment, again: Experiment) -> None:
    sides = (recorded, again)
    timings = [{row[0]: row[1:4] for row in wording.timing_grid(side).rows} for side in sides]
    rows = [
        ["Verdict", *(_judged(side) for side in sides)],
        ["Gates", *(", ".join(f"{name} {status}" for name, status in side.gates.items()) for side in sides)],
        ["Ratio", *(_ratio(side) for side in sides)],
    ]
    for case in timings[0] | timings[1]:
        rows.append([case, *(_timing(*side[case]) if case in side else "not timed" for side in timings)])
    console.print(text(wording.subject(recorded), "bold"))
    console.print(table(wording.Grid(["", f"Recorded, {recorded.id}", f"Now, {again.id}"], rows)))
    then, today = (side.environment.label if side.environment else side.device for side in sides)
    console.print(text(f"Both on {then}." if then == today else f"These do not compare. Then: {then}. Now: {today}."))
    if recorded.incumbent != again.incumbent:
        console.print(text("The kernel's files have changed since, so the incumbent or the cases may differ."))
    console.print(text(again.explanation))
    if again.verdict == "CANDIDATE":
        console.print(text(f"It wins now, and waits: qx review accept {again.id}", "bold"))


def _judged(experiment: Experiment) -> str:
    verdict, outcome = verdict_of(experiment)
    return f"{'a win' if verdict == 'CANDIDATE' else verdict}: {outcome.partition(' (')[0]}"


def _ratio(experiment: Experiment) -> str:
    comparison = experiment.comparison
    return f"{comparison.ratio:.2f}× ({wording.rounds(comparison)})" if comparison else "none"


def _timing(ratio: str, incumbent: str, candidate: str) -> str:
    return f"incumbent {incumbent}" + f"\ncandidate {candidate}\n{ratio}" * bool(candidate)
