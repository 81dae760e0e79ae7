# SPDX-License-Identifier: MIT
"""How well a model has written kernels in a workspace, read from its records. Calls no model and no device.

python benchmarks/author.py WORKSPACE [--json]
"""

import argparse
import json
import statistics
import sys
from collections import Counter
from pathlib import Path

from qx.base.errors import QxError
from qx.cli.output import say
from qx.contract.records.experiment import WINS, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.record.store import Store

TARGET_CANDIDATES = 8
TARGET_PASSING = 0.8
PER_CANDIDATE = ("seconds", "model_seconds", "input_tokens", "output_tokens", "repairs", "usd")


def describe(record: Experiment) -> dict:
    uses = record.model_use
    prices = [use.usd for use in uses if use.usd is not None]
    return {
        **record.model_dump(include={"id", "kernel", "title", "verdict", "reason", "speedup", "seconds", "device"}),
        "passed": record.gates["oracle"] == record.gates["parity"] == "pass",
        "repairs": sum(decision.rule == "repair" for decision in record.decisions),
        "model_seconds": sum(use.seconds for use in uses),
        "input_tokens": sum(use.input_tokens + use.cache_read_tokens + use.cache_write_tokens for use in uses),
        "output_tokens": sum(use.output_tokens for use in uses),
        "usd": sum(prices) if prices else None,
    }


def summarize(records: list[Experiment]) -> dict:
    """A malformed reply and an edit that never applied count as candidates that failed. A refusal is none."""
    asked = [record for record in records if any(use.role == "author" for use in record.model_use)]
    own = [record for record in asked if record.proposer == "author"]
    candidates = [describe(record) for record in own if record.reason != Reason.REFUSED]
    passed = [candidate for candidate in candidates if candidate["passed"]]
    uses = [use for record in own for use in record.model_use]
    figures = {name: [each[name] for each in candidates if each[name] is not None] for name in PER_CANDIDATE}
    return {
        "models": sorted({use.model for use in uses}),
        "devices": sorted({record.device for record in own}),
        "candidates": len(candidates),
        "refusals": len(own) - len(candidates),
        "passed_both_gates": len(passed),
        "passed_without_repair": sum(not candidate["repairs"] for candidate in passed),
        "share_passing": len(passed) / len(candidates) if candidates else None,
        "wins": sum(candidate["verdict"] in WINS and candidate["reason"] == Reason.FASTER for candidate in candidates),
        "outcomes": Counter(f"{candidate['verdict']} {candidate['reason']}" for candidate in candidates),
        "tokens_estimated": any(use.estimated for use in uses),
        "mean_per_candidate": {name: statistics.mean(values) for name, values in figures.items() if values},
        "each": candidates,
    }


def show(summary: dict) -> None:
    say(f"{', '.join(summary['models'])} on {', '.join(summary['devices'])}")
    for each in summary["each"]:
        gain = f" {each['speedup']:.2f}x" if each["speedup"] else ""
        say(f"  {each['id']}  {each['verdict']} {each['reason']}{gain}, repairs {each['repairs']}: {each['title']}")
    say(f"candidates         {summary['candidates']} (target {TARGET_CANDIDATES}); refusals {summary['refusals']}")
    say(
        f"passed both gates  {summary['share_passing']:.0%} (target {TARGET_PASSING:.0%}); "
        f"{summary['passed_without_repair']} of {summary['passed_both_gates']} without a repair"
    )
    say(f"confirmed wins     {summary['wins']} (target 1)")
    means = ", ".join(f"{name} {value:,.2f}" for name, value in summary["mean_per_candidate"].items())
    say(f"per candidate      {means}{' (tokens are estimated)' * summary['tokens_estimated']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    try:
        summary = summarize(Store(Workspace.find(arguments.workspace).root).experiments())
    except QxError as error:
        sys.exit(str(error))
    if arguments.json:
        print(json.dumps(summary, indent=2))
    elif summary["candidates"]:
        show(summary)
    else:
        sys.exit("No record here is of a model's candidate. Run `qx run --beam` with a model first.")


if __name__ == "__main__":
    main()
