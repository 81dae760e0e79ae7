# SPDX-License-Identifier: MIT
import pytest

from qx.base.errors import BadInput
from qx.base.yaml_edits import append
from qx.base.yamlfile import load_data, load_model
from qx.contract.kernels.kernel import Contract
from qx.contract.settings import Settings
from qx.contract.workspace import Workspace
from qx.device.builds.pack import MANIFEST
from support import PLANTED_SOURCE


def settings(text):
    return load_model(Settings, text, "qx.yaml")


def test_yaml_is_read_as_1_2():
    text = "a: [0100, 1e-3, off, no, 1:30, 2026-01-02, true]\nnull: [64,128,256]\nb: &b {c: 1}\nd: {<<: *b, e: 2}"
    assert load_data(text, "f") == {
        "a": [100, 0.001, "off", "no", "1:30", "2026-01-02", True],
        "null": [64, 128, 256],
        "b": {"c": 1},
        "d": {"c": 1, "e": 2},
    }
    assert append("a: [0100, off]", ["a"], 3) == "a: [0100, off, 3]"


def test_an_argument_may_be_named_off_and_a_switch_may_say_yes(planted):
    text = (planted / "kernels/scale/kernel.yaml").read_text().replace("factor", "off").replace("true", "yes")
    contract = load_model(Contract, text.replace("dim: 1024", "dim: 0100"), "kernel.yaml")
    assert (contract.named("scalar"), contract.deterministic) == (["off"], True)
    assert contract.priority[0].shape == {"rows": 128, "dim": 100}


def test_a_number_where_text_belongs_stays_as_typed():
    read = settings("targets: [4090]\nmodels: {command: [ask, 1.10, 007, 1e3]}")
    assert (read.targets, read.models.command) == (["4090"], ["ask", "1.10", "007", "1e3"])


@pytest.mark.parametrize("value", ["[1,024]", "[768, 1,536]", "[1,536, 2,304]", "{rows: 4,096, dim: 8}"])
def test_a_thousands_comma_is_not_taken_for_two_values(value):
    with pytest.raises(BadInput, match=r"f:2: \d,\d{3} reads as two values"):
        load_data(f"a: 1\nb: {value}", "f")


def test_no_break_spaces_are_spaces():
    text = "gates:\n  - {name: a, run: [make test], proof: [ok]}"
    assert settings(text.replace(" ", "\xa0")) == settings(text)


@pytest.mark.parametrize(("line", "cause"), [("\t- a", "a tab"), ("```", "a backtick"), ("- *.cpp", "in quotes")])
def test_a_stray_character_is_named(line, cause):
    with pytest.raises(BadInput, match=f"qx.yaml:2: .*{cause}"):
        settings(f"frozen:\n{line}")


def test_a_bar_is_a_share_or_a_percentage():
    rules = settings("rules: {knob_bar: 5%, source_bar: 150 %, regression_limit: 0.01}").rules
    assert (rules.knob_bar, rules.tightened_by(rules).source_bar, rules.regression_limit) == (0.05, 1.5, 0.01)
    for value in ("5", "1.05", "'5'"):
        with pytest.raises(BadInput, match=r"qx.yaml:2: rules.knob_bar: [\d.]+ may mean"):
            settings(f"rules:\n  knob_bar: {value}")


@pytest.mark.parametrize(("length", "message"), [(60_000, "50,000 characters"), (30_000, "aliases expanded")])
def test_an_aliased_command_counts_each_time(length, message):
    with pytest.raises(BadInput, match=f"qx.yaml:2: .*{message}"):
        settings(f"gates:\n- {{name: a, proof: [ok], run: [&c {'x' * length}{', *c' * 2000}]}}")


def frozen(root, patterns):
    (root / "qx.yaml").write_text("frozen:\n" + "".join(f"- '{pattern}'\n" for pattern in patterns.split()))
    return Workspace.find(root).settings.is_frozen(PLANTED_SOURCE)


def test_frozen_takes_the_patterns_of_git(planted):
    spellings = "kernels/scale/variants/ kernels/scale ./kernels/scale/variants/plain.cpp /kernels plain.cpp variants/"
    for pattern in [*spellings.split(), "*.cpp", "kernels/**/plain.cpp", "kernels/*.cpp"]:
        assert frozen(planted, pattern), pattern
    for patterns in ("reference.py", "kernels/*/routes/", "kernels/scale/** !plain.cpp"):
        assert not frozen(planted, patterns), patterns


@pytest.mark.parametrize("pattern", ["kernels/scael", "/plain.cpp", "plain.cpp/", "../kernels"])
def test_a_frozen_pattern_that_matches_nothing_is_refused(planted, pattern):
    with pytest.raises(BadInput, match=r"qx.yaml:3: frozen: .* matches no file"):
        frozen(planted, f"plain.cpp {pattern}")


def test_a_pack_need_not_hold_the_frozen_files(planted):
    (planted / MANIFEST).write_text("{}")
    assert frozen(planted, "plain.cpp vendor/")
