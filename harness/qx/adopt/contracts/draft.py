# SPDX-License-Identifier: MIT
"""A contract's draft as text, and the full draft of a function whose meaning is known."""

import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from qx.adopt.contracts import shapes
from qx.adopt.contracts.library import Meaning
from qx.adopt.contracts.seeds import find_seeds
from qx.adopt.contracts.subject import Subject
from qx.base.errors import BadInput
from qx.base.yamlfile import load_data, load_model
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Contract
from qx.contract.workspace import BLANK

_ORDER = [each.alias or name for name, each in Contract.model_fields.items()]
_BLOCK_KEYS = ("dims", "legal", "arguments", "priority", "guards")
_TOTALS = {"bytes": "Each tensor once.", "flops": "One for each output element. Raise it if arithmetic is the limit."}


@dataclass(frozen=True)
class ContractDraft:
    fields: dict[str, Any]
    reference: str
    comments: list[str]
    questions: dict[str, str] = field(default_factory=dict)
    """For a line with a blank, by its own key or that of its section."""

    @property
    def text(self) -> str:
        lines = [f"# {line}" for text in self.comments for line in textwrap.wrap(text, 118, break_on_hyphens=False)]
        for key in (key for key in _ORDER if self.fields.get(key) not in (None, "", [], {})):
            for line in _entry(key, self.fields[key]).splitlines():
                own = self.questions.get(line.strip().partition(":")[0]) or self.questions.get(
                    "knobs" if key == "variants" else key
                )
                lines.append(f"{line}  # {own}" if BLANK in line and own else line)
        return "".join(f"{line}\n" for line in lines)

    def contract(self) -> Contract:
        return load_model(Contract, self.text, "kernel.yaml")


def full_draft(subject: Subject, meaning: Meaning) -> ContractDraft:
    """Raises BadInput where `meaning` makes no valid contract."""
    fields: dict[str, Any] = with_totals(subject.fields | meaning.fields | {"call": meaning.call})
    comments = [*subject.comments, f"The arguments and reference.py are from {meaning.origin}."]
    dtypes = fields["dtypes"]
    if meaning.names:
        fields |= _within_stated_limits(subject, meaning, fields)
    # Its shapes may name a dtype that this function lacks.
    written = ContractDraft(
        fields | {"dtypes": list(dict.fromkeys([*dtypes, "f32", "f16", "bf16"]))}, "", []
    ).contract()
    contract = written.model_copy(update={"dtypes": dtypes})
    fields |= written.model_dump(mode="json", include={"priority", "guards"}, exclude_defaults=True)
    switches = {name: dim.values[0] for name, dim in contract.dims.items() if dim.values and 0 in dim.values}
    seeds = find_seeds(
        subject.workspace, subject.name, subject.operation, [name for name in contract.dims if name not in switches]
    )
    seeded = [
        [entry | {"shape": entry["shape"] | switches} for entry in listed] for listed in (seeds.priority, seeds.guards)
    ]
    priority = shapes.usable(contract, seeded[0]) or shapes.usable(contract, fields["priority"])
    if not priority:
        raise BadInput(f"kernel.yaml: no priority shape is for {', '.join(dtypes)}. Add one.")
    fields |= {
        "priority": shapes.fitted_priority(contract, priority),
        "guards": shapes.fitted_guards(contract, [*fields.get("guards", []), *seeded[1]]),
        "tolerances": {dtype: tolerance for dtype, tolerance in seeds.tolerances.items() if dtype in dtypes},
        "deterministic": seeds.deterministic or None,
    }
    draft = ContractDraft(fields, meaning.reference, comments + seeds.notes)
    draft.contract()
    return draft


def with_aligned_rows(draft: ContractDraft) -> ContractDraft | None:
    """The narrower draft that a source with wide loads may need."""
    contract = draft.contract()
    fields = shapes.with_aligned_rows(contract, draft.fields) if contract.alignment > 1 else None
    if not fields or not fields["priority"]:
        return None
    comment = "`legal` keeps rows aligned: on the device of this proof, the source failed where one starts unaligned."
    return replace(draft, fields=fields, comments=[*draft.comments, comment])


def with_totals(fields: dict[str, Any]) -> dict[str, Any]:
    """With `bytes` and `flops` from the tensors' shapes, unless it states them."""
    arguments = fields.get("arguments")
    listed = arguments.values() if isinstance(arguments, dict) else []
    moved, written = [], []
    for tensor in (each for each in listed if isinstance(each, dict) and isinstance(each.get("shape"), list)):
        count = " * ".join(shapes.grouped(str(size)) for size in tensor["shape"])
        element, role = DTYPES.get(str(tensor.get("dtype")).lower()), str(tensor.get("role")).lower()
        moved += [f"{count} * {element.itemsize if element else 'itemsize'}"] * {"in-out": 2, "scratch": 0}.get(role, 1)
        written += [count] * role.endswith("out")
    terms = [f"{moved.count(term)} * {term}".removeprefix("1 * ") for term in dict.fromkeys(moved)]
    return {"bytes": " + ".join(terms) or "1", "flops": " + ".join(written) or "1"} | fields


def with_totals_written(text: str, path: str) -> str:
    """A filled-in draft, with lines for the totals that it does not state."""
    written = load_data(text, path)
    if not isinstance(written, dict):
        return text
    totals, line_end = with_totals(written), "\r\n" if "\r\n" in text else "\n"
    stated = {str(key).lower() for key in written}
    lines = [f"{key}: {totals[key]}  # {remark}{line_end}" for key, remark in _TOTALS.items() if key not in stated]
    return text + line_end * bool(lines and not text.endswith("\n")) + "".join(lines)


def _within_stated_limits(subject: Subject, meaning: Meaning, fields: dict[str, Any]) -> dict[str, Any]:
    """A standard operation's dims and shapes, cut to the limits that the repository states for this function."""
    dims = dict(fields["dims"])
    for slot in subject.signature.of_kind("size"):
        name, limits = meaning.names[slot.name], subject.evidence.limits_of(slot)
        if values := dims[name].get("values"):
            dims[name] = {"values": [value for value in values if value <= limits.get("max", value)] or values}
        elif "max" in limits:
            dims[name] = dims[name] | {"max": min(limits["max"], dims[name].get("max", limits["max"]))}

    def nearest(name: str, size: int) -> int:
        allowed: list[int] = dims[name].get("values") or [min(size, dims[name].get("max", size))]
        return min(allowed, key=lambda value: abs(value - size))

    def cut(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {"shape": {name: nearest(name, size) for name, size in entry["shape"].items()}}

    return {"dims": dims, **{key: list(map(cut, fields.get(key, []))) for key in ("priority", "guards")}}


def _entry(key: str, value: Any) -> str:
    """One line for each dimension, argument and shape, as people write them."""
    if key in _BLOCK_KEYS and isinstance(value, dict):
        return f"{key}:\n" + "".join(f"  {_inline({name: item})[1:-1]}\n" for name, item in value.items())
    if key in _BLOCK_KEYS and isinstance(value, list):
        return f"{key}:\n" + "".join(f"  - {_inline([item])[1:-1]}\n" for item in value)
    flow = None if isinstance(value, dict | list) else False
    return yaml.dump({key: value}, Dumper=_WithoutAliases, sort_keys=False, default_flow_style=flow, width=1 << 20)


def _inline(value: object) -> str:
    return yaml.dump(value, Dumper=_WithoutAliases, sort_keys=False, default_flow_style=True, width=1 << 20).strip()


class _WithoutAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True
