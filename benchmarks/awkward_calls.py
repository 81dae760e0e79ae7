# SPDX-License-Identifier: MIT
"""Every operator of the library under torch.library.opcheck, and against torch on generated awkward calls.

python benchmarks/awkward_calls.py [KERNEL...] [--calls 20] [--tall]

It times nothing, and exits 1 if any call gives another result than torch's, or an error where torch gives a result.
"""

import argparse
import inspect
import math
import random
import runpy
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

import qx.torch
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case
from qx.contract.workspace import Workspace
from qx.export.names import operator_name
from qx.export.signature import Signature

ROOT = Path(__file__).parent.parent
SIZES, MOST_ELEMENTS, TALL, HUGE = (1, 2, 3, 5, 8, 33, 70, 257, 1025), 200_000, 1 << 23, 1e6
REFUSALS = (RuntimeError, TypeError, ValueError)
# Each keeps a tensor's values, but for `expanded`, and changes how they lie in memory.
LAYOUTS = {
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "strided": lambda x: torch.stack((x, x), -1)[..., 0],
    "expanded": lambda x: x[:1].expand_as(x),
    "misaligned": lambda x: torch.cat((x.flatten()[:1], x.flatten()))[1:].view(x.shape),
    "lazily negated": lambda x: torch._neg_view(-x) if x.dtype.is_floating_point else x,
}
POISONS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
MISTAKES = {
    "meta": lambda x: x.to("meta"),
    "another dtype": lambda x: x.to(torch.complex64),
    "another rank": lambda x: x[None],
    "sparse": lambda x: x.to_sparse(),
}
KINDS = ("plain", "empty", "parameter", "inference", "none", "overlap", *LAYOUTS, *POISONS, *MISTAKES)


class Calls:
    """One operator's calls, drawn from its contract."""

    def __init__(self, kernel, ops, seed=0):
        self.contract, self.signature = kernel.contract, Signature(kernel.contract)
        self._op, self._random = getattr(ops, operator_name(kernel.name)).default, random.Random(seed)
        self._parity = runpy.run_path(str(kernel.workspace.root / kernel.reference_path))["parity"]
        self._generator = torch.Generator().manual_seed(seed)

    def opcheck(self):
        for dtype in self.contract.dtypes:
            values = self._values(self._case(dtype))
            torch.library.opcheck(self._op, tuple(values[name] for name in self.signature.parameters))

    def check(self, kind):
        """Draws a call. Returns "agrees", "raises" where that is right, or what is wrong; None if there is no call."""
        case = self._case(self._random.choice(self.contract.dtypes), kind)
        if not case:
            return None
        values = self._values(case)
        name = self._random.choice(self._candidates(kind, values) or [None])
        if not name:
            return None
        given, must_raise = self._awkward(kind, name, values), kind == "overlap" or kind in MISTAKES
        expected = None if must_raise else self._expected(values, name if kind in POISONS else None)
        try:
            with torch.inference_mode(kind == "inference"):
                results = self._results(given)
        except REFUSALS as error:
            may_raise = expected is None or (kind == "empty" and any(each.numel() for each, _ in expected))
            return "raises" if may_raise else f"{case.label}, {name}: {error}"
        if expected is None:
            return f"{case.label}, {name}: no error" if must_raise else None
        for (output, result), pair in zip(results.items(), expected, strict=True):
            element = self.contract.arguments[output].element(case.dtype)
            if problem := difference(result, *pair, DTYPES[element].torch, self.contract.tolerance(element)):
                return f"{case.label}, {name}: {output} {problem}"
        if kind == "parameter" and not all(each.requires_grad for each in results.values() if each.is_floating_point()):
            return f"{case.label}, {name}: a result has lost its history"
        return "agrees"

    def _case(self, dtype, kind="plain"):
        dims = self.contract.dims
        for _ in range(1000):
            shape = {name: self._size(dim, least=kind == "tall") for name, dim in dims.items()}
            if kind == "tall":
                shape[next(iter(dims))] = TALL
            case = Case(dtype=dtype, shape=shape)
            most = 16 * TALL if kind == "tall" else MOST_ELEMENTS
            if self.contract.is_legal(case) and 0 < self.contract.element_count(case) <= most:
                emptied = self._random.choice([name for name, dim in dims.items() if not dim.values])
                return Case(dtype=dtype, shape=shape | {emptied: 0}) if kind == "empty" else case
        return None

    def _size(self, dim, least):
        sizes = dim.values or [max(dim.min, size * dim.multiple_of) for size in SIZES]
        return sizes[0] if least else self._random.choice(sizes)

    def _values(self, case):
        values = dict(case.shape)
        for name in (*self.signature.inputs, *self.signature.scalars):
            argument = self.contract.arguments[name]
            element = DTYPES[argument.element(case.dtype)]
            low, high = argument.range or element.limits or (-3, 3)
            if argument.role == "scalar":
                drawn = self._random.randint(low, high) if element.is_integer else self._random.uniform(low, high)
                values[name] = self._random.choice([drawn, *argument.special])
            else:
                shares = torch.rand(argument.sizes(case), dtype=torch.float64, generator=self._generator)
                values[name] = (low + (high + element.is_integer - low) * shares).to(element.torch)
        return values

    def _candidates(self, kind, values):
        """The inputs that can be awkward in this way."""
        signature = self.signature
        if kind == "none":
            return signature.optional
        if kind == "overlap":
            return [name for name in signature.mutated if self._twin(name, values)]
        if kind in POISONS or kind == "parameter":
            return [name for name in signature.inputs if values[name].is_floating_point()]
        if kind == "meta" and len(signature.inputs) == 1:
            return []
        return [name for name in signature.inputs if kind not in LAYOUTS or name not in signature.mutated]

    def _twin(self, name, values):
        alike = (each for each in self.signature.inputs if values[each].dtype == values[name].dtype)
        return next((each for each in alike if each != name), None)

    def _awkward(self, kind, name, values):
        """The operator's arguments. `values` becomes what they stand for."""
        tensor = values[name]
        if kind in POISONS:
            tensor.view(-1)[self._random.randrange(tensor.numel())] = POISONS[kind]
        elif kind in LAYOUTS:
            values[name] = LAYOUTS[kind](tensor)
        elif kind == "none":
            tensor.fill_(self.contract.arguments[name].default)
        given = values | {each: values[each].clone() for each in self.signature.mutated}
        if kind == "overlap":
            other = values[twin := self._twin(name, values)]
            block, start = tensor.new_zeros(tensor.numel() + other.numel()), tensor.numel() - 1
            return given | {name: block[: start + 1].view_as(tensor), twin: block[start:-1].view_as(other)}
        if kind in MISTAKES:
            return given | {name: MISTAKES[kind](tensor)}
        if kind == "parameter":
            return given | {name: torch.nn.Parameter(tensor) * 1}
        return given | ({name: None} if kind == "none" else {})

    def _results(self, given):
        returned = self._op(*(given[name] for name in self.signature.parameters))
        outputs = dict(zip(self.signature.outputs, as_tuple(returned), strict=True))
        return {name: (given | outputs)[name] for name in self.contract.named("out", "in-out")}

    def _expected(self, values, poisoned):
        """For each result, torch's in fp64 and another that is right too. None where torch raises.

        torch may multiply a masked NaN by zero, swallow one, or give NaN for a function's limit. So an element may also
        ignore a NaN that it does not depend on, be NaN if it does, and be what a huge value in place of infinity gives.
        """

        def torchs(changed):
            wide = {name: widened(value) for name, value in (values | changed).items()}
            return as_tuple(self._parity(**{name: wide[name] for name in inspect.signature(self._parity).parameters}))

        try:
            results = torchs({})
        except (*REFUSALS, IndexError, ZeroDivisionError):
            return None
        if not poisoned:
            return list(zip(results, results, strict=True))
        low, high = (torchs({poisoned: values[poisoned].double().nan_to_num(x, HUGE, -HUGE)}) for x in (-HUGE, HUGE))
        return [(result, a.double().where(a == b, math.nan)) for result, a, b in zip(results, low, high, strict=True)]


def as_tuple(results):
    return (results,) if isinstance(results, torch.Tensor) else tuple(results or ())


def widened(value):
    return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def difference(result, wanted, also_right, dtype, tolerance):
    if (result.shape, result.dtype) != (wanted.shape, dtype):
        return f"is {result.dtype} {list(result.shape)}, not {dtype} {list(wanted.shape)}"
    result = result.detach().double()

    def is_near(other):
        finite = other.nan_to_num(0, 0, 0)
        allowed = tolerance * (finite.abs() + wanted.double().nan_to_num(0, 0, 0).square().mean().sqrt() + 0.1)
        return (result == other) | (result.isnan() & other.isnan()) | ((result - other).abs() <= allowed)

    is_right = is_near(wanted.double()) | is_near(also_right.double())
    if is_right.all():
        return None
    return f"has {result[~is_right][0]:g} for {wanted[~is_right][0]:g}, and {int((~is_right).sum())} such in all"


def copy_library(folder):
    """With its records and builds. What loading has to gate is recorded in the copy."""
    for name in ("kernels", "perf/results"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "qx.yaml", folder)
    (ROOT / "build/qx").mkdir(parents=True, exist_ok=True)
    (folder / "build").mkdir()
    (folder / "build/qx").symlink_to(ROOT / "build/qx")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--calls", type=int, default=20, help="of each kind, for each operator")
    parser.add_argument("--tall", action="store_true", help=f"also one call with {TALL} rows")
    parser.add_argument("--workspace", type=Path, help="in place of a copy of the library")
    options, total = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        root = options.workspace or copy_library(Path(folder))
        ops = qx.torch.load(root, options.kernels)
        for kernel in Workspace.find(root).kernels(options.kernels):
            calls, counts = Calls(kernel, ops), Counter()
            calls.opcheck()
            for kind in [*KINDS * options.calls, *["tall"] * options.tall]:
                outcome = calls.check(kind)
                if outcome not in ("agrees", "raises", None):
                    print(f"  {kernel.name}, {kind}: {outcome}")
                    outcome = "wrong"
                counts[outcome] += 1
            print(f"{kernel.name}: opcheck passes; {summary(counts)}", flush=True)
            total += counts
    print(f"In all: {summary(total)}")
    sys.exit(1 if total["wrong"] else 0)


def summary(counts):
    return f"{counts['agrees']} calls agree with torch, {counts['raises']} rightly raise, {counts['wrong']} are wrong"


if __name__ == "__main__":
    main()
