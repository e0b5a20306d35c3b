"""Runs one bug, in a process that it may wreck: `python -m benchmarks.planted_bugs.trial TOOL N`.

Without N, it runs every kernel as it should be.
"""

import sys

import numpy as np
import pyopencl as cl

import focl
from benchmarks.planted_bugs.bugs import BUGS, LAUNCHES, Bug, LocalFloats, Unwritten


def with_focl(bug):
    dev = focl.device()
    kernel = dev.compile(bug.source, debug=True)[bug.kernel]
    makers = {
        np.ndarray: dev.array,
        Unwritten: lambda new: dev.empty(new.count, "float32"),
        LocalFloats: lambda floats: focl.Local(floats.count),
    }
    size, local, arguments = bug.launch
    values = [makers.get(type(each), lambda same: same)(each) for each in arguments]
    try:
        kernel[size](*values, local=local)
    except focl.Error as error:
        print(f"caught {error}")
        return
    results = [values[index].numpy() for index, written in kernel.accesses if written]
    if any(result.dtype.kind == "f" and np.isnan(result).any() for result in results):
        print("poison")


def with_pyopencl(bug):
    """Exact buffers, since a pool's spare bytes would hide an overrun from Oclgrind."""
    context = cl.Context([focl.device().cl])
    copied = cl.mem_flags.COPY_HOST_PTR
    makers = {
        np.ndarray: lambda host: cl.Buffer(context, copied, hostbuf=host),
        Unwritten: lambda new: cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * new.count),
        LocalFloats: lambda floats: cl.LocalMemory(4 * floats.count),
    }
    size, local, arguments = bug.launch
    values = [makers.get(type(each), lambda same: same)(each) for each in arguments]
    # Unoptimised, so that no faulty access is folded away and every line is known.
    program = cl.Program(context, bug.source).build("-cl-opt-disable", cache_dir=False)
    cl.Kernel(program, bug.kernel)(cl.CommandQueue(context), size, local, *values).wait()


if __name__ == "__main__":
    tool, *numbers = sys.argv[1:]
    for bug in [BUGS[int(n)] for n in numbers] or [Bug("none", name) for name in LAUNCHES]:
        {"focl": with_focl, "oclgrind": with_pyopencl}[tool](bug)
