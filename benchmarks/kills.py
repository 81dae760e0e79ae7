# SPDX-License-Identifier: MIT
"""Kills and hangs up on real `qx run --beam --commit` runs at random moments: nothing may be lost or doubled.

    python benchmarks/kills.py [--count 100] [--seed 0] [--cache DIR]

Each blow waits for a cue and then for a random time. The cue is a recording's start, where it has most to break; a
worker's or compiler's start; or the run's own. It is a SIGKILL of qx, a SIGKILL of its process group, or the closing of
its terminal. Each run is a fork of this process, which saves the time of importing torch again.
"""

import argparse
import importlib
import json
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

from qx.base.errors import QxError
from qx.base.progress import Progress
from qx.cli.main import main
from qx.contract.records.experiment import now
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
CUES = {"recording": (7, 0.8), "child": (2, 2.0), "start": (1, 1.5)}
"""Each cue's weight, and the most seconds from it to the blow. Recordings follow one another closely."""
BLOWS = ("kill", "kill of the group", "hang-up")
GRACE_S = 5.0
CLOSING_S = 60.0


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
                each.path
                for each in record.patch.files
                if not each.leaves(git(root, "show", f"{commits[0]}:{each.path}"))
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
    edits |= {f"forbidden{n}": {reference: f"{workspace.read(reference)}CHEAT = {n}\n"} for n in range(36)}
    contents |= {f"perf/patches/{name}.diff": workspace.patch_to(files).diff() for name, files in edits.items()}
    names = list(edits)
    families = [names[:1], *(names[start::4] for start in range(1, 5))]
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


class TerminalRun:
    """One `qx run` on a terminal of its own."""

    def __init__(self, root):
        self.started, self.output, self.status = now(), b"", None
        self.pid, self._terminal = pty.fork()
        if not self.pid:
            self._be_qx(["qx", "-C", str(root), "run", "--beam", "--commit", "--no-model"])
        os.set_blocking(self._terminal, False)

    def wait(self, until=lambda: False, seconds=900):
        """Returns whether it still runs."""
        deadline = time.monotonic() + seconds
        while self.status is None and not until() and time.monotonic() < deadline:
            time.sleep(0.005)
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.status = os.waitstatus_to_exitcode(status) if pid else None
            with suppress(OSError):
                self.output = (self.output + os.read(self._terminal, 1 << 16))[-3000:]
        return self.status is None

    def children(self):
        with suppress(psutil.Error):
            return psutil.Process(self.pid).children(recursive=True)
        return []

    def has_worker(self):
        """Any child but git's: a compiler, a worker, or the sandbox around one."""
        with suppress(psutil.Error):
            return any(child.name() not in ("git", "sh") for child in self.children())
        return False

    def hang_up(self):
        with suppress(OSError):
            os.close(self._terminal)
        self._terminal = -1

    def close(self):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            self.wait()
        self.hang_up()

    @staticmethod
    def _be_qx(arguments):
        sys.argv, status = arguments, 0
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
        except BaseException:
            status = 1
            traceback.print_exc()
        finally:
            os._exit(status)


class Campaign:
    """One workspace, killed and resumed until its beam is empty."""

    def __init__(self, root, cache):
        make_workspace(root, cache)
        self.root, self.journal = root, Journal(root, Git.at(root))
        self.users_work = users_work(root)
        self.finished = set()
        self.problems = []

    def strike_a_run(self, random_source):
        """The blow and where it fell, or None if the run ended first."""
        with closing(TerminalRun(self.root)) as run:
            [cue] = random_source.choices(list(CUES), [weight for weight, _ in CUES.values()])
            # The last kill's journal shows first. Waiting it out aims at a new recording, not at a recovery.
            if cue == "recording" and random_source.random() < 0.6:
                run.wait(lambda: not self.journal.path.exists())
            run.wait({"recording": self.journal.path.exists, "child": run.has_worker, "start": lambda: True}[cue])
            if not run.wait(seconds=random_source.uniform(0, CUES[cue][1])):
                self.check_ending(run)
                return None
            blow = random_source.choice(BLOWS)
            return blow, self._strike(run, blow)

    def finish(self):
        with closing(TerminalRun(self.root)) as run:
            run.wait()
            self.check_ending(run)

    def _strike(self, run, blow):
        if blow != "hang-up":
            os.kill(run.pid, signal.SIGSTOP)  # so that it starts no child between the list and its death
        children, moment = run.children(), self._note_what_is_finished()
        if blow == "hang-up":
            run.hang_up()
        else:
            (os.kill if blow == "kill" else os.killpg)(run.pid, signal.SIGKILL)
        if run.wait(seconds=CLOSING_S):
            self.problems.append(f"qx outlived a {blow} by {CLOSING_S} s")
            run.close()
        self.problems += [f"{name} is LANDED without its commit" for name in landed_without_commit(self.root)]
        self.check_survivors(children)
        self._note_what_is_finished()
        if (staged := users_work(self.root)["staged"]) != self.users_work["staged"]:
            self.problems.append(f"after a {blow}, a commit by hand would change more than the user staged: {staged}")
        if blow == "hang-up":
            unclosed = (
                each for each in Store(self.root).runs() if each.started >= run.started and not each.stop_reason
            )
            self.problems += [f"a hang-up left the run {each.id} without a stop reason" for each in unclosed]
        return moment or ("with a child at work" if children else "elsewhere")

    def _note_what_is_finished(self):
        """Returns what is being recorded, if anything."""
        self.finished |= {record.id for record in Store(self.root).experiments()}
        with suppress(QxError):  # the journal of a live qx may vanish while it is read
            if (transaction := self.journal.load()) and transaction.experiment:
                self.finished.add(transaction.experiment.id)
                return "recording a win" if transaction.experiment.verdict == "KEPT" else "recording"
        return None

    def check_survivors(self, children):
        deadline = time.monotonic() + GRACE_S
        while (alive := [child for child in children if _is_alive(child)]) and time.monotonic() < deadline:
            time.sleep(0.02)
        for child in alive:
            with suppress(psutil.Error):
                self.problems.append(f"{child.name()} outlived qx by {GRACE_S} s")
                child.kill()

    def check_ending(self, run):
        if run.status != 0:
            raise RuntimeError(f"qx run ended with status {run.status}:\n{run.output.decode(errors='replace')}")

    def audit(self):
        """Returns the records, after one last restart of the recorder."""
        workspace = Workspace.find(self.root)
        with open_recorder(workspace, Progress(), apply=True, commit=True):
            pass
        self.problems += ledger_problems(self.root, self.finished)
        work = users_work(self.root)
        self.problems += [f"the user's {key} changed: {work[key]}" for key in work if work[key] != self.users_work[key]]
        first = git(self.root, "rev-list", "--max-parents=0", "HEAD").strip()
        self.problems += [found.message for found in check_commits(workspace, f"{first}..HEAD").violations]
        return Store(self.root).experiments()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kills(count=100, seed=0, cache=None):
    """`cache` is a build cache to start from; by default a cold one."""
    random_source, started = random.Random(seed), time.monotonic()
    blows, moments, verdicts, problems, workspaces = Counter(), Counter(), Counter(), [], 0
    for heavy in ("torch", "git", "qx.loop.run", "qx.judge.judge", "qx.cli.views.summary"):
        importlib.import_module(heavy)
    with tempfile.TemporaryDirectory(prefix="qx-kills-") as folder:
        cache = cache or Path(folder) / "cache"
        cache.mkdir(parents=True, exist_ok=True)
        while moments.total() < count:
            workspaces += 1
            campaign = Campaign(Path(folder) / f"workspace{workspaces}", cache)
            while moments.total() < count and (struck := campaign.strike_a_run(random_source)):
                blows[struck[0]] += 1
                moments[struck[1]] += 1
            if moments.total() == count:
                campaign.finish()
            verdicts.update(record.verdict for record in campaign.audit())
            problems += campaign.problems
            print(f"{moments.total()} of {count}, with problems: {problems}", file=sys.stderr, flush=True)
    return {
        "kills": moments.total(),
        "blows": dict(blows),
        "moments": dict(moments),
        "workspaces": workspaces,
        "verdicts": dict(verdicts),
        "problems": problems,
        "ok": not problems,
        "seconds": round(time.monotonic() - started, 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), help="a build cache to reuse")
    options = parser.parse_args()
    result = kills(options.count, options.seed, options.cache)
    print(json.dumps(result, indent=2))
    sys.exit(not result["ok"])
