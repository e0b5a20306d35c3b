import dataclasses

import numpy as np
import pytest

import focl

SOURCE = """
typedef struct { char tag; float2 at[2]; } Mark;
typedef float real;
kernel void scale(real by, global const float4 *x, global float *y) {
    y[get_global_id(0)] = by * SIGN * x[get_global_id(0)].w;
}
kernel void move(global Mark *marks) { marks->at[1].x += 1; }
"""
PROTOTYPE = "kernel void scale(float by, global const float4 *x, global float *y);"


@pytest.fixture(scope="module")
def saved(dev, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "my program.focl"
    dev.compile(SOURCE, sizes={"SIGN": 1}).save(path)
    return path


@pytest.fixture
def raw(saved, tmp_path):
    path = tmp_path / "vendor.bin"
    path.write_bytes(saved.read_bytes().split(b"\n", 3)[3])
    return path


def check_scale(dev, program):
    x, y = dev.array([[0, 0, 0, 3]], "float32", access="r"), dev.zeros(2)
    program.scale[1](2, x, y[1:])
    assert y.numpy().tolist() == [0, 6]
    with pytest.raises(
        focl.ArgumentError, match=r"argument 3 \(global float \*y\) needs a float32"
    ):
        program.scale[1](2, x, dev.zeros(1, "int32"))
    with pytest.raises(focl.ArgumentError, match="read-only"):
        program.scale[1](2, x, x)


def test_a_saved_program_still_checks_its_calls(dev, saved, monkeypatch):
    monkeypatch.delattr("focl.driver.build.Build.declarations")
    program = dev.load(saved)
    check_scale(dev, program)
    marks = dev.zeros(1, program.dtype("Mark"))
    program.move[1](marks)
    assert marks[0]["at"].tolist() == [[0, 0], [1, 0]]
    assert program.sizes["SIGN"] == 1
    with pytest.raises(focl.ArgumentError, match="layout"):
        program.move[1](dev.zeros(1, np.dtype([("tag", "i1"), ("at", "f4", (2, 2))])))


def test_a_vendors_binary_with_the_users_signatures(dev, raw, tmp_path):
    (source := tmp_path / "kernels.cl").write_text(SOURCE)
    check_scale(dev, dev.load(raw, signatures=source))
    check_scale(dev, program := dev.load(raw, signatures=PROTOTYPE))
    assert list(program) == ["scale"]
    for signatures, message in [
        (None, "Pass signatures="),
        ("kernel void scale(float by);", "has 3 parameters, but its signature 1"),
        ("kernel void other(void);", "no kernel other"),
    ]:
        with pytest.raises(focl.ArgumentError, match=message):
            dev.load(raw, signatures=signatures)


@pytest.mark.parametrize("kept", [0, 5, 30, 200, -1])
def test_a_truncated_file(dev, saved, tmp_path, kept):
    (tmp_path / "cut").write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(focl.CompileError, match="truncated"):
        dev.load(tmp_path / "cut")


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_a_truncated_vendors_binary(dev, raw, share):
    raw.write_bytes(raw.read_bytes()[: int(share * raw.stat().st_size)])
    with pytest.raises(focl.CompileError, match="not a whole binary"):
        dev.load(raw, signatures=PROTOTYPE)


def test_a_file_for_another_device_or_version(dev, saved, tmp_path):
    with pytest.raises(focl.CompileError, match=r"was built for .* not for Other"):
        focl.Device(dataclasses.replace(dev.info, name="Other")).load(saved)
    (tmp_path / "later").write_bytes(saved.read_bytes().replace(b"version 2", b"version 3", 1))
    with pytest.raises(focl.CompileError, match="version"):
        dev.load(tmp_path / "later")


def test_assertions_are_not_dropped_silently(dev, tmp_path):
    program = dev.compile("kernel void k(int n) { assert(n); }")
    with pytest.raises(focl.ArgumentError, match="NDEBUG"):
        program.save(tmp_path / "k.focl")


def test_a_dump_can_be_edited_and_built_instead(dev, tmp_path, monkeypatch):
    def run():
        out = dev.zeros(1, "int32")
        program = dev.compile("kernel void k(global int *out) { *out = N; }", defines={"N": 41})
        program.k[1](out)
        program.dump(tmp_path / "exact.cl")
        return out[0]

    monkeypatch.setenv("FOCL_DUMP_DIR", str(tmp_path / "dumps"))
    monkeypatch.setenv("FOCL_REPLACE_DIR", str(tmp_path / "dumps"))
    assert run() == 41
    (dump,) = (tmp_path / "dumps").iterdir()
    assert dump.read_text() == (tmp_path / "exact.cl").read_text()
    dump.write_text(dump.read_text().replace("41", "42"))
    assert run() == run() == 42
