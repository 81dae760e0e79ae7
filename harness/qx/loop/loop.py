# SPDX-License-Identifier: MIT
"""The loop on one device. `qx.fleet` drives the same phases on many."""

from collections.abc import Iterator
from contextlib import contextmanager

from qx.base.errors import OutOfTime
from qx.beam.moves import Move, Stop
from qx.beam.planner import plan
from qx.beam.state import BeamState
from qx.contract.records.experiment import Experiment
from qx.experiment.pipeline import Pipeline
from qx.loop.lasting_runner import LastingRunner
from qx.loop.phases import NO_TIME_FOR_OVERALL, OUT_OF_TIME, Phases
from qx.propose.models.clients import ModelDown, OverBudget


class OneDevice:
    def __init__(self, runner: LastingRunner) -> None:
        self.runners, self._runner = [runner], runner

    def work(self, phases: Phases) -> Stop:
        with phases.drafting():
            stop = self._work_the_beam(phases)
        self._measure_overall(phases)
        return stop

    def _work_the_beam(self, phases: Phases) -> Stop:
        while True:
            beam = phases.look(self._runner.device.label)
            move = plan(phases.survey(beam), beam)
            if isinstance(move, Stop):
                if phases.waited_for_model():
                    continue
                return move
            try:
                self.take(move, beam, phases)
            except (OverBudget, ModelDown) as error:
                phases.stop_asking_models(error)
            except OutOfTime:
                return OUT_OF_TIME

    def take(self, move: Move, beam: BeamState, phases: Phases) -> Experiment:
        runner = self._runner
        runner.progress.deadline = phases.deadline(runner.device.label)
        phases.watcher.on_move(move)
        job = phases.propose(move, beam, runner, runner.build_ahead)
        experiment = runner.run(job)  # build, gate, time, decide
        return phases.record(experiment)  # and land, if it wins

    def _measure_overall(self, phases: Phases) -> None:
        runner = self._runner
        for job in phases.overall_jobs(runner.device.label):
            runner.progress.deadline = phases.closing_time()
            try:
                phases.record(runner.run(phases.if_in_time(job, runner)))
            except OutOfTime:
                runner.progress.note(NO_TIME_FOR_OVERALL)


@contextmanager
def open_one_device(pipeline: Pipeline) -> Iterator[OneDevice]:
    with LastingRunner(pipeline) as runner:
        yield OneDevice(runner)
