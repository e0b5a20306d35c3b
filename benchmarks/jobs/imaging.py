import os

from benchmarks.jobs.device import DEVICE, PLATFORM, is_gpu, noise

os.environ.update(
    gputools_id_platform=str(PLATFORM),
    gputools_id_device=str(DEVICE),
    gputools_use_gpu=str(int(is_gpu())),
)

import gputools


def convolution(on_gpu):
    volume, weights = noise(*(200, 400, 400) if on_gpu else (24, 80, 80)), noise(5, 5, 5)
    return lambda: gputools.convolve(volume, weights)


def denoising(on_gpu):
    picture = noise(*(2000, 2000) if on_gpu else (160, 200))
    return lambda: gputools.denoise.nlm2(picture, 0.2)


def rotation(on_gpu):
    volume = noise(*(150, 300, 300) if on_gpu else (60, 100, 100))

    def one_pass():
        turned = gputools.rotate(volume, axis=(0, 1, 1), angle=0.3)
        return gputools.gaussian_filter(turned, sigma=2)

    return one_pass
