# SPDX-License-Identifier: MIT
"""From calls of a module to a contract and its reference. Nothing is written here, and no model is asked."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException

from qx.adopt.modules.example import Example, Source, UnsuitableModule, brief, is_state
from qx.adopt.modules.loading import load_module
from qx.adopt.modules.probing import Disagrees, Probe
from qx.adopt.modules.sizes import Budget, Shape, Sizes
from qx.adopt.modules.tracing import Freedom, Trace
from qx.base.errors import BadInput
from qx.contract.devices.device_classes import DEVICE_CLASSES
from qx.contract.kernels.dtypes import DEFAULT_DTYPE, DTYPES
from qx.contract.kernels.formula import evaluate
from qx.contract.kernels.kernel import Contract

__all__ = ["Example", "ModuleDraft", "UnsuitableModule", "draft_contract", "draft_from_file"]

# A few milliseconds a call on each. A shape up to SLACK times as large is kept as it is.
CPU_BUDGET, GPU_BUDGET, SLACK = Budget(1 << 22, 1 << 29), Budget(1 << 26, 1 << 35), 4
PROBE_BUDGET = CPU_BUDGET.times(1 / 16)
# Where a module fixes its own sizes, the numbers in its file are capped at each of these in turn.
CAPS = (None, 1024, 256, 64, 32, 16, 8)


class TooLarge(UnsuitableModule):
    pass


@dataclass(frozen=True)
class ModuleDraft:
    contract: dict[str, Any]
    reference: str
    sources: dict[str, Source]
    """Where in the module's call each input of the contract comes from."""
    outputs: list[str]
    signature: str
    """The C++ function that a variant defines."""
    notes: list[str]


def draft_from_file(name: str, path: Path) -> ModuleDraft:
    for largest in CAPS:
        try:
            draft = draft_contract(name, [load_module(path, largest=largest)], cut=True)
        except BadInput as error:
            if largest is None and not isinstance(error, UnsuitableModule):
                raise
            if largest is None and isinstance(error, UnsuitableModule):
                first = error
            if not isinstance(error, TooLarge):
                break
        else:
            note = f"Cut down: the module fixes its own sizes, so the numbers in its file were capped at {largest}."
            return replace(draft, notes=[note] * bool(largest) + draft.notes)
    raise UnsuitableModule(first.reason, path) from first


def draft_contract(name: str, examples: Sequence[Example], *, cut: bool = False) -> ModuleDraft:
    """Each example becomes a priority shape. With `cut`, one that is too large for a device is cut down for it."""
    if len({tuple(map(str, example.values)) for example in examples}) != 1:
        raise UnsuitableModule("its calls differ in their arguments or parameters. Make a contract of each kind.")
    with contextlib.redirect_stdout(sys.stderr), torch.random.fork_rng(devices=[]):
        for freedom in _freedoms(examples[0]):
            try:
                return _draft(name, examples, freedom, cut)
            except UnsuitableModule:
                raise
            except (Exception, SystemExit) as error:  # the module may raise anything, most of all at other sizes
                failure = error
    if isinstance(failure, DataDependentOutputException | DynamicOutputShapeException):
        raise UnsuitableModule(
            f"its steps or shapes depend on its data ({failure.func}), but a contract's follow from the sizes alone. "
            "Use `torch.where` in place of a branch or a selection."
        ) from failure
    cause = str(failure) if isinstance(failure, Disagrees) else f"it cannot be traced: {brief(failure)}"
    raise UnsuitableModule(f"{cause}. Check that it runs on its inputs, with torch's operations alone.") from failure


def _freedoms(example: Example) -> Iterator[Freedom]:
    """The freest first. Each is tried until one stands for the module at all the shapes that it allows."""
    inputs = [value for source, value in example.values.items() if not is_state(source)]
    has_floats = any(isinstance(value, float) for value in inputs)
    has_ones = any(isinstance(value, torch.Tensor) and value.shape[:-1][:1] == (1,) for value in inputs)
    for sizes in ("all", "tied", "inputs", "none"):
        for floats in [True] * has_floats + [False]:
            for ones in [True] * (has_ones and sizes != "none") + [False]:
                yield Freedom(sizes, ones, floats)


def _draft(name: str, examples: Sequence[Example], freedom: Freedom, cut: bool) -> ModuleDraft:
    trace = Trace(examples, freedom, name)
    if not any(not is_state(source) and key not in trace.scalars for key, source in trace.sources.items()):
        raise UnsuitableModule(
            "its output does not depend on its input: it reads no input tensor's values. Correct `forward`."
        )
    sizes, given = Sizes(trace), [_shape_of(trace, example) for example in examples]
    small = sizes.cut(trace.dims, PROBE_BUDGET)
    if cut and not sizes.fits(small, CPU_BUDGET.times(SLACK)):
        raise TooLarge("its sizes are too large to judge, and fixed in its code. Make them smaller.")
    probe = Probe(trace, examples, _for_device(sizes, given[0], CPU_BUDGET) if cut else given[0])
    probe.check_module(small)
    if trace.dims:
        probe.narrow(sizes, CPU_BUDGET)
    if not all(map(sizes.allows, given)):
        raise Disagrees("it takes other steps at one of its shapes")
    weights: dict[tuple[tuple[str, int], ...], float] = {}
    for shape, example in zip(given, examples, strict=True):
        weights[tuple(shape.items())] = weights.get(tuple(shape.items()), 0) + example.weight
    priority, notes = [], []
    for items, weight in weights.items():
        shape = dict(items)
        on_cpu, on_gpu = (_for_device(sizes, shape, each) if cut else shape for each in (CPU_BUDGET, GPU_BUDGET))
        priority.append({"shape": on_cpu, "weight": weight} | ({} if on_cpu == on_gpu else {"classes": ["cpu"]}))
        if on_cpu != on_gpu:
            priority.append({"shape": on_gpu, "weight": weight, "classes": sorted(set(DEVICE_CLASSES) - {"cpu"})})
        if on_cpu != shape:
            notes.append(f"Cut down from the module's own shape, which is too large to judge: {_label(shape)}.")
    if any(step.kwargs.get("training") and step.function is torch.nn.functional.batch_norm for step in trace.steps):
        notes.append("The module is in training mode, so its batch norm uses the batch's statistics, and keeps none.")
    contract = _contract(name, trace, sizes, probe, priority)
    signature = signature_of(name, Contract.model_validate(contract))
    return ModuleDraft(contract, probe.reference, trace.sources, list(trace.outputs), signature, notes)


def _for_device(sizes: Sizes, shape: Shape, budget: Budget) -> Shape:
    return shape if sizes.fits(shape, budget.times(SLACK)) else sizes.cut(shape, budget)


def _shape_of(trace: Trace, example: Example) -> Shape:
    real = {name: example.values[source] for name, source in trace.sources.items() if name not in trace.scalars}
    shape = {name: real[tensor].shape[axis] for name, (tensor, axis) in trace.axes.items()}
    for name, tensor in real.items():
        traced = trace.inputs[name]
        sizes = [evaluate(size, shape) for size in trace.shape_of(traced)]
        if sizes != list(tensor.shape) or tensor.dtype != traced.tensor.dtype:
            raise Disagrees(f"its calls differ in {name} by more than one contract can")
    return shape


def _contract(name: str, trace: Trace, sizes: Sizes, probe: Probe, priority: list[dict[str, Any]]) -> dict[str, Any]:
    elements = {key: _element(value.tensor.dtype) for key, value in (trace.inputs | trace.outputs).items()}
    floats = [each for key, each in elements.items() if key not in trace.scalars and not DTYPES[each].is_integer]
    dtype = [*floats, DEFAULT_DTYPE][0]
    arguments: dict[str, dict[str, Any]] = {}
    for key, value in (trace.inputs | trace.outputs).items():
        if key not in trace.scalars:
            shape = [int(size) if size.isdigit() else size for size in trace.shape_of(value) or ["1"]]
            arguments[key] = {"role": "in" if key in trace.inputs else "out", "shape": shape}
            arguments[key] |= {} if elements[key] == dtype else {"dtype": elements[key]}
            arguments[key] |= {"made": True} if key in probe.indices else {}
    scalars = {key: {"role": "scalar"} for key in trace.scalars}
    dims: dict[str, dict[str, Any]] = {key: {"min": least} for key, least in sizes.least.items()}
    for key in (key for key, step in sizes.steps.items() if step > 1):
        dims[key]["multiple_of"] = sizes.steps[key]
    if not dims:  # a contract has at least one
        key, first = next(iter(arguments.items()))
        size, first["shape"][0] = first["shape"][0], f"{key}_dim0"
        dims, priority = {f"{key}_dim0": {"values": [size]}}, [priority[0] | {"shape": {f"{key}_dim0": size}}]
    steps = dict.fromkeys(step.function.__name__.strip("_") for step in trace.steps)
    return {
        "summary": f"{type(trace.example.module).__name__}: {', '.join(step for step in steps if step != 'get')}",
        "call": f"{name}<T>({', '.join(['q', *arguments, *dims, *scalars])})",
        "dtypes": [dtype],
        "dims": dims,
        **({"legal": sizes.legal} if sizes.legal else {}),
        "arguments": {
            key: each | ({"range": list(probe.ranges[key])} if key in probe.ranges else {})
            for key, each in (arguments | scalars).items()
        },
        "priority": priority,
        "bytes": trace.bytes,
        "flops": trace.flops,
    }


def signature_of(name: str, contract: Contract) -> str:
    parameters = [
        f"{'const ' * (each.role == 'in')}{'T' if each.dtype == 't' else DTYPES[each.dtype].cpp}* {key}"
        for key, each in contract.tensors.items()
    ]
    parameters += [*(f"std::int64_t {key}" for key in contract.dims), *(f"float {k}" for k in contract.named("scalar"))]
    return f"template <class T>\nvoid {name}(sycl::queue& q, {', '.join(parameters)});"


def _element(dtype: torch.dtype) -> str:
    for name, element in DTYPES.items():
        if element.torch == dtype:
            return name
    raise UnsuitableModule(
        f"it takes or returns {dtype}, which a contract cannot hold. Use one of: {', '.join(DTYPES)}."
    )


def _label(shape: Shape) -> str:
    return " ".join(f"{name}={size}" for name, size in shape.items())
