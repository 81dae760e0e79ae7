# SPDX-License-Identifier: MIT
"""Whether an edit of a contract concerns a record. One for other devices, variants or baselines leaves it true."""

import ast
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import plain_text
from qx.base.yamlfile import load_model
from qx.contract.devices.device import Device
from qx.contract.kernels.kernel import Contract
from qx.contract.records.evidence import Digests, digests
from qx.contract.records.patch import Change, FileChange
from qx.contract.workspace import Kernel
from qx.git.process import GitFailed, git_output

_ONLY_FOR_BENCH = re.compile(r"ONEDNN\b|def baseline_")


def past_text(root: Path, path: str, wanted: Digests, changes: Sequence[Change], commit: str | None) -> str | None:
    """The version with one of the `wanted` digests, if a recorded change or `commit` has it."""

    def versions() -> Iterator[str | None]:
        for change in changes:
            if isinstance(change, FileChange):
                yield from (change.before, change.after)
        if commit and commit.isalnum():
            yield git_output(root, "cat-file", "blob", f"{commit}:./{path}").decode()

    with suppress(GitFailed, UnicodeDecodeError):
        return next((text for text in versions() if digests(text) & wanted), None)
    return None


def asks_the_same(kernel: Kernel, path: str, then: str, device: Device, sources: Set[str]) -> bool:
    """Whether `path` checks and times today what its text `then` did, on `device` and for the variants in `sources`."""
    with suppress(BadInput, SyntaxError, ValueError):
        if path == kernel.reference_path:
            return _statements(then) == _statements(kernel.workspace.read(path) or "")
        old = Kernel(kernel.name, kernel.workspace, _contract(then, path))
        used = [name for name in old.contract.variants if old.source_path(name) in sources]
        return _terms(old.contract, device, used) == _terms(kernel.contract, device, used)
    return False


@lru_cache(maxsize=64)
def _contract(text: str, path: str) -> Contract:
    return load_model(Contract, text, path)


def _statements(reference: str) -> list[str]:
    statements = map(ast.unparse, ast.parse(plain_text(reference)).body)
    return [statement for statement in statements if not _ONLY_FOR_BENCH.match(statement)]


def _terms(contract: Contract, device: Device, variants: list[str]) -> list[object]:
    kind, found = device.device_class, map(contract.variants.get, variants)
    return [
        contract.model_dump(exclude={"summary", "priority", "guards", "class_defaults", "variants"}),
        contract.priority_cases(kind),
        contract.guard_cases(kind),
        contract.class_defaults.get(kind),
        [variant and variant.model_dump(exclude={"summary", "knobs"}) for variant in found],
    ]
