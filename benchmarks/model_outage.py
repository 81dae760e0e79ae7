# SPDX-License-Identifier: MIT
"""A run whose model's server answers 502 for five minutes, and then recovers. The server is a script on the loopback.

python benchmarks/model_outage.py [--seconds 300] [--provider anthropic|openai]
"""

import argparse
import json
import tempfile
import time
from datetime import datetime
from pathlib import Path

from model_runs import conclude, make_workspace, run_beam

# isort: split
from beam.beams import family
from model_support import LoopbackApi, Response, completion, events, failure, stream
from scripted_model import variant_reply
from support import with_repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--provider", choices=["anthropic", "openai"], default="anthropic")
    arguments = parser.parse_args()
    asked: list[float] = []

    def answer(request: dict) -> Response:
        asked.append(time.time())
        if asked[-1] < asked[0] + arguments.seconds:
            return failure(502, "Bad gateway", headers={"content-type": "application/json"})
        reply = json.dumps(variant_reply(with_repeats(root, 1)))
        return completion(reply) if arguments.provider == "openai" else stream(events(reply))

    server = LoopbackApi()
    server.responses = [answer]
    families = [family("Prose", "write it once"), family("Search", "tune plain", "other")]
    with tempfile.TemporaryDirectory() as folder:
        root = make_workspace(Path(folder), families, provider=arguments.provider, base_url=server.url)
        document, status = run_beam(root, "--budget", f"{arguments.seconds + 600:.0f}s")

    recovery, experiments = asked[0] + arguments.seconds, document["experiments"]
    steps = [(each, datetime.fromisoformat(each["finished"]).timestamp()) for each in experiments if each["step"]]
    meanwhile = [each for each, finished in steps if asked[0] < finished < recovery]
    drafts = [each for each, _ in steps if each["proposer"] == "author"]
    figures = {
        "failed_requests": sum(at < recovery for at in asked),
        "resumed_after_s": round(asked[-1] - recovery),
        "experiments": [f"{each['title']}: {each['verdict']} {each['reason']}" for each in experiments],
        "stop_reason": document["stop_reason"],
    }
    checks = {
        "the searches go on": any(each["search"] for each in meanwhile),
        "the model's steps resume": any(each["comparison"] for each in drafts),
        "no idea is marked as tried": all(each["comparison"] for each in drafts),
        "status 0": status == 0,
    }
    conclude(figures, checks)


if __name__ == "__main__":
    main()
