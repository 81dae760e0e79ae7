# SPDX-License-Identifier: MIT
"""Whether a record still describes the workspace. Whatever shows or acts on a figure asks `Today.doubt`."""

from collections.abc import Mapping, Sequence

from qx.base.errors import BadInput
from qx.contract.devices.device import Device
from qx.contract.devices.device_models import ran_on
from qx.contract.kernels.kernel import Case
from qx.contract.records.evidence import ABSENT, Digests, digests, digests_after, digests_before
from qx.contract.records.experiment import APPLIED, WINS, CaseTiming, Experiment, Timing
from qx.contract.records.patch import Change
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel, Routing, Workspace, draft_path
from qx.record.aftermath import RERUN_VERDICT, Aftermath
from qx.record.past_contracts import asks_the_same, past_text


class Today:
    """The workspace at one moment: it reads each file once."""

    def __init__(self, workspace: Workspace, aftermath: Aftermath, kernels: Mapping[str, Kernel] | None = None) -> None:
        self._workspace, self._aftermath, self._kernels = workspace, aftermath, dict(kernels or {})
        self._files: dict[str, Digests] = {}
        self._lineages: dict[tuple[object, ...], tuple[set[str], set[str | None]]] = {}
        self._routings: dict[tuple[str, Device], Routing | str] = {}
        self._route_paths: dict[tuple[str, Device], str] = {}
        self._past_texts: dict[tuple[str, Digests], str | None] = {}
        self._same_terms: dict[tuple[object, ...], bool] = {}
        self._settings: dict[tuple[str, Device, Case], str] = {}

    def doubt(self, record: Experiment, device: Device | None = None, *, as_step: bool = False) -> str | None:
        """Why `record` says nothing of the workspace any more, or of `device` if one is given.

        An applied win, and with `as_step` any record, still counts where qx's later wins have built on its files.
        """
        if device and not ran_on(record, device):
            then = record.environment.device if record.environment else None
            namesake = then and record.device == device.name and (then.architecture or "another architecture")
            return f"it was judged on {record.device}{f' ({namesake})' if namesake else ''}, and this is {device.label}"
        for later in self._aftermath.reviews.get(record.id, ()):
            if later.reason == Reason.REVERTED:
                return f"it was reverted by {later.id}"
            if later.reason == Reason.BY_PERSON:
                return f"it was rejected in {later.id}"
            if record.verdict == "CANDIDATE" and later.verdict in APPLIED:
                return self.doubt(later)
        if repeat := self._aftermath.repeats.get(record.id):
            return f"its change was taken out, and made again by {repeat.id}"
        if rerun := self.contradiction(record):
            return f"the rerun {rerun.id} did not confirm it ({_judged(rerun)})"
        is_applied = record.verdict in APPLIED
        changed = self._change_since(record, is_applied=is_applied, as_step=as_step or is_applied)
        return None if changed and self.confirmation(record) else changed

    def lapses(self, wins: Sequence[Experiment]) -> str | None:
        """Which of `wins` no longer hold, and why."""
        doubts = ((win, self.doubt(win, as_step=True)) for win in wins if win.verdict in WINS)
        return "; ".join(f"{win.id} no longer holds, as {doubt}" for win, doubt in doubts if doubt) or None

    def contradiction(self, win: Experiment) -> Experiment | None:
        """The newest measurement of the same change on the same device, if that was no win."""
        rerun = self._newest_rerun(win)
        return rerun if rerun and _judged(rerun) not in WINS else None

    def confirmation(self, win: Experiment) -> Experiment | None:
        """The rerun that an applied win rests on, once the files that it was first judged on have changed."""
        rerun = self._newest_rerun(win) if win.verdict in APPLIED else None
        if not rerun or _judged(rerun) not in WINS or not self._change_since(win, is_applied=True, as_step=True):
            return None
        return None if self._change_since(rerun, is_applied=True, as_step=True) else rerun

    def is_undone(self, win: Experiment) -> bool:
        """Whether someone has taken the change out by hand, or the kernel with it."""
        if not self.has_kernel(win.kernel) or any(map(self.is_taken_out, win.patch.files)):
            return True
        # Or before a later win, which then started where this one had.
        return any(
            writer.finished > win.finished and later.digests[0] == change.digests[0]
            for change in win.patch.files
            for writer, later in self._aftermath.changes[change.path][-1:]
        )

    def is_taken_out(self, change: Change) -> bool:
        """Whether its file is gone, or reads as it did before."""
        return bool(self._file(change.path) & (digests_before(change) | ABSENT) - digests_after(change))

    def has_kernel(self, name: str | None) -> bool:
        return name is None or self._file(f"kernels/{name}/kernel.yaml") != ABSENT

    def has_subject(self, record: Experiment) -> bool:
        """Its kernel; or its draft, for a repair that was judged under one."""
        draft = draft_path(record.kernel or "")
        return self.has_kernel(record.kernel) or (draft in record.incumbent and self._file(draft) != ABSENT)

    def running(self, record: Experiment) -> list[tuple[CaseTiming, Timing]]:
        """The record's timings of code that runs today. A win for some shapes leaves those of the others true."""
        if not record.timings or record.reason in (Reason.IMPLAUSIBLE, Reason.BY_PERSON):
            return []
        is_applied = record.verdict in APPLIED or self._reruns_todays(record)
        if self._change_since(record, is_applied=is_applied, as_step=True):
            return []
        moved = [path for path, wanted in self._expected(record, is_applied).items() if not wanted & self._file(path)]
        if not all(path.endswith(".yaml") or _is_of_contract(record, path) for path in moved):
            return []
        return [pair for pair in _incumbent_after(record, is_applied) if not moved or self._is_routed(record, *pair)]

    def _reruns_todays(self, record: Experiment) -> bool:
        """The rerun of an applied win times today's files as its candidate."""
        changes = record.patch.files if record.reason == Reason.RERUN else []
        return bool(changes) and all(digests_after(change) & self._file(change.path) for change in changes)

    def _newest_rerun(self, win: Experiment) -> Experiment | None:
        device = win.environment.device if win.environment else None
        for later in reversed(self._aftermath.reviews.get(win.id, ()) if win.verdict in WINS else ()):
            is_here = ran_on(later, device) if device else later.device == win.device
            was_tried = _judged(later) not in ("DEFERRED", "RECORDED") and later.reason != Reason.BY_PERSON
            if is_here and was_tried:
                return later
        return None

    def _change_since(self, record: Experiment, *, is_applied: bool, as_step: bool) -> str | None:
        if not self.has_subject(record):
            return f"the kernel {record.kernel} is gone"
        written, moved = record.patch.paths if record.verdict in APPLIED else [], False
        for path, wanted in self._expected(record, is_applied).items():
            today = self._file(path)
            if not wanted & today:
                # A candidate may change only the contract's variants, which every new variant does.
                may_move = as_step or path.endswith("/kernel.yaml")
                ids, states = self._lineage(path, record)
                is_qxs = may_move and (record.id in ids if path in written else wanted & states)
                if not (is_qxs or self._has_same_terms(record, path, wanted)):
                    return f"{path} {'is gone' if today == ABSENT else 'has changed since'}"
                moved = True
        if isinstance(routing := self._routing(record), str):
            return routing
        must_ask = not as_step if moved else self._borrows(record)
        if must_ask and not all(self._is_routed(record, *pair) for pair in _incumbent_after(record, is_applied)):
            return f"{record.kernel} is routed otherwise now"
        return None

    def _has_same_terms(self, record: Experiment, path: str, wanted: Digests) -> bool:
        """Whether `path` is part of the record's contract, and none of the edits to it concerns the record."""
        routing = self._routing(record)
        if not isinstance(routing, Routing) or not _is_of_contract(record, path):
            return False
        sources = frozenset(self._expected(record, is_applied=True))
        if (key := (path, wanted, routing.device, sources)) not in self._same_terms:
            if (version := (path, wanted)) not in self._past_texts:
                changes = [change for _, change in self._aftermath.changes.get(path, [])]
                self._past_texts[version] = past_text(self._workspace.root, path, wanted, changes, record.commit)
            then = self._past_texts[version]
            self._same_terms[key] = bool(then and asks_the_same(routing.kernel, path, then, routing.device, sources))
        return self._same_terms[key]

    def _expected(self, record: Experiment, is_applied: bool) -> dict[str, Digests]:
        """The files as the record left them."""
        expected: dict[str, Digests] = {path: frozenset([sha]) for path, sha in record.inputs.items()}
        written = record.patch.files if is_applied else []
        if isinstance(routing := self._routing(record), Routing):
            expected.setdefault(self._route_paths[routing.kernel.name, routing.device], ABSENT)
            idle = _idle_sources(routing, record) if len(written) > 1 else set()
            written = [change for change in written if change.path in expected or change.path not in idle]
        return expected | {change.path: digests_after(change) for change in written}

    def _lineage(self, path: str, record: Experiment) -> tuple[set[str], set[str | None]]:
        """Walks back from today's file through qx's own changes: their ids, and each state that the file was in.

        Code that another device or kernel has edited was never timed for this one, so the walk stops there.
        """
        device = record.environment.device if record.environment else None
        if (key := (path, record.kernel, record.device, device)) not in self._lineages:
            ids, state = set[str](), self._file(path)
            states = set(state)
            for writer, change in reversed(self._aftermath.changes.get(path, [])):
                is_here = ran_on(writer, device) if device else writer.device == record.device
                is_own = path.endswith("/kernel.yaml") or (writer.kernel == record.kernel and is_here)
                if is_own and digests_after(change) & state:
                    ids.add(writer.id)
                    states |= (state := digests_before(change))
            self._lineages[key] = ids, states
        return self._lineages[key]

    def _routing(self, record: Experiment) -> Routing | str | None:
        """Today's on the record's device, or what keeps it from being read."""
        if not (record.kernel and record.environment and record.incumbent):
            return None
        name, device = key = record.kernel, record.environment.device
        if key not in self._routings:
            try:
                self._kernels[name] = self._kernels.get(name) or self._workspace.kernel(name)
                self._route_paths[key] = self._kernels[name].route_path(device)
                self._routings[key] = self._kernels[name].routing(device)
            except BadInput as error:
                self._routings[key] = str(error).rstrip(".")
        return self._routings[key]

    def _borrows(self, record: Experiment) -> bool:
        """Then or now. A borrowed route is not among a record's hashes."""
        routing = self._routing(record)
        if not isinstance(routing, Routing) or routing.origin == self._route_paths[routing.kernel.name, routing.device]:
            return False
        return bool(routing.route.rules) or record.route not in (None, routing.origin)

    def _is_routed(self, record: Experiment, timing: CaseTiming, side: Timing) -> bool:
        routing = self._routing(record)
        if not isinstance(routing, Routing):
            return True
        if (key := (routing.kernel.name, routing.device, timing.case)) not in self._settings:
            self._settings[key] = routing.setting_for(timing.case).label
        return self._settings[key] == side.setting

    def _file(self, path: str) -> Digests:
        if path not in self._files:
            try:
                is_inside = ".." not in path.split("/") and not path.startswith("/")
                self._files[path] = digests(self._workspace.read(path) if is_inside else None)
            except BadInput:
                self._files[path] = frozenset()
        return self._files[path]


def _judged(record: Experiment) -> str:
    return record.outcome_of(RERUN_VERDICT) or record.verdict


def _is_of_contract(record: Experiment, path: str) -> bool:
    return path in (f"kernels/{record.kernel}/kernel.yaml", f"kernels/{record.kernel}/reference.py")


def _idle_sources(routing: Routing, record: Experiment) -> set[str]:
    """Of the variants that the record did not time and that its device does not run: a patch may bring several."""
    kernel = routing.kernel
    timed = {timing.candidate.setting.partition(" ")[0] for timing in record.timings if timing.candidate}
    used = {kernel.contract.default, *timed, *(rule.variant for rule in routing.rules)}
    sources = {name: kernel.source_path(name) for name in kernel.contract.variants}
    return {*sources.values()} - {path for name, path in sources.items() if name in used}


def _incumbent_after(record: Experiment, is_applied: bool) -> list[tuple[CaseTiming, Timing]]:
    """Each case with the side that ran in the workspace once the record was made."""
    candidate_runs = is_applied or record.reason == Reason.OVERALL
    return [(timing, (candidate_runs and timing.candidate) or timing.baseline) for timing in record.timings]
