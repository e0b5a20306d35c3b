"""The 24 programs: where their kernels are, and their sizes on a GPU and on a CPU."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.published import others, polybench, rodinia
from benchmarks.published.script import Script


class Program(NamedTuple):
    describe: Callable
    on_gpu: tuple
    on_cpu: tuple
    paths: tuple[str, ...]
    """How the kernel file's path may end, in a checkout of its suite or in a flatter copy."""

    def script(self, dev):
        self.describe(script := Script(), *(self.on_cpu if dev.type == "cpu" else self.on_gpu))
        return script

    def source_in(self, folder):
        return next((path for each in self.paths for path in sorted(folder.rglob(each))), None)


def _program(describe, on_gpu, on_cpu, *paths):
    return Program(describe, on_gpu, on_cpu, paths)


PROGRAMS = {
    "2DCONV": _program(polybench.convolution_2d, (4096, 32), (1024, 8), "2DConvolution.cl"),
    "3DCONV": _program(polybench.convolution_3d, (256, 2), (128, 1), "3DConvolution.cl"),
    "2MM": _program(polybench.two_products, (2048,), (256,), "2mm.cl"),
    "ATAX": _program(polybench.atax, (4096,), (1024,), "atax.cl"),
    "CORR": _program(polybench.correlation, (384,), (256,), "correlation.cl"),
    "FDTD-2D": _program(polybench.fdtd, (2048, 500), (512, 20), "fdtd2d.cl"),
    "GEMM": _program(polybench.gemm, (2048,), (256,), "GEMM/gemm.cl", "polybench/gemm.cl"),
    "GEMVER": _program(polybench.gemver, (4096,), (1024,), "gemver.cl"),
    "JACOBI1D": _program(polybench.jacobi, (4096, 2000), (4096, 500), "jacobi1D.cl"),
    "LU": _program(polybench.lu, (2048,), (256,), "lu.cl"),
    "MVT": _program(polybench.mvt, (4096,), (1024,), "mvt.cl"),
    "SYRK": _program(polybench.syrk, (1024,), (256,), "syrk.cl"),
    "backprop": _program(rodinia.backprop, (65535 * 16, 10), (65536, 2), "backprop_kernel.cl"),
    "bfs": _program(rodinia.bfs, (1 << 23, 16), (1 << 18, 12), "bfs/Kernels.cl"),
    "hotspot": _program(rodinia.hotspot, (1024, 250), (256, 4), "hotspot/hotspot_kernel.cl"),
    "kmeans": _program(rodinia.kmeans, (819200, 30), (32768, 5), "kmeans/kmeans.cl"),
    "lavaMD": _program(rodinia.lava, (24,), (3,), "lavaMD/**/kernel_gpu_opencl.cl"),
    "lud": _program(rodinia.lud, (4096,), (512,), "lud_kernel.cl"),
    "nn": _program(rodinia.nearest, (1 << 24, 32), (1 << 20, 8), "nearestNeighbor_kernel.cl"),
    "srad": _program(rodinia.srad, (502, 458, 500), (502, 458, 3), "srad/**/kernel_gpu_opencl.cl"),
    "sgemm": _program(
        others.sgemm, (2048,), (256,), "sgemm/src/opencl_base/kernel.cl", "sgemm/kernel.cl"
    ),
    "sgemm, tiled": _program(
        others.tiled_sgemm, (2048,), (256,),
        "sgemm/src/opencl_nvidia/kernel.cl", "sgemm-nv/kernel.cl",
    ),
    "stencil, tiled": _program(
        others.stencil, (512, 64, 50), (256, 32, 4),
        "stencil/src/opencl_nvidia/kernel.cl", "stencil-nv/kernel.cl",
    ),
    "scan": _program(
        others.scan, (1 << 24, 8), (1 << 20, 2), "level1/scan/scan.cl", "shoc/scan.cl"
    ),
}  # fmt: skip
