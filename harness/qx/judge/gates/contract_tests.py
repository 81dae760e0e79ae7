# SPDX-License-Identifier: MIT
"""What the gates find out about a contract itself, before any kernel is blamed."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from qx.base.errors import BadInput
from qx.contract.kernels.kernel import Case
from qx.judge.gates.cases.hidden import LONG_SIZE
from qx.judge.gates.expected.answers import Answer
from qx.judge.gates.expected.reference import Reference, ReferenceRaised
from qx.judge.gates.problems import draw_problem

# A lone result may equal another draw's by chance, and a flag may well do so several times.
OTHER_DRAWS = 24
QUADRATIC_SIZE = 2053


def refuse_weak_contract(answer: Answer, rng: random.Random) -> None:
    """Gates that pass an answer made without the work would pass anything."""
    main = max(answer.exact, key=lambda name: answer.exact[name].numel())
    for name, expected in answer.expected.items():
        # A count or a flag beside the main result may rightly be the same for most data.
        if name != main and expected.element.is_integer:
            continue
        for what, fake in _fakes(answer, name, rng):
            # The first part nearly always shows a fake for what it is.
            fails_at_once = any(
                expected.errors(fake, part=part).max() > answer.ceiling(name) for part in expected.parts[:1]
            )
            if not fails_at_once and answer.miss({name: fake}).passes:
                raise BadInput(
                    f"{answer.reference.kernel.contract_path}: {what} would pass as {name} at "
                    f"{answer.problem.case.label}, so the gates prove nothing. Correct the oracle in reference.py, or "
                    "the inputs' `range`."
                )


def affordable_size(reference: Reference, probe: Case, name: str) -> int:
    """How long the dimension `name` may get for the oracle's sake, as its work on the case `probe` shows."""
    work, size = _Work(), probe.shape[name]
    try:
        problem = draw_problem(reference, probe, "signed", random.Random(0))
        reference.oracle(probe, problem.inputs, problem.scalars, torch.float64, [work])
    except ReferenceRaised:
        return size
    if work.largest >= size * size // 2 > 8 * reference.contract.element_count(probe):
        return QUADRATIC_SIZE
    loops_in_python = work.operations >= size
    return LONG_SIZE if loops_in_python else sys.maxsize


def _fakes(answer: Answer, name: str, rng: random.Random) -> Iterator[tuple[str, torch.Tensor]]:
    reference, problem, exact = answer.reference, answer.problem, answer.exact[name]
    if exact.numel() == 1:
        others = (Answer(reference, draw_problem(reference, problem.case, "signed", rng)) for _ in range(OTHER_DRAWS))
        if all(answer.miss({name: other.exact[name]}).passes for other in others):
            yield "a constant", exact
        return
    wide = exact.double()
    mean = wide.nan_to_num(0, 0, 0).mean() if answer.expected[name].has_special else wide.mean()
    yield "zeros", wide.new_zeros(()).expand(exact.shape)
    yield "a constant", mean.expand(exact.shape)
    yield "half the answer", wide * 0.5
    # To convert an input to another type is work.
    stored = answer.expected[name].element.torch
    for other, data in problem.inputs.items():
        if data.shape == exact.shape and data.dtype == stored:
            yield f"the input {other}", data


class _Work(TorchFunctionMode):
    def __init__(self) -> None:
        self.operations = self.largest = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        self.operations += 1
        self.largest = max(self.largest, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result
