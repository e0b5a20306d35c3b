"""`focl profile`, `focl report` and FOCL_PROFILE, each in a process of its own."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import textwrap

import pyopencl as cl
import pyopencl.characterize
import pytest

from focl.profiling.report import Report
from focl.profiling.saved import load_trace

PROFILE = ("-m", "focl", "profile", "-o", "out.json")

PYOPENCL = """
import sys
import numpy as np
import pyopencl as cl
import pyopencl.array

SOURCE = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }"
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
twice = program.twice
host = np.ones(256, "float32")
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
cl.enqueue_copy(queue, buffer, host)
twice(queue, (256,), None, buffer)
"""

FOCL = """
import focl
dev = focl.device()
x = dev.full(256, 1, "float32", name="x")
dev.compile("kernel void thrice(global float *x) { x[get_global_id(0)] *= 3; }").thrice[256](x)
"""


@pytest.fixture(autouse=True)
def pyopencl_uses_the_same_device(dev, monkeypatch):
    platform = dev.cl.platform
    place = cl.get_platforms().index(platform), platform.get_devices().index(dev.cl)
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*place))


@pytest.fixture
def profiled(write_script, python, tmp_path):
    def run(text, opening=PYOPENCL):
        result = python(*PROFILE, write_script(opening + textwrap.dedent(text)), check=False)
        assert (tmp_path / "out.json").exists(), result.stderr
        return result, Report(load_trace(tmp_path / "out.json"))

    return run


def moved(report, prefix):
    rows = report.transfers.items()
    return {kind: (s.count, s.nbytes) for (name, kind), s in rows if name.startswith(prefix)}


def test_every_kind_of_buffer_command_is_seen(profiled):
    result, report = profiled("""
        other = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
        cl.enqueue_copy(queue, other, buffer)
        cl.enqueue_copy(queue, other, buffer, byte_count=8)
        cl.enqueue_copy(queue, other, buffer, src_origin=(0, 0), dst_origin=(0, 0), region=(8, 2))
        rectangle = {"buffer_origin": (0, 0), "host_origin": (0, 0), "region": (8, 3)}
        cl.enqueue_copy(queue, other, host, **rectangle)
        cl.enqueue_copy(queue, host, other, **rectangle)
        cl.enqueue_fill_buffer(queue, other, np.float32(0), 0, 64)
        mapped, _ = cl.enqueue_map_buffer(queue, other, cl.map_flags.READ, 0, (2, 5), "float32")
        mapped.base.release()
        cl.enqueue_nd_range_kernel(queue, twice, global_work_size=[256], local_work_size=None)
        twice(queue, (8,), (32,), buffer, g_times_l=True)
        twice(queue, (0,), None, buffer, allow_empty_ndrange=True)
        cl.enqueue_copy(queue, host, buffer, is_blocking=False)  # Dropping the event waits.
        assert (host == 8).all()
        assert cl.array.sum(cl.array.to_device(queue, np.ones(10, "float32")) + 1).get() == 20
    """)
    assert result.returncode == 0, result.stderr
    assert moved(report, "buffer of 1 KiB") == {
        "write": (2, 1024 + 24),
        "read": (2, 1024 + 24),
        "copy": (3, 1024 + 8 + 16),
        "fill": (1, 64),
        "map": (1, 40),
    }
    assert report.kernels_by_size["twice", (256,)].timed == report.kernels["twice"].count == 3
    assert report.kernels["twice"].command.resources.largest_group >= 32
    assert {"axpb", "reduce_kernel_stage1"} <= set(report.kernels)
    assert "twice" in result.stderr


def test_images_are_seen(profiled, dev):
    if not dev.cl.image_support:
        pytest.skip("the device has no images")
    result, report = profiled("""
        layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
        a, b = (cl.create_image(context, cl.mem_flags.READ_WRITE, layout, (8, 8)) for _ in "ab")
        whole = {"origin": (0, 0), "region": (8, 8)}
        cl.enqueue_copy(queue, a, host, **whole)
        cl.enqueue_copy(queue, b, a, src_origin=(0, 0), dest_origin=(0, 0), region=(8, 4))
        cl.enqueue_copy(queue, buffer, a, offset=0, **whole)
        cl.enqueue_copy(queue, b, buffer, offset=0, **whole)
        cl.enqueue_fill_image(queue, a, np.zeros(4, "float32"), (0, 0), (2, 2))
        cl.enqueue_map_image(queue, a, cl.map_flags.READ, (0, 0), (8, 1), (8, 4), "float32")
        cl.enqueue_copy(queue, host, b, **whole)
    """)
    assert result.returncode == 0, result.stderr
    assert moved(report, "image") == {
        "write": (1, 1024),
        "copy": (3, 2560),
        "fill": (1, 64),
        "map": (1, 128),
        "read": (1, 1024),
    }


def test_shared_memory_is_seen(profiled, dev):
    if not cl.characterize.has_coarse_grain_buffer_svm(dev.cl):
        pytest.skip("the device has no shared virtual memory")
    result, report = profiled("""
        shared = cl.SVMAllocation(context, 1024, 0, cl.svm_mem_flags.READ_WRITE, queue)
        cl.enqueue_copy(queue, shared, host)
        cl.enqueue_fill(queue, shared, np.float32(3), 512)
        with shared.map_ro(queue):
            pass
        cl.enqueue_copy(queue, host, shared)
    """)
    assert result.returncode == 0, result.stderr
    expected = {"write": (1, 1024), "fill": (1, 512), "map": (1, 1024), "read": (1, 1024)}
    assert moved(report, "shared") == expected


def test_queues_behave_as_before_on_any_thread(profiled):
    result, report = profiled("""
        from concurrent.futures import ThreadPoolExecutor

        class Mine(cl.CommandQueue):
            def __init__(self):
                super().__init__(context)

        again = cl.CommandQueue.from_int_ptr(queue.int_ptr)
        queues = [Mine(), cl.CommandQueue(context=context, device=queue.device), again]
        handed_back = cl.enqueue_marker(queue).command_queue
        assert all(isinstance(each, cl.CommandQueue) for each in [*queues, handed_back])
        assert issubclass(Mine, cl.CommandQueue) and not isinstance(queue, Mine)

        def work(each):
            own = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1024)
            kernel = cl.Kernel(program, "twice")
            for _ in range(300):
                kernel(each, (256,), None, own)
            each.finish()

        list(ThreadPoolExecutor().map(work, queues))
    """)
    assert result.returncode == 0, result.stderr
    assert report.kernels["twice"].timed == 901
    assert len({timing.queue for timing in report.commands}) == 3


def test_focl_and_pyopencl_mix_without_counting_twice(profiled):
    _, report = profiled(FOCL + "dev.pinned(1000, 'float32')")
    assert {name: stats.timed for name, stats in report.kernels.items()} == {
        "twice": 1,
        "thrice": 1,
    }
    assert set(report.transfers) == {("buffer of 1 KiB", "write"), ("x", "fill")}


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "sys.exit('no')", "1 / 0"])
@pytest.mark.parametrize("start", [["script.py"], ["-m", "script"]])
def test_the_program_cannot_tell(write_script, python, tmp_path, start, ending):
    opening = "import os, sys\nprint(sys.argv, sys.path[0], __name__, __file__)\nos.chdir('..')\n"
    write_script(opening + ending)
    arguments = [*start, "-o", "two words", "--help", "--", "-m", "--o", "--sample"]
    plain, watched = python(*arguments, check=False), python(*PROFILE, *arguments, check=False)
    assert (watched.stdout, watched.returncode) == (plain.stdout, plain.returncode)
    assert plain.stderr.splitlines()[-2:] == watched.stderr.splitlines()[-4:-2]
    assert (tmp_path / "out.json").exists()


def test_the_program_waits_for_no_library_of_the_other_commands(profiled):
    result, _ = profiled("import sys; print(*sys.modules)", opening="")
    assert not {"jinja2", "clang", "rich.console"} & set(result.stdout.split())


@pytest.mark.parametrize("start", [["script.py"], ["-m", "script"]])
def test_the_main_module_outlasts_its_last_line(write_script, python, start):
    write_script(
        "import atexit, pickle\n"
        "class Result: pass\n"
        "atexit.register(lambda: __builtins__.print(bool(pickle.dumps(Result()))))"
    )
    assert python(*PROFILE, *start).stdout == "True\n"


def test_the_report_comes_after_buffered_output(write_script, python):
    name = write_script("import os; os.dup2(1, 2); print('last words')")
    assert python(*PROFILE, name, PYTHONUNBUFFERED="").stdout.startswith("last words")


def test_the_report_covers_an_exception_and_exit_handlers(profiled):
    result, report = profiled("""
        import atexit
        atexit.register(twice, queue, (256,), None, buffer)
        raise RuntimeError("the end")
    """)
    assert result.returncode == 1
    assert result.stderr.count('File "') == 1
    assert report.kernels["twice"].timed == 2


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_the_report_follows_ctrl_c(write_script, tmp_path):
    ending = """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        queue.finish()
        print("ready", flush=True)
        time.sleep(100)
    """
    command = [sys.executable, *PROFILE, write_script(PYOPENCL + textwrap.dedent(ending))]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode in (130, -signal.SIGINT)  # A shell reports both as 130.
    assert "KeyboardInterrupt" in errors
    assert Report(load_trace(tmp_path / "out.json")).kernels["twice"].timed == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["profile", "missing.py"], "no script missing.py"),
        (["profile", "-m", "missing"], "no module missing"),
        (["profile", "-o", "out.txt", "script.py"], ".json, .html, .csv"),
        (["profile", "-o", "missing/out.json", "script.py"], "no folder missing"),
        (["profile", "--sample", "2", "script.py"], "fraction"),
        (["report", "script.py"], "not a profile"),
        (["report", "-o", "out.txt", "script.py"], ".json, .html, .csv"),
        (["report", "--compare", "script.py"], "two files"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(write_script, command, arguments, message):
    write_script("print('ran')")
    result = command(*arguments, check=False)
    assert result.returncode != 0
    assert message in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr
    assert "ran" not in result.stdout


def test_the_variable_keeps_the_exit_status_of_ctrl_c(script):
    text = FOCL + "raise KeyboardInterrupt"
    watched = script(text, check=False, FOCL_PROFILE="whole.json")
    assert watched.returncode == script(text, check=False).returncode


def test_the_variable_refuses_a_missing_folder_before_the_work(script):
    result = script(FOCL + "print('ran')", check=False, FOCL_PROFILE="missing/whole.json")
    assert "no folder missing" in result.stderr
    assert not result.stdout


def test_the_variable_profiles_a_whole_program(script, tmp_path):
    result = script(FOCL, FOCL_PROFILE="whole.json")
    assert (result.returncode, result.stdout) == (0, "")
    assert "thrice" in result.stderr
    assert Report(load_trace(tmp_path / "whole.json")).kernels["thrice"].timed == 1


def test_reports_merge_and_compare(simulated, command, tmp_path):
    for name, duration in [("a.json", 1000), ("b.json", 3000)]:
        device = simulated()
        device.run("k", duration)
        device.run(name, 10)
        device.report().save(tmp_path / name)
    merged = json.loads(command("report", "a.json", "b.json", "--json", "-o", "both.json").stdout)
    means = {row["Run"]: row["Mean"] for row in merged["Kernels"] if row["Kernel"] == "k"}
    assert means == {"a (test)": pytest.approx(1e-6), "b (test)": pytest.approx(3e-6)}
    assert len(load_trace(tmp_path / "both.json")) == 2
    rows = json.loads(command("report", "--compare", "--json", "a.json", "b.json").stdout)
    ratios = {row["Name"]: row["After / before"] for row in rows["Comparison"]}
    assert ratios == {"k": pytest.approx(3), "a.json": None, "b.json": None}


CLIENTS = {
    "silx": (
        """
        from silx.opencl.medfilt import medfilt2d
        print(medfilt2d(np.random.default_rng(0).random((64, 64), "float32"), 3).sum())
        """,
        "medfilt2d",
    ),
    "pyFAI": (
        """
        from pyFAI.integrator.azimuthal import AzimuthalIntegrator
        integrator = AzimuthalIntegrator(0.1, detector="Pilatus100k", wavelength=1e-10)
        frame = np.random.default_rng(0).poisson(100, integrator.detector.shape).astype("int32")
        print(integrator.integrate1d(frame, 50, method=("bbox", "csr", "opencl")).intensity)
        """,
        "csr_integrate4",
    ),
    "loopy": (
        """
        import loopy, pyopencl as cl
        queue = cl.CommandQueue(cl.create_some_context(interactive=False))
        kernel = loopy.make_kernel("{[i]: 0 <= i < n}", "out[i] = 2 * a[i]", name="doubled")
        print(kernel.executor(queue.context)(queue, a=np.arange(9.0, dtype="float32"))[1])
        """,
        "doubled",
    ),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients_give_the_same_results(profiled, python, client):
    if not importlib.util.find_spec(client):
        pytest.skip(f"needs {client}")
    text, kernel = CLIENTS[client]
    result, report = profiled(text, opening="import numpy as np")
    # On some CPUs, the embedded PoCL builds nothing until focl has listed the devices.
    unwatched = "import focl, runpy; focl.devices(); runpy.run_path('script.py', None, '__main__')"
    alone = python("-c", unwatched, check=False)
    assert (result.returncode, result.stdout) == (alone.returncode, alone.stdout)
    if alone.returncode:
        pytest.skip(f"{client} cannot use this device: {alone.stderr.splitlines()[-1]}")
    assert any(name.startswith(kernel) and stats.timed for name, stats in report.kernels.items())
