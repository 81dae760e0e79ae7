# SPDX-License-Identifier: MIT
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qx.contract.kernels.formula import FormulaError, evaluate, names_in, parse

VALUES = {"a": 7, "b": 3, "sizes": (16, 32)}
TREES = st.recursive(
    st.sampled_from([("a", 7), ("b", 3), ("2", 2)]),
    lambda inner: st.one_of(
        st.builds(lambda x, y: (f"({x[0]} + {y[0]})", x[1] + y[1]), inner, inner),
        st.builds(lambda x, y: (f"({x[0]} - {y[0]})", x[1] - y[1]), inner, inner),
        st.builds(lambda x, y: (f"({x[0]} * {y[0]})", x[1] * y[1]), inner, inner),
        st.builds(lambda x, y: (f"max({x[0]}, {y[0]})", max(x[1], y[1])), inner, inner),
        st.builds(lambda x: (f"ceil_div({x[0]}, b)", -(-x[1] // 3)), inner),
    ),
    max_leaves=20,
)


@given(TREES)
def test_arithmetic_has_its_value(tree):
    assert evaluate(tree[0], VALUES) == tree[1]


@given(st.text("ab2 9()+-*/%,.<=[]_'\0\n") | st.text())
def test_any_text_gives_a_number_or_a_formula_error(text):
    with contextlib.suppress(FormulaError):
        assert isinstance(evaluate(text, VALUES), int | float)


def test_conditions():
    assert evaluate("32 in sizes and 1 < b < a and not a % 2 == 0", VALUES)
    assert evaluate("a if b > 3 else b", VALUES) == 3
    assert names_in("max(a, b) + c") == {"a", "b", "c"}


@pytest.mark.parametrize(
    "text",
    ["__import__('os')", "a.real", "[a]", "'a' * 9", "9 ** 9 ** 9", "a / 0", "-" * 200 + "a", "a + " * 400 + "a", "c"],
)
def test_anything_more_is_refused(text):
    with pytest.raises(FormulaError):
        evaluate(text, VALUES)


def test_a_list_of_one_needs_no_comma():
    assert [evaluate("kA in (1)", {"kA": value}) for value in (1, 2)] == [True, False]


@pytest.mark.parametrize(
    "text", ["rows <= 1,000", "2,5 * rows", "ceil_div(rows)", "min(rows)", "max + 1", "(1, 2) + 1"]
)
def test_a_formula_that_could_never_have_a_value_is_refused_when_read(text):
    with pytest.raises(FormulaError):
        parse(text)
