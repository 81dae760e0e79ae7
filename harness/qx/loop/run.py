# SPDX-License-Identifier: MIT
"""One call of `qx run` or `qx advise`: what it opens, in which order, and how it ended."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from qx.base.errors import BadInput, NeedsPerson, OutOfTime, QxError
from qx.base.progress import Progress
from qx.beam import budget
from qx.beam.escalation import advice_move
from qx.beam.state import BeamInputs, Focus, Stop
from qx.beam.status import profile_move
from qx.contract.experiment import Decision, Experiment
from qx.contract.workspace import Workspace
from qx.device.session import open_session
from qx.fleet.connection import connected
from qx.judge.judge import Judge
from qx.loop.briefings import pressing_kernels
from qx.loop.posts import Fleet, OneDevice
from qx.loop.session import Session, Terms, Watcher
from qx.loop.thinking import Spending
from qx.propose.models.advisor import MOST_KERNELS
from qx.propose.models.clients import HOW_TO_ADD_A_MODEL, Client, connect
from qx.record.recorder import open_recorder
from qx.record.store import Store


@dataclass(frozen=True)
class RunOptions:
    started: float
    """Of the process, on the clock of time.monotonic."""
    budget_s: float = float("inf")
    max_usd: float | None = None
    new_run: bool = False
    commit: bool = False
    push: bool = False
    review: bool = False
    no_model: bool = False
    family: str | None = None
    kernel: str | None = None
    device: str | None = None
    ray: str | None = None
    """A cluster's address, or `local`."""


@dataclass
class RunResult:
    stop: Stop = field(default_factory=lambda: Stop("interrupted", "Stopped on request. Run qx again to go on."))
    experiments: list[Experiment] = field(default_factory=list)
    """Those of this call."""
    device: str | None = None
    spending: Spending | None = None
    error: QxError | None = None


def work_beam(workspace: Workspace, options: RunOptions, watcher: Watcher) -> RunResult:
    """Raises BadInput for what is wrong at the start. Every later end is told in the outcome."""
    inputs = BeamInputs.read(workspace)
    client = connect(workspace.settings.models, options.no_model, workspace.root)
    return _run(Session.work, inputs, client, options, watcher)


def ask_advisor(workspace: Workspace, options: RunOptions, watcher: Watcher) -> RunResult:
    inputs = BeamInputs.read(workspace)
    if not inputs.kernels:
        raise BadInput("there is no kernel to advise on. Start a contract with `qx kernel add`.")
    client = connect(workspace.settings.models, root=workspace.root)
    if client is None:
        raise NeedsPerson(f"the advisor is a model, and there is none. {HOW_TO_ADD_A_MODEL}")
    return _run(_advise, inputs, client, options, watcher)


def _advise(session: Session) -> Stop:
    beam = session.look()
    for kernel in pressing_kernels(beam)[:MOST_KERNELS]:
        if beam.history.current_profile(kernel.name) is None:
            session.take(profile_move(kernel.name, "The advisor needs to know what holds it back."), beam)
    asked = Decision(rule="escalation", outcome="advisor", reason="A person asked, with `qx advise`.")
    record = session.take(advice_move(beam).because(asked), session.look())
    return Stop(record.reason, record.explanation)


def _run(
    work: Callable[[Session], Stop], inputs: BeamInputs, client: Client | None, options: RunOptions, watcher: Watcher
) -> RunResult:
    workspace, progress, outcome = inputs.workspace, watcher.progress, RunResult()
    terms = Terms(
        options.started + options.budget_s,
        options.budget_s,
        Focus.of(inputs, options.family, options.kernel),
        options.review,
    )
    max_usd = workspace.settings.models.max_usd if options.max_usd is None else options.max_usd
    progress.note(_money_cap(client, max_usd, Store(workspace.root), options))
    try:
        with open_recorder(
            workspace,
            progress,
            apply=not options.review,
            commit=options.commit,
            push=options.push,
            new_run=options.new_run,
        ) as recorder:
            outcome.experiments, outcome.spending = recorder.recorded, Spending(recorder, max_usd, options.new_run)
            progress.deadline = terms.ends - budget.report_seconds(0)
            with _open_fleet(workspace, options, progress) as fleet:
                outcome.device = _introduce(fleet, workspace, progress)
                outcome.stop = work(Session(inputs, terms, fleet, recorder, outcome.spending, client, watcher))
            progress.deadline = float("inf")
            recorder.stop(outcome.stop.reason)
    except KeyboardInterrupt:
        outcome.stop = RunResult().stop
    except OutOfTime:
        outcome.stop = Stop("budget", "The budget ended before the device was ready. Give a longer one.")
    except OSError as error:
        outcome.error = NeedsPerson(f"{error}. Mend that, then run qx again: finished experiments are kept.")
        outcome.stop = Stop("needs_person", str(outcome.error))
    except QxError as error:
        if isinstance(error, BadInput) and not outcome.experiments:
            raise
        outcome.error = error
        outcome.stop = Stop("needs_person" if isinstance(error, NeedsPerson) else "bad_input", str(error))
    return outcome


@contextmanager
def _open_fleet(workspace: Workspace, options: RunOptions, progress: Progress) -> Iterator[Fleet]:
    if options.ray is None:
        with open_session(workspace, options.device, progress, need_target=True) as session:
            yield OneDevice(Judge(session))
    else:
        with connected(options.ray, progress):
            from qx.fleet.cluster import open_fleet

            with open_fleet(workspace, options.device, progress) as fleet:
                yield fleet


def _introduce(fleet: Fleet, workspace: Workspace, progress: Progress) -> str:
    counts = Counter(post.device.name for post in fleet.posts)
    for name, device in {post.device.name: post.device for post in fleet.posts}.items():
        several = f", {counts[name]} of them" if counts[name] > 1 else ""
        lands = "" if workspace.settings.is_target(device) else ". It is no target, so wins stay CANDIDATE"
        progress.note(f"Device: {name} ({device.device_class}){several}{lands}.")
    return ", ".join(counts)


def _money_cap(client: Client | None, max_usd: float, store: Store, options: RunOptions) -> str:
    if client is None:
        hint = "" if options.no_model else f" {HOW_TO_ADD_A_MODEL}"
        return f"No model, so no money is spent, and steps that need one are DEFERRED.{hint}"
    spent = 0 if options.new_run else store.spent_usd()
    earlier = f", of which ${spent:,.2f} is spent (--new-run counts afresh)" if spent else ""
    return f"Money cap: ${max_usd:,.2f}{earlier}. Model: {client.description}."
