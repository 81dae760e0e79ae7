# SPDX-License-Identifier: MIT
"""SIGKILLs real `qx run --beam --commit` runs at random moments, and checks that nothing is lost or doubled.

    python benchmarks/kills.py [--count 50] [--seed 0]

Each kill waits for a cue and then for a random time. The cue is a recording's start, where a kill has most to break;
a worker's or compiler's start; or the run's own. Half of the kills hit qx alone, half its process group.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.git.repo import Git
from qx.record.backlog import reader
from qx.record.documents import notebook, pages
from qx.record.documents.markdown import Page
from qx.record.landing.journal import Journal
from qx.record.policy.check import check_commits
from qx.record.recorder import open_recorder
from qx.record.store import Store, record_path

PLANTED = Path(__file__).parent.parent / "tests" / "workspaces" / "planted"
SOURCE = "kernels/scale/variants/plain.cpp"
CUES = {"recording": (6, 0.25), "child": (2, 3.0), "start": (2, 3.0)}
"""Each cue's weight, and the most seconds from it to the kill. A recording takes about its 0.25."""
GRACE_S = 3.0


def git(root, *arguments):
    return subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True).stdout.decode()


def start_users_work(root):
    """Staged, unstaged and untracked work, in files that qx edits too."""
    for state in ("staged", "unstaged"):
        for path in (notebook.PATH, reader.PATH, "notes.txt"):
            title, rest = (root / path).read_text().split("\n", 1)
            (root / path).write_text(f"{title}\nMy {state} line.\n{rest}")
            if state == "staged":
                git(root, "add", path)
    (root / "kernels/scale/untracked.txt").write_text("mine\n")


def users_work(root):
    """All that differs from HEAD in the index and the working tree, but for the notebook's generated index."""

    def changed_lines(*options):
        lines = git(root, "diff", "--unified=0", *options).splitlines()
        return [line for line in lines if line[0] in "+-" and not line.startswith(("+| 2", "-| 2"))]

    return {
        "status": git(root, "status", "--porcelain", "--untracked-files=all"),
        "staged": changed_lines("--cached"),
        "unstaged": changed_lines(),
        "untracked": (root / "kernels/scale/untracked.txt").read_text(),
        "branches": git(root, "branch", "--list"),
        "stashes": git(root, "stash", "list"),
    }


def entries(text):
    return [(entry.experiment, entry.verdict) for entry in notebook.qx_entries(Page(text, notebook.PATH))]


def landed_without_commit(root):
    """This must be empty at every moment, not only after a restart."""
    committed = git(root, "ls-tree", "-r", "--name-only", "HEAD")
    verdicts = [(record.id, record.verdict) for record in Store(root).experiments()]
    verdicts += entries((root / notebook.PATH).read_text())
    return sorted({name for name, verdict in verdicts if verdict == "LANDED" and f"/{name}.json" not in committed})


def ledger_problems(root, finished):
    """Once recovered, each of the `finished` ids stands once in the records, each notebook, and the commits."""
    store = Store(root)
    expected = [(record.id, record.verdict) for record in store.experiments()]
    problems = [f"lost {name}" for name in finished - dict(expected).keys()] + store.damaged
    notebooks = {"the working tree": (root / notebook.PATH).read_text()}
    notebooks |= {place or "the index": git(root, "show", f"{place}:{notebook.PATH}") for place in ("HEAD", "")}
    problems += [f"the notebook in {place} differs" for place, text in notebooks.items() if entries(text) != expected]
    for record in store.experiments():
        commits = git(root, "log", "--format=%H", "--", record_path(record)).split()
        if len(commits) != 1:
            problems.append(f"{record.id} is in {len(commits)} commits")
        elif record.verdict == "LANDED":
            missing = [
                path for path, text in record.patch.after.items() if git(root, "show", f"{commits[0]}:{path}") != text
            ]
            problems += [f"{record.id} is LANDED, but its commit lacks {path}" for path in missing]
    steps = Counter((record.family, record.step) for record in store.experiments() if record.patch.files)
    return problems + [f"{step} was done {count} times" for step, count in steps.items() if count > 1 and step[1]]


def make_workspace(root, cache):
    """One real win, and many written patches that are judged at once, so that a run records often."""
    shutil.copytree(PLANTED, root)
    workspace = Workspace.find(root)
    contents = {path: pages.starter(path, "Planted") for path in pages.PATHS} | {"notes.txt": "Notes\n"}
    edits = {"win": {SOURCE: workspace.read(SOURCE).replace("kRepeats = 16", "kRepeats = 1")}}
    reference = "kernels/scale/reference.py"
    edits |= {f"forbidden{n}": {reference: f"{workspace.read(reference)}CHEAT = {n}\n"} for n in range(15)}
    contents |= {f"perf/patches/{name}.diff": workspace.patch_to(files).diff() for name, files in edits.items()}
    names = list(edits)
    families = [names[1:3], [names[0]], names[3:7], names[7:11], names[11:]]
    beam = "".join(
        f"\n### {number}. scale: idea {number}\n- Parent result: none\n- Hypothesis: guess {number}\n"
        "- Evidence so far: none\n- Next action: try the patches\n- Kill criteria: no step is left\n- Kernel: scale\n"
        f"- Steps: {'; '.join(f'patch perf/patches/{name}.diff' for name in steps)}\n"
        for number, steps in enumerate(families, 1)
    )
    contents[reader.PATH] = f"# Planted Optimization Backlog\n\n## Beam\n{beam}\n## Parked (not on the beam)\n"
    for path, text in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    git(root, "init", "-q", "-b", "main")
    git(root, "config", "user.name", "qx benchmark")
    git(root, "config", "user.email", "benchmark@example.invalid")
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", "chore: set up the workspace")
    (root / "build").mkdir()
    (root / "build" / "qx").symlink_to(cache)
    start_users_work(root)


class Campaign:
    """One workspace, killed and resumed until its beam is empty."""

    def __init__(self, root, cache):
        make_workspace(root, cache)
        self.root, self.journal = root, Journal(root, Git.at(root))
        self.users_work = users_work(root)
        self.finished = set()
        self.problems = []
        self.log = root.with_suffix(".log")

    @contextmanager
    def running(self):
        command = [sys.executable, "-m", "qx", "-C", self.root, "run", "--beam", "--commit", "--no-model"]
        with self.log.open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            yield process
        finally:
            process.kill()  # in a session of its own, it would outlast Ctrl-C on the benchmark

    def kill_a_run(self, random_source):
        """Where the kill fell, or None if the run ended first."""
        with self.running() as process:
            return self._kill(process, random_source)

    def finish(self):
        with self.running() as process:
            self.check_ending(process.wait())

    def _kill(self, process, random_source):
        children = set()
        [cue] = random_source.choices(list(CUES), [weight for weight, _ in CUES.values()])
        # The journal that the last kill left shows first. Waiting it out aims at a new recording, not at a recovery.
        if cue == "recording" and random_source.random() < 0.7:
            _wait(process, lambda: not self.journal.path.exists())
        cues = {"recording": self.journal.path.exists, "child": lambda: _has_worker(process), "start": lambda: True}
        _wait(process, cues[cue])
        due = time.monotonic() + random_source.uniform(0, CUES[cue][1])
        _wait(process, lambda: time.monotonic() >= due)
        if process.poll() is not None:
            self.check_ending(process.returncode)
            return None
        # Stopped, it starts no child between this list and its death.
        process.send_signal(signal.SIGSTOP)
        with suppress(psutil.Error):
            children = set(psutil.Process(process.pid).children(recursive=True))
        random_source.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.wait()
        self.check_survivors(children)
        self.problems += [f"{name} is LANDED without its commit" for name in landed_without_commit(self.root)]
        self.finished |= {record.id for record in Store(self.root).experiments()}
        transaction = self.journal.load()
        if transaction and transaction.experiment:
            self.finished.add(transaction.experiment.id)
        return "recording" if transaction else "with_children" if children else "elsewhere"

    def check_survivors(self, children):
        deadline = time.monotonic() + GRACE_S
        while (alive := [child for child in children if _is_alive(child)]) and time.monotonic() < deadline:
            time.sleep(0.02)
        for child in alive:
            with suppress(psutil.Error):
                self.problems.append(f"{child.name()} outlived qx by {GRACE_S} s")
                child.kill()

    def check_ending(self, status):
        if status:
            raise RuntimeError(f"qx run ended with status {status} after a kill:\n{self.log.read_text()[-2000:]}")

    def audit(self):
        """Returns the records, after one last restart of the recorder."""
        workspace = Workspace.find(self.root)
        with open_recorder(workspace, Progress(), apply=True, commit=True):
            pass
        self.problems += ledger_problems(self.root, self.finished)
        now = users_work(self.root)
        self.problems += [f"the user's {key} changed: {now[key]}" for key in now if now[key] != self.users_work[key]]
        first = git(self.root, "rev-list", "--max-parents=0", "HEAD").strip()
        self.problems += [found.message for found in check_commits(workspace, f"{first}..HEAD").violations]
        return Store(self.root).experiments()


def _wait(process, condition):
    while process.poll() is None and not condition():
        time.sleep(0.01)


def _has_worker(process):
    """Any child but git: a compiler, a worker, or the sandbox around one."""
    with suppress(psutil.Error):
        return any(child.name() != "git" for child in psutil.Process(process.pid).children())
    return False


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kills(count=50, seed=0, cache=None):
    """`cache` is a build cache to start from; by default a cold one."""
    random_source, started = random.Random(seed), time.monotonic()
    moments, verdicts, problems, workspaces = Counter(), Counter(), [], 0
    with tempfile.TemporaryDirectory(prefix="qx-kills-") as folder:
        cache = cache or Path(folder) / "cache"
        cache.mkdir(parents=True, exist_ok=True)
        while moments.total() < count:
            workspaces += 1
            campaign = Campaign(Path(folder) / f"workspace{workspaces}", cache)
            while moments.total() < count and (moment := campaign.kill_a_run(random_source)):
                moments[moment] += 1
            if moments.total() == count:
                campaign.finish()
            verdicts.update(record.verdict for record in campaign.audit())
            problems += campaign.problems
    return {
        "kills": moments.total(),
        "moments": dict(moments),
        "workspaces": workspaces,
        "verdicts": dict(verdicts),
        "problems": problems,
        "ok": not problems,
        "seconds": round(time.monotonic() - started, 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), help="a build cache to reuse")
    options = parser.parse_args()
    result = kills(options.count, options.seed, options.cache)
    print(json.dumps(result, indent=2))
    sys.exit(not result["ok"])
