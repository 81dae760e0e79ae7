# SPDX-License-Identifier: MIT
"""Replays Kernel Tuner cache files: how near the optimum each strategy is after 50 and 100 distinct settings."""

import argparse
import contextlib
import gzip
import json
import math
import random
import statistics
import sys
import tempfile
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from qx.propose.search.space import KnobGrid, Space
from qx.propose.search.strategy import Chooser, explore

BUDGETS = (50, 100)
KERNEL_TUNER_STRATEGIES = ("genetic_algorithm", "bayes_opt", "hybrid_vndx", "adaptive_tabu_greywolf")
# It takes minutes a file, longer than all the others together.
ON_REQUEST = ("kernel_tuner_bayes_opt",)
POOL_PER_MEASURED = 3


@dataclass
class Recording:
    knobs: dict[str, list]
    times: dict[tuple, float | None]
    """By knob values. None for a setting that failed."""

    @classmethod
    def read(cls, path: Path) -> "Recording":
        data = path.read_bytes()
        text = (gzip.decompress(data) if path.suffix.lower() == ".gz" else data).decode("utf-8-sig").rstrip()
        # Kernel Tuner leaves the file of an interrupted run open after its last entry.
        cache = json.loads(text[:-1] + "}}" if text.endswith(",") else text)
        names, objective = cache["tune_params_keys"], cache.get("objective", "time")
        objective = objective[0] if isinstance(objective, list) else objective
        entries = {tuple(entry[name] for name in names): entry for entry in cache["cache"].values()}
        # Entries marked invalid lie outside the space's restrictions: no strategy pays for them.
        times = {
            key: _time(entry, objective) for key, entry in entries.items() if "InvalidConfig" not in entry.values()
        }
        if not any(times.values()):
            raise ValueError("no setting in it has a time")
        return cls({name: cache["tune_params"][name] for name in names}, times)

    def shares(self, tried: list[tuple]) -> list[float]:
        optimum = min(filter(None, self.times.values()))
        distinct = [self.times[key] for key in dict.fromkeys(tried) if key in self.times]
        return [optimum / min(filter(None, distinct[:budget]), default=math.inf) for budget in BUDGETS]


def _time(entry: dict, objective: str) -> float | None:
    time = entry.get("time", entry.get(objective))
    # Old versions of Kernel Tuner write 1e20 for a failure.
    return time if isinstance(time, int | float) and 0 < time < 1e20 else None


class Replay:
    """An evaluator whose measurements are look-ups, with a compile allowed after every `compile_every` of them."""

    def __init__(self, recording: Recording, compile_every: int) -> None:
        self._recording, self._compile_every, self._since_compile = recording, compile_every, 0
        # qx's knobs are integers, so other values are numbered.
        self._values = [
            {value if all(isinstance(v, int) for v in values) else index: value for index, value in enumerate(values)}
            for values in recording.knobs.values()
        ]
        self.tried = []

    def grid(self) -> KnobGrid:
        knobs = {name: list(values) for name, values in zip(self._recording.knobs, self._values, strict=True)}
        grid = KnobGrid(knobs, lambda setting: self._key(setting.values()) in self._recording.times)
        # As a source's own values are in a tune, one allowed setting is known from the start.
        first = zip(self._values, next(iter(self._recording.times)), strict=True)
        grid.has(tuple(next(code for code in values if values[code] == value) for values, value in first))
        return grid

    def _key(self, codes) -> tuple:
        return tuple(values[code] for values, code in zip(self._values, codes, strict=True))

    def goes_on(self, times) -> bool:
        return len(times) < BUDGETS[-1]

    def batch_size(self, waiting: int) -> int:
        if waiting and self._since_compile < self._compile_every:
            return 0
        return 1 if self._compile_every == 1 else POOL_PER_MEASURED * self._compile_every

    def prepare(self, points):
        self._since_compile = 0
        return points

    def measure(self, point):
        self._since_compile += 1
        self.tried.append(self._key(point[1:]))
        return self._recording.times[self.tried[-1]]


def run_qx(recording: Recording, seed: int, compile_every: int = 1) -> list[tuple]:
    replay, rng = Replay(recording, compile_every), random.Random(seed)
    explore(Chooser(Space([replay.grid()], rng), rng), replay)
    return replay.tried


def run_random(recording: Recording, seed: int) -> list[tuple]:
    return random.Random(seed).sample(list(recording.times), min(BUDGETS[-1], len(recording.times)))


def run_optuna(recording: Recording, seed: int) -> list[tuple]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    worst = 2 * max(filter(None, recording.times.values()))
    tried = {}
    # Repeats and settings outside the space are free, so a sampler that is stuck needs another end.
    for _ in range(10 * BUDGETS[-1]):
        trial = study.ask()
        key = tuple(values[trial.suggest_int(name, 0, len(values) - 1)] for name, values in recording.knobs.items())
        study.tell(trial, recording.times.get(key) or worst)
        if key in recording.times:
            tried[key] = None
        if len(tried) == min(BUDGETS[-1], len(recording.times)):
            break
    return list(tried)


def run_kernel_tuner(recording: Recording, seed: int, strategy: str) -> list[tuple]:
    """`tune_cache` leaves failed settings out of the space, so unlike the others these strategies never pay for one."""
    from kernel_tuner.interface import tune_cache

    names = list(recording.knobs)
    entries = {
        ",".join(map(str, key)): {**dict(zip(names, key, strict=True)), "time": time or "RuntimeFailedConfig"}
        for key, time in recording.times.items()
    }
    header = {"device_name": "replay", "kernel_name": "replay", "problem_size": [1], "objective": "time"}
    cache = {**header, "tune_params_keys": names, "tune_params": recording.knobs, "cache": entries}
    random.seed(seed)
    np.random.seed(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "cache.json"
        path.write_text(json.dumps(cache)[:-1] + "\n}")
        options = {"max_fevals": BUDGETS[-1]}
        results, _ = tune_cache(str(path), strategy=strategy, strategy_options=options, lang="C", quiet=True)
    return [tuple(result[name] for name in names) for result in results]


STRATEGIES = {
    "qx": run_qx,
    "random": run_random,
    "optuna_tpe": run_optuna,
    **{f"kernel_tuner_{name}": partial(run_kernel_tuner, strategy=name) for name in KERNEL_TUNER_STRATEGIES},
}


def race(recording: Recording, strategies: dict, seeds: int) -> dict[str, dict[str, float]]:
    table = {}
    for name, run in strategies.items():
        print(f"  {name}", file=sys.stderr, flush=True)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                shares = [recording.shares(run(recording, seed)) for seed in range(seeds)]
        except Exception as error:
            if name == "qx":
                raise
            print(f"  {name} is left out: {error!r}. The peers come with qx-harness[peers].", file=sys.stderr)
            continue
        means = map(statistics.mean, zip(*shares, strict=True))
        table[name] = {str(budget): round(mean, 4) for budget, mean in zip(BUDGETS, means, strict=True)}
    return table


def print_tables(results: dict) -> None:
    everywhere = [name for name in STRATEGIES if all(name in table for table in results.values())]
    mean = {
        name: {str(n): statistics.mean(table[name][str(n)] for table in results.values()) for n in BUDGETS}
        for name in everywhere
    }
    for title, table in {**results, "mean over files": mean}.items():
        print(f"\n{title}\n{'':40}" + "".join(f"{budget:>7}" for budget in BUDGETS))
        for name, shares in table.items():
            print(f"{name:40}" + "".join(f"{share:7.3f}" for share in shares.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="a cache file, .json or .json.gz")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seeds", type=int, default=10)
    usual = [name for name in STRATEGIES if name not in ON_REQUEST]
    parser.add_argument("--only", nargs="+", choices=STRATEGIES, default=usual)
    parser.add_argument(
        "--compile-every", type=int, default=1, metavar="N", help="let qx compile only once per N measurements"
    )
    options = parser.parse_args()
    if min(options.seeds, options.compile_every) < 1:
        parser.error("--seeds and --compile-every start at 1")
    strategies = STRATEGIES | {"qx": partial(run_qx, compile_every=options.compile_every)}
    recordings = {}
    for file in options.files:
        try:
            recordings[file] = Recording.read(Path(file))
        except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{file}: not a readable Kernel Tuner cache file ({error!r}). Name one that `cache=` wrote.")
    results = {}
    for file, recording in recordings.items():
        print(file, file=sys.stderr)
        results[file] = race(recording, {name: strategies[name] for name in options.only}, options.seeds)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_tables(results)


if __name__ == "__main__":
    main()
