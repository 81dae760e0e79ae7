# SPDX-License-Identifier: MIT
"""A Hugging Face model with and without the library's kernels: decode, prefill, and a kernel's time inside it.

python benchmarks/whole_model.py [--model NAME] [--workspace DIR] [--phases decode,prefill] [--no-compile] [--bench]

It needs transformers, and an idle machine. It exits 1 if the tokens differ or `generate` gets over 3% slower.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import qx.torch

ROOT = Path(__file__).parent.parent
EXAMPLE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, NEW_TOKENS, ROUNDS = "The three laws of motion say that", 32, 5
PREFILL = """

Model.forward = lambda self, tokens: self.model(tokens, logits_to_keep=1).logits
get_inputs = lambda: [torch.arange(1000, 1128)[None]]
"""


def qx_json(root, *arguments):
    command = [sys.executable, "-m", "qx", "-C", str(root), *map(str, arguments), "--device", "cpu", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(root, name, phase, with_compile):
    example = (ROOT / "examples/smollm2.py").read_text().replace(EXAMPLE_MODEL, name)
    (root / f"{phase}.py").write_text(example + PREFILL * (phase == "prefill"))
    record = qx_json(root, "torch", "compare", f"{phase}.py", "--apply", *["--no-compile"] * (not with_compile))
    print(f"{phase}: {record['verdict']}, speedup {record['speedup']}. {record['explanation']}", flush=True)
    for timing in record["timings"]:
        sides = {"eager": timing["baseline"], "qx": timing["candidate"], **timing["others"]}
        print(
            *(f"  {key} {side['median_us'] / 1e3:.2f} ms" for key, side in sides.items() if side),
            timing["missing"] or "",
        )


def generate(model, prompt):
    started = time.perf_counter()
    tokens = model.generate(**prompt, max_new_tokens=NEW_TOKENS, min_new_tokens=NEW_TOKENS, do_sample=False)
    return tokens.tolist(), NEW_TOKENS / (time.perf_counter() - started)


def times_in_model(model, prompt):
    """The median of each operator's calls, in µs, by the kernel and the shapes of its first two tensors."""
    samples = defaultdict(list)

    def timed(operator):
        def call(*arguments):
            started = time.perf_counter_ns()
            result = operator(*arguments)
            elapsed = time.perf_counter_ns() - started
            samples[operator.__name__.split(".")[0], *arguments[0].shape, len(arguments[1])].append(elapsed / 1e3)
            return result

        return call

    for module in model.modules():
        for swap in getattr(module.forward, "_swaps", []):
            swap._operator = timed(swap._operator)
    generate(model, prompt)
    return {key: statistics.median(each) for key, each in samples.items()}


def beside_bench(root, inside):
    for kernel in sorted({key[0] for key in inside} & {"linear", "gate_up"}):
        without = "torch_compile,torch_max_autotune,onednn"
        for case in qx_json(root, "bench", kernel, "--dtype", "f32", "--without", without)["rows"]:
            if in_model := inside.get((kernel, *map(case["shape"].get, "mkn"))):
                ratio = case["median_us"] / in_model
                print(f"{kernel} {case['shape']}: bench {case['median_us']:.1f} µs, model {in_model:.1f}, {ratio:.2f}")


def measure(root, options):
    if not (root / "qx.yaml").exists():
        shutil.copytree(ROOT / "kernels", root / "kernels")
        shutil.copy(ROOT / "qx.yaml", root)
    for phase in filter(None, options.phases.split(",")):
        compare(root, options.model, phase, not options.no_compile)
    prompt = AutoTokenizer.from_pretrained(options.model)(PROMPT, return_tensors="pt")
    eager = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    fast = qx.torch.apply(eager, root)
    turns = [[generate(model, prompt) for model in (eager, fast)] for _ in range(1 + ROUNDS)][1:]
    same = all(old[0] == new[0] for old, new in turns)
    ratios = [new[1] / old[1] for old, new in turns]
    old, new = (statistics.median(rate for _, rate in side) for side in zip(*turns, strict=True))
    print(f"generate: eager {old:.1f} tokens a second, qx {new:.1f}; {statistics.median(ratios):.2f}x", end=" ")
    print(f"({min(ratios):.2f} to {max(ratios):.2f}); {'the same' if same else 'OTHER'} tokens", flush=True)
    inside = times_in_model(fast, prompt)
    for (kernel, *sizes), median in inside.items():
        print(f"  {kernel} at m, k, n = {sizes}: {median:.1f} µs a call in the model", flush=True)
    if options.bench:
        beside_bench(root, inside)
    return same and statistics.median(ratios) > 1 / 1.03


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=EXAMPLE_MODEL)
    parser.add_argument("--workspace", type=Path, help="Kept between runs, with its builds. By default a new one.")
    parser.add_argument("--phases", default="decode,prefill")
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--bench", action="store_true", help="Set `qx bench` beside each kernel's time in the model.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not measure(options.workspace or Path(scratch), options))
