# SPDX-License-Identifier: MIT
"""An invented workspace with every state that the report shows. No figure in it was measured."""

import random

from made_up_records import ENVIRONMENT, PLANTED, measurement, record, side, write_workspace
from qx.base.files import digest
from qx.contract.records.experiment import GateResult, ModelUse
from qx.contract.records.patch import FileChange, Patch
from qx.record.store import PATCH_APPLIED
from qx.review.history import decided

PLAIN = (PLANTED / "variants/plain.cpp").read_text()


def states():
    """By name, oldest first. The machine drifts: the same code takes 900, 1,500 and then 700 µs."""
    rng, made, sources = random.Random(0), {}, {}

    def add(name, verdict, reason, kernel, ratio=None, us=900.0, edit=None, **fields):
        path, now = f"kernels/{kernel}/variants/plain.cpp", sources.get(kernel, PLAIN)
        change = FileChange(path=path, before=now, after=edit or f"{now}// {name}\n")
        usual = {
            "title": name,
            "family": kernel and f"{kernel}: fewer passes",
            "hypothesis": "It reads each row twice.",
        }
        usual |= {"incumbent": {path: digest(now)}} if kernel else {}
        usual |= {"patch": Patch(files=[change])} if kernel and (edit or verdict != "RECORDED") else {}
        usual |= measurement(rng, ratio, us, cases=2) if ratio else {}
        speedup = ratio if reason == "faster" else None
        made[name] = record(len(made), verdict, reason, kernel=kernel, **usual | {"speedup": speedup} | fields)
        if verdict == "LANDED" or edit:
            sources[kernel] = change.after

    def beside_torch(us, ratio, **changes):
        def others(timing):
            own = timing.baseline.median_us
            return {"torch_eager": side(rng, own * changes.get("eager", 1)), "torch_compile": side(rng, own * 0.9)}

        timings = measurement(rng, ratio or 1, us, cases=2)["timings"]
        alone = {} if ratio else {"candidate": None, "ratio": None, "missing": {"onednn": "it is not installed"}}
        return [timing.replace(others=others(timing), **alone) for timing in timings]

    older = ENVIRONMENT.replace(device=ENVIRONMENT.device.replace(name="Older GPU"))
    add("on another device", "REJECTED", "slower", "rope", 0.9, device="Older GPU", environment=older)
    add("slower", "REJECTED", "slower", "rms_norm", 0.8)
    add("win", "LANDED", "faster", "rms_norm", 2.65, us=1500.0)
    add("slower after the win", "REJECTED", "slower", "rms_norm", 0.7, us=700 / 2.65)
    add("bench", "RECORDED", "baseline", "rms_norm", timings=beside_torch(75.0, None, eager=3))
    add("reverted win", "LANDED", "faster", "softmax", 1.5)
    undo = {"refers_to": [made["reverted win"].id], "decisions": [decided("revert", "too clever"), PATCH_APPLIED]}
    add("revert", "RECORDED", "reverted", "softmax", edit=PLAIN, environment=None, **undo)
    first, second = measurement(rng, 1.05, cases=2)["timings"]
    slower = second.replace(ratio=0.85, regresses=True, candidate=side(rng, second.baseline.median_us / 0.85))
    add("mixed", "MIXED", "regresses", "softmax", 1.05, timings=[first, slower])
    failed = GateResult(status="fail", cases=7, worst_case="f32 rows=3 dim=257", worst_error=0.4, tolerance=1e-5)
    gates = {"gates": {"oracle": "fail", "parity": "not_run"}, "gate_results": {"oracle": failed}}
    add("failed gate", "REJECTED", "wrong_result", "rope", diagnostic="out[2, 256] was never written", **gates)
    add("crash", "INCONCLUSIVE", "crash", "rope", diagnostic="The worker died of SIGSEGV.")
    allowed = {"error_budget": {"f32": 2e-4}, "shipped_flags": ["-O3", "-fp-model=fast"]}
    paid = [ModelUse(role="author", model="some-model", input_tokens=9000, output_tokens=4000, usd=1.25)]
    waits = ["the gate ctest did not run: cmake is missing"]
    add("waiting win", "CANDIDATE", "faster", "rope", 3.0, waits=waits, proposer="author", model_use=paid, **allowed)
    add("decoder.py", "KEPT", "model", None, 1.25, speedup=1.25, timings=beside_torch(64_000.0, 1.25))
    return made


def write_states(root):
    made = states()
    write_workspace(root, made.values())
    next(root.rglob("experiments")).joinpath("xcut.json").write_text('{"id": ')
    return made
