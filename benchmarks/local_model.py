# SPDX-License-Identifier: MIT
"""A run against a model's server that you have started, such as llama.cpp's or vLLM's. It has to end in order.

python benchmarks/local_model.py http://127.0.0.1:8080/v1 [--model NAME] [--budget 10m] [--keep DIR]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from model_runs import conclude, make_workspace, run_beam

# isort: split
from beam.beams import family
from qx.record.store import Store
from support import git


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--model")
    parser.add_argument("--max-tokens", type=int, default=2000, help="of one reply")
    parser.add_argument("--repairs", type=int, default=1)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--keep", type=Path, help="a new folder, for the workspace with its transcripts")
    arguments = parser.parse_args()
    author = {"model": arguments.model, "max_tokens": arguments.max_tokens}
    models = {"provider": "openai", "base_url": arguments.url, "max_repairs": arguments.repairs, "author": author}
    with tempfile.TemporaryDirectory() as folder:
        root = make_workspace(arguments.keep or Path(folder), [family("Do the work once")], **models)
        document, status = run_beam(root, "--budget", arguments.budget, "--commit")
        [run], uncommitted = Store(root).runs(), git(root, "status", "--porcelain")

    experiments = document["experiments"]
    figures = {
        "models": sorted({use.model for use in run.model_use}),
        "calls": len(run.model_use),
        "output_tokens": sum(use.output_tokens for use in run.model_use),
        "experiments": Counter(f"{each['verdict']} {each['reason']}" for each in experiments),
        "stop_reason": document["stop_reason"],
        "seconds": document["seconds"],
    }
    checks = {
        "a reply is on record": any(each["model_use"] for each in experiments),
        "status 0, with a stop reason and a report": status == 0 and bool(run.stop_reason and document["report"]),
        "all is committed": not uncommitted,
    }
    conclude(figures, checks)


if __name__ == "__main__":
    main()
