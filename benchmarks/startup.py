"""Start-up.

Each sample is a new process, with every cache on disk warm. The first clock runs from the first
`import` to a kernel's result in NumPy. The second covers the first large array that a process
uploads, which pays for whatever focl sets up once.
"""

import subprocess
import sys
from functools import partial

from benchmarks.harness import AtLeast, race_samplers

SOURCE = """
kernel void saxpy(float a, global const float *x, global float *y) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}"""

FOCL = f"""
import numpy as np, focl
dev = focl.device()
prog = dev.compile({SOURCE!r})
x = dev.array(np.ones(1024, "float32"))
y = dev.array(np.ones(1024, "float32"))
prog.saxpy[1024](2.0, x, y)
assert y.numpy()[-1] == 3
"""

PYOPENCL = f"""
import numpy as np, pyopencl as cl
platform = next(p for p in cl.get_platforms() if p.version == sys.argv[1])
context = cl.Context([next(d for d in platform.get_devices() if d.name == sys.argv[2])])
queue = cl.CommandQueue(context)
saxpy = cl.Kernel(cl.Program(context, {SOURCE!r}).build(), "saxpy")
saxpy.set_scalar_arg_dtypes([np.float32, None, None])
host = np.ones(1024, "float32")
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
x, y = (cl.Buffer(context, flags, hostbuf=host) for _ in range(2))
saxpy(queue, (1024,), (256,), 2.0, x, y)
cl.enqueue_copy(queue, host, y)
assert host[-1] == 3
"""

LARGE = 'large = np.ones(64 << 20, "uint8")'
FOCL_UPLOAD = "x = dev.array(large); dev.sync()"
PYOPENCL_UPLOAD = """
x = cl.Buffer(context, cl.mem_flags.READ_WRITE, large.nbytes)
cl.enqueue_copy(queue, x, large); queue.finish()
"""


def rows(dev):
    ours, theirs = partial(_seconds, dev, FOCL), partial(_seconds, dev, PYOPENCL)
    ours(), theirs()
    yield race_samplers(
        "`import focl` to the first result",
        ours,
        theirs,
        budget=14,
        precision=0.03,
        target=AtLeast(gpu=1 / 1.3, cpu=1 / 1.3),
    )
    yield race_samplers(
        "the first upload of 64 MiB",
        partial(_seconds, dev, FOCL_UPLOAD, setup=FOCL + LARGE),
        partial(_seconds, dev, PYOPENCL_UPLOAD, setup=PYOPENCL + LARGE),
        budget=4,
    )


def _seconds(dev, timed, setup=""):
    lines = ["import sys, time", setup, "start = time.perf_counter()", timed]
    script = "\n".join([*lines, "print(time.perf_counter() - start)"])
    command = [sys.executable, "-c", script, dev.cl.platform.version, dev.cl.name]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
