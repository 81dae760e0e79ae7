# SPDX-License-Identifier: MIT
"""Which record, if any, speaks for the very content that a commit gives a kernel's file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from qx.base.errors import BadInput
from qx.contract.kernels.kernel import Contract
from qx.contract.records.evidence import has_digest
from qx.contract.records.experiment import APPLIED, WINS, Experiment
from qx.contract.records.patch import AbridgedChange
from qx.contract.records.reasons import Reason
from qx.record.policy.formatting import meaning_digest, same_meaning
from qx.record.policy.snapshot import CommittedWorkspace


@dataclass(frozen=True)
class CommitChange:
    old: CommittedWorkspace
    new: CommittedWorkspace

    def kernel_edits(self, paths: list[str]) -> dict[str, set[str]]:
        """Those of `paths` that change what a kernel does or how it is measured, with the kernels concerned."""
        edits = {}
        for path in paths:
            kernels = self.new.kernel_files.get(path, set())
            if path not in self.new.tree and "/routes/" in path:
                # Without its route a device runs something else. Any other file can go only if nothing uses it.
                kernels = self.old.kernel_files.get(path, set()) & set(self.new.kernel_names())
            if kernels and not same_meaning(path, self.old.read(path), self.new.read(path)):
                edits[path] = kernels
        return edits

    def record_for(self, path: str, kernels: set[str]) -> Experiment | None:
        for record in self._records():
            with suppress(BadInput):  # a broken contract has no evidence
                if self._speaks_for(record, path, kernels):
                    return record
        return None

    def is_confirmed_win(self, record: Experiment) -> bool:
        """Both gates passed, and it was timed on a device that the workspace's claims are about."""
        on_target = record.environment is not None and self.new.settings.is_target(record.environment.device)
        return record.verdict in WINS and _gated_and_timed(record) and (on_target or record.verdict in APPLIED)

    def _records(self) -> Iterator[Experiment]:
        """Newest first, and parsed only as far as needed. A damaged one is no evidence."""
        self.new.git.prefetch(self.new.tree[path] for path in self.new.record_paths)
        for path in self.new.record_paths:
            with suppress(BadInput):
                yield self.new.record(path)

    def _speaks_for(self, record: Experiment, path: str, kernels: set[str]) -> bool:
        if self._makes(record, path):
            if self.is_confirmed_win(record) or (record.verdict, record.reason) == ("RECORDED", Reason.REVERTED):
                return True
            if record.verdict == "DEFERRED":
                return all(self._leaves_what_runs(path, name) for name in kernels)
        if record.kernel not in kernels or not (_is_baseline(record) or self.is_confirmed_win(record)):
            return False
        if not kernels & set(self.old.kernel_names()):
            return self._covers_first_file(record, path, record.kernel)
        # Only an edit, which needs its own win, makes a kernel reach a new source or header.
        is_new_source = path not in self.old.tree and not path.endswith(".yaml")
        return self._measured(record, path) and (is_new_source or self._is_benchmark_edit(path, record.kernel))

    def _makes(self, record: Experiment, path: str) -> bool:
        change, text = next((each for each in record.patch.files if each.path == path), None), self.new.read(path)
        if isinstance(change, AbridgedChange):
            return change.leaves(text) or (text is not None and change.meaning == meaning_digest(path, text))
        return change is not None and same_meaning(path, change.after, text)

    def _measured(self, record: Experiment, path: str) -> bool:
        if path in record.patch.paths:
            return self._makes(record, path)
        return has_digest(self.new.read(path), record.incumbent.get(path, ""))

    def _covers_first_file(self, record: Experiment, path: str, name: str) -> bool:
        """A variant that nothing runs yet comes in with its contract."""
        kernel = self.new.kernel(name)
        in_use = {kernel.contract_path, kernel.reference_path, *self.new.routed_files(name)}
        return self._measured(record, path if path in in_use else kernel.contract_path)

    def _is_benchmark_edit(self, path: str, name: str) -> bool:
        """New cases or a new reference need a new baseline, not a win."""
        kernel = self.new.kernel(name)
        if path == kernel.contract_path:
            return _what_runs(self.old.kernel(name).contract) == _what_runs(kernel.contract)
        return path == kernel.reference_path

    def _leaves_what_runs(self, path: str, name: str) -> bool:
        kernel = self.new.kernel(name)
        if path != kernel.contract_path:
            return path not in (kernel.reference_path, *self.new.routed_files(name)) and "/routes/" not in path
        before = self.old.kernel(name).contract
        kept = all(kernel.contract.variants.get(variant) == before.variants[variant] for variant in before.variants)
        return kept and dict(kernel.contract, variants=None) == dict(before, variants=None)


def _gated_and_timed(record: Experiment) -> bool:
    passed = all(record.gates.get(gate) == "pass" for gate in ("oracle", "parity", *record.gates))
    return passed and bool(record.timings) and record.environment is not None


def _is_baseline(record: Experiment) -> bool:
    is_partial = any((decision.rule, decision.outcome) == ("bench", "partial") for decision in record.decisions)
    return record.verdict == "RECORDED" and not record.patch.files and not is_partial and _gated_and_timed(record)


def _what_runs(contract: Contract) -> tuple[str, str | None] | None:
    default = contract.variants.get(contract.default)
    return (default.source, default.call) if default else None
