import os

import pytest

from gatecap.runtime import cores as counting
from gatecap.runtime import cpu_pool
from gatecap.runtime.sessions import Session


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("1:cpu:/x", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("1:cpu:/x", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_threads_follow_a_containers_limit(own, files, expected, toy_bundle, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(counting, "_CGROUPS", tmp_path)
    monkeypatch.setattr(counting, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert cpu_pool.photos_at_once() == counting.core_count() == expected
    assert counting.core_count(5) == 5
    session = Session(toy_bundle / "detector/1/model.onnx")._session
    assert session.get_session_options().intra_op_num_threads == (expected if expected < 8 else 0)


def test_a_photo_gets_every_core_only_away_from_a_crowd(monkeypatch):
    given = []

    class Session:
        def __init__(self, _, threads):
            self.threads = threads

        def run(self, meanwhile):
            given.append(self.threads)
            if meanwhile:
                cores.run(None)

    monkeypatch.setattr(cpu_pool, "Session", Session)
    cores = cpu_pool.SharedCores("encoder.onnx", threads=2)
    for another_comes in (False, True, False, False):
        cores.run(another_comes)
    assert given == [2, 2, 1, 1, 2]
