# SPDX-License-Identifier: MIT
"""The backlog's families, checked against the workspace: which kernel each is about, and what its steps name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from qx.base.errors import BadInput, unknown
from qx.base.files import digest
from qx.beam.steps import BeamStep, PatchStep, TuneStep, WriteStep, is_plain_step, read_step, split_step
from qx.contract.workspace import Kernel, Workspace
from qx.record.backlog.reader import PATH, Backlog, Family
from qx.record.landing.manifest import read_operations

PROSE_STEP = "next action"


@dataclass(frozen=True)
class BeamFamily:
    entry: Family
    """As the backlog has it."""
    kernel: Kernel | None
    steps: tuple[BeamStep, ...] = ()
    """Empty for a family that is only prose."""
    is_cleanup: bool = False

    @property
    def title(self) -> str:
        return self.entry.title

    @property
    def kernel_name(self) -> str | None:
        return self.kernel.name if self.kernel else None

    @property
    def version(self) -> str:
        """Changes with any edit that gives the family new work or another end."""
        entry = self.entry
        parts = [entry.hypothesis, entry.next_action, entry.kill_criteria, str(entry.target)]
        return digest(repr([*parts, *(step.key for step in self.steps)]))[:8]

    @property
    def prose(self) -> WriteStep:
        """The next action as a step, which the author takes again and again until a rule ends the family."""
        words = repr([self.entry.hypothesis, self.entry.next_action])
        return WriteStep(f"{PROSE_STEP} ({digest(words)[:8]})", self.entry.next_action or self.entry.hypothesis)


def read_families(workspace: Workspace, backlog: Backlog, kernels: Mapping[str, Kernel]) -> list[BeamFamily]:
    """Best first, with the cleanup lane last. Raises BadInput, naming the backlog's line, for a step that can't run."""
    families, operations = [], read_operations(workspace)
    for entry in [*backlog.families, *filter(None, [backlog.cleanup])]:
        with _blaming(entry, "Kernel"):
            kernel = _kernel_of(entry, kernels, operations)
        for line, note in entry.notes.items():
            if is_plain_step(note):
                raise BadInput(f"{PATH}:{line}: this step stands outside the Steps. Write `- Steps: {note[:80]}`.")
        written = [part for step in entry.steps for part in split_step(step)]
        with _blaming(entry, "Steps"):
            steps = _numbered([read_step(step, kernel, workspace) for step in written])
        families.append(BeamFamily(replace(entry, steps=written), kernel, steps, entry is backlog.cleanup))
    for family in families:
        with _blaming(family.entry, "Steps"):
            _check_variants(family, families)
    return families


@contextmanager
def _blaming(family: Family, label: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{PATH}:{family.field_lines.get(label, family.line)}: {label}: {error}") from error


def kernel_named_in(text: str, kernels: Mapping[str, Kernel]) -> Kernel | None:
    return kernels.get(_first_named(text, list(kernels)))


def _first_named(text: str, names: Sequence[str], flags: int = re.IGNORECASE) -> str:
    """The first that `text` has as a whole identifier: `mxfp4_gemv` is not `gemv`, but `gemv_sycl` is."""
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, names))})(?:_sycl|_kernel)?(?!\w)"
    found = re.search(pattern, text, flags) if names else None
    return next((name for name in names if found and name.lower() == found[1].lower()), "")


def _kernel_of(family: Family, kernels: Mapping[str, Kernel], operations: Iterable[str]) -> Kernel | None:
    """Prose is about the first operation that it names. If that has no contract, a later one does not stand in."""
    if family.kernel:
        named = next((kernel for name, kernel in kernels.items() if name.lower() == family.kernel.lower()), None)
        if named is None and not family.advice:
            raise unknown("kernel", family.kernel, kernels)
        return named
    # A hypothesis often cites other operations by their acronyms, so there the letter case has to agree.
    names = [*kernels, *operations]
    inferred = kernels.get(
        _first_named(family.title.partition(":")[0] if ":" in family.title else "", names)
        or _first_named(family.next_action, names)
        or _first_named(family.title, names)
        or _first_named(family.hypothesis, names, re.NOFLAG)
    )
    if inferred is None and family.steps and len(kernels) == 1:
        return next(iter(kernels.values()))
    return inferred


def _numbered(steps: list[BeamStep]) -> tuple[BeamStep, ...]:
    """Tells a step from its repetition, as in `tune plain; patch x.diff; tune plain`."""
    seen: Counter[str] = Counter()
    numbered = []
    for step in steps:
        seen[step.key] += 1
        numbered.append(replace(step, key=f"{step.key} #{seen[step.key]}") if seen[step.key] > 1 else step)
    return tuple(numbered)


def _check_variants(family: BeamFamily, families: list[BeamFamily]) -> None:
    kernel = family.kernel
    if kernel is None:
        if not all(step.needs_model for step in family.steps) and not family.entry.advice:
            raise BadInput("these steps need a kernel. Add a line `- Kernel: NAME`.")
        return
    contract, tunes = kernel.contract, [step for step in family.steps if isinstance(step, TuneStep)]
    if not contract.routed and any(contract.default not in tune.variants for tune in tunes):
        raise BadInput(f"{kernel.contract_path} has `routed: false`, so only {contract.default} runs. Tune that.")
    # A variant may be one that a patch on the beam has yet to add.
    steps = [step for other in families if other.kernel is kernel for step in other.steps]
    patches = "".join(step.diff for step in steps if isinstance(step, PatchStep))
    for variant in (variant for tune in tunes for variant in tune.variants):
        if variant not in contract.variants and not re.search(rf"^\+\s*{re.escape(variant)}:", patches, re.MULTILINE):
            raise unknown(f"{kernel.name} variant", variant, contract.variants)
