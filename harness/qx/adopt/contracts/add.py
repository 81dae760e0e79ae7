# SPDX-License-Identifier: MIT
"""`qx kernel add`: a draft becomes a contract only once the existing code passes both gates under it."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from qx.adopt.builds.settings import RepositoryBuild
from qx.adopt.contracts.author import authored_drafts
from qx.adopt.contracts.blanks import blank_draft
from qx.adopt.contracts.draft import ContractDraft, full_draft, with_aligned_rows, with_totals_written
from qx.adopt.contracts.library import Meaning, standard_meaning, standard_operations
from qx.adopt.contracts.proof import Proof, prove
from qx.adopt.contracts.subject import Subject, examine
from qx.adopt.contracts.trial_build import linked
from qx.adopt.functions.finding import Finder, LaunchingFunction, relative_source
from qx.adopt.workspace import ignored_note
from qx.base.errors import BadInput, unknown
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.records.experiment import Experiment, ModelUse
from qx.contract.workspace import BLANK, Workspace, blanks_in, draft_path
from qx.experiment.entry_points import uncovered_entry_points
from qx.record.landing.manifest import Operation, read_operations, variant_entry
from qx.record.landing.own_edits import KERNEL_ADDED
from qx.record.recorder import Recorder, open_recorder

_STARTER = """\
// A starting point: replace the arguments and the arithmetic, and keep the contract's `call` in step.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 256;

template <class T>
void {name}(sycl::queue& q, const T* x, T* out, std::int64_t n) {{
  const std::int64_t groups = (n + kWorkGroup - 1) / kWorkGroup;
  q.parallel_for(sycl::nd_range<1>(groups * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {{
    const std::int64_t i = item.get_global_id(0);
    if (i < n) out[i] = x[i];
  }});
}}
"""


@dataclass(frozen=True)
class AddRequest:
    name: str
    source: Path | None = None
    function: str | None = None
    like: str | None = None
    redraft: bool = False
    no_model: bool = False
    max_usd: float = 5
    device: str | None = None


@dataclass(frozen=True)
class Added:
    kernel: str
    state: Literal["accepted", "exists", "draft", "needs_device", "failed"]
    contract: str
    next_step: str
    notes: list[str] = field(default_factory=list)
    baseline: str | None = None
    """The id of the experiment that measured it."""
    reason: str = ""
    """In one line, what it waits for or why it fails."""
    operation: str = ""
    """With --all, the operation that it is or belongs to."""


def add_kernel(workspace: Workspace, request: AddRequest, progress: Progress) -> Added:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", request.name):
        raise BadInput(f"{request.name!r} cannot name a kernel. Use up to 64 letters, digits and underscores.")
    if request.like and request.like not in standard_operations():
        raise unknown("standard operation", request.like, standard_operations())
    if request.name in workspace.kernel_names():
        path = workspace.kernel(request.name).contract_path
        return Added(request.name, "exists", path, f"{path} exists. Edit it, then run `qx gate {request.name}`.")
    with open_recorder(workspace, progress, apply=False) as recorder:
        return Adoption(RepositoryBuild(workspace, progress), request, recorder, progress).run()


@dataclass
class Adoption:
    repository: RepositoryBuild
    request: AddRequest
    recorder: Recorder
    progress: Progress
    found: tuple[Operation | None, LaunchingFunction] | None = None
    """Given for one of many, which is then gated but not timed."""
    notes: list[str] = field(default_factory=list)
    model_use: list[ModelUse] = field(default_factory=list)
    proof: Proof = field(default_factory=lambda: Proof("broken"))

    def __post_init__(self) -> None:
        self.workspace, self.name = self.repository.workspace, self.request.name
        self.draft_path, self.reference_path = draft_path(self.name), f"kernels/{self.name}/reference.py"
        self.keeps_reference = self.workspace.read(self.reference_path) is not None and not self.request.redraft

    def run(self) -> Added:
        if self.workspace.read(self.draft_path) is not None and not self.request.redraft:
            if self.request.source or self.request.function or self.request.like:
                self.progress.note(f"{self.draft_path} stands as it is. --redraft would start again from the options.")
            return self._still_blank() or self._outcome(self._prove(is_users=True))
        subject = self._subject()
        meaning = self._standard_meaning(subject)
        subject, failure = linked(self.repository, subject, meaning, self.progress)
        if failure:
            self._save(blank_draft(subject))
            return self._outcome(Proof("broken", f"The call does not build:\n{failure}"))
        if meaning:
            if not self._prove_widest(full_draft(subject, meaning)).has_failed:
                return self._outcome(self.proof)
            tried = f"Its name suggests {meaning.origin}, which it fails. {self.proof.problem.splitlines()[0]}"
            subject = replace(subject, comments=[*subject.comments, tried])
        is_drafted = bool(meaning and not meaning.is_guess)
        for draft in self._authored_drafts(subject):
            is_drafted = True
            if not self._prove_widest(draft).has_failed:
                break
        if is_drafted:
            return self._outcome(self.proof)
        self._save(blank_draft(subject))
        return self._still_blank() or self._outcome(self._prove(is_users=True))

    def _subject(self) -> Subject:
        workspace, request = self.workspace, self.request
        if self.found:
            return examine(self.repository, self.name, *self.found)
        operations, finder = read_operations(workspace), Finder(workspace, self.repository.files)
        operation = operations.get(self.name)
        path = relative_source(workspace, request.source) if request.source else None
        found = finder.find(self.name, operation, path, request.function)
        if not found and not workspace.settings.repository.adopted:
            path = f"kernels/{self.name}/variants/plain.cpp"
            if workspace.read(path) is None:
                write_atomic(workspace.root / path, _STARTER.format(name=self.name))
                self.progress.note(f"Wrote {path} to start from.")
            found = finder.find(self.name, None, path, None)
        if not found:
            listed = f" {unknown('operation', self.name, operations)}" if operations and not operation else ""
            raise BadInput(f"no function here is named like {self.name}. Give --source FILE --function NAME.{listed}")
        return examine(self.repository, self.name, operation, found)

    def _standard_meaning(self, subject: Subject) -> Meaning | None:
        operation, like = subject.operation, self.request.like
        by_format = [f"{operation.format}_{kind}" for kind in ("gemv", "gemm") if operation and kind in self.name]
        if meaning := standard_meaning([like] if like else [self.name, *by_format], subject.signature):
            # The function's own limits may leave the operation no legal shape.
            with contextlib.suppress(BadInput):
                full_draft(subject, meaning)
                return meaning
        if like:
            raise BadInput(f"the parameters of {subject.source.function.name} do not fit {like}. Leave out --like.")
        return None

    def _authored_drafts(self, subject: Subject) -> Iterator[ContractDraft]:
        if not self.keeps_reference and not self.request.no_model:
            ask = functools.partial(authored_drafts, subject, self.recorder, self.progress, self.request.max_usd)
            yield from ask(self.model_use, lambda: self.proof.problem)

    def _prove_widest(self, draft: ContractDraft) -> Proof:
        """A contract narrower than the code needs would let a candidate drop shapes that callers rely on."""
        self._save(draft)
        widest = self._prove()
        if widest.has_failed and (narrower := with_aligned_rows(draft)):
            self._save(narrower)
            # A misaligned load crashes, and so hides whatever else is wrong.
            if self._prove().state == "broken" or self.proof.state == widest.state:
                self._save(draft)
                self.proof = widest
        return self.proof

    def _save(self, draft: ContractDraft) -> None:
        # The draft first: a reference without one would be taken for the user's own.
        write_atomic(self.workspace.root / self.draft_path, draft.text)
        if not self.keeps_reference:
            write_atomic(self.workspace.root / self.reference_path, draft.reference)
        self.notes = list(draft.comments)

    def _still_blank(self) -> Added | None:
        own, reference = (blanks_in(self.workspace, path) for path in (self.draft_path, self.reference_path))
        waits = [f"{len(own)} line{'s' * (len(own) > 1)} with a blank"] * bool(own) + ["a reference"] * bool(reference)
        next_step = f"Not accepted yet. Replace each {BLANK} above, then run `qx kernel add {self.name}` again."
        notes = [*self.notes, *own, *reference]
        return (
            Added(self.name, "draft", self.draft_path, next_step, notes, reason=" and ".join(waits)) if waits else None
        )

    def _prove(self, *, is_users: bool = False) -> Proof:
        text = self.workspace.read(self.draft_path) or ""
        if (completed := with_totals_written(text, self.draft_path)) != text:
            write_atomic(self.workspace.root / self.draft_path, completed)
        try:
            self.proof = prove(self.workspace, self.name, self.request.device, self.progress, timed=not self.found)
        except BadInput as error:
            problem = str(error).replace(f"kernels/{self.name}/kernel.yaml", self.draft_path)
            # What qx itself just wrote is no bad input of the user's, and the next draft may do better.
            if is_users or self.keeps_reference or f"kernels/{self.name}/" not in problem:
                raise BadInput(problem) from error
            self.proof = Proof("broken", problem)
        return self.proof

    def _outcome(self, proof: Proof) -> Added:
        if proof.record:
            return self._accepted(proof.record)
        again, files = f"`qx kernel add {self.name}`", f"{self.draft_path} or {self.reference_path}"
        next_step = {
            "needs_device": f"The draft is kept. Commit it, and run {again} on a machine with such a device.",
            "approximate": f"Not accepted: the code is less exact than honest rounding explains, though within the "
            f"tolerance. If it is approximate on purpose, add this line to {self.draft_path} and run {again} again:\n"
            f"  {proof.error_budget}\nOr judge a repair with `qx try {self.name} --patch FILE --goal fixes`.",
            "wrong": f"Not accepted. If the draft says what callers rely on, qx has found a bug in the code: replay it "
            f"with `qx gate {self.name}`, and judge a repair with `qx try {self.name} --patch FILE --goal fixes`. "
            f"If not, mend {files}. Then run {again} again.",
        }.get(proof.state, f"Not accepted. Mend {files}, or the source, then run {again} again.")
        lines = proof.problem.split("\n")
        cause = next((line for line in lines[1:] if "error" in line), "") if "build" in lines[0] else ""
        reason = (
            f"is approximate, and needs `{proof.error_budget}`" if proof.error_budget else f"{lines[0]} {cause}".strip()
        )
        state: Literal["needs_device", "failed"] = "needs_device" if proof.state == "needs_device" else "failed"
        return Added(self.name, state, self.draft_path, next_step, [*self.notes, proof.problem], reason=reason)

    def _accepted(self, record: Experiment) -> Added:
        workspace, path = self.workspace, f"kernels/{self.name}/kernel.yaml"
        (workspace.root / self.draft_path).replace(workspace.root / path)
        recorded = self.recorder.record(record.replace(model_use=self.model_use).with_decisions(KERNEL_ADDED))
        self.notes.append(f"Accepted {path}: it passes both gates on {recorded.device}.")
        kernel = workspace.kernel(self.name)
        variant = kernel.contract.default
        source = kernel.source_path(variant)
        for change in variant_entry(workspace, self.name, variant, source).files:
            write_atomic(workspace.root / change.path, change.after or "")
            self.notes.append(f"Entered the variant {variant} in {change.path}.")
        if uncovered := uncovered_entry_points(workspace, source):
            self.notes.append(
                f"{source} also defines {', '.join(uncovered)}. A win there waits until each has a contract."
            )
        self.notes += filter(None, [ignored_note(workspace.root, [path, self.reference_path])])
        command = f"tune {self.name}" if kernel.contract.variants[variant].knobs else f"try {self.name} --patch FILE"
        next_step = f"Next: qx {command}" + f" --device {self.request.device}" * bool(self.request.device)
        return Added(self.name, "accepted", path, next_step, self.notes, recorded.id)
