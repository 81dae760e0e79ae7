# SPDX-License-Identifier: MIT
"""`qx kernel add NAME --module FILE`: writes a drafted contract into the workspace."""

import re
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from qx.adopt.contracts.add import Added
from qx.base.errors import BadInput
from qx.base.files import read_text, write_atomic
from qx.base.limits import SOURCE_BYTES
from qx.contract.workspace import Kernel, Workspace

if TYPE_CHECKING:
    from qx.adopt.modules.draft import ModuleDraft

_ONE_ENTRY_A_LINE = ("dims", "arguments")


def add_module(workspace: Workspace, name: str, path: Path, *, redraft: bool = False) -> Added:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise BadInput(f"{name!r} cannot name a kernel. Use up to 64 letters, digits and underscores.")
    read_text(path, SOURCE_BYTES)
    contract, reference = (f"kernels/{name}/{file}" for file in ("kernel.yaml", "reference.py"))
    if name in workspace.kernel_names() and (workspace.kernel(name).contract.variants or not redraft):
        remedy = "" if workspace.kernel(name).contract.variants else ", or replace it with --redraft"
        return Added(name, "exists", contract, f"{contract} exists, and is left as it is. Choose another name{remedy}.")
    if workspace.read(reference) is not None and not redraft:
        raise BadInput(f"{reference} exists. Choose another name, or replace it with --redraft.")
    from qx.adopt.modules.draft import draft_from_file  # torch takes seconds to load

    draft = draft_from_file(name, path)
    write_contract(workspace, name, draft)
    notes = [f"Wrote {contract} and {reference}.", *draft.notes, f"A variant defines:\n{draft.signature}"]
    next_step = f"Until it has one, torch is its incumbent. Next: qx try {name} --source FILE --apply"
    return Added(name, "accepted", contract, next_step, notes)


def write_contract(workspace: Workspace, name: str, draft: "ModuleDraft") -> Kernel:
    """The contract comes last, since it is what makes the folder a kernel."""
    files = {f"kernels/{name}/reference.py": draft.reference, f"kernels/{name}/kernel.yaml": _text_of(draft)}
    workspace.patched(workspace.patch_to(files)).kernel(name)
    for path, text in files.items():
        write_atomic(workspace.root / path, text)
    return workspace.kernel(name)


def _text_of(draft: "ModuleDraft") -> str:
    comments = [*draft.notes, "A variant defines:", *draft.signature.splitlines()]
    lines = [f"# {line}" for comment in comments for line in textwrap.wrap(comment, 118, break_long_words=False)]
    for key, value in {"schema": 1, **draft.contract}.items():
        if key in _ONE_ENTRY_A_LINE:
            lines += [f"{key}:", *(f"  {_flow(name)}: {_flow(entry)}" for name, entry in value.items())]
        elif isinstance(value, list) and key != "dtypes":
            lines += [f"{key}:", *(f"  - {_flow(item)}" for item in value)]
        else:
            lines.append(f"{key}: {_flow(value)}")
    return "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 30).strip()[1:-1]
