# SPDX-License-Identifier: MIT
"""The routed kernel beside its baselines: gated, every side's output checked, and all timed in turns."""

import contextlib
import functools
import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import torch

from qx.base.errors import BadInput, NeedsPerson, unknown
from qx.base.limits import TENSOR_ELEMENTS
from qx.bench import torch_sides
from qx.bench.onednn import ONEDNN, OneDnn
from qx.bench.turns import ROUNDS, TURNS_PER_ROUND, BenchCase, BenchSide
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Decision, Experiment, Outcome, Proposal
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.device.builds.builder import Entry
from qx.device.worker import Buffer, Sample, Worker, WorkerLost
from qx.judge.evaluation import Evaluation, IncumbentFails
from qx.judge.gates.expected.answers import Answer, fair_answer
from qx.judge.gates.expected.reference import Reference, Tensors
from qx.judge.gates.placement import Misbehaved, Placement
from qx.judge.gates.runner import GateReport, require_pass
from qx.judge.judge import Judge
from qx.judge.timing.against_torch import eager_side
from qx.judge.timing.comparison import implausible
from qx.judge.timing.rounds import TimedCase, UnusableClock
from qx.judge.timing.torch_calls import TorchSide, ready_beside_torch, torch_clock

FLOOR_CALLS = 31


class Bench:
    def __init__(
        self,
        judge: Judge,
        kernels: Sequence[Kernel],
        dtypes: Sequence[str],
        baselines: Sequence[str],
        without: Sequence[str] = (),
    ) -> None:
        """Empty `dtypes` and `baselines` mean all."""
        session = self._session = judge.session
        self._judge, self._dtypes = judge, set(dtypes)
        self._gpu_baselines: dict[str, dict[str, object]] = {}
        self._autotunes: dict[str, bool] = {}
        references = []
        for kernel in kernels:
            with contextlib.suppress(BadInput):  # it is raised again when that kernel's turn comes
                references.append(self._with_baselines(Reference(kernel, judge.torch_device, judge.progress)))
        known = {ONEDNN, torch_sides.EAGER, torch_sides.COMPILED, torch_sides.AUTOTUNED}.union(
            *map(torch_sides.torch_baselines, references)
        )
        for stranger in sorted({*baselines, *without} - known):
            raise unknown("baseline", stranger, known)
        self._wanted = ({torch_sides.COMPILED, *baselines} if baselines else known) - set(without)
        self._onednn = OneDnn(session, references if ONEDNN in self._wanted else [])
        self._clock = torch_clock(session, judge.torch_device)

    def measure(self, kernel: Kernel, sizes: Mapping[str, int] = {}) -> Experiment:
        """With `sizes`, at the first priority shape so changed, in place of the priority cases."""
        started = time.monotonic()
        evaluation = self._judge.evaluation(kernel.name, Patch())
        try:
            report = self._gate(evaluation, self._resized(kernel, sizes) if sizes else [])
            self._session.roofline()
            timings = self._time(evaluation)
        except torch.OutOfMemoryError as error:
            raise NeedsPerson("the device has no room to check its results. Choose a smaller --shape.") from error
        except (Misbehaved, UnusableClock, WorkerLost) as error:
            self._session.self_test(" after a benchmark failed")
            raise NeedsPerson(f"while it was timed: {error}. Check it with `qx gate {kernel.name}`.") from error
        outcome = implausible(self._session, timings) or Outcome("RECORDED", Reason.BASELINE, _conclusion(timings))
        left_out = ", ".join(sorted(set(kernel.contract.dtypes) - self._dtypes)) if self._dtypes else ""
        left_out = "Each of the contract's shapes" if sizes else left_out
        decisions = [Decision(rule="bench", outcome="partial", reason=f"{left_out} was neither gated nor timed.")]
        title = f"{kernel.name}: beside its baselines"
        proposal = Proposal(kernel=kernel.name, title=title, proposer="qx", decisions=decisions if left_out else [])
        return self._judge.experiment(
            proposal,
            outcome,
            seed=evaluation.seed,
            route=evaluation.incumbent.routing.origin,
            gates=report.gates,
            gate_results=report.results,
            timings=timings,
            binaries={"baseline": evaluation.affected[0].change.after.binary_hashes()},
            seconds=round(time.monotonic() - started, 1),
        )

    def timer_floors_us(self) -> dict[str, float]:
        """The median of a one-element kernel through each runtime: what a call costs before any real work."""
        with self._session.hold(alone=True), self._session.start() as worker:
            ready_beside_torch(self._session, worker).define(0, [1], [], [Buffer(4), Buffer(4)])
            one = torch.ones(1, device=self._judge.torch_device)
            calls: dict[str, Callable[[], Sample]] = {
                "qx": lambda: worker.call(0, Entry("launch")),
                "torch": TorchSide(self._clock, torch.neg, {"input": one}).call,
            }
            return {
                name: statistics.median(call().device_ns for _ in range(FLOOR_CALLS)) / 1e3
                for name, call in calls.items()
            }

    def _with_baselines(self, reference: Reference) -> Reference:
        if reference.torch_device.type != "cpu":
            kernel = reference.kernel
            if kernel.name not in self._gpu_baselines:
                self._gpu_baselines[kernel.name] = torch_sides.load_gpu_baselines(kernel, self._judge.progress)
            vars(reference.module).update(self._gpu_baselines[kernel.name])
        return reference

    def _autotuning_helps(self, answer: Answer) -> bool:
        """Asked at the kernel's first case alone, since it takes a run of `parity`."""
        if (name := answer.reference.kernel.name) not in self._autotunes:
            self._autotunes[name] = torch_sides.autotuning_helps(answer.reference, answer.problem)
        return self._autotunes[name]

    def _resized(self, kernel: Kernel, sizes: Mapping[str, int]) -> list[Case]:
        contract = kernel.contract
        for stranger in sorted(sizes.keys() - contract.dims.keys()):
            raise unknown(f"dimension of {kernel.name}", stranger, contract.dims)
        shape = {name: sizes.get(name, contract.priority[0].shape[name]) for name in contract.dims}
        cases = [Case(dtype=dtype, shape=shape, weight=1) for dtype in contract.dtypes]
        for case in cases:
            if not contract.is_legal(case) or contract.element_count(case) > TENSOR_ELEMENTS:
                raise BadInput(
                    f"{kernel.contract_path}: {case.label} is not legal under `dims` and `legal`, or has over "
                    f"{TENSOR_ELEMENTS} elements. Choose another --shape."
                )
        return [case for case in cases if not self._dtypes or case.dtype in self._dtypes]

    def _gate(self, evaluation: Evaluation, other_cases: list[Case]) -> GateReport:
        report = evaluation.admit(everything=True)
        if not report:
            own, dtypes = evaluation.affected[0], self._dtypes or set(evaluation.kernel.contract.dtypes)
            if other_cases:
                own.change.after.other_cases = own.cases = other_cases
                own.gated = list(dict.fromkeys(map(own.change.after.serving, other_cases)))
            own.gated = [(setting, dtype) for setting, dtype in own.gated if dtype in dtypes]
            own.cases = [case for case in own.cases if case.weight and case.dtype in dtypes]
            if not own.cases:
                raise BadInput(f"no priority shape on this device is for {', '.join(dtypes)}. Choose another --dtype.")
            report = evaluation.gate(with_incumbent=False)
        if report.reason == Reason.NEEDS_DEVICE:
            raise NeedsPerson(f"{report.explanation} Build or run it where that is met.")
        if not report.passed:
            raise IncumbentFails(evaluation.kernel, report)
        return report

    def _time(self, evaluation: Evaluation) -> list[CaseTiming]:
        """A process can be lucky in where its memory lies, so each round of the kernel has its own."""
        session, timed_cases, timings = self._session, evaluation.timed_cases(paired=False), []
        entries = [timed.sides[0].entry for timed in timed_cases]
        has_variant = bool(evaluation.kernel.contract.variants)
        self._with_baselines(timed_cases[0].reference)
        with session.hold(alone=True), contextlib.ExitStack() as stack:
            workers = [stack.enter_context(session.start(entries)) for _ in range(ROUNDS * has_variant)]
            for worker in workers:
                ready_beside_torch(self._session, worker)
            for done, timed in enumerate(timed_cases):
                session.progress.stage(f"{evaluation.kernel.name}, {timed.case.label}", done, len(timed_cases))
                timings.append(self._time_case(timed, workers, evaluation.rng))
        return timings

    def _time_case(self, timed: TimedCase, workers: Sequence[Worker], rng: random.Random) -> CaseTiming:
        reference, case, [side] = timed.reference, timed.case, timed.sides
        # The same scalars in every run, so that torch finds what it compiled for them last time.
        answer = fair_answer(reference, case, "signed", random.Random(case.label))
        placements = [Placement(worker, reference, answer.problem) for worker in workers]
        calls: list[Callable[[], Sample]] = [functools.partial(each.call, side.entry) for each in placements]
        field = BenchCase(BenchSide(side.setting, calls or [eager_side(self._clock, reference, answer.problem).call]))
        for call in field.kernel.calls:
            call()
        with contextlib.ExitStack() as stack:
            self._enter_torch(field, answer)
            if ONEDNN in self._wanted:
                self._enter_onednn(field, answer, stack)
            field.take_turns(rng, shares_cores=not self._session.is_cold)
        if placements:
            outputs = rng.choice(placements).outputs(answer.problem)
            require_pass(answer.against_oracle(outputs, timed.data.tolerance), "the fp64 oracle")
        return CaseTiming(
            case=case,
            bytes_moved=reference.contract.bytes_moved(case),
            bytes_from_memory=reference.contract.bytes_from_memory(case),
            flops=reference.contract.flop_count(case),
            baseline=field.kernel.timing(case),
            warmups=ROUNDS * (1 + TURNS_PER_ROUND),
            others=field.other_timings(case),
            missing=field.missing,
        )

    def _enter_torch(self, field: BenchCase, answer: Answer) -> None:
        reference, problem = answer.reference, answer.problem
        inputs = {name: tensor.to(reference.torch_device) for name, tensor in problem.inputs.items()}
        torch_sides.start_case()
        for name, function in torch_sides.torch_baselines(reference).items():
            if name in self._wanted and (name != torch_sides.AUTOTUNED or self._autotuning_helps(answer)):
                with field.attempt(name):
                    side = torch_sides.make_side(self._clock, reference, name, problem, inputs)
                    side.call()
                    _check(answer, reference.named_outputs(function, problem.case, side.result))
                    field.others[name] = BenchSide(f"{function}, torch {torch.__version__}", [side.call])

    def _enter_onednn(self, field: BenchCase, answer: Answer, stack: contextlib.ExitStack) -> None:
        entry = self._onednn.entry(answer.reference, answer.problem.case.dtype)
        if isinstance(entry, str):
            field.missing[ONEDNN] = entry
            return
        with field.attempt(ONEDNN):
            worker = ready_beside_torch(self._session, stack.enter_context(self._onednn.start()))
            placement = Placement(worker, answer.reference, answer.problem)
            placement.call(entry)
            _check(answer, placement.outputs(answer.problem))
            field.others[ONEDNN] = BenchSide(answer.reference.module.ONEDNN, [functools.partial(placement.call, entry)])


def _check(answer: Answer, outputs: Tensors) -> None:
    """A baseline is held to the contract's tolerance, not to the tighter bound of a kernel: a chain rounds more."""
    require_pass(answer.against_oracle(outputs, known=math.inf), "the fp64 oracle")


def _conclusion(timings: Sequence[CaseTiming]) -> str:
    ratios = [each.others[name].median_us / each.baseline.median_us for each in timings if (name := each.fastest_other)]
    if not ratios:
        return "The incumbent passes both gates and was timed. No baseline could be."
    return (
        f"The incumbent passes both gates. It runs at {statistics.geometric_mean(ratios):.2f}x the speed of each "
        f"case's fastest baseline (geometric mean; lowest {min(ratios):.2f}x, highest {max(ratios):.2f}x)."
    )
