# SPDX-License-Identifier: MIT
"""A fault of the machine, or of a path, is never a candidate's."""

import shutil
from dataclasses import replace

import pytest

from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.settings import Settings
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Builder, Entry
from qx.device.builds.cache import BuildCache
from qx.device.builds.units import make_unit
from qx.device.session import make_compiler, open_session, scratch_folder
from support import make_planted

PROGRESS = Progress()
BUILDS_THE_CONTROL = "[ -e control.cpp ] && exec cp control.cpp qx-output"


@pytest.fixture
def build_with(planted, tmp_path):
    """Builds the planted kernel with a shell script for a compiler."""

    def build(script):
        fake, scratch = tmp_path / "icpx", tmp_path / "scratch"
        fake.write_text(f"#!/bin/sh\n{script}\nexit 1\n")
        fake.chmod(0o755)
        scratch.mkdir()
        real = make_compiler(Workspace.find(planted), scratch)
        compiler = replace(
            real, toolchain=replace(real.toolchain, compiler=fake), sandbox=replace(real.sandbox, installed=(fake,))
        )
        unit = make_unit(Workspace.find(planted).kernel("scale"), Setting(variant="plain"), "f32")
        return Builder(compiler, BuildCache(tmp_path / "cache")).build([unit], progress=PROGRESS)[unit]

    return build


def test_a_kernel_builds_and_loads_in_a_folder_of_any_name(tmp_path):
    root = make_planted(tmp_path / "kernels,v2 é:=$x;'\"%d#@")
    (root / "build/qx").unlink()
    workspace = Workspace.find(root)
    unit = make_unit(workspace.kernel("scale"), Setting(variant="plain"), "f32")
    with open_session(workspace, "cpu", PROGRESS) as session:
        entry = session.builder.build([unit], progress=PROGRESS)[unit]
        assert isinstance(entry, Entry), entry
        with session.start([entry]) as worker:
            assert session.ready(worker, timed=False).kernel_memory(unit.namespace)


@pytest.mark.parametrize("name", ["two\nlines", "$ORIGIN", "latin\udce9"])
def test_a_path_from_which_nothing_loads_is_refused(tmp_path, name):
    with pytest.raises(NeedsPerson, match="Rename the folder"), scratch_folder(Workspace(tmp_path / name, Settings())):
        pass


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"{BUILDS_THE_CONTROL}\necho 'fatal error: IO failure: No space left on device'", "lies with this machine"),
        (f"{BUILDS_THE_CONTROL}\necho 'ld: cannot open x.o: Too many open files'", "lies with this machine"),
        (f"{BUILDS_THE_CONTROL}\nkill -9 $$", "lies with this machine"),
        ("echo \"batch.cpp:1:10: fatal error: 'sycl/sycl.hpp' file not found\"", "even a one-line kernel"),
        ("echo '/opt/include/c++/vector:9:1: error: expected unqualified-id'", "even a one-line kernel"),
        ("echo 'icpx: error: unknown argument: -fno-such-flag'", "even a one-line kernel"),
        ("", "even a one-line kernel"),
    ],
)
def test_a_compiler_that_fails_for_the_machine_stops_for_a_person(build_with, script, message):
    with pytest.raises(NeedsPerson, match=message):
        build_with(script)


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("batch.cpp:3:2: error: No space left on device", "build_failed"),
        ("/opt/include/sycl/vector.hpp:9:1: error: static assertion failed", "build_failed"),
        ("ld: cannot find -lmkl_sycl", "needs_device"),
    ],
)
def test_a_source_is_blamed_where_a_sound_one_builds(build_with, said, reason):
    failure = build_with(f"{BUILDS_THE_CONTROL}\necho '{said}'")
    assert (failure.reason, failure.diagnostic) == (reason, said)


def test_a_deleted_build_folder_is_named(planted):
    workspace = Workspace.find(planted)
    with scratch_folder(workspace) as scratch:
        compiler = make_compiler(workspace, scratch)
        shutil.rmtree(planted / "build")
        with pytest.raises(NeedsPerson, match="was deleted while qx ran"):
            compiler.compile({}, [], PROGRESS)
