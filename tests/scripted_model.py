# SPDX-License-Identifier: MIT
"""A stand-in for a model, run by the command client: it replays replies in order and keeps the prompts.

    model = ScriptedModel(tmp_path / "model", author=[variant_reply(source)], advisor=[advice_reply("Fuse", "scale")])
    model.turn_on(root)  # before committing: it adds `models` to qx.yaml
    ...
    assert "error" in model.prompts("author")[1]

A reply is a dict (printed as JSON), a string (printed as it is), or `misbehave(...)`. When a role's replies run out,
the last one is repeated.
"""

import fcntl
import json
import os
import sys
import time
from pathlib import Path

QUESTIONS = ("bottleneck", "unknown", "fusion", "compile_time", "precision", "bug", "structure")


def variant_reply(source, name="rewrite", knobs=None, **fields):
    """The author writes a new variant. `knobs` maps a constant of the source to the values to try."""
    return {
        "answers": {question: f"Considered: {question}." for question in QUESTIONS},
        "title": "Do the work once",
        "hypothesis": "The kernel repeats its work.",
        "variant": name,
        "source": source,
        "knobs": [{"name": knob, "values": values} for knob, values in (knobs or {}).items()],
    } | fields


def edit_reply(path, old, new, **fields):
    return variant_reply("", "", edits=[{"path": path, "old": old, "new": new}], **fields)


def advice_reply(title, kernel, **fields):
    family = {
        "title": title,
        "kernel": kernel,
        "hypothesis": "The kernel repeats its work.",
        "next_action": "Write a variant that does it once.",
        "kill_criteria": "A correct variant is no faster.",
    }
    return {"families": [family | fields]}


def priced(reply, usd, **fields):
    """`reply` as a `claude -p` result, which reports a cost."""
    usage = {"scripted": {"inputTokens": 1000, "outputTokens": 100}}
    result = {"type": "result", "subtype": "success", "is_error": False, "structured_output": reply}
    return result | {"total_cost_usd": usd, "modelUsage": usage} | fields


def refusal(category="frontier_llm"):
    details = {"category": category, "explanation": "Declined by the script."}
    return priced(None, 0.01, stop_reason="refusal", stop_details=details)


def misbehave(reply="", *, sleep_s=0, status=0, stderr=""):
    """`reply` after a delay, or with an exit status."""
    return {"scripted": reply, "sleep_s": sleep_s, "status": status, "stderr": stderr}


class ScriptedModel:
    def __init__(self, folder, author=(), advisor=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "replies.json").write_text(json.dumps({"author": list(author), "advisor": list(advisor)}))
        self.command = [sys.executable, "-S", __file__, str(self.folder)]

    def turn_on(self, root, **settings):
        with (Path(root) / "qx.yaml").open("a") as file:
            file.write(f"models: {json.dumps({'command': self.command} | settings)}\n")

    def prompts(self, role="author"):
        return [path.read_text() for path in sorted(self.folder.glob(f"{role}-*.txt"))]


def main(folder, role):
    with (folder / "replies.json").open() as script:
        fcntl.flock(script, fcntl.LOCK_EX)
        replies = json.load(script)[role]
        asked = len(list(folder.glob(f"{role}-*.txt")))
        (folder / f"{role}-{asked:04}.txt").write_bytes(sys.stdin.buffer.read())
    if not replies:
        sys.exit(f"the script has no reply for the {role}")
    step = replies[min(asked, len(replies) - 1)]
    if not (isinstance(step, dict) and "scripted" in step):
        step = misbehave(step)
    time.sleep(step["sleep_s"])
    sys.stderr.write(step["stderr"])
    sys.stdout.write(step["scripted"] if isinstance(step["scripted"], str) else json.dumps(step["scripted"]))
    sys.exit(step["status"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), os.environ["QX_ROLE"])
