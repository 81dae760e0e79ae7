# SPDX-License-Identifier: MIT
"""The four documents under `perf/` that derive from the records, and that people edit too."""

from collections.abc import Sequence

from qx.contract.records.experiment import Experiment
from qx.record.backlog import edits as backlog_edits
from qx.record.backlog.reader import PATH as BACKLOG_PATH
from qx.record.documents import baseline_status, findings, notebook
from qx.record.documents.entry import entry_body, entry_title
from qx.record.documents.markdown import Page, UncommentedPage, as_text

PATHS = (notebook.PATH, BACKLOG_PATH, findings.PATH, baseline_status.PATH)

_STARTERS = {
    notebook.PATH: """\
# {project}Optimization Status

One entry for each experiment, oldest first. Add entries at the end, headed `## YYYY-MM-DD: <title> — VERDICT`,
then run `qx notebook index`. Earlier entries stay as they are.

""",
    BACKLOG_PATH: """\
# {project}Optimization Backlog

Keep three to five families on the beam, best first. The last three fields are optional; with Kernel and Steps, a
family runs without a model.

```text
### 1. <kernel>: <the idea>
- Parent result: <the measurement that it starts from>
- Hypothesis: <the bottleneck, and why this removes it>
- Evidence so far: <what is known>
- Next action: <the one change to try>
- Kill criteria: <when to give up>
- Kernel: <a folder under kernels/>
- Target: 85% of roofline
- Steps: tune <variant>; patch <file>
```

## Beam

## Parked (not on the beam)
""",
    findings.PATH: f"""\
# {{project}}Established Findings — Do Not Re-Derive

What the notebook has settled. Each finding holds on its device until new evidence says otherwise.

## Wins

{findings.WINS_HEADER[0]}
{findings.WINS_HEADER[1]}

## {findings.REJECTED_TITLE}

## Patterns and generalized rules

## Open contradictions
""",
    baseline_status.PATH: """\
# {project}Baseline Status

What each kernel runs today, and how fast. `qx bench` measures it afresh.
""",
}


def starter(path: str, project_name: str) -> str:
    text = _STARTERS[path].format(project=f"{as_text(project_name, 80)} ".lstrip())
    return notebook.with_index(Page(text, path)).text if path == notebook.PATH else text


def parsed(path: str, text: str) -> Page:
    # QuixiCore's index lists an entry even where it is commented out.
    return (Page if path == notebook.PATH else UncommentedPage)(text, path)


def parsed_or_started(path: str, text: str | None) -> Page:
    return parsed(path, text if text and not text.isspace() else starter(path, ""))


def updated(path: str, text: str | None, experiment: Experiment, history: Sequence[Experiment]) -> str:
    """The document with `experiment` entered, once. `history` is oldest first and includes it."""
    page = parsed_or_started(path, text)
    if path == notebook.PATH:
        heading = notebook.Heading(str(experiment.finished.date()), entry_title(experiment), experiment.verdict)
        return notebook.with_entry(page, experiment.id, heading, entry_body(experiment)).text
    if path == BACKLOG_PATH:
        return backlog_edits.with_experiment(page, experiment, history).text
    if path == findings.PATH:
        return findings.with_experiment(page, experiment).text
    return baseline_status.with_history(page, history).text
