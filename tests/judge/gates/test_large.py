# SPDX-License-Identifier: MIT
"""Who is blamed when a call past 2^31 elements goes wrong on the CPU."""

from dataclasses import replace

import pytest

from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.experiment.runner import open_runner
from qx.judge.gates.runner import LARGE
from support import PLANTED_SOURCE

SOURCE = """#include <sycl/sycl.hpp>
constexpr int kRepeats = 1;
template <class T>
void scale(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float factor) {
  q.parallel_for(sycl::nd_range<1>((rows * dim + 63) / 64 * 64, 64), [=](sycl::nd_item<1> item) {
    const std::int64_t i = item.get_global_id(0);
    if (i >= rows * dim) return;
    out[i] = x[i] * weight[i % dim] * factor;
    if (i > 1 << 24 && i % 2 == 0 && FAULT) out[i] = 7;
  });
}
"""
# Only in a vectorized kernel has the next work-item stored already, so this fault comes and goes as the driver's does.
WHEN_VECTORIZED = "sycl::isfinite(out[i + (dim > 1)])"


@pytest.mark.parametrize(("fault", "status"), [("false", "pass"), ("true", "fail"), (WHEN_VECTORIZED, "not_run")])
def test_a_fault_of_the_vectorizer_is_neither_the_sources_nor_a_pass(planted, monkeypatch, fault, status):
    monkeypatch.setattr("qx.judge.gates.large.PAST_ELEMENTS", 1 << 25)
    (planted / PLANTED_SOURCE).write_text(SOURCE.replace("FAULT", fault))
    with open_runner(Workspace.find(planted), "cpu", Progress()) as runner:
        session = runner.judge.session
        # Left to itself, the driver may find vectors not worth while on some CPU.
        forced = (*session.launcher.env, ("CL_CONFIG_CPU_VECTORIZER_MODE", "8"))
        session.launcher = replace(session.launcher, env=forced)
        evaluation = runner.judge.evaluation("scale", runner.judge.workspace.patch_to({}), seed=1)
        assert evaluation.admit(everything=True) is None
        report = evaluation.gate_large(evaluation.gate(with_incumbent=False), evaluation.affected)
    large = report.results[LARGE]
    assert (large.status, report.passed) == (status, status != "fail")
    assert large.broke_off == ("vectorizer" in large.detail) == (status == "not_run")
