# SPDX-License-Identifier: MIT
"""The loop's own time per experiment, and the size of the prompts, as the history grows.

One real rejection and one real profile of the planted test kernel are entered again and again under new ids, by the
real planner and recorder. Families die, parked ideas refill the beam and the findings grow, as in a long night.
Times are CPU times, as medians over the last 50 experiments.
"""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from qx.beam.moves import AskAdvisor, AskAuthor, Move
from qx.beam.planner import plan
from qx.beam.state import BeamInputs
from qx.beam.status import survey
from qx.contract.records.experiment import BeamChange, Experiment, Proposal, new_id, now
from qx.contract.workspace import Workspace
from qx.experiment.jobs import ProfileJob
from qx.experiment.pipeline import PipelineOptions, open_pipeline
from qx.loop import briefings
from qx.loop.phases import Phases, RunLimits, Watcher
from qx.loop.spending import Spending
from qx.propose.models.author import prompt_for

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import PLANTED_SOURCE, make_planted, with_repeats

WINDOW = 50
BACKLOG = "## Beam\n\n### 1. First\n- Hypothesis: scale repeats its work.\n- Next action: do it once.\n"


def replayed(move: Move, real: Experiment, number: int) -> Experiment:
    planned = {name: getattr(move.proposal, name) for name in ("title", "family", "step", "proposer", "decisions")}
    idea = BeamChange(action="park", title=f"scale: idea number {number}")
    update = planned | {"id": new_id(), "finished": now(), "beam_changes": [idea] * (number % 3 == 0)}
    if move.note or isinstance(move.work, AskAdvisor):
        reason = move.note.reason if move.note else "advice"
        update |= {"verdict": "RECORDED", "reason": reason, "comparison": None, "timings": []}
    return real.replace(**update)


def measure(root: Path, experiments: int) -> list[dict[str, float]]:
    (root / "perf").mkdir()
    (root / "perf/backlog.md").write_text(BACKLOG)
    workspace, watcher, rows = Workspace.find(root), Watcher(), []
    with open_pipeline(workspace, watcher.progress, PipelineOptions(apply=True)) as pipeline:
        judge = pipeline.runner.judge
        slower = workspace.patch_to({PLANTED_SOURCE: with_repeats(root, 96)})
        rejection, profile = judge.judge(Proposal(kernel="scale", title="", patch=slower)), judge.profile("scale")
        inputs, spending = BeamInputs.read(workspace), Spending(pipeline.recorder, 0, False)
        phases = Phases(inputs, RunLimits(), [pipeline.runner], pipeline, spending, None, watcher)
        for number in range(experiments):
            started = time.process_time()
            beam = replace(phases.look(judge.device.label), no_author=None)
            move = plan(survey(beam), beam)
            planned = time.process_time()
            assert isinstance(move, Move), move
            phases.record(replayed(move, profile if isinstance(move.work, ProfileJob) else rejection, number))
            row = {"plan_ms": 1e3 * (planned - started), "record_ms": 1e3 * (time.process_time() - planned)}
            if isinstance(move.work, AskAuthor) and number % 5 == 0:
                # The worst case: as if one family had made every attempt so far.
                briefing = replace(briefings.for_author(move, beam), attempts=beam.history.attempts)
                row["prompt_characters"] = len(prompt_for(briefing).text)
            rows.append(row)
    return rows


def summary(rows: list[dict[str, float]], end: int) -> dict[str, float]:
    window = rows[end - WINDOW : end]
    times = {name: round(median(row[name] for row in window), 1) for name in ("plan_ms", "record_ms")}
    return {"experiments": end, **times, "prompt_characters": max(row.get("prompt_characters", 0) for row in window)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=500)
    count = max(parser.parse_args().experiments, WINDOW)
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(make_planted(Path(folder) / "planted"), count)
    for end in sorted({WINDOW, *range(2 * WINDOW, count, 2 * WINDOW), count}):
        print(json.dumps(summary(rows, end)))


if __name__ == "__main__":
    main()
