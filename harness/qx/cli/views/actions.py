# SPDX-License-Identifier: MIT
"""The terminal views of one experiment under review, and of what each action came to."""

from rich.console import Console
from rich.padding import Padding

from qx.cli.views.experiment import section, show_experiment, table, text, verdict_line
from qx.contract.devices.device_models import ran_on
from qx.contract.records.experiment import Experiment
from qx.record.store import was_applied
from qx.review import wording
from qx.review.history import ReviewHistory, action_of, verdict_of


def show_in_context(console: Console, history: ReviewHistory, experiment: Experiment) -> None:
    show_experiment(console, experiment, result=history.result(experiment))
    standing = history.doubt(experiment) if history.waits(experiment) else history.standing(experiment)
    if (later := history.followers(experiment)) or standing:
        section(console, f"Since then: {standing or 'measured again'}", *map(verdict_line, later))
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
    then, today = map(wording.setup, sides)
    if again.environment and not ran_on(recorded, again.environment.device):
        today = today.replace(again.device, again.environment.device.label, 1)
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
