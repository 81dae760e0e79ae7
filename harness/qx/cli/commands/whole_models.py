# SPDX-License-Identifier: MIT
"""`qx torch`: profiling a PyTorch model, and judging it with the workspace's kernels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qx.cli.help import examples
from qx.cli.output import DeviceOption, JsonFlag, command_line, console, plain_progress, print_json, say

if TYPE_CHECKING:
    from qx.contract.workspace import Workspace
    from qx.inference.profile import Cost, ModelProfile

app = typer.Typer()
commands = typer.Typer(
    no_args_is_help=True, help="Speed up a whole PyTorch model.", epilog=examples("qx torch profile model.py")
)
app.add_typer(commands, name="torch")

ModelPath = Annotated[Path, typer.Argument(metavar="FILE", help="Defines Model, get_inputs() and get_init_inputs().")]
# Of the model's time.
LEAST_SHOWN = 0.005


@commands.command(epilog=examples("qx torch profile model.py --top 2"))
def profile(
    path: ModelPath,
    top: Annotated[int, typer.Option(min=0, help="At most so many new contracts. With 0, it only ranks.")] = 3,
    shapes: Annotated[
        bool, typer.Option("--add-shapes", help="Add the real shapes to the contracts that were there already, too.")
    ] = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Find where a model spends its time.

    Ranks its modules, matches them to kernels, and turns the costliest others into contracts.
    """
    from qx.device.session import open_session
    from qx.record.recorder import open_recorder

    workspace, progress = _workspace_for(path), plain_progress()
    with (
        open_recorder(workspace, progress, apply=False, command=command_line()) as recorder,
        open_session(workspace, device, progress, False) as session,
    ):
        from qx.inference.contracts import add_contracts, add_shapes, profile_record
        from qx.inference.model_file import ModelFile
        from qx.inference.profile import profile_model
        from qx.judge.judge import Judge

        judge = Judge(session)
        progress.stage(f"running {path.name}")
        found = profile_model(judge, ModelFile(path, judge.torch_device))
        made = add_contracts(judge, found, top)
        kernels = list(dict.fromkeys([*made, *(match.kernel.name for cost in found.costs for match in cost.matches)]))
        added = {name: add_shapes(judge, found, name) for name in (kernels if shapes else made)}
        record = recorder.record(profile_record(judge, found, made))
    say(f"{path.name} on {record.device}: {found.time_us / 1e3:.3g} ms a run.", as_json)
    _show_costs(found, as_json)
    for name in made:
        say(f"Wrote kernels/{name}/ and added its family. Try a variant: qx try {name} --source FILE", as_json)
    for name in (name for name, count in added.items() if count and name not in made):
        say(f"Added {added[name]} of the model's shapes to {name}. Tune for them: qx tune {name}", as_json)
    if as_json:
        facts = {"kernels": kernels, "created": list(made), "device": record.device, "time_us": found.time_us}
        modules = [_described(found, cost) for cost in found.costs]
        print_json({**facts, "modules": modules, "experiment": record.model_dump(mode="json")})


@commands.command(epilog=examples("qx torch compare model.py --apply"))
def compare(
    path: ModelPath,
    apply: Annotated[bool, typer.Option("--apply", help="Store the swaps that win, for qx.torch.apply.")] = False,
    commit: Annotated[bool, typer.Option("--commit", help="Store them, and commit them with the record.")] = False,
    with_compile: Annotated[bool, typer.Option("--compile/--no-compile", help="Time torch.compile too.")] = True,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a model with and without the workspace's kernels. Stores nothing unless asked."""
    from qx.cli.views.experiment import section, show_experiment, text
    from qx.contract.records.experiment import WINS
    from qx.device.session import open_session
    from qx.record.recorder import open_recorder

    workspace, progress, stores = _workspace_for(path), plain_progress(), apply or commit
    with open_session(workspace, device, progress, True) as session:
        from qx.inference.compare import ModelComparison
        from qx.judge.judge import Judge

        comparison = ModelComparison(Judge(session), path)
        with open_recorder(workspace, progress, apply=stores, commit=commit, command=command_line()) as recorder:
            record = comparison.run(with_compile=with_compile)
            # Without a win, the patch takes out the swaps that were stored for these calls.
            withdraws = stores and record.verdict not in WINS and bool(record.patch.files)
            if withdraws:
                record = record.replace(explanation=f"{record.explanation} Its stored swaps are taken out.")
            record = recorder.record(record, apply_patch=withdraws)
    out = console(as_json)
    show_experiment(out, record, diff=False, provenance=False)
    if record.decisions:
        section(out, "Swaps", *(text(f"{each.outcome}: {each.reason}") for each in record.decisions))
    if as_json:
        print_json(record.model_dump(mode="json"))


def _workspace_for(path: Path) -> "Workspace":
    """Reads the file too, so that a wrong name is refused before a device is opened."""
    from qx.base.files import read_text
    from qx.base.limits import SOURCE_BYTES
    from qx.contract.workspace import Workspace

    workspace = Workspace.find(Path.cwd())
    read_text(path, SOURCE_BYTES)
    return workspace


def _show_costs(found: "ModelProfile", as_json: bool) -> None:
    from qx.cli.views.experiment import table
    from qx.review.wording import Grid

    rows = [
        [
            cost.site.label,
            str(cost.site.calls.total()),
            f"{cost.time_us / 1e3:.3g}",
            f"{found.share(cost.time_us):.0%}",
            "" if cost.floor_us is None else f"{found.share(cost.saving_us):.0%}",
            ", ".join(match.kernel.name for match in cost.matches) or f"none{': ' * bool(cost.note)}{cost.note}",
        ]
        for cost in found.costs
        if found.share(cost.time_us) >= LEAST_SHOWN
    ]
    console(as_json).print(table(Grid(["module", "calls", "ms", "share", "could save", "kernel"], rows)))


def _described(found: "ModelProfile", cost: "Cost") -> dict[str, Any]:
    return {
        "module": cost.site.name,
        "paths": list(cost.site.calls),
        "inputs": [shape for _, shape in cost.site.inputs],
        "calls": cost.site.calls.total(),
        "time_us": cost.time_us,
        "share": found.share(cost.time_us),
        "saving_us": None if cost.floor_us is None else cost.saving_us,
        "kernels": {match.kernel.name: match.swap.dims for match in cost.matches},
        "note": cost.note,
    }
