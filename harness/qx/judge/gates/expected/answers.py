# SPDX-License-Identifier: MIT
"""The right answer to a problem, and how far from it honest arithmetic may be."""

import functools
import math
import random

import torch

from qx.base.errors import BadInput, NeedsPerson
from qx.contract.kernels.dtypes import DEFAULT_DTYPE, DTYPES
from qx.contract.kernels.kernel import Case
from qx.judge.gates.cases.checks import Check
from qx.judge.gates.cases.values import STEPPED, STEPS, Style
from qx.judge.gates.expected.comparison import SHORT_ROW, Expected, Miss
from qx.judge.gates.expected.honest import InexactFunctions, SequentialSums, moved
from qx.judge.gates.expected.reference import Reference, ReferenceRaised, Scalars, Tensors
from qx.judge.gates.problems import Problem, draw_problem

SMALL_ELEMENTS = 1 << 19
REDRAWS = 6
# One run's error can be small by luck, most easily where one sum dominates a result.
HONEST_RUNS, LARGE_HONEST_RUNS = 24, 4
HARSH_FACTOR = 4


class Answer:
    def __init__(self, reference: Reference, problem: Problem, *, is_harsh: bool = False) -> None:
        self.reference, self.problem, self._is_harsh = reference, problem, is_harsh
        case, contract = problem.case, reference.contract
        self._declared = {name: contract.arguments[name].element(case.dtype) for name in reference.outputs}
        shapes = {name: contract.arguments[name].sizes(case) for name in reference.outputs}
        # A reference need not cope with a call that has nothing to write.
        self._is_empty = not any(map(math.prod, shapes.values()))
        self.exact = {name: torch.empty(shape) for name, shape in shapes.items()} if self._is_empty else self._oracle()
        self._elements = {name: self._element_of(name, exact) for name, exact in self.exact.items()}
        self.expected = {name: Expected(self.exact[name], DTYPES[each]) for name, each in self._elements.items()}
        self._honest_errors = dict.fromkeys(self.exact, 0.0)
        self._honest_runs = 0
        self._has_few = sum(exact.numel() for exact in self.exact.values()) < SHORT_ROW

    @functools.cached_property
    def torch_outputs(self) -> Tensors:
        return self.exact if self._is_empty else self._parity()

    @functools.cached_property
    def torch_errors(self) -> dict[str, float]:
        return {name: self.expected[name].error(output) for name, output in self.torch_outputs.items()}

    @property
    def torch_miss(self) -> Miss:
        misses = [Miss(name, error, self.ceiling(name)) for name, error in self.torch_errors.items()]
        return max(misses, key=lambda miss: miss.severity)

    @property
    def fits_its_type(self) -> bool:
        """Everyday data leaves room for the other results that its rotations have."""
        return all(each.fits(1 if self._is_harsh or each.element.is_fp8 else 0.25) for each in self.expected.values())

    def compared(self, outputs: Tensors) -> Tensors:
        """What counts of anyone's outputs."""
        if not self.reference.has_canonical or self._is_empty:
            return outputs
        return self.reference.canonical(self.problem.case, self.problem.inputs, self.problem.scalars, outputs)

    def against_oracle(self, outputs: Tensors, known: float = 0) -> Miss:
        """`known` is a tolerance already found for the same case and kind of data."""
        try:
            return self.miss(self.compared(outputs), known)
        except ReferenceRaised as raised:
            return Miss(
                self.reference.outputs[0], math.inf, 0, f"is no result that `canonical` takes ({raised.__cause__})"
            )

    def miss(self, compared: Tensors, known: float = 0) -> Miss:
        """Honest error is measured only as far as needed: each further honest run can only widen the tolerance."""
        misses = []
        for name, output in compared.items():
            expected = self.expected[name]
            error, given = expected.error(output), min(known, self.ceiling(name))
            may_pass = error <= self.ceiling(name) or ((self._is_harsh or self._has_few) and math.isfinite(error))
            while may_pass and max(given, self._tolerance(name)) < error and self._measure_honest_error(name):
                pass
            fault = "" if math.isfinite(error) else _fault(output, expected)
            misses.append(Miss(name, error, max(given, self._tolerance(name)), fault))
        return max(misses, key=lambda miss: miss.severity)

    def against_torch(self, outputs: Tensors) -> Miss:
        """Each may be off by its own honest error, in opposite directions."""
        misses = [
            Miss(
                name,
                self.expected[name].error(output, self.torch_outputs[name]),
                self.torch_errors[name] + self._tolerance(name) * (1 + 1e-9),
            )
            for name, output in self.compared(outputs).items()
        ]
        return max(misses, key=lambda miss: miss.severity)

    def ceiling(self, name: str) -> float:
        """The contract's tolerance, plus the step to which any result is rounded. Integers are exact."""
        element = DTYPES[self._elements[name]]
        # One step of fp8 is more than any tolerance, and would let truncation pass for rounding.
        return self.reference.contract.tolerance(self._elements[name]) + element.step / (2 if element.is_fp8 else 1)

    def require_repeatable(self) -> None:
        for function, again in {} if self._is_empty else {"oracle": self._oracle, "parity": self._parity}.items():
            first = self.exact if function == "oracle" else self.torch_outputs
            for name, output in again().items():
                expected = Expected(first[name], self.expected[name].element)
                if expected.error(output) > self.ceiling(name) * (1e-3 if function == "oracle" else 1):
                    raise BadInput(
                        f"{self.reference.kernel.reference_path}: the reference does not repeat: `{function}` gives "
                        f"another {name} each time at {self.problem.case.label}. Pass its random numbers in as an "
                        "input, or say with `canonical` which results are all right."
                    )

    def _oracle(self) -> Tensors:
        problem = self.problem
        return self.compared(self.reference.oracle(problem.case, problem.inputs, problem.scalars, torch.float64))

    def _parity(self) -> Tensors:
        return self.compared(self.reference.parity(self.problem.case, self.problem.inputs, self.problem.scalars))

    def _element_of(self, name: str, exact: torch.Tensor) -> str:
        """`canonical` may turn indices into the values that they pick, or the other way round."""
        declared = self._declared.get(name)
        if declared and (not self.reference.has_canonical or DTYPES[declared].is_integer != exact.is_floating_point()):
            return declared
        floats = [element for element in self._declared.values() if not DTYPES[element].is_integer]
        return [*floats, DEFAULT_DTYPE][0] if exact.is_floating_point() else "i64"

    def _tolerance(self, name: str) -> float:
        element, ceiling = DTYPES[self._elements[name]], self.ceiling(name)
        if element.is_integer:
            return 0
        torch_error = self.torch_errors[name] if "torch_errors" in vars(self) else 0
        honest = max(self._honest_errors[name], torch_error if math.isfinite(torch_error) else 0)
        honest *= self.reference.kernel.rules.honest_error_factor
        if self._is_harsh:
            return max(ceiling, HARSH_FACTOR * honest)
        # No row hides it where a lone result cancels, and then nothing honest is near the answer.
        if self._has_few and honest > element.loosest_tolerance + element.step and not element.is_fp8:
            return honest
        budgets = self.reference.contract.error_budget
        budget = budgets.get(self._elements[name], budgets.get(self.problem.case.dtype, 0))
        return min(ceiling, max(element.floor_steps * element.step, honest, budget))

    def _measure_honest_error(self, name: str) -> bool:
        """Adds one more honest run: torch's, a sequential sum, then sums in any order of inputs moved by a rounding."""
        runs, problem = self._honest_runs, self.problem
        is_large = self.reference.contract.element_count(problem.case) > SMALL_ELEMENTS
        most = LARGE_HONEST_RUNS if is_large and self.exact[name].numel() > 1024 else HONEST_RUNS
        if runs >= most or self.expected[name].element.is_integer:
            return False
        self._honest_runs += 1
        if runs == 0:
            return bool(self.torch_errors)
        elements = [DTYPES[each] for each in self._declared.values()]
        precision = torch.float64 if {each.step for each in elements} - {0} == {DTYPES["f64"].step} else torch.float32
        generator = torch.Generator().manual_seed(runs) if runs > 1 else None
        modes: list[torch.overrides.TorchFunctionMode] = [SequentialSums(precision, generator)]
        inputs = problem.inputs
        if generator:
            # No row hides a cancellation such as 1 + erf(-2), so the functions' results are moved too.
            modes += [InexactFunctions(generator)] * (self._has_few or self._is_harsh)
            step = torch.finfo(precision).eps * (1 if self._is_harsh else 0.5)
            inputs = inputs | {
                key: moved(data.to(precision), generator, step)
                for key, data in inputs.items()
                if data.is_floating_point() and not self.reference.contract.arguments[key].made
            }
        outputs = self.reference.oracle(problem.case, inputs, problem.scalars, precision, modes)
        stored = {key: data.to(DTYPES[self._declared[key]].torch) for key, data in outputs.items()}
        for key, output in self.compared(stored).items():
            error = self.expected[key].error(output)
            self._honest_errors[key] = max(self._honest_errors[key], error if math.isfinite(error) else 0)
        return True


def _fault(output: torch.Tensor, expected: Expected) -> str:
    if output.shape != expected.exact.shape:
        return f"has the shape {tuple(output.shape)} after `canonical`, in place of {tuple(expected.exact.shape)}"
    if expected.has_special:
        return "is not infinite or NaN just where the oracle's is"
    return "has elements that are NaN, infinite or never written"


def answer_to(reference: Reference, check: Check) -> Answer | None:
    """None for a harsh case that does not count: the reference raises on it, or torch itself fails the oracle."""
    rng, scalars = random.Random(check.draw), dict(check.scalars)
    if not check.is_harsh:
        return fair_answer(reference, check.case, check.style, rng, scalars)
    # Fast math lets the compiler multiply factors in any order, and two of the largest values then overflow f32.
    is_at_limit = check.style in ("huge", "huge_negative") and check.case.dtype != "f16"
    first = int(is_at_limit and reference.contract.build.has_fast_math)
    for step in range(first, STEPS if check.style in STEPPED else 1):
        try:
            problem = draw_problem(reference, check.case, check.style, rng, step, check.targets, scalars)
            answer = Answer(reference, problem, is_harsh=True)
            if answer.fits_its_type and answer.torch_miss.passes:
                return answer
        except ReferenceRaised:
            continue
    return None


def fair_answer(
    reference: Reference, case: Case, style: Style, rng: random.Random, scalars: Scalars | None = None
) -> Answer:
    """A fair problem with its answer: the result fits its type, and torch itself passes the oracle.

    A small draw can cancel so badly that nothing honest is near the answer. It is drawn again.
    """
    path, factor = reference.kernel.reference_path, reference.kernel.rules.honest_error_factor
    is_small = reference.contract.element_count(case) <= SMALL_ELEMENTS
    fair, unfair = None, None
    for step in range(REDRAWS):
        style = "signed" if step > REDRAWS // 2 else style
        answer = Answer(reference, draw_problem(reference, case, style, rng, step, scalars=scalars))
        if answer.fits_its_type:
            worst = answer.torch_miss
            has_margin = worst.severity * factor <= 1 or answer.expected[worst.name].element.is_fp8
            if worst.passes and (has_margin or not is_small):
                return answer
            fair, unfair = (answer, unfair) if worst.passes else (fair, answer)
    if fair:
        return fair
    if not unfair:
        raise BadInput(
            f"{path}: the oracle's result overflows the output's type at {case.label}. Narrow the inputs' `range`."
        )
    unfair.require_repeatable()
    error = unfair.torch_miss
    raise NeedsPerson(
        f"{path}: torch's own {error.name} fails the oracle at {case.label}: it is off by {error.error:.2g}, where "
        f"{error.tolerance:.2g} is allowed. Correct `oracle` or `parity`, or a tolerance that is too tight."
    )
