"""A sparse linear system. Shows SciPy's matrices, local memory, and results that steer a loop."""

from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import focl

KERNELS = Path(__file__).with_suffix(".cl")
TOLERANCE = 1e-10
GROUP = 256
MOST_GROUPS = 256


def run(dev, matrix, rhs):
    """The x for which `matrix @ x` is `rhs`. The matrix is symmetric and positive definite."""
    n = rhs.size
    groups = min(focl.round_up(n, GROUP) // GROUP, MOST_GROUPS)
    prog = dev.compile(KERNELS)
    csr = [dev.array(part, access="r") for part in (matrix.indptr, matrix.indices, matrix.data)]
    x = dev.zeros(n, "float64")
    residual = dev.array(rhs, name="residual")
    direction = residual.copy()
    product = dev.empty(n, "float64")
    partial = dev.empty(groups, "float64")

    def dot(a, b):
        prog.partial_dots[groups * GROUP](n, a, b, focl.Local(GROUP), partial, local=GROUP)
        return partial.numpy().sum()

    error = dot(residual, residual)
    goal = TOLERANCE**2 * error
    while error > goal:
        prog.multiply[n](n, *csr, direction, product)
        stride = error / dot(direction, product)
        prog.combine[n](n, stride, direction, 1, x)
        prog.combine[n](n, -stride, product, 1, residual)
        previous, error = error, dot(residual, residual)
        prog.combine[n](n, 1, residual, error / previous, direction)
    return x.numpy()


def problem(side):
    """Poisson's equation in a cube, with the 27-point stencil."""
    line = sparse.diags([1.0, 1.0, 1.0], [-1, 0, 1], shape=(side, side))
    matrix = -sparse.kron(sparse.kron(line, line, "csr"), line, "csr")
    matrix.setdiag(26)
    return matrix, np.random.default_rng(0).random(side**3)


def main():
    matrix, rhs = problem(side=17)
    x = run(focl.device(), matrix, rhs)
    np.testing.assert_allclose(x, spsolve(matrix, rhs), rtol=1e-7)
    print(f"Solved for {x.size:,} unknowns, the largest being {x.max():.4f}. SciPy agrees.")


if __name__ == "__main__":
    main()
