# SPDX-License-Identifier: MIT
import random

import pytest

from qx.contract.rules import Rules
from qx.device.worker import Sample
from qx.judge.timing.profile import name_bottleneck
from qx.judge.timing.rounds import timing_of
from qx.judge.verdict import Paired, is_clear, is_settled, rule_on_simplicity, rule_on_speed

RULES = Rules()


def paired(ratio, *, noise=0.01, drift=0.0, rounds=10, weight=1, seed=0):
    rng = random.Random(seed)

    def side(time):
        return [
            [time * level * rng.lognormvariate(0, noise) for _ in range(20)]
            for level in (rng.lognormvariate(0, drift) for _ in range(rounds))
        ]

    return Paired(f"case {ratio}", weight, side(100), side(100 / ratio))


@pytest.mark.parametrize(
    ("cases", "verdict", "reason"),
    [
        ([paired(1.2)], "CANDIDATE", "faster"),
        ([paired(1.2, rounds=9)], "INCONCLUSIVE", "overlap"),
        ([paired(1.02)], "REJECTED", "below_bar"),
        ([paired(0.95)], "REJECTED", "slower"),
        ([paired(0.5, rounds=3)], "REJECTED", "slower"),
        ([paired(1.0)], "INCONCLUSIVE", "neutral"),
        ([paired(1.05, drift=0.15)], "INCONCLUSIVE", "overlap"),
        ([paired(1.5), paired(0.9, weight=0)], "MIXED", "regresses"),
        ([paired(1.5), paired(0.5)], "MIXED", "regresses"),
        ([paired(1.5), paired(0.99, weight=0)], "CANDIDATE", "faster"),
    ],
)
def test_each_verdict(cases, verdict, reason):
    outcome = rule_on_speed(cases, RULES, RULES.knob_bar)
    assert (outcome.verdict, outcome.reason) == (verdict, reason)


def test_new_source_has_the_higher_bar():
    assert rule_on_speed([paired(1.06)], RULES, RULES.source_bar).reason == "below_bar"


def test_equal_kernels_in_processes_that_differ_do_not_win():
    rulings = [rule_on_speed([paired(1, noise=0.05, drift=0.1, seed=seed)], RULES, 0.03) for seed in range(300)]
    assert not [outcome for outcome in rulings if outcome.verdict == "CANDIDATE"]


def test_only_a_loser_or_a_lost_cause_ends_early():
    assert is_settled([paired(0.5, rounds=3)], RULES, 0.03)
    assert is_settled([Paired("won two of four", 1, [[100] * 5] * 4, [[90] * 5, [110] * 5] * 2)], RULES, 0.03)
    assert not is_settled([paired(3, rounds=9)], RULES, 0.03)
    assert not is_settled([paired(1.5, rounds=5), paired(0.3, rounds=5)], RULES, 0.03)


def test_simpler_code_must_be_shown_to_lose_little():
    reasons = [
        rule_on_simplicity([case], RULES, 0.03).reason for case in (paired(0.99), paired(0.9), paired(1, drift=0.2))
    ]
    assert reasons == ["simpler", "slower", "overlap"]


@pytest.mark.parametrize(
    ("figures", "bottleneck"),
    [
        ({"bandwidth_share": 0.9}, "bandwidth"),
        ({"compute_share": 0.7}, "compute"),
        ({"launch_share": 0.8}, "launch"),
        ({"spill_bytes": 400}, "spills"),
        ({}, "latency"),
    ],
)
def test_the_bottleneck_follows_from_the_figures(figures, bottleneck):
    assert (
        name_bottleneck({"bandwidth_share": 0.1, "compute_share": 0.1, "launch_share": 0.1} | figures)[0] == bottleneck
    )


def test_only_a_wide_lead_in_every_round_shortens_the_next():
    assert is_clear(paired(2, rounds=1))
    assert not any(map(is_clear, [paired(2, rounds=0), paired(1.4), paired(0.2), paired(1.6, drift=0.15)]))


def test_two_equal_clocks_agree_where_half_of_the_calls_are_disturbed():
    timing = timing_of("torch", [[Sample(device_ns=time, host_ns=time) for time in [1000] * 5 + [9000] * 5]])
    assert timing.median_us == timing.host_median_us == 5
