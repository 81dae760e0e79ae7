# SPDX-License-Identifier: MIT
"""`qx notebook`, with the arguments, stdout and exit statuses of QuixiCore's tools/perf_notebook.py."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import read_text, write_atomic
from qx.base.limits import DOCUMENT_BYTES
from qx.base.overwriting import require_no_link_out
from qx.cli.help import examples
from qx.cli.output import JsonFlag, print_json, printable, say
from qx.record.documents import notebook
from qx.record.documents.markdown import Page
from qx.record.documents.notebook_files import require_notebook, workspace_problems

app = typer.Typer()
commands = typer.Typer(
    help="Keep the notebook: index, check, migrate or merge it.",
    epilog=examples("qx notebook check"),
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(commands, name="notebook")

File = Annotated[str | None, typer.Argument(help=f"By default {notebook.PATH}.")]
_BACKENDS = ("cpu", "cuda", "gaudi", "metal", "rocm", "xpu", "_canonical")


@commands.command(epilog=examples("qx notebook index --check"))
def index(
    file: File = None,
    only_check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if it is stale.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Regenerate the index. No heading is rewritten and no entry moves."""
    page = _open(file) if only_check else _open_to_write(file)
    problems = notebook.check(page)
    blocking = [problem for problem in problems if problem.needs_migration]
    if blocking and (not only_check or any(problem.kind == "undated" for problem in blocking)):
        raise BadInput(_explain(page, blocking))
    if only_check:
        say(f"{page.name}: {'index or ordering stale' if problems else 'index up to date'}", as_json)
        _hint(page, problems)
    else:
        _save(page, notebook.with_index(page))
        say(f"{page.name}: index regenerated", as_json)
        if file is None and (_root() / "qx.yaml").exists():
            _refresh_baseline_status(_root().resolve())
    if as_json:
        print_json({"file": page.name, "entries": len(notebook.entry_sections(page)), "stale": bool(problems)})
    raise typer.Exit(int(only_check and bool(problems)))


@commands.command(epilog=examples("qx notebook check"))
def check(
    files: Annotated[list[str] | None, typer.Argument(help=f"By default {notebook.PATH}.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the notebook. Exits with 1 on a problem.

    Covers the headings, their order and the index, and that a merge has lost nothing.
    """
    reports = []
    for page in map(_open, files or [""]):
        problems = notebook.check(page) + workspace_problems(page)
        lines = [f"{page.name}: {'FAIL' if problems else 'ok'}", *(f"  {problem.message}" for problem in problems)]
        say("\n".join(lines), as_json)
        _hint(page, problems)
        reports.append({"file": page.name, "ok": not problems, "problems": list(map(asdict, problems))})
    passed = all(report["ok"] for report in reports)
    if as_json:
        print_json({"ok": passed, "files": reports})
    raise typer.Exit(int(not passed))


@commands.command(epilog=examples("qx notebook migrate notes/tuning.md --dry-run"))
def migrate(
    file: File = None,
    backend: Annotated[
        str | None, typer.Option(help="Accepted for QuixiCore's scripts; it only names the output.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and write nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Bring an older notebook into qx's form.

    Gives each entry a canonical heading, puts the oldest first, and adds the index.
    """
    from qx.record.documents.migrate import migrate as migrate_page

    if backend is not None and backend not in _BACKENDS:
        raise BadInput(f"unknown backend {backend!r}. Leave --backend out: any notebook migrates without it.")
    page = _open_to_write(file)
    migration = migrate_page(page)
    lines = [f"{backend or page.name}: {migration.entries} entries; {len(migration.rewrites)} headings rewritten"]
    for rewrite in migration.rewrites:
        lines += [f"  {rewrite.old}", f"    -> {rewrite.new}"]
    if migration.moved:
        lines.append(f"  {migration.moved} entries change place, so that the oldest is first")
    if not dry_run:
        _save(page, migration.page)
    say("\n".join([*lines, "dry-run: not writing" if dry_run else f"wrote {page.name}"]), as_json)
    if as_json:
        counts = {"entries": migration.entries, "moved": migration.moved}
        print_json(
            {"file": page.name, **counts, "rewrites": list(map(asdict, migration.rewrites)), "written": not dry_run}
        )


@commands.command(epilog=examples("qx notebook merge    # after a `git pull` that conflicts in perf/"))
def merge(as_json: JsonFlag = False) -> None:
    """Settle qx's documents after a git merge or rebase.

    Keeps both sides of the notebook, backlog, findings and baseline status.
    """
    from qx.record.merging.settle import settle

    if not (_root() / "perf").is_dir() and not (_root() / "qx.yaml").exists():
        raise BadInput("no perf/ folder here or above. Name a workspace with `qx -C DIR`.")
    result = settle(_root().resolve())
    settled = dict.fromkeys([*result.changed, *result.staged])
    lines = [f"{path}: {'settled and staged' if path in result.staged else 'written'}" for path in settled]
    lines += [f"Entered from their records: {', '.join(result.entered)}."] * bool(result.entered)
    lines += [f"Skipped {problem}" for problem in result.damaged]
    lines += [f"{path} is still in conflict, and is yours to resolve." for path in result.other_conflicts]
    if result.operation and not result.disputed:
        lines.append(f"Go on with `git {result.operation} --continue`.")
    say("\n".join(lines) or "The documents agree with the records.", as_json)
    if result.disputed:
        raise NeedsPerson(
            f"{', '.join(result.disputed)}: both sides changed this field. Keep one version and delete the markers, "
            "then run `qx notebook merge` again. All else is settled."
        )
    if as_json:
        print_json(asdict(result))


def _refresh_baseline_status(root: Path) -> None:
    from qx.record.documents import baseline_status
    from qx.record.landing.working_tree import edit
    from qx.record.store import Store

    require_no_link_out(root / baseline_status.PATH, root)
    store = Store(root)
    edit(store, baseline_status.PATH, lambda text: text and baseline_status.refreshed(text, store.experiments(), root))


def _open(file: str | None) -> Page:
    name = file or str(_root() / notebook.PATH)
    return Page(read_text(Path(name), DOCUMENT_BYTES), name)


def _open_to_write(file: str | None) -> Page:
    page = _open(file)
    require_no_link_out(Path(page.name), _root())
    page.require_no_conflict()
    require_notebook(page)
    return page


def _root() -> Path:
    """From a subfolder too, but never from outside this repository."""
    for depth, folder in enumerate((Path.cwd(), *Path.cwd().parents)):
        if any((folder / mark).exists() for mark in (notebook.PATH, "qx.yaml", ".git")):
            return Path(*[".."] * depth)
    return Path()


def _save(old: Page, new: Page) -> None:
    if new.text != old.text:
        write_atomic(Path(old.name), new.text)


def _explain(page: Page, problems: list[notebook.NotebookProblem]) -> str:
    lines = [f"{page.name}:{problem.line}: {problem.message[:200]}" for problem in problems[:10]]
    lines = [line.replace("\xa0", "<no-break space>") for line in lines]
    lines += [f"and {len(problems) - 10} more"] * (len(problems) > 10)
    fix = "Head each entry `## YYYY-MM-DD: <title> — VERDICT`, oldest first, or let `qx notebook migrate` do it"
    return "\n".join([*lines, f"{fix} (--dry-run shows how). The file is unchanged."])


def _hint(page: Page, problems: list[notebook.NotebookProblem]) -> None:
    """On stderr, because scripts read stdout, which has no line numbers."""
    if blocking := [problem for problem in problems if problem.needs_migration]:
        print(printable(_explain(page, blocking)), file=sys.stderr)
    if any(problem.kind in ("conflict", "missing_entry") for problem in problems):
        print("Run `qx notebook merge`, which keeps both sides and enters what is missing.", file=sys.stderr)
