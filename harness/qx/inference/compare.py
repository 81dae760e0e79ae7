# SPDX-License-Identifier: MIT
"""A model with and without the workspace's kernels: one experiment."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from qx.base.errors import BadInput
from qx.bench.torch_sides import COMPILED, start_case
from qx.contract.kernels.dtypes import DEFAULT_DTYPE, DTYPES
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import (
    CaseTiming,
    Comparison,
    Decision,
    Experiment,
    GateResult,
    Outcome,
    Proposal,
    new_id,
)
from qx.contract.records.reasons import Reason
from qx.experiment.waits import with_waits
from qx.export.torch_ops.loading import has_operators
from qx.inference.choosing import choose
from qx.inference.closeness import error_of
from qx.inference.matching import Match, Matcher, references_in, sources_of
from qx.inference.model_file import Forward, ModelFile
from qx.inference.modules import DTYPE_NAMES, state_of
from qx.inference.sites import find_sites
from qx.inference.stored import patch_storing
from qx.inference.swapping import KernelCall, ModuleSwap, Operators, by_path, swapped
from qx.inference.timing import Field
from qx.judge.judge import Judge, draw_seed

EAGER, SWAPPED = "eager torch", "with the workspace's kernels"


class ModelComparison:
    """Making one loads the kernels, and gates those without a record. So the workspace must not be locked yet."""

    def __init__(self, judge: Judge, path: Path) -> None:
        if not has_operators(judge.torch_device):
            raise BadInput(f"qx has no torch operators for {judge.device.name}. Use --device intel-gpu or cpu.")
        self._judge, self._progress, self._started = judge, judge.progress, time.monotonic()
        self._progress.stage(f"running {path.name}")
        self._file = ModelFile(path, judge.torch_device)
        self._expected = self._file.outputs(self._file.model)
        if not self._expected:
            raise BadInput(f"{path}: the model returns no tensor, so nothing could be checked. Return its result.")
        if self._error(self._file.model) > self._tolerance:
            raise BadInput(
                f"{path}: two runs of the model on the same inputs differ, so nothing could be checked. "
                "Make `forward` start from the same state each time."
            )
        self._progress.stage("matching its modules to the workspace's kernels")
        self._sites, references = find_sites(self._file), references_in(judge)
        runnable = [reference for reference in references if reference.contract.variants]
        matches = [each for site in self._sites for each in filter(None, map(Matcher(site).match, runnable))]
        operators, self._calls = Operators(judge.workspace, judge.torch_device), {}
        for match in sorted(matches, key=lambda match: match.kernel.name):
            self._progress.stage(f"loading {match.kernel.name}")
            self._calls[match] = operators.call_for(match.swap)

    def run(self, *, with_compile: bool) -> Experiment:
        judge, seed = self._judge, draw_seed(None)
        rng, rules, file = random.Random(seed), judge.workspace.settings.rules, self._file
        sides: dict[str, Forward] = {EAGER: file.model}
        missing = self._add_compiled(sides) if with_compile else {}
        with judge.session.hold(alone=True):
            kept, decisions = choose(file, self._calls, rules.knob_bar, rng, self._progress)
            field, comparison, gates = Field(file, sides, rng, self._progress), None, {}
            if kept:
                sides[SWAPPED] = swapped(file.model, by_path(self._calls[match] for match in kept))
                gates = {"oracle": self._oracle_gate(kept), "parity": self._parity_gate(sides[SWAPPED])}
                if all(gate.status == "pass" for gate in gates.values()):
                    outcome, comparison = field.judge(EAGER, SWAPPED, rules)
                    gates["parity"] = self._parity_gate(sides[SWAPPED])
            else:
                field.time_alone()
                why = "No swap wins inside the model" if self._calls else "No kernel computes any of its modules"
                outcome = Outcome("RECORDED", Reason.MODEL, f"{why}. `qx torch profile` shows what is worth writing.")
        if failed := [gate.detail for gate in gates.values() if gate.status == "fail"]:
            outcome, comparison = Outcome("REJECTED", Reason.MODEL, f"The results differ: {failed[0]}."), None
        timings = [self._timing(field, comparison, missing)] if field.samples and not failed else []
        return self._record(outcome, kept, decisions, gates, comparison).replace(timings=timings, seed=seed)

    def _record(
        self,
        outcome: Outcome,
        kept: Sequence[Match],
        decisions: list[Decision],
        gates: dict[str, GateResult],
        comparison: Comparison | None,
    ) -> Experiment:
        judge, record_id, wins = self._judge, new_id(), outcome.verdict == "CANDIDATE"
        won, names = [match.swap for match in kept if wins], sorted({match.kernel.name for match in kept})
        proposal = Proposal(
            kernel=None,
            title=f"{self._file.path.name} end to end",
            hypothesis=f"The model takes less time with {', '.join(names)} in place of its modules." * bool(names),
            patch=patch_storing(judge.workspace, judge.device, self._file.model, self._sites, won, record_id),
            decisions=decisions,
        )
        record = judge.experiment(
            proposal,
            outcome._replace(reason=Reason.MODEL),
            id=record_id,
            comparison=comparison,
            speedup=comparison.ratio if comparison and wins else None,
            gate_results=gates,
            incumbent={path: sha for name in names for path, sha in judge.incumbent_hashes(name).items()},
            seconds=round(time.monotonic() - self._started, 1),
        )
        record = record.replace(gates=record.gates | {name: gate.status for name, gate in gates.items()})
        # Each kernel met the repository's own gates when it landed, and a swap changes none of its files.
        settings = judge.workspace.settings.model_copy(update={"gates": []})
        return with_waits(record, replace(judge.workspace, settings=settings), judge.device)

    @property
    def _dtype(self) -> str:
        """The coarsest that the model computes in."""
        tensors = [*self._expected, *state_of(self._file.model).values()]
        names = [DTYPE_NAMES[each.dtype] for each in tensors if each.is_floating_point() and each.dtype in DTYPE_NAMES]
        return max(names, key=lambda name: DTYPES[name].step, default=DEFAULT_DTYPE)

    @property
    def _tolerance(self) -> float:
        return DTYPES[self._dtype].loosest_tolerance

    def _error(self, forward: Forward) -> float:
        got = self._file.outputs(forward)
        return max(map(error_of, got, self._expected)) if len(got) == len(self._expected) else math.inf

    def _parity_gate(self, forward: Forward) -> GateResult:
        return _gate(self._error(forward), self._tolerance, 1, "the model's outputs against eager torch's")

    def _oracle_gate(self, kept: Sequence[Match]) -> GateResult:
        errors = {match: _oracle_error(match, self._calls[match]) for match in kept}
        limits = {match: match.kernel.contract.tolerance(match.swap.dtype) for match in kept}
        worst = max(kept, key=lambda match: errors[match] - limits[match])
        detail = "each kernel against its fp64 oracle, on the model's own data"
        return _gate(errors[worst], limits[worst], len(kept), detail).replace(worst_case=worst.site.label)

    def _add_compiled(self, sides: dict[str, Forward]) -> dict[str, str]:
        """Returns why it is missing, if it is."""
        self._progress.stage("torch.compile, which may take minutes")
        start_case()
        compiled = torch.compile(self._file.model, dynamic=False)
        try:
            # A model that keeps a cache may compile again at its second run.
            if max(self._error(compiled), self._error(compiled)) > self._tolerance:
                return {COMPILED: "its outputs differ from eager torch's"}
        except BadInput as error:
            return {COMPILED: " ".join(repr(error.__cause__).split())[:400]}
        sides[COMPILED] = compiled
        return {}

    def _timing(self, field: Field, comparison: Comparison | None, missing: dict[str, str]) -> CaseTiming:
        file = self._file
        with FlopCounterMode(display=False) as counter:
            file.time_ns(file.model)
        tensors = [each for each in file.inputs if isinstance(each, torch.Tensor)]
        shape = {
            f"input{at}_dim{axis}": size for at, each in enumerate(tensors) for axis, size in enumerate(each.shape)
        }
        return CaseTiming(
            case=Case(dtype=self._dtype, shape=shape, weight=1),
            bytes_moved=sum(each.nbytes for each in [*tensors, *self._expected, *state_of(file.model).values()]),
            flops=counter.get_total_flops(),
            baseline=field.timing(EAGER),
            candidate=field.timing(SWAPPED) if comparison else None,
            ratio=comparison.ratio if comparison else None,
            warmups=1,
            others={COMPILED: field.timing(COMPILED)} if COMPILED in field.sides else {},
            missing=missing,
        )


def _oracle_error(match: Match, call: KernelCall) -> float:
    with torch.no_grad():
        got = ModuleSwap(match.site.module, call).kernels_result(match.site.args)
    return math.inf if got is None else error_of(got, match.oracle(sources_of(match.site)))


def _gate(error: float, tolerance: float, cases: int, detail: str) -> GateResult:
    return GateResult(
        status="pass" if error <= tolerance else "fail",
        detail=detail,
        cases=cases,
        worst_error=error if math.isfinite(error) else None,
        tolerance=tolerance,
    )
