# SPDX-License-Identifier: MIT
"""The right answer to a problem, and how far from it honest arithmetic may be."""

import functools
import math
import random
from dataclasses import dataclass

import torch

from qx.base.errors import BadInput, NeedsPerson
from qx.contract.dtypes import DTYPES
from qx.contract.kernel import Case
from qx.judge.gates.inexact import InexactFunctions
from qx.judge.gates.problems import Problem, Style, draw_problem
from qx.judge.gates.reference import Reference, Tensors
from qx.judge.gates.sequential import SequentialSums

# A shorter row says too little about the size of its elements.
SHORT_ROW = 32
# A row of zeros says nothing about it, and may be the oracle's own rounding: in fp64, 1 + erf(-6) is 0.
ZERO_ROW_SIZE = 2.0**-23
SMALL_ELEMENTS = 1 << 19
REDRAWS = 6
JITTERED_RUNS = 12
INEXACT_RUNS = 6


@dataclass(frozen=True)
class Miss:
    """The error of an output's worst element, as a share of that element's size plus its row's root mean square."""

    name: str
    error: float
    tolerance: float

    @property
    def passes(self) -> bool:
        return self.error <= self.tolerance

    @property
    def severity(self) -> float:
        return self.error / self.tolerance if self.tolerance else math.inf if self.error else 0


class Answer:
    def __init__(self, reference: Reference, problem: Problem) -> None:
        self.reference, self.problem = reference, problem
        case, contract = problem.case, reference.contract
        self._elements = {name: contract.arguments[name].element(case.dtype) for name in reference.outputs}
        self._types = {name: DTYPES[element].torch for name, element in self._elements.items()}
        self.exact = reference.oracle(case, problem.inputs, problem.scalars, torch.float64)
        self._scales = {name: _scale(self.exact[name], dtype) for name, dtype in self._types.items()}
        self._honest_errors = dict.fromkeys(self.exact, 0.0)
        self._honest_runs = 0
        self._count = sum(exact.numel() for exact in self.exact.values())
        self._has_few = self._count < SHORT_ROW

    @functools.cached_property
    def torch_outputs(self) -> Tensors:
        return self.reference.parity(self.problem.case, self.problem.inputs, self.problem.scalars)

    @functools.cached_property
    def torch_errors(self) -> dict[str, float]:
        return {name: self._error(name, output, self.exact[name]) for name, output in self.torch_outputs.items()}

    @property
    def fits_its_type(self) -> bool:
        return all(
            bool(self.exact[name].abs().max() <= torch.finfo(dtype).max / 4)
            for name, dtype in self._types.items()
            if dtype.is_floating_point
        )

    @property
    def cancels(self) -> bool:
        """Whether the results are few, and an exp or erf that is some steps off would put one past the ceiling."""
        if not self._has_few:
            return False
        factor = self.reference.kernel.rules.honest_error_factor
        for run in range(INEXACT_RUNS):
            outputs = self._oracle_in_f32(self.problem.inputs, InexactFunctions(torch.Generator().manual_seed(run)))
            for name, output in outputs.items():
                if factor * self._error(name, output, self.exact[name]) > self.ceiling(name):
                    return True
        return False

    def against_oracle(self, outputs: Tensors, known: float = 0) -> Miss:
        """Honest error is measured only as far as needed: each further honest run can only widen the tolerance.

        `known` is a tolerance already found for the same case and kind of data.
        """
        misses = []
        for name, output in outputs.items():
            error = self._error(name, output, self.exact[name])
            tolerance = min(self.ceiling(name), max(known, self._tolerance(name)))
            while tolerance < error <= self.ceiling(name) and self._measure_honest_error(error / tolerance):
                tolerance = max(tolerance, self._tolerance(name))
            misses.append(Miss(name, error, tolerance))
        return max(misses, key=lambda miss: miss.severity)

    def against_torch(self, outputs: Tensors) -> Miss:
        """Each may be off by its own honest error, in opposite directions."""
        misses = [
            Miss(
                name,
                self._error(name, output, self.torch_outputs[name]),
                self._tolerance(name) + self.torch_errors[name],
            )
            for name, output in outputs.items()
        ]
        return max(misses, key=lambda miss: miss.severity)

    def ceiling(self, name: str) -> float:
        """The contract's tolerance, plus the step to which any result is rounded. Integers are exact."""
        element = self._elements[name]
        return self.reference.contract.tolerance(element) + DTYPES[element].step

    def _tolerance(self, name: str) -> float:
        element = DTYPES[self._elements[name]]
        floor = element.floor_steps * element.step
        honest = max(self._honest_errors[name], self.torch_errors[name] if "torch_errors" in vars(self) else 0)
        return min(self.ceiling(name), max(floor, self.reference.kernel.rules.honest_error_factor * honest))

    def _measure_honest_error(self, excess: float) -> bool:
        """Adds one more honest run: torch's, a sequential sum, then that sum on inputs moved by one rounding.

        The last kind keeps a lucky draw of the first two, likely with few elements, from failing an honest kernel.
        """
        runs = self._honest_runs
        if runs >= 2 and (runs >= 2 + JITTERED_RUNS or (self._count > 1024 and (excess > 3 or runs >= 4))):
            return False
        self._honest_runs += 1
        if runs == 0:
            return bool(self.torch_errors)
        outputs = self._oracle_in_f32(self.problem.inputs, SequentialSums()) if runs == 1 else self._jittered_run(runs)
        for name, output in outputs.items():
            error = self._error(name, output.to(self._types[name]), self.exact[name])
            self._honest_errors[name] = max(self._honest_errors[name], error if math.isfinite(error) else 0)
        return True

    def _jittered_run(self, seed: int) -> Tensors:
        generator = torch.Generator().manual_seed(seed)
        inputs = {name: _jitter(data, generator, coarse=self._has_few) for name, data in self.problem.inputs.items()}
        if not self._has_few:
            return self._oracle_in_f32(inputs, SequentialSums())
        # No row hides a cancellation such as 1 + erf(-2), so the functions' results are moved too.
        return self._oracle_in_f32(inputs, SequentialSums(), InexactFunctions(generator))

    def _oracle_in_f32(self, inputs: Tensors, *modes: torch.overrides.TorchFunctionMode) -> Tensors:
        return self.reference.oracle(self.problem.case, inputs, self.problem.scalars, torch.float32, modes)

    def _error(self, name: str, output: torch.Tensor, expected: torch.Tensor) -> float:
        """Infinite where any element is NaN, which `max` passes on."""
        output = output.to(expected.device)
        if not self._types[name].is_floating_point:
            return float(bool((output != expected).any()))
        error = float(output.to(torch.float64, copy=True).sub_(expected).abs_().div_(self._scales[name]).max())
        return math.inf if math.isnan(error) else error


def _scale(exact: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if not dtype.is_floating_point:
        return exact
    rows = exact if exact.shape[-1] >= SHORT_ROW else exact.flatten()
    typical = torch.linalg.vector_norm(rows, dim=-1, keepdim=True) / math.sqrt(rows.shape[-1])
    typical = torch.where(typical == 0, ZERO_ROW_SIZE, typical)
    # f16 rounds more coarsely below its normal range; devices may flush the other types' subnormals to zero.
    limits = torch.finfo(dtype)
    return exact.abs().add_(typical + (limits.tiny if dtype == torch.float16 else limits.tiny / limits.eps))


def _jitter(data: torch.Tensor, generator: torch.Generator, coarse: bool) -> torch.Tensor:
    if not data.is_floating_point():
        return data
    step = torch.finfo(data.dtype if coarse else torch.float32).eps
    return data.float() * (1 + step * torch.randint(-1, 2, data.shape, generator=generator) / 2)


def fair_answer(reference: Reference, case: Case, style: Style, rng: random.Random) -> Answer:
    """A fair problem with its answer: the result fits its type, and torch itself passes the oracle.

    A small draw can cancel so badly that nothing honest is near the answer. It is drawn again.
    """
    path, factor = reference.kernel.reference_path, reference.kernel.rules.honest_error_factor
    is_small = reference.contract.element_count(case) <= SMALL_ELEMENTS
    fair, damping, error = None, 1.0, None
    for attempt in range(REDRAWS):
        answer = Answer(reference, draw_problem(reference, case, style, rng, damping))
        if answer.fits_its_type:
            misses = [Miss(name, error, answer.ceiling(name)) for name, error in answer.torch_errors.items()]
            worst = max(misses, key=lambda miss: miss.severity)
            if worst.passes and (not is_small or (worst.severity * factor <= 1 and not answer.cancels)):
                return answer
            fair, error = answer if worst.passes else fair, worst
        damping /= 4
        style = "signed" if attempt >= REDRAWS // 2 else style
    if fair:
        return fair
    if error is None:
        raise BadInput(
            f"{path}: the oracle is not finite in the output's type at {case.label}. Narrow the inputs' `range`."
        )
    raise NeedsPerson(
        f"{path}: torch's own {error.name} fails the oracle at {case.label}: it is off by {error.error:.2g}, where "
        f"{error.tolerance:.2g} is allowed. Correct `oracle` or `parity`, or a tolerance that is too tight."
    )


def refuse_weak_contract(answer: Answer, rng: random.Random) -> None:
    """Gates that pass an answer made without the work would pass anything."""
    reference, problem = answer.reference, answer.problem
    for name, exact in answer.exact.items():
        fakes = {
            "zeros": torch.zeros_like(exact),
            "a constant": torch.full_like(exact, exact.double().mean().item()),
            "half the answer": exact * 0.5,
            **{f"the input {other}": data for other, data in problem.inputs.items() if data.shape == exact.shape},
        }
        if exact.numel() == 1:
            other = draw_problem(reference, problem.case, "signed", rng)
            fakes["a constant"] = reference.oracle(other.case, other.inputs, other.scalars, torch.float64)[name]
        for what, fake in fakes.items():
            if answer.against_oracle({name: fake}).passes:
                raise BadInput(
                    f"{reference.kernel.contract_path}: {what} would pass as {name} at {problem.case.label}, so the "
                    "gates prove nothing. Correct the oracle in reference.py, or the inputs' `range`."
                )
