"""`focl run` and its other ways in. The hooks are for good, so each test has its own process."""

import json
import re
import signal
from pathlib import Path

import pyopencl as cl
import pytest

HERE = Path(__file__).parent
EAGER = "warm_up_seconds=0,warm_up_launches=0,launch_bound=0,budget=1e9"
OPEN = """
import numpy as np, pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
SOURCE = '''
kernel void twice(global int *x, int shift) {
    int i = get_global_id(0);
    x[i + shift] = 2 * i;
}'''

def work(size=1 << 16, shift=0, queue=queue):
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * size)
    cl.Program(context, SOURCE).build().twice(queue, (size,), (8,), buffer, np.int32(shift))
    cl.enqueue_copy(queue, result := np.empty(size, "int32"), buffer)
    return int(result[-1])
"""


@pytest.fixture(autouse=True)
def same_device(dev, monkeypatch):
    platform = dev.cl.platform
    place = cl.get_platforms().index(platform), platform.get_devices().index(dev.cl)
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*place))


@pytest.fixture
def run(command, tmp_path):
    def use(text, *options, arguments=(), **more):
        (tmp_path / "job.py").write_text(text)
        return command("run", *options, "job.py", *arguments, **more)

    return use


@pytest.mark.parametrize("runner", [(), ("-m", "focl", "run")], ids=["python", "focl run"])
def test_pyopencl_behaves_alike(python, runner):
    python(*runner, "-m", "pytest", "-q", HERE / "alike.py", FOCL_THRESHOLDS=EAGER, timeout=280)


@pytest.mark.parametrize("name", ["inside", "model"])
def test_what_happens_underneath(command, name):
    command("run", "-m", "pytest", "-q", HERE / f"{name}.py", FOCL_THRESHOLDS=EAGER, timeout=280)


@pytest.mark.parametrize(
    "text",
    [
        "import sys; print(sys.argv, __name__, sys.path[0]); sys.exit(3)",
        "import sys; print('numpy' in sys.modules, 'pyopencl' in sys.modules)",
        "raise KeyError('x')",
        "def broken(:",
        "import pyopencl as cl\ncl.Buffer(cl.create_some_context(False), 1, 0)",
    ],
)
def test_output_and_status_are_pythons(run, python, text):
    arguments = ["--summary", "-m", "two words"]
    ours = run(text, arguments=arguments, check=False)
    plain = python("job.py", *arguments, check=False)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    assert ours.returncode == plain.returncode


def test_ctrl_c_ends_it_by_the_signal(run):
    result = run("raise KeyboardInterrupt", check=False)
    assert result.returncode == -signal.SIGINT and result.stderr.count("Traceback") == 1


def test_a_module_and_mistakes(run, command):
    run("import sys; print(__name__, sys.argv[1:])")
    assert command("run", "-m", "job", "-x").stdout == "__main__ ['-x']\n"
    assert command("run", "--summary", "--", "job.py").stdout == "__main__ []\n"
    assert "no script absent.py" in command("run", "absent.py", check=False).stderr
    assert "--summary" in command("run", "--help").stdout
    assert command("run", check=False).returncode == 2


def test_the_summary_says_what_was_sped_up_and_what_was_not(run):
    result = run(OPEN + "print([work() for _ in range(5)][-1])", "--summary")
    assert result.stdout == "131070\n"
    assert re.search(r"memory +4 of 5 .*\n +builds +4 were not repeated", result.stderr)
    assert "twice: it has not run for long enough" in result.stderr
    assert "twice: tuning is turned off" in run(OPEN + "work()", "--summary", FOCL_TUNE="0").stderr


@pytest.mark.parametrize("first", ["", "import pyopencl", "import focl; focl.devices()"])
def test_accelerate_before_and_after_the_import(script, first):
    text = f"{first}\nimport focl; focl.accelerate(summary=True); focl.accelerate()\n"
    text += f"focl.device().zeros(4).numpy()\n{OPEN}\nwork(), work()"
    assert "1 of 2 buffers" in script(text).stderr


def test_names_imported_earlier_are_accelerated_too(script):
    text = f"from pyopencl import enqueue_nd_range_kernel as launch\n{OPEN}\n"
    text += "import focl; focl.accelerate(summary=True); work(), work()\n"
    assert "1 of 2 buffers" in script(text + "assert launch is cl.enqueue_nd_range_kernel").stderr


def test_nothing_is_pooled_if_commands_could_go_unseen(script):
    text = f"{OPEN}\nkept = [cl.enqueue_nd_range_kernel]\n"
    summary = script(text + "import focl; focl.accelerate(summary=True); work(), work()").stderr
    assert "from the pool" not in summary and "took enqueue_nd_range_kernel before" in summary


def test_an_unknown_pyopencl_is_left_alone(script):
    result = script("""
        import pyopencl as cl, focl
        cl.VERSION, launch = (2031, 1), cl.enqueue_nd_range_kernel
        focl.accelerate()
        assert cl.enqueue_nd_range_kernel is launch
    """)
    assert len(result.stderr.splitlines()) == 1 and "PyOpenCL 2031.1" in result.stderr


def test_the_notebook_extension(script):
    pytest.importorskip("IPython")
    cells = ["%load_ext focl", OPEN, "work(), work()"]
    script(f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell).raise_error()
        from focl.intercept.summary import tally
        assert tally.reused.count == 1
    """)


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_workers_are_accelerated(run, method):
    text = f"""
import multiprocessing
def main():
    exec({OPEN!r} + "work(), work(), work()", {{}})
if __name__ == "__main__":
    (worker := multiprocessing.get_context({method!r}).Process(target=main)).start()
    worker.join()
    assert worker.exitcode == 0
"""
    assert re.search(r"summary of worker \d+\n[\s\S]*2 of 3 buffers", run(text, "--summary").stderr)


def test_a_profile_counts_each_accelerated_launch(command, tmp_path):
    check = "from focl.intercept.summary import tally; assert tally.reused.count"
    (tmp_path / "job.py").write_text(f"{OPEN}\n[work() for _ in range(300)]\n{check}")
    arguments = ["profile", "--accelerate", "--json", "job.py"]
    report = command(*arguments, FOCL_THRESHOLDS=EAGER, PYTHONWARNINGS="ignore").stderr
    (kernels,) = (rows for title, rows in json.loads(report).items() if title.startswith("Kernels"))
    assert [(row["Kernel"], row["Count"]) for row in kernels] == [("twice", 300)]


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize("properties", ["0", "context.devices[0].queue_properties"])
def test_debug_mode_names_file_line_and_item(run, tmp_path, in_a_file, properties):
    text = OPEN + f"queue = cl.CommandQueue(context, properties={properties})\n"
    if in_a_file:
        (tmp_path / "my kernel.cl").write_bytes(
            b"// \xc3\xa9\r\n\r\nkernel void twice(global int *y, int shift) {\r\n"
            b"    y[get_global_id(0) + shift] = 1;\r\n}\r\n"
        )
        text += "SOURCE = '#define N 1\\n' + open('my kernel.cl', encoding='utf-8').read()\n"
    result = run(text + "work(64, 0, queue); work(64, 1, queue)", check=False, FOCL_DEBUG="1")
    place = "my kernel.cl:4" if in_a_file else "job.py:7"
    assert re.search(rf"KernelError: .*{place}: index 64 .* work-item \(63,\)", result.stderr)
    assert result.returncode == 1 and re.search(r"launched from .*job.py:12", result.stderr)
