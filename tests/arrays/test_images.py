import copy

import numpy as np
import pytest

import focl
from tests.arrays.strategies import values

SOURCE = """
kernel void between(read_only image2d_t image, sampler_t sampler, global float *out) {
    int x = get_global_id(0), y = get_global_id(1);
    out[y * get_global_size(0) + x] = read_imagef(image, sampler, (float2)(x + 1, y + 0.5f)).x;
}
kernel void column(read_only image3d_t volume, sampler_t sampler, global uint4 *out) {
    out[get_global_id(0)] = read_imageui(volume, sampler, (int4)(2, 1, get_global_id(0), 0));
}
kernel void paint(write_only image2d_t image, global const float *value) {
    write_imagef(image, (int2)(get_global_id(0), get_global_id(1)), (float4)(*value));
}"""


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(SOURCE)


def test_a_sampler_interpolates_an_image_of_a_device_view(dev, prog):
    model, out = values(0, (9, 6), "float32", special=False), dev.empty((6, 8))
    prog.between[8, 6](dev.image(dev.array(model).T), dev.sampler(filter="linear"), out)
    np.testing.assert_allclose(out.numpy(), (model.T[:, 1:] + model.T[:, :-1]) / 2, atol=1e-4)


def test_volumes_have_channels_and_integers_can_be_normalized(dev, prog):
    model, out = values(1, (5, 4, 3, 4), "uint8"), dev.empty((5, 4), "uint32")
    volume = dev.image(model, channels=4)
    prog.column[5](volume, dev.sampler(), out)
    assert (out.numpy() == model[:, 1, 2]).all() and (copy.deepcopy(volume).numpy() == model).all()
    plane, pixel = dev.image(model[0], channels=4, normalized=True), dev.empty(1)
    prog.between[1, 1](plane, dev.sampler(), pixel)
    assert float(pixel) == pytest.approx(model[0, 0, 1, 0] / 255)


def test_images_are_ordered_between_queues(dev, prog, set_slowly):
    image, value = dev.image(np.zeros((3, 4), "float32")), dev.zeros(1)
    for turn in (1, 2, 3):
        with dev.queue():
            set_slowly(value, turn)
            prog.paint[4, 3](image, value)
        with dev.queue():
            seen = image.to_array()
        with dev.queue():
            image.write(np.zeros((3, 4), "float32"))
        assert (seen.numpy() == turn).all() and not image.numpy().any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("prog.between[1, 1](dev.zeros((2, 2)), dev.sampler(), x)", r"dev\.image"),
        ("prog.between[1, 1](dev.image(dev.zeros((2, 2, 2))), dev.sampler(), x)", "image3d_t"),
        ("prog.between[1, 1](dev.image(dev.zeros((2, 2), 'int32')), dev.sampler(), x)", "imagef"),
        ("prog.between[1, 1](dev.image(dev.zeros((2, 2))), None, x)", r"dev\.sampler"),
        ("prog.paint[1, 1](dev.image(dev.zeros((2, 2)), access='r'), x)", "read-only"),
        ("prog.paint[1, 1](focl.Device(dev.info).image(np.ones((2, 2), 'f4')), x)", "another"),
        ("dev.image(np.ones((2, 2)))", "astype"),
        ("dev.image(x)", "shape"),
        ("dev.image(dev.zeros((2, 2, 3)), channels=3)", "1, 2 or 4"),
        ("dev.image(dev.zeros((1, 1 << 20)))", "at most"),
        ("dev.sampler(filter='cubic')", "nearest, linear"),
        ("dev.sampler(addressing='repeat')", "normalized"),
    ],
)
def test_mistakes_are_refused(dev, prog, call, message):
    with pytest.raises(focl.ArgumentError, match=message):
        eval(call, {"dev": dev, "prog": prog, "x": dev.zeros(1), "np": np, "focl": focl})
