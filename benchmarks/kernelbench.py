# SPDX-License-Identifier: MIT
"""A score on KernelBench's tasks, the whole way from each torch module to a verdict under qx's gates.

    python benchmarks/kernelbench.py KernelBench/KernelBench WORK --tasks 9,19 --models '{provider: anthropic}'

Each task gets a workspace under WORK. Run again, it resumes. Without --models the prompts go out as files, those of
all tasks at once, as WORK/prompts/TASK/NNNN-author.prompt.md. Each is judged when its NNNN-author.reply.json appears.
docs/kernelbench.md has the rest.
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

import answer_by_files
from qx.adopt.modules.add import add_module
from qx.adopt.modules.draft import draft_from_file
from qx.adopt.modules.example import UnsuitableModule
from qx.adopt.workspace import initialize
from qx.base.duration import parse_duration
from qx.base.errors import BadInput, QxError
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.beam.moves import Stop
from qx.bench.measure import Bench
from qx.bench.torch_sides import COMPILED, EAGER
from qx.contract.records.experiment import APPLIED, Experiment
from qx.contract.records.reasons import Reason, StopReason
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import Pipeline, PipelineOptions, open_pipeline
from qx.loop.phases import Phases, Watcher
from qx.loop.run import RunOptions, work_beam
from qx.propose.models.clients import ModelDown, OverBudget
from qx.record.store import Store

KERNEL = "task"
BACKLOG = f"""\
# Backlog

## Beam

### 1. {KERNEL}: beat torch with a fused kernel
- Parent result: eager torch.
- Hypothesis: A kernel written for this operation and these shapes is faster than torch's general ones.
- Evidence so far: none.
- Next action: Write the fastest variant that you can for the priority shapes, and right for every legal one.
- Kill criteria: The candidates are used up.
- Kernel: {KERNEL}
"""
POLL_S, OUTAGE_S = 1, 30


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass
class Task:
    name: str
    module: Path
    options: argparse.Namespace
    failure: str = ""
    """Why it has no contract, or why qx stopped for a person."""
    is_finished: bool = False
    asks_again_at: float = 0

    @property
    def root(self) -> Path:
        return self.options.work / self.name

    @property
    def prompts(self) -> Path:
        return self.options.work / "prompts" / self.name

    @property
    def records(self) -> list[Experiment]:
        return Store(self.root).experiments() if (self.root / "qx.yaml").exists() else []

    @property
    def candidates(self) -> int:
        """Every reply counts, a repair too."""
        drafts = [each for each in self.records if each.proposer == "author" and each.model_use]
        return sum(1 + sum(decision.rule == "repair" for decision in each.decisions) for each in drafts)

    @property
    def unanswered(self) -> list[Path]:
        return answer_by_files.unanswered(self.prompts)

    @property
    def is_ready(self) -> bool:
        return not (self.is_finished or self.unanswered) and self.asks_again_at <= time.monotonic()

    def advance(self) -> None:
        """As far as the next candidate's verdict, or its prompt; after the last one, to the score."""
        try:
            workspace = self._workspace()
            self.is_finished = self.candidates >= self.options.candidates or not self._next_candidate(workspace)
            if self.is_finished and workspace.kernel(KERNEL).contract.variants and not self._is_scored():
                self._score(workspace)
        except QxError as error:
            self.failure, self.is_finished = getattr(error, "reason", str(error)), True
            note(f"{self.name}: {self.failure}")

    def result(self) -> dict:
        records, score = self.records, self._last_score()
        uses = [use for each in records for use in each.model_use]
        return {
            "task": self.name,
            "finished": self.is_finished,
            "correct": any(each.verdict in APPLIED for each in records),
            **{name: _ratio(score, name) if score else None for name in (EAGER, COMPILED)},
            "candidates": self.candidates,
            "seconds": round(sum(each.seconds for each in records) + sum(use.seconds for use in uses), 1),
            "tokens": sum(u.input_tokens + u.cache_read_tokens + u.cache_write_tokens + u.output_tokens for u in uses),
            "tokens_estimated": any(use.estimated for use in uses),
            "verdicts": [f"{each.id} {each.verdict} {each.reason}" for each in records if each.proposer == "author"],
            "device": records[-1].device if records else None,
            "failure": self.failure,
        }

    def _workspace(self) -> Workspace:
        if not (self.root / "kernels" / KERNEL / "kernel.yaml").exists():
            initialize(self.root)
            write_atomic(self.root / "perf" / "backlog.md", BACKLOG)
            add_module(Workspace.find(self.root), KERNEL, self.module, redraft=True)
        # The tasks share one cache of builds, so the worker is compiled once.
        builds, link = self.options.work / "builds", self.root / "build" / "qx"
        for folder in (builds, link.parent):
            folder.mkdir(exist_ok=True)
        if not link.exists():
            link.symlink_to(builds)
        command = [sys.executable, "-S", answer_by_files.__file__, str(self.prompts), "--no-wait"]
        repairs = min(max(self.options.candidates - self.candidates - 1, 0), 3)
        models = (self.options.models or {"command": command}) | {"max_repairs": repairs}
        settings = {"schema": 1, "targets": [self.options.device], "models": models}
        write_atomic(self.root / "qx.yaml", yaml.safe_dump(settings, sort_keys=False))
        return Workspace.find(self.root)

    def _pipeline_options(self) -> PipelineOptions:
        return PipelineOptions(command=["run", "--beam"], device=self.options.device, need_target=True, apply=True)

    def _next_candidate(self, workspace: Workspace) -> bool:
        """False if the loop has no further one to ask for."""
        watcher = Watcher(
            Progress(),
            on_record=lambda each: note(f"{self.name}: {each.id} {each.verdict} {each.reason}. {each.explanation}"),
        )

        @contextmanager
        def open_device(pipeline: Pipeline) -> Iterator[OneCandidate]:
            yield OneCandidate(pipeline, self.options.tune)

        result = work_beam(workspace, RunOptions(time.monotonic(), self._pipeline_options()), watcher, open_device)
        if result.error:
            raise result.error
        if result.stop.reason == StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        if result.stop.reason == StopReason.WAITING:
            note(f"{self.name}: waits for {self.unanswered[0] if self.unanswered else result.stop.explanation}")
            self.asks_again_at = time.monotonic() + OUTAGE_S * bool(self.options.models)
        return result.stop.reason in (StopReason.WAITING, StopReason.BUDGET)

    def _last_score(self) -> Experiment | None:
        """A benchmark of the kernel as it stands."""
        changes = [each for each in self.records if each.verdict in APPLIED or each.reason == Reason.BASELINE]
        return changes[-1] if changes and changes[-1].reason == Reason.BASELINE else None

    def _is_scored(self) -> bool:
        score = self._last_score()
        tried = [COMPILED in {*timing.others, *timing.missing} for timing in score.timings] if score else []
        return bool(score) and (self.options.no_compile or all(tried))

    def _score(self, workspace: Workspace) -> None:
        kernel, options = workspace.kernel(KERNEL), replace(self._pipeline_options(), command=["bench", KERNEL])
        with open_pipeline(workspace, Progress(), options) as pipeline:
            bench = Bench(pipeline.runner.judge, [kernel], [], [EAGER], [COMPILED] * self.options.no_compile)
            note(f"{self.name}: {pipeline.record(bench.measure(kernel)).explanation}")


class OneCandidate:
    """qx's own loop, up to the record of the author's next candidate. It holds nothing while a reply is due."""

    def __init__(self, pipeline: Pipeline, tune_s: float) -> None:
        self.runners, self._tune_s = [pipeline.runner], tune_s

    def work(self, phases: Phases) -> Stop:
        [runner] = self.runners
        while True:
            beam = replace(phases.look(runner.device.label), tune_seconds=self._tune_s)
            move = next((status.move for status in phases.survey(beam) if status.move), None)
            if move is None:
                return Stop(StopReason.BEAM_EMPTY, "The family has ended.")
            try:
                record = phases.record(runner.run(phases.propose(move, beam, runner)))
            except ModelDown as error:
                return Stop(StopReason.WAITING, str(error))
            except OverBudget as error:
                return Stop(StopReason.MAX_USD, str(error))
            if record.proposer == "author":
                return Stop(StopReason.BUDGET, "A candidate has its verdict.")


def _ratio(score: Experiment, baseline: str) -> float | None:
    ratios = [t.others[baseline].median_us / t.baseline.median_us for t in score.timings if baseline in t.others]
    return round(statistics.geometric_mean(ratios), 3) if ratios else None


def find_tasks(options: argparse.Namespace) -> list[Task]:
    """By the files' names alone, so that a task that is not asked for is never opened."""
    found = []
    for path in options.folder.rglob("*.py"):
        level, number = re.fullmatch(r"level(\d+)", path.parent.name), re.match(r"(\d+)_", path.name)
        if number and (not level or int(level[1]) in options.levels):
            wanted = {"all": True, "odd": int(number[1]) % 2 == 1}.get(options.tasks)
            if wanted or (wanted is None and int(number[1]) in numbers(options.tasks)):
                found.append((path.parent.name, int(number[1]), path))
    if not found:
        raise BadInput(f"{options.folder}: holds no such task. Name the folder with level1/, or one of its levels.")
    return [Task(f"{folder}-{number}", path, options) for folder, number, path in sorted(found)]


def count_contracts(tasks: list[Task]) -> dict:
    refused = {}
    for task in tasks:
        try:
            draft_from_file(KERNEL, task.module)
        except BadInput as error:
            refused[task.name] = error.reason if isinstance(error, UnsuitableModule) else str(error)
    return {"tasks": len(tasks), "share_contracts": 1 - len(refused) / len(tasks), "refused": refused}


def work(tasks: list[Task], *, once: bool) -> None:
    while True:
        ready = [task for task in tasks if task.is_ready]
        for task in ready:
            task.advance()
            # Its next prompt goes out before another task's reply is judged.
            while task.is_ready and not task.options.models:
                task.advance()
        if all(task.is_finished for task in tasks) or (once and not ready):
            return
        time.sleep(0 if ready else POLL_S)


def summarize(results: list[dict]) -> dict:
    """A task that fails counts as 1.0x: torch then does its work."""
    summary = {"tasks": len(results), "unfinished": sum(not each["finished"] for each in results)}
    summary["share_correct"] = statistics.fmean(each["correct"] for each in results)
    for name in (EAGER, COMPILED):
        ratios = [each[name] or 1 for each in results]
        is_measured = any(each[name] for each in results) or not summary["share_correct"]
        summary[f"geomean_over_{name}"] = statistics.geometric_mean(ratios) if is_measured else None
        summary[f"share_faster_than_{name}"] = statistics.fmean(ratio > 1 for ratio in ratios) if is_measured else None
    for name in ("candidates", "seconds", "tokens"):
        summary[f"{name}_per_task"] = statistics.fmean(each[name] for each in results)
    summary["tokens_estimated"] = any(each["tokens_estimated"] for each in results)
    return summary | {"devices": sorted({each["device"] for each in results} - {None})}


def show(summary: dict, results: list[dict]) -> None:
    print(f"{'task':<12}{'correct':<9}{'eager':>7}{'compile':>9}{'candidates':>12}{'seconds':>9}{'tokens':>9}")
    for each in results:
        eager, compiled = (f"{each[name]:.2f}x" if each[name] else "-" for name in (EAGER, COMPILED))
        state = each["failure"] or ("" if each["finished"] else "waits for a reply")
        figures = f"{eager:>7}{compiled:>9}{each['candidates']:>12}{each['seconds']:>9.0f}{each['tokens']:>9}"
        print(f"{each['task']:<12}{'yes' if each['correct'] else 'no':<9}{figures}  {state}".rstrip())
    for name, value in summary.items():
        print(f"{name.replace('_', ' '):<34}{f'{value:.2f}' if isinstance(value, float) else value}")


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of tasks, or of the folders level1, level2, ...")
    parser.add_argument("work", type=lambda text: Path(text).resolve(), nargs="?", help="for the workspaces")
    parser.add_argument("--levels", type=numbers, default=[1, 2], metavar="N,...")
    parser.add_argument("--tasks", default="all", metavar="all|odd|N,...")
    parser.add_argument("--candidates", type=int, default=4, help="the most replies a task gets, repairs included")
    parser.add_argument("--models", type=yaml.safe_load, metavar="YAML", help="qx.yaml's `models`")
    parser.add_argument("--device", default="cpu", help="a class of device")
    parser.add_argument("--tune", type=parse_duration, default="60s", help="the time for each candidate's knobs")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out of the score")
    parser.add_argument("--once", action="store_true", help="end, with status 3, when only replies are missing")
    parser.add_argument("--contracts", action="store_true", help="only count the tasks that become contracts")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if not re.fullmatch(r"all|odd|\d+(,\d+)*", options.tasks):
        parser.error("--tasks takes all, odd, or numbers such as 9,19")
    tasks = find_tasks(options)
    if options.contracts:
        print(json.dumps(count_contracts(tasks), indent=2))
        return 0
    if not options.work:
        parser.error("name a folder for the workspaces")
    work(tasks, once=options.once)
    results = [task.result() for task in tasks]
    summary = summarize(results)
    if options.json:
        print(json.dumps(summary | {"each": results}, indent=2))
    else:
        show(summary, results)
    return 3 if summary["unfinished"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except QxError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run it again to go on.")
