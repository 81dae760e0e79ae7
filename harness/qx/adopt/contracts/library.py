# SPDX-License-Identifier: MIT
"""Standard operations whose contract and reference qx knows, and fitting one to a function's parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qx.adopt.functions.finding import name_words, plain_name
from qx.adopt.functions.slots import FunctionSignature, Slot
from qx.base.yamlfile import load_data
from qx.cpp.text import substituted

_PACKAGE = Path(__file__).parent.parent.parent
_PATTERNS = ("example/kernels/*/kernel.yaml", "adopt/operations/*/operation.yaml")
_INDICES = {"i32", "i64", "u32"}
MEANING_KEYS = ("summary", "dims", "legal", "arguments", "priority", "guards", "bytes", "flops")


@dataclass(frozen=True)
class Meaning:
    """What a function computes: the part of a contract that its signature cannot tell."""

    fields: dict[str, Any]
    """kernel.yaml's MEANING_KEYS."""
    reference: str
    call: str
    origin: str
    names: dict[str, str] = field(default_factory=dict)
    """The contract's name for each parameter that has another."""
    is_guess: bool = False
    """Only a part of the function's name suggested it."""


def standard_operations() -> dict[str, Path]:
    return {path.parent.name: path for pattern in _PATTERNS for path in sorted(_PACKAGE.glob(pattern))}


def standard_meaning(names: list[str], signature: FunctionSignature) -> Meaning | None:
    """The first operation known by one of `names`, or by some of its words, that the parameters can carry.

    Beside a contract's keys, an operation.yaml may have `names`, its other names; `switches`, the dims that only a
    switch with that word in its name can carry, and that are 0 without one; and `unpassed`, dims that no call needs.
    """
    known = [(name, path, load_data(path.read_text(), path.name)) for name, path in standard_operations().items()]
    for wanted, is_guess in _spellings(names):
        for name, path, contract in sorted(known, key=lambda each: plain_name(each[0]) != wanted):
            if wanted in map(plain_name, [name, *contract.get("names", [])]) and (fitted := _fit(contract, signature)):
                fields, bound = fitted
                reference = path.with_name("reference.py").read_text()
                return Meaning(fields, reference, signature.call(bound), f"qx's standard {name}", bound, is_guess)
    return None


def _spellings(names: list[str]) -> Iterator[tuple[str, bool]]:
    yield from ((plain_name(name), False) for name in names)
    for words in map(name_words, names):
        for length in range(len(words), 0, -1):
            yield from (
                ("".join(words[start : start + length]), length < len(words))
                for start in range(len(words) - length + 1)
            )


def _fit(contract: dict[str, Any], signature: FunctionSignature) -> tuple[dict[str, Any], dict[str, str]] | None:
    """Equal names pair up, and the rest go in order. The proof decides."""
    fields = {key: contract[key] for key in MEANING_KEYS if key in contract}
    fields |= {key: {name: dict(entry) for name, entry in fields[key].items()} for key in ("dims", "arguments")}
    # The shipped kernels favour bf16 on a GPU, which this function may lack.
    fields["priority"] = [
        {key: value for key, value in entry.items() if key != "dtypes"} for entry in fields["priority"]
    ]
    switches = _switches(fields, contract.get("switches", []), signature)
    if switches is None or signature.of_kind("unknown"):
        return None
    sizes = [slot for slot in signature.of_kind("size", "switch") if slot.name not in switches]
    dims = [
        name for name in fields["dims"] if name not in (*contract.get("switches", []), *contract.get("unpassed", []))
    ]
    if dims[:1] == ["rows"] and (extra := len(sizes) - len(dims)) > 0 and not signature.of_kind("switch"):
        parts = [slot.name for slot in sizes[: extra + 1]]
        fields, dims = _with_rows_split(fields, parts), [*parts, *dims[1:]]
    arguments, tensors = fields["arguments"], signature.of_kind("tensor")

    def having(*roles: str) -> list[str]:
        return [name for name, argument in arguments.items() if argument["role"] in roles]

    groups = [
        ([slot for slot in tensors if slot.role == "in"], having("in")),
        ([slot for slot in tensors if slot.role != "in"], having("out", "in-out", "scratch")),
        (signature.of_kind("scalar"), having("scalar")),
        (sizes, dims),
    ]
    if any(len(slots) != len(names) for slots, names in groups):
        return None
    bound = switches | {name: paired for group in groups for name, paired in _pair(*group).items()}
    for slot in sizes:
        # A mode is no size, though a size may be fixed at compile time.
        if slot.kind == "switch" and min(slot.values, default=0) < 1:
            return None
        fields["dims"][bound[slot.name]] = (
            {"values": list(slot.values)} if slot.values else fields["dims"][bound[slot.name]]
        )
    for slot in tensors:
        argument = arguments[bound[slot.name]]
        element = argument.get("dtype", "t").lower()
        if slot.element in _INDICES and element in _INDICES:
            argument["dtype"] = slot.element
        elif slot.element not in (None, element) and (slot.element, [element]) != ("t", signature.dtypes):
            return None
    return fields, bound


def _switches(fields: dict[str, Any], wanted: list[str], signature: FunctionSignature) -> dict[str, str] | None:
    bound = {}
    for name in wanted:
        if slot := next((each for each in signature.of_kind("switch") if name in name_words(each.name)), None):
            if sorted(slot.values) != fields["dims"][name]["values"]:
                return None
            bound[slot.name] = name
        else:
            fields["dims"][name] = {"values": [0]}
    return bound


def _with_rows_split(fields: dict[str, Any], parts: list[str]) -> dict[str, Any]:
    """For a function that takes its rows as several sizes, such as a batch and a length."""

    def split(formula: object) -> str:
        return substituted(str(formula), {"rows": " * ".join(parts)})

    def spread(entry: dict[str, Any]) -> dict[str, Any]:
        rest = {name: size for name, size in entry["shape"].items() if name != "rows"}
        return entry | {"shape": dict.fromkeys(parts, 1) | {parts[0]: entry["shape"]["rows"]} | rest}

    return fields | {
        "dims": {part: {"min": 1} for part in parts}
        | {name: dim for name, dim in fields["dims"].items() if name != "rows"},
        "arguments": {
            name: argument | ({"shape": list(map(split, argument["shape"]))} if "shape" in argument else {})
            for name, argument in fields["arguments"].items()
        },
        **{key: list(map(spread, fields.get(key, []))) for key in ("priority", "guards")},
        **{key: split(fields[key]) for key in ("bytes", "flops")},
        "legal": list(map(split, fields.get("legal", []))),
    }


def _pair(slots: list[Slot], names: list[str]) -> dict[str, str]:
    pairs = {slot.name: name for slot in slots for name in names if plain_name(slot.name) == plain_name(name)}
    left = [name for name in names if name not in pairs.values()]
    return pairs | dict(zip((slot.name for slot in slots if slot.name not in pairs), left, strict=False))
