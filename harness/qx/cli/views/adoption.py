# SPDX-License-Identifier: MIT
"""The table with which `qx kernel add --all` ends."""

from collections import Counter

from qx.adopt.contracts.add import Added
from qx.cli.output import say

_STATES = {"accepted": "accepted", "exists": "accepted", "draft": "waits", "needs_device": "waits", "failed": "fails"}
_REASON_CHARACTERS = 200


def show_outcomes(outcomes: list[Added], as_json: bool) -> None:
    width = max(len(each.kernel) for each in outcomes)
    for each in sorted(outcomes, key=lambda each: list(_STATES).index(each.state)):
        reason = f"{'for ' * (each.state == 'draft')}{each.reason[:_REASON_CHARACTERS]}"
        reason += f" (a part of {each.operation})" * (each.operation != each.kernel)
        say(f"{each.kernel:<{width}}  {_STATES[each.state]:<8}  {reason}".rstrip(), as_json)
    counts = Counter(_STATES[each.state] for each in outcomes)
    say(f"{counts['accepted']} accepted, {counts['waits']} waiting, {counts['fails']} failing.", as_json)
    if counts["accepted"] < len(outcomes):
        say("Next: `qx kernel add NAME` shows one in full. After your edits, run `qx kernel add --all` again.", as_json)
