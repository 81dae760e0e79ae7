# SPDX-License-Identifier: MIT
"""One experiment in the terminal, in brief and in full. It loads rich, so import it inside a command."""

from collections.abc import Mapping

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from qx.cli.output import printable
from qx.contract.records.experiment import WINS, Experiment, Verdict
from qx.review import wording

_VERDICT_STYLES: dict[Verdict, str] = {
    "LANDED": "bold green",
    "KEPT": "bold green",
    "CANDIDATE": "bold cyan",
    "MIXED": "bold yellow",
    "REJECTED": "bold red",
    "INCONCLUSIVE": "yellow",
    "DEFERRED": "magenta",
    "RECORDED": "dim",
}
_CELL_STYLES = {"pass": "green", "fail": "bold red", "not run": "yellow"}
_DIFF_STYLES = {"^\\+.*": "green", "^-.*": "red", "^@@.*": "cyan", "^--- .*\n\\+\\+\\+ .*": "bold default"}


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def badge(verdict: Verdict) -> Text:
    return Text(f"{wording.MARKS[verdict]} {verdict}", _VERDICT_STYLES[verdict])


def verdict_line(experiment: Experiment, result: str = "") -> Text:
    """`result` takes the place of the record's own, which may have stopped holding."""
    return Text.assemble(
        badge(experiment.verdict),
        text(f" {experiment.id} ", "dim"),
        text(f"{wording.subject(experiment)}: "),
        text(result or wording.outcome(experiment), "bold" if experiment.verdict in WINS else ""),
        text(f" on {experiment.device}", "dim"),
    )


def show_experiment(
    console: Console, experiment: Experiment, *, diff: bool = True, provenance: bool = True, result: str = ""
) -> None:
    console.print(verdict_line(experiment, result))
    if experiment.hypothesis:
        section(console, "Hypothesis", text(experiment.hypothesis))
    reasons = [experiment.explanation, *(f"It waits: {wait}" for wait in experiment.waits)]
    section(console, f"Why {experiment.verdict}", *map(text, reasons))
    if diff and experiment.patch.files:
        section(console, "Change")
        # Not wrapped or indented, so that it can be copied.
        console.print(_highlighted(experiment.patch.diff()), soft_wrap=True)
    notes = [text(note, "yellow") for note in wording.allowances(experiment)]
    if experiment.patch.files or experiment.gate_results or notes:
        section(console, "Correctness", table(wording.gate_grid(experiment)), *notes)
    if experiment.diagnostic:
        section(console, "Diagnostic", text(experiment.diagnostic.rstrip()))
    if experiment.timings:
        note = wording.timing_note(experiment)
        section(console, "Timings", table(wording.timing_grid(experiment)), text(note, "dim"))
    if profile := experiment.profile:
        figures = {name: f"{figure:.4g}" for name, figure in profile.figures.items()}
        section(console, "Profile", text(f"{profile.case.label}: {profile.conclusion}"), facts(figures))
    if provenance:
        if experiment.decisions:
            lines = (text(f"{each.rule}: {each.outcome}. {each.reason}") for each in experiment.decisions)
            section(console, "Decisions on the way", *lines)
        section(console, "Provenance", facts(wording.provenance(experiment)))


def section(console: Console, heading: str, *parts: RenderableType) -> None:
    console.print()
    console.print(text(heading, "bold"))
    for part in parts:
        console.print(Padding(part, (0, 0, 0, 2), expand=False))


def table(grid: wording.Grid) -> Table:
    """Columns that are empty in every row are left out."""
    filled = [index for index in range(len(grid.head)) if any(row[index] for row in grid.rows)]
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    for index in filled:
        drawn.add_column(text(grid.head[index]), overflow="fold")
    for row in grid.rows:
        drawn.add_row(*(text(row[index], _CELL_STYLES.get(row[index], "")) for index in filled))
    return drawn


def facts(labelled: Mapping[str, str]) -> Table:
    drawn = Table.grid(padding=(0, 2))
    drawn.add_column(style="dim", no_wrap=True)
    drawn.add_column(overflow="fold")
    for label, fact in labelled.items():
        drawn.add_row(text(label), text(fact))
    return drawn


def _highlighted(diff: str) -> Text:
    lines = text(diff.rstrip("\n"))
    for pattern, style in _DIFF_STYLES.items():
        lines.highlight_regex(f"(?m){pattern}", style)
    return lines
