# SPDX-License-Identifier: MIT
"""A contract as a record knew it. An edit for another class of device or another variant leaves its figures true."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

from qx.base.errors import BadInput
from qx.base.yamlfile import load_model
from qx.contract.device import Device
from qx.contract.evidence import Digests, digests
from qx.contract.kernel import Contract
from qx.contract.patch import Change, FileChange
from qx.contract.workspace import Kernel
from qx.git.process import GitFailed, git_output


def past_contract(kernel: Kernel, wanted: Digests, changes: Sequence[Change], commit: str | None) -> Contract | None:
    """The version with one of the `wanted` digests, if a recorded change or `commit` has it."""
    with suppress(BadInput, GitFailed, UnicodeDecodeError):
        for text in _versions(kernel, changes, commit):
            if text is not None and digests(text) & wanted:
                return load_model(Contract, text, kernel.contract_path)
    return None


def asks_the_same(then: Contract, kernel: Kernel, device: Device, sources: Set[str]) -> bool:
    """Whether today's contract times and checks the same on `device`, for the variants among `sources`."""
    old = Kernel(kernel.name, kernel.workspace, then)
    used = [name for name in then.variants if old.source_path(name) in sources]
    return _terms(then, device, used) == _terms(kernel.contract, device, used)


def _versions(kernel: Kernel, changes: Sequence[Change], commit: str | None) -> Iterator[str | None]:
    for change in changes:
        if isinstance(change, FileChange):
            yield from (change.before, change.after)
    if commit and commit.isalnum():
        yield git_output(kernel.workspace.root, "cat-file", "blob", f"{commit}:./{kernel.contract_path}").decode()


def _terms(contract: Contract, device: Device, variants: list[str]) -> list[object]:
    kind, found = device.device_class, map(contract.variants.get, variants)
    return [
        contract.model_dump(exclude={"summary", "priority", "guards", "class_defaults", "variants"}),
        contract.priority_cases(kind),
        contract.guard_cases(kind),
        contract.class_defaults.get(kind),
        [variant and variant.model_dump(exclude={"summary", "knobs"}) for variant in found],
    ]
