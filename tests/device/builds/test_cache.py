# SPDX-License-Identifier: MIT
import os

from qx.device.builds.cache import BuildCache


def test_a_full_cache_drops_what_was_used_longest_ago_and_nothing_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr("qx.device.builds.cache.KEPT_BYTES", 350)
    cache = BuildCache(tmp_path)
    for age, key in enumerate("abc"):
        cache.store([key], key.encode() * 100)
        os.utime(tmp_path / "keys" / key, (age, age))
    cache.find("a")
    cache.store(["d"], b"d" * 100)
    assert sorted(path.name for path in (tmp_path / "keys").iterdir()) == ["a", "c", "d"]
    cache.store(["e"], b"e" * 1000)
    assert [key for key in "abcde" if cache.find(key)] == ["a", "d", "e"]
    assert len(list(cache.binaries.iterdir())) == 3
