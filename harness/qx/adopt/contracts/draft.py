# SPDX-License-Identifier: MIT
"""Writing a contract's draft, from a function, what it computes, and the repository's metadata."""

import posixpath
import textwrap
from dataclasses import dataclass, replace
from typing import Any

import yaml

from qx.adopt.contracts import shapes
from qx.adopt.contracts.compile_commands import find_compilation
from qx.adopt.contracts.library import Meaning
from qx.adopt.contracts.seeds import find_seeds, format_note
from qx.adopt.contracts.signature import FunctionSignature, dtype_named, read_signature
from qx.adopt.contracts.source import Source, read_source
from qx.adopt.contracts.tunables import find_tunables, needed_alignment
from qx.base.yamlfile import load_model
from qx.contract.dtypes import CASE_DTYPES
from qx.contract.kernel import Contract
from qx.contract.workspace import Workspace
from qx.cpp.declarations import Function
from qx.record.landing.manifest import Operation

BLANK = "TODO"
_ORDER = [field.alias or name for name, field in Contract.model_fields.items()]
_BLOCK_KEYS = ("dims", "legal", "arguments", "priority", "guards")
_BLANK_REFERENCE = '''\
"""What {name} computes. Each function takes, by name, whichever inputs, scalars and dims it lists."""

import torch


def oracle({parameters}):
    # TODO: return {outputs} from the definition. Inputs arrive in fp64; keep to their dtype.
    raise NotImplementedError


def parity({parameters}):
    # TODO: return the same from torch's own operation.
    raise NotImplementedError
'''


@dataclass(frozen=True)
class ContractDraft:
    fields: dict[str, Any]
    reference: str
    comments: list[str]

    @property
    def text(self) -> str:
        comments = [line for text in self.comments for line in textwrap.wrap(text, 118)]
        entries = [_entry(key, self.fields[key]) for key in _ORDER if self.fields.get(key) not in (None, "", [], {})]
        return "".join([*(f"# {line}\n" for line in comments), *entries])

    def contract(self) -> Contract:
        return load_model(Contract, self.text, "kernel.yaml")


@dataclass(frozen=True)
class Subject:
    """An existing function, and all that can be said of its contract without knowing what it computes."""

    workspace: Workspace
    name: str
    operation: Operation | None
    source: Source
    signature: FunctionSignature
    fields: dict[str, Any]
    comments: list[str]


def examine(workspace: Workspace, name: str, operation: Operation | None, path: str, function: Function) -> Subject:
    compilation = find_compilation(workspace.root, path)
    source = read_source(workspace, path, function, compilation.include if compilation else [])
    signature, tunables = read_signature(source), find_tunables(source)
    comments = [f"The function is {function.name} in {path}."]
    if compilation:
        left_out = f" Left out: {' '.join(compilation.left_out)}." * bool(compilation.left_out)
        comments.append(f"Include paths and definitions come from {compilation.database}.{left_out}")
    else:
        comments.append(
            "No compile_commands.json names it: include paths come from its #include lines, flags are qx's."
        )
    if tunables.passed_over:
        comments.append(f"Taken for limits or facts, not knobs: {', '.join(tunables.passed_over)}.")
    if note := format_note(workspace, operation):
        comments.append(f"Its format is {note}")
    listed = {dtype_named(dtype) for dtype in operation.dtypes} if operation else set()
    dtypes = [dtype for dtype in signature.dtypes if dtype in listed] or signature.dtypes
    variant = _variant_name(operation, path)
    relative = posixpath.relpath(path, f"kernels/{name}")
    declared = {"source": relative, "knobs": tunables.knobs, "constraints": tunables.constraints}
    build = {
        "include": source.include,
        "flags": compilation.flags if compilation else [],
        "dtype_names": {dtype: constant for dtype, constant in signature.dtype_names.items() if dtype in dtypes},
    }
    fields = {
        "schema": 1,
        "dtypes": dtypes,
        "alignment": needed_alignment(source),
        "build": {key: value for key, value in build.items() if value},
        "routed": not workspace.settings.repository.adopted and path.startswith(f"kernels/{name}/"),
        "default": variant,
        "variants": {variant: {key: value for key, value in declared.items() if value}},
    }
    return Subject(workspace, name, operation, source, signature, fields, comments)


def full_draft(subject: Subject, meaning: Meaning) -> ContractDraft:
    """Raises BadInput where `meaning` makes no valid contract."""
    fields: dict[str, Any] = meaning.fields | subject.fields | {"call": meaning.call}
    comments = [*subject.comments, f"The arguments and reference.py are from {meaning.origin}."]
    dtypes = fields["dtypes"]
    # Its shapes may name a dtype that this function lacks.
    written = ContractDraft(fields | {"dtypes": list(CASE_DTYPES)}, "", []).contract()
    contract = written.model_copy(update={"dtypes": dtypes})
    fields |= written.model_dump(mode="json", include={"priority", "guards"}, exclude_defaults=True)
    seeds = find_seeds(subject.workspace, subject.name, subject.operation, list(contract.dims))
    priority = shapes.usable(contract, seeds.priority) or shapes.usable(contract, fields["priority"])
    fields |= {
        "priority": shapes.fitted_priority(contract, priority),
        "guards": shapes.fitted_guards(contract, [*fields.get("guards", []), *seeds.guards]),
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


def blank_draft(subject: Subject) -> ContractDraft:
    signature = subject.signature
    arguments: dict[str, Any] = {}
    for slot in signature.slots:
        if slot.kind == "scalar":
            arguments[slot.name] = {"role": "scalar", "range": [BLANK, BLANK]}
        elif slot.kind in ("input", "output"):
            element = {"dtype": slot.element} if slot.element not in (None, "t") else {}
            arguments[slot.name] = {"role": "in" if slot.kind == "input" else "out", **element, "shape": [BLANK]}
    sizes = signature.of_kind("size")
    dims = {slot.name: {"values": [0, 1]} if "bool" in slot.type else {"min": 1} for slot in sizes} or {BLANK: {}}
    fields = subject.fields | {
        "summary": BLANK,
        "call": signature.call({}),
        "dims": dims,
        "arguments": arguments,
        "priority": [{"shape": dict.fromkeys(dims, BLANK)}],
        "bytes": BLANK,
        "flops": BLANK,
    }
    given = [name for name, argument in arguments.items() if argument["role"] != "out"]
    outputs = ", ".join(name for name in arguments if name not in given) or "the result"
    reference = _BLANK_REFERENCE.format(name=subject.name, parameters=", ".join(given), outputs=outputs)
    advice = (
        "Check each role (in, out, in-out, scratch), give a packed tensor its `dtype` and `made: true`, "
        "and give a size that is really a switch its `values`."
    )
    return ContractDraft(fields, reference, [*subject.comments, advice])


def _variant_name(operation: Operation | None, path: str) -> str:
    listed = next((variant.name for variant in (operation.variants if operation else []) if variant.holds(path)), "")
    names = (name.replace("-", "_") for name in (listed, posixpath.basename(path).partition(".")[0]))
    return next((name[:64] for name in names if name.isascii() and name.isidentifier()), "existing")


def _entry(key: str, value: Any) -> str:
    """One line for each dimension, argument and shape, as people write them."""
    if key in _BLOCK_KEYS and isinstance(value, dict):
        return f"{key}:\n" + "".join(f"  {_inline({name: item})[1:-1]}\n" for name, item in value.items())
    if key in _BLOCK_KEYS and isinstance(value, list):
        return f"{key}:\n" + "".join(f"  - {_inline([item])[1:-1]}\n" for item in value)
    flow = None if isinstance(value, dict | list) else False
    return yaml.safe_dump({key: value}, sort_keys=False, default_flow_style=flow, width=120)


def _inline(value: object) -> str:
    return yaml.dump(value, Dumper=_WithoutAliases, sort_keys=False, default_flow_style=True, width=1 << 20).strip()


class _WithoutAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True
