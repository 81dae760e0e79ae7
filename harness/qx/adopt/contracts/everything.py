# SPDX-License-Identifier: MIT
"""`qx kernel add --all`: a contract, a draft or a reason for each kernel of a repository. Run again, it resumes."""

import contextlib
import json
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from qx.adopt.builds.settings import RepositoryBuild
from qx.adopt.contracts.add import Added, AddRequest, Adoption
from qx.adopt.functions.finding import Finder, LaunchingFunction, SeveralFunctions, kernel_name_for, name_words
from qx.base.errors import BadInput
from qx.base.files import digest, write_atomic
from qx.base.progress import Progress
from qx.contract.kernels.knobs import call_of
from qx.contract.workspace import Workspace, draft_path
from qx.cpp.launchers import is_called_by
from qx.device.builds.outside import MissingLibrary
from qx.record.landing.manifest import Operation, read_operations
from qx.record.recorder import Recorder, open_recorder


@dataclass(frozen=True)
class Wanted:
    name: str
    operation: Operation | None
    launcher: LaunchingFunction | None
    part_of: str = ""
    """The operation's name, where it has several functions."""


def add_all(workspace: Workspace, request: AddRequest, progress: Progress) -> list[Added]:
    """`request` has no name, and its `max_usd` is for all of them together."""
    repository, outcomes = RepositoryBuild(workspace, progress), []
    wanted = list(_wanted(repository))
    if not wanted:
        raise BadInput(
            f"{workspace.root}: no function here takes a sycl::queue and launches a kernel. Check the folder."
        )
    with open_recorder(workspace, progress, apply=False) as recorder:
        batch = _Batch(repository, request, recorder, progress)
        for done, each in enumerate(wanted, 1):
            progress.note(f"[{done}/{len(wanted)}] {each.name}")
            outcomes.append(replace(batch.add(each), operation=each.part_of or each.name))
    return outcomes


class _Batch:
    def __init__(
        self, repository: RepositoryBuild, request: AddRequest, recorder: Recorder, progress: Progress
    ) -> None:
        self._repository, self._request, self._recorder, self._progress = repository, request, recorder, progress
        self._workspace, self._usd_left = repository.workspace, request.max_usd
        self._folder = self._workspace.root / self._workspace.settings.build_folder / "drafts"
        self._calls = list(_contracts_calls(self._workspace))
        self._asks_model = self._workspace.settings.models.is_asked_for and not request.no_model

    def add(self, wanted: Wanted) -> Added:
        name, workspace = wanted.name, self._workspace
        if covering := name if name in workspace.kernel_names() else self._covering(wanted.launcher):
            return Added(
                name, "exists", f"kernels/{covering}/kernel.yaml", "", reason=f"as {covering}" * (covering != name)
            )
        if not wanted.launcher:
            return Added(name, "failed", "", "", reason="Its folders launch no kernel of its own.")
        earlier, file = {}, self._folder / f"{name}.json"
        with contextlib.suppress(OSError, ValueError):
            earlier = json.loads(file.read_text())
        is_untouched = earlier.get("draft") == self._draft_digest(name) and earlier.get("is_qxs", False)
        is_same = earlier.get("draft") == self._draft_digest(name) and earlier.get("inputs") == self._inputs(
            wanted.launcher
        )
        if is_same and not self._request.redraft and earlier["outcome"]["state"] != "needs_device":
            return Added(**earlier["outcome"])
        # A draft that only qx has written is made again, now that the source, the device or the model is another.
        is_qxs = self._request.redraft or is_untouched or workspace.read(f"kernels/{name}/reference.py") is None
        redraft = self._request.redraft or (is_untouched and earlier["outcome"]["state"] != "needs_device")
        request = replace(self._request, name=name, redraft=redraft, max_usd=self._usd_left)
        adoption = Adoption(
            self._repository, request, self._recorder, self._progress, (wanted.operation, wanted.launcher)
        )
        try:
            outcome = adoption.run()
        except (BadInput, MissingLibrary) as error:
            return Added(name, "failed", draft_path(name), "", reason=str(error).partition("\n")[0])
        finally:
            self._usd_left -= sum(use.usd or 0 for use in adoption.model_use)
        state = {"draft": self._draft_digest(name), "inputs": self._inputs(wanted.launcher), "is_qxs": is_qxs}
        write_atomic(file, json.dumps(state | {"outcome": asdict(outcome)}))
        return outcome

    def _covering(self, launcher: LaunchingFunction | None) -> str | None:
        """The kernel whose contract calls it already, under whatever name."""
        for name, path, call in self._calls:
            if launcher and path == launcher.path and is_called_by(launcher.function, call):
                return name
        return None

    def _draft_digest(self, name: str) -> str:
        return digest(
            json.dumps([self._workspace.read(path) for path in (draft_path(name), f"kernels/{name}/reference.py")])
        )

    def _inputs(self, launcher: LaunchingFunction) -> str:
        texts = self._repository.of(launcher.path).texts
        return digest(json.dumps([texts, self._request.device, self._asks_model]))


def _wanted(repository: RepositoryBuild) -> Iterator[Wanted]:
    """A manifest's operations, one for each function where it has several; without a manifest, each entry point."""
    finder, operations = Finder(repository.workspace, repository.files), read_operations(repository.workspace)
    for name, operation in operations.items():
        try:
            yield Wanted(_identifier(name), operation, finder.find(name, operation, None, None))
        except SeveralFunctions as several:
            parts = [(own, each) for own, each in _named(several.launchers) if own not in operations.keys() - {name}]
            yield from [Wanted(own, operation, each, name) for own, each in parts] or [Wanted(name, operation, None)]
    if not operations:
        yield from (Wanted(name, None, launcher) for name, launcher in _named(finder.entry_points()))


def _named(launchers: list[LaunchingFunction]) -> Iterator[tuple[str, LaunchingFunction]]:
    """A name that several functions would get takes that of the file, or of its folder, in front."""
    short, taken = Counter(kernel_name_for(each.function) for each in launchers), Counter[str]()
    for launcher in launchers:
        name = kernel_name_for(launcher.function)
        if short[name] > 1:
            folder, file = posixpath.split(launcher.path)
            place = posixpath.basename(folder) if file.startswith(("main.", "kernel")) else file.partition(".")[0]
            name = "_".join(dict.fromkeys([*name_words(place), *name.split("_")]))
        taken[name := _identifier(name)] += 1
        yield name + f"_{taken[name]}" * (taken[name] > 1), launcher


def _identifier(name: str) -> str:
    kept = "".join(each if each.isascii() and each.isalnum() else "_" for each in name)[:60]
    return kept if kept[:1].isalpha() else f"k{kept}"


def _contracts_calls(workspace: Workspace) -> Iterator[tuple[str, str, str]]:
    """Each contract's name, with a source and the call that it makes there."""
    for name in workspace.kernel_names():
        with contextlib.suppress(BadInput):
            kernel = workspace.kernel(name)
            yield from [(name, kernel.source_path(each), call_of(kernel, each)) for each in kernel.contract.variants]
