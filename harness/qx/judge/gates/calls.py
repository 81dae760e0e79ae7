# SPDX-License-Identifier: MIT
"""The calls that one check makes of a kernel, in workers that serve all of a side's checks."""

import contextlib
import functools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from qx.device.builds.builder import Entry
from qx.device.session import DeviceSession
from qx.device.worker import Mirrored, Worker, WorkerLost
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.cases.shapes import Room
from qx.judge.gates.expected.answers import Answer
from qx.judge.gates.expected.comparison import Miss, WrongRegion
from qx.judge.gates.expected.reference import Reference, ReferenceRaised, Tensors
from qx.judge.gates.placement import BAND_BYTES, NARROW_BAND_BYTES, OTHER_POISON, Misbehaved, Placement, same_bits
from qx.judge.gates.problems import Problem, Rotations, draw_problem, draw_rotations, nudge, with_versions

_MIRRORED_ROOM = Room(1 << 19, 1 << 24)
_REPEATED_KINDS = (Kind.TILES, Kind.EMPTY, Kind.AFTER_NAN, Kind.TIMED)
_NAN_SLOT, _MOST_NAN_CALLS = 1, 32
_OPPOSITE = "once its work-items run in the opposite order"


class WrongResult(Misbehaved):
    def __init__(self, miss: Miss, judge: str, answer: Answer | None = None, outputs: Tensors | None = None) -> None:
        off = f"is off from {judge} by {miss.error:.2g}, where {miss.tolerance:.2g} is allowed"
        super().__init__(f"`{miss.name}` {miss.fault or (off if miss.tolerance else f'differs from {judge}')}")
        self.miss, self.answer, self._outputs = miss, answer, outputs

    def where(self) -> WrongRegion:
        with contextlib.suppress(ReferenceRaised):
            if self.answer and self._outputs:
                expected = self.answer.expected.get(self.miss.name)
                output = self.answer.compared(self._outputs)[self.miss.name]
                if expected and output.shape == expected.exact.shape:
                    return expected.where_wrong(output, self.miss.tolerance)
        return WrongRegion()


class OrderMatters(Misbehaved):
    """A result that was right went wrong with the work-items in another order. Its cause says how."""


def require_pass(miss: Miss, judge: str, answer: Answer | None = None, outputs: Tensors | None = None) -> None:
    if not miss.passes:
        raise WrongResult(miss, judge, answer, outputs)


@dataclass(frozen=True)
class CheckedData:
    """A timed case's data, and the answer for one of its rotations.

    Each round has fresh workers, so that one answer verifies a call in all of them.
    """

    problem: Problem
    tolerance: float
    rotations: Rotations
    rotated: Answer

    def verify_later(self, placement: Placement) -> Callable[[], None]:
        """Takes the last call's outputs now, and returns their check, which is too heavy for between timed calls."""
        outputs = placement.outputs(self.rotated.problem)
        return lambda: _require_follows(self.rotated, outputs, self.tolerance)


class Variations:
    """A timed problem with all inputs changed, and with one element changed. Both sides share the answers."""

    def __init__(self, reference: Reference, problem: Problem, rng: random.Random) -> None:
        self._reference, self.problem = reference, with_versions(reference, problem, rng)
        self.rotations = replace(draw_rotations(reference, self.problem, rng), version=len(self.problem.remade))
        self.rotated = Answer(reference, self.problem.rotated(self.rotations))
        self.nudged = nudge(reference, self.rotated.problem, rng)

    @functools.cached_property
    def nudged_answer(self) -> Answer:
        assert self.nudged
        return Answer(self._reference, self.nudged)


class Caller(contextlib.ExitStack):
    """On the CPU device a second worker runs the same kernels with their work-items in the opposite order."""

    def __init__(self, session: DeviceSession, reference: Reference, entries: Sequence[Entry]) -> None:
        super().__init__()
        self._session, self._reference, self._entries = session, reference, entries
        self._worker = self.enter_context(session.start(entries))
        self._mirror = self.enter_context(session.start(entries)) if session.device.traits.is_host else None
        self._is_ready, self._takes_nan = False, True
        self.misses: dict[str, Miss] = {}
        """Of the last check, by gate."""
        self.mirrored_cases, self.mirror_loss = 0, ""
        self._mirrored_symbols: set[str] = set()

    @property
    def worker(self) -> Worker:
        if not self._is_ready:
            self._is_ready = True
            self._session.ready(self._worker, timed=False)
            if self._mirror:
                self._session.ready(self._mirror, timed=False).mirror()
        return self._worker

    def mirrored(self) -> Mirrored | None:
        return self._mirror.mirror() if self._mirror else None

    def check(self, entry: Entry, check: Check, answer: Answer) -> None:
        """Raises Misbehaved or WorkerLost."""
        problem, contract, self.misses = answer.problem, self._reference.contract, {}
        self.worker.keep_leftovers(check.kind == Kind.AFTER_NAN)
        spoil = self._spoiler(entry, check)
        if check.earlier and check.kind != Kind.AFTER_NAN:
            self.worker.keep_addresses(0)
        band = NARROW_BAND_BYTES if check.kind in (Kind.VALUES, Kind.SCALAR) or check.scalars else BAND_BYTES
        aliases = dict(check.aliases)
        placement = self._placement = Placement(
            self.worker, self._reference, problem, check.misaligned, band=band, aliases=aliases
        )
        spoil()
        wait = placement.submit(entry)
        mirrored = self._start_mirrored(entry, check, problem)
        try:
            wait()
            outputs = placement.outputs(problem)
            self.misses["oracle"] = answer.against_oracle(outputs)
            is_finite = math.isfinite(self.misses["oracle"].error)
            self.misses["parity"] = answer.against_torch(outputs) if is_finite else self.misses["oracle"]
            require_pass(self.misses["oracle"], "the fp64 oracle", answer, outputs)
            require_pass(self.misses["parity"], "torch")
            # An integer or a NaN may equal one poison by chance, but not both.
            may_be_poison = any(each.has_special or each.element.is_integer for each in answer.expected.values())
            if check.kind in _REPEATED_KINDS or (check.kind == Kind.SIZE and (may_be_poison or check.draw % 3 == 0)):
                spoil()
                placement.call(entry, poison=OTHER_POISON)
                if not same_bits(outputs, again := placement.outputs(None)):
                    require_pass(answer.against_oracle(again), "the fp64 oracle on a second call", answer, again)
                    if contract.deterministic and not same_bits(answer.compared(outputs), answer.compared(again)):
                        raise Misbehaved("two calls on the same data differ, and the contract asks for the same bits")
        except Misbehaved:
            with contextlib.suppress(Misbehaved, WorkerLost):  # its reply must not be taken for the next call's
                mirrored()
            raise
        try:
            if (other := mirrored()) and not same_bits(outputs, other):
                require_pass(answer.against_oracle(other), "the fp64 oracle", answer, other)
        except Misbehaved as error:
            raise OrderMatters(f"{error}, {_OPPOSITE}") from error

    def follow_changes(self, entry: Entry, variations: Variations) -> CheckedData:
        """After `check` on the same problem, in the same buffers."""
        data = CheckedData(
            variations.problem, self.misses["oracle"].tolerance, variations.rotations, variations.rotated
        )
        # Zeros do not look like poison.
        if variations.problem.remade:
            self._place_anew(variations.rotated.problem).call(entry, poison=0)
        else:
            self._placement.call(entry, variations.rotations, poison=0)
        outputs = self._placement.outputs(variations.rotated.problem)
        _require_follows(variations.rotated, outputs, data.tolerance)
        # A cache keyed on a sample of the input misses one element. Only an unchanged result needs the oracle.
        if variations.nudged:
            self._place_anew(variations.nudged).call(entry, poison=0)
            if same_bits(outputs, self._placement.outputs(None)):
                _require_follows(variations.nudged_answer, outputs, data.tolerance)
        return data

    def _place_anew(self, problem: Problem) -> Placement:
        self.worker.keep_addresses(0)
        self._placement = Placement(self.worker, self._reference, problem)
        return self._placement

    def _start_mirrored(self, entry: Entry, check: Check, problem: Problem) -> Callable[[], Tensors | None]:
        if not (self._mirror and check.is_mirrored and _MIRRORED_ROOM.holds(self._reference.contract, check.case)):
            return lambda: None
        aliases = dict(check.aliases)
        placement = Placement(
            self._mirror, self._reference, problem, check.misaligned, band=NARROW_BAND_BYTES, aliases=aliases
        )
        wait = placement.submit(entry)

        def outputs() -> Tensors | None:
            try:
                wait()
            except WorkerLost as lost:
                if entry.symbol in self._mirrored_symbols:
                    raise WorkerLost(lost.reason, f"{lost}, {_OPPOSITE}", lost.output) from lost
                # The first call is where the driver compiles what qx has rewritten, so no kernel is blamed.
                self._mirror, self.mirror_loss = None, str(lost)
                return None
            self._mirrored_symbols.add(entry.symbol)
            self.mirrored_cases += 1
            return placement.outputs(None)

        return outputs

    def _spoiler(self, entry: Entry, check: Check) -> Callable[[], object]:
        """The call on NaN inputs that has to come before each of the check's."""
        if check.kind != Kind.AFTER_NAN or not check.earlier or not self._takes_nan:
            return lambda: None
        problem = draw_problem(self._reference, check.earlier, "signed", random.Random(check.draw))
        for name, data in problem.inputs.items():
            if data.is_floating_point() and not self._reference.contract.arguments[name].made:
                data.view(torch.uint8).fill_(0xFF)
        placement = Placement(self.worker, self._reference, problem, slot=_NAN_SLOT)
        try:
            placement.call(entry)
        except WorkerLost:
            # No contract promises that a kernel survives NaN, unless `make_inputs` supplies it.
            self._worker.close()
            self._worker, self._takes_nan = self.enter_context(self._session.start(self._entries)), False
            self._session.ready(self._worker, timed=False)
            return lambda: None
        # A call has few work-groups, and each compute unit should have run one.
        repeats = min(self._session.device.compute_units, _MOST_NAN_CALLS)
        return lambda: [placement.call(entry) for _ in range(repeats)]


def _require_follows(answer: Answer, outputs: Tensors, tolerance: float) -> None:
    if (
        answer.fits_its_type
        and not (miss := answer.against_oracle(outputs, tolerance)).passes
        and answer.torch_miss.passes
    ):
        raise WrongResult(miss, "the fp64 oracle once the inputs change", answer, outputs)
