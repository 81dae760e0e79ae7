# SPDX-License-Identifier: MIT
"""From a clone to a verdict, in other people's repositories, through the qx command as a user would type it.

    python benchmarks/adoption CLONES [ROW ...]

CLONES holds clones of QuixiCore-XPU, ggml, sgl-kernel-xpu, vllm-xpu-kernels and HeCBench, which are only copied. A row
is `all`, `beam`, `model`, or a function of functions.yaml. ggml needs oneMKL's headers, as under MKLROOT.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
FUNCTIONS = yaml.safe_load((HERE / "functions.yaml").read_text())
FAMILY = """
### 6. mxfp4_gemv: other launch sizes
- Hypothesis: Another sub-group size suits this device.
- Kernel: mxfp4_gemv
- Steps: tune xpu_sycl
"""


def qx(root, *arguments):
    command = [sys.executable, "-m", "qx", "-C", str(root), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    with (root.parent / f"{root.name}.log").open("a") as log:
        log.write(f"$ qx {' '.join(map(str, arguments))}\n{done.stderr}\n")
    answer = json.loads(done.stdout) if done.stdout.strip() else {"error": done.stderr[-2000:]}
    return {"state": "stopped", "reason": answer["error"]} if answer.keys() <= {"error", "status"} else answer


def adopted(options, repository, copy=None):
    root = options.work / (copy or repository)
    if not root.exists():
        shutil.copytree(options.clones / repository, root, symlinks=True)
    qx(root, "init", ".")
    return root


def is_unmodified(root):
    changed = subprocess.run(
        ["git", "-C", root, "diff", "--name-only", "--diff-filter=M"], capture_output=True, text=True
    )
    return not re.search(r"(?m)\.(cpp|hpp|h)$", changed.stdout)


def function_row(options, name):
    written, started = FUNCTIONS[name], time.monotonic()
    root, on_device = adopted(options, written["repository"]), ("--device", options.device)
    draft, add = root / f"kernels/{name}/kernel.draft.yaml", ("kernel", "add", name, *on_device, "--no-model")
    result = {"function": name, "blanks": len(written["answers"]), "added_lines": [], "findings": []}
    added = qx(root, *add, "--redraft")
    if added["state"] == "draft":
        answers = iter(written["answers"])
        draft.write_text(re.sub(r"\bTODO\b", lambda _: str(next(answers)), draft.read_text()))
        draft.with_name("reference.py").write_text(written["reference"])
        added = qx(root, *add)
    lines = list(written.get("adds", []))
    while added["state"] == "failed":
        result["findings"].append(added["reason"])
        budget = re.search(r"error_budget: \{.*\}", added["reason"])
        if not (line := budget[0] if budget and "error_budget:" not in draft.read_text() else lines and lines.pop(0)):
            break
        result["added_lines"].append(line)
        draft.write_text(f"{draft.read_text()}{line}\n")
        added = qx(root, *add)
    if added["state"] in ("accepted", "exists"):
        added = qx(root, "tune", name, *on_device, "--budget", options.budget)
    result |= {key: added[key] for key in ("state", "verdict", "reason", "explanation") if key in added}
    return result | {"unmodified": is_unmodified(root), "seconds": round(time.monotonic() - started)}


def all_row(options):
    root = adopted(options, "QuixiCore-XPU")
    kernels = qx(root, "kernel", "add", "--all", "--no-model", "--device", options.device)["kernels"]
    return {
        "operations": len({each["operation"] for each in kernels}),
        "states": Counter(each["state"] for each in kernels),
        "need_only_a_reference": sum(each["reason"] == "a reference" for each in kernels),
        "failed": {each["kernel"]: each["reason"] for each in kernels if each["state"] == "failed"},
        "unmodified": is_unmodified(root),
    }


def beam_row(options):
    root = adopted(options, "QuixiCore-XPU", "beam")
    state = qx(root, "kernel", "add", "mxfp4_gemv", "--device", options.device, "--no-model")["state"]
    backlog = root / "perf/backlog.md"
    if FAMILY not in backlog.read_text():
        backlog.write_text(backlog.read_text().replace("## Beam\n", f"## Beam\n{FAMILY}", 1))
    run = qx(root, "run", "--beam", "--device", options.device, "--no-model", "--budget", options.run_budget)
    verdicts = [f"{each['verdict']} {each['reason']}" for each in run.get("experiments", []) if each["kernel"]]
    return {
        "kernel": state,
        "verdicts": verdicts,
        "stop": run.get("stop_reason") or run,
        "unmodified": is_unmodified(root),
    }


def model_row(options):
    """Every third operation that the device can run. Of several functions, the first that qx offers is taken."""
    root, states = adopted(options, "QuixiCore-XPU", "model"), {}
    command = options.model or [sys.executable, str(HERE / "from_files.py"), str(options.prompts)]
    settings = yaml.safe_load((root / "qx.yaml").read_text())
    (root / "qx.yaml").write_text(yaml.safe_dump(settings | {"models": {"command": command}}, sort_keys=False))
    options.prompts.mkdir(parents=True, exist_ok=True)
    for name in list(yaml.safe_load((root / settings["repository"]["manifest"]).read_text())["operations"])[::3]:
        asked = {path.name.removesuffix(".prompt.md") for path in options.prompts.glob(f"{name}.*.prompt.md")}
        if any(not (options.prompts / f"{stem}.answer.json").exists() for stem in asked):
            states[name] = "waits for an answer"
        elif not options.only or name in options.only:
            (options.prompts / "current").write_text(name)
            (options.prompts / "calls").write_text("")
            added = qx(root, *(add := ("kernel", "add", name, "--device", options.device, "--redraft")))
            if choice := re.search(r"Choose one: ([^;]+);", added["reason"]):
                added = qx(root, *add, *choice[1].split())
            states[name] = (
                "accepted" if added["state"] == "exists" else f"{added['state']} {added['reason'][:200]}".strip()
            )
    runnable = [state for state in states.values() if not state.startswith("needs_device")]
    return {"accepted": f"{runnable.count('accepted')} of {len(runnable)}", "operations": states}


def main():
    rows = {"all": all_row, "beam": beam_row, "model": model_row}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("rows", nargs="*", default=[*FUNCTIONS, "all", "beam"])
    parser.add_argument("--work", type=Path, help="keep the copies and their logs here, so that a second run resumes")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--budget", default="30s", help="for each search")
    parser.add_argument("--run-budget", default="4m", help="for the row `beam`")
    parser.add_argument("--model", help="the command for the row `model`, such as 'claude -p'")
    parser.add_argument("--prompts", type=Path, help="without --model, the folder for from_files.py")
    parser.add_argument("--only", nargs="*", help="operations of the row `model`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        options.work = (options.work or Path(temporary)).resolve()
        options.prompts = (options.prompts or options.work / "prompts").resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        for row in options.rows:
            started = time.monotonic()
            result = rows[row](options) if row in rows else function_row(options, row)
            print(json.dumps({"row": row, "seconds": round(time.monotonic() - started)} | result, indent=1), flush=True)


if __name__ == "__main__":
    main()
