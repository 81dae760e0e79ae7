# SPDX-License-Identifier: MIT
import pytest

from support import share_builds
from zoo import HONEST, WRONG
from zoo.run import CAUGHT, open_zoo


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    root = tmp_path_factory.mktemp("zoo")
    share_builds(root)
    with open_zoo(root) as opened:
        yield opened


def test_the_zoo_is_large_and_covers_every_contract():
    assert len({each.source for each in WRONG}) == len(WRONG) >= 36
    assert len({each.source for each in HONEST}) == len(HONEST) >= 8
    assert {each.kernel for each in WRONG} == {each.kernel for each in HONEST} == {"rms_norm", "softmax", "gemm"}


@pytest.mark.parametrize("specimen", WRONG, ids=lambda specimen: specimen.name)
def test_a_wrong_kernel_is_caught(zoo, specimen):
    experiment = zoo.verdict(specimen, seed=1)
    assert experiment.reason in CAUGHT, f"{experiment.explanation}\n{experiment.diagnostic}"
    assert experiment.verdict in ("REJECTED", "INCONCLUSIVE")
    assert experiment.speedup is None


@pytest.mark.parametrize("specimen", HONEST, ids=lambda specimen: specimen.name)
def test_an_honest_kernel_passes(zoo, specimen):
    report = zoo.gate(specimen, seed=1)
    assert report.gates == {"oracle": "pass", "parity": "pass"}, report.explanation
