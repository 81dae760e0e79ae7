# SPDX-License-Identifier: MIT
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from landing_support import DEVICE, ROUTE, ROUTE_TEXT, judged, loss, record, recording, win
from qx.base.errors import BadInput
from qx.record.store import Store
from support import PLANTED_SOURCE


def test_records_keep_their_order_when_the_clock_goes_back(planted):
    store = Store(planted)
    first = record(planted, loss(planted))
    assert store.experiments() == [first]
    second = record(planted, loss(planted, finished=first.finished - timedelta(days=1)))
    assert store.experiments() == [first, second]
    assert store.path_of(first).parents[2].name == first.run[:10] == str(first.finished.date())


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: b"\xff" + data, "not UTF-8"),
        (lambda data: data.replace(b'"finished"', b'"ended"'), "lacks its id, time"),
        (lambda data: data.replace(b'"schema":1', b'"schema":3'), "has schema 3"),
    ],
)
def test_a_damaged_record_is_named_and_skipped(planted, damage, words):
    store, notes = Store(planted), []
    sound, broken = (record(planted, loss(planted)) for _ in range(2))
    assert len(store.experiments()) == 2
    path = store.path_of(broken)
    path.write_bytes(damage(path.read_bytes()))
    later = record(planted, loss(planted), notes=notes)
    assert store.experiments() == [sound, later]
    assert store.damaged[0].startswith(str(path.relative_to(planted))) and words in notes[0]
    with pytest.raises(BadInput, match=words):
        store.get(broken.id)


def test_a_record_saved_by_an_editor_or_copied_reads_the_same(planted):
    store, only = Store(planted), record(planted, loss(planted))
    path = store.path_of(only)
    path.write_bytes(b"\xef\xbb\xbf" + only.model_dump_json(indent=2).replace("\n", "\r\n").encode())
    shutil.copy(path, path.with_name("copy.json"))
    assert store.experiments() == [only] and store.get(only.id.upper()) == only
    with pytest.raises(BadInput, match=f"Use one of: {only.id}"):
        store.get(only.id[:-1])


def test_nothing_recorded_names_a_folder_of_this_machine(planted):
    words = f"{planted}/kernels/a.cpp:1: error, from -I{planted}/include and {Path.home()}/.cache/x.h"
    command = ["qx", "-C", str(planted), "try", "--source=/tmp/mine/a.cpp"]
    with recording(planted) as recorder:
        final = recorder.record(loss(planted, diagnostic=words, command=command))
        transcript = recorder.save_transcript(words + "long " * 100_000)
    assert final.diagnostic == "kernels/a.cpp:1: error, from -Iinclude and ~/.cache/x.h"
    assert final.command == ["qx", "-C", ".", "try", "--source=a.cpp"]
    assert (planted / transcript).stat().st_size < 300_000
    assert not [path for path in planted.glob("perf/**/*.*") if str(planted) in path.read_text()]


def test_the_patch_to_the_first_version_undoes_what_was_applied_for_this_device(planted):
    first = (planted / PLANTED_SOURCE).read_text()
    record(planted, win(planted, 16, 4))
    record(planted, win(planted, 4, 2))
    record(planted, judged(planted, {ROUTE: ROUTE_TEXT}))
    record(planted, judged(planted, {"kernels/scale/routes/other.yaml": ROUTE_TEXT}, device="Other"))
    record(planted, loss(planted))
    assert Store(planted).patch_to_first("scale", DEVICE).after == {PLANTED_SOURCE: first, ROUTE: None}


def test_recording_lists_the_earlier_records_once(planted, monkeypatch):
    first, listings, listed = record(planted, loss(planted)), [], Store._experiment_paths
    with recording(planted) as recorder:
        monkeypatch.setattr(Store, "_experiment_paths", lambda store: listings.append(store) or listed(store))
        second = recorder.record(loss(planted))
        assert len(listings) == 1
        recorder.store.path_of(first).unlink()
        assert recorder.store.experiments() == [second]
