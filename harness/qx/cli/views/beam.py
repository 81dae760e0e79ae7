# SPDX-License-Identifier: MIT
"""The output of `qx beam` in a terminal."""

from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from qx.cli.views.experiment import facts, section, text
from qx.review.wording import one_line

STATE_STYLES = {"ready": "green", "waiting": "magenta", "exhausted": "yellow", "killed": "red", "retired": "dim"}
MOST_ENDED = 5


def print_beam(out: Console, beam: dict[str, Any]) -> None:
    model = f" ({beam['architecture']})" if beam["architecture"] else ""
    out.print(
        text(f"The beam on {beam['device']}{model}" if beam["device"] else "The beam, with no record yet", "bold")
    )
    if not beam["families"]:
        out.print(text("It has no family. Add one to perf/backlog.md, or run `qx advise`."))
    for family in filter(None, [*beam["families"], beam["cleanup"]]):
        name = one_line(f"{family['number']}. {family['title']}" if family["number"] else family["title"])
        state = text(f"  {family['state']}", STATE_STYLES[family["state"]])
        out.print()
        out.print(Text.assemble(text(name, "bold"), text(" (advice)" * family["advice"], "dim"), state))
        out.print(Padding(facts(_facts(family)), (0, 0, 0, 2), expand=False))
    if beam["parked"]:
        section(out, "Parked", *(text(f"- {one_line(idea)}") for idea in beam["parked"]))
    if ended := beam["ended"][-MOST_ENDED:]:
        section(
            out, "Ended lately", *(text(f"- {each['title']} ({each['action']}): {each['reason']}") for each in ended)
        )
    if upcoming := beam["next"]:
        reasons = [text(decision["reason"], "dim") for decision in upcoming["decisions"]]
        section(out, "Next", text(one_line(upcoming["title"])), *reasons)
    for problem in beam["damaged"]:
        out.print(text(f"Skipped {problem}", "yellow"))


def _step(step: dict[str, Any]) -> str:
    result = ", but ".join(filter(None, [step["verdict"], step["doubt"]]))
    return f"{step['step']} ({result})" if result else str(step["step"])


def _facts(family: dict[str, Any]) -> dict[str, str]:
    ruled = {decision["rule"]: decision["reason"] for decision in family["decisions"]}
    labelled = {
        "Kernel": (family["kernel"] or "") + " (named in its prose)" * family["kernel_inferred"],
        "Hypothesis": family["hypothesis"],
        "Next action": family["next_action"] * (not family["steps"]),
        "Steps": "; ".join(map(_step, family["steps"])),
        "So far": ", ".join(f"{count} {verdict}" for verdict, count in family["verdicts"].items()),
        "Target": ruled.get("target", "").removeprefix("Target "),
        "Kill": ruled.get("kill_criteria", "").removeprefix("Kill criterion "),
        "Next" if family["state"] == "ready" else "Why": family["reason"] + " (needs a model)" * family["needs_model"],
    }
    return {label: one_line(fact) for label, fact in labelled.items() if fact}
