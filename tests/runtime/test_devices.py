import dataclasses
import json
import os
import shutil
from types import SimpleNamespace

import pyopencl as cl
import pytest

import focl
from focl.api import selection
from focl.driver import discovery


@pytest.fixture
def machine(dev, monkeypatch):
    """Pretend that the loader lists these devices. None is opened."""

    def like(name, type, vendor, **others):
        settings = {"embedded": False, "discrete": type == "gpu", "platform": vendor} | others
        return dataclasses.replace(dev.info, name=name, type=type, vendor=vendor, **settings)

    infos = [
        like("Embedded CPU", "cpu", "PoCL", embedded=True, compute_units=64, memory=4),
        like("System CPU", "cpu", "Intel", compute_units=8, memory=5),
        like("Iris", "gpu", "Intel", discrete=False, compute_units=96, memory=1),
        like("Big Card", "gpu", "Acme", compute_units=80, memory=3, extensions=("cl_rare",)),
        like("Big Card", "gpu", "Acme", compute_units=80, memory=2),
    ]
    monkeypatch.setattr(discovery, "discover", lambda: infos)
    monkeypatch.setattr(selection, "_found", [])
    monkeypatch.delenv("FOCL_DEVICE", raising=False)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    return infos


def memories(devices):
    return [device.info.memory for device in devices]


def test_discrete_gpus_rank_first_and_the_embedded_driver_last(machine):
    assert memories(focl.devices()) == [3, 2, 1, 5, 4]
    assert focl.device() is focl.devices()[0]


def test_filters_and_sorting(machine):
    assert memories(focl.devices(type="CPU")) == [5, 4]
    assert memories(focl.devices(vendor="intel", type="gpu")) == [1]
    assert memories(focl.devices(name="big")) == [3, 2]
    assert memories(focl.devices(extensions=["cl_rare"])) == [3]
    assert memories(focl.devices(sort_by="memory")) == [5, 4, 3, 2, 1]
    assert focl.devices(sort_by="compute_units")[0].name == "Iris"
    with pytest.raises(focl.ArgumentError, match="compute_units, memory, clock"):
        focl.devices(sort_by="speed")


@pytest.mark.parametrize(
    ("selector", "memory"),
    [("gpu", 3), ("cpu", 5), ("iris", 1), ("#1 big", 2), ("#1 cpu", 4), ("#2", 1), ("acme", 3)],
)
def test_selectors(machine, monkeypatch, selector, memory):
    assert focl.device(selector).info.memory == memory
    monkeypatch.setenv("FOCL_DEVICE", selector)
    assert focl.device().info.memory == memory


def test_mpi_ranks_share_out_the_best_devices(machine, monkeypatch):
    chosen = []
    for rank in range(3):
        for name, value in {"PMI_RANK": rank, "MPI_LOCALRANKID": rank, "PMI_SIZE": 3}.items():
            monkeypatch.setenv(name, str(value))
        chosen.append(focl.device())
    assert memories(chosen) == [3, 2, 3]


@pytest.mark.parametrize("selector", ["quantum", "#2 big"])
def test_no_match_says_where_it_looked_what_it_found_and_what_to_install(machine, selector):
    with pytest.raises(focl.DeviceError, match=r"(?s)/etc/OpenCL/vendors.*Iris.*pip install"):
        focl.device(selector)


def test_no_device_at_all(machine):
    machine.clear()
    assert focl.devices() == []
    with pytest.raises(focl.DeviceError, match=r"(?s)No OpenCL device.*pocl-opencl-icd"):
        focl.device()


def test_a_platform_listed_twice_appears_once(monkeypatch):
    once, platforms = discovery.discover(), cl.get_platforms()
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms * 2)
    assert discovery.discover() == once


def test_pyopencl_ctx_selects_as_it_does_in_pyopencl(monkeypatch):
    monkeypatch.delenv("FOCL_DEVICE", raising=False)
    platforms = cl.get_platforms()
    monkeypatch.setenv("PYOPENCL_CTX", f"{len(platforms) - 1}:0")
    assert focl.device().cl == platforms[-1].get_devices()[0]
    monkeypatch.setenv("PYOPENCL_CTX", "nonsense")
    with pytest.raises(focl.DeviceError, match="PYOPENCL_CTX='nonsense'"):
        focl.device()


def test_import_calls_no_driver_and_loads_no_heavy_library(script):
    script("""
        import sys, pyopencl
        pyopencl.get_platforms = None
        import focl
        heavy = {"rich", "typer", "jinja2", "plotly", "clang", "mpi4py", "pyopencl.array"}
        assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
    """)


def test_pocl_without_a_linker_is_an_error(dev, script, tmp_path):
    if not dev.info.embedded or not shutil.which("ld"):
        pytest.skip("other drivers may find a linker without PATH")
    (tmp_path / "ld").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "ld").chmod(0o755)
    result = script(
        """
        import focl
        try:
            dev = focl.device()
            dev.compile("kernel void k(global int *x) { *x = 1; }").k[1](dev.empty(1, "int32"))
            dev.sync()
        except focl.DeviceError as error:
            print(error)
        """,
        PATH=os.fspath(tmp_path),
        POCL_KERNEL_CACHE="0",
    )
    assert "needs a working linker" in result.stdout


def test_the_devices_command(dev, command):
    assert dev.name in command("devices").stdout
    listed = json.loads(command("devices", "--json", "--type", dev.type).stdout)
    assert [row["name"] for row in listed["Devices"] if row["default"]] == [dev.name]


def test_the_demo_checks_itself_and_writes_a_trace(command, tmp_path):
    output = command("demo", "--size", "65", "--steps", "20").stdout
    assert "matches NumPy" in output
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "diffuse" for event in events) >= 20


def test_the_command_reports_errors_without_a_traceback(command):
    result = command("demo", "--device", "no such thing", check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("focl: No device matches")


def test_old_and_broken_drivers_hide_no_other(monkeypatch):
    working = discovery.discover()

    def refuse():
        raise cl.RuntimeError(cl._cl._ErrorRecord("clGetDeviceIDs", -6, ""))

    old = SimpleNamespace(available=True, version="OpenCL 1.1 Mesa")
    others = [SimpleNamespace(get_devices=lambda: [old]), SimpleNamespace(get_devices=refuse)]
    platforms = [*others, *cl.get_platforms()]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    assert discovery.discover() == working
