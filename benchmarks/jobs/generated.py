import numpy as np
import pyopencl.array as cla

from benchmarks.jobs.device import new_queue, noise


def _reikna_thread():
    from reikna import cluda

    return cluda.ocl_api().Thread(new_queue())


def filtering(on_gpu):
    from reikna.fft import FFT

    thread, shape = _reikna_thread(), (2048, 2048) if on_gpu else (256, 256)
    picture = noise(*shape).astype("complex64")
    mask = thread.to_device(noise(*shape, seed=1).astype("complex64"))
    fft = FFT(picture).compile(thread)

    def one_pass():
        data = thread.to_device(picture)
        fft(data, data)
        data *= mask
        fft(data, data, inverse=True)
        return data.get()

    return one_pass


def product(on_gpu):
    from reikna.linalg import MatrixMul

    thread, size = _reikna_thread(), 2000 if on_gpu else 400
    a, b = noise(size, size), noise(size, size, seed=1)
    multiply = MatrixMul(a, b, out_arr=a).compile(thread)

    def one_pass():
        multiply(out := thread.array(a.shape, a.dtype), thread.to_device(a), thread.to_device(b))
        return out.get()

    return one_pass


def stencil(on_gpu):
    import loopy

    queue, size = new_queue(), 3000 if on_gpu else 600
    kernel = loopy.make_kernel(
        "{[i, j]: 0 <= i, j < n}",
        "out[i, j] = (u[(i+1) % n, j] + u[(i+n-1) % n, j]"
        " + u[i, (j+1) % n] + u[i, (j+n-1) % n]) / 4",
        [loopy.GlobalArg("u, out", np.float32, shape="n, n"), ...],
        lang_version=(2018, 2),
    )
    kernel = loopy.split_iname(kernel, "i", 16, outer_tag="g.1", inner_tag="l.1")
    kernel = loopy.split_iname(kernel, "j", 16, outer_tag="g.0", inner_tag="l.0")
    step, start = kernel.executor(queue.context), noise(size, size)

    def one_pass():
        u = cla.to_device(queue, start)
        for _ in range(50):
            _, (u,) = step(queue, u=u)
        return u.get()

    return one_pass


def elements(on_gpu):
    import loopy

    queue, count = new_queue(), 300_000 if on_gpu else 30_000
    kernel = loopy.make_kernel(
        "{[e, i, j]: 0 <= e < count and 0 <= i, j < 35}",
        "out[e, i] = sum(j, matrix[i, j] * u[e, j])",
        lang_version=(2018, 2),
    )
    kernel = loopy.split_iname(kernel, "e", 4, outer_tag="g.0", inner_tag="l.1")
    apply = loopy.tag_inames(kernel, {"i": "l.0"}).executor(queue.context)
    matrix, u = noise(35, 35), noise(count, 35)
    return lambda: apply(queue, matrix=matrix, u=u)[1][0]
