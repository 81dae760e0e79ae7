# SPDX-License-Identifier: MIT
import gzip
import json
import math
import random

import search_race
from qx.propose.search.space import KnobGrid, Space
from qx.propose.search.strategy import Chooser, explore, fastest_first

SIZES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
BEST = (4, 16, 2, 8, 4, 8)


def bowl(point):
    return 1 + sum(math.log2(value / best) ** 2 for value, best in zip(point[1:], BEST, strict=False)) / 10


class Formula:
    def __init__(self, time, budget):
        self.measure, self.budget = time, budget

    def goes_on(self, times):
        return len(times) < self.budget

    def batch_size(self, waiting):
        return 1

    def prepare(self, points):
        return points


def searched(knobs, time, budget, allows=lambda knobs: True, earlier=None):
    rng = random.Random(0)
    chooser = Chooser(Space([KnobGrid({f"k{n}": SIZES for n in range(knobs)}, allows)], rng), rng, earlier=earlier)
    explore(chooser, Formula(time, budget))
    return chooser


def test_a_million_settings_with_noise_failures_and_constraints():
    noise, asked = random.Random(1), []

    def allows(knobs):
        asked.append(knobs)
        return knobs["k0"] * knobs["k1"] <= 128

    chooser = searched(6, lambda p: None if p[3] > 16 else bowl(p) * noise.lognormvariate(0, 0.03), 60, allows)
    assert bowl(fastest_first(chooser.times)[0]) < 1.15
    assert all(point[1] * point[2] <= 128 for point in chooser.times)
    assert len(asked) < 50_000
    assert 700_000 < chooser.space.size < 900_000


def test_a_small_space_is_measured_once_each_even_if_all_fail():
    assert sorted(searched(1, lambda point: None, 99).times) == [(0, size) for size in SIZES]


def test_times_from_a_like_case_give_a_head_start():
    earlier = searched(4, lambda point: 50 * bowl(point), 40).times
    earlier = {point: time for point, time in earlier.items() if bowl(point) > 1}
    warm, cold = (min(searched(4, bowl, 5, earlier=known).times.values()) for known in (earlier, None))
    assert warm < 1.1 < cold


def test_the_race_reads_a_cache_file_with_words_and_failures(tmp_path):
    knobs = {"size": SIZES, "kind": ["float", "half"]}
    entries = [{"size": s, "kind": k, "time": s + len(k) if s > 1 else "Failed"} for s in SIZES for k in knobs["kind"]]
    cache = {"tune_params_keys": list(knobs), "tune_params": knobs, "cache": dict(enumerate(entries))}
    (tmp_path / "c.json.gz").write_bytes(gzip.compress(json.dumps(cache).encode()))
    recording = search_race.Recording.read(tmp_path / "c.json.gz")
    assert search_race.race(recording, {"qx": search_race.run_qx}, 1) == {"qx": {"50": 1, "100": 1}}
    assert recording.shares([(1, "half"), (8, "half")]) == [0.5, 0.5]


def test_settings_that_spill_are_measured_last_and_the_least_first():
    rng = random.Random(0)
    chooser = Chooser(Space([KnobGrid({"k": SIZES}, lambda knobs: True)], rng), rng)
    explore(chooser, Formula(bowl, 99), spill_bytes=lambda point: 100 * point[1] * (point[1] >= 8))
    sizes = [size for _, size in chooser.times]
    assert sorted(sizes[:5]) + sizes[5:] == SIZES
