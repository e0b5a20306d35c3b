"""The launches of the kernels, and the mistakes that are planted in them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import int32

SOURCE = Path(__file__).with_name("kernels.cl").read_text(encoding="utf-8")


class Unwritten(NamedTuple):
    """A new array of floats."""

    count: int


class LocalFloats(NamedTuple):
    count: int


def ramp(count):
    return np.linspace(0, 1, count, dtype="float32")


def integers(*values):
    return np.array(values, "int32").ravel()


# For each kernel: its size, its work-group and its arguments, by name.
LAUNCHES = {
    "heat": ((12, 8), (4, 4), {"u": ramp(77), "next": ramp(77), "w": int32(11), "h": int32(7)}),
    "spmv": ((8,), (4,), {
        "starts": integers(range(0, 14, 2)), "columns": integers([0, 5] * 6), "values": ramp(12),
        "x": ramp(6), "y": Unwritten(6), "rows": int32(6),
    }),
    "matmul": ((8, 8), (4, 4), {"a": ramp(64), "b": ramp(64), "c": Unwritten(64), "n": int32(8)}),
    "total": ((48,), (16,), {
        "x": ramp(40), "sums": Unwritten(3), "partial": LocalFloats(16), "n": int32(40),
    }),
    "histogram": ((48,), (16,), {"x": ramp(40), "counts": integers([0] * 8), "n": int32(40)}),
    "median": ((8, 4), (4, 4), {
        "image": ramp(32)[::-1].copy(), "out": Unwritten(32), "w": int32(8), "h": int32(4),
    }),
    "smooth": ((8,), (4,), {"points": ramp(24), "out": Unwritten(24), "n": int32(8)}),
    "bin": ((8,), (4,), {
        "cell_of": integers(0, 0, 0, 0, 0, 1, 2, 2),
        "cells": np.zeros(3, [("count", "i4"), ("members", "i4", 3)]),
    }),
    "split": ((8,), (4,), {"x": ramp(8), "even": ramp(4), "odd": ramp(4)}),
    "join": ((2,), (1,), {"first": ramp(4), "second": ramp(4), "x": Unwritten(8), "n": int32(4)}),
}  # fmt: skip


class Bug(NamedTuple):
    """`wrong` replaces `right` in the source, or the argument that `right` names.

    `shows_at` is text on the line where the harm is done, if that is not the line that changed.
    """

    kind: str
    kernel: str
    right: str = ""
    wrong: object = ""
    shows_at: str = ""

    @property
    def source(self):
        if not self.right or not isinstance(self.wrong, str):
            return SOURCE
        assert SOURCE.count(self.right) == 1, self.right
        return SOURCE.replace(self.right, self.wrong)

    @property
    def launch(self):
        size, local, arguments = LAUNCHES[self.kernel]
        changes = {} if isinstance(self.wrong, str) else {self.right: self.wrong}
        return size, local, list((arguments | changes).values())

    @property
    def line(self):
        return SOURCE[: SOURCE.index(self.shows_at or self.right)].count("\n") + 1


BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"

BUGS = [
    Bug("stencil reads above the first row", "heat", "y < 1 || y", "y", "u[at - 1]"),
    Bug("width and height swapped", "heat", "y * w + x", "x * w + y", "u[at - 1]"),
    Bug("output array too short", "heat", "next", ramp(40), "next[at]"),
    Bug("float64 data for float", "heat", "u", np.linspace(0, 1, 77), "void heat"),
    Bug("no guard on a rounded-up launch", "spmv", "if (row >= rows) return;", "", "starts[row]"),
    Bug("loop runs once too often", "spmv", "k < starts", "k <= starts", "values[k]"),
    Bug("indices counted from 1", "spmv", "columns", integers([1, 6] * 6), "values[k]"),
    Bug("sentinel -1 used as an index", "spmv", "columns", integers([0, -1] * 6), "values[k]"),
    Bug("input never written", "spmv", "x", Unwritten(6), "y[row]"),
    Bug("sum not initialised", "spmv", "float dot = 0;", "float dot;", "y[row]"),
    Bug("null pointer", "spmv", "values", None, "values[k]"),
    Bug("one tile too many", "matmul", "t < n;", "t <= n;", "right[i][j] ="),
    Bug("global id indexes a local tile", "matmul", "left[i][j] =", "left[row][j] ="),
    Bug("column runs into the next row", "matmul", "left[i][k]", "left[0][k + 1]"),
    Bug("no barrier before a read", "matmul", f"{BARRIER} // loaded", "", "product +="),
    Bug("no barrier before reuse", "matmul", f"{BARRIER} // used", "", "product +="),
    Bug("index overflows int", "matmul", "c[row * n + col]", "c[row * n + col + (row << 29)]"),
    Bug("local argument too small", "total", "partial", LocalFloats(8), "partial[me] = id"),
    Bug("reduction starts too wide", "total", "get_local_size(0) / 2", "GROUP", "partial[me] +="),
    Bug("global id for the group id", "total", "sums[get_group_id(0)]", "sums[id]"),
    Bug("barrier in a branch", "total", f"{BARRIER} // halved", f"if (me < 2 * step) {BARRIER}"),
    Bug("largest value gets a bin of its own", "histogram", "BINS - 1)", "BINS)"),
    Bug("atomic past the end", "histogram", "counts + lane", "counts + lane + 1"),
    Bug(
        "local bins not cleared", "histogram", "if (lane < BINS) mine[lane] = 0;", "", "atomic_add"
    ),
    Bug(
        "update not atomic",
        "histogram",
        "atomic_add(counts + lane, mine[lane])",
        "counts[lane] += mine[lane]",
    ),
    Bug("clamp off by one, in a helper", "median", "0, h - 1)", "0, h)", "return line"),
    Bug("unsigned coordinate wraps", "median", "clamp(x, 0, w - 1)", "(uint)x"),
    Bug("private array too small", "median", "window[9]", "window[8]", "window[filled++]"),
    Bug("wrong length for a private array", "median", "window, 9", "window, 10", "j > 0 &&"),
    Bug("insertion runs below the start", "median", "j > 0 &&", "j >= 0 &&"),
    Bug("wrong pixel, inside the array", "median", "out[py * w + px]", "out[px * h + py]"),
    Bug("constant table overrun", "smooth", "tap < 3", "tap < 4", "taps[tap]"),
    Bug(
        "vload4 of packed triples",
        "smooth",
        "vload3((p + tap) % n, points)",
        "vload4((p + tap) % n, points).xyz",
    ),
    Bug(
        "float3 pointer to packed triples",
        "smooth",
        "vstore3(sum, p, out)",
        "((global float3 *)out)[p] = sum",
    ),
    Bug(
        "misaligned vector access",
        "smooth",
        "vstore3(sum, p, out)",
        "*(global float2 *)(out + 3 * p) = sum.xy",
    ),
    Bug("struct member overflows into the next", "bin", "slot < 3", "slot <= 3"),
    Bug(
        "pointer to a struct past the end",
        "bin",
        "cell_of",
        integers(0, 0, 0, 0, 0, 1, 2, 3),
        "cell->count",
    ),
    Bug("write through a table of pointers", "split", "[source / 2] =", "[source] ="),
    Bug("read through a table of pointers", "split", "[source / 2];", "[source];"),
    Bug(
        "read through a chosen pointer",
        "join",
        "from + n;",
        "from + n + !get_global_id(0);",
        "*to++",
    ),
    Bug("pointer walks past the end", "join", "x", Unwritten(7), "*to++"),
]
