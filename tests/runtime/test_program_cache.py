"""A second compile of a program starts from what the first one stored."""

import os

import numpy as np
import pytest

import focl
from focl import background, cache
from focl.runtime.programs import compiled, program_cache, reading, saved

SOURCE = """
#warning mind the gap
typedef struct { char tag; float3 at; } Body;
kernel void push(int n, global const float *by, global Body *bodies) {
    int i = get_global_id(0);
    if (i >= n) return;
    for (int turn = 0; turn < 2; turn++) bodies[i].at.y += STEP * by[i];
}"""
N = 1009


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(program_cache, "_REBUILDS_PER_KERNEL", 0)
    background.writes.run_all()
    yield program_cache.programs_in(focl.configure(cache_dir=tmp_path / "cache é").cache_dir)
    background.writes.run_all()
    focl.configure(cache_dir=None)


def pushed(dev, source=SOURCE, step=1, **options):
    """A program, and how far it has pushed."""
    prog = dev.compile(source, defines={"STEP": step}, **options)
    dtype = prog.push.compiled.parameters[2].slot.ctype.dtype
    bodies = dev.zeros(N, dtype)
    prog.push[N](N, dev.full(N, 1.5), bodies)
    (distance,) = np.unique(bodies.numpy()["at"][:, 1])
    background.writes.run_all()
    return prog, distance


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))


def test_it_is_neither_parsed_nor_built_again_and_behaves_alike(dev, monkeypatch):
    first, _ = pushed(dev)
    forbid(monkeypatch, reading.Reader, "parse")
    forbid(monkeypatch, compiled.CompiledProgram, "_build")
    second, distance = pushed(dev)
    assert distance == 3
    assert (second.log, list(second)) == (first.log, list(first))
    assert second._compiled.known == first._compiled.known
    with pytest.raises(focl.ArgumentError, match="needs a float32 array"):
        second.push[N](N, dev.zeros(N, "int32"), None)


def test_a_stored_program_can_be_tuned_and_saved(dev, tmp_path):
    pushed(dev)
    prog, _ = pushed(dev)
    by, bodies = dev.full(N, 1), dev.zeros(N, prog.dtype("Body"))
    assert len({trial.setting for trial in prog.push[N].tune(N, by, bodies).history}) > 1
    prog.save(tmp_path / "push.focl")
    dev.load(tmp_path / "push.focl").push[N](N, by, bodies)
    assert (bodies.numpy()["at"][:, 1] == 2).all()


def test_any_change_makes_another_program(dev, stored, tmp_path, monkeypatch):
    path, header = tmp_path / "push.cl", tmp_path / "body.h"
    path.write_text('#include "body.h"')
    header.write_text(SOURCE)
    assert pushed(dev, path)[1] == 3
    assert pushed(dev, path, step=2)[1] == 6
    assert pushed(dev, path, options="-cl-mad-enable")[1] == 3
    header.write_text(SOURCE.replace("turn < 2", "turn < 3"))
    assert pushed(dev, path)[1] == 4.5
    monkeypatch.setattr(cache, "_own_code", lambda: "a later focl")
    assert pushed(dev, path)[1] == 4.5
    monkeypatch.setenv("OCLGRIND_BUILD_OPTIONS", "-w")  # PoCL would remember its own for good.
    assert pushed(dev, path)[1] == 4.5
    assert len(stored.files()) == 6


@pytest.mark.parametrize("keep", [0, 10, 200, -1])
def test_a_damaged_entry_is_replaced(dev, stored, keep):
    pushed(dev)
    (path,) = stored.files()
    damaged = path.read_bytes()[:keep]
    path.write_bytes(damaged)
    assert pushed(dev)[1] == 3
    assert path.read_bytes() != damaged


def test_a_binary_that_the_driver_refuses_is_built_anew(dev, monkeypatch):
    pushed(dev)
    build = program_cache.Build

    def refuse_binaries(context, code, *options, **named):
        if isinstance(code, bytes):
            raise focl.CompileError("not for this driver")
        return build(context, code, *options, **named)

    monkeypatch.setattr(program_cache, "Build", refuse_binaries)
    assert pushed(dev)[1] == 3


def test_pocl_is_asked_for_a_binary_only_once_rebuilding_has_cost_as_much(dev, stored, monkeypatch):
    monkeypatch.setattr(program_cache, "_REBUILDS_PER_KERNEL", 2)

    def has_binary():
        pushed(dev)
        return bool(saved.unpack(stored.files()[0].read_bytes())[2])

    assert [has_binary() for _ in range(3)] == [not dev.info.is_pocl] * 2 + [True]


def test_pocl_is_not_asked_for_a_binary_while_a_fixed_group_may_run(dev, stored, tmp_path):
    program = dev.compile("""
        __attribute__((reqd_work_group_size(4, 1, 1))) kernel void slow(global uint *x, int n) {
            for (int i = 0; i < n; i++) x[get_global_id(0)] = x[get_global_id(0)] * 3 + i;
        }
    """)
    background.writes.run_all()
    assert bool(saved.unpack(stored.files()[0].read_bytes())[2]) != dev.info.is_pocl
    x = dev.zeros(64, "uint32")
    program.slow[64](x, 1_000_000)
    program.save(tmp_path / "slow.bin")
    again = dev.zeros(64, "uint32")
    dev.load(tmp_path / "slow.bin").slow[64](again, 1_000_000)
    assert (x.numpy() == again.numpy()).all()


def test_a_folder_that_cannot_be_written_is_no_error(dev, stored):
    stored.folder.parent.touch()
    assert [pushed(dev)[1] for _ in range(2)] == [3, 3]


def test_it_does_not_grow_without_bound(dev, stored, monkeypatch):
    monkeypatch.setattr(program_cache, "MOST_PROGRAMS", 1)
    pushed(dev)
    (old,) = stored.files()
    os.utime(old, (0, 0))
    pushed(dev, step=2)
    assert len(stored.files()) == 1 and not old.exists()


def test_a_script_stores_its_program_before_it_exits_and_the_command_clears_it(
    script, command, stored
):
    folder = {"FOCL_CACHE_DIR": str(stored.folder.parent)}
    source = "kernel void k(global int *y) { y[0] = 1; }"
    script(f"import focl; focl.device().compile({source!r}).k", **folder)
    assert len(stored.files()) == 1
    command("cache", "clear", **folder)
    assert not stored.files()
