"""Facts about hardware that the tests lack, faked on the device at hand."""

import dataclasses
import runpy
import sys
import sysconfig
import types
from pathlib import Path

import pyopencl as cl
import pytest

import focl
from focl.driver import build, native, quirks, steps

MARK = "kernel void mark(global int *y) { y[get_global_id(0) - get_global_offset(0)] += 1; }"
INTEL_GPU = {"platform": "Intel(R) OpenCL Graphics", "type": "gpu"}
APPLE = {"platform": "Apple", "vendor": "Apple"}


def faked(dev, **facts):
    return focl.Device(dataclasses.replace(dev.info, **facts))


def test_windows_uses_the_loader_in_pyopencls_wheel(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(cl, "__file__", str(tmp_path / "pyopencl" / "__init__.py"))
    assert native.loader_path() == "OpenCL.dll"
    (tmp_path / "pyopencl.libs").mkdir()
    (bundled := tmp_path / "pyopencl.libs" / "opencl-12ab.dll").touch()
    assert native.loader_path() == str(bundled)


@pytest.mark.parametrize("key", [2**32, slice(2**32, 2**32 + 4), (2**16, 2**16)], ids=str)
def test_an_intel_gpu_is_not_given_ids_past_32_bits(dev, key):
    intel = faked(dev, **INTEL_GPU)
    with pytest.raises(focl.ArgumentError, match="32-bit"):
        intel.compile(MARK).mark[key]


def test_an_intel_gpu_is_flushed_after_each_command(dev, monkeypatch):
    class Watched:
        def __getattr__(self, name):
            function = getattr(lib, name)
            return lambda *given: calls.append(name) or function(*given)

    lib, calls = native.lib, []
    monkeypatch.setattr(native, "lib", Watched())
    intel = faked(dev, **INTEL_GPU)
    mark, y = intel.compile(MARK).mark, intel.zeros(8, "int32")
    for command in [lambda: y.fill(1), *[lambda: mark[8](y)] * 5]:
        calls.clear()
        command()
        assert "clFlush" in calls
    assert y[0] == 6


def test_a_required_group_may_exceed_the_limit_that_amd_reports(dev):
    amd = faked(dev, max_group=16)
    mark = amd.compile(f"__attribute__((reqd_work_group_size(32, 1, 1))) {MARK}").mark
    mark[64](y := amd.zeros(64, "int32"))
    assert y.numpy().all()
    with pytest.raises(focl.ArgumentError, match="too large"):
        amd.compile(MARK).mark[64](y, local=32)


def test_apple_silicon_gets_no_fills(dev, monkeypatch):
    monkeypatch.setattr(steps.Fill, "enqueue", lambda *_: pytest.fail("it was asked to fill"))
    apple = faked(dev, **APPLE)
    assert not apple.zeros(100_003, "int32").numpy().any()
    assert (apple.full(7, 1.5).numpy() == 1.5).all()


def test_no_fill_reaches_past_the_drivers_ids(dev, monkeypatch):
    enqueue, reached = steps.Fill.enqueue, []

    def noted(fill, *arguments):
        reached.append((fill.offset + fill.nbytes) // len(fill.pattern))
        return enqueue(fill, *arguments)

    monkeypatch.setattr(steps.Fill, "enqueue", noted)
    monkeypatch.setattr(type(dev.info), "max_offset", 50_000)
    array = dev.full(100_003, 7, "uint8")
    array[:50_000].fill(1)
    array[-3:].fill(2)
    assert reached == [50_000]
    assert array.numpy().tolist() == [1] * 50_000 + [7] * 50_000 + [2] * 3


def test_apples_ticks_become_nanoseconds(dev):
    event = types.SimpleNamespace(get_info=lambda _: 0, get_profiling_info=lambda _: 24)
    assert native.timestamps(event, event, faked(dev, **APPLE).context.timings._tick)[-1] == 1000


@pytest.mark.parametrize("platform", ["Unheard of", quirks.NVIDIA])
def test_queues_take_turns_with_a_buffer_and_its_sub_buffer_unless_a_driver_is_known(dev, platform):
    device = faked(dev, platform=platform)
    mark, y = device.compile(MARK).mark, device.zeros(4096, "int32")
    device.current_queue.record().wait()
    mark[8](y[2048:])
    waits = device.queue()._queue.conflicts([(y[:8].region, True)])
    assert (y[2048:].region.conflicts(False)[-1] in waits) == (platform != quirks.NVIDIA)


@pytest.mark.parametrize("name", ["GPU_ENABLE_WAVE32_MODE", "InjectApiBuildOptions"])
def test_a_drivers_variable_is_part_of_the_key(dev, monkeypatch, name):
    before = dev.compile(MARK)._compiled.key
    monkeypatch.setenv(name, "1")
    assert dev.compile(MARK)._compiled.key != before


def test_a_binary_is_built_with_its_own_options(dev, monkeypatch, tmp_path):
    program = dev.compile(MARK, options="-cl-mad-enable")
    program.save(tmp_path / "mark")
    assert dev.load(tmp_path / "mark")._compiled.build.options == program._compiled.build.options


def test_groups_need_not_divide_the_size_in_opencl_c_2(dev):
    if not dev.info.uneven_groups:
        pytest.skip("the device has groups of one size only")
    source = """kernel void k(global int *y) {
        y[get_global_id(0)] = get_group_id(0) * get_local_size(0) + get_local_id(0); }"""
    dev.compile(source, options="-cl-std=CL2.0").k[6](y := dev.zeros(6, "int32"), local=4)
    assert y.numpy().tolist() == [0, 1, 2, 3, 2, 3]


def test_a_pocl_that_does_not_know_the_cpu_names_a_way_out(dev, monkeypatch):
    monkeypatch.setattr(build, "lacks_cpu_name", lambda device: True)
    with pytest.raises(focl.DeviceError, match=r"older than the CPU.*\[intel\]"):
        dev.compile("#error unknown target CPU 'generic'")


@pytest.mark.parametrize(("host", "has_pocl"), [("linux-gnu", True), ("linux-musl", False)])
def test_the_embedded_pocl_is_left_out_on_musl(monkeypatch, host, has_pocl):
    pytest.importorskip("hatchling")
    hook = runpy.run_path(str(Path(__file__).parents[2] / "hatch_build.py"))["Dependencies"]
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: host)
    hook("", {"dependencies": ["numpy"]}).update(metadata := {})
    assert any("pocl" in each for each in metadata["dependencies"]) == has_pocl
