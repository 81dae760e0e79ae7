# SPDX-License-Identifier: MIT
"""The real installer, on a channel of tiny packages in a folder."""

import asyncio
import hashlib
import io
import json
import os
import tarfile

import pytest
from rattler.index import index_fs

from qx.base.errors import NeedsPerson
from qx.device.installation import users_channel
from qx.device.toolchain import find_toolchain, for_other_machines, pinned_prefix
from support import qx

ICPX = '#!/bin/sh\necho "A compiler $*"\n'
PACKAGES = [
    ("dpcpp_linux-64", "2025.3.2", {"bin/icpx": ICPX, "bin/.dpcpp_linux-64-post-link.sh": 'touch "$PREFIX/ran"\n'}),
    ("bubblewrap", "1", {"include/sycl.hpp": "// a header\n"}),
    *(("gxx_linux-64", version, {"gcc": version}) for version in ("12.4.0", "16.2.0")),
    *(("sysroot_linux-64", version, {"glibc": version}) for version in ("2.28", "2.34")),
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CONDARC", "CONDA_CHANNEL_ALIAS", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache", "PATH": "/usr/bin:/bin"}.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path


@pytest.fixture
def mirror(home):
    folder = home / "mirror/conda-forge/linux-64"
    folder.mkdir(parents=True)
    for name, version, files in PACKAGES:
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "linux-64"}
        paths = [
            {"_path": path, "path_type": "hardlink", "size_in_bytes": len(text)}
            | {"sha256": hashlib.sha256(text.encode()).hexdigest()}
            for path, text in files.items()
        ]
        info = {"info/index.json": index, "info/paths.json": {"paths": paths, "paths_version": 1}}
        with tarfile.open(folder / f"{name}-{version}-0.tar.bz2", "w:bz2") as archive:
            for path, text in (files | {path: json.dumps(data) for path, data in info.items()}).items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
    asyncio.run(index_fs(folder.parent))
    (home / ".condarc").write_text(f"channel_alias: {(home / 'mirror').as_uri()}\n")
    return folder


def test_it_installs_pinned_packages_from_the_users_mirror_and_mends_them(home, mirror):
    prefix = pinned_prefix()
    qx(home, "toolchain", "install", "--yes")
    assert [(prefix / name).read_text() for name in ("gcc", "glibc")] == ["12.4.0", "2.28"]
    assert not (prefix / "ran").exists()
    assert {path.name for path in (home / "cache").glob("*/*")} == {prefix.name, "install.lock"}
    assert f"--sysroot={prefix}/" in for_other_machines(find_toolchain()).version
    assert "licence" not in qx(home, "toolchain", "install").stdout

    (prefix / "bin/icpx").unlink()
    qx(home, "toolchain", "install", "--yes")
    assert (prefix / "bin/icpx").read_text() == ICPX
    (prefix / "include/sycl.hpp").write_text("// a")
    qx(home, "toolchain", "install", "--yes")
    assert (prefix / "include/sycl.hpp").read_text() == "// a header\n"

    (prefix / "bin/icpx").chmod(0o644)
    assert "qx toolchain install --reinstall" in qx(home, "toolchain", "install", "--yes", status=3).stderr
    qx(home, "toolchain", "install", "--reinstall", "--yes")

    mirror.parent.rename(home / "gone")
    assert "mirror" in qx(home, "toolchain", "install", "--reinstall", "--yes", status=3).stderr
    assert find_toolchain().version.startswith("A compiler")


def test_a_broken_compiler_on_path_is_not_sent_to_the_installer_alone(home, monkeypatch):
    (home / "icpx").write_text("#!/bin/sh\nexit 1\n")
    (home / "icpx").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    with pytest.raises(NeedsPerson, match="take it off PATH"):
        find_toolchain()


@pytest.mark.parametrize(
    ("settings", "channel"),
    [
        ("", "conda-forge"),
        ("channels: [defaults, conda-forge]", "conda-forge"),
        ("channel_alias: https://mirror.invalid/conda/", "https://mirror.invalid/conda/conda-forge"),
        ("custom_channels: {conda-forge: 'https://mirror.invalid'}", "https://mirror.invalid/conda-forge"),
        ("channels: [defaults, 'https://mirror.invalid/conda-forge']", "https://mirror.invalid/conda-forge"),
        ("mirrored_channels: {conda-forge: ['https://mirror.invalid/forge']}", "https://mirror.invalid/forge"),
    ],
)
def test_each_way_to_name_a_mirror(home, settings, channel):
    (home / ".condarc").write_text(settings)
    assert users_channel() == channel


def test_the_identity_follows_the_gcc_that_the_compiler_finds(home):
    compiler = home / "icpx"
    compiler.write_text('#!/bin/sh\necho A compiler\necho "Selected GCC installation: $(cat ~/gcc)" >&2\n')
    compiler.chmod(0o755)
    identities = set()
    for version in ("12", "13", "12"):
        (home / "gcc").write_text(f"/usr/lib/gcc/{version}")
        identities.add(find_toolchain(str(compiler)).identity)
    assert len(identities) == 2


def test_a_pack_is_built_by_the_compiler_for_other_machines(home, planted):
    (pinned_prefix() / "bin").mkdir(parents=True)
    (pinned_prefix() / ".qx-installed").touch()
    for name in ("icpx", "icpx-portable"):
        (pinned_prefix() / "bin" / name).write_text(ICPX)
        (pinned_prefix() / "bin" / name).chmod(0o755)
    assert "bin/icpx-portable cannot build" in qx(planted, "build", "--pack", home / "scale.qxpack", status=3).stderr
