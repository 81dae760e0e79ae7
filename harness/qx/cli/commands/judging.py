# SPDX-License-Identifier: MIT
"""The commands that put one thing before the judge: `try`, `gate`, `profile` and `calibrate`."""

import enum
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qx.base.errors import BadInput, NeedsPerson
from qx.cli.help import examples, experiment_ids, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, command_line, console, plain_progress, print_json, say

if TYPE_CHECKING:
    from qx.contract.devices.device import Device
    from qx.contract.records.experiment import Experiment
    from qx.contract.records.patch import Patch
    from qx.contract.workspace import Kernel, Workspace

app = typer.Typer()

KernelName = Annotated[
    str, typer.Argument(metavar="KERNEL", autocompletion=kernel_names, help="A folder under kernels/.")
]
SourceOption = Annotated[Path | None, typer.Option("--source", metavar="FILE", help="A SYCL source for all shapes.")]
PatchOption = Annotated[Path | None, typer.Option("--patch", metavar="FILE", help="A unified diff of the workspace.")]
SeedOption = Annotated[int | None, typer.Option("--seed", help="Replay the cases and data of a record with this seed.")]


class Goal(enum.StrEnum):
    faster = "faster"
    simpler = "simpler"
    fixes = "fixes"
    new = "new"


class _CandidateFile:
    """A candidate's file, read before any device is opened, so that bad input is refused at once."""

    def __init__(self, kernel: "Kernel", source: Path | None, patch: Path | None) -> None:
        from qx.base.files import read_source
        from qx.base.limits import PATCH_BYTES, SOURCE_BYTES
        from qx.contract.records.patch import Patch
        from qx.propose.patches.candidates import from_diff

        if source and patch:
            raise BadInput("--source and --patch each name a whole candidate. Give one of them.")
        self._kernel, self._source = kernel, source
        self._text = read_source(source, SOURCE_BYTES) if source else ""
        self._patch = from_diff(kernel.workspace, read_source(patch, PATCH_BYTES), str(patch)) if patch else Patch()

    def patch_for(self, device: "Device") -> "Patch":
        from qx.propose.patches.candidates import from_source

        return from_source(self._kernel, device, self._source.stem, self._text) if self._source else self._patch


def _show(experiment: "Experiment", as_json: bool) -> None:
    from qx.cli.views.experiment import show_experiment

    show_experiment(console(as_json), experiment, diff=False, provenance=False)
    if as_json:
        print_json(experiment.model_dump(mode="json"))


@app.command(
    "try",
    epilog=examples("qx try rms_norm --source idea.cpp", "qx try rms_norm --patch repair.diff --goal fixes --apply"),
)
def try_candidate(
    kernel_name: KernelName,
    source: SourceOption = None,
    patch: PatchOption = None,
    apply: Annotated[bool, typer.Option("--apply", help="Apply a win to the working tree.")] = False,
    commit: Annotated[bool, typer.Option("--commit", help="Apply a win, and commit it with its record.")] = False,
    goal: Annotated[Goal, typer.Option(help="What the candidate claims to be.")] = Goal.faster,
    hypothesis: Annotated[str, typer.Option(help="Why it should win, for the notebook.")] = "",
    seed: SeedOption = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge one candidate against the incumbent. Applies nothing unless asked."""
    from qx.contract.records.experiment import Proposal
    from qx.contract.workspace import Workspace
    from qx.experiment.jobs import TryJob
    from qx.experiment.pipeline import PipelineOptions, open_pipeline

    workspace, progress, named = Workspace.find(Path.cwd()), plain_progress(), source or patch
    kernel = workspace.kernel(kernel_name)
    if not named:
        raise BadInput("qx try needs a candidate. Add --source FILE or --patch FILE.")
    candidate = _CandidateFile(kernel, source, patch)
    options = PipelineOptions(
        command=command_line(), device=device, need_target=True, apply=apply or commit, commit=commit
    )
    with open_pipeline(workspace, progress, options) as pipeline:
        title, change = f"{kernel_name}: {named.name}", candidate.patch_for(pipeline.runner.device)
        proposal = Proposal(kernel=kernel_name, title=title, hypothesis=hypothesis, goal=goal.value, patch=change)
        experiment = pipeline.submit(TryJob(proposal, seed=seed))
    _show(experiment, as_json)


@app.command(epilog=examples("qx gate softmax --source idea.cpp", "qx gate softmax --experiment xc7d54e12"))
def gate(
    kernel_name: KernelName,
    source: SourceOption = None,
    patch: PatchOption = None,
    seed: SeedOption = None,
    experiment: Annotated[
        str | None,
        typer.Option(
            metavar="ID", autocompletion=experiment_ids, help="Replay this experiment: its candidate, cases and data."
        ),
    ] = None,
    large: Annotated[bool, typer.Option("--large", help="Also cross 2^31 elements, where memory allows.")] = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run the two gates alone, on the incumbent or a candidate. Exits with 1 unless both pass."""
    from qx.contract.records.experiment import Proposal
    from qx.contract.workspace import Workspace
    from qx.experiment.runner import open_runner

    workspace = Workspace.find(Path.cwd())
    candidate = _CandidateFile(workspace.kernel(kernel_name), source, patch)
    if experiment and (source or patch):
        raise BadInput("--experiment names a whole candidate. Leave out --source and --patch.")
    recorded = _recorded(workspace, kernel_name, experiment) if experiment else None
    with open_runner(workspace, device, plain_progress()) as runner:
        from qx.cli.views.gates import show_gates
        from qx.judge.judge import draw_seed

        seed = draw_seed(recorded.seed if recorded and seed is None else seed)
        proposal = recorded or Proposal(kernel=kernel_name, title="", patch=candidate.patch_for(runner.device))
        large = large or bool(recorded and "large_sizes" in recorded.gate_results)
        report = runner.gate(proposal, seed, large)
    given = {"--source": source, "--patch": patch, "--experiment": experiment, "--device": device, "--seed": seed}
    options = [str(word) for option, value in given.items() if value is not None for word in (option, value)]
    replay = shlex.join(["qx", "gate", kernel_name, *options, *["--large"] * large])
    show_gates(report, {"kernel": kernel_name, "device": runner.device.name, "seed": seed, "replay": replay}, as_json)
    raise typer.Exit(0 if report.passed else 1)


def _recorded(workspace: "Workspace", kernel_name: str, experiment_id: str) -> "Experiment":
    from qx.record.store import Store
    from qx.record.whole import whole_patch

    store = Store(workspace.root, samples=False)
    record = store.get(experiment_id)
    if record.kernel != kernel_name:
        raise BadInput(f"{record.id} is about {record.kernel}, not {kernel_name}. Name that kernel.")
    return record.replace(patch=whole_patch(workspace.root, record, store.experiments()))


@app.command(epilog=examples("qx profile gemm"))
def profile(kernel_name: KernelName, device: DeviceOption = None, as_json: JsonFlag = False) -> None:
    """Name a kernel's bottleneck, and record it."""
    from qx.contract.workspace import Workspace
    from qx.experiment.jobs import ProfileJob, measurement_of
    from qx.experiment.pipeline import PipelineOptions, open_pipeline

    workspace, progress = Workspace.find(Path.cwd()), plain_progress()
    workspace.kernel(kernel_name)
    with open_pipeline(workspace, progress, PipelineOptions(command=command_line(), device=device)) as pipeline:
        experiment = pipeline.submit(ProfileJob(measurement_of(kernel_name)))
    _show(experiment, as_json)


@app.command(epilog=examples("qx calibrate rms_norm --trials 20"))
def calibrate(
    kernel_name: Annotated[
        str | None, typer.Argument(metavar="[KERNEL]", autocompletion=kernel_names, help="By default the lightest.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=100_000, help="Comparisons of the incumbent with itself.")] = 10,
    seed: SeedOption = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure this machine's noise.

    Gives the false wins, and the least gain that the judge confirms 9 times in 10.
    """
    import dataclasses

    from qx.base.progress import Progress
    from qx.contract.workspace import Workspace
    from qx.experiment.runner import open_runner

    workspace = Workspace.find(Path.cwd())
    if not (kernel_name or workspace.kernel_names()):
        raise NeedsPerson("this workspace has no kernel to calibrate with. Add one with `qx kernel add`.")
    kernels = workspace.implemented_kernels([kernel_name] if kernel_name else [])
    with open_runner(workspace, device, Progress(on_note=lambda text: say(text, as_json=True))) as runner:
        from qx.judge import calibration

        result = calibration.calibrate(runner.judge, calibration.lightest(kernels, runner.device).name, trials, seed)
    least = "none that was planted" if result.smallest_gain is None else f"{result.smallest_gain:.0%}"
    say(f"{result.kernel} against itself on {result.device}, at {'; '.join(result.cases)}", as_json)
    say(f"  false wins     {result.false_wins} in {result.trials} trials", as_json)
    say(f"  noise          {result.noise:.1%} between {result.rounds} rounds", as_json)
    say(f"  smallest gain  {least}, confirmed 9 times in 10", as_json)
    if as_json:
        print_json(dataclasses.asdict(result))
