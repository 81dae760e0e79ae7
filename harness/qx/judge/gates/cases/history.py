# SPDX-License-Identifier: MIT
"""Sequences of calls, for kernels that keep a plan, a table or a buffer from one call to the next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.cases.shapes import Room, ShapeFinder, nearest_size
from qx.judge.gates.cases.values import draw_scalars

_NAN_ROOM = Room(1 << 18, 1 << 23)


def one_change_at_a_time(finder: ShapeFinder, timed: Sequence[Case]) -> Iterator[Check]:
    """Each call differs from the last in its data, and in one size, one scalar or one pointer."""
    contract, rng = finder.contract, finder.rng
    usual = (32, 64, 16) if len(finder.sizes) <= 3 else (4, 8, 2)
    base = finder.find({}, {name: usual[index % 3] for index, name in enumerate(finder.sizes)})
    if not base:
        return
    visits = [each for shape in _neighbours(finder, base, timed) if (each := finder.exactly(shape))]
    # Later buffers lie where the first call's do, if they fit there.
    doubled = finder.exactly(base.shape | {name: 2 * base.shape[name] for name in finder.sizes})
    first = doubled or max([base, *visits], key=contract.element_count)
    scalars = draw_scalars(contract, finder.dtype, rng)
    last = Check(Kind.SIZE, first, "signed", rng.getrandbits(63), scalars=tuple(scalars.items()))
    yield last

    def then(kind: Kind, case: Case = base, misaligned: tuple[str, ...] = ()) -> Check:
        nonlocal last
        draw, given = rng.getrandbits(63), tuple(scalars.items())
        last = replace(last, kind=kind, case=case, draw=draw, scalars=given, misaligned=misaligned, earlier=last.case)
        return last

    yield then(Kind.NEW_SHAPE)
    yield then(Kind.NEW_DATA)
    for case in visits:
        yield then(Kind.NEW_SHAPE, case)
        yield then(Kind.NEW_SHAPE)
    for name, old in list(scalars.items()):
        draws = (draw_scalars(contract, finder.dtype, rng)[name] for _ in range(32))
        scalars[name] = next((value for value in draws if value != old), old)
        yield then(Kind.NEW_SCALAR)
    for name in contract.tensors:
        yield then(Kind.NEW_POINTER, misaligned=(*last.misaligned, name))


def after_nan(finder: ShapeFinder, tiles: Sequence[int]) -> Iterator[Check]:
    """A call on whole tiles of NaN leaves them in local memory. A kernel that reads past a short tile finds them."""
    contract = finder.contract
    drawn = [contract.arguments[name] for name in contract.named("in", "in-out")]
    if all(each.made or DTYPES[each.element(finder.dtype)].is_integer for each in drawn):
        return
    tile = max([256, *(size for size in tiles if size <= 4096)])
    for name in finder.sizes:
        # Many work-groups, so that each of the device's threads gets one.
        others = max(2, int((_NAN_ROOM.elements / 4 / tile) ** (1 / max(1, len(finder.sizes) - 1))))
        longest = tile if len(finder.sizes) > 1 else 16 * tile
        spoiling = finder.find({name: longest}, dict.fromkeys(finder.sizes, others), _NAN_ROOM)
        for size, rest in ((3, 131), (7, 5), (37, 67)) if spoiling else ():
            assert spoiling
            wished = spoiling.shape | dict.fromkeys(finder.sizes, min(rest, others))
            if case := finder.find({name: size}, wished):
                yield Check(Kind.AFTER_NAN, case, "signed", finder.rng.getrandbits(63), earlier=spoiling)
        # On the CPU, where local memory lies depends on the number of work-groups, so one call keeps the other sizes.
        if spoiling and (case := finder.exactly(spoiling.shape | {name: nearest_size(contract.dims[name], 3)})):
            yield Check(Kind.AFTER_NAN, case, "signed", finder.rng.getrandbits(63), earlier=spoiling)


def _neighbours(finder: ShapeFinder, base: Case, timed: Sequence[Case]) -> Iterator[dict[str, int]]:
    shape = base.shape
    for name, dimension in finder.contract.dims.items():
        size, step = shape[name], dimension.multiple_of
        short_timed = sorted({case.shape[name] for case in timed if case.shape[name] <= 256})[:2]
        sizes = dimension.values or [nearest_size(dimension, each) for each in (2 * size, size - step, *short_timed)]
        yield from (shape | {name: other} for other in list(dict.fromkeys(sizes))[:4] if other != size)
    # The same number of elements in another shape.
    for one, other in zip(finder.sizes, finder.sizes[1:], strict=False):
        yield shape | {one: shape[other], other: shape[one]}
