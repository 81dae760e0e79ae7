# SPDX-License-Identifier: MIT
import pytest

from qx.base.errors import BadInput
from qx.base.yamlfile import load_model
from qx.contract.kernels.kernel import Contract
from support import PROJECT

PLANTED = (PROJECT / "tests/workspaces/planted/kernels/scale/kernel.yaml").read_text()
FACTOR, OUT = "role: scalar, range: [0.5, 2]", "role: out,"


def load(old, new):
    assert old in PLANTED
    return load_model(Contract, PLANTED.replace(old, new), "kernel.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("default:", "error_budget: {f32: 0.01}\ndefault:", r":21: error_budget.f32: is over the tolerance"),
        ("default:", "tolerances: {f32: 1.0e-5}\nerror_budget: {f32: 1.0e-4}\ndefault:", "over the tolerance"),
        ("default:", "error_budget: {i32: 0.001}\ndefault:", "compared exactly"),
        (OUT, f"{OUT} may_alias: [y],", r":12: .*'y' is no `in` argument. Use: x, weight"),
        (OUT, f"{OUT} dtype: f16, may_alias: [x],", "differ in dtype"),
        ("shape: [dim]}", "shape: [dim], may_alias: [x]}", "only an `out`"),
        (OUT, f"{OUT} default: 0,", "only an `in`"),
        (FACTOR, f"{FACTOR}, dtype: f8e4m3", "only a tensor can be fp8"),
        (FACTOR, "role: scalar, dtype: u16, range: [0, 70000]", "u16 holds 0 to 65535"),
        ("kRepeats:", "dim:", "a dimension has this name"),
        ("    knobs:", "    constraints: [kRepeats % 0 == 1]\n    knobs:", "has no value"),
        ("guards:\n", "guards:\n" + "  - {shape: {rows: 3, dim: 3}}\n" * 1000, "at most 1000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_contract_at_odds_with_itself_is_refused(old, new, message):
    with pytest.raises(BadInput, match=message):
        load(old, new)


def test_only_an_integer_that_a_double_would_round_is_a_wide_scalar():
    wide = load(FACTOR, "role: scalar, dtype: u64, range: [0, 18446744073709551615]")
    assert wide.wide_scalars == ["factor"] and wide.arguments["factor"].range[1] == 2**64 - 1
    assert load(FACTOR, "role: scalar, dtype: i64, range: [0, 1000]").wide_scalars == []
