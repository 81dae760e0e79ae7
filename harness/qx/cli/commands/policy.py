# SPDX-License-Identifier: MIT
"""`qx policy`: commits against the evidence policy."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from qx.base.errors import BadInput
from qx.cli.help import examples
from qx.cli.output import JsonFlag, print_json, say

app = typer.Typer()
policy = typer.Typer(
    no_args_is_help=True, help="Check commits against the evidence policy.", epilog=examples("qx policy check")
)
app.add_typer(policy, name="policy")


@policy.command(epilog=examples("qx policy check origin/main..HEAD", "qx policy check --staged"))
def check(
    revisions: Annotated[
        str | None,
        typer.Argument(metavar="[RANGE]", help="A commit or range. By default what is not yet upstream, else HEAD."),
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Check what is staged instead.")] = False,
    message: Annotated[
        Path | None, typer.Option("--message", metavar="FILE", help="With --staged: the commit's message.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check commits, or what is staged.

    Exits with 1 if a commit lacks its evidence, rewrites the notebook or a record, or adds build output or a trace.
    """
    from qx.base.files import read_text
    from qx.base.limits import DOCUMENT_BYTES
    from qx.contract.workspace import Workspace
    from qx.record.policy.check import check_commits, check_staged

    if staged and revisions:
        raise BadInput("give a RANGE or --staged, not both.")
    if message and not staged:
        raise BadInput("--message is the message for what is staged. Add --staged.")
    workspace = Workspace.find(Path.cwd())
    if staged:
        report = check_staged(workspace, read_text(message, DOCUMENT_BYTES) if message else "")
    else:
        report = check_commits(workspace, revisions)
    for violation in report.violations:
        say(": ".join(filter(None, [violation.commit[:10], violation.path, violation.message])), as_json)
    count, problems = len(report.checked), len(report.violations)
    checked = "the staged changes" if staged else f"{count} commit{'s' * (count != 1)}"
    say(f"policy: {f'{problems} problem' + 's' * (problems > 1) if problems else 'ok'} in {checked}", as_json)
    if as_json:
        print_json({"ok": not problems, **asdict(report)})
    raise typer.Exit(1 if problems else 0)


@policy.command("install-hook", epilog=examples("qx policy install-hook"))
def install_hook(as_json: JsonFlag = False) -> None:
    """Have git run the check before each commit."""
    from qx.contract.workspace import Workspace
    from qx.record.policy.hooks import install_hooks

    hooks = install_hooks(Workspace.find(Path.cwd()))
    for path in hooks:
        say(f"wrote {path}", as_json)
    if as_json:
        print_json({"hooks": [str(path) for path in hooks]})
