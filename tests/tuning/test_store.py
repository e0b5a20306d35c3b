"""The tuning cache, under abuse."""

import json
import subprocess
import sys

import pytest

from focl import background
from focl.cache import key_of
from focl.errors import Error
from focl.tuning import store as module
from focl.tuning.setting import Setting
from focl.tuning.store import Choice, Entry, TuningCache, Winner

WINNER = Winner("k", "a device", "8-15", "groups of 8", 2.0, 1e-9, True, Choice(Setting((8,))))
ENTRY = Entry(WINNER, "a build")
KEY = key_of("a key")

WRITER = """
import itertools, sys
from focl.tuning.store import Choice, Entry, TuningCache, Winner
store = TuningCache(sys.argv[1])
for turn in itertools.count():
    store.put(sys.argv[2], Entry(Winner("k" * 200_000, "d", "s", "v", 2.0, 1e-9, True, Choice())))
    store.get(sys.argv[2])
    if turn == 0:
        print(flush=True)
"""


def test_a_winner_comes_back_and_reading_creates_nothing(tmp_path):
    store = TuningCache(tmp_path)
    assert store.get(KEY) is None
    assert not any(tmp_path.iterdir())
    store.put(KEY, ENTRY)
    assert TuningCache(tmp_path).get(KEY) == ENTRY


def test_it_survives_writers_that_race_and_are_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, str(tmp_path), KEY]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for writer in writers:
            writer.stdout.readline()
        assert all(TuningCache(tmp_path).get(KEY).winner.kernel == "k" * 200_000 for _ in range(50))
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    store = TuningCache(tmp_path)
    assert store.get(KEY).winner.kernel == "k" * 200_000
    assert store.clear() == 1
    assert not any(store.folder.iterdir())


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"[]", b'{"version": 1}', b"[" * 9999])
def test_a_corrupt_file_is_passed_over_and_replaced(tmp_path, damage):
    store = TuningCache(tmp_path)
    store.put(KEY, ENTRY)
    assert store.get(KEY)
    (store.folder / f"{KEY}.json").write_bytes(damage)
    assert store.get(KEY) is None
    assert store.winners() == {}
    store.put(KEY, ENTRY)
    assert store.get(KEY) == ENTRY


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "a file").touch()
    store = TuningCache(tmp_path / "a file")
    store.put(KEY, ENTRY)
    assert store.get(KEY) is None


def test_it_does_not_grow_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MOST_WINNERS", 3)
    store = TuningCache(tmp_path)
    for number in range(6):
        store.put(key_of(number), ENTRY)
    background.writes.run_all()
    assert len(store.winners()) == 3


def test_an_export_carries_winners_as_hints(tmp_path):
    here, there = TuningCache(tmp_path / "here"), TuningCache(tmp_path / "there")
    here.put(KEY, ENTRY)
    background.writes.run_all()
    assert here.export_to(tmp_path / "winners.json") == 1
    assert there.import_from(tmp_path / "winners.json") == 1
    assert there.get(KEY) == Entry(WINNER)


@pytest.mark.parametrize(
    "record",
    [
        [],
        {"other": 1},
        {"version": 2, "winners": {}},
        {"version": 1, "winners": {"../outside": {}}},
        {"version": 1, "winners": {KEY: {"kernel": 1}}},
    ],
)
def test_a_bad_import_is_refused_whole(tmp_path, record):
    (tmp_path / "bad.json").write_text(json.dumps(record))
    with pytest.raises(Error, match="focl cache export"):
        TuningCache(tmp_path).import_from(tmp_path / "bad.json")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]
