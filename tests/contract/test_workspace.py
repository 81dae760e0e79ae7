# SPDX-License-Identifier: MIT
import pytest

from qx.base.errors import BadInput
from qx.contract.workspace import Workspace
from qx.cpp.knobs import find_knobs, set_knobs
from qx.device.discovery import devices_from
from support import CPU_REPORT

CONTRACT = "kernels/scale/kernel.yaml"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dtypes: [f32]", "dtypes: [f128]", r":5: dtypes.0: .*'f32'"),
        ("deterministic:", "determinstic:", r":20: .*Did you mean 'deterministic'\?"),
        ("shape: [dim]}", "shape: [width]}", r":11: arguments.weight.shape: .*unknown name 'width'"),
        ("default: plain", "default: plain\ndefault: other", r":22: .*given once"),
        ("default: plain", "default: plain\ntolerances: {f32: 0.5}", r":22: tolerances.f32: loosens"),
        ("default: plain", "default: plain\nrules: {rounds: 3}", r":22: rules.rounds: 3 loosens"),
        ("kRepeats:", "kMissing:", r":26: .*no such constant"),
        ("variants/plain.cpp", "../../../plain.cpp", r":24: .*no file of this workspace"),
        ("rows: 128,", "rows: 9000000000,", r":15: .*limit"),
        ("  dim: {min: 1}", "\tdim: {min: 1}", r":8: not valid YAML"),
        ("summary:", "summary: " + "[" * 99 + "]" * 99 + " #", "nested deeper"),
        ("summary:", "summary: &loop [*loop] #", "aliases expanded"),
    ],
)
def test_a_broken_contract_names_its_line_and_cause(planted, old, new, message):
    edit(planted / CONTRACT, old, new)
    with pytest.raises(BadInput, match=f"(?s){CONTRACT}.*{message}"):
        Workspace.find(planted).kernel("scale")


def test_a_contract_reads_the_same_as_people_save_it(planted):
    clean = Workspace.find(planted).kernel("scale").contract
    text = (
        (planted / CONTRACT).read_text().replace("dtypes: [f32]", "\nDtypes: [F32]\n").replace("role: in", "Role: IN")
    )
    (planted / CONTRACT).write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert Workspace.find(planted).kernel("scale").contract == clean


def test_an_unknown_kernel_names_the_known(planted):
    with pytest.raises(BadInput, match=r"unknown kernel 'scael'.*scale"):
        Workspace.find(planted).kernel("scael")


def test_a_route_is_found_by_model_then_class_then_default(planted):
    def routed(name):
        kernel = Workspace.find(planted).kernel("scale")
        routing = kernel.routing(devices_from([CPU_REPORT | {"name": name}])[0])
        cases = [*kernel.contract.priority_cases("cpu"), *kernel.contract.guard_cases("cpu")]
        return [routing.setting_for(case).knobs["kRepeats"] for case in cases], routing.origin

    assert routed("Xeon") == ([16, 16], "the contract's default, plain")
    route = planted / "kernels/scale/routes/xeon.yaml"
    route.parent.mkdir()
    route.write_text(
        "device: Xeon\nclass: cpu\nrules: [{shape: {rows: {min: 64}}, variant: plain, knobs: {kRepeats: 1}}]"
    )
    assert routed("Xeon") == ([1, 16], "kernels/scale/routes/xeon.yaml")
    assert routed("EPYC") == ([1, 16], "kernels/scale/routes/xeon.yaml, borrowed from Xeon")


@pytest.mark.parametrize(
    ("name", "architecture", "lender"),
    [
        ("Core", "avx2", "epyc-avx2"),
        ("EPYC", "amx", "xeon-amx"),
        ("EPYC", "avx512", "epyc-avx2"),
        ("Core", "sse", "opteron"),
    ],
)
def test_a_device_borrows_the_route_of_the_most_alike(planted, name, architecture, lender):
    (planted / "kernels/scale/routes").mkdir()
    heads = {"epyc-avx2": "EPYC\narchitecture: avx2", "opteron": "Opteron", "xeon-amx": "Xeon\narchitecture: amx"}
    for file, head in heads.items():
        (planted / f"kernels/scale/routes/{file}.yaml").write_text(f"device: {head}\nclass: cpu\nrules: []")
    device = devices_from([CPU_REPORT])[0].model_copy(update={"name": name, "architecture": architecture})
    origin = Workspace.find(planted).kernel("scale").routing(device).origin
    assert origin.startswith(f"kernels/scale/routes/{lender}.yaml, borrowed")


def test_a_knob_is_rewritten_and_nothing_else():
    source = "// constexpr int kA = 1;\r\nstatic constexpr std::size_t kA = 1'024u;\r\n"
    source += "constexpr bool kB{true};constexpr int kC = kA * 2;"
    assert find_knobs(source) == {"kA": 1024, "kB": 1}
    assert set_knobs(source, {"kA": 8, "kB": 0}) == source.replace("1'024u", "8u").replace("true", "false")
