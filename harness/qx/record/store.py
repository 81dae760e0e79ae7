# SPDX-License-Identifier: MIT
"""The records under perf/results/. Reading takes no lock, since a record appears whole or not at all."""

import gc
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from qx.base.errors import BadInput, unknown
from qx.base.files import read_source, read_text, without_bom, write_atomic
from qx.base.limits import RECORD_BYTES, SOURCE_BYTES
from qx.contract.devices.device import Device
from qx.contract.devices.device_models import ran_on
from qx.contract.records.experiment import APPLIED, Decision, Experiment
from qx.contract.records.patch import FileChange, Patch
from qx.contract.records.run import Run
from qx.cpp.suffixes import C_SUFFIX, CPP_SUFFIXES
from qx.record.privacy.private_files import with_private_patch
from qx.record.whole import whole_patch

RESULTS = "perf/results"
RUN_FILE = "qx-run.json"
PATCH_APPLIED = Decision(rule="landing", outcome="applied", reason="its patch was applied on request")

_USUAL_HEAD_BYTES = 12_000
_MANY_OBJECTS = 50_000
_SAMPLES = re.compile(r'"samples_us":\[[^"}]*\]')

RecordT = TypeVar("RecordT", Experiment, Run)


def run_folder(run_id: str) -> str:
    return f"{RESULTS}/{run_id[: len('YYYY-MM-DD')]}/{run_id}"


def run_path(run: Run) -> str:
    return f"{run_folder(run.id)}/{RUN_FILE}"


def record_path(experiment: Experiment) -> str:
    """Relative to the workspace."""
    return f"{run_folder(experiment.run)}/experiments/{experiment.id}.json"


def was_applied(experiment: Experiment) -> bool:
    """Whether qx wrote its patch to the working tree: a win, a revert, or an unrouted variant."""
    return experiment.verdict in APPLIED or experiment.outcome_of(PATCH_APPLIED.rule) == PATCH_APPLIED.outcome


def serialized(record: Experiment | Run) -> str:
    return f"{record.model_dump_json()}\n"


def parse_record(model: type[RecordT], text: str, path: str) -> RecordT:
    try:
        record = model.model_validate_json(without_bom(text))
    except ValidationError as error:
        problems = error.errors(include_url=False)
        if schemas := [problem["input"] for problem in problems if problem["loc"] == ("schema",)]:
            raise BadInput(f"{path}: has schema {schemas[0]!r:.20}, and this qx reads up to 2. Upgrade qx.") from error
        cause = ": ".join(filter(None, [".".join(map(str, problems[0]["loc"])), problems[0]["msg"]]))
        raise BadInput(f"{path}: damaged ({cause}). Restore it from git, or delete it.") from error
    times = [record.finished, record.started] if isinstance(record, Run) else [record.finished]
    if not {"id", "finished"} <= record.model_fields_set or not all(time.tzinfo for time in times):
        raise BadInput(f"{path}: damaged (it lacks its id, time or time zone). Restore it from git, or delete it.")
    return record


def _oldest_first(experiments: Iterable[Experiment]) -> list[Experiment]:
    by_id = {experiment.id: experiment for experiment in experiments}
    return sorted(by_id.values(), key=lambda experiment: (experiment.finished, experiment.id))


def _head(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123 (as in _Files.load)
        text = file.read(_USUAL_HEAD_BYTES)
        if -1 < (verdict := text.rfind(b'"verdict":')) < (timings := text.find(b'"timings":', max(verdict, 0))):
            return text[:timings]
        text += file.read(RECORD_BYTES) if len(text) == _USUAL_HEAD_BYTES else b""
        return text if text.rstrip().endswith(b"}") else None
    return None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Records hold no cycles, and the garbage collector would walk all that are loaded again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Freezing also keeps whatever garbage there is, so only a large first load is worth it.
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.freeze()
        if was_on:
            gc.enable()


class _Files(Generic[RecordT]):
    """The records of one kind. A file is read again only when it has changed."""

    def __init__(self, root: Path, model: type[RecordT], samples: bool = True) -> None:
        self._root, self._samples = root, samples
        self._model: type[RecordT] = model
        self._read: dict[str, tuple[tuple[int, int, int], RecordT | str]] = {}
        self._lock = threading.Lock()

    def load(self, paths: Iterable[str]) -> dict[str, RecordT | str]:
        """By path: the record, or what is wrong with it."""
        loaded: dict[str, RecordT | str] = {}
        with self._lock, _collector_paused():
            for path in paths:
                try:
                    stat = os.stat(f"{self._root}/{path}")  # noqa: PTH116 (a Path for each costs more than the call)
                except FileNotFoundError:
                    continue
                stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
                if path not in self._read or self._read[path][0] != stamp:
                    self._read[path] = stamp, self._parse(path)
                loaded[path] = self._read[path][1]
        return loaded

    def _parse(self, path: str) -> RecordT | str:
        try:
            text = read_text(self._root / path, RECORD_BYTES)
            record = parse_record(self._model, text if self._samples else _SAMPLES.sub('"samples_us":[]', text), path)
            return with_private_patch(self._root, record) if isinstance(record, Experiment) else record
        except BadInput as error:
            return str(error).removeprefix(f"{self._root}/")


class Store:
    def __init__(self, root: Path, *, samples: bool = True) -> None:
        """The raw samples are most of a record. A reader that neither shows nor stores them does without."""
        self.root = root
        self._experiments = _Files(root, Experiment, samples)
        self._runs = _Files(root, Run)
        self._listed: list[Experiment] | None = None

    def experiments(self) -> list[Experiment]:
        """Oldest first. A record that was copied counts once."""
        return self.read(self._experiment_paths())[0] if self._listed is None else list(self._listed)

    @contextmanager
    def listed_once(self) -> Iterator[None]:
        """Inside, `experiments` gives those that were there at the start and those that `write` has added."""
        self._listed = self.experiments()
        try:
            yield
        finally:
            self._listed = None

    def write(self, experiment: Experiment) -> None:
        """Only for the holder of the workspace's lock."""
        write_atomic(self.path_of(experiment), serialized(experiment))
        if self._listed is not None:
            self._listed = _oldest_first([*self._listed, *self.read([record_path(experiment)])[0]])

    def read(self, paths: Iterable[str]) -> tuple[list[Experiment], list[str]]:
        """Those experiments, oldest first, and what is wrong with each that cannot be read."""
        loaded = self._experiments.load(paths).values()
        problems = sorted(record for record in loaded if isinstance(record, str))
        return _oldest_first(record for record in loaded if not isinstance(record, str)), problems

    def skim(self) -> Iterator[tuple[str, bytes | None]]:
        """Each experiment's path, and its JSON unparsed, as far as the timings. None where it is plainly damaged."""
        return ((path, _head(f"{self.root}/{path}")) for path in self._experiment_paths())

    def runs(self) -> list[Run]:
        """Oldest first."""
        runs = [record for record in self._load_runs().values() if not isinstance(record, str)]
        return sorted(runs, key=lambda run: run.started)

    @property
    def damaged(self) -> list[str]:
        """For each file that was skipped: its path, the cause and the next step."""
        loaded = [*self._experiments.load(self._experiment_paths()).values(), *self._load_runs().values()]
        return sorted(record for record in loaded if isinstance(record, str))

    def get(self, experiment_id: str) -> Experiment:
        wanted = experiment_id.strip().lower()
        names = {path: path.rpartition("/")[2].removesuffix(".json") for path in self._experiment_paths()}
        named = [path for path, name in names.items() if name.lower() == wanted]
        # A file that was renamed still holds its id.
        quoted = f'"{wanted}"'.encode(errors="replace")
        found, problems = self.read(named or [path for path, text in self.skim() if text and quoted in text])
        if record := next((each for each in found if each.id.lower() == wanted), None):
            return record
        raise BadInput(problems[0]) if named and problems else unknown("experiment", experiment_id, names.values())

    def path_of(self, experiment: Experiment) -> Path:
        return self.root / record_path(experiment)

    def patch_to_first(self, kernel_name: str, device: Device) -> Patch:
        """From today's files to those before qx's first change. Other devices' routes stay as they are."""
        first: dict[str, str | None] = {}
        experiments = self.experiments()
        used = {path for record in experiments if record.kernel == kernel_name for path in record.incumbent}
        for experiment in filter(was_applied, experiments):
            for change in experiment.patch.files:
                foreign_route = "/routes/" in change.path and not ran_on(experiment, device)
                is_own = experiment.kernel == kernel_name or change.path in used
                if is_own and not foreign_route and change.path not in first:
                    alone = experiment.replace(patch=Patch(files=[change]))
                    first[change.path] = whole_patch(self.root, alone, experiments).files[0].before
        today = {path: read_source(self.root / path, SOURCE_BYTES) for path in first if (self.root / path).is_file()}
        changes = [FileChange(path=path, before=today.get(path), after=text) for path, text in first.items()]
        return Patch(files=[change for change in changes if change.before != change.after])

    def text(self, path: str, limit_bytes: int = SOURCE_BYTES) -> str | None:
        """A file of the working tree, or None where there is none."""
        read = read_source if path.endswith((*CPP_SUFFIXES, C_SUFFIX)) else read_text
        return read(self.root / path, limit_bytes) if (self.root / path).is_file() else None

    def _run_folders(self) -> list[str]:
        return [f"{RESULTS}/{run.parent.name}/{run.name}" for run in self.root.glob(f"{RESULTS}/*/*/") if run.is_dir()]

    def _experiment_paths(self) -> list[str]:
        folders = [f"{run}/experiments" for run in self._run_folders() if (self.root / run / "experiments").is_dir()]
        return [
            f"{folder}/{entry.name}"
            for folder in folders
            for entry in os.scandir(self.root / folder)
            if entry.name.endswith(".json")
        ]

    def _load_runs(self) -> dict[str, Run | str]:
        return self._runs.load(f"{folder}/{RUN_FILE}" for folder in self._run_folders())
