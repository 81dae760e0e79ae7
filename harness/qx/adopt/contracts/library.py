# SPDX-License-Identifier: MIT
"""Standard operations whose contract and reference qx knows, and fitting one to a function's parameters."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qx.adopt.contracts.signature import FunctionSignature, Kind, Slot
from qx.adopt.contracts.source import plain_name
from qx.base.yamlfile import load_data

_PACKAGE = Path(__file__).parent.parent.parent
_PATTERNS = ("example/kernels/*/kernel.yaml", "adopt/operations/*/operation.yaml")
_OTHER_NAMES = {
    "gemm": ["matmul"],
    "densegemm": ["matmul", "gemm"],
    "matmul": ["gemm"],
    "swish": ["silu"],
    "addrmsnorm": ["fused_add_rms_norm"],
}
MEANING_KEYS = ("summary", "dims", "legal", "arguments", "priority", "guards", "bytes", "flops")


@dataclass(frozen=True)
class Meaning:
    """What a function computes: the part of a contract that its signature cannot tell."""

    fields: dict[str, Any]
    """kernel.yaml's MEANING_KEYS."""
    reference: str
    call: str
    origin: str


def standard_operations() -> dict[str, Path]:
    return {path.parent.name: path for pattern in _PATTERNS for path in sorted(_PACKAGE.glob(pattern))}


def standard_meaning(names: list[str], signature: FunctionSignature) -> Meaning | None:
    """The first operation known by one of `names` whose arguments the function's parameters can carry."""
    known = {plain_name(name): path for name, path in standard_operations().items()}
    for name in map(plain_name, names):
        for path in filter(None, (known.get(plain_name(other)) for other in [name, *_OTHER_NAMES.get(name, [])])):
            contract = load_data(path.read_text(), path.name)
            if (bound := _bind(contract, signature)) is not None:
                fields = {key: contract[key] for key in MEANING_KEYS if key in contract}
                # The shipped kernels favour bf16 on a GPU, which this function may lack.
                for entry in fields["priority"]:
                    entry.pop("dtypes", None)
                reference = path.with_name("reference.py").read_text()
                return Meaning(fields, reference, signature.call(bound), f"qx's standard {path.parent.name}")
    return None


def _bind(contract: dict[str, Any], signature: FunctionSignature) -> dict[str, str] | None:
    """The contract's name for each parameter: equal names pair up, and the rest go in order. The proof decides."""
    arguments = contract["arguments"]

    def having(*roles: str) -> list[str]:
        return [name for name, argument in arguments.items() if argument["role"] in roles]

    wanted: dict[Kind, list[str]] = {
        "input": having("in"),
        "output": having("out", "in-out", "scratch"),
        "scalar": having("scalar"),
        "size": list(contract["dims"]),
        "unknown": [],
    }
    bound: dict[str, str] = {}
    for kind, names in wanted.items():
        slots = signature.of_kind(kind)
        if len(slots) != len(names):
            return None
        bound |= _pair(slots, names)
    for slot in signature.slots:
        if slot.element and slot.element != arguments[bound[slot.name]].get("dtype", "t").lower():
            return None
    return bound


def _pair(slots: list[Slot], names: list[str]) -> dict[str, str]:
    pairs = {slot.name: name for slot in slots for name in names if plain_name(slot.name) == plain_name(name)}
    left = [name for name in names if name not in pairs.values()]
    return pairs | dict(zip((slot.name for slot in slots if slot.name not in pairs), left, strict=False))
