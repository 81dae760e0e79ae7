# SPDX-License-Identifier: MIT
"""Stepping through the waiting candidates in a terminal."""

from collections.abc import Sequence

from rich.console import Console

from qx.base.errors import QxError
from qx.cli.output import show_error
from qx.cli.views.actions import show_action, show_rerun
from qx.cli.views.experiment import show_experiment, text
from qx.contract.records.experiment import Experiment
from qx.review.actions import Reviewer
from qx.review.history import ReviewHistory

_CHOICES = {"a": "accept", "r": "reject", "m": "measure again", "d": "details", "s": "skip", "q": "quit"}


def step_through(console: Console, reviewer: Reviewer, history: ReviewHistory, waiting: Sequence[Experiment]) -> None:
    try:
        if _ask(console, "\nStep through what waits? [Y/n] ").lower().startswith(("n", "q")):
            return
        for number, candidate in enumerate(waiting, 1):
            console.print()
            console.rule(text(f"{number} of {len(waiting)}"))
            show_experiment(console, candidate, provenance=False, result=history.result(candidate))
            if not _decide(console, reviewer, candidate):
                return
    except EOFError:
        console.print()


def _decide(console: Console, reviewer: Reviewer, candidate: Experiment) -> bool:
    """Asks until this candidate is settled or skipped. False means quit."""
    menu = "  ".join(f"[{key}]{word[1:]}" for key, word in _CHOICES.items())
    while True:
        answer = _ask(console, f"\n{menu}\n{candidate.id}> ").lower()
        choice = next((key for key, word in _CHOICES.items() if answer and word.startswith(answer)), None)
        try:
            if choice in ("s", "q"):
                return choice == "s"
            if choice == "a":
                show_action(console, reviewer.accept(candidate.id))
                return True
            if choice == "r" and (why := _ask(console, "Why? It goes into the findings (empty to go back): ")):
                show_action(console, reviewer.reject(candidate.id, why))
                return True
            if choice == "m":
                show_rerun(console, candidate, reviewer.rerun(candidate.id))
            if choice == "d":
                show_experiment(console, candidate, diff=False)
        except QxError as error:
            show_error(error)


def _ask(console: Console, prompt: str) -> str:
    return console.input(text(prompt, "bold")).strip()
