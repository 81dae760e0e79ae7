# SPDX-License-Identifier: MIT
import threading
from dataclasses import replace

import psutil
import pytest

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device import locks
from qx.device.builds.builder import Builder, BuildFailure, Entry
from qx.device.builds.cache import BuildCache
from qx.device.builds.compiler import check_flags
from qx.device.builds.units import CompileOptions, make_unit
from qx.device.session import make_compiler
from support import PLANTED_SOURCE

PROGRESS = Progress()


@pytest.fixture
def builder(planted, tmp_path):
    return Builder(make_compiler(Workspace.find(planted), tmp_path), BuildCache(tmp_path / "cache"))


def unit(root, **knobs):
    return make_unit(Workspace.find(root).kernel("scale"), Setting(variant="plain", knobs=knobs), "f32")


def test_settings_share_a_compile_that_survives_a_broken_one(planted, builder):
    source = planted / PLANTED_SOURCE
    extra = 'constexpr int kUnused = 0;\nconstexpr int kShift = 0;\nstatic_assert(kRepeats != 3, "three");\ntemplate'
    source.write_text(source.read_text().replace("template", extra).replace("+ at[1];", "+ at[1] + kShift;"))
    settings = [{"kRepeats": 2}, {"kRepeats": 2, "kUnused": 1}, {"kRepeats": 4}, {"kRepeats": 2, "kShift": 1}]
    good, broken = [unit(planted, **knobs) for knobs in settings], unit(planted, kRepeats=3)
    built = builder.build([*good, broken], progress=PROGRESS)

    assert len({built[each].library for each in good}) == 1
    assert built[broken].reason == "build_failed"
    assert built[broken].diagnostic.startswith(f"{PLANTED_SOURCE}:10:") and "three" in built[broken].diagnostic
    first, twin, other_host_code, other_device_code = (builder.fingerprint(each, built[each]) for each in good)
    assert first == twin and len({first, other_host_code, other_device_code}) == 3

    library = built[good[0]].library.path
    assert isinstance(builder.find(good[0]), Entry)
    library.write_bytes(library.read_bytes()[:100])
    assert builder.find(good[0]) is None


def test_two_variants_with_the_same_text_build_together(planted, builder):
    first = unit(planted, kRepeats=7)
    twins = [first, replace(first, path="kernels/scale/variants/copy.cpp")]
    built = builder.build(twins, progress=PROGRESS)
    assert all(isinstance(built[each], Entry) for each in twins)


def test_the_key_covers_source_headers_flags_and_compiler(planted, builder):
    (planted / "kernels/scale/variants/extra.hpp").write_text("// one")
    (planted / PLANTED_SOURCE).write_text('#include "extra.hpp"\n' + (planted / PLANTED_SOURCE).read_text())
    first = unit(planted)
    (planted / "kernels/scale/variants/extra.hpp").write_text("// two")
    compiler = builder.compiler
    others = [
        replace(compiler, profile_flags=("-O3",)),
        replace(compiler, toolchain=replace(compiler.toolchain, identity="next")),
    ]
    keys = [builder.key(each) for each in (first, unit(planted), unit(planted, kRepeats=1))]
    keys += [Builder(other, builder.cache).key(first) for other in others]
    keys.append(builder.key(replace(first, options=CompileOptions(first.options.headers, (), ("-DX",), ()))))
    assert len(set(keys)) == 6


def test_a_hung_compiler_dies_with_its_children(planted, builder, tmp_path):
    fake = tmp_path / "icpx"
    fake.write_text("#!/bin/sh\n[ -e control.cpp ] && exec cp control.cpp qx-output\nsleep 987.25 &\nsleep 987.25\n")
    fake.chmod(0o755)
    compiler = builder.compiler
    hanging = replace(
        compiler,
        toolchain=replace(compiler.toolchain, compiler=fake),
        sandbox=replace(compiler.sandbox, installed=(fake,)),
        timeout_s=0.5,
    )
    [result] = Builder(hanging, builder.cache).build([unit(planted)], progress=PROGRESS).values()
    assert result == BuildFailure("timeout", "killed after 0.5 s")
    sleepers = [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "987.25"]]
    assert not psutil.wait_procs(sleepers, timeout=5)[1]


def test_the_sandbox_shows_no_home_network_or_secret(builder, tmp_path, monkeypatch):
    sandbox, inside, secret = builder.compiler.sandbox, tmp_path / "inside", tmp_path / "secret"
    if not sandbox.bwrap:
        pytest.skip(sandbox.refusal)
    inside.mkdir()
    secret.write_text("hunter2")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hunter2")
    script = f"env; cat {secret}; echo new > {secret}; touch made /usr/made; tail -n +3 /proc/net/dev | grep -c -v lo:"
    output = sandbox.run(["/bin/sh", "-c", script], inside, 30, PROGRESS).output
    assert "hunter2" not in output and "Read-only file system" in output and output.endswith("0\n")
    assert (inside / "made").exists() and secret.read_text() == "hunter2"


def test_nothing_shares_a_device_while_it_is_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_FOLDER", tmp_path)
    entered = threading.Event()

    def compile_something():
        with locks.hold("cpu", PROGRESS, alone=False):
            entered.set()

    with locks.hold("cpu", PROGRESS, alone=True):
        threading.Thread(target=compile_something).start()
        assert not entered.wait(0.3)
    assert entered.wait(30)


def test_qx_owns_the_floating_point_flags():
    with pytest.raises(BadInput, match=r"qx.yaml: the flag -ffast-math"):
        check_flags(["-O3", "-ffast-math"], "qx.yaml")
