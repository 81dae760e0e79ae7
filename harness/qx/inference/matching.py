# SPDX-License-Identifier: MIT
"""Finding the kernels that compute what a site does. Shapes propose how to call one, and its oracle decides."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from qx.base.errors import BadInput
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Argument, Case
from qx.contract.swaps import Swap, TensorType
from qx.contract.workspace import Kernel
from qx.export.signature import Signature
from qx.inference.closeness import error_of, probes_like
from qx.inference.modules import DTYPE_NAMES, numbers_in, state_of
from qx.inference.sites import Site
from qx.judge.gates.expected.reference import Reference
from qx.judge.judge import Judge

Sources = dict[int | str, torch.Tensor]
SCALES = (1, 1e-3, 1e3)
# Both sides run in fp64, but a module may round to f32 on the way. The two common forms of GELU differ by 1e-4.
SAME = 1e-5
MOST_ORDERS, MOST_TRIES = 720, 200
_UNFIT = (BadInput, RuntimeError, ValueError, TypeError, LookupError, AssertionError, AttributeError)


@dataclass(frozen=True, eq=False)
class Match:
    site: Site
    reference: Reference
    swap: Swap

    @property
    def kernel(self) -> Kernel:
        return self.reference.kernel

    @property
    def case(self) -> Case:
        return Case(dtype=self.swap.dtype, shape=self.swap.dims)

    def oracle(self, sources: Sources) -> torch.Tensor:
        contract, inputs = self.kernel.contract, {}
        for name in contract.named("in"):
            argument, source = contract.arguments[name], self.swap.tensors.get(name)
            sizes, dtype = argument.sizes(self.case), DTYPES[argument.element(self.case.dtype)].torch
            filled = source is None
            inputs[name] = torch.full(sizes, argument.default or 0, dtype=dtype) if filled else sources[source]  # type: ignore[index]
            inputs[name] = inputs[name].detach().reshape(sizes)
        [result] = self.reference.oracle(self.case, inputs, self.swap.scalars, torch.float64).values()
        return result.reshape(self.swap.result)


class Matcher:
    """For one site. It keeps the module's answers, since each kernel is asked the same."""

    def __init__(self, site: Site) -> None:
        self._site, self._generator = site, torch.Generator().manual_seed(0)
        self._sources = sources_of(site)
        self._answers: dict[float | None, tuple[Sources, torch.Tensor]] = {}

    def match(self, reference: Reference) -> Match | None:
        contract = reference.contract
        if self._site.obstacle or len(reference.outputs) != 1 or contract.named("in-out") or reference.has_canonical:
            return None
        for swap in itertools.islice(self._proposals(reference.kernel), MOST_TRIES):
            match = Match(self._site, reference, swap)
            # A module may not run in fp64, and an oracle may not take what it was never meant for.
            with contextlib.suppress(*_UNFIT):
                answers = map(self._answer, (None, *SCALES))
                if all(error_of(match.oracle(given), wanted) <= SAME for given, wanted in answers):
                    return match
        return None

    @cached_property
    def _state(self) -> dict[str, torch.Tensor]:
        """A weight of ones or a bias of zeros would hide how it is used. Positive values stay so."""

        def disturbed(tensor: torch.Tensor) -> torch.Tensor:
            noise = torch.rand(tensor.shape, generator=self._generator).to(tensor.device)
            return (
                tensor.detach().double().add_(noise, alpha=0.1 / math.sqrt(tensor.shape[-1] if tensor.ndim > 1 else 1))
            )

        state = state_of(self._site.module)
        return {name: disturbed(each) if each.is_floating_point() else each for name, each in state.items()}

    def _answer(self, scale: float | None) -> tuple[Sources, torch.Tensor]:
        """Without a scale, on the inputs that the model gave it."""
        if scale not in self._answers:
            args = [each.double() if each.is_floating_point() else each for each in self._site.args]
            args = probes_like(args, scale, self._generator) if scale else args
            with torch.no_grad():
                result = torch.func.functional_call(self._site.module, self._state, tuple(args))
            self._answers[scale] = dict([*enumerate(args), *self._state.items()]), result
        return self._answers[scale]

    def _proposals(self, kernel: Kernel) -> Iterator[Swap]:
        contract, site, signature = kernel.contract, self._site, Signature(kernel.contract)
        assert site.result
        # A counter, such as a batch norm's, is no input of anything.
        sources = [key for key, each in self._sources.items() if each.is_floating_point() or each.ndim or key == 0]
        if not 0 <= (spare := len(signature.inputs) - len(sources)) <= len(signature.optional):
            return
        sizes = list(dict.fromkeys([*site.result[1], *(size for _, shape in site.inputs for size in shape)]))
        passed = [contract.dims[name].values or sizes for name in signature.passed]
        scalars = [self._values_for(contract.arguments[name]) for name in signature.scalars]
        inputs = [TensorType(dtype=DTYPE_NAMES[dtype], shape=shape) for dtype, shape in site.inputs]
        for order in dict.fromkeys(itertools.islice(itertools.permutations([*sources, *[None] * spare]), MOST_ORDERS)):
            tensors = {name: key for name, key in zip(signature.inputs, order, strict=True) if key is not None}
            if not {*signature.inputs} - {*tensors} <= {*signature.optional}:
                continue
            for switches in itertools.islice(itertools.product(*passed), MOST_TRIES):
                if case := self._case(signature, tensors, switches):
                    for values in itertools.product(*scalars):
                        yield Swap(
                            modules=list(site.calls),
                            then=list(site.then),
                            inputs=inputs,
                            result=site.result[1],
                            kernel=kernel.name,
                            dtype=case.dtype,
                            tensors=tensors,
                            dims=case.shape,
                            scalars=dict(zip(signature.scalars, values, strict=True)),
                        )

    def _values_for(self, scalar: Argument) -> list[float]:
        """Only those for which the kernel is gated."""
        low, high = scalar.range or (0, 0)
        inside = [value for value in (*numbers_in(self._site.module), 1, 0) if low <= value <= high]
        return list(dict.fromkeys([*inside, *scalar.special]))

    def _case(self, signature: Signature, tensors: Mapping[str, int | str], passed: Sequence[int]) -> Case | None:
        contract = signature.contract
        assert self._site.result
        given = {name: (self._sources[key].dtype, tuple(self._sources[key].shape)) for name, key in tensors.items()}
        given[signature.outputs[0]] = self._site.result
        shapes = {name: _folded(shape, len(contract.arguments[name].shape)) for name, (_, shape) in given.items()}
        dims = signature.dimensions([shapes.get(name) for name in signature.inputs], passed)
        for case in (Case(dtype=dtype, shape=dims) for dtype in contract.dtypes):
            if contract.is_legal(case) and all(
                (DTYPES[argument.element(case.dtype)].torch, argument.sizes(case)) == (given[name][0], shapes[name])
                for name, argument in contract.arguments.items()
                if name in given
            ):
                return case
        return None


def sources_of(site: Site) -> Sources:
    return dict([*enumerate(site.args), *state_of(site.module).items()])


def _folded(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """With its first axes joined, or with axes of 1 put before them."""
    joined = len(shape) - rank + 1
    if not rank:
        return ()
    return (math.prod(shape[:joined]), *shape[joined:]) if joined > 0 else (1,) * (1 - joined) + shape


def references_in(judge: Judge) -> list[Reference]:
    """Of every kernel whose files can be read. One that is being written must not stop the others."""
    references = []
    for name in judge.workspace.kernel_names():
        try:
            references.append(Reference(judge.workspace.kernel(name), judge.torch_device, judge.progress))
        except BadInput as error:
            judge.progress.note(f"Left out {name}: {error}")
    return references
