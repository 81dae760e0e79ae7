# SPDX-License-Identifier: MIT
"""`qx bench`: the routed kernels beside what a user would otherwise call."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qx.base.errors import OutOfTime, QxError, unknown
from qx.cli.help import examples, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, command_line, console, plain_progress, print_json, say
from qx.cli.shapes import parse_sizes

if TYPE_CHECKING:
    from qx.contract.records.experiment import Experiment
    from qx.contract.workspace import Routing

app = typer.Typer()

KernelNames = Annotated[
    list[str] | None, typer.Argument(metavar="[KERNEL...]", autocompletion=kernel_names, help="All, by default.")
]


def say_where_unrouted(routing: "Routing", as_json: bool) -> None:
    if routing.kernel.contract.routed and not routing.is_own:
        say(f"{routing.kernel.name} has no route for {routing.device.name} yet, and runs {routing.origin}.", as_json)


def _listed(options: list[str] | None) -> list[str]:
    return [word.strip().lower() for option in options or [] for word in option.split(",") if word.strip()]


@app.command(epilog=examples("qx bench", "qx bench softmax --dtype bf16 --without torch_max_autotune"))
def bench(
    names: KernelNames = None,
    dtype: Annotated[list[str] | None, typer.Option(help="Only these dtypes. Repeat it, or use commas.")] = None,
    baseline: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only these baselines, and torch_compile.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave out these baselines, such as torch_max_autotune.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="DIM=N,...", help="Only the first priority shape, with these sizes.")
    ] = None,
    commit: Annotated[bool, typer.Option("--commit", help="Commit each kernel's record.")] = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the kernels beside torch and oneDNN.

    Each is gated first, and placed on the measured roofline. The figures are recorded.
    """
    from qx.contract.workspace import Workspace
    from qx.experiment.pipeline import PipelineOptions, open_pipeline
    from qx.review import benchmark

    workspace, progress, dtypes = Workspace.find(Path.cwd()), plain_progress(), _listed(dtype)
    kernels, sizes = workspace.kernels(names or []), parse_sizes(shape) if shape else {}
    known = {str(each) for kernel in kernels for each in kernel.contract.dtypes}
    for stranger in sorted(set(dtypes) - known):
        raise unknown("dtype", stranger, known)
    kernels = [kernel for kernel in kernels if not dtypes or set(dtypes) & set(kernel.contract.dtypes)]
    failures: dict[str, QxError] = {}
    options = PipelineOptions(command=command_line(), device=device, commit=commit)
    with open_pipeline(workspace, progress, options) as pipeline:
        session = pipeline.runner.judge.session
        from qx.bench.measure import Bench

        measuring = Bench(pipeline.runner.judge, kernels, dtypes, _listed(baseline), _listed(without))
        for kernel in kernels:
            try:
                say_where_unrouted(kernel.routing(session.device), as_json)
                measured = measuring.measure(kernel, sizes)
            except OutOfTime:
                raise
            except QxError as error:
                failures[kernel.name] = error
                say(f"qx: {kernel.name} was not measured: {error}", as_json=True)
                continue
            _show(pipeline.record(measured), as_json)
        floors, roofline = measuring.timer_floors_us(), session.roofline()
    matrices = f" and {roofline.matrix_gflops:g} on its matrix engines" if roofline.matrix_gflops else ""
    say(
        f"Roofline of {session.device.name}: {roofline.bandwidth_gbps:g} GB/s, "
        f"{roofline.gflops:g} GFLOP/s in f32{matrices}. "
        f"A call on one element takes {floors['qx']:g} µs through SYCL and {floors['torch']:g} µs through torch.",
        as_json,
    )
    if as_json:
        print_json(
            {
                "device": session.device.name,
                "rows": [row for experiment in pipeline.recorder.recorded for row in benchmark.rows(experiment)],
                "failures": {name: str(error) for name, error in failures.items()},
                "timer_floors_us": floors,
                "environment": session.environment().model_dump(mode="json"),
            }
        )
    raise typer.Exit(max((error.status for error in failures.values()), default=0))


def _show(experiment: "Experiment", as_json: bool) -> None:
    from qx.cli.views.experiment import section, table, text
    from qx.review import benchmark

    heading = f"{experiment.kernel} on {experiment.device}, median µs ({experiment.id})"
    notes = [text(note, "dim") for note in benchmark.absences(experiment)]
    section(console(as_json), heading, table(benchmark.grid(experiment)), text(experiment.explanation), *notes)
    say("", as_json)
