# SPDX-License-Identifier: MIT
"""`qx init` and `qx kernel add`."""

from pathlib import Path
from typing import Annotated

import typer

from qx.base.errors import BadInput
from qx.cli.help import examples, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, plain_progress, print_json, say

app = typer.Typer()
kernel_app = typer.Typer(
    no_args_is_help=True, help="Manage kernels' contracts.", epilog=examples("qx kernel add softmax")
)
app.add_typer(kernel_app, name="kernel")


@app.command(epilog=examples("qx init .", "qx init --example demo"))
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or a repository.")] = Path(),
    example: Annotated[bool, typer.Option("--example", help="Start with the shipped kernels and a backlog.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a workspace, or adopt a repository.

    It changes none of the repository's files.
    """
    from dataclasses import asdict

    from qx.adopt.workspace import initialize, initialize_example

    outcome = initialize_example(directory, plain_progress()) if example else initialize(directory)
    say(outcome.describe(), as_json)
    if as_json:
        print_json(asdict(outcome))


@kernel_app.command(
    epilog=examples(
        "qx kernel add softmax --source src/softmax.cpp", "qx kernel add mlp --module mlp.py", "qx kernel add --all"
    )
)
def add(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            autocompletion=kernel_names,
            help="The kernel's name; in an adopted repository, the operation's.",
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Each kernel of the repository. Run again, it resumes.")
    ] = False,
    source: Annotated[Path | None, typer.Option(metavar="FILE", help="The source that defines the function.")] = None,
    module: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A torch module: Model, get_inputs() and get_init_inputs().")
    ] = None,
    function: Annotated[str | None, typer.Option(metavar="NAME", help="The function that launches it.")] = None,
    like: Annotated[
        str | None, typer.Option(metavar="OPERATION", help="The standard operation that it computes.")
    ] = None,
    redraft: Annotated[bool, typer.Option("--redraft", help="Replace an earlier draft and its reference.")] = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="Ask no model for the draft.")] = False,
    max_usd: Annotated[float, typer.Option(min=0, help="The most to spend on the model.")] = 5,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a contract for a SYCL function or a torch module.

    A function has to pass both gates under its draft. Call it again after you have filled in the draft's blanks.
    """
    from dataclasses import asdict

    from qx.adopt.contracts.add import AddRequest, add_kernel
    from qx.contract.workspace import Workspace

    if everything == bool(name) or (everything and (source or function or like)):
        raise BadInput(
            "qx kernel add takes a NAME, or --all without --source, --function and --like. Give one of them."
        )
    if module and (everything or source or function or like):
        raise BadInput("--module makes a whole contract from torch. Leave out --all, --source, --function and --like.")
    request = AddRequest(name or "", source, function, like, redraft, no_model, max_usd, device)
    if everything:
        from qx.adopt.contracts.everything import add_all
        from qx.cli.views.adoption import show_outcomes

        outcomes = add_all(Workspace.find(Path.cwd()), request, plain_progress())
        show_outcomes(outcomes, as_json)
        if as_json:
            print_json({"kernels": [asdict(each) for each in outcomes]})
        return
    if module:
        from qx.adopt.modules.add import add_module

        outcome = add_module(Workspace.find(Path.cwd()), request.name, module, redraft=redraft)
    else:
        outcome = add_kernel(Workspace.find(Path.cwd()), request, plain_progress())
    say("\n".join([*outcome.notes, outcome.next_step]), as_json)
    if as_json:
        print_json(asdict(outcome))
    raise typer.Exit({"accepted": 0, "exists": 0, "failed": 1, "draft": 3, "needs_device": 3}[outcome.state])
