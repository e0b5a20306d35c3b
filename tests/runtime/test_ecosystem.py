import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
import pytest

import focl

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

SOURCE = "kernel void inc(global float *x) { x[get_global_id(0)] += 1; }"


@pytest.fixture(scope="module")
def inc(dev):
    return dev.compile(SOURCE).inc


@pytest.mark.parametrize("start", [0, 3, 256])
def test_a_reduction_of_a_view(dev, inc, start):
    x = dev.zeros(1000)
    with dev.queue():
        inc[1000](x)
    assert cla.sum(x[start:].cl).get() == 1000 - start


def test_order_is_kept_in_both_directions(dev, inc):
    x, gate, other = dev.zeros(256), dev.user_event(), dev.queue()
    theirs = x.cl
    other.wait_for(gate)
    for _ in range(4):
        with other:
            inc[256](x)
        theirs *= 1.25
    gate.complete()
    with dev.queue():
        np.testing.assert_allclose(x.numpy(), 5 * (1.25**4 - 1), rtol=1e-5)


def test_shared_memory_never_returns_to_the_pool(dev):
    theirs = dev.full(256, 1).cl
    dev.full(256, 2)
    assert theirs.get()[0] == 1


@pytest.mark.parametrize("pooled", [False, True])
def test_arrays_of_another_context(dev, inc, pooled):
    context = cl.Context([dev.cl])  # Intel's runtime needs a reference to it.
    queue = cl.CommandQueue(context)
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue)) if pooled else None
    theirs = cla.to_device(queue, np.zeros(512, "f4"), allocator=pool)
    mine = focl.from_pyopencl(theirs)
    assert mine.device is focl.from_pyopencl(queue).device is not dev
    assert mine.device.current_queue.cl == queue
    their_inc = mine.device.compile(SOURCE).inc
    their_inc[512](mine)
    theirs *= 10
    with mine.device.queue():
        their_inc[511](theirs[1:])
        their_inc[256](mine[256:])
    their_inc[1](theirs.data)
    assert theirs.get()[[0, 1, 256]].tolist() == [11, 11, 12]
    with pytest.raises(focl.ArgumentError, match="another context"):
        inc[1](theirs)
    with pytest.raises(focl.ArgumentError, match="without gaps"):
        focl.from_pyopencl(theirs[::2])


def test_plain_buffers_and_events(dev, inc):
    queue = dev.current_queue
    buffer = cl.Buffer(queue.cl.context, cl.mem_flags.READ_WRITE, 16)
    filled = cl.enqueue_fill_buffer(queue.cl, buffer, np.float32(1), 0, 16)
    with dev.queue() as other:
        other.wait_for(filled)
        inc[4](buffer)
    out = np.empty(4, "f4")
    cl.enqueue_copy(queue.cl, out, buffer, wait_for=[other.record().cl])
    assert out.tolist() == [2] * 4
    assert focl.from_pyopencl(other.cl) is other


def test_images_and_samplers(dev):
    if not dev.cl.image_support:
        pytest.skip("the device has no images")
    sample = dev.compile("""
        kernel void sample(read_only image2d_t image, sampler_t sampler, global float *out) {
            int x = get_global_id(0);
            out[x] = read_imagef(image, sampler, (int2)(x, 1)).y;
        }
    """).sample
    context = dev.current_queue.cl.context
    pixels = np.arange(16, dtype="f4").reshape(2, 2, 4)
    image, out = cl.image_from_array(context, pixels, 4), dev.zeros(3)
    modes = (cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    sample[3](image, cl.Sampler(context, False, *modes), out)
    assert out.numpy().tolist() == [9, 13, 13]
    with pytest.raises(focl.ArgumentError, match="needs an image"):
        sample[3](out, None, out)


@pytest.mark.filterwarnings("ignore")  # Reikna uses deprecated parts of PyOpenCL.
def test_reiknas_fft_between_two_kernels_on_other_queues(dev, inc):
    cluda, fft = pytest.importorskip("reikna.cluda"), pytest.importorskip("reikna.fft")
    host = np.random.default_rng(0).random((8, 64), "f4").view("c8")
    signal, spectrum = dev.array(host), dev.empty(host.shape, host.dtype)
    # Down the columns, because PoCL 7 miscompiles Reikna's kernel for rows.
    transform = fft.FFT(host, axes=[0]).compile(cluda.ocl_api().Thread(dev.current_queue.cl))
    gate, before, after = dev.user_event(), dev.queue(), dev.queue()
    before.wait_for(gate)
    with before:
        inc[512](signal.view("float32"))
    transform(spectrum.cl, signal.cl)
    with after:
        inc[512](spectrum.view("float32"))
    gate.complete()
    expected = np.fft.fft(host + (1 + 1j), axis=0) + (1 + 1j)
    np.testing.assert_allclose(spectrum.numpy(), expected, atol=1e-4)


def test_nothing_is_assumed_of_a_buffer_in_the_users_own_memory(dev):
    queue = dev.current_queue.cl
    buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=np.zeros(2049, "f4")[1:])
    view = focl.from_pyopencl(cla.Array(queue, 2048, "f4", data=buffer))[1024:].region
    view.make_pointer()
    assert not view.aligned
