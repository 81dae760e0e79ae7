# SPDX-License-Identifier: MIT
"""`qx kernel add`: a draft becomes a contract only once the existing code passes both gates under it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from qx.adopt.contracts.author import ContractAuthor
from qx.adopt.contracts.draft import BLANK, ContractDraft, Subject, blank_draft, examine, full_draft, with_aligned_rows
from qx.adopt.contracts.library import standard_meaning, standard_operations
from qx.adopt.contracts.source import find_function, relative_source
from qx.base.errors import BadInput, unknown
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.experiment import Experiment, ModelUse
from qx.contract.workspace import Workspace
from qx.experiment.entry_points import uncovered_entry_points
from qx.experiment.runner import open_runner
from qx.judge.evaluation import IncumbentFails
from qx.judge.gates.runner import GateReport
from qx.propose.models.clients import HOW_TO_ADD_A_MODEL, BadReply, OverBudget, Refused, connect
from qx.record.landing.manifest import read_operations, variant_entry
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
    state: Literal["accepted", "exists", "draft", "failed"]
    contract: str
    next_step: str
    notes: list[str] = field(default_factory=list)
    baseline: str | None = None
    """The id of the experiment that measured it."""


def add_kernel(workspace: Workspace, request: AddRequest, progress: Progress) -> Added:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", request.name):
        raise BadInput(f"{request.name!r} cannot name a kernel. Use up to 64 letters, digits and underscores.")
    if request.like and request.like not in standard_operations():
        raise unknown("standard operation", request.like, standard_operations())
    if request.name in workspace.kernel_names():
        path = workspace.kernel(request.name).contract_path
        return Added(request.name, "exists", path, f"{path} exists. Edit it, then run `qx gate {request.name}`.")
    with open_recorder(workspace, progress, apply=False) as recorder:
        return _Adoption(workspace, request, recorder, progress).run()


class _Adoption:
    def __init__(self, workspace: Workspace, request: AddRequest, recorder: Recorder, progress: Progress) -> None:
        self.workspace, self.request, self.recorder, self.progress = workspace, request, recorder, progress
        self.name = request.name
        self.contract_path = f"kernels/{self.name}/kernel.yaml"
        # Under any name but kernel.yaml, no other command takes it for a kernel.
        self.draft_path = f"kernels/{self.name}/kernel.draft.yaml"
        self.reference_path = f"kernels/{self.name}/reference.py"
        self.notes: list[str] = []
        self.model_use: list[ModelUse] = []
        self.problem = ""

    def run(self) -> Added:
        if self.workspace.read(self.draft_path) is not None and not self.request.redraft:
            if self.request.source or self.request.function or self.request.like:
                self.progress.note(f"{self.draft_path} stands as it is. --redraft would start again from the options.")
            return self._still_blank() or self._prove() or self._failed()
        subject = self._subject()
        keeps_reference = self.workspace.read(self.reference_path) is not None and not self.request.redraft
        drafted = False
        for draft in self._drafts(subject, keeps_reference):
            drafted = True
            if accepted := self._prove_widest(draft, keeps_reference):
                return accepted
        if drafted:
            return self._failed()
        self._save(blank_draft(subject), keeps_reference)
        return self._still_blank() or self._failed()

    def _subject(self) -> Subject:
        workspace, request = self.workspace, self.request
        operations = read_operations(workspace)
        operation = operations.get(self.name)
        path = relative_source(workspace, request.source) if request.source else None
        found = find_function(workspace, self.name, operation, path, request.function)
        if not found and not workspace.settings.repository.adopted:
            path = f"kernels/{self.name}/variants/plain.cpp"
            if workspace.read(path) is None:
                write_atomic(workspace.root / path, _STARTER.format(name=self.name))
                self.progress.note(f"Wrote {path} to start from.")
            found = find_function(workspace, self.name, None, path, None)
        if not found:
            listed = f" {unknown('operation', self.name, operations)}" if operations and not operation else ""
            raise BadInput(f"no function here is named like {self.name}. Give --source FILE --function NAME.{listed}")
        return examine(workspace, self.name, operation, *found)

    def _drafts(self, subject: Subject, keeps_reference: bool) -> Iterator[ContractDraft]:
        """Each is asked for only after the one before it has failed its proof."""
        operation = subject.operation
        by_format = [f"{operation.format}_gemv"] if operation and "gemv" in self.name else []
        names = [self.request.like] if self.request.like else [self.name, *by_format]
        if meaning := standard_meaning(names, subject.signature):
            yield full_draft(subject, meaning)
        elif self.request.like:
            function = subject.source.function.name
            raise BadInput(f"the parameters of {function} do not fit {self.request.like}. Leave out --like.")
        if not keeps_reference and not subject.signature.of_kind("unknown"):
            yield from self._authored_drafts(subject)

    def _authored_drafts(self, subject: Subject) -> Iterator[ContractDraft]:
        settings = self.workspace.settings.models
        client = connect(settings, self.request.no_model, root=self.workspace.root)
        if client is None:
            if not self.request.no_model:
                self.progress.note(f"A model could draft this. {HOW_TO_ADD_A_MODEL}")
            return
        author = ContractAuthor(client, subject, self.recorder, self.progress, self.request.max_usd, self.model_use)
        for _ in range(1 + settings.max_repairs):
            try:
                draft = full_draft(subject, author.ask(self.problem))
            except (Refused, OverBudget) as error:
                self.progress.note(f"No draft from the model: {error}")
                return
            except (BadInput, BadReply) as error:
                self.problem = str(error)
                self.progress.note(f"The model's draft is unusable: {error}")
            else:
                yield draft

    def _prove_widest(self, draft: ContractDraft, keeps_reference: bool) -> Added | None:
        """A contract narrower than the code needs would let a candidate drop shapes that callers rely on."""
        self._save(draft, keeps_reference)
        accepted = self._prove()
        problem = self.problem
        if not accepted and (narrower := with_aligned_rows(draft)):
            self._save(narrower, keeps_reference)
            if not (accepted := self._prove()):
                self._save(draft, keeps_reference)
                self.problem = problem
        return accepted

    def _save(self, draft: ContractDraft, keeps_reference: bool) -> None:
        # The draft first: a reference without one would be taken for the user's own.
        write_atomic(self.workspace.root / self.draft_path, draft.text)
        if not keeps_reference:
            write_atomic(self.workspace.root / self.reference_path, draft.reference)
        self.notes = list(draft.comments)

    def _still_blank(self) -> Added | None:
        blanks = [
            f"{path}:{number}: {line.strip()}"
            for path in (self.draft_path, self.reference_path)
            for number, line in enumerate((self.workspace.read(path) or "").split("\n"), 1)
            if re.search(rf"\b{BLANK}\b", line)
        ]
        next_step = f"Not accepted yet. Replace each {BLANK} above, then run `qx kernel add {self.name}` again."
        return Added(self.name, "draft", self.draft_path, next_step, [*self.notes, *blanks]) if blanks else None

    def _prove(self) -> Added | None:
        text = self.workspace.read(self.draft_path)
        drafted = self.workspace.patched(self.workspace.patch_to({self.contract_path: text}))
        try:
            baseline = self._gate_and_measure(drafted)
        except BadInput as error:
            self.problem = str(error).replace(self.contract_path, self.draft_path)
            # A reference that qx itself just wrote is no bad input of the user's, and the next draft may do better.
            if not self.notes or self.reference_path not in self.problem:
                raise BadInput(self.problem) from error
            return None
        if baseline is None:
            return None
        (self.workspace.root / self.draft_path).replace(self.workspace.root / self.contract_path)
        recorded = self.recorder.record(baseline.replace(model_use=self.model_use).with_decisions(KERNEL_ADDED))
        self.notes.append(f"Accepted {self.contract_path}: it passes both gates on {recorded.device}.")
        self._note_surroundings()
        return Added(self.name, "accepted", self.contract_path, self._next_step(), self.notes, recorded.id)

    def _gate_and_measure(self, drafted: Workspace) -> Experiment | None:
        drafted.kernel(self.name)
        with open_runner(drafted, self.request.device, self.progress) as runner:
            judge = runner.judge
            report = judge.gate(self.name)
            failure: GateReport | Experiment = report
            try:
                if report.passed:
                    failure = baseline = judge.baseline(self.name)
                    if baseline.verdict == "RECORDED":
                        return baseline
            except IncumbentFails as error:
                failure = error.report
        self.problem = f"On {runner.device.name}, {failure.reason}: {failure.explanation}\n{failure.diagnostic}"
        return None

    def _note_surroundings(self) -> None:
        kernel = self.workspace.kernel(self.name)
        variant = kernel.contract.default
        source = kernel.source_path(variant)
        for change in variant_entry(self.workspace, self.name, variant, source).files:
            write_atomic(self.workspace.root / change.path, change.after or "")
            self.notes.append(f"Entered the variant {variant} in {change.path}.")
        if uncovered := uncovered_entry_points(self.workspace, source):
            self.notes.append(
                f"{source} also defines {', '.join(uncovered)}. A win there waits until each has a contract."
            )

    def _next_step(self) -> str:
        contract = self.workspace.kernel(self.name).contract
        command = f"tune {self.name}" if contract.variants[contract.default].knobs else f"try {self.name} --patch FILE"
        return f"Next: qx {command}" + f" --device {self.request.device}" * bool(self.request.device)

    def _failed(self) -> Added:
        next_step = (
            f"Not accepted: the draft or the code is wrong. Mend {self.draft_path}, {self.reference_path} "
            f"or the source, then run `qx kernel add {self.name}` again."
        )
        return Added(self.name, "failed", self.draft_path, next_step, [*self.notes, self.problem.strip()])
