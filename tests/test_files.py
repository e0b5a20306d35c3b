"""Every kind of file is written whole or not at all."""

import os
import stat
import threading

import pytest

import focl
from focl.files import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")

WRITERS = """
import os, resource, shutil, signal, threading
from pathlib import Path
import focl
from focl import background
from focl.tuning.store import Choice, Entry, TuningCache, Winner

Path("k.cl").write_text("kernel void k(global int *x) { *x = TILE; }")
dev = focl.device()
prog, x = dev.compile(Path("k.cl"), sizes={"TILE": 4}), dev.zeros(1, "int32")
with dev.profile() as profile:
    prog.k[1](x)
background.writes.run_all()
timing, store = focl.benchmark(lambda: None, budget=0.01), TuningCache("out")
winner = Winner("k", "device", "1", "variant", 1.0, 1.0, True, Choice())
Path("out").mkdir()
writers = [
    lambda: (store.put("0" * 32, Entry(winner)), background.writes.run_all()),
    lambda: store.export_to("out/winners.json"),
    lambda: profile.save("out/trace.json"),
    lambda: profile.save("out/profile.csv"),
    lambda: prog.save("out/k.focl"),
    lambda: prog.dump("out/k.cl"),
    lambda: prog.sizes.save("out/sizes.toml"),
    lambda: prog.k.save_history("out/history.csv"),
    lambda: timing.save("out/timing.json"),
    lambda: profile.save("out/page.html"),
]
for write in writers:
    write()
shutil.copytree("out", "before")
"""


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@posix_only
def test_a_full_disk_is_an_error_that_changes_nothing(script, tmp_path):
    result = script(
        f"""{WRITERS}
resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))
writers[0]()  # Failing to cache is no error.
for write in writers[1:]:
    try:
        write()
        print("no error")
    except focl.Error as error:
        print(error)
"""
    )
    assert {line[:16] for line in result.stdout.splitlines()} == {"Cannot write out"}
    assert contents(tmp_path / "out") == contents(tmp_path / "before")


@posix_only
def test_a_kill_leaves_earlier_files_whole_and_drafts_that_are_swept(script, tmp_path):
    result = script(
        f"""{WRITERS}
all_writing = threading.Barrier(len(writers), lambda: os.kill(os.getpid(), signal.SIGKILL))
os.fsync = lambda draft: (os.ftruncate(draft, 8), all_writing.wait(60))
for write in writers:
    threading.Thread(target=write).start()
""",
        check=False,
    )
    assert result.returncode == -9, result.stderr
    out, before = tmp_path / "out", contents(tmp_path / "before")
    drafts = [out / path for path in contents(out).keys() - before.keys()]
    assert len(drafts) == len(before) >= 9
    for draft in drafts:
        os.utime(draft, (0, 0))
    for path in {path.parent: path for path in before}.values():
        assert (out / path).read_bytes() == before[path]
        with replacing(out / path, binary=True) as file:
            file.write(before[path])
    assert contents(out) == before


def test_writers_of_one_file_leave_each_others_drafts_alone(tmp_path):
    with replacing(tmp_path / "file") as first:
        first.write("first")
        with replacing(tmp_path / "file") as second:
            second.write("second")
    assert list(contents(tmp_path).values()) == [b"first"]


@posix_only
def test_links_modes_and_pipes_stay_what_they_are(tmp_path):
    private, link, pipe = tmp_path / "private", tmp_path / "link", tmp_path / "pipe"
    private.touch(0o600)
    link.symlink_to(private)
    os.mkfifo(pipe)
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    for path in (link, pipe):
        with replacing(path) as file:
            file.write("text")
    reader.join(60)
    assert received == ["text"] == [private.read_text()]
    assert link.is_symlink() and pipe.is_fifo() and stat.S_IMODE(private.stat().st_mode) == 0o600


@pytest.mark.parametrize("path", [None, 3, "a\0b", "", "missing/file"])
def test_bad_paths(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(focl.Error), replacing(path):
        pass
