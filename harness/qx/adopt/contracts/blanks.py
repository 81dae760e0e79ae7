# SPDX-License-Identifier: MIT
"""The draft of a function whose meaning qx does not know. What the repository does not say stays a blank."""

import contextlib
import re
from dataclasses import replace
from typing import Any

from qx.adopt.contracts import shapes
from qx.adopt.contracts.draft import ContractDraft, with_totals
from qx.adopt.contracts.seeds import find_seeds
from qx.adopt.contracts.subject import Subject
from qx.adopt.functions.finding import name_words
from qx.adopt.functions.slots import Slot
from qx.base.errors import BadInput
from qx.contract.kernels.kernel import Contract
from qx.contract.workspace import BLANK
from qx.cpp.text import words_in
from qx.cpp.tunables import formulas_in, work_group_words

_PLACEHOLDERS = {"qx_in": {"role": "in", "shape": [1]}, "qx_out": {"role": "out", "shape": [1]}}
_SIZED = "The priority sizes are from its benchmarks, tests or callers. Change them if others matter more."
_EPSILONS = [1.0e-6, 1.0e-4]
_SEEDS = [0, 2**31 - 1]
_REFERENCE = '''\
"""What {name} computes. Each function takes, by name, whichever inputs, scalars and dims it lists."""

import torch
{made}

def oracle({parameters}):
    # TODO: return {outputs} from the definition. Inputs arrive in fp64; keep to their dtype.
    raise NotImplementedError


def parity({parameters}):
    # TODO: return the same from torch's own operation.
    raise NotImplementedError
'''
_MAKE_INPUTS = """

def make_inputs(generator, dtype, {dims}):
    # TODO: return a dict with values that callers would pass for {names}.
    raise NotImplementedError
"""


def blank_draft(subject: Subject) -> ContractDraft:
    signature, questions = subject.signature, dict[str, str]()
    dims = {slot.name: _dimension(subject, slot, questions) for slot in signature.of_kind("size", "switch")}
    arguments = {slot.name: _argument(subject, slot, questions) for slot in signature.of_kind("tensor", "scalar")}
    named = words_in(" ".join(part for argument in arguments.values() for part in argument.get("shape", [])))
    dims |= {name: {"min": 1} for name in sorted(named - {BLANK, *dims})}
    dims = dims or {BLANK: {}}
    launching = dims.keys() & work_group_words(subject.source.reach.code, formulas_in(subject.source.reach))
    uncapped = [
        name for name in sorted(launching) if not re.search(rf"\bmin\b[^;]*\b{name}\b", subject.source.reach.code)
    ]
    dims |= {name: {"values": [BLANK]} for name in uncapped if "values" not in dims[name]}
    asked = [slot.remark for slot in signature.of_kind("unknown")]
    questions |= {
        **{name: f"The work-group's size follows {name}. Which values does the code allow?" for name in uncapped},
        "call": asked[0] if len(asked) == 1 else "The questions are at the top, in this order.",
        "legal": f"What must hold between {', '.join(uncapped)} and the other dims? Remove this if nothing.",
        "priority": "Which sizes matter most?",
        "knobs": "The first value of a knob is the one that callers pass today. Which is it?",
    }
    fields: dict[str, Any] = subject.fields | {
        "summary": subject.evidence.summary,
        "call": signature.call({}),
        "dims": dims,
        "legal": [BLANK] * bool(uncapped),
        "arguments": arguments,
        "priority": _priority(subject, dims),
    }
    with contextlib.suppress(BadInput):
        fields["priority"] = shapes.fitted_priority(_without_blanks(fields), fields["priority"])
    sized = [] if BLANK in str(fields["priority"]) else [_SIZED]
    comments = [*subject.comments, *sized, *(asked if len(asked) > 1 else [])]
    return ContractDraft(fields, _reference(subject, dims, arguments), comments, questions)


def _without_blanks(fields: dict[str, Any]) -> Contract:
    """Enough of a contract to tell how large a shape is. Raises BadInput while a size is unknown."""
    arguments = {name: argument for name, argument in fields["arguments"].items() if BLANK not in str(argument)}
    sizes, dims = fields["priority"][0]["shape"], fields["dims"]
    known = {
        "dims": {name: {"values": [sizes[name]]} if BLANK in str(dim) else dim for name, dim in dims.items()},
        "legal": [],
        "arguments": arguments | _PLACEHOLDERS,
        "variants": {fields["default"]: {"source": "none"}},
    }
    return ContractDraft(with_totals(fields | known), "", []).contract()


def probe_draft(subject: Subject) -> ContractDraft:
    """A contract that is good for compiling the call, and for nothing else."""
    slots, variant = subject.signature.slots, subject.fields["default"]
    declared = subject.fields["variants"][variant]
    template = (*subject.source.function.template, *subject.source.function.scope.owner_template)
    filled = [
        replace(
            slot,
            passed="{ }" if slot.parameter not in template else "float" if slot.parameter.type == "typename" else "1",
        )
        if slot.kind == "unknown"
        else slot
        for slot in slots
    ]
    dims = {slot.name: {"values": [(*slot.values, 1)[0]]} for slot in slots if slot.kind in ("size", "switch")}
    arguments: dict[str, Any] = dict(_PLACEHOLDERS)
    for slot in subject.signature.of_kind("tensor", "scalar"):
        rest = (
            {"role": slot.role or "out", "shape": [1]} if slot.kind == "tensor" else {"role": "scalar", "range": [0, 1]}
        )
        arguments[slot.name] = {"dtype": slot.element or "t", **rest}
    knobs = {
        name: [each for each in values if each != BLANK] or [32] for name, values in declared.get("knobs", {}).items()
    }
    dims = dims or {"qx_size": {"values": [1]}}
    fields = subject.fields | {
        "call": replace(subject.signature, slots=filled).call({}),
        "dims": dims,
        "arguments": arguments,
        "priority": [{"shape": {name: dim["values"][0] for name, dim in dims.items()}}],
        "variants": {variant: declared | {"knobs": knobs}},
    }
    return ContractDraft(with_totals(fields), "", [])


def _dimension(subject: Subject, slot: Slot, questions: dict[str, str]) -> dict[str, Any]:
    if slot.kind == "size":
        limits = subject.evidence.limits_of(slot)
        return {"min": limits.get("multiple_of", 1), **limits}
    questions[slot.name] = f"Which values may {slot.name} have?"
    return {"values": list(slot.values) or [BLANK]}


def _argument(subject: Subject, slot: Slot, questions: dict[str, str]) -> dict[str, Any]:
    if slot.kind == "scalar":
        questions[slot.name] = f"From which range do callers draw {slot.name}?"
        dtype = {} if slot.element in ("t", "f32") else {"dtype": slot.element}
        return {"role": "scalar", **dtype, "range": _range(subject, slot) or [BLANK, BLANK]}
    shape = subject.evidence.shape_of(slot)
    asked = {
        f"Is {slot.name} in, out, in-out or scratch?": slot.role,
        "Which element type has it, or T for the case's?": slot.element,
        "Which shape has it, in terms of the dims?": shape,
    }
    questions[slot.name] = " ".join(question for question, answer in asked.items() if not answer)
    dtype = {} if slot.element == "t" else {"dtype": slot.element or BLANK}
    # Random indices would send the kernel out of bounds.
    made = {"made": True} if slot.element in ("i32", "i64", "u32", "u64") and slot.role in ("in", "in-out") else {}
    return {"role": slot.role or BLANK, **dtype, "shape": shape or [BLANK], **made}


def _range(subject: Subject, slot: Slot) -> list[float] | None:
    words, passed = set(name_words(slot.name)), subject.evidence.numbers_of(slot)
    if "seed" in words:
        return list(_SEEDS)
    if len(passed) > 1:
        return [passed[0], passed[-1]]
    if words & {"eps", "epsilon"}:
        return [min(*passed, *_EPSILONS), max(*passed, *_EPSILONS)]
    return sorted([passed[0] / 2, passed[0]]) if passed and passed[0] else None


def _priority(subject: Subject, dims: dict[str, Any]) -> list[dict[str, Any]]:
    slots = {slot.name: slot for slot in subject.signature.slots}
    seeded = find_seeds(subject.workspace, subject.name, subject.operation, list(dims)).priority

    def size(name: str) -> int | str:
        dim = dims[name]
        values: list[int | str] = dim.get("values", [BLANK])
        if BLANK not in values:
            return values[0] if 0 in values else values[len(values) // 2]
        passed = subject.evidence.sizes_of(slots[name]) if name in slots else []
        fitting = (each for each in passed if each <= dim.get("max", each) and each % dim.get("multiple_of", 1) == 0)
        return next(fitting, BLANK)

    return [{"shape": entry["shape"]} for entry in seeded[:1]] or [{"shape": {name: size(name) for name in dims}}]


def _reference(subject: Subject, dims: dict[str, Any], arguments: dict[str, Any]) -> str:
    given = [name for name, argument in arguments.items() if argument["role"] in ("in", "in-out", "scalar")]
    outputs = [name for name, argument in arguments.items() if argument["role"] not in ("in", "scalar")]
    switches = [slot.name for slot in subject.signature.of_kind("switch")]
    made = ", ".join(name for name, argument in arguments.items() if argument.get("made"))
    return _REFERENCE.format(
        name=subject.name,
        made=_MAKE_INPUTS.format(dims=", ".join(dims), names=made) if made else "",
        parameters=", ".join([*given, *switches]),
        outputs=", ".join(outputs) or "the result",
    )
