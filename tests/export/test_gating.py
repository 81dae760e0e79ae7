# SPDX-License-Identifier: MIT
"""Nothing is shipped that has not passed both gates on its device, as its files are now."""

import json
import shutil
from pathlib import Path

import pytest

from qx.base.errors import NeedsPerson
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.export.coverage import is_gated
from qx.record.store import Store, record_path
from qx.torch import load
from support import qx, qx_json

ROUTE = "kernels/delete/routes/another-cpu.yaml"


@pytest.fixture
def copy(root, ops, tmp_path):
    return shutil.copytree(root, tmp_path / "copy", symlinks=True)


@pytest.fixture
def record(root, ops):
    (found,) = [each for each in Store(root).experiments() if each.kernel == "delete"]
    return found


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def routing(root, record):
    return Workspace.find(root).kernel("delete").routing(record.environment.device)


def test_loading_has_gated_the_borrowed_route_and_remembers_it(root, record):
    assert (record.reason, record.gates["oracle"], record.gates["parity"]) == (Reason.GATED, "pass", "pass")
    assert is_gated(routing(root, record), [record], record.environment)
    assert not is_gated(routing(root, record), [], record.environment)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (ROUTE, "kMark: 2}", "kMark: 4}"),
        ("kernels/delete/plain.cpp", "i == 0", "i == 1"),
        ("kernels/delete/include/amount.hpp", "-1", "-2"),
        ("kernels/delete/kernel.yaml", "rows: {min: 1}", "rows: {min: 0}"),
        ("kernels/delete/reference.py", "-other", "other"),
    ],
)
def test_a_record_lapses_with_any_file_that_it_rests_on(copy, record, path, old, new):
    edit(copy / path, old, new)
    assert not is_gated(routing(copy, record), [record], record.environment)


def test_a_record_lapses_with_its_route_its_driver_or_a_later_failure(copy, record):
    then, borrowed = record.environment, routing(copy, record)
    assert not is_gated(borrowed, [record], then.model_copy(update={"compiler": "a newer one"}))
    assert not is_gated(borrowed, [record], then.model_copy(update={"device": then.device.replace(driver="2")}))
    assert not is_gated(borrowed, [record, record.replace(reason=Reason.INCUMBENT_FAILS)], then)
    (copy / ROUTE).unlink()
    assert not is_gated(routing(copy, record), [record], then)


def test_a_kernel_that_fails_its_gates_is_not_loaded(copy):
    edit(copy / "kernels/shift/reference.py", "AMOUNT = 1", "AMOUNT = 3")
    with pytest.raises(NeedsPerson, match=r"(?s)shift.*oracle"):
        load(copy, ["shift"], namespace="qx_test_wrong")


def test_the_export_for_an_absent_device_ships_only_what_has_records_there(copy, record):
    path = copy / record_path(record)
    stored = json.loads(path.read_text())
    stored["device"] = stored["environment"]["device"]["name"] = "Absent CPU"
    path.write_text(json.dumps(stored))
    exported = qx_json(copy, "export", "--device", "Absent CPU", "--name", "absent")
    assert (list(exported["kernels"]), exported["left_out"]) == (["delete"], ["pick", "shift"])
    assert "shift" not in Path(exported["header"]).read_text()
    assert "qx export shift --gate-only" in qx(copy, "export", "shift", "--device", "Absent CPU", status=3).stderr
