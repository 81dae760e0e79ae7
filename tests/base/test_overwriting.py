# SPDX-License-Identifier: MIT
from pathlib import Path

import pytest

from qx.base.errors import BadInput
from qx.base.overwriting import opens_with, require_replaceable


def guard(path, root):
    require_replaceable(path, root, "a report of qx's", opens_with(rb"<!doctype html>.*<title>qx"))


@pytest.mark.parametrize("content", [None, "", "<!doctype html>\n<title>qx report</title>"])
def test_a_missing_or_empty_file_or_one_of_the_kind_may_be_replaced(tmp_path, content):
    if content is not None:
        (tmp_path / "out").write_text(content)
    assert guard(tmp_path / "out", tmp_path) is None


def test_another_kind_of_file_or_a_folder_is_refused(tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>\n<title>My site</title>")
    with pytest.raises(BadInput, match=r"index\.html: not a report of qx's"):
        guard(tmp_path / "index.html", tmp_path)
    with pytest.raises(BadInput, match="not a file"):
        guard(tmp_path, tmp_path)


def test_only_a_link_that_leaves_the_workspace_is_refused(tmp_path, monkeypatch):
    root, elsewhere = tmp_path / "workspace", tmp_path / "elsewhere"
    (root / "real").mkdir(parents=True)
    elsewhere.mkdir()
    (root / "folder").symlink_to(elsewhere)
    (root / "file").symlink_to(elsewhere / "missing")
    (root / "within").symlink_to("real")
    (tmp_path / "shortcut").symlink_to(root)
    monkeypatch.chdir(root)
    for path in (Path("file"), Path("folder/out"), tmp_path / "shortcut/folder/out"):
        with pytest.raises(BadInput, match="follows none out of the workspace"):
            guard(path, root)
    for path in (Path("within/out"), Path("../elsewhere/out"), elsewhere / "out", tmp_path / "shortcut/out"):
        guard(path, root)
